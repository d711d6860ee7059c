"""Some rows of a long table, picked as it is read, so that memory follows what a study needs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import polars as pl
from numpy.typing import NDArray

from biobank_agent.cohorts.evaluation import Mask
from biobank_agent.study.site.readers.blocks import Block, ParsedBlock
from biobank_agent.study.site.readers.source import Batch, Queries, Source, batch_of
from biobank_agent.study.site.readers.verdicts import Dictionary, Test, Verdicts

Picker = Callable[[Block], Mask]
"""Is given each block in turn, and says which rows to keep."""

_FIRST_ROWS, _THEN_EVERY = 10_000, 1000


def with_wanted_rows(source: Source, tests: Mapping[int, Test]) -> Source:
    """Those that pass any test. It may hold others too."""
    if source.queries:
        return _queried(source, source.queries, tests)
    verdicts = [Verdicts(position, test) for position, test in tests.items()]

    def wanted(block: Block) -> Mask:
        return np.asarray(np.logical_or.reduce([column.of(block) for column in verdicts]))

    return _picked(source, list(tests), wanted, _FIRST_ROWS)


def _queried(source: Source, queries: Queries, tests: Mapping[int, Test]) -> Source:
    """A database lists its distinct texts, and then sends only the rows with those that pass."""
    holding: dict[int, list[str]] = {}
    table_rows = kept_rows = 0
    for position, test in tests.items():
        counted = queries.rows_by_text(position)
        cells = counted["cell"].drop_nulls()
        holding[position] = cells.filter(test(cells.str.strip_chars())).to_list()
        table_rows = int(counted["n"].sum())
    # As from a file, some other rows are kept. Without them, a fault in a rare code's rows would show that it exists.
    others = queries.first_rows.remove(pl.any_horizontal(pl.nth(at).is_in(texts) for at, texts in holding.items()))

    def batches(positions: Sequence[int], panel: Sequence[int]) -> Iterator[Batch]:
        nonlocal kept_rows
        yield batch_of(lambda wanted: others.select(pl.nth(wanted)), positions, panel)
        rows = others.height
        for batch in queries.batches(holding, positions, panel):
            rows += batch.columns.height
            yield batch
        kept_rows = rows

    return replace(source, batches=batches, rows_passed_over=lambda: table_rows - kept_rows)


def with_enough_of_each(source: Source, patient: int, code: int | None, enough: int, first_rows: int) -> Source:
    """After the first rows, only those with a code that has not yet been seen in `enough` people."""
    dictionary, seen = Dictionary(), np.zeros(0, np.int64)
    read = [patient] if code is None else [patient, code]

    def scarce(block: Block) -> Mask:
        nonlocal seen
        columns = dict(zip(read, block.cells(read), strict=True))
        codes = np.zeros(len(columns[patient]), np.uint32) if code is None else dictionary.codes(columns[code])
        seen = np.pad(seen, (0, max(0, int(codes.max()) + 1 - len(seen))))
        rows = np.flatnonzero(seen[codes] < enough)
        keep = np.zeros(len(codes), bool)
        if len(rows):
            pairs = pl.DataFrame({"code": codes[rows], "person": columns[patient].gather(rows)})
            rows = rows[pairs.select(pl.struct(pl.all()).is_first_distinct()).to_series().to_numpy()]
            np.add.at(seen, codes[rows], 1)
            keep[rows] = True
        return keep

    return _picked(source, read, scarce, first_rows)


def _picked(source: Source, read: Sequence[int], picker: Picker, first_rows: int) -> Source:
    """A thin sample of all rows is kept too. It shows how the whole table spells its ids, dates and numbers."""
    kept: NDArray[np.int64] | None = None
    passed_over = 0

    def pick(positions: Sequence[int]) -> Iterator[pl.DataFrame]:
        nonlocal kept, passed_over
        needed, start, parts = list(dict.fromkeys([*positions, *read])), 0, [np.zeros(0, np.int64)]
        for block in _blocks(source, needed):
            keep = np.array(picker(block))
            keep[: max(0, first_rows - start)] = True
            keep[-start % _THEN_EVERY :: _THEN_EVERY] = True
            rows = np.flatnonzero(keep)
            parts.append(start + rows)
            start += block.height
            yield block.cells(positions, rows)
        kept = np.concatenate(parts)
        passed_over = start - len(kept)

    def pick_again(positions: Sequence[int], rows: NDArray[np.int64]) -> Iterator[pl.DataFrame]:
        start = 0
        for block in _blocks(source, positions):
            first, last = np.searchsorted(rows, [start, start + block.height])
            yield block.cells(positions, rows[first:last] - start)
            start += block.height

    def batches(positions: Sequence[int], panel: Sequence[int]) -> Iterator[Batch]:
        return _joined(pick(positions) if kept is None else pick_again(positions, kept))

    return replace(
        source,
        batches=batches,
        blocks=None,
        estimated_rows=min(source.estimated_rows, 10**6),
        rows_passed_over=lambda: passed_over,
    )


def _blocks(source: Source, needed: Sequence[int]) -> Iterator[Block]:
    if source.blocks:
        return source.blocks(needed)
    return (ParsedBlock(frame, needed) for frame, _ in source.batches(needed, []) if frame.height)


def _joined(frames: Iterator[pl.DataFrame]) -> Iterator[Batch]:
    """Whatever reads a batch pays more for each batch than for a few rows."""
    while waiting := list(islice(frames, 16)):
        yield Batch(pl.concat(waiting, rechunk=True), pl.Series(dtype=pl.String))
