"""Columns built up batch by batch, so that a file's text is never held whole."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import DTypeLike, NDArray

from biobank_agent.study.site.readers.catalog import ColumnSpelling, Decimal
from biobank_agent.study.site.readers.column import SiteColumn
from biobank_agent.study.site.readers.single_precision import as_they_were_typed
from biobank_agent.study.site.readers.source import Heading
from biobank_agent.study.site.readers.spelling import as_numerals, parse_numbers, plain_numbers


class Growing:
    """An array filled in place. Room that is never written to takes no memory, so `rows` may be generous."""

    def __init__(self, kind: DTypeLike, rows: int) -> None:
        self._array, self._size = np.zeros(rows, kind), 0

    def add(self, part: NDArray[Any]) -> None:
        end = self._size + len(part)
        if end > len(self._array) or part.itemsize > self._array.itemsize:
            larger = np.zeros(max(2 * end, len(self._array)), np.result_type(part, self._array))
            larger[: self._size] = self.array
            self._array = larger
        if part.dtype.kind == "f" or part.any():
            self._array[self._size : end] = part
        self._size = end

    @property
    def array(self) -> NDArray[Any]:
        return self._array[: self._size]


class Gatherer:
    """One column. With a decimal mark its numbers are parsed, and only the other cells are kept as words."""

    def __init__(self, position: int, decimal: Decimal | None, rows: int) -> None:
        self.position, self._decimal = position, decimal
        self._dictionary = pl.Categories.random()
        self._kind = pl.Categorical(self._dictionary)
        self._empty = pl.Series([""], dtype=self._kind)  # takes code 0, and keeps the dictionary alive
        self._codes, self._numbers = Growing(np.int8, rows), Growing(np.float64, rows if decimal else 0)
        self._read = plain_numbers(pl.nth(position), decimal) if decimal else self._code(pl.nth(position))

    @staticmethod
    def feed(gatherers: Sequence["Gatherer"], batch: pl.DataFrame) -> None:
        """Two queries serve all the columns: a query costs more in Python than a small batch does in polars."""
        if not gatherers:
            return
        read = batch.select(each._read for each in gatherers).get_columns()
        others: list[tuple[Gatherer, NDArray[np.intp]]] = []
        for gatherer, column in zip(gatherers, read, strict=True):
            values = column.to_numpy()
            if not gatherer._decimal:
                gatherer._codes.add(_narrow(values))
                continue
            finite = np.isfinite(values)
            if np.count_nonzero(finite) + batch.to_series(gatherer.position).null_count() == len(values):
                gatherer._numbers.add(values)
                gatherer._codes.add(np.zeros(len(values), np.int8))
            else:
                gatherer._numbers.add(np.where(finite, values, np.nan))
                others.append((gatherer, np.flatnonzero(~finite)))
        queries = [batch.lazy().select(gatherer._coded_at(rows)) for gatherer, rows in others]
        for (gatherer, rows), answer in zip(
            others, pl.collect_all(queries, engine="in-memory") if queries else [], strict=True
        ):
            found = _narrow(answer.to_series().to_numpy())
            codes = np.zeros(batch.height, found.dtype)
            codes[rows] = found
            gatherer._codes.add(codes)

    def _coded_at(self, rows: NDArray[np.intp]) -> pl.Expr:
        return self._code(pl.nth(self.position).gather(pl.Series(rows)))

    def _code(self, cell: pl.Expr) -> pl.Expr:
        return cell.cast(pl.String).cast(self._kind).to_physical().fill_null(0)

    def column(
        self, heading: Heading, place: str, spelling: ColumnSpelling, usual_decimal: Decimal | None
    ) -> SiteColumn:
        words, codes = self._dictionary.to_series(), self._codes.array
        words = words.str.strip_chars() if len(words) > 1 else words
        if not self._decimal:
            return SiteColumn(heading, place, spelling, usual_decimal, words, codes)
        numbers = self._numbers.array
        by_word = np.full(1, np.nan)
        if len(words) > 1:
            by_word = parse_numbers(as_numerals(words, beside_bare_numbers=True), self._decimal).to_numpy()
        if np.isfinite(by_word).any():
            rows = np.isfinite(by_word)[codes]  # padded, or with a mark between thousands
            numbers[rows], codes[rows] = by_word[codes[rows]], 0
        if heading.name:  # a panel is compared with no threshold
            numbers = as_they_were_typed(numbers)
        return SiteColumn(heading, place, spelling, self._decimal, words, codes, numbers)


def _narrow(codes: NDArray[np.uint32]) -> NDArray[Any]:
    return codes.astype(np.int8 if codes.max(initial=0) < 128 else np.int32)
