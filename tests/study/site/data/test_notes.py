"""Notes around a table, and the files beside it."""

import pytest

from biobank_agent.core.errors import UserError
from biobank_agent.study.site.data import open_site

TABLES = {
    "plain": ("patient_id,age,sex,sbp", lambda at: f"P{at},{40 + at},{'MF'[at % 2]},{120 + at}"),
    "narrow": ("patient_id,age", lambda at: f"{at + 1},{40 + at}"),
    "a name like a missing value": ("patient_id,Na,crp,sex", lambda at: f"P{at},{130 + at},<5,{'MF'[at % 2]}"),
    "names like units": ("id,days,kg,sex", lambda at: f"{at + 1},{130 + at},{70 + at},{'MF'[at % 2]}"),
    "words alone": ("sex,arm,outcome", lambda at: f"{'MF'[at % 2]},{'ab'[at % 3 % 2]},alive"),
}
NOTES = {
    "none": ([], []),
    "a title": (["Cohort export"], ["Source: clinic records"]),
    "captions": (["Study:,ABC", "Exported:,2024-01-05", ""], ["", "Exported:,2024-01-05"]),
    "pairs": (["Study,ABC", "Exported by,J Smith", "Version,2", ""], ["", "Checked by,J Smith"]),
    "as wide as the table": (["Confidential,do not share,ask first,room b", ""], ["", "Notes:", "* measured twice"]),
    "many": ([*(f"Note {at}: on the data" for at in range(30)), ""], ["", "1. Age at entry", "2. Mean of two"]),
}


def opened(site, lines):
    return open_site(site("".join(f"{line}\n" for line in lines))).folder.people


@pytest.mark.parametrize("notes", NOTES)
@pytest.mark.parametrize("table", TABLES)
def test_a_table_is_found_between_notes(site, table, notes):
    header, row = TABLES[table]
    width = header.count(",") + 1
    above, below = ([",".join([*line.split(","), *[""] * width][:width]) for line in part] for part in NOTES[notes])
    people = opened(site, [*above, header, *map(row, range(30)), *below])
    assert (people.table.names, people.size) == (header.split(","), 30)


@pytest.mark.parametrize("table", TABLES)
def test_a_note_that_could_be_the_header_is_asked_about(site, table):
    header, row = TABLES[table]
    note = ",".join(["Prepared by", "J Smith", "Checked by", "A Jones"][: header.count(",") + 1])
    with pytest.raises(UserError, match='"header_row"'):
        opened(site, [note, header, *map(row, range(30))])


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("first", [1, 3, 12])
def test_no_patient_above_a_repeated_header_is_lost(site, table, first):
    header, row = TABLES[table]
    assert opened(site, [header, *map(row, range(first)), "", header, *map(row, range(first, 30))]).size == 30


def test_an_odd_first_or_last_patient_is_no_note(site):
    rows = [f"P{at},{at}" for at in range(1, 29)]
    people = opened(site, ["patient_id,crp", "", "P0,pending", *rows, "", "P29,"])
    assert (people.table.names, people.size) == (["patient_id", "crp"], 30)


def test_files_that_are_not_read_are_named(site, check):
    folder = site({"patient_id": range(20), "arm": "ab" * 10})
    (folder / "README.txt").write_text("About the data")
    assert "Nothing needs fixing" in check(folder).as_text()
    for name in ("Patient.ndjson", "array.bed", "chr1.bgen"):
        (folder / name).write_text("x")
    text = check(folder).as_text()
    assert "Nothing needs fixing" not in text
    assert all(part in text for part in ("'Patient.ndjson' (FHIR", "'array.bed' (PLINK)", "'chr1.bgen' (BGEN)"))
    (folder / "data.csv").unlink()
    with pytest.raises(UserError, match=r"holds no table.*array\.bed"):
        open_site(folder)
