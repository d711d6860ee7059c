import datetime

import numpy as np
import pytest

from biobank_agent.core.errors import UserError
from biobank_agent.study.model.fields import Adapter, Field
from biobank_agent.study.site.data import open_site
from biobank_agent.study.site.readers import delimited

NUMBER = Field(type="number")


def test_codes_match_whatever_their_case_spacing_or_trailing_zero(site, read):
    folder = site({"a": ["1.0", " 1", "not  Sure", "NA", "odd", "9"], "b": range(6)})
    values = {"1": "yes", "Not sure": None}
    assert read(folder, "a", ["no", "yes"], values=values, missing=[9]) == ["yes", "yes", None, None, "unnamed", None]


def test_na_is_a_code_where_the_catalog_says_so(site, read):
    folder = site({"a": ["NA", "EU"], "b": [1, 2]}, {"columns": {"a": {"values": {"NA": "North America"}}}})
    assert read(folder, "a", ["NA", "EU"]) == ["NA", "EU"]


@pytest.mark.parametrize("before", [0, 100], ids=["few values", "measurements"])
def test_unusable_numbers_are_invalid_and_missing_ones_are_not(site, read, before):
    cells = ["5 or so", "inf", "-9.0", "unknown", "NaN", "", "999", "−3", " 4 ", "1e3", "1 234.5"]
    table = {"a": [i + 0.5 for i in range(before)] + cells, "b": range(before + len(cells))}
    folder = site(table, {"columns": {"a": {"missing": [-9]}}})
    expected = ["invalid", "invalid", None, None, None, None, None, -3, 4, 1000, 1234.5]
    assert read(folder, "a", missing=["999"])[before:] == expected


def test_the_first_column_that_is_not_missing_wins(site, read):
    folder = site({"a": [1, "[Not Applicable]", "x", ""], "b": [5, 6, 7, ""], "c": range(4)})
    assert read(folder, ["a", "b"]) == [1, 6, "invalid", None]


def test_conversions_land_on_thresholds(site, read):
    assert read(site({"a": [0.1, 0.7, 0, -1e-12, 1e300]}), "a", multiplier=12) == [1.2, 8.4, 0, -1.2e-11, 1.2e301]
    assert read(site({"a": [98.6, 32, 100.4]}), "a", multiplier=5 / 9, offset=-160 / 9) == [37, 0, 38]
    assert read(site({"a": [1e300]}), "a", multiplier=1e300) == ["invalid"]


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y",
        "%d-%b-%Y",
        "%d%b%Y",
        '"%B %d, %Y"',
        "%Y%m%d",
        "%Y-%m-%dT23:59:00Z",
        "%m/%d/%Y 1:05 PM",
    ],
)
def test_days_between_two_dates(site, read, spelling):
    days = [datetime.date(2020, 2, 3), datetime.date(1999, 12, 31)]
    folder = site(
        {"start": ["2020-01-01", "2000-01-01", "2000-01-01"], "end": [*(f"{d:{spelling}}" for d in days), ""]}
    )
    assert read(folder, "end", since="start") == [33, -1, None]


def test_doubtful_dates_are_never_guessed(site, read):
    def days(*ends, **catalog):
        return read(site({"start": ["2020-01-01"] * len(ends), "end": ends}, catalog), "end", since="start")

    with pytest.raises(UserError, match=r"column 'end'.*date_order"):
        days("02/03/2020")
    with pytest.raises(UserError, match="some with the month first"):
        days("13/03/2020", "03/13/2020")
    with pytest.raises(UserError, match="cannot be"):
        days("13/03/2020", date_order="month_first")
    with pytest.raises(UserError, match="latest_year"):
        days("13/01/20")
    assert days("02/03/2020", date_order="day_first") == [61]
    assert days("02/03/2020", date_order="month_first") == [33]
    assert days("13/01/20", "01/01/30", latest_year=2025) == [12, -32872]
    assert days("2020-02-30", "9999-12-31", "2020-01-02") == ["invalid", "invalid", 1]


def derived(folder, inputs, **fields):
    adapters = {name: Adapter(column=name) for name in inputs}
    return open_site(folder).harmonise(inputs | {name: Field(**each) for name, each in fields.items()}, adapters)


def test_fields_derived_from_derived_fields(site):
    result = derived(
        site({"weight": [81, 64, 70, "x", 70], "height": [1.8, 1.7, 0, 1.7, ""]}),
        {"weight": NUMBER, "height": NUMBER},
        group={"type": "category", "levels": ["low", "high"], "derive": {"kind": "cut", "field": "bmi", "edges": [25]}},
        bmi={"type": "number", "derive": {"kind": "product", "powers": {"weight": 1, "height": -2}}},
        gap={"type": "number", "derive": {"kind": "sum", "weights": {"height": 1}, "offset": -1.7}},
        lacking={"type": "number", "derive": {"kind": "sum", "weights": {"weight": 1, "waist": 1}}},
    )
    assert result.rows.numbers("bmi")[0] == 25
    assert result.rows.categories("group").codes.tolist() == [1, 0, -1, -1, -1]
    assert result.invalid["group"].tolist() == [False, False, True, True, False]
    assert result.rows.numbers("gap")[:2].tolist() == [0.1, 0]
    assert "lacking" not in result.rows.columns


def test_a_composite_endpoint(site):
    table = {"t1": [5, 5, 5, 5, "", 5], "e1": [1, 0, 0, "", 1, 1], "t2": [3, 9, 9, 9, 9, ""], "e2": [1, 1, 0, 0, 1, ""]}
    first, second = ({"field": name, "op": "eq", "value": 1.0} for name in ("e1", "e2"))
    either = {"any": [first, second]}
    parts = [{"time": "t1", "event": first}, {"time": "t2", "event": second}]
    result = derived(
        site(table),
        dict.fromkeys(table, NUMBER),
        time={"type": "number", "derive": {"kind": "first_event", "of": parts}},
        event={
            "type": "category",
            "levels": ["no", "yes"],
            "derive": {"kind": "cases", "when": {"yes": either, "no": {"not": either}}},
        },
    )
    np.testing.assert_array_equal(result.rows.numbers("time"), [3, 9, 5, np.nan, np.nan, 5])
    assert result.rows.categories("event").codes.tolist() == [1, 1, 0, -1, 1, 1]


def test_a_panel(site):
    folder = site("id,A,b,c\np,1.5,0,x\nq,NA,2,-9\n", {"columns": {"b": {"missing": [0]}}})
    fields = {"genes": Field(type="panel", members=["C2", "a", "Z", "B"])}
    result = open_site(folder).harmonise(fields, {"genes": Adapter(panel={"C2": "c"}, missing=[-9], multiplier=2)})
    nan = np.nan
    np.testing.assert_array_equal(result.rows.panels["genes"], [[nan, 3, nan, nan], [nan, nan, nan, 4]])
    assert result.invalid["genes"].tolist() == [True, False]


def test_many_blocks_give_the_same_rows_and_the_file_is_read_once(site, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 100)
    passes = []
    batches = delimited._Body.batches
    monkeypatch.setattr(delimited._Body, "batches", lambda *arguments: passes.append(1) or batches(*arguments))
    numbers = np.random.default_rng(1).normal(size=3000)
    levels = [f"level {i}" for i in range(300)]
    data = open_site(site({"id": range(3000), "x": numbers, "y": np.repeat(levels, 10)}))
    fields = {"x": NUMBER, "y": Field(type="category", levels=levels), "p": Field(type="panel", members=["x"])}
    adapters = {"x": Adapter(column="x"), "y": Adapter(column="y"), "p": Adapter(panel={})}
    assert {check.status for check in data.verify(fields, adapters, 5).values()} == {"ok"}
    rows = data.harmonise(fields, adapters).rows
    data.profile(5)
    assert rows.numbers("x").tolist() == numbers.tolist() == rows.panels["p"][:, 0].tolist()
    assert rows.categories("y").codes.tolist() == np.repeat(range(300), 10).tolist()
    assert len(passes) == 1


def test_a_table_with_no_rows(site, read):
    assert read(site("patient_id,a\n"), "a") == []
    assert open_site(site("patient_id,a\n")).profile(5).rows is None


def test_dates_that_a_spreadsheet_turned_into_numbers(site, read, verdict):
    table = {"start": ["2020-01-01"] * 6, "end": [43832] * 6}
    assert "day_zero" in verdict(site(table), "end", since="start").problems[0]
    assert read(site(table, {"columns": {"end": {"day_zero": "1899-12-30"}}}), "end", since="start") == [1] * 6
