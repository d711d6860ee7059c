"""Several rows for each person are found from a table's shape, and groups of people are not taken for that."""

import numpy as np
import pytest

from biobank_agent.core.errors import UserError

ROWS = np.arange(240)
NOISE = np.random.default_rng(0).integers(100, 160, 240)


def visits(name):
    return {name: 5001 + ROWS // 6, "visit": 1 + ROWS % 6, "sbp": NOISE, "hiv": np.where(ROWS < 6, "yes", "no")}


@pytest.mark.parametrize("name", ["RID", "SEQN", "participant.eid", "Nummer"])
@pytest.mark.parametrize("row_numbers", [{}, {"ID": ROWS + 1}])
def test_a_study_stops_until_the_steward_settles_repeated_people(site, ask, name, row_numbers):
    table = row_numbers | visits(name)
    with pytest.raises(UserError, match=f"several rows.*'{name}'"):
        ask(site(table), 'mean(sbp, subset = hiv == "yes")')
    assert ask(site(table, {"patient": name, "rows": {"keep": "first"}}), "count()").rows[0]["n"] == 40


def test_the_order_of_the_rows_does_not_hide_them(site, check):
    order = np.random.default_rng(1).permutation(240)
    (problem,) = check(site({name: cells[order] for name, cells in visits("Nummer").items()})).problems
    assert "'Nummer'" in problem


def test_the_steward_can_say_that_each_row_is_a_person(site, ask):
    assert ask(site(visits("Nummer"), {"patient": False}), "count()").rows[0]["n"] == 240


@pytest.mark.parametrize(
    "name", ["family_id", "FAMID", "FID", "centre", "centreid", "hospital_no", "litter", "matchid"]
)
@pytest.mark.parametrize("people", [{}, {"id": ROWS + 1}])
def test_a_group_of_people_is_no_person(site, check, name, people):
    table = {name: 100 + ROWS // 4, **people, "arm": ROWS // 4 % 2, "member": ROWS % 4, "sbp": NOISE}
    assert check(site(table)).shared.rows == 240


def test_a_sorted_measurement_is_no_person(site, check):
    table = {"score": np.sort(NOISE), "high": np.sort(NOISE) > 130, "dose": NOISE % 7}
    assert check(site(table)).problems == []
