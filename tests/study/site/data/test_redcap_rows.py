"""REDCap exports with several rows for each record."""

import shutil

import pandas as pd
import pytest

from biobank_agent.study import api
from biobank_agent.study.site.data import open_site

RECORDS = range(1, 21)


def export(saved=str):
    rows = []
    for record in RECORDS:
        own = {"record_id": record, "redcap_data_access_group": "north"}
        rows.append(own | {"sex": ["male", "female"][record % 2], "enrolled": "2020-06-01"})
        for instance, day in enumerate(["2021-03-01", "2020-03-01"], 1):
            repeat = own | {"redcap_repeat_instance": instance}
            visit = {"seen": day, "q10": 999 if record == 1 else 10 * instance, "q101": 7, "phone": 7700900 + record}
            rows.append(repeat | {"redcap_repeat_instrument": saved("visit")} | visit)
            results = {"drawn": day, "crp": "<5" if record <= 8 else record}
            rows.append(repeat | {"redcap_repeat_instrument": saved("lab_results")} | results)
        drug = {"drug": "metformin" if record <= 12 else "aspirin", "started": "2019-01-31"}
        rows.append(own | {"redcap_repeat_instrument": saved("con_meds"), "redcap_repeat_instance": 1} | drug)
    return pd.DataFrame(rows, dtype=object).to_csv(index=False)


def codes(folder, **options):
    return {table.name: list(table.codes) for table in open_site(folder, **options).profile(5).tables}


@pytest.mark.parametrize("saved", [str, lambda name: name.replace("_", " ").title()])
def test_each_record_is_one_person_and_each_instrument_a_long_table(site, check, saved):
    profile = check(site(export(saved))).shared
    assert [column.name for column in profile.columns] == ["record_id", "redcap_data_access_group", "sex", "enrolled"]
    assert {table.name: table.kind for table in profile.tables} == {
        "visit": None,
        "lab_results": None,
        "con_meds": "drugs",
        "repeated_observations": "observations",
        "repeated_labs": "labs",
    }


def test_repeated_fields_are_dated_records(site, ask):
    folder = site(export(), {"columns": {"q10": {"missing": 999}}})
    last = ask(folder, 'mean(last_value(observations("q10")))').rows[0]
    assert (last["n"], last["mean"]) == (19, 10)
    assert ask(folder, 'mean(last_value(observations("q10"), to = enrolled))').rows[0]["mean"] == 20
    assert ask(folder, 'count(subset = last_value(labs("crp")) < 10)').rows[0]["n"] == 9
    assert ask(folder, 'count(subset = has(drugs("metformin"), to = enrolled))').rows[0]["n"] == 12
    assert ask(folder, 'mean(count(records("visit")))').rows[0]["mean"] == 2


def test_no_identifier_or_hidden_field_becomes_a_record(site):
    assert codes(site(export()))["repeated_observations"] == ["q10", "q101"]
    assert codes(site(export(), {"columns": {"q10": {"identifier": True}}}))["repeated_observations"] == ["q101"]
    assert codes(site(export()), exposed=["sex", "visit.q10"]) == {"visit": [], "repeated_observations": ["q10"]}
    assert codes(site(export()), exposed=["sex"]) == {}


def test_invented_sites_keep_each_tables_kind(site, ask, tmp_path):
    api.dummy_data(site(export()).parent, tmp_path / "invented")
    assert ask(tmp_path / "invented/site", 'count(subset = has(drugs("metformin")))').rows[0]["n"] > 0


def test_events_are_visits(site, ask):
    lines = ["record_id,redcap_event_name,sex,when,sbp"]
    for record in RECORDS:
        lines += [f"{record},baseline_arm_1,male,2020-01-31,140", f"{record},year_1_arm_1,,2021-01-31,{100 + record}"]
    text = "\n".join(lines)
    assert ask(site(text), 'mean(last_value(observations("sbp")))').rows[0]["mean"] == 110.5
    chosen = site(text, {"rows": {"where": {"redcap_event_name": "year_1_arm_1"}}})
    assert ask(chosen, 'mean(sbp, subset = sex == "male")').rows[0]["mean"] == 110.5


@pytest.mark.parametrize("catalog", [None, {"rows": {"keep": "first", "by": "date_at_visit"}}])
def test_a_public_export_keeps_each_persons_sex(site, ask, shared_data, catalog):
    folder = site(catalog=catalog)
    for name in ("data.csv", "dictionary.csv"):
        shutil.copyfile(shared_data / "tables/redcap_repeating" / name, folder / name)
    assert {row["level"]: row["n"] for row in ask(folder, "table(sex)").rows} == {"female": 9, "male": 10}
    assert ask(folder, 'mean(last_value(observations("cog_1")))').rows[0]["mean"] == pytest.approx(4.475)
