"""CSV, TSV and their kin, read in blocks so that memory follows the columns kept and not the file."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, pairwise
from pathlib import Path

import polars as pl

from biobank_agent.core.errors import UserError
from biobank_agent.study.site.data.catalog import TableEntry
from biobank_agent.study.site.data.decoding import MAX_LINE_BYTES, text_blocks
from biobank_agent.study.site.data.header import Header, Row, find_header, is_filler, usual_width
from biobank_agent.study.site.data.lines import regular_lines
from biobank_agent.study.site.data.source import SAMPLE_ROWS, File, Source, check_size

BLOCK_BYTES = 2 * 2**20
_HEAD_BYTES, _HEAD_LINES = 2**17, 25
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}
_TOTAL = re.compile(rb'[",;\t ]*(grand )?(totals?|sum)[:" ]*[,;|\t\r\n]', re.IGNORECASE)

Blocks = Callable[[int], Iterator[bytes]]
"""The text in blocks of about this many bytes."""

csv.field_size_limit(MAX_LINE_BYTES)


def open_delimited(file: File, entry: TableEntry) -> Source:
    def blocks(size: int) -> Iterator[bytes]:
        return text_blocks(file, entry.encoding, size)

    try:
        size = file.stat().st_size if isinstance(file, Path) else file.root.getinfo(file.at).file_size
    except OSError as error:
        raise UserError(f"Cannot read {file}: {error.strerror}.") from None
    return text_source(str(file), blocks, size, entry)


def text_source(place: str, blocks: Blocks, size: int, entry: TableEntry) -> Source:
    head = _head(blocks, _HEAD_LINES + (entry.header_row or 0))
    if any("\0" in line for line in head):
        raise UserError(f"{place} holds zero bytes, so it is not a text table. Save it again as CSV.")
    starts = head[: 4 * _HEAD_LINES if sum(map(len, head)) < 8 * _HEAD_BYTES else _HEAD_LINES // 2]
    separator = entry.separator or max(_SEPARATORS, key=lambda mark: _fit(starts, mark))
    lines = _rows_by_line(head, separator)
    header = find_header(lines, entry, place)
    width = len(header.headings)
    check_size(place, size // max(map(len, head)) // 2, width)
    sample = [
        row
        for line, row in lines.items()
        if line > header.last_line and len(row) == width and not is_filler(row, width) and row not in header.rows
    ]
    notes = [f"Text separated by {_SEPARATORS.get(separator, repr(separator))}.", f"Names are on line {header.line}."]
    if len(header.rows) > 1:
        notes.append(f"The header goes on to line {header.last_line}.")
    body = _Body(place, blocks, separator, header, sample, notes)
    rows = size * len(head) // sum(map(len, head))
    return Source(place, header.headings, sample, rows, body.batches, notes, "." if separator == "," else None)


def _head(blocks: Blocks, least: int) -> list[str]:
    lines: list[str] = []
    for block in blocks(_HEAD_BYTES):
        lines += islice(io.StringIO(block.decode(), newline="\n"), SAMPLE_ROWS + least)
        if len(lines) >= least:
            break
    return lines


def _rows_by_line(lines: Sequence[str], separator: str) -> dict[int, Row]:
    # An apostrophe or a lone quote in a comment must not swallow the header below it.
    lines = [line.replace('"', "") if line.startswith("#") and line.count('"') % 2 else line for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows: dict[int, Row] = {}
    with suppress(csv.Error):  # reported, with its line, when the rows are read
        for row in reader:
            rows[reader.line_num] = list(map(str.strip, row))
    return rows


def _fit(lines: Sequence[str], separator: str) -> int:
    """How many rows the separator splits evenly; none if that is a small share, as with a comma in a title."""
    if not any(separator in line for line in lines):
        return -1
    rows = [row for row in _rows_by_line(lines, separator).values() if any(row)]
    _, agreeing = usual_width(rows)
    return agreeing if 4 * agreeing >= len(rows) else -1


class _Body:
    """The rows under the header."""

    def __init__(
        self, place: str, blocks: Blocks, separator: str, header: Header, sample: Sequence[Row], notes: list[str]
    ) -> None:
        self._place, self._blocks, self._separator, self._header, self._notes = place, blocks, separator, header, notes
        self._width = len(header.headings)
        self._total_is_a_code = sum(bool(_TOTAL.match(f"{row[0]},".encode())) for row in sample[:-1]) > 0
        self._names = {name for row in header.rows for name in row}
        self._spelt_headers = [
            gap.join(quote + cell + quote for cell in row).encode()
            for row in header.rows
            for quote, gap in (("", separator), ('"', separator), ("", f"{separator} "), ("", f" {separator} "))
        ]

    def batches(self, positions: Sequence[int]) -> Iterator[pl.DataFrame]:
        schema = pl.Schema({str(i): pl.String() for i in range(self._width)})
        wanted = pl.nth(list(positions))
        for block in self._regular_blocks():
            try:
                rows = pl.scan_csv(block, has_header=False, separator=self._separator, schema=schema)
                yield rows.select(wanted).collect(engine="in-memory")
            except pl.exceptions.PolarsError:
                raise UserError(f"{self._place} cannot be read as a table. Save it again as CSV.") from None

    def _regular_blocks(self) -> Iterator[bytes]:
        # Polars pays for every column of every block, so a wide table takes larger blocks.
        blocks = self._blocks(min(max(BLOCK_BYTES, 2000 * self._width), 16 * BLOCK_BYTES))
        line, unfinished = 0, b""
        for block, following in pairwise(chain(blocks, [b""])):
            while line < self._header.last_line and block:
                block, line = block[block.index(b"\n") + 1 :], line + 1
            block = unfinished + block if following else self._without_total(unfinished + block)
            lines = regular_lines(block, self._separator.encode(), self._width, self._spelt_headers) if block else 0
            unfinished = b""
            if lines is None:
                block, lines, unfinished = self._tidied(block, line, is_last=not following)
            line += lines
            if block:
                yield block

    def _without_total(self, block: bytes) -> bytes:
        start = block.rstrip(b'\r\n\t ,;"').rfind(b"\n") + 1
        if self._total_is_a_code or not _TOTAL.match(block, start):
            return block
        self._note("The last row holds totals, and is left out.")
        return block[:start]

    def _tidied(self, block: bytes, lines_before: int, is_last: bool) -> tuple[bytes, int, bytes]:
        """The block made regular, how many lines that took, and the start of a row that the next block finishes."""
        lines = io.StringIO(block.decode(), newline="").readlines()
        padding = re.compile(rf'" +(?={re.escape(self._separator)}|\r?\n)')
        plain = (padding.sub('"', line) if '" ' in line else line for line in lines)
        plain = (line.replace('"', "") if line.startswith("#") and line.count('"') % 2 else line for line in plain)
        reader = csv.reader(plain, delimiter=self._separator, skipinitialspace=True, strict=True)
        tidy, done = io.StringIO(), 0
        writer = csv.writer(tidy, delimiter=self._separator, lineterminator="\r\n")
        try:
            for row in reader:
                if self._is_patient(row, lines_before + done + 1):
                    writer.writerow(row)
                done = reader.line_num
        except csv.Error:
            if is_last or reader.line_num < len(lines) or sum(map(len, lines[done:])) > MAX_LINE_BYTES:
                raise UserError(
                    f"{self._place}, line {lines_before + done + 1}: a quotation mark opens a cell and does not close "
                    "it. Put the whole cell in quotation marks, and double any inside it."
                ) from None
        return tidy.getvalue().encode(), done, "".join(lines[done:]).encode()

    def _is_patient(self, row: list[str], line: int) -> bool:
        first = row[0].strip() if row else ""
        if not first or first.startswith("#") or first in self._names:
            cells = [cell.strip() for cell in row]
            if is_filler(cells, self._width) or cells in self._header.rows:
                self._note("Empty rows, comments and repeats of the header are left out.")
                return False
            if any(sorted(cells) == sorted(names) for names in self._header.rows):
                raise UserError(
                    f"{self._place}, line {line}: the header is repeated with its columns in another order."
                )
        if len(row) != self._width:
            raise UserError(
                f"{self._place}, line {line}: this row has {len(row)} {'cell' if len(row) == 1 else 'cells'}, but the "
                f"header on line {self._header.line} has {self._width}. Give every row one cell for each column, with "
                "quotation marks around a cell that holds the separator. Start a line of notes with #."
            )
        return True

    def _note(self, note: str) -> None:
        if note not in self._notes:
            self._notes.append(note)
