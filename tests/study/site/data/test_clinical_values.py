"""Values as hospitals write them: limits, special codes, money, and numbers that were stored in 32 bits."""

import numpy as np
import pandas as pd
import pytest

from biobank_agent.core.errors import UserError
from biobank_agent.study import api

TENTHS = [round(5 + at % 15 / 10, 1) for at in range(150)]
RESULTS = {"crp": ["<5"] * 20 + list(range(6, 46)), "egfr": [">90"] * 30 + list(range(45, 75))}


def kinds(report):
    return {column.name: column.kind for column in report.shared.columns}


@pytest.mark.parametrize("saved", ["stata", "parquet", "8 digits", "17 digits"])
def test_a_threshold_holds_for_numbers_that_were_stored_in_32_bits(site, ask, saved):
    stored, folder = pd.DataFrame({"x": np.array(TENTHS, np.float32)}), site()
    if saved == "stata":
        stored.to_stata(folder / "data.dta", write_index=False)
    elif saved == "parquet":
        import polars as pl

        pl.DataFrame({"x": stored["x"].to_numpy()}).write_parquet(folder / "data.parquet")
    else:
        stored.astype(float).to_csv(folder / "data.csv", index=False, float_format=f"%.{saved.split()[0]}g")
    assert ask(folder, "count(subset = x >= 5.7)").rows[0]["n"] == 80


def test_precise_numbers_keep_their_digits(site, read):
    precise = [5.6999998, *np.random.default_rng(0).normal(5, 1, 50).tolist()]
    assert read(site({"x": precise}), "x") == precise


def test_a_limit_counts_wherever_it_settles_a_comparison(site, ask):
    folder = site(RESULTS)
    below_ten = ask(folder, "count(subset = crp < 10)")
    assert (below_ten.rows[0]["n"], below_ten.notes) == (24, [])
    assert ask(folder, "prevalence(egfr < 60)").rows[0]["prevalence"] == 15 / 60
    unsettled = ask(folder, "prevalence(crp > 3)")
    assert unsettled.rows[0]["n"] == 40
    assert any("For 20 people" in note and "does not settle" in note for note in unsettled.notes)


@pytest.mark.parametrize(
    ("answer", "stand_in"), [("at_limit", 5), ("half", 2.5), ("root_2", 5 / 2**0.5), ("missing", None)]
)
def test_a_mean_asks_what_stands_in_for_a_limit(site, ask, answer, stand_in):
    folder = site(RESULTS)
    assert [question.id for question in api.plan("mean(crp)", folder.parent).questions] == ["limits.crp"]
    result = ask(folder, "mean(crp)", **{"limits.crp": answer})
    assert result.rows[0]["mean"] == pytest.approx(np.mean([*range(6, 46), *([stand_in] * 20 if stand_in else [])]))
    assert any("For 20 people, crp is only known to be beyond a limit" in note for note in result.notes)


def test_a_column_that_is_mostly_limits_is_a_number_but_bands_are_a_category(site, check):
    table = {"troponin": ["<0.01"] * 50 + [at / 50 for at in range(1, 11)], "band": ["<50", ">=50"] * 30}
    assert kinds(check(site(table))) == {"troponin": "number", "band": "category"}


def test_a_limit_in_a_long_table_settles_a_comparison(site, ask):
    labs = {"patient_id": range(60), "test": ["crp"] * 60, "date": ["2020-01-31"] * 60, "value": RESULTS["crp"]}
    folder = site({"patient_id": range(60), "arm": "ab" * 30}, labs=labs)
    assert ask(folder, 'count(subset = last_value(labs("crp")) < 10)').rows[0]["n"] == 24


def test_unexplained_negative_codes_stop_a_study_until_each_is_listed(site, ask):
    table = {"sleep": [-1, -3, 5, 6, 7, 8, 9] * 10}
    for listed in ([], [-1]):
        with pytest.raises(UserError, match=r"'-3'.*a code for missing"):
            ask(site(table, {"missing": listed}), "mean(sleep)")
    assert ask(site(table, {"missing": [-1, -3]}), "mean(sleep)").rows[0]["mean"] == 7


@pytest.mark.parametrize(
    "values",
    [
        [-3, -2, -1, 0, 1, 2, 3] * 10,
        [-1, 0, 1, 2, 3] * 10,
        [-1, 1] * 30,
        [-10, -5, 0, 5, 10, 15] * 10,
        [-1] * 10 + [at / 10 for at in range(-25, 25)],
        np.random.default_rng(0).normal(4, 3, 300).round().tolist(),
    ],
)
def test_real_negative_numbers_are_no_codes(site, ask, values):
    assert ask(site({"change": values}), "mean(change)").rows[0]["mean"] == pytest.approx(np.mean(values))


def test_money_full_width_digits_and_a_stop_after_a_word_are_read(site, ask):
    table = {
        "cost": [f"${3740.38 + at:.2f}" for at in range(60)],
        "fee": ["$10", "$20", "$60"] * 20,
        "mass": ["７０", "８０．５"] + [75.25] * 58,
        "sex": ["male."] * 3 + ["male"] * 27 + ["female"] * 30,
    }
    folder = site(table)
    assert ask(folder, "mean(cost)").rows[0]["mean"] == pytest.approx(3769.88)
    assert ask(folder, "mean(fee)").rows[0]["mean"] == 30
    assert ask(folder, "count(subset = mass > 0)").rows[0]["n"] == 60
    assert ask(folder, 'count(subset = sex == "male")').rows[0]["n"] == 30


def test_two_currencies_are_not_pooled(site, read):
    assert read(site({"cost": ["$5", "€6", 7]}), "cost") == ["invalid", "invalid", 7]


@pytest.mark.parametrize(("unusable", "people"), [(8, "For 8 people"), (2, "For fewer than 5 people")])
def test_an_analysis_says_how_many_values_were_unusable_and_why(site, ask, unusable, people):
    folder = site({"x": ["haemolysed"] * unusable + list(range(100, 160)), "y": range(60 + unusable)})
    (note,) = ask(folder, "mean(x)").notes
    assert note.startswith(people) and "other than a number" in note and "haemolysed" not in note
    assert ask(folder, "mean(y)").notes == []


def test_a_birth_date_gives_the_age_at_a_stated_date(site, ask):
    folder = site({"patient_id": range(20), "dob": ["1960-06-15", "1960-06-16"] * 10})
    assert ask(folder, 'count(subset = age_at(as.Date("2020-06-15")) >= 60)').rows[0]["n"] == 10
    with pytest.raises(UserError, match=r"Only a date of birth.*age_at"):
        ask(folder, "mean(age)")


def test_names_and_places_are_identifiers(site, check):
    table = {name: ["Exampleton", "Sampleby"] * 20 for name in ("FIRST", "LAST", "MAIDEN")}
    report = check(site({"Id": range(40), **table, "LAT": [52.134364, 52.255069] * 20}))
    assert set(kinds(report).values()) == {"identifier"} and "Exampleton" not in report.as_text()


def test_the_same_names_can_hold_measurements(site, check):
    table = {"last": range(100, 140), "first": ["yes", "no"] * 20, "lat": ["left", "right"] * 20, "long": [0, 1] * 20}
    assert "identifier" not in kinds(check(site(table))).values()


def test_an_identifier_is_no_long_tables_date(site, ask):
    diagnoses = {"patient_id": range(20), "code": ["E11"] * 20, "date": ["2020-01-31"] * 20}
    catalog = {"tables": {"diagnoses": {"columns": {"date": {"identifier": True}}}}}
    folder = site({"patient_id": range(20), "arm": "ab" * 10}, catalog, diagnoses=diagnoses)
    with pytest.raises(UserError, match="no date column"):
        ask(folder, 'mean(year(first_date(diagnoses("E11"))))')


def test_a_common_remark_among_few_different_numbers_is_no_level(site, ask):
    folder = site({"x": ["haemolysed"] * 10 + list(range(135, 146)) * 10})
    assert ask(folder, "mean(x)").rows[0]["mean"] == 140
