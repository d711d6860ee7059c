import pytest

from biobank_agent.core.errors import UserError
from biobank_agent.study.model.fields import Adapter, Field
from biobank_agent.study.site.data import open_site

MAIN = "patient_id,recruited\n001,2020-06-01\n002,2020-06-01\n003,\n"
DIAGNOSES = """patient_id,icd10,date
1,E11.9,2019-01-01
1,e110,2018-01-01
2,E10.1,2020-06-20
2,I21,
stranger,E11,2020-01-01
"""
LABS = """patient_id,test,date,value,unit
001,glucose,2020-05-22,90,mg/dL
001,glucose,2020-06-11,100,mg/dL
001,glucose,2021-01-01,,mg/dL
001,glucose tolerance,2021-01-01,140,mg/dL
002,glucose,2019-01-01,1.1,g/L
002,glucose,2018-01-01,3,furlongs
003,glucose,2020-01-01,80,mg/dL
"""
YES_NO = ["no", "yes"]


@pytest.fixture
def folder(site):
    return site(MAIN, diagnoses=DIAGNOSES, labs=LABS)


@pytest.mark.parametrize(
    ("lookup", "expected"),
    [
        ({"codes": ["E11"]}, ["yes", "no", "no"]),
        ({"codes": ["E1"]}, ["yes", "yes", "no"]),
        ({"codes": ["E11.0", "I21"]}, ["yes", "yes", "no"]),
        ({"codes": ["E1"], "near": "recruited", "within_days": 19}, ["no", "yes", None]),
    ],
)
def test_ever(folder, read, lookup, expected):
    assert read(folder, levels=YES_NO, lookup={"table": "diagnoses", "take": "ever"} | lookup) == expected


@pytest.mark.parametrize(
    ("lookup", "expected"),
    [
        ({"take": "first"}, [90, "invalid", 80]),
        ({"take": "last"}, [100, 110, 80]),
        ({"take": "nearest", "near": "recruited"}, [90, 110, None]),
        ({"take": "nearest", "near": "recruited", "within_days": 30}, [90, None, None]),
    ],
)
def test_one_result_per_person_in_one_unit(folder, read, lookup, expected):
    assert read(folder, "value", lookup={"table": "labs", "codes": ["Glucose"]} | lookup) == expected


def test_days_to_the_first_diagnosis(folder, read):
    lookup = {"table": "diagnoses", "codes": ["E1"], "take": "first"}
    assert read(folder, "date", lookup=lookup, since="recruited") == [-882, 19, None]
    assert read(folder, "date", lookup=lookup, since="recruited", opted_out=["1"]) == [19, None]


def test_ids_that_match_nobody_are_an_error_not_a_column_of_no(site, read):
    with pytest.raises(UserError, match="no id in 'patient_id' is a patient"):
        read(
            site(MAIN, diagnoses="patient_id,code\nx,E11\n"),
            levels=YES_NO,
            lookup={"table": "diagnoses", "take": "ever"},
        )


@pytest.fixture
def prescribed(site):
    rows = [(i, "C10AA05", "atorvastatin") for i in range(5)] + [(0, "J05AR20", "secret")] * 9
    rows += [(i, f"A10BA0{i}", "rare") for i in range(5)]
    table = dict(zip(["who", "atc", "drug_name"], zip(*rows, strict=True), strict=True))
    return site({"id": range(30), "a": [1] * 30}, {"tables": {"drugs": {"patient": "who"}}}, drugs=table)


def test_codes_are_counted_by_people(prescribed):
    (table,) = open_site(prescribed).profile(5).tables
    assert (table.code_system, table.code_column, table.codes["C10AA05"]) == ("atc", "atc", "atorvastatin")
    assert set(table.codes) == {"A10", "A10B", "A10BA", "C10", "C10A", "C10AA", "C10AA05"}
    assert "secret" not in table.model_dump_json()


def test_a_rare_code_and_an_absent_one_get_the_same_answer(prescribed, verdict):
    def answer(code):
        check = verdict(prescribed, levels=YES_NO, lookup={"table": "drugs", "take": "ever", "codes": [code]})
        return check.model_dump_json().replace(code, "")

    assert answer("J05") == answer("L01") != answer("C10")


def test_first_needs_a_date_column(prescribed, verdict):
    check = verdict(prescribed, "drug_name", ["rare"], lookup={"table": "drugs", "take": "first"})
    assert "tables.drugs.date" in check.problems[0]


def test_long_tables_are_exposed_whole_or_by_column(prescribed):
    assert open_site(prescribed, exposed=["a"]).profile(5).tables == []
    (table,) = open_site(prescribed, exposed=["drugs.atc"]).profile(5).tables
    assert [column.name for column in table.columns] == ["atc"] and "atorvastatin" not in table.model_dump_json()
    assert len(open_site(prescribed, exposed=["drugs"]).profile(5).tables[0].columns) == 2


def test_exposing_a_column_does_not_expose_a_table_of_its_name(site):
    folder = site("patient_id,labs\n1,2\n", labs=LABS)
    assert open_site(folder).column_names == ["patient_id", "labs", "labs.*"]
    assert open_site(folder, exposed=["labs"]).profile(5).tables == []
    assert len(open_site(folder, exposed=["labs.*"]).profile(5).tables) == 1


def test_a_policy_that_leaves_out_the_unit_does_not_pool_units(site):
    labs = "patient_id,test,date,value,unit\n" + "".join(
        f"{n},weight,2020-01-01,{result}\n" for n, result in enumerate(["70,kg", "80,kg", "60000,g"])
    )
    data = open_site(site("patient_id,a\n0,1\n1,1\n2,1\n", labs=labs), exposed=["labs.test", "labs.date", "labs.value"])
    adapter = Adapter(column="value", lookup={"table": "labs", "codes": ["weight"], "take": "last"})
    assert data.harmonise({"x": Field(type="number")}, {"x": adapter}).rows.numbers("x").tolist() == [70, 80, 60]


def test_two_files_for_one_table_are_not_chosen_between(site):
    labs = "patient_id,code\n1,E11\n"
    files = {"labs": labs, "labs.old": labs}
    with pytest.raises(UserError, match="could both be the table labs"):
        open_site(site("patient_id,a\n1,1\n", **files))
    assert open_site(site("patient_id,a\n1,1\n", {"tables": {"labs": {"file": "labs.csv"}}}, **files)).profile(5).tables
