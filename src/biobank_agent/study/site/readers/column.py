"""One column as it was read, and its cells understood as codes, numbers or dates."""

import datetime
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from hashlib import sha256
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from biobank_agent.cohorts.evaluation import Mask, Numbers
from biobank_agent.core.errors import UserError
from biobank_agent.study.site.readers.catalog import ColumnSpelling, Decimal
from biobank_agent.study.site.readers.dates import parse_days
from biobank_agent.study.site.readers.limits import Limits, parse_limits, without_signs
from biobank_agent.study.site.readers.single_precision import as_they_were_typed
from biobank_agent.study.site.readers.source import Heading
from biobank_agent.study.site.readers.spelling import (
    MISSING,
    NO_NUMBER,
    as_numerals,
    decimal_shown,
    key_list,
    keys,
    looks_missing,
    looks_numeric,
    needs_decimal,
    parse_numbers,
    texts,
)

Positions = NDArray[np.signedinteger[Any]]
Codes = Sequence[str | float]
_FEW_WORDS = 16
_EPOCH = datetime.date(1970, 1, 1)
_POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])  # the ones that a float holds exactly


class Values(NamedTuple):
    numbers: Numbers
    invalid: Mask
    """Present but unusable; NaN in `numbers`."""


def rounded(numbers: Numbers, beside: Numbers | float = 0) -> Numbers:
    """To 13 digits, so that a computed number lands exactly on a threshold: 0.1 years are 1.2 months.

    A difference is only as precise as its terms, whose size is given as `beside`.
    """
    with np.errstate(all="ignore"):
        digits = np.abs(numbers)
        np.fmax(digits, np.abs(beside), out=digits)
        np.subtract(12, np.floor(np.log10(digits, out=digits), out=digits), out=digits)
        untouched = ~((digits >= 0) & (digits < len(_POWERS_OF_TEN)))
        digits[untouched] = 0
        scale = _POWERS_OF_TEN[digits.astype(np.int8)]
        np.divide(np.rint(np.multiply(numbers, scale, out=digits), out=digits), scale, out=digits)
        np.copyto(digits, numbers, where=untouched)
        return digits


@lru_cache(maxsize=256)
def _as_numbers(codes: tuple[str, ...]) -> Numbers:
    return parse_numbers(texts(codes).str.replace(",", ".", literal=True), ".").drop_nulls().to_numpy()


@dataclass(frozen=True)
class SiteColumn:
    """Each distinct text is kept once, so work on codes costs nothing per row."""

    heading: Heading
    place: str
    spelling: ColumnSpelling
    usual_decimal: Decimal | None
    words: pl.Series
    """The distinct texts. The first is empty."""
    codes: Positions
    """Each row's position in `words`."""
    plain: Numbers | None = None
    """In a column of measurements, the numbers. Only the other cells are then kept as words."""

    @cached_property
    def keys(self) -> list[str]:
        return key_list(self.words) if len(self.words) <= _FEW_WORDS else keys(self.words).to_list()

    @cached_property
    def _word_numbers(self) -> Numbers:
        if len(self.words) == 1:
            return np.full(1, np.nan)
        return as_they_were_typed(parse_numbers(self.numerals, self._decimal()).to_numpy())

    @cached_property
    def numerals(self) -> pl.Series:
        """The words, without what decorates a number."""
        return as_numerals(self.words, beside_bare_numbers=self.plain is not None)

    @cached_property
    def word_limits(self) -> Limits:
        return parse_limits(self.numerals, self._decimal())

    @cached_property
    def counts(self) -> Positions:
        """Rows per word."""
        if len(self.words) <= _FEW_WORDS:
            return np.array([np.count_nonzero(self.codes == code) for code in range(len(self.words))])
        return np.bincount(self.codes, minlength=len(self.words))

    def digest(self) -> bytes:
        """Of every cell, whatever order the words were met in."""
        words = self.words.unique().sort()
        places = words.search_sorted(self.words).to_numpy().astype(self.codes.dtype)
        hashed = sha256(words.str.join("\0").item().encode())
        hashed.update(places[self.codes].data)
        if self.plain is not None:
            hashed.update(np.ascontiguousarray(self.plain).data)
        return hashed.digest()

    def take(self, rows: Positions) -> Self:
        """-1 gives an empty cell."""
        plain = None if self.plain is None else np.append(self.plain, np.nan)[rows]
        return replace(self, codes=np.append(self.codes, self.codes.dtype.type(0))[rows], plain=plain)

    def among(self, codes: Iterable[object]) -> Mask:
        """Which words are one of these codes."""
        wanted = set(key_list(codes))
        return np.array([key in wanted for key in self.keys])

    def absent(self, missing: Codes = ()) -> Mask:
        """Which words mean that there is no code. "NA" is a code where the catalog gives it a meaning."""
        meant = key_list(code for code, meaning in self.heading.meanings.items() if not looks_missing(meaning))
        return self.among(["", *MISSING.difference(meant), *self.spelling.missing, *missing])

    def filled(self) -> Mask:
        present = ~self.absent()[self.codes]
        return present if self.plain is None else present | ~np.isnan(self.numbers().numbers)

    def frequent(self, min_cell: int) -> dict[str, int]:
        """The codes that `min_cell` or more rows hold, each in its commonest spelling, with their rows."""
        spellings = defaultdict(list)
        for key, word, rows, absent in zip(self.keys, self.words, self.counts.tolist(), self.absent(), strict=True):
            if rows and not absent:
                spellings[key].append((rows, word))
        totals = ((key, max(held)[1], sum(rows for rows, _ in held)) for key, held in spellings.items())
        found = ((key if looks_numeric(key) else word, rows) for key, word, rows in totals if rows >= min_cell)
        return dict(sorted(found))

    def numbers(self, missing: Codes = ()) -> Values:
        gone = [*self._missing_quantities(), *missing]
        by_word, sentinels = self._word_numbers, _as_numbers(tuple(map(str, gone)))
        absent = self.among([*NO_NUMBER, *gone]) | np.isin(by_word, sentinels)
        unusable = ~absent & ~np.isfinite(by_word)
        invalid = unusable[self.codes] if unusable.any() else np.zeros(len(self.codes), bool)
        if self.plain is None:
            return Values(np.where(absent | unusable, np.nan, by_word)[self.codes], invalid)
        numbers = np.where(np.isin(self.plain, sentinels), np.nan, self.plain) if len(sentinels) else self.plain
        return Values(numbers, invalid)

    def limits(self, missing: Codes = ()) -> Limits | None:
        """Results such as "<5", if it has any. To `numbers` they are invalid."""
        if len(self.words) == 1 or not self.word_limits.signs.any():
            return None
        is_limit = (self.word_limits.signs != 0) & ~self.among([*self._missing_quantities(), *missing])
        signs = (self.word_limits.signs * is_limit)[self.codes]
        numbers = np.where(is_limit, self.word_limits.numbers, np.nan)[self.codes]
        return Limits(signs, numbers) if signs.any() else None

    def days(self, missing: Codes = ()) -> Values:
        absent = self.among([*NO_NUMBER, *self._missing_quantities(), *missing])
        if self.spelling.day_zero:
            counted = parse_numbers(self.words, self._decimal()).to_numpy() + (self.spelling.day_zero - _EPOCH).days
            by_word = np.where(absent | np.isinf(counted), np.nan, counted)
        else:
            by_word = parse_days(self.words.zip_with(pl.Series(~absent), self.words[:1]), self.spelling, self.place)
        return Values(by_word[self.codes], (~absent & np.isnan(by_word))[self.codes])

    def _missing_quantities(self) -> list[str]:
        labelled = (code for code, meaning in self.heading.meanings.items() if looks_missing(meaning))
        return [*self.spelling.missing, *labelled]

    def _decimal(self) -> Decimal:
        if self.plain is not None:  # the words are what the mark in use could not read
            return self.usual_decimal or "."
        numerals = without_signs(self.numerals)
        decimal = self.spelling.decimal or decimal_shown(numerals) or self.usual_decimal
        if decimal is None and needs_decimal(numerals):
            raise UserError(
                f"{self.place} has numbers in which a point or comma could mark either decimals or thousands. "
                'In catalog.json, write the decimal mark: "decimal": "." or "decimal": ",".'
            )
        return decimal or "."
