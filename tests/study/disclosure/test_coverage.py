"""Protected intervals and ranges hold the truth about as often as they say."""

import numpy as np
import pandas as pd
import pytest
from in_memory import contract_for, results_of
from studies import analysis, where

MEAN = analysis("numeric_sufficient_statistics", fields=["y"])
AT_ONE = analysis("survival_at", time="y", event=where("y", "ge", 0), times=[1])
CASES = {
    "symmetric": (MEAN, lambda random: random.normal(3, 1, 200), 3, 0.93),
    "skewed": (MEAN, lambda random: random.lognormal(0, 1, 300), np.exp(0.5), 0.9),
    "share": (analysis("prevalence", condition=where("y", "lt", 0.3)), lambda random: random.random(200), 0.3, 0.93),
    "rare": (analysis("prevalence", condition=where("y", "lt", 0.05)), lambda random: random.random(400), 0.05, 0.93),
    "curve": (AT_ONE, lambda random: random.exponential(2, 200), np.exp(-0.5), 0.93),
}


def first_rows(method, draw, samples):
    tables = [pd.DataFrame({"y": draw(np.random.default_rng(seed))}) for seed in range(samples)]
    contract = contract_for(tables[0], method)
    return [(table, results_of(contract, table, seed).analyses["it"].rows[0]) for seed, table in enumerate(tables)]


@pytest.mark.parametrize("case", CASES)
def test_intervals_cover(case):
    method, draw, truth, least = CASES[case]
    rows = [row for _, row in first_rows(method, draw, 600) if row["lower"] is not None]
    assert len(rows) > 570
    assert least <= np.mean([row["lower"] <= truth <= row["upper"] for row in rows]) <= 0.975


@pytest.mark.parametrize("scale", [1, 1e-14])
def test_a_median_lies_in_its_range(scale):
    median = analysis("quantiles", field="y", probabilities=[0.5])
    rows = first_rows(median, lambda random: scale * random.lognormal(0, 1.5, 300), 100)
    assert np.mean([row["lower"] <= table.y.median() <= row["upper"] for table, row in rows]) >= 0.95
    assert all(row["lower"] <= row["value"] <= row["upper"] for _, row in rows)


@pytest.mark.parametrize("decimals", [0, 1])
def test_quantiles_of_rounded_values_lean_neither_way(decimals):
    quartiles = analysis("quantiles", field="y", probabilities=[0.5])
    rows = first_rows(quartiles, lambda random: random.lognormal(3, 0.5, 1500).round(decimals), 60)
    assert abs(np.mean([row["value"] - table.y.median() for table, row in rows])) < 0.1


@pytest.mark.parametrize("unit", [1, 6])
def test_a_curve_of_rounded_times_has_their_median_and_numbers_at_risk(unit):
    curve = analysis("federated_kaplan_meier", time="y", event=where("y", "ge", 0))
    for seed in range(10):
        table = pd.DataFrame({"y": unit * np.ceil(np.random.default_rng(seed).exponential(6.3, 2000))})
        result = results_of(contract_for(table, curve), table, seed).analyses["it"]
        (summary,) = result.tables["median_survival"]
        assert summary["lower"] <= table.y.median() <= summary["upper"]
        assert all(abs(row["at_risk"] - (table.y >= row["time"]).sum()) < 15 for row in result.rows)
