"""What every file format provides, and the limits that all of them share."""

import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from biobank_agent.core.errors import UserError
from biobank_agent.study.site.data.catalog import Decimal

MAX_ROWS = 50_000_000
MAX_COLUMNS = 60_000
SAMPLE_ROWS = 300
BATCH_CELLS = 4_000_000

File = Path | zipfile.Path


@dataclass
class Heading:
    """What the file itself says about a column."""

    name: str
    aliases: list[str] = field(default_factory=list)
    description: str | None = None
    unit: str | None = None
    meanings: dict[str, str] = field(default_factory=dict)
    identifier: bool = False


@dataclass
class Source:
    place: str
    headings: list[Heading]
    sample: Sequence[Sequence[str]]
    """The first rows, as text."""
    estimated_rows: int
    batches: Callable[[Sequence[int]], Iterator[pl.DataFrame]]
    """All rows of the columns at these positions, in that order, each column String or Float64."""
    notes: list[str]
    """How the file was read, for the steward."""
    decimal: Decimal | None = "."
    """The decimal mark to assume where the values do not show it."""
    is_typed: bool = False


def check_size(place: str, rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise UserError(f"{place} has more than the limit of {MAX_COLUMNS:,} columns. Export fewer columns.")
    if rows > MAX_ROWS:
        raise UserError(f"{place} has more than the limit of {MAX_ROWS:,} rows. Export fewer rows.")


def sample_size(columns: int) -> int:
    return max(20, min(SAMPLE_ROWS, 50_000 // max(columns, 1)))


def typed_source(
    place: str, headings: list[Heading], rows: int, read: Callable[[Sequence[int], int, int], pl.DataFrame], note: str
) -> Source:
    """For a format whose columns have types. `read` takes column positions, a first row and a number of rows."""
    check_size(place, rows, len(headings))

    def batches(positions: Sequence[int]) -> Iterator[pl.DataFrame]:
        step = max(1000, BATCH_CELLS // len(positions))
        for start in range(0, rows, step):
            yield _plain(read(positions, start, step))

    head = _plain(read(range(len(headings)), 0, sample_size(len(headings))))
    sample = [list(map(as_text, row)) for row in head.iter_rows()]
    return Source(place, headings, sample, rows, batches, [note], is_typed=True)


def as_text(cell: object) -> str:
    return "" if cell is None else str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell).strip()


def _plain(frame: pl.DataFrame) -> pl.DataFrame:
    def plain(column: pl.Series) -> pl.Series:
        if column.dtype in (pl.String, pl.Float64):
            return column
        if isinstance(column.dtype, pl.Datetime):
            return column.dt.to_string("%Y-%m-%d %H:%M:%S")
        if isinstance(column.dtype, pl.Duration):
            return column.dt.total_seconds() / 86_400
        if column.dtype.is_nested() or column.dtype == pl.Binary:
            return pl.Series(column.name, dtype=pl.String).extend_constant(None, len(column))
        return column.cast(pl.String)  # as text, a 32-bit 0.1 stays 0.1 and a long id keeps its digits

    return pl.DataFrame([plain(column) for column in frame])
