"""Some rows of a long table, picked as it is read, so that memory follows what a study needs.

A *test* says which texts of one column are wanted. Each distinct text is tested once.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from biobank_agent.cohorts.evaluation import Mask
from biobank_agent.study.site.readers.source import Batch, Queries, Source, batch_of

Test = Callable[[pl.Series], Mask]
Picker = Callable[[Mapping[int, pl.Series]], Mask]
"""Is given some columns of each batch in turn, by position, and says which rows to keep."""

_FIRST_ROWS, _THEN_EVERY = 10_000, 1000


def with_wanted_rows(source: Source, tests: Mapping[int, Test]) -> Source:
    """Those that pass any test. It may hold others too."""
    if source.queries:
        return _queried(source, source.queries, tests)
    verdicts = {position: _Verdicts(test) for position, test in tests.items()}

    def wanted(columns: Mapping[int, pl.Series]) -> Mask:
        return np.asarray(np.logical_or.reduce([verdicts[at].of(cells) for at, cells in columns.items()]))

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
    dictionary, seen = _Dictionary(), np.zeros(0, np.int64)

    def scarce(columns: Mapping[int, pl.Series]) -> Mask:
        nonlocal seen
        codes = np.zeros(len(columns[patient]), np.uint32) if code is None else dictionary.codes(columns[code])
        seen = np.pad(seen, (0, max(0, codes.max() + 1 - len(seen))))
        rows = np.flatnonzero(seen[codes] < enough)
        keep = np.zeros(len(codes), bool)
        if len(rows):
            pairs = pl.DataFrame({"code": codes[rows], "person": columns[patient].gather(rows)})
            rows = rows[pairs.select(pl.struct(pl.all()).is_first_distinct()).to_series().to_numpy()]
            np.add.at(seen, codes[rows], 1)
            keep[rows] = True
        return keep

    return _picked(source, [patient] if code is None else [patient, code], scarce, first_rows)


def _picked(source: Source, read: Sequence[int], picker: Picker, first_rows: int) -> Source:
    """A thin sample of all rows is kept too. It shows how the whole table spells its ids, dates and numbers."""
    kept: NDArray[np.int64] | None = None
    passed_over = 0

    def pick(positions: Sequence[int]) -> Iterator[Batch]:
        nonlocal kept, passed_over
        needed, start, parts = list(dict.fromkeys([*positions, *read])), 0, [np.zeros(0, np.int64)]
        for frame, panel in source.batches(needed, []):
            if frame.is_empty():
                continue
            keep = np.array(picker({at: frame.to_series(needed.index(at)) for at in read}))
            keep[: max(0, first_rows - start)] = True
            keep[-start % _THEN_EVERY :: _THEN_EVERY] = True
            rows = np.flatnonzero(keep)
            parts.append(start + rows)
            start += frame.height
            yield Batch(frame[rows, : len(positions)], panel)
        kept = np.concatenate(parts)
        passed_over = start - len(kept)

    def pick_again(positions: Sequence[int], rows: NDArray[np.int64]) -> Iterator[Batch]:
        start = 0
        for frame, panel in source.batches(positions, []):
            first, last = np.searchsorted(rows, [start, start + frame.height])
            yield Batch(frame[rows[first:last] - start], panel)
            start += frame.height

    def batches(positions: Sequence[int], panel: Sequence[int]) -> Iterator[Batch]:
        return _joined(pick(positions) if kept is None else pick_again(positions, kept))

    return replace(
        source, batches=batches, estimated_rows=min(source.estimated_rows, 10**6), rows_passed_over=lambda: passed_over
    )


def _joined(batches: Iterator[Batch]) -> Iterator[Batch]:
    """Whatever reads a batch pays more for each batch than for a few rows."""
    waiting: list[Batch] = []
    for batch in batches:
        waiting.append(batch)
        if len(waiting) == 16:
            yield Batch(pl.concat([it.columns for it in waiting], rechunk=True), batch.panel)
            waiting = []
    if waiting:
        yield Batch(pl.concat([it.columns for it in waiting], rechunk=True), waiting[0].panel)


class _Dictionary:
    """Numbers each distinct text as it is first met. 0 is an empty cell."""

    def __init__(self) -> None:
        self._kind = pl.Categorical(pl.Categories.random())
        self._empty = pl.Series([""], dtype=self._kind)  # takes code 0, and keeps the dictionary alive

    def codes(self, cells: pl.Series) -> NDArray[np.uint32]:
        return cells.cast(pl.String).cast(self._kind).to_physical().fill_null(0).to_numpy()


class _Verdicts:
    def __init__(self, test: Test) -> None:
        self._test, self._dictionary, self._passes = test, _Dictionary(), np.zeros(1, bool)

    def of(self, cells: pl.Series) -> Mask:
        codes = self._dictionary.codes(cells)
        if codes.max() >= len(self._passes):
            rows = np.flatnonzero(codes >= len(self._passes))
            new, first = np.unique(codes[rows], return_index=True)
            self._passes = np.pad(self._passes, (0, new[-1] + 1 - len(self._passes)))
            self._passes[new] = self._test(cells.gather(rows[first]).cast(pl.String).str.strip_chars())
        return np.asarray(self._passes[codes])
