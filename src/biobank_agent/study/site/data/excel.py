"""Workbooks. A sheet is handed on as text, so titles, comments and repeated headers are treated as in a CSV file."""

from collections.abc import Iterator
from pathlib import Path

import fastexcel
import polars as pl

from biobank_agent.core.errors import UserError
from biobank_agent.study.site.data.catalog import TableEntry
from biobank_agent.study.site.data.delimited import text_source
from biobank_agent.study.site.data.source import Source
from biobank_agent.study.site.data.spelling import name_key


def open_excel(file: Path, entry: TableEntry) -> Source:
    try:
        book = fastexcel.read_excel(file)
        sheet = _chosen_sheet(book, file, entry.sheet)
        text = _cells(book, sheet).write_csv(include_header=False).encode()
    except (fastexcel.FastExcelError, pl.exceptions.PolarsError):
        raise UserError(f"{file} cannot be read as a workbook. Remove any password and save it again.") from None

    def blocks(size: int) -> Iterator[bytes]:
        start = 0
        while start < len(text):
            end = text.find(b"\n", start + size) + 1 or len(text)
            yield text[start:end]
            start = end

    source = text_source(f"{file}, sheet '{sheet}'", blocks, len(text), entry.model_copy(update={"separator": ","}))
    source.notes[0] = f"A workbook; the sheet '{sheet}' is read."
    return source


def _chosen_sheet(book: fastexcel.ExcelReader, file: Path, wanted: str | None) -> str:
    names = book.sheet_names
    if wanted:
        fitting = [name for name in names if name_key(name) == name_key(wanted)]
    elif len(names) > 1:
        sheets = (book.load_sheet(name, header_row=None, n_rows=1, dtypes="string") for name in names)
        shown = (sheet for sheet in sheets if sheet.visible == "visible")
        fitting = [sheet.name for sheet in shown if sheet.total_height > 1 and sheet.width > 1]  # not a page of notes
    else:
        fitting = names
    if len(fitting) != 1:
        fault = f"has no sheet '{wanted}'" if wanted else "does not have exactly one sheet with a table"
        raise UserError(f'{file} {fault}. In catalog.json, write "sheet" with one of: {", ".join(names)}.')
    return fitting[0]


def _cells(book: fastexcel.ExcelReader, sheet: str) -> pl.DataFrame:
    text = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string").to_polars()
    exact = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="float").to_polars()
    # As text, the library rounds numbers to nine decimals.
    return pl.DataFrame(
        numbers.cast(pl.String).zip_with((cells.cast(pl.Float64, strict=False) != numbers).fill_null(False), cells)
        for cells, numbers in zip(text, exact, strict=True)
    )
