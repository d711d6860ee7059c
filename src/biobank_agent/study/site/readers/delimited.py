"""CSV, TSV and their kin, read in blocks so that memory follows the columns kept and not the file."""

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import cast

import numpy as np
import polars as pl
from isal import igzip, isal_zlib

from biobank_agent.core.errors import UserError
from biobank_agent.study.site.readers.blocks import Block, ParsedBlock, RowNumbers, Words
from biobank_agent.study.site.readers.catalog import Decimal, TableEntry
from biobank_agent.study.site.readers.decoding import MAX_LINE_BYTES, text_blocks
from biobank_agent.study.site.readers.header import Header, Row, find_header, footer_length, is_filler, usual_width
from biobank_agent.study.site.readers.lines import Lines, regular_lines
from biobank_agent.study.site.readers.source import SAMPLE_ROWS, Batch, File, Source, batch_of, check_size

BLOCK_BYTES = 2 * 2**20
_HEAD_BYTES, _HEAD_LINES = 2**17, 25
_FOOTER_LINES = 100
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}
_DAMAGED = (igzip.BadGzipFile, EOFError, isal_zlib.error, zlib.error, zipfile.BadZipFile)

Blocks = Callable[[int], Iterator[bytes]]
"""The text in blocks of about this many bytes."""

csv.field_size_limit(MAX_LINE_BYTES)


def open_delimited(file: File, entry: TableEntry) -> Source:
    def blocks(size: int) -> Iterator[bytes]:
        try:
            with file.open("rb") as raw:
                stream = igzip.open(raw) if file.name.lower().endswith(".gz") else raw  # type: ignore[no-untyped-call]
                yield from text_blocks(cast(io.BufferedReader, stream), entry.encoding, size, str(file))
        except _DAMAGED:  # type: ignore[misc]
            raise UserError(f"{file} is damaged or cut short. Copy or compress it again.") from None
        except RuntimeError:  # zipfile's word for a password, or a compression that it lacks
            raise UserError(f"{file} cannot be read inside its archive. Unpack it.") from None
        except OSError as error:
            raise UserError(f"Cannot read {file}: {error.strerror}.") from None

    size = file.stat().st_size if isinstance(file, Path) else file.root.getinfo(file.at).file_size
    return text_source(str(file), blocks, size, entry)


def text_source(place: str, blocks: Blocks, size: int, entry: TableEntry) -> Source:
    head = _head(blocks, _HEAD_LINES + (entry.header_row or 0))
    if any("\0" in line for line in head):
        raise UserError(
            f"{place} holds zero bytes, so it is not plain text. Save it again as CSV or, if it is UTF-16 without a "
            'byte-order mark, write "encoding": "utf-16-le" in catalog.json.'
        )
    separator = entry.separator or _separator(head)
    if separator == "\t" and not entry.quoted_tabs:
        blocks, head = partial(_without_quotes, blocks), [line.replace('"', "") or "\n" for line in head]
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
    decimal: Decimal | None = "." if separator == "," else None
    return Source(place, header.headings, sample, rows, body.batches, notes, decimal, blocks=body.blocks)


def _without_quotes(blocks: Blocks, size: int) -> Iterator[bytes]:
    return (block.replace(b'"', b"") for block in blocks(size))


def _head(blocks: Blocks, least: int) -> list[str]:
    lines: list[str] = []
    for block in blocks(_HEAD_BYTES):
        lines += islice(io.StringIO(block.decode(), newline="\n"), SAMPLE_ROWS + least)
        if len(lines) >= least:
            break
    return lines


def _rows_by_line(lines: Sequence[str], separator: str) -> dict[int, Row]:
    reader = csv.reader(map(_without_lone_quote, lines), delimiter=separator, skipinitialspace=True)
    rows: dict[int, Row] = {}
    with suppress(csv.Error):  # reported, with its line, when the rows are read
        for row in reader:
            rows[reader.line_num] = list(map(str.strip, row))
    return rows


def _without_lone_quote(line: str) -> str:
    """In a comment it must not swallow the rows below."""
    return line.replace('"', "") if line.startswith("#") and line.count('"') % 2 else line


def _separator(head: Sequence[str]) -> str:
    """csv.Sniffer gives up on a short table under a title or comments, so the rows are split each way."""
    if head and re.fullmatch(r'("[^"]*" )+"[^"]*"\n', head[0]):  # as R's write.table has it
        return " "
    starts = head[: 4 * _HEAD_LINES if sum(map(len, head)) < 8 * _HEAD_BYTES else _HEAD_LINES // 2]
    return max(_SEPARATORS, key=partial(_fit, starts))


def _fit(lines: Sequence[str], separator: str) -> int:
    """How many rows the separator splits evenly; none if that is a small share, as with a comma in a title."""
    if not any(separator in line for line in lines):
        return -1
    rows = [row for row in _rows_by_line(lines, separator).values() if any(row)]
    _, agreeing = usual_width(rows)
    return agreeing if 4 * agreeing >= len(rows) else -1


class _TextBlock(Block):
    def __init__(self, lines: Lines, parse: Callable[[bytes, list[int]], pl.DataFrame]) -> None:
        self._lines, self._parse, self.height = lines, parse, len(lines.ends)

    def cells(self, positions: Sequence[int], rows: RowNumbers | None = None) -> pl.DataFrame:
        def parsed(text: bytes) -> pl.DataFrame:
            return batch_of(partial(self._parse, text), positions, []).columns

        if rows is None:
            return parsed(self._lines.block)
        if 0 < len(rows) < self.height / 4:  # cutting out more rows than that costs more than parsing all
            return parsed(self._lines.only(rows))
        return parsed(self._lines.block)[rows]

    def words(self, position: int) -> Words | None:
        return self._lines.words(position)


class _Body:
    """The rows under the header."""

    def __init__(
        self, place: str, blocks: Blocks, separator: str, header: Header, sample: Sequence[Row], notes: list[str]
    ) -> None:
        self._place, self._blocks, self._separator, self._header, self._notes = place, blocks, separator, header, notes
        self._width = len(header.headings)
        self._sample = sample
        self._names = {name for row in header.rows for name in row}
        self._spelt_headers = [
            gap.join(quote + cell + quote for cell in row).encode()
            for row in header.rows
            for quote, gap in (("", separator), ('"', separator), ("", f"{separator} "), ("", f" {separator} "))
        ]

    def batches(self, positions: Sequence[int], panel: Sequence[int]) -> Iterator[Batch]:
        # Polars pays for every column of every block. So a wide table takes larger blocks, or is read as one column.
        as_one = len(panel) > self._width / 10
        size = 2 * BLOCK_BYTES if as_one else min(max(BLOCK_BYTES, 2000 * self._width), 16 * BLOCK_BYTES)
        members = np.array(panel, np.uint32)
        with self._parsing():
            for block, _ in self._regular_blocks(size):
                if as_one and (cells := self._cells(block)) is not None:
                    starts = np.arange(0, len(cells), self._width, dtype=np.uint32)
                    columns = pl.DataFrame({str(at): cells.gather(starts + at) for at in positions})
                    yield Batch(columns, cells.gather((starts[:, None] + members).ravel()))
                else:
                    yield batch_of(partial(self._columns, block), positions, panel)

    def blocks(self, needed: Sequence[int]) -> Iterator[Block]:
        for block, lines in self._regular_blocks(2 * BLOCK_BYTES):
            if lines:
                yield _TextBlock(lines, self._columns)
            else:
                yield ParsedBlock(self._columns(block, list(needed)), needed)

    @contextmanager
    def _parsing(self) -> Iterator[None]:
        try:
            yield
        except pl.exceptions.PolarsError:
            raise UserError(f"{self._place} cannot be read as a table. Save it again as CSV.") from None

    def _columns(self, block: bytes, positions: list[int]) -> pl.DataFrame:
        rows = pl.scan_csv(block, has_header=False, separator=self._separator, schema=self._schema)
        with self._parsing():
            return rows.select(pl.nth(positions)).collect(engine="in-memory")

    @cached_property
    def _schema(self) -> pl.Schema:
        return pl.Schema({str(at): pl.String() for at in range(self._width)})

    def _cells(self, block: bytes) -> pl.Series | None:
        """Every cell, row after row. None if one holds a line break, which this would change."""
        joined, schema = block.replace(b"\n", self._separator.encode()), {"cell": pl.String}
        table = pl.scan_csv(joined, has_header=False, separator="\0", eol_char=self._separator, schema=schema)
        cells = table.collect(engine="in-memory").to_series().rechunk()
        return cells if b'"' not in block or len(cells) == block.count(b"\n") * self._width else None

    def _regular_blocks(self, size: int) -> Iterator[tuple[bytes, Lines | None]]:
        """Each with its lines, unless it had to be tidied."""
        line, unfinished = 0, b""
        for block, following in pairwise(chain(self._blocks(size), [b""])):
            while line < self._header.last_line and block:
                block, line = block[block.index(b"\n") + 1 :], line + 1
            block = unfinished + block if following else self._without_footer(unfinished + block)
            lines = regular_lines(block, self._separator.encode(), self._width, self._spelt_headers) if block else None
            if lines:
                count, unfinished = lines.count, b""
            else:
                block, count, unfinished = self._tidied(block, line, is_last=not following)
            line += count
            if block:
                yield block, lines

    def _without_footer(self, block: bytes) -> bytes:
        """A sheet can end in any number of empty rows, so its end is looked at again while all of that is footer."""
        while True:
            starts: list[int] = [len(block)]
            rows: list[Row] = []
            while starts[-1] and len(rows) < _FOOTER_LINES and len(block) - starts[-1] < _HEAD_BYTES:
                start = block.rfind(b"\n", 0, starts[-1] - 1) + 1
                line = block[start : starts[-1]].decode()
                if line.count('"') % 2:
                    break
                starts.append(start)
                rows.insert(0, _rows_by_line([line], self._separator).get(1, []))
            length = footer_length(rows, self._sample, self._width)
            if any(map(any, rows[len(rows) - length :])):
                self._note("Totals and notes under the table are left out.")
            if not length:
                return block
            block = block[: starts[length]]

    def _tidied(self, block: bytes, lines_before: int, is_last: bool) -> tuple[bytes, int, bytes]:
        """The block made regular, how many lines that took, and the start of a row that the next block finishes."""
        lines = io.StringIO(block.decode(), newline="").readlines()
        plain, mark = "".join(map(_without_lone_quote, lines)), re.escape(self._separator)
        if '" ' in plain:  # the csv module allows no padding after a quoted cell
            plain = re.sub(rf'((?:^|{mark}) *+"(?:[^"]++|"")*+")(?: +(?={mark}|\n))?', r"\1", plain, flags=re.MULTILINE)
        reader = csv.reader(io.StringIO(plain), delimiter=self._separator, skipinitialspace=True, strict=True)
        tidy, done = io.StringIO(), 0
        writer = csv.writer(tidy, delimiter=self._separator, lineterminator="\n")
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
