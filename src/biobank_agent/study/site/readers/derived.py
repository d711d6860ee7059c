"""Tables that are made from a site's main file, as when one export holds both people and their records."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from biobank_agent.study.site.readers.catalog import LongTableEntry
from biobank_agent.study.site.readers.source import SAMPLE_ROWS, Batch, Heading, Source, as_text, batch_of


@dataclass(frozen=True)
class DerivedTable:
    entry: LongTableEntry
    open: Callable[[], Source]
    is_an_instrument: bool = False
    """Of REDCap, whose columns are fields."""


@dataclass(frozen=True)
class Export:
    """A main file, understood."""

    people: Source
    patient: str | None = None
    """The likely name of the patient column."""
    tables: dict[str, DerivedTable] = field(default_factory=dict)


def text_batches(source: Source, positions: Sequence[int]) -> Iterator[pl.DataFrame]:
    """Each column is named by its position, and an empty cell is null."""
    for batch in source.batches(positions, []):
        columns = zip(positions, batch.columns, strict=True)
        yield pl.DataFrame([_as_text(column).alias(str(position)) for position, column in columns])


def held_source(origin: Source, place: str, headings: Sequence[Heading], rows: pl.DataFrame) -> Source:
    """For rows that are already in memory, with a column for each heading."""

    def batches(positions: Sequence[int], panel: Sequence[int]) -> Iterator[Batch]:
        yield batch_of(lambda wanted: rows.select(pl.nth(wanted)), positions, panel)

    sample = [list(map(as_text, row)) for row in rows.head(SAMPLE_ROWS).iter_rows()]
    own = [replace(heading) for heading in headings]  # a table writes its catalog entry into them
    return Source(place, own, sample, rows.height, batches, list(origin.notes), origin.decimal)


def _as_text(column: pl.Series) -> pl.Series:
    if column.dtype == pl.Float64:
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return column.str.strip_chars().replace(["", "NA"], None)
