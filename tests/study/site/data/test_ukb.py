import json

import pytest

from biobank_agent.core.errors import UserError
from biobank_agent.study import api

PEOPLE = range(60)
RECORDS = [[("E119", "2005-03-01"), ("I10", "2012-01-01")], [("I10", "2001-01-01"), ("E11", "2015-01-01")], []] * 20
NAMES = {"E119": "E11.9 Without complications", "E11": "E11 Diabetes, type 2", "I10": "I10 Essential hypertension"}
FIELDS = {
    31: ("Sex", [0, 1] * 30),
    34: ("Year of birth", [1950] * 60),
    53: ("Date of attending assessment centre", ["2008-06-01", "2008-08-01"] * 30),
    1160: ("Sleep duration", [-1, -3, 6, 7, 8, 9] * 10),
    3456: ("Cigarettes", [-1, -10, 5, 10, 15, 30] * 10),
    21003: ("Age when attended assessment centre", [40 + at % 30 for at in PEOPLE]),
    41270: ("Diagnoses - ICD10", None),
    41280: ("Date of first in-patient diagnosis - ICD10", None),
}
LAYOUTS = {
    "showcase": ("eid", lambda field, array: f"{field}-0.{array or 0}"),
    "R": ("f.eid", lambda field, array: f"f.{field}.0.{array or 0}"),
    "platform": ("eid", lambda field, array: f"p{field}" + ("_i0" if array is None else f"_a{array}")),
    "Spark": (
        "participant.eid",
        lambda field, array: f"participant.p{field}" + ("_i0" if array is None else f"_a{array}"),
    ),
    "titles": (
        "Participant ID",
        lambda field, array: FIELDS[field][0] + (" | Instance 0" if array is None else f" | Array {array}"),
    ),
}
DICTIONARY = """FieldID,Field,ValueType,Units,Coding
30000,White blood cell count,Continuous,10^9 cells/Litre,
1558,Alcohol intake frequency,Categorical single,,100402
41270,Diagnoses - ICD10,Categorical multiple,,19
"""
CODINGS = """Coding,Value,Meaning
100402,1,Daily
100402,2,Never
100402,-3,Prefer not to answer
19,I10,I10 Raised pressure
"""


def export(layout):
    eid, name = LAYOUTS[layout]
    table = {eid: [1_000_001 + at for at in PEOPLE]}
    table |= {name(field, None): cells for field, (_, cells) in FIELDS.items() if cells}
    for part, field in enumerate((41270, 41280)):
        for array in (0, 1):
            table[name(field, array)] = [records[array][part] if records else "" for records in RECORDS]
    return table


def column(layout, field):
    return f"`{LAYOUTS[layout][1](field, None)}`"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_same_answers(site, ask, layout):
    folder, attended = site(export(layout)), column(layout, 53)
    assert ask(folder, 'mean(age, subset = sex == "male")').rows[0]["mean"] == 55
    assert ask(folder, f"mean({column(layout, 1160)})").rows[0]["mean"] == 7.5
    assert ask(folder, f'count(subset = has(diagnoses("E11"), to = {attended}))').rows[0]["n"] == 20
    assert ask(folder, f"mean(age_at({attended}))").rows[0]["mean"] == 57.5


def test_less_than_one_is_a_limit(site, ask):
    folder = site(export("platform"))
    assert ask(folder, "count(subset = p3456_i0 < 10)").rows[0]["n"] == 20
    assert [question.id for question in api.plan("mean(p3456_i0)", folder.parent).questions] == ["limits.p3456_i0"]
    assert ask(folder, "mean(p3456_i0)", **{"limits.p3456_i0": "missing"}).rows[0]["mean"] == 15


@pytest.mark.parametrize("joined", ["|".join, json.dumps, lambda codes: "|".join(NAMES[code] for code in codes)])
def test_an_array_in_one_column_is_paired_with_its_dates(site, ask, joined):
    table = {name: cells for name, cells in export("platform").items() if "41270" not in name}
    cells = [joined([code for code, _ in records]).replace('"', '""') for records in RECORDS]
    folder = site(table | {"p41270": [f'"{cell}"' for cell in cells]})
    assert ask(folder, 'count(subset = has(diagnoses("E11"), from = p53_i0))').rows[0]["n"] == 20


@pytest.mark.parametrize(
    "saved", [str, lambda text: "Downloaded today\n\n" + text, lambda text: text.replace("100402", "100402.0")]
)
def test_the_dictionary_explains_fields_and_codes(site, ask, check, saved):
    table = export("showcase") | {"30000-0.0": [4 + at / 10 for at in PEOPLE], "1558-0.0": [1, 2, -3] * 20}
    folder = site(table, Data_Dictionary_Showcase=saved(DICTIONARY), Codings=saved(CODINGS))
    (cells,) = [it for it in check(folder).shared.columns if it.name == "30000-0.0"]
    assert (cells.description, cells.unit) == ("White blood cell count", "10^9 cells/Litre")
    assert {row["level"]: row["n"] for row in ask(folder, "table(`1558-0.0`)").rows} == {"Daily": 20, "Never": 20}
    assert ask(folder, 'count(subset = has(diagnoses("raised pressure")))').rows[0]["n"] == 40


@pytest.mark.parametrize("text", ["eid;189-0.0\n1;-1,0\n2;-3,86\n", "eid,189-0.0\n1,−1\n2,−3.86\n"])
def test_a_field_with_real_negative_numbers_keeps_them(site, read, text):
    assert read(site(text), "189-0.0") == [-1, -3.86]


def test_another_table_with_such_names_is_left_alone(site, read, check):
    assert read(site("Participant ID,p53\n1,-1\n2,3\n"), "p53") == [-1, 3]
    assert "UK Biobank" not in check(site("eid,change\n1,-1\n2,3\n")).as_text()


def test_a_barred_column_takes_its_whole_array_with_it(site, ask):
    folder = site(export("showcase"), {"columns": {"41280-0.0": {"identifier": True}}})
    with pytest.raises(UserError, match="no date column"):
        ask(folder, 'count(subset = has(diagnoses("E11"), to = `53-0.0`))')
