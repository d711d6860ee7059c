import numpy as np
import pytest

VITAL = ["alive", "dead"]
RECEPTOR = ["negative", "positive"]


@pytest.fixture
def folder(site):
    table = {
        "patient_id": [f"P{i}" for i in range(100)],
        "status": [1, 0] * 50,
        "event": [1, 2] * 50,
        "er": ["Positive"] * 60 + ["Negative"] * 31 + ["Equivocal"] * 5 + ["secret"] * 4,
        "age_months": np.linspace(360, 960, 100).round(1),
        "followed": np.linspace(0.5, 9, 100).round(2),
        "height": [999] * 10 + list(np.linspace(150, 190, 90).round(1)),
        "chol": [0] * 97 + [200] * 3,
        "seen": ["2020-01-15"] * 100,
        "doubtful": ["01/02/2020"] * 100,
    }
    columns = {
        "status": {"values": {"1": "alive", "0": "dead"}},
        "followed": {"unit": "years"},
        "chol": {"missing": [0]},
    }
    return site(table, {"columns": columns})


@pytest.mark.parametrize(
    ("adapter", "message"),
    [
        ({"column": "folowed"}, "Did you mean 'followed'"),
        ({"column": "patient_id", "levels": ["P1"]}, "identifies people"),
        ({"column": "er", "levels": RECEPTOR}, "holds 'Equivocal', which"),
        ({"column": "status", "levels": VITAL, "values": {"1": "dead", "0": "alive"}}, "'1' means 'alive'"),
        ({"column": "er", "levels": RECEPTOR, "values": {"Positive": "negative"}}, "'Positive' means 'positive'"),
        ({"column": "status", "levels": VITAL, "values": {"1": "living"}}, "not one of the field's levels"),
        ({"column": "status", "levels": VITAL, "values": {"1": "alive", "1.0": "dead"}}, "two levels for one code"),
        ({"column": "er"}, "does not hold numbers"),
        ({"column": "seen"}, "'since'"),
        ({"column": "followed", "levels": VITAL}, "holds numbers, not codes"),
        ({"column": "followed", "since": "seen"}, "does not hold dates"),
        ({"column": "doubtful", "since": "seen"}, "date_order"),
        ({"column": "followed", "unit": "month"}, "'multiplier' should be 12"),
        ({"column": "followed", "unit": "kg"}, "nothing is converted"),
        ({"column": "age_months", "unit": "year", "name": "age"}, "not plausible"),
        ({"column": "height"}, "'999', far from all other values"),
        ({"column": "er", "lookup": {"table": "labs", "take": "last"}}, "no table 'labs'"),
    ],
)
def test_a_wrong_adapter_is_caught(folder, verdict, adapter, message):
    check = verdict(folder, **adapter)
    assert check.status == "problem" and message in " ".join(check.problems)
    assert "secret" not in check.model_dump_json()


@pytest.mark.parametrize(
    ("adapter", "typical"),
    [
        ({"column": "status", "levels": VITAL, "values": {"1": "alive", "0": "dead"}}, None),
        ({"column": "ER", "levels": RECEPTOR, "missing": ["equivocal"]}, None),
        ({"column": "followed", "unit": "month", "multiplier": 12}, 57.6),
        ({"column": "age_months", "unit": "year", "name": "age", "multiplier": 1 / 12}, 55),
        ({"column": "height", "missing": [999]}, 170),
    ],
)
def test_a_right_adapter_passes_in_silence(folder, verdict, adapter, typical):
    check = verdict(folder, **adapter)
    assert (check.status, check.problems, check.warnings, check.typical) == ("ok", [], [], typical)


def test_a_meaning_that_the_site_does_not_settle_is_flagged(folder, verdict):
    check = verdict(folder, "event", VITAL, values={"1": "alive", "2": "dead"})
    assert check.status == "ok" and "does not say what '1', '2'" in check.warnings[0]


def test_a_column_that_fewer_than_k_fill_is_not_collected(folder, verdict):
    assert verdict(folder, "chol").status == "not_collected"


def test_a_site_below_the_minimum_cell_still_takes_part(site, verdict):
    assert verdict(site({"a": [1, 2, 3]}), "a").status == "ok"


def test_an_adapter_cannot_probe_for_a_rare_value(site, verdict):
    def answers(last):
        folder = site({"n": [*np.arange(1.5, 6), last, *[""] * 40], "c": [*"abcde", last, *[""] * 40]})
        return [verdict(folder, "n", missing=[1.5, 77.7]), verdict(folder, "c", ["a"], missing=["b", 77.7])]

    assert answers(77.7) == answers(88.8)


def test_an_adapter_cannot_magnify_the_median(site, verdict):
    def answer(median):
        folder = site({"a": [*np.linspace(20, 50, 30), median, *np.linspace(60, 90, 30)]})
        return verdict(folder, "a", unit="year", name="age", multiplier=1000, offset=-55_200)

    assert answer(55.25) == answer(54.9)


def test_a_missing_code_is_noticed_even_if_most_rows_hold_it(site, verdict):
    table = {"a": [-9] * 70 + list(range(50, 80))}
    assert "'-9'" in verdict(site(table), "a").problems[0]
    assert verdict(site(table, {"columns": {"a": {"values": {"-9": "nine below"}}}}), "a").status == "ok"
    assert verdict(site({"a": [0] * 80 + [-1, 1] * 10}), "a").status == "ok"
