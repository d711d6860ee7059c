"""Rehearsing a script on sites that are invented from the real ones' profiles."""

import pandas as pd
import pytest
from studies import people, release

from biobank_agent.study import api
from biobank_agent.study.site.data import open_site

SCRIPTS = {
    "metabric": 'coxph(Surv(os_time, vital_status == "dead") ~ chemo + log(tumour_size) + grade); t.test(age ~ tnbc)',
    "indo": "glm(outcome ~ rx + risk, binomial); table1(~ age + gender | rx)",
    "nhefs": "ipw(wt82_71 ~ qsmk, covariates = ~ sex + age + education)",
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_plans_alike_and_runs_on_invented_sites(shared_data, tmp_path, name):
    real = shared_data / "sites" / name
    api.dummy_data(real, tmp_path / "invented")
    planned, rehearsed = (api.plan(SCRIPTS[name], root) for root in (real, tmp_path / "invented"))
    assert api.script(rehearsed) == api.script(planned)
    assert all(result.rows for result in release(rehearsed, tmp_path / "invented").analyses.values())


def test_long_tables_keep_their_codes(shared_data, tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "real" / "a").symlink_to(shared_data / "tables" / "omop")
    api.dummy_data(tmp_path / "real", tmp_path / "invented")
    real, invented = (open_site(tmp_path / root / "a").profile(5) for root in ("real", "invented"))
    assert any(table.codes for table in real.tables)
    for table, copy in zip(real.tables, invented.tables, strict=True):
        assert (copy.name, copy.codes, copy.units) == (table.name, table.codes, table.units)


def test_nothing_that_a_profile_hides_is_copied(cli, sites, tmp_path):
    table = people().assign(note=["Zanzibarosis"] + ["well"] * 599)
    real = sites(table)
    real.policy("s2", allowed_models=[], steward_approval=True)
    cli("dummy-data", "--sites-root", real.root, "--output", tmp_path / "invented", "--rows", 300)
    invented = pd.read_csv(tmp_path / "invented" / "s0" / "data.csv")
    assert len(invented) == 300
    assert set(invented.note.dropna()) == {"well"}
    assert set(invented.patient_id).isdisjoint(real.table.patient_id)
    assert invented.marker.median() == pytest.approx(100, abs=8)
    assert "(invented)" in open_site(tmp_path / "invented" / "s0").display_name
