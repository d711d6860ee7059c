"""However rows are split, the answer is the pooled one. A newly registered method is covered without an edit here."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from every_method import every_analysis
from pytest import approx
from studies import Sites, analysis, release, where

from biobank_agent.study.methods.registry import method_class
from biobank_agent.study.methods.shared.noised import Noised
from biobank_agent.study.privacy import noise

LEVELS = {"menopause": ["pre", "peri", "post"], "vital_status": ["alive", "dead"], "chemotherapy": ["no", "yes"]}
GENES = ["g1", "g2", "g3"]
CONDITIONS = [
    (where("age", "ge", 55), "age >= 55", "age < 55"),
    (where("g1", "lt", 0.2), "g1 < 0.2", "g1 >= 0.2"),
    ({"any": [where("g2", "gt", 0.5), where("age", "lt", 50)]}, "g2 > 0.5 or age < 50", "g2 <= 0.5 and age >= 50"),
]


def drawn_table(random, size, sites):
    table = pd.DataFrame(
        {
            "age": random.normal(57, 12, size).round(random.integers(0, 3)).clip(18),
            "tumour_size": random.lognormal(0, 0.4, size) * 10.0 ** random.integers(-9, 12),
            "follow_up": random.exponential(80, size).round(random.integers(0, 3)),
            **{
                name: random.choice(levels, size, p=random.dirichlet([8] * len(levels)))
                for name, levels in LEVELS.items()
            },
            **{gene: random.normal(size=size).round(4) for gene in GENES},
        }
    )
    table = table.mask(random.random(table.shape) < random.choice([0, 0.06]))
    # Every site holds a few rows; beyond that, shares are very uneven.
    site = np.concatenate(
        [np.repeat(range(sites), 8), random.choice(sites, size - 8 * sites, p=random.dirichlet([1] * sites))]
    )
    return table.assign(site=[f"s{at}" for at in site])


def results_on(table, build, min_cell):
    with tempfile.TemporaryDirectory() as folder:
        sites = Sites(Path(folder), table, levels=LEVELS)
        return release(build(sites) | {"privacy": {"min_cell": min_cell}}, sites.root)


def cohorts_of(condition):
    return {"with": condition, "without": {"not": condition}}


def every_method_on(condition):
    def build(sites):
        named = analysis("missingness_summary", ["with"], fields=["age", "tumour_size", "follow_up", *LEVELS, *GENES])
        base = sites.contract(named, cohorts_of(condition), fields={"genes": {"type": "panel", "members": GENES}})
        for adapters in base["adapters"].values():
            adapters["genes"] = {"panel": {}}
        return base | {"analyses": every_analysis(base)}

    return build


def drawn_study(seed):
    random = np.random.default_rng(seed)
    table = drawn_table(random, size=random.integers(150, 900), sites=random.integers(2, 6))
    return table, CONDITIONS[seed % len(CONDITIONS)], int(random.integers(3, 10))


@pytest.mark.parametrize("seed", range(6))
def test_every_method_gives_the_pooled_answer(seed):
    table, condition, min_cell = drawn_study(seed)
    build = every_method_on(condition[0])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(noise, "_laplace", lambda numbers, scale: numbers)
        split = results_on(table, build, min_cell)
        pooled = results_on(table.assign(site="all"), build, min_cell)
        # What is stratified by site depends on the split, but not on the order of sites or of rows.
        renamed = table.sample(frac=1, random_state=seed).assign(
            site=lambda t: t.site.map(lambda s: f"s{9 - int(s[1])}")
        )
        shuffled = results_on(renamed, build, min_cell)
    assert split.cohorts == pooled.cohorts
    answered = 0
    for name, result in split.analyses.items():
        method = method_class("dynamic_" if name == "dynamic_" else name)
        expected = (shuffled if method.within_sites else pooled).analyses[name]
        # Each site adds its own noise, so those intervals widen with the number of sites.
        ignored = {"n_lower", "n_upper", "lower", "upper"} if issubclass(method, Noised) else set()
        for row, other in zip(result.rows, expected.rows, strict=True):
            for key, value in row.items():
                same = approx(value, rel=1e-6, abs=0) if isinstance(value, float) else value
                assert key in ignored or other[key] == same, (name, key)
        answered += bool(result.rows or result.tests)
    assert answered >= 0.8 * len(split.analyses)


@pytest.mark.parametrize("seed", range(100, 115))
def test_counts_and_means_equal_those_of_pandas(seed):
    (table, condition, min_cell), both = drawn_study(seed), ["with", "without"]
    analyses = {
        "means": analysis("numeric_sufficient_statistics", both, fields=["tumour_size"]),
        "bins": analysis("federated_histogram", both, field="follow_up"),
        "levels": analysis("categorical_contingency", both, field="menopause"),
    }
    found = results_on(table, lambda sites: sites.contract(analyses, cohorts_of(condition[0])), min_cell)
    for cohort, query in zip(both, condition[1:], strict=True):
        rows = table.query(query)
        assert found.cohorts[cohort].n == len(rows)
        (means,) = found.analyses["means"].by("cohort")[cohort]
        sizes = rows.tumour_size
        assert [means["n"], means["mean"], means["sd"]] == approx(
            [sizes.count(), sizes.mean(), sizes.std()], rel=1e-9, abs=0
        )
        bins = found.analyses["bins"].by("cohort")[cohort]
        edges = [-np.inf, *(row["upper"] for row in bins[:-1]), np.inf]
        assert [row["n"] for row in bins] == np.histogram(rows.follow_up.dropna(), edges)[0].tolist()
        levels = found.analyses["levels"].by("cohort")[cohort]
        assert [row["n"] for row in levels] == [rows.menopause.isin(row["level"].split(" + ")).sum() for row in levels]
        assert min(row["n"] for row in bins + levels) >= min_cell
