"""However rows are split, and whatever was asked before, an exact number is the pooled one or is absent."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from every_method import DEAD, every_analysis
from pytest import approx
from studies import Sites, analysis, release, where

from biobank_agent.study.disclosure import laplace
from biobank_agent.study.methods.registry import method_class
from biobank_agent.study.methods.shared.noised import Noised

LEVELS = {"menopause": ["pre", "peri", "post"], "vital_status": ["alive", "dead"], "chemotherapy": ["no", "yes"]}
GENES = ["g1", "g2", "g3"]
WITHIN_SITES = {"cox", "model_validation"}
CONDITIONS = [
    where("age", "ge", 55),
    where("g1", "lt", 0.2),
    {"any": [where("g2", "gt", 0.5), where("age", "lt", 50)]},
]


def drawn_table(random, size, sites):
    table = pd.DataFrame(
        {
            "age": random.normal(57, 12, size).round(random.integers(0, 3)).clip(18),
            "tumour_size": random.lognormal(0, 0.4, size) * 10.0 ** random.integers(-9, 12),
            "follow_up": random.exponential(80, size).round(random.integers(0, 3)),
        }
    )
    for name, levels in LEVELS.items():
        table[name] = random.choice(levels, size, p=random.dirichlet([8] * len(levels)))
    for gene in GENES:
        table[gene] = random.normal(size=size).round(4)
    table = table.mask(random.random(table.shape) < random.choice([0, 0.06]))
    # Every site holds a few rows; beyond that, shares are very uneven.
    rest = random.choice(sites, size - 8 * sites, p=random.dirichlet([1] * sites))
    return table.assign(site=[f"s{at}" for at in [*np.repeat(range(sites), 8), *rest]])


def every_method_on(table, condition, min_cell):
    with tempfile.TemporaryDirectory() as folder:
        sites = Sites(Path(folder), table, levels=LEVELS)
        named = analysis("missingness_summary", ["with"], fields=["age", "tumour_size", "follow_up", *LEVELS, *GENES])
        cohorts = {"with": condition, "without": {"not": condition}}
        base = sites.contract(named, cohorts, fields={"genes": {"type": "panel", "members": GENES}})
        for adapters in base["adapters"].values():
            adapters["genes"] = {"panel": {}}
        return release(base | {"analyses": every_analysis(base), "privacy": {"min_cell": min_cell}}, sites.root)


@pytest.mark.parametrize("seed", range(6))
def test_every_method_gives_the_pooled_answer(seed, monkeypatch):
    """A newly registered method is covered without an edit here."""
    random = np.random.default_rng(seed)
    table = drawn_table(random, size=random.integers(150, 900), sites=random.integers(2, 6))
    terms = CONDITIONS[seed % len(CONDITIONS)], int(random.integers(3, 10))
    monkeypatch.setattr(laplace, "_laplace", lambda numbers, scale: numbers)
    split = every_method_on(table, *terms)
    pooled = every_method_on(table.assign(site="all"), *terms)
    # What is stratified by site depends on the split, but not on the order of sites or of rows.
    renamed = table.assign(site=table.site.map(lambda site: f"s{9 - int(site[1])}"))
    shuffled = every_method_on(renamed.sample(frac=1, random_state=seed), *terms)

    assert split.cohorts == pooled.cohorts
    answered = 0
    for name, result in split.analyses.items():
        method = method_class(name)
        expected = (shuffled if name in WITHIN_SITES else pooled).analyses[name]
        # Each site adds its own noise, so those intervals widen with the number of sites.
        ignored = {"n_lower", "n_upper", "lower", "upper"} if issubclass(method, Noised) else set()
        for row, other in zip(result.rows, expected.rows, strict=True):
            for key, value in row.items():
                same = approx(value, rel=1e-6, abs=0) if isinstance(value, float) else value
                assert key in ignored or other[key] == same, (name, key)
        answered += bool(result.rows or result.tests)
    assert answered >= 0.8 * len(split.analyses)


SURVIVAL = {"time": "follow_up", "event": DEAD}
STUDY = {
    "means": analysis("numeric_sufficient_statistics", fields=["tumour_size"]),
    "bins": analysis("federated_histogram", field="follow_up"),
    "quartiles": analysis("quantiles", field="follow_up"),
    "levels": analysis("categorical_contingency", field="menopause"),
    "curve": analysis("federated_kaplan_meier", **SURVIVAL),
    "at": analysis("survival_at", times=[12, 60], **SURVIVAL),
    "line": analysis("glm", family="gaussian", outcome="g1", covariates=["age"]),
}


def survival_at(rows, time):
    deaths = rows[(rows.vital_status == "dead") & (rows.follow_up <= time)].follow_up.value_counts()
    return np.prod([1 - died / (rows.follow_up >= when).sum() for when, died in deaths.items()])


def beside_the_truth(results, rows):
    """Each number of the results, with what pandas makes of the pooled rows."""
    found = results.analyses
    yield results.cohorts["all"].n, len(rows)
    for row in found["means"].rows:
        sizes = rows.tumour_size
        yield from zip([row["n"], row["mean"], row["sd"]], [sizes.count(), sizes.mean(), sizes.std()], strict=True)
    if bins := found["bins"].rows:
        edges = [-np.inf, *(row["upper"] for row in bins[:-1]), np.inf]
        yield from zip([row["n"] for row in bins], np.histogram(rows.follow_up.dropna(), edges)[0], strict=True)
    for row in found["quartiles"].rows:
        yield row["value"], rows.follow_up.quantile(row["probability"])
    for row in found["levels"].rows:
        yield row["n"], (rows.menopause == row["level"]).sum()

    followed = rows.dropna(subset=["follow_up", "vital_status"])
    for row in found["curve"].rows + found["at"].rows:
        yield row["survival"], survival_at(followed, row["time"])
        yield row["at_risk"], (followed.follow_up >= row["time"]).sum()

    if found["line"].rows:
        complete = rows.dropna(subset=["g1", "age"])
        (slope, intercept), covariance = np.polyfit(complete.age, complete.g1, 1, cov=True)
        yield from zip([row["estimate"] for row in found["line"].rows], [intercept, slope], strict=True)
        yield found["line"].rows[1]["std_error"], np.sqrt(covariance[0, 0])


@pytest.mark.parametrize("seed", range(100, 108))
def test_a_sequence_of_overlapping_studies_with_opt_outs_and_corrections(seed, sites):
    random = np.random.default_rng(seed)
    federation = sites(drawn_table(random, size=random.integers(60, 500), sites=random.integers(2, 5)), levels=LEVELS)
    table, opted_out, pairs = federation.table, [], []
    by_age = np.sort(table.age.dropna())[::-1]
    # Each cohort is followed by one that differs from it in a person or two. The smallest holds about ten.
    for size in (len(by_age) - 1, len(by_age) - 3, 40, 41, 40, 12, 10):
        results = federation.study(STUDY, {"all": where("age", "ge", by_age[size])})
        rows = table[(table.age >= by_age[size]) & ~table.patient_id.isin(opted_out)]
        pairs += beside_the_truth(results, rows)
        person = random.choice(rows.index)
        if random.random() < 0.5:
            opted_out.append(table.patient_id[person])
            for site in federation.names:
                federation.policy(site, opted_out=table.patient_id[table.site == site].pipe(_among, opted_out))
        else:
            table.loc[person, ["follow_up", "g1"]] += 7
            federation.save(table)

    given = [(ours, truth) for ours, truth in pairs if ours is not None]
    assert [ours for ours, _ in given] == approx([truth for _, truth in given], rel=1e-8, abs=0)
    assert len(given) > 0.8 * len(pairs) > 100


def _among(ids, chosen):
    return ids[ids.isin(chosen)].tolist()
