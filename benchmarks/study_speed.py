"""Whole `run` commands, start-up and figures included, against scripts on the pooled rows.

Usage: study_speed.py [describe] [numbers] [regress] [scan] [dynamic] [funnel] [methods]
"""

import os
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

from study_data import COVARIATES, DEAD, contract, make_sites, run_study
from timing import COMMAND, best_of_each, timed

HERE = Path(__file__).parent
BOTH = ["negative", "positive"]
SURVIVAL = {"time": "follow_up", "event": DEAD}
FIVE_METHODS = {
    "age": {"tool": "federated_histogram", "cohorts": BOTH, "field": "age"},
    "menopause": {"tool": "categorical_contingency", "cohorts": BOTH, "field": "menopause"},
    "means": {"tool": "numeric_sufficient_statistics", "cohorts": BOTH, "fields": ["age", "tumour_size"]},
    "missing": {"tool": "missingness_summary", "cohorts": BOTH, "fields": ["menopause"]},
    "survival": {"tool": "federated_kaplan_meier", "cohorts": ["negative"], **SURVIVAL, "by": "chemotherapy"},
}
FIVE_METHODS_ON_NUMBERS = {
    "age": FIVE_METHODS["age"],
    "status": {"tool": "categorical_contingency", "cohorts": BOTH, "field": "vital_status"},
    "means": FIVE_METHODS["means"],
    "missing": {"tool": "missingness_summary", "cohorts": BOTH, "fields": ["tumour_size"]},
    "survival": {"tool": "federated_kaplan_meier", "cohorts": BOTH, **SURVIVAL},
}
PROTECTED = {"privacy": {"results": "protected"}}
TWO_MODELS = {
    "cox": {"tool": "cox", "cohorts": ["all"], **SURVIVAL, "covariates": COVARIATES},
    "logistic": {"tool": "glm", "cohorts": ["all"], "family": "binomial", "outcome": DEAD, "covariates": COVARIATES},
}
LIMITS = [("ge", 20), ("le", 80), ("ge", 25), ("le", 75), ("ge", 30), ("le", 70), ("gt", 32)]
IN_R = f"""library(survival)
d <- do.call(rbind, lapply(Sys.glob(file.path(commandArgs(TRUE), "*", "data.csv")), function(path)
  cbind(read.csv(path, na.strings = "", stringsAsFactors = TRUE)[1:12], site = factor(path))))
d$dead <- d$vital_status == "dead"
cat(system.time({{
  coxph(Surv(follow_up, dead) ~ {" + ".join(COVARIATES)} + strata(site), d)
  glm(dead ~ {" + ".join(COVARIATES)}, binomial, d)
}})[["elapsed"]])"""
scratch = tempfile.TemporaryDirectory()


@cache
def sites(rows, genes=0, layout="mixed"):
    return make_sites(Path(scratch.name) / f"{rows}-{genes}-{layout}", rows, genes, layout)


def every_analysis():
    sys.path.insert(0, str(HERE.parent / "tests"))
    import every_method

    base = contract({"all": {"cohorts": BOTH, "fields": [*COVARIATES, "follow_up", "vital_status", "genes"]}})
    return every_method.every_analysis(base)


def describe():
    """Five methods on 3 sites x 40 columns"""
    best_of_each(
        {
            "run, 1M rows a site": lambda: run_study(contract(FIVE_METHODS), sites(1_000_000)),
            "pandas script, 1M rows a site": lambda: timed(
                sys.executable, HERE / "study_peers.py", "describe", sites(1_000_000)
            ),
            "run, 100,000 rows a site": lambda: run_study(contract(FIVE_METHODS), sites(100_000)),
            "--help": lambda: timed(*COMMAND, "--help"),
        }
    )


def numbers():
    """The five methods on 3 x 1M rows of 37 two-decimal numbers, a category, a time and an event"""
    root, document = sites(1_000_000, layout="numbers"), contract(FIVE_METHODS_ON_NUMBERS)
    best_of_each(
        {
            "run, exact": lambda: run_study(document, root),
            "run, protected": lambda: run_study(document | PROTECTED, root),
            "pandas script": lambda: timed(sys.executable, HERE / "study_peers.py", "numbers", root),
        }
    )


def regress():
    """A Cox and a logistic model, 8 covariates, 3 x 500,000 rows"""
    root = sites(500_000)
    document = contract(TWO_MODELS)
    best_of_each(
        {
            "run, exact": lambda: run_study(document, root),
            "run, protected": lambda: run_study(document | PROTECTED, root),
        }
    )
    (script := Path(scratch.name) / "fits.R").write_text(IN_R)
    peers = {
        "R": ["Rscript", script],
        "lifelines and statsmodels": [sys.executable, HERE / "study_peers.py", "regress"],
    }
    for name, command in peers.items():
        print(f"  {name + ', the fits alone':<44}{float(timed(*command, root).output.split()[-1]):6.2f} s", flush=True)


def scan():
    """20,000 genes x 2,001 patients"""
    document = contract({"scan": {"tool": "panel_scan", "cohorts": BOTH, "panel": "genes"}}, 20_000)
    best_of_each({"run": lambda: run_study(document, sites(667, 20_000))})


def dynamic():
    """An agent-written geometric mean over 1M rows"""
    document = contract({"it": every_analysis()["dynamic_"]})
    best_of_each({"run": lambda: run_study(document, sites(333_334))})


def funnel():
    """A funnel of 30 criteria over 3 x 1M rows"""
    lines = [{"field": name, "op": op, "value": value} for name in COVARIATES[2:6] for op, value in LIMITS]
    lines += [{"field": "age", "op": "ge", "value": 30}, {"not": DEAD}]
    criteria = [{"text": f"Line {at}", "meets": line} for at, line in enumerate(lines)]
    document = contract({"it": {"tool": "eligibility_funnel", "cohorts": ["all"], "criteria": criteria}})
    best_of_each({"run": lambda: run_study(document, sites(1_000_000))})


def methods():
    """Each method alone through the Python API, without start-up, at 3 x 30,000 and 3 x 300,000 rows"""
    from biobank_agent.study import api

    def seconds(analysis, rows):
        with tempfile.TemporaryDirectory() as folder:
            os.environ["BIOBANK_AGENT_HOME"] = folder
            approved, root = api.approve(contract({"it": analysis}), by="benchmark"), sites(rows)
            start = time.perf_counter()
            api.run(approved, root, Path(folder) / "run")
            return time.perf_counter() - start

    for name, analysis in every_analysis().items():
        print(f"  {name:<32}{seconds(analysis, 30_000):5.2f} s  {seconds(analysis, 300_000):5.2f} s", flush=True)


if __name__ == "__main__":
    os.environ["BIOBANK_AGENT_HOME"] = str(Path(scratch.name) / "own")
    parts = {part.__name__: part for part in (describe, numbers, regress, scan, dynamic, funnel, methods)}
    for name in sys.argv[1:] or parts:
        print(parts[name].__doc__, flush=True)
        parts[name]()
