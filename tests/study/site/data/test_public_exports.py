"""Real exports, untouched, against R's figures or a separate computation in pandas."""

import json
import zipfile
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from biobank_agent.study.model.fields import Adapter, Field
from biobank_agent.study.site.data import open_site

RECEPTOR = ["negative", "positive"]


def triple_negative(receptors):
    return Counter(
        "other" if "positive" in three else "tnbc" if set(three) == {"negative"} else "unknown" for three in receptors
    )


def test_metabric_matches_r(shared_data):
    contract = json.loads((shared_data.parent / "examples/tnbc.proposed.json").read_text())
    fields = {name: Field(**field) for name, field in contract["fields"].items()}
    ages = []
    for site, plain in contract["adapters"].items():
        data = open_site(shared_data / "sites/metabric" / site)
        adapters = {name: Adapter(**adapter) for name, adapter in plain.items()}
        assert {check.status for check in data.verify(fields, adapters, 5).values()} == {"ok"}
        rows = data.harmonise(fields, adapters).rows
        ages += list(rows.numbers("age")[sum(rows.categories(name).codes == 0 for name in ("er", "pr", "her2")) == 3])
    assert (len(ages), np.mean(ages)) == (320, pytest.approx(55.649219, abs=1e-6))


def test_a_site_that_codes_alive_as_one_is_followed(shared_data, verdict):
    folder = shared_data / "sites/metabric/site_b"
    assert (
        verdict(folder, "overall_survival", ["alive", "dead"], values={"0": "alive", "1": "dead"}).status == "problem"
    )


def test_tcga_with_three_header_rows_and_split_days(shared_data, read):
    folder = shared_data / "sites/breast/tcga"
    columns = ("er_status_by_ihc", "pr_status_by_ihc", "her2_status_by_ihc")
    receptors = [read(folder, column, RECEPTOR, missing=["Equivocal", "Indeterminate"]) for column in columns]
    assert triple_negative(zip(*receptors, strict=True)) == {"tnbc": 116, "other": 863, "unknown": 118}
    months = read(folder, ["death_days_to", "last_contact_days_to"], multiplier=1 / 30.4375)
    assert months[0] == pytest.approx(3767 / 30.4375) and sum(month < 0 for month in months if month) == 2
    described = {column.name: column for column in open_site(folder).profile(5).columns}
    assert described["birth_days_to"].aliases == ["days_to_birth"]


def test_cholesterol_is_not_collected_in_switzerland(shared_data, verdict):
    statuses = {site.name: verdict(site, "chol").status for site in (shared_data / "sites/heart").iterdir()}
    assert statuses == {"switzerland": "not_collected", "cleveland": "ok", "hungarian": "ok", "va": "ok"}


def test_cnsim_with_padded_names_and_an_unnamed_column(shared_data, read):
    folder = shared_data / "sites/cnsim/study1"
    expected = pd.read_csv(folder / "data.csv", float_precision="round_trip")["LAB_HDL  "]
    np.testing.assert_array_equal(np.array(read(folder, "LAB_HDL"), float), expected)


def test_cbioportal_with_comment_headers_and_bare_carriage_returns(shared_data, site, read):
    patients, samples = (
        shared_data / f"tables/cbioportal_2016/data_clinical_{name}.txt" for name in ("patient", "sample")
    )
    folder = site(patients.read_bytes(), {"tables": {"samples": {}}}, "data.txt", samples=samples.read_bytes())
    expected = pd.read_csv(patients, sep="\t", skiprows=4).merge(pd.read_csv(samples, sep="\t", skiprows=4), how="left")
    np.testing.assert_allclose(np.array(read(folder, "OS_MONTHS"), float), expected["OS_MONTHS"])
    sizes = read(folder, "TUMOR_SIZE", lookup={"table": "samples", "take": "first"})
    np.testing.assert_allclose(np.array(sizes, float), expected["TUMOR_SIZE"])
    assert open_site(folder).profile(5).columns[1].aliases == ["Overall Survival (Months)"]


@pytest.mark.parametrize("unpacked", [False, True])
def test_omop(shared_data, tmp_path, read, verdict, unpacked):
    folder = shared_data / "tables/omop"
    with zipfile.ZipFile(next(folder.glob("*.zip"))) as archive:
        names = ("PERSON", "CONDITION_OCCURRENCE", "MEASUREMENT", "DEATH", "OBSERVATION_PERIOD")
        people, conditions, results, deaths, periods = (pd.read_csv(archive.open(f"{name}.csv")) for name in names)
        if unpacked:
            archive.extractall(folder := tmp_path / "omop", [f"{name}.csv" for name in (*names, "CONCEPT")])
    ids = people["person_id"]

    assert read(folder, "sex", ["female", "male"]) == list(
        people["gender_source_value"].map({"F": "female", "M": "male"})
    )
    assert read(folder, "vital_status", ["alive", "dead"]).count("dead") == len(deaths) == 3
    periods = periods.set_index("person_id").loc[ids]
    end = deaths.set_index("person_id")["death_date"].reindex(ids).fillna(periods["observation_period_end_date"])
    followed = pd.to_datetime(end) - pd.to_datetime(periods["observation_period_start_date"])
    assert read(folder, "follow_up_days") == list(followed.dt.days)

    lookup = {"table": "condition_occurrence", "codes": ["320128", "2"], "take": "ever"}
    hypertensive = ids.isin(conditions.query("condition_concept_id == 320128")["person_id"])
    assert read(folder, levels=["no", "yes"], lookup=lookup) == list(np.where(hypertensive, "yes", "no"))

    lookup = {"table": "measurement", "codes": ["3025315"], "take": "last"}
    weights = results.query("measurement_concept_id == 3025315").sort_values("measurement_date", kind="stable")
    assert read(folder, "value_as_number", lookup=lookup) == list(
        weights.groupby("person_id")["value_as_number"].last()[ids]
    )
    assert "should be" in verdict(folder, "value_as_number", unit="lb", lookup=lookup).problems[0]
    measurement = next(table for table in open_site(folder).profile(5).tables if table.name == "measurement")
    assert (measurement.codes["3025315"], measurement.units["3025315"]) == ("Body weight", "kg")
