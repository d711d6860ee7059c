"""Workbooks. A sheet is handed on as text, so titles, comments and repeated headers are treated as in a CSV file."""

import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import fastexcel
import polars as pl

from biobank_agent.core.errors import UserError
from biobank_agent.study.site.readers.catalog import TableEntry
from biobank_agent.study.site.readers.decoding import text_blocks
from biobank_agent.study.site.readers.delimited import text_source
from biobank_agent.study.site.readers.source import Source, library_reading
from biobank_agent.study.site.readers.spelling import name_key, needs_decimal


def open_excel(file: Path, entry: TableEntry) -> Source:
    with library_reading(f"{file} cannot be read as a workbook. Remove any password and save it again."):
        book = fastexcel.read_excel(file)
        sheet = _chosen_sheet(book, file, entry.sheet)
        cells = _cells(book, sheet)
        text, stored = cells.write_csv(include_header=False).encode(), _stored_fractions(book, sheet, cells)

    def blocks(size: int) -> Iterator[bytes]:
        return text_blocks(io.BufferedReader(io.BytesIO(text)), "utf-8", size, place)

    place, entry = f"{file}, sheet '{sheet}'", entry.model_copy(update={"separator": ","})
    source = text_source(place, blocks, len(text), entry)
    source.notes[0] = f"A workbook; the sheet '{sheet}' is read."
    for heading, stores_numbers in zip(source.headings, stored, strict=False):
        heading.stores_numbers = stores_numbers
    return replace(source, decimal=None)


def _chosen_sheet(book: fastexcel.ExcelReader, file: Path, wanted: str | None) -> str:
    names = book.sheet_names
    if wanted:
        fitting = [name for name in names if name_key(name) == name_key(wanted)]
    else:
        fitting = [name for name in names if len(names) == 1 or _shows_a_table(book, name)]
    if len(fitting) != 1:
        fault = f"has no sheet '{wanted}'" if wanted else "does not have exactly one sheet with a table"
        raise UserError(f'{file} {fault}. In catalog.json, write "sheet" with one of: {", ".join(names)}.')
    return fitting[0]


def _shows_a_table(book: fastexcel.ExcelReader, name: str) -> bool:
    with suppress(fastexcel.CalamineError):  # a chart has no cells to load
        sheet = book.load_sheet(name, header_row=None, n_rows=1, dtypes="string")
        return sheet.visible == "visible" and sheet.total_height > 1 and sheet.width > 1  # not a page of notes
    return False


def _cells(book: fastexcel.ExcelReader, sheet: str) -> pl.DataFrame:
    text = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string").to_polars()
    text = text.select(pl.all().str.replace_all(r"[\r\n]+", " "))  # so that a line's number is the row's
    exact = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="float").to_polars()
    # As text, the library rounds numbers to nine decimals.
    return pl.DataFrame(
        numbers.cast(pl.String).zip_with((cells.cast(pl.Float64, strict=False) != numbers).fill_null(False), cells)
        for cells, numbers in zip(text, exact, strict=True)
    )


def _stored_fractions(book: fastexcel.ExcelReader, sheet: str, cells: pl.DataFrame) -> list[bool]:
    """Which columns hold a number with a point, and not text that looks like one. It matters only for such as 1.234."""
    if not any(map(needs_decimal, cells)):
        return []
    # The library makes a boolean of a number, but not of text.
    truths = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="boolean").to_polars()
    pairs = zip(cells, truths, strict=True)
    return [bool((text.str.contains(".", literal=True) & truth.is_not_null()).any()) for text, truth in pairs]
