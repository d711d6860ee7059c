import datetime

import pandas as pd
import polars as pl
import pyreadstat
import pytest
import xlsxwriter

from biobank_agent.core import errors
from biobank_agent.core.errors import UserError
from biobank_agent.study.model.fields import Adapter, Field
from biobank_agent.study.site.data import open_site


def described(folder):
    return {column.name: column for column in open_site(folder).profile(5).columns}


def workbook(folder, **sheets):
    with xlsxwriter.Workbook(folder / "data.xlsx", {"default_date_format": "dd/mm/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 1, row)
    return folder


def test_a_workbook_with_a_title_dates_and_tiny_numbers(site, read):
    day = datetime.date
    rows = [
        ["Our cohort"],
        [],
        ["id", "dose", "start", "end"],
        ["007", 1.23456789012e-7, day(2020, 1, 2), day(2020, 2, 1)],
    ]
    folder = workbook(
        site(),
        patients=[*rows, [], ["8", "n/a", day(1931, 3, 4), day(1931, 3, 5)]],
        empty=[],
        notes=[["Read me"], ["Exported today"]],
    )
    assert read(folder, "dose") == [1.23456789012e-7, None]
    assert read(folder, "end", since="start") == [30, 1]


def test_which_sheet_is_for_the_catalog_to_say(site, read):
    sheets = {"old": [["a", "b"], [1, 1]], "new": [["a", "b"], [2, 2]]}
    with pytest.raises(UserError, match='write "sheet" with one of: old, new'):
        open_site(workbook(site(), **sheets))
    assert read(workbook(site(None, {"sheet": "New"}), **sheets), "a") == [2]


def test_parquet_types(site, read):
    folder = site()
    pl.DataFrame(
        {
            "patient_id": [2**60 + 1, 2**60 + 2],
            "small": pl.Series([0.1, float("nan")], dtype=pl.Float32),
            "large": [1.234, float("inf")],
            "smokes": [True, None],
            "born": [datetime.date(2000, 1, 1)] * 2,
            "seen": [datetime.datetime(2000, 1, 3, 23, 59), None],
            "nested": [[1], [2]],
        }
    ).write_parquet(folder / "data.parquet")
    assert read(folder, "small") == [0.1, None]
    assert read(folder, "large") == [1.234, "invalid"]
    assert read(folder, "smokes", ["no", "yes"], values={"TRUE": "yes"}) == ["yes", None]
    assert read(folder, "seen", since="born") == [2, None]
    assert open_site(folder).harmonise({}, {}).patients[0] == str(2**60 + 1)
    assert described(folder)["nested"].kind == "empty"


def test_spss_labels_and_missing_codes(site, read):
    folder = site()
    pyreadstat.write_sav(
        pd.DataFrame({"status": [1.0, 2.0, 9.0] * 6, "weight": [70.5, 999.0, 80.0] * 6}),
        folder / "data.sav",
        column_labels={"status": "Vital status"},
        variable_value_labels={"status": {1: "alive", 2: "dead"}},
        missing_ranges={"weight": [999], "status": [9]},
    )
    status = described(folder)["status"]
    assert (status.description, status.meanings, status.codes) == (
        "Vital status",
        {"1": "alive", "2": "dead"},
        ["1", "2"],
    )
    assert read(folder, "weight")[:3] == [70.5, None, 80]


def test_stata_as_pandas_writes_it(site, read):
    folder = site()
    pd.DataFrame({"sex": pd.Categorical(["f", "m"] * 6), "x": [1.5, None] * 6}).to_stata(folder / "data.dta")
    assert described(folder)["sex"].meanings == {"0": "f", "1": "m"}
    assert read(folder, "x")[:2] == [1.5, None]


def test_labels_made_from_the_data_do_not_name_rare_values(site, read, verdict):
    folder = site()
    diagnoses = pd.Categorical(["asthma"] * 20 + ["kuru"] + ["gout"] * 2)
    pd.DataFrame({"diagnosis": diagnoses}).to_stata(folder / "data.dta", write_index=False)
    assert described(folder)["diagnosis"].meanings == {"0": "asthma"}
    assert "kuru" not in str(verdict(folder, "diagnosis", ["asthma", "gout"], values={"0": "asthma", "2": "gout"}))
    assert read(folder, "diagnosis", ["asthma", "gout"], values={"0": "asthma"})[-3:] == ["unnamed", "gout", "gout"]


@pytest.mark.parametrize("ending", ["xlsx", "parquet", "sav"])
@pytest.mark.parametrize("catalog", [None, {"decimal": ","}])
def test_stored_numbers_keep_their_point_beside_text_with_decimal_commas(site, read, ending, catalog):
    folder = site(None, catalog)
    columns = {"stored": [1.234, 2.345], "a": ["1,5", "1.234,5"], "b": ["2,5", "3,5"], "c": ["1.128", "900"]}
    if ending == "xlsx":
        workbook(folder, one=[list(columns), *zip(*columns.values(), strict=True)])
    elif ending == "parquet":
        pl.DataFrame(columns).write_parquet(folder / "data.parquet")
    else:
        pyreadstat.write_sav(pd.DataFrame(columns), folder / "data.sav")
    assert read(folder, "stored") == [1.234, 2.345]
    assert (read(folder, "a"), read(folder, "c")) == ([1.5, 1234.5], [1128, 900])
    both = open_site(folder).harmonise({"x": Field(type="panel", members=["a", "stored"])}, {"x": Adapter(panel={})})
    assert both.rows.panels["x"].tolist() == [[1.5, 1.234], [1234.5, 2.345]]


def test_text_in_a_workbook_that_could_mark_thousands_is_asked_about(site, read):
    with pytest.raises(UserError, match='"decimal"'):
        read(workbook(site(), one=[["a", "b"], ["1,234", 1.5], ["2,345", 2.5]]), "a")


def test_sas_transport(site, read):
    folder = site()
    frame = pd.DataFrame({"USUBJID": ["01", "02"], "AGE": [61.0, None]})
    pyreadstat.write_xport(frame, folder / "data.xpt", column_labels=["Subject", "Age in years"])
    assert read(folder, "age") == [61, None]
    assert described(folder)["AGE"].description == "Age in years"


@pytest.mark.parametrize("ending", ["xlsx", "xls", "parquet", "sav", "dta", "sas7bdat", "xpt"])
def test_a_damaged_file_is_named_and_not_quoted(site, ending):
    with pytest.raises(UserError, match=f"data.{ending} cannot be read") as raised:
        open_site(site(b"secret" * 99, name=f"data.{ending}"))
    assert "secret" not in str(raised.value)


def test_a_missing_extra_gives_the_install_command(site, monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda module: None)
    with pytest.raises(UserError, match="stats-files"):
        open_site(site(b"", name="data.sav"))


@pytest.mark.parametrize(("encoding", "title"), [("utf-8-sig", ""), ("utf-16", "Our project\n\n")])
def test_redcap_export_with_its_dictionary(site, encoding, title):
    dictionary = title + (
        '"Variable / Field Name","Form Name","Field Type","Field Label","Choices, Calculations, OR Slider Labels",'
        '"Field Note",Identifier?\n'
        "nr,base,text,Record,,,\n"
        'sex,base,radio,"<b>Sex</b>","1, Female | 2, Male, as registered",,\n'
        "smoker,base,yesno,Smokes,,,\n"
        "wt,base,text,Weight,,kg,\n"
        "town,base,text,Town,,,y\n"
        'dx,base,checkbox,Diagnoses,"1, Diabetes | 2, Asthma",,\n'
        'ward,base,checkbox,Ward,"A, North",,Y \n'
    )
    rows = "".join(f"{i},{1 + i % 2},1,{60 + i},Leeds,0,1,1\n" for i in range(12))
    table = "nr,sex,smoker,wt,town,dx___1,dx___2,ward___a\n" + rows
    columns = described(site(table, name="Study_DATA_2024.csv", Study_DataDictionary_2024=dictionary.encode(encoding)))
    assert (columns["sex"].description, columns["sex"].meanings) == ("Sex", {"1": "Female", "2": "Male, as registered"})
    assert columns["smoker"].meanings == {"1": "Yes", "0": "No"}
    assert columns["wt"].unit == "kg"
    assert (columns["nr"].kind, columns["town"].kind, columns["town"].codes) == ("identifier", "identifier", [])
    assert columns["dx___2"].description == "Diagnoses: Asthma"
    assert columns["ward___a"].kind == "identifier"


def test_several_tables_need_the_catalog(site, read):
    with pytest.raises(UserError, match='"file"'):
        open_site(site(first="a,b\n1,2\n", second="a,b\n3,4\n"))
    assert read(site(None, {"file": "second.csv"}, first="a,b\n1,2\n", second="a,b\n3,4\n"), "a") == [3]


def test_a_value_that_the_library_cannot_convert_is_not_quoted(site):
    folder = site()
    pyreadstat.write_sav(pd.DataFrame({"seen": [7.77e99]}), folder / "data.sav", variable_format={"seen": "DATETIME20"})
    with pytest.raises(UserError, match="cannot be read as an SPSS file") as raised:
        described(folder)
    assert "7.77" not in str(raised.value) and raised.value.__suppress_context__


def test_a_workbook_with_wrapped_names_error_cells_and_a_footer(site, read):
    folder = site(None, {"header_row": 2})
    with xlsxwriter.Workbook(folder / "data.xlsx") as book:
        sheet = book.add_worksheet()
        rows = [["Our\ncohort"], ["id", "Body\nmass", "x"], [1, 20.5, 1], [2, None, 2], ["Exported by the office"]]
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
        sheet.write_formula(3, 1, "=1/0", value="#DIV/0!")
    assert read(folder, "Body mass") == [20.5, None]
