"""Rows picked from a text file by their bytes are those that parsing every row would give."""

import csv
import random

import polars as pl
import pytest

from biobank_agent.study.site.readers import delimited, verdicts
from biobank_agent.study.site.readers.catalog import TableEntry
from biobank_agent.study.site.readers.formats import open_source
from biobank_agent.study.site.readers.selecting import with_enough_of_each, with_wanted_rows

# Some differ only past a word of eight bytes, and some need quotation marks.
STEMS = ["", "7", "1234567", "12345678", "123456789012345", "é" * 8, "a,b", 'x"y', "two\nlines", " padded"]
CODES = [stem + ending for stem in STEMS for ending in ("", "0", "1", "10", "11", "2", "3")]
WANTED = {"71", "12345678", "123456781", "1234567890123451", "é" * 8 + "1", "a,b1", 'x"y', "two\nlines", "padded1"}


@pytest.mark.parametrize("position", [0, 1, 2])
@pytest.mark.parametrize("slot_bits", [3, 18])  # with 3, most codes share a slot
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_no_wanted_row_is_lost(position, slot_bits, quoting, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 8000)
    monkeypatch.setattr(verdicts, "_SLOT_BITS", slot_bits)
    draw, rows = random.Random(position), []
    for _ in range(40):  # stretches differ in their longest code
        codes = draw.choice([CODES[:14], CODES[:28], CODES, [*CODES, "long " * 9]])
        for code in draw.choices(codes, k=1000):
            rows.append([str(len(rows)), "2020-01-01"])
            rows[-1].insert(position, code)
    names = ["id", "date"]
    names.insert(position, "code")
    with (tmp_path / "labs.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, quoting=quoting, lineterminator="\n").writerows([names, *rows])

    source = open_source(tmp_path / "labs.csv", TableEntry())
    picked = with_wanted_rows(source, {position: lambda cells: cells.is_in(WANTED).to_numpy()})
    # The second column is read in a pass of its own.
    ids, codes = (pl.concat(it.columns for it in picked.batches([at], [])) for at in (names.index("id"), position))
    found = zip(ids[:, 0], codes[:, 0].str.strip_chars(), strict=True)
    written = [(row[names.index("id")], row[position].strip()) for row in rows]
    assert [row for row in found if row[1] in WANTED] == [row for row in written if row[1] in WANTED]
    assert len(ids) + picked.rows_passed_over() == len(rows)
    assert len(ids) < len(rows) / 2


def test_a_survey_keeps_enough_people_of_each_code(tmp_path, monkeypatch):
    """Its later blocks lack the rare codes."""
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1000)
    codes = ["common", "rare", "rarer", "rare", *["common"] * 5000]
    pl.DataFrame({"id": range(len(codes)), "code": codes}).write_csv(tmp_path / "labs.csv")
    survey = with_enough_of_each(open_source(tmp_path / "labs.csv", TableEntry()), 0, 1, enough=5, first_rows=0)
    kept = pl.concat(batch.columns for batch in survey.batches([1], []))[:, 0].to_list()
    assert (kept.count("rare"), kept.count("rarer")) == (2, 1)
    assert 5 <= kept.count("common") < 500
