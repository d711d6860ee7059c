"""What disclosure control costs on three real data sets: numbers withheld, studies held, and intervals.

Usage: study_protection.py SITES_FOLDER [absent] [coverage] [width]
The folder holds metabric, indo and nhefs. Their rows are pooled, since these figures do not depend on the split.
"""

import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from in_memory import contract_for, results_of
from studies import EVERYONE, analysis, where

from biobank_agent.study.disclosure.crafted import signs_of_crafting
from biobank_agent.study.disclosure.near_copies import questions_in, signs_of_a_series

RESAMPLES = 1000
EVENT = where("event", "eq", "yes")
SURVIVAL = {"time": "months", "event": EVENT}


@dataclass
class Paper:
    """The first number is symmetric and the second skewed. The first category is the exposure."""

    table: pd.DataFrame
    numbers: list[str]
    categories: list[str]
    subgroups: list[tuple[str, str]]
    rare: tuple[str, str]


def pooled(folder):
    return pd.concat(map(pd.read_csv, sorted(folder.glob("*/data.csv"))), ignore_index=True)


def words(codes):
    return codes.map(lambda code: f"c{code:g}", na_action="ignore")


def metabric(root):
    columns = {
        "age": ["Age at Diagnosis", "age_at_diagnosis", "AGE_DX"],
        "size": ["Tumor Size", "tumor_size", "TUMOUR_SIZE_CM"],
        "nodes": ["Lymph nodes examined positive", "lymph_nodes_examined_positive", "POS_NODES"],
        "months": ["Overall Survival (Months)", "overall_survival_years", "OS_MONTHS"],
        "event": ["Overall Survival Status", "overall_survival", "OS_STATUS"],
        "chemo": ["Chemotherapy", "chemotherapy", "CHEMO"],
        "er": ["ER Status", "er_status", "ER"],
        "her2": ["HER2 Status", "her2_status", "HER2"],
        "grade": ["Neoplasm Histologic Grade", "neoplasm_histologic_grade", "GRADE"],
        "stage": ["Tumor Stage", "tumor_stage", "STAGE"],
    }
    a, b, c = (
        pd.read_csv(path)[[names[at] for names in columns.values()]].set_axis(list(columns), axis=1)
        for at, path in enumerate(sorted(root.glob("metabric/*/data.csv")))
    )
    table = pd.concat([a, b.assign(months=b.months * 12, event=1 - b.event), c.assign(size=c["size"] * 10)])
    yes = dict.fromkeys([1, "Yes", "Y", "Positive", "pos", "Deceased", "1:DECEASED"], "yes")
    no = dict.fromkeys([0, "No", "N", "Negative", "neg", "Living", "0:LIVING"], "no")
    table = table.assign(**{name: table[name].map(yes | no) for name in ("event", "chemo", "er", "her2")})
    table = table.assign(grade=words(table.grade), stage=words(table.stage)).reset_index(drop=True)
    categories = ["chemo", "er", "her2", "grade", "stage"]
    return Paper(table, ["age", "size", "nodes"], categories, [("er", "no"), ("er", "yes")], ("stage", "c3"))


def indo(root):
    table = pooled(root / "indo").rename(columns={"outcome": "event"})
    categories = ["rx", "gender", "sod", "pep", "recpanc", "pdstent", "difcan", "train"]
    table = table[["age", "risk", "event", "precut", *categories]].apply(
        lambda values: values if values.name in ("age", "risk") else values.str[2:]
    )
    return Paper(table, ["age", "risk"], categories, [("sod", "yes"), ("gender", "female")], ("precut", "yes"))


def nhefs(root):
    table = pooled(root / "nhefs")
    table["months"] = ((table.yrdth - 83) * 12 + table.modth).fillna(120)
    table["event"] = table.death.map({0: "no", 1: "yes"})
    numbers, categories = ["ht", "smokeintensity", "age", "wt71"], ["qsmk", "sex", "race", "education", "exercise"]
    table = table[[*numbers, "months", "event"]].join(table[[*categories, "asthma"]].apply(words))
    return Paper(table, numbers, categories, [("sex", "c0"), ("sex", "c1")], ("asthma", "c1"))


def ordinary_studies(paper):
    """Each with its cohorts, the key of its main figure, and how many figures and tests it asks for."""
    exposure, *others = paper.categories
    for subgroup in [None, *paper.subgroups]:
        condition = where(subgroup[0], "eq", subgroup[1]) if subgroup else EVERYONE
        rows = paper.table[paper.table[subgroup[0]] == subgroup[1]] if subgroup else paper.table
        varying = [name for name in others if rows[name].nunique() > 1]
        whole = {"all": condition}
        arms = {level: {"all": [condition, where(exposure, "eq", level)]} for level in rows[exposure].dropna().unique()}
        cells = sum(rows.groupby(exposure)[name].nunique().sum() for name in varying)
        yield analysis("table_one", arms, fields=varying), arms, "n", cells + len(varying)
        yield analysis("table_one", arms, fields=paper.numbers), arms, "mean", 3 * len(paper.numbers)
        for name in paper.numbers:
            yield analysis("quantiles", field=name), whole, "value", 3
        for name in [exposure, *varying]:
            yield analysis("prevalence", condition=EVENT, by=name), whole, "prevalence", rows[name].nunique() + 1
        covariates = [exposure, *paper.numbers, *varying[:3]]
        terms = len(paper.numbers) + sum(rows[name].nunique() - 1 for name in [exposure, *varying[:3]])
        yield analysis("glm", family="binomial", outcome=EVENT, covariates=covariates), whole, "estimate", terms + 1
        if "months" in rows:
            yield analysis("cox", covariates=covariates, **SURVIVAL), whole, "estimate", terms
            for name in [exposure, *varying[:3]]:
                at = analysis("survival_at", times=[60, 108], by=name, **SURVIVAL)
                yield at, whole, "survival", 2 * rows[name].nunique()


def absent(papers):
    """The share of the figures and tests asked for that is absent. A count shown as small is absent."""
    for name, paper in papers.items():
        asked, given, earlier, held = 0, Counter(), [], 0
        for number, (method, cohorts, key, figures) in enumerate(ordinary_studies(paper), 1):
            asked += figures
            for mode in ("exact", "protected"):
                contract = contract_for(paper.table, method, cohorts, protected=mode == "protected")
                result = results_of(contract, paper.table, seed=number).analyses["it"]
                given[mode] += sum(row[key] is not None for row in result.rows)
                if method["tool"] in ("table_one", "prevalence"):
                    given[mode] += len({test.field for test in result.tests})
            questions = questions_in(contract, "s", "", [])
            held += bool(signs_of_crafting(contract, []) or signs_of_a_series(questions, earlier))
            earlier += questions
        shares = "".join(f"  {mode} {1 - count / asked:5.1%}" for mode, count in given.items())
        print(f"  {name:<10}{number} studies, {asked} figures:{shares}   held as crafted: {held}", flush=True)


def estimands(paper):
    covariates = [paper.categories[0], *paper.numbers[:2], *paper.categories[1:3]]
    found = {
        "share": (analysis("prevalence", condition=EVENT), "prevalence"),
        "rare share": (analysis("prevalence", condition=where(paper.rare[0], "eq", paper.rare[1])), "prevalence"),
        "symmetric mean": (analysis("numeric_sufficient_statistics", fields=paper.numbers[:1]), "mean"),
        "skewed mean": (analysis("numeric_sufficient_statistics", fields=paper.numbers[1:2]), "mean"),
        "logistic terms": (analysis("glm", family="binomial", outcome=EVENT, covariates=covariates), "estimate"),
    }
    if "months" in paper.table:
        found["survival at 5 years"] = analysis("survival_at", times=[60], **SURVIVAL), "survival"
        found["Cox terms"] = analysis("cox", covariates=covariates, **SURVIVAL), "estimate"
    return found


def resampled_intervals(paper, size, resamples, protected):
    """For each estimand: its value in the whole data set, and its limits in each resample, as logs if ratios."""
    wanted = estimands(paper)
    analyses = {name.replace(" ", "_"): method for name, (method, _) in wanted.items()}
    truth = results_of(contract_for(paper.table, analyses, protected=False), paper.table, 0).analyses
    contract = contract_for(paper.table, analyses, protected=protected)
    samples = (paper.table.sample(size, replace=True, random_state=seed) for seed in range(resamples))
    found = [results_of(contract, sample, seed).analyses for seed, sample in enumerate(samples)]
    for (name, (_, key)), label in zip(wanted.items(), analyses, strict=True):
        values = np.array([row[key] for row in truth[label].rows])
        limits = np.full((resamples, len(values), 2), np.nan)
        for at, results in enumerate(found):
            if rows := results[label].rows:
                limits[at] = np.array([[row["lower"], row["upper"]] for row in rows], float)
        yield name, values, np.log(limits) if key == "estimate" else limits


def coverage(papers):
    """How often a protected 95% interval holds the whole data set's value, of those given (share given)."""
    for name, paper in papers.items():
        for size in (200, 600, 2000):
            figures = []
            for estimand, values, limits in resampled_intervals(paper, size, RESAMPLES, protected=True):
                given = ~np.isnan(limits[..., 0])
                covers = (limits[..., 0] <= values) & (values <= limits[..., 1])
                figures.append(f"{estimand} {covers.sum() / given.sum():.1%} ({given.mean():.0%})")
            print(f"  {name}, {size} people: {', '.join(figures)}", flush=True)


def width(papers):
    """How much wider protected intervals are than exact ones at 2,000 people, at the median."""
    for name, paper in papers.items():
        both = zip(*(resampled_intervals(paper, 2000, 100, protected) for protected in (True, False)), strict=True)
        figures = [f"{ours[0]} {np.nanmedian(np.diff(ours[2]) / np.diff(exact[2])) - 1:+.1%}" for ours, exact in both]
        print(f"  {name}: {', '.join(figures)}", flush=True)


if __name__ == "__main__":
    root, *names = sys.argv[1:]
    papers = {read.__name__: read(Path(root)) for read in (metabric, indo, nhefs)}
    parts = {part.__name__: part for part in (absent, coverage, width)}
    for name in names or parts:
        print(parts[name].__doc__, flush=True)
        parts[name](papers)
