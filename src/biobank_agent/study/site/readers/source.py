"""What every file format provides, and the limits that all of them share."""

import zipfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from biobank_agent.core.errors import UserError, is_for_want_of_memory
from biobank_agent.study.site.readers.blocks import Block
from biobank_agent.study.site.readers.catalog import Decimal, TableEntry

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
    stores_numbers: bool = False
    """As numbers and not as text, so they come with a point whatever the file's text uses."""
    labels_may_be_values: bool = False
    """R, pandas and Stata's encode make labels from the data, so a label can be one patient's value."""
    read_as: dict[str, str] = field(default_factory=dict)
    """Codes among its numbers or dates, each with the text to read in its place."""
    negative_codes: dict[str, str] = field(default_factory=dict)
    """Likewise, unless the column turns out to hold real negative numbers."""


class Batch(NamedTuple):
    """Some rows. Each series is String or Float64."""

    columns: pl.DataFrame
    panel: pl.Series
    """The cells of a panel, row after row: thousands of short columns are parsed as one long one."""


class Queries(ABC):
    """What a database can answer without sending every row. Texts are as stored, with any padding."""

    @property
    @abstractmethod
    def first_rows(self) -> pl.DataFrame:
        """The source's sample. Each column is named by its position."""

    @abstractmethod
    def rows_by_text(self, position: int) -> pl.DataFrame:
        """Each distinct `cell` of a column, and its `n` rows."""

    @abstractmethod
    def batches(
        self, holding: Mapping[int, Sequence[str]], positions: Sequence[int], panel: Sequence[int]
    ) -> Iterator[Batch]:
        """As the source's, but only the rows in which any of these columns holds one of its texts."""


@dataclass
class Source:
    place: str
    headings: list[Heading]
    sample: Sequence[Sequence[str]]
    """The first rows, as text."""
    estimated_rows: int
    batches: Callable[[Sequence[int], Sequence[int]], Iterator[Batch]]
    """All rows of the columns at the first positions, in that order, and of the panel at the second."""
    notes: list[str]
    """How the file was read, for the steward."""
    decimal: Decimal | None = "."
    """The decimal mark to assume where the values do not show it."""
    rows_passed_over: Callable[[], int] = int
    """Where only some rows of a long table are read: how many others it has."""
    blocks: Callable[[Sequence[int]], Iterator[Block]] | None = None
    """The same rows, with at least these columns, in a format whose rows can be picked without parsing all."""
    queries: Queries | None = None
    """For a database's table, whose rows have no order of their own."""


class Stored(NamedTuple):
    """A table that has yet to be opened, wherever it is kept."""

    place: str
    open: Callable[[TableEntry], Source]


def batch_of(read: Callable[[list[int]], pl.DataFrame], positions: Sequence[int], panel: Sequence[int]) -> Batch:
    wanted = sorted({*positions, *panel})
    found = dict(zip(wanted, read(wanted).get_columns(), strict=True))
    columns, members = pl.DataFrame([found[at] for at in positions]), [found[at] for at in panel]
    if not members:
        return Batch(columns, pl.Series(dtype=pl.String))
    if all(member.dtype == pl.Float64 for member in members):
        numbers = np.stack([member.to_numpy() for member in members], axis=1)
        return Batch(columns, pl.Series(numbers.ravel(), nan_to_null=True))
    cells = pl.concat([member if member.dtype == pl.String else member.cast(pl.String) for member in members])
    order = np.arange(len(cells), dtype=np.uint32).reshape(len(members), -1).T.ravel()
    return Batch(columns, cells.rechunk().gather(order))


def check_size(place: str, rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise UserError(f"{place} has more than the limit of {MAX_COLUMNS:,} columns. Export fewer columns.")
    if rows > MAX_ROWS:
        raise UserError(f"{place} has more than the limit of {MAX_ROWS:,} rows. Export fewer rows.")


@contextmanager
def library_reading(failure: str) -> Iterator[None]:
    """A library's own error may quote a patient's value. One written in Rust may panic, which is no Exception."""
    try:
        yield
    except (UserError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        if is_for_want_of_memory(error):
            raise MemoryError from None
        raise UserError(failure) from None


def sample_size(columns: int) -> int:
    return max(20, min(SAMPLE_ROWS, 50_000 // max(columns, 1)))


def typed_source(
    place: str,
    headings: list[Heading],
    rows: int,
    head: pl.DataFrame,
    read: Callable[[int, int, list[int]], pl.DataFrame],
    note: str,
    failure: str,
) -> Source:
    """For a format whose columns have types. `read` takes a first row, a number of rows and column positions."""
    check_size(place, rows, len(headings))

    def plain(start: int, step: int, positions: list[int]) -> pl.DataFrame:
        with library_reading(failure):
            return _plain(read(start, step, positions))

    def batches(positions: Sequence[int], panel: Sequence[int]) -> Iterator[Batch]:
        step = max(1000, BATCH_CELLS // (len(positions) + len(panel)))
        for start in range(0, rows, step):
            yield batch_of(partial(plain, start, step), positions, panel)

    for heading, kind in zip(headings, head.dtypes, strict=True):
        heading.stores_numbers = kind != pl.String
    sample = [list(map(as_text, row)) for row in _plain(head).iter_rows()]
    return Source(place, headings, sample, rows, batches, [note], None)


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
        if isinstance(column.dtype, pl.List) and column.dtype.inner in (pl.String, pl.Date):
            return column.list.eval(pl.element().cast(pl.String).fill_null("")).list.join("|")
        if column.dtype.is_nested() or column.dtype == pl.Binary:
            return pl.Series(column.name, dtype=pl.String).extend_constant(None, len(column))
        return column.cast(pl.String)  # as text, a 32-bit 0.1 stays 0.1 and a long id keeps its digits

    return pl.DataFrame([plain(column) for column in frame])
