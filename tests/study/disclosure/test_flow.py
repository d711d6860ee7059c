from itertools import permutations

import pandas as pd
import pytest
from studies import HeldForSteward, Sites, people, release

from biobank_agent.study import api

CONDITIONS = ["years >= 30", "marker < 110", 'arm == "treated"']


def flow_of(sites, script):
    return [step.n for step in release(api.plan(script, sites.root), sites.root).flow]


def left_after_each(table):
    met = pd.concat([table.eval(condition) for condition in CONDITIONS], axis=1).cumprod(axis=1)
    return [len(table), *met.sum()]


def test_the_report_gives_those_left_after_each_condition(tmp_path, cli):
    sites = Sites(tmp_path / "sites", people())
    script = f"mean(marker, subset = {' & '.join(CONDITIONS)})"
    cli("ask", script, "--sites-root", sites.root, "--output", tmp_path / "run", "--yes")
    left = left_after_each(sites.table)
    assert list(pd.read_csv(tmp_path / "run/tables/cohort_flow.csv")["n"]) == left
    chart = (tmp_path / "run/figures/cohort_flow.svg").read_text()
    assert f"n = {left[2]}" in chart and f"{left[1] - left[2]} left out" in chart


def test_protected_counts_are_near_and_end_at_the_cohorts_own(tmp_path):
    sites = Sites(tmp_path, people()).protect()
    results = release(api.plan(f"count(subset = {' & '.join(CONDITIONS)})", tmp_path), tmp_path)
    assert [step.n for step in results.flow] == pytest.approx(left_after_each(sites.table), abs=10)
    assert [results.flow[-1].n] == [size.n for size in results.cohorts.values()]


def test_a_condition_that_removes_a_few_does_not_say_how_many(tmp_path):
    sites = Sites(tmp_path, {"a": [0] * 2 + [1] * 98, "b": [1, 1, 0, 0] * 25})
    assert flow_of(sites, "count(subset = a > 0 & b > 0)") == [100, None, 48]


@pytest.mark.parametrize("odd_ones", [[3.0] * 2, [None] * 2], ids=["a small group", "a few in no group"])
def test_the_total_does_not_give_away_what_the_groups_hide(tmp_path, odd_ones):
    sites = Sites(tmp_path, {"a": [0] * 20 + [1] * 82, "b": [1.0, 2.0] * 50 + odd_ones})
    assert flow_of(sites, "count(by = list(b == 1, b == 2, b == 3), subset = a > 0)") == [102, None]


def test_differentially_private_results_have_no_flow(tmp_path):
    assert flow_of(Sites(tmp_path, people()), "noised_count(epsilon = 1, subset = years > 40)") == []


def test_one_cohort_in_many_orders_is_a_series(tmp_path):
    sites = Sites(tmp_path, people()).protect()
    with pytest.raises(HeldForSteward):
        for order in permutations([*CONDITIONS, "years < 80"]):
            flow_of(sites, f"count(subset = {' & '.join(order)})")
