"""Synthetic sites and contracts for the study benchmarks. Usage: study_data.py FOLDER ROWS GENES LAYOUT"""

import sys
import tempfile
from pathlib import Path

from timing import COMMAND, timed

SITES = ["site_a", "site_b", "site_c"]
COVARIATES = ["age", "tumour_size", "n0", "n1", "n2", "n3", "menopause", "chemotherapy"]
LEVELS = {
    "er": ["negative", "positive"],
    "menopause": ["pre", "post"],
    "chemotherapy": ["no", "yes"],
    "vital_status": ["alive", "dead"],
}
DEAD = {"field": "vital_status", "op": "eq", "value": "dead"}
NEGATIVE = {"field": "er", "op": "eq", "value": "negative"}
COHORTS = {"negative": NEGATIVE, "positive": {"not": NEGATIVE}, "all": {"all": []}}


def make_sites(root, rows, genes=0, layout="mixed"):
    """In another process, since a child's peak memory starts from its parent's."""
    timed(sys.executable, __file__, root, rows, genes, layout)
    return root


def contract(analyses, genes=0):
    text = str([analyses, COHORTS])
    fields = {name: {"type": "number"} for name in [*COVARIATES[:6], "follow_up"] if repr(name) in text}
    fields |= {name: {"type": "category", "levels": levels} for name, levels in LEVELS.items() if name in text}
    adapters = {name: {"column": name} for name in fields}
    if "'genes'" in text:
        fields["genes"] = {"type": "panel", "members": [f"n{at}" for at in range(genes or 8)]}
        adapters["genes"] = {"panel": {}}
    used = {name: COHORTS[name] for analysis in analyses.values() for name in analysis["cohorts"]}
    adapters = dict.fromkeys(SITES, adapters)
    return {"question": "A benchmark", "fields": fields, "adapters": adapters, "cohorts": used, "analyses": analyses}


def run_study(document, root):
    import json

    with tempfile.TemporaryDirectory() as name:
        proposed, approved, output, home = (Path(name) / part for part in ("p.json", "a.json", "run", "home"))
        proposed.write_text(json.dumps(document))
        timed(
            *COMMAND, "approve", proposed, "--by", "benchmark", "--output", approved, "--yes", BIOBANK_AGENT_HOME=home
        )
        arguments = ["--contract", approved, "--sites-root", root, "--output", output]
        return timed(*COMMAND, "run", *arguments, BIOBANK_AGENT_HOME=home)


def write_sites(root, rows, genes, layout):
    import numpy as np
    import polars as pl

    for seed, site in enumerate(SITES):
        random = np.random.default_rng(seed)

        def category(levels, share, missing=0.0, random=random):
            codes = np.where(random.random(rows) < missing, 2, random.random(rows) < share)
            return pl.Series([*levels, None]).gather(codes)

        age, size = random.normal(60, 12, rows).round(1), random.lognormal(3, 0.5, rows).round()
        death, seen = random.exponential(150 / np.exp(0.03 * (age - 60) + 0.01 * size)), random.uniform(6, 240, rows)
        columns = {
            "patient_id": "P" + pl.Series(random.permutation(rows)).cast(pl.String).str.zfill(8),
            "age": age,
            "tumour_size": size,
            "follow_up": np.minimum(death, seen).round(2),
            "vital_status": pl.Series(LEVELS["vital_status"]).gather(1 * (death < seen)),
            "er": category(LEVELS["er"], 0.75, 0.03),
            "menopause": category(LEVELS["menopause"], 0.7, 0.04),
            "chemotherapy": category(LEVELS["chemotherapy"], 0.3),
        }
        columns |= {f"n{at}": random.normal(50, 10, rows).round(2) for at in range(genes or 16)}
        if layout == "mixed":
            columns |= {f"c{at}": category(["Negative", "Positive"], 0.4, 0.05) for at in range(16)}
        else:
            columns = {name: columns[name] for name in ("er", "follow_up", "vital_status")}
            for name in ["age", "tumour_size", *(f"n{at}" for at in range(35))]:
                columns[name] = random.normal(50, 10, rows).round(2)
        (root / site).mkdir(parents=True)
        pl.DataFrame(columns).write_csv(root / site / "data.csv")


if __name__ == "__main__":
    write_sites(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), sys.argv[4])
