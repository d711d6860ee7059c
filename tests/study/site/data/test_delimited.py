import csv
import gzip
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from biobank_agent.core.errors import UserError
from biobank_agent.study.site.data import open_site
from biobank_agent.study.site.readers import decoding, delimited, source
from biobank_agent.study.site.readers.catalog import TableEntry
from biobank_agent.study.site.readers.decoding import text_blocks
from biobank_agent.study.site.readers.lines import regular_lines

CLEAN = "patient_id,größe,state\n007,1.5,sí\n8,,no\n9,1234.25,sí\n10,-2,no\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
HEADER, BODY = CLEAN.split("\n", 1)
SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": GERMAN,
    "thousands": GERMAN.replace("1234", "1.234"),
    "quoted thousands": CLEAN.replace("1234.25", '"1,234.25"'),
    "quoted decimal commas": CLEAN.replace("1234.25", '"1234,25"').replace("1.5", '"1,5"'),
    "separator hint": "sep=;\n" + GERMAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "CRCRLF": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "BOM": CLEAN.encode("utf-8-sig"),
    "Windows": CLEAN.encode("cp1252"),
    "Excel's Unicode text": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "UTF-16, big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "end-of-file mark": CLEAN + "\x1a",
    "R's write.table": '"patient_id" "größe" "state"\n' + BODY.replace(",,", ",NA,").replace(",", " "),
    "SQL client": f"{HEADER}\n----------,-----,-----\n{BODY}\n(4 rows affected)\n",
    "footer in a spreadsheet": CLEAN + ",,\nExported by the registry,,\nSource: clinic,,\n",
    "totals above a note": CLEAN + "Total,1233.75,\nMean,411.25,\n# checked\n",
    "title": "Export of the cohort\n\n" + CLEAN,
    "title with a comma": "Cohort, exported today\n" + CLEAN,
    "padded title": "Cohort,,\nExported:,2024-01-05,\n,,\n" + CLEAN,
    "comments": '# a 5" disk\n# made, by, us\n' + CLEAN.replace("9,", "# checked\n9,"),
    "commented header": "#" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("9,", '\n,,\n"","",""\n9,') + ",,\n\n",
    "joined exports": CLEAN.replace("9,", f"\ufeff{HEADER}\n9,"),
    "padding": CLEAN.replace(",", " , "),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "quoted and padded": "".join('"' + line.replace(",", '" , "') + '" \n' for line in CLEAN.splitlines()),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators under the header": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "totals": CLEAN + "Total,1233.75,\n",
    "NA": CLEAN.replace(",,", ",#N/A,"),
    "case": CLEAN.upper().replace("SS", "ß"),
}


@pytest.mark.parametrize("saved", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(site, read, saved):
    folder = site(SAVED[saved])
    assert read(folder, "größe") == [1.5, None, 1234.25, -2]
    assert read(folder, "state", ["no", "sí"]) == ["sí", "no", "sí", "no"]
    assert open_site(folder).harmonise({}, {}).patients.to_list() == ["007", "8", "9", "10"]


def test_a_gzipped_table(site, read):
    packed = gzip.compress(CLEAN.encode("cp1252"))
    assert read(site(packed, name="data.csv.gz"), "größe") == [1.5, None, 1234.25, -2]
    with pytest.raises(UserError, match="cut short"):
        read(site(packed[:-9], name="data.csv.gz"), "größe")


def test_a_last_patient_is_not_taken_for_a_footer(site, read):
    assert read(site("arm,a,b\nno drug given,1,2\nx,3,4\nno drug given,,\n"), "a") == [1, 3, None]
    assert read(site("risk,a\nAverage,1\nHigh,2\nAverage,3\n"), "a") == [1, 2, 3]
    assert read(site('a,b,c\n1,2,x\n3,4,"see\nthe notes here"\n'), "a") == [1, 3]


def test_a_column_of_only_f_is_text(site, read):
    assert read(site("sex,n\nF,1\nF,2\n"), "sex", ["F", "M"]) == ["F", "F"]


@pytest.mark.parametrize("row", ["secret,1", "secret,1,2,3", "secret,1,2,", 'x,1,"secret', 'x,1,"sec"ret'])
@pytest.mark.parametrize("block", [64, 2**20])
def test_a_ragged_row_is_named_by_its_line_though_its_columns_are_not_read(site, read, monkeypatch, row, block):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", block)
    folder = site("Title\na,b,c\n" + '1,2,"two\nlines"\n' + "1,2,3\n" * 400 + row + "\n" + "1,2,3\n" * 5)
    with pytest.raises(UserError, match="line 405") as raised:
        read(folder, "a")
    assert "secret" not in str(raised.value) and "data.csv" in str(raised.value)


def test_a_short_row_and_a_long_one_do_not_cancel(site, read):
    with pytest.raises(UserError, match="line 5"):
        read(site("a,b\n1,2\n1,2\n1,2\n1\n1,2,3\n"), "a")


def test_inch_marks_do_not_swallow_rows(site, read):
    assert read(site('a,note\n1,5" wide\n2,none\n3,6"\n'), "a") == [1, 2, 3]


def test_padding_is_not_looked_for_inside_a_quoted_cell(site):
    batch = next(open_site(site('a,b\n1,"5"" ,"""" , x"\n\n2,y\n')).folder.people.table.source.batches([1], []))
    assert batch.columns.rows() == [('5" ,"" , x',), ("y",)]


def test_ids_that_start_like_comments_are_patients(site, read):
    assert read(site("patient_id,a\n#1,10\n#2,20\n# note\n#3,30\n"), "a") == [10, 20, 30]


def test_an_accent_far_down_a_windows_file(site, read):
    folder = site(("a,b\n" + "no,1\n" * 500_000 + "sí,2\n").encode("cp1252"))
    assert read(folder, "a", ["no", "sí"])[-2:] == ["no", "sí"]


def test_another_encoding_is_named_in_the_catalog(site, read):
    assert read(site("a,b\nžena,1\n".encode("cp852"), {"encoding": "cp852"}), "a", ["žena"]) == ["žena"]


@pytest.mark.parametrize(
    ("content", "catalog", "message"),
    [
        ("", None, "is empty"),
        ("P1,61.5,F\nP2,70,M\nP3,44,F\n", None, "looks like a patient's row"),
        ("a,b,c\nyears,kg,\n1,2,3\n4,5,6\n7,8,9\n", None, '"header_rows": 2'),
        ("a;b\n1,234;1\n2,345;2\n", None, '"decimal"'),
        ('"a"\t"b"\t"c"\n"1"\t5\t6\t7\n"2"\t7\t8\t9\n', None, "row.names = FALSE"),
        ("a,b\n1,2\n".encode("utf-16-le"), None, "utf-16-le"),
        ("a,b\n1,2\n", {"encoding": "hex"}, "at encoding"),
        (bytes(range(256)) * 9, None, "text"),
        ("a,b\n1,2\n", {"header_row": 9}, "header_row"),
        ("a,b\n1,2\n", {"date_order": "dmy"}, "catalog.json: at date_order"),
        ("a,b\n1,2\n", {"schema_version": 2}, "Upgrade"),
        ("a,b\n1,2\n", {"file": "other.csv"}, "not in that folder"),
        ("a,b,a\n1,2,3\n", None, r"Did you mean 'a \(column"),
        ("age,a\n1,2\na,age\n3,4\n", None, "another order"),
        (None, None, "holds no table"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 25 else "",
)
def test_what_is_ambiguous_or_broken_is_explained(site, read, content, catalog, message):
    with pytest.raises(UserError, match=message):
        read(site(content, catalog), "a")


def test_the_catalog_settles_what_was_ambiguous(site, read):
    assert read(site("a;b\n1,234;1\n", {"decimal": ","}), "a") == [1.234]
    assert read(site("a;b\n1,234;1\n", {"columns": {"a": {"decimal": "."}}}), "a") == [1234]
    assert read(site("a;b\n1.234;1,5\n"), "a") == [1234]
    assert read(site("a,b,c\nyears,kg,\n1,2,3\n4,5,6\n7,8,9\n", {"header_rows": 2}), "a") == [1, 4, 7]


def test_tables_past_the_limits_are_refused_on_opening(site, monkeypatch):
    assert source.MAX_ROWS > 20_000_000 and source.MAX_COLUMNS > 30_000
    with pytest.raises(UserError, match="60,000 columns"):
        open_site(site(",".join(f"g{i}" for i in range(60_001)) + "\n"))
    monkeypatch.setattr(decoding, "MAX_LINE_BYTES", 100)
    assert open_site(site("a,b\n1," + "x" * 97 + "\n"))
    with pytest.raises(UserError, match="a line longer"):
        open_site(site("a,b\n1," + "x" * 98 + "\n"))
    monkeypatch.undo()
    monkeypatch.setattr(source, "MAX_ROWS", 1000)
    with pytest.raises(UserError, match="1,000 rows"):
        open_site(site("a,b\n" + "1,2\n" * 3000))
    with pytest.raises(UserError, match="1,000 rows"):
        open_site(site(gzip.compress(b"a,b\n" + b"1,2\n" * 3000), name="data.csv.gz")).profile(5)


CELLS = st.text(st.sampled_from('ab1,;"\n é'), max_size=40).map(lambda cell: f"x{cell}x")


@settings(max_examples=60)
@given(
    st.lists(st.tuples(CELLS, CELLS, CELLS), min_size=1, max_size=30),
    st.integers(1, 300),
    st.booleans(),
    st.sampled_from(["utf-8", "utf-16", "cp1252"]),
)
def test_blocks_of_any_size_give_the_rows_that_were_written(tmp_path_factory, rows, size, quote_all, encoding):
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL).writerows([("p", "q", "r"), *rows])
    whole = text.getvalue().replace("\r\n", "\n").encode()
    assert regular_lines(whole, b",", 3, []).count == whole.count(b"\n")

    def blocks(_):
        return text_blocks(io.BufferedReader(io.BytesIO(text.getvalue().encode(encoding))), None, 2 * size, "t")

    opened = delimited.text_source("t", blocks, len(whole), TableEntry(header_row=1, header_rows=1, separator=","))
    for panel in ([], [1, 0, 1]):
        batches = list(opened.batches([2, 0], panel))
        assert [row for batch in batches for row in batch.columns.rows()] == [(r, p) for p, _, r in rows]
        assert [cell for batch in batches for cell in batch.panel] == [row[at] for row in rows for at in panel]


@pytest.mark.parametrize("word", ["µ", "‰", "°", "Ã", "×", "€"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_one_odd_character_is_not_taken_for_another_encoding(site, read, word, encoding):
    assert read(site(f"{word},b\n{word},1\n<5,2\n".encode(encoding)), word, [word])[0] == word


def test_a_file_replaced_during_a_study_is_not_mixed_with_the_old_one(site):
    folder = site("patient_id,a\n1,2\n")
    data = open_site(folder)
    (folder / "data.csv").write_text("a,patient_id\n20,1\n")
    with pytest.raises(UserError, match="changed while"):
        data.profile(5)
