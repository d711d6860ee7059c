"""Funnels of real trials, against pandas' own three-valued logic on the pooled rows."""

import json
import operator
from functools import reduce

import numpy as np
import pandas as pd
import pytest
from mock_registry import mock_registry, shared_records
from studies import column, release

from biobank_agent.cohorts.predicates import comparisons
from biobank_agent.study import api
from biobank_agent.study.site.steward import Steward
from biobank_agent.trials import api as trials

TRIALS = ["NCT00766480", "NCT00003497", "NCT03666559", "NCT05268003", "NCT01266460"]
DEMO = {"registry": {"http": "demo"}}


@pytest.fixture
def registry(shared_data, monkeypatch):
    with mock_registry(shared_records(shared_data), {}) as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server


def truth(table, predicate):
    if "not" in predicate:
        return ~truth(table, predicate["not"])
    for key, join in (("all", operator.and_), ("any", operator.or_)):
        if key in predicate:
            return reduce(join, (truth(table, part) for part in predicate[key]))
    values, op = table[predicate["field"]].convert_dtypes(), predicate["op"]
    if op == "in":
        return values.isin(predicate["value"]).astype("boolean").mask(values.isna())
    return getattr(operator, op)(values, predicate["value"]).astype("boolean")


def patients_for(criteria, size=4000):
    """Values around each line's own limits, drawn so that most people pass most lines."""
    random, table = np.random.default_rng(0), {}
    lines = [line for line in criteria.criteria if line.predicate]
    for name, field in criteria.fields.items():
        limits = [
            v for line in lines for part in comparisons(line.predicate) if part.field == name for v in part.values
        ]
        if field.type == "category":
            table[name] = random.choice(
                field.levels, size, p=np.array([9] + [1] * (len(field.levels) - 1)) / (8 + len(field.levels))
            )
        else:
            table[name] = (random.choice(limits, size) * random.lognormal(0, 0.3, size)).round(
                0 if name == "ecog" else 2
            )
    table = pd.DataFrame(table)
    passes = sum(truth(table, line.predicate.model_dump()) == (line.kind == "inclusion") for line in lines)
    table = table.sample(size, replace=True, weights=8.0 ** passes.astype(float), random_state=0).reset_index(drop=True)
    table = table.mask(random.random(table.shape) < 0.03)
    return table.assign(vital_status=random.choice(["alive", "dead"], size, p=[0.8, 0.2]))


@pytest.mark.parametrize("trial", TRIALS)
def test_a_funnel_equals_pandas(registry, sites, trial):
    criteria = trials.criteria(trial)
    federation = sites(patients_for(criteria))
    catalog = {"columns": {name: {"unit": field.unit} for name, field in criteria.fields.items() if field.unit}}
    for site in federation.names:
        (federation.root / site / "catalog.json").write_text(json.dumps(catalog))
    lacking, table = list(criteria.fields)[2], federation.table
    pd.read_csv(path := federation.root / "s1" / "data.csv").drop(columns=lacking).to_csv(path, index=False)
    table.loc[table.site == "s1", lacking] = None

    contract = api.plan(f"How many of our patients could join {trial}?", federation.root)
    assert contract.not_understood == contract.questions == []
    lines = [line for line in criteria.criteria if line.predicate]
    assert len(contract.unavailable) >= len({line.text for line in criteria.criteria}) - len(lines)
    results = release(contract, federation.root)
    alive = table[table.vital_status == "alive"]
    meets = pd.DataFrame(
        {at: truth(alive, line.predicate.model_dump()) == (line.kind == "inclusion") for at, line in enumerate(lines)}
    )
    surely, possibly = (meets.fillna(unknown).astype(bool) for unknown in (False, True))
    rows = results.analyses["funnel"].rows[2:]
    assert len(rows) == len(lines) >= 5
    expected = {
        "surely": surely.cummin(axis=1).sum().tolist(),
        "possibly": possibly.cummin(axis=1).sum().tolist(),
        "if_dropped": [possibly.drop(columns=at).all(axis=1).sum() for at in possibly],
    }
    for key, counts in expected.items():
        assert all(row[key] in (count, None) for row, count in zip(rows, counts, strict=True)), key
        assert np.mean([row[key] == count for row, count in zip(rows, counts, strict=True)]) > 0.5, key
    sizes = [results.cohorts[name].n for name in ("eligible", "not_excluded")]
    assert sizes == [expected["surely"][-1], expected["possibly"][-1]]
    assert {query.get("filter.ids") for _, query in registry.requests} == {trial}


def test_a_step_that_removes_few_is_withheld_and_a_loosened_limit_shows_its_gain(sites):
    ages = [17] * 2 + [40] * 300 + [70] * 45 + [90] * 20
    federation = sites({"age": ages, "er_status": ["negative"] * 366 + ["positive"]})
    federation.policy("s0", share_site_estimates=True)
    contract = api.plan("Who could join NCT99900005?", federation.root, guidance=["loosen age to 75"], **DEMO)
    result = release(contract, federation.root).analyses["funnel"]
    assert column(result, "surely") == [367, None, 300, 300]
    assert "Maximum age" in result.notes[0]
    assert [row["gain_surely"] for row in result.tables["with_a_threshold_changed"]] == [45]
    assert [(row["site"], row["surely"]) for row in result.tables["rounded_by_site"]] == [("s0", 100)]
    listed = Steward(federation.root / "s1").members(contract)
    own = federation.table.query("site == 's1' and age == 40")
    assert [(row["patient"], row["eligible"]) for row in listed] == [(name, "yes") for name in own.patient_id]


def test_the_funnel_starts_from_those_with_the_condition(sites):
    federation = sites({"age": [50] * 90, "breast_cancer": ["yes"] * 30 + ["no"] * 50 + [None] * 10})
    results = release(api.plan("Feasibility of NCT99900005", federation.root, **DEMO), federation.root)
    assert {name: size.n for name, size in results.cohorts.items()} == {"start": 40, "not_excluded": 40, "eligible": 30}


def test_nothing_checkable_is_explained_and_never_a_count_of_zero(cli, sites):
    done = cli(
        "trials",
        "feasibility",
        "NCT99900005",
        "--demo",
        "--sites-root",
        sites({"height": range(90)}).root,
        "--yes",
        code=1,
    )
    assert "None of its criteria can be checked" in done.stderr


def test_words_beyond_the_trial_are_not_dropped_in_silence(demo_root):
    contract = api.plan("How many smokers could join NCT99900005?", demo_root, guidance=["loosen height to 3"], **DEMO)
    assert contract.not_understood == ["smokers", "loosen height to 3"]


@pytest.mark.parametrize(
    ("words", "moved"),
    [
        ("loosen age to 40", []),
        ("relax the age limit to 16", [("ge", 16)]),
        ("change the maximum age to 30", [("le", 30)]),
        ("raise the minimum age to 60", [("ge", 60)]),
    ],
)
def test_the_limit_that_moves_is_the_one_meant(demo_root, words, moved):
    contract = api.plan("Who could join NCT99900005?", demo_root, guidance=[words], **DEMO)
    lines = [line.loosened for line in contract.analyses["funnel"].criteria if line.loosened]
    assert [(line.op, line.value) for line in lines] == moved
    assert contract.not_understood == [words] * (not moved)
