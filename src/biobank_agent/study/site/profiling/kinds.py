"""What a column holds, said so that no small group of rows shows. Profile and verifier both speak through this."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal

import numpy as np

from biobank_agent.cohorts.evaluation import Numbers
from biobank_agent.core.errors import UserError
from biobank_agent.study.model.fields import MAX_LEVELS
from biobank_agent.study.site.readers.column import SiteColumn
from biobank_agent.study.site.readers.dates import look_like_dates
from biobank_agent.study.site.readers.identifiers import is_named_as_id
from biobank_agent.study.site.readers.limits import Limits, looks_like_a_limit, written
from biobank_agent.study.site.readers.spelling import NO_NUMBER, key_list, looks_missing, looks_numeric, name_words
from biobank_agent.study.site.readers.table import MAX_CODES_OF_A_NUMBER, Table, is_identifier_by_name

Kind = Literal["number", "category", "date", "text", "identifier", "empty"]
_ROWS_FOR_QUARTILES = 50_000
_MAX_CODE_LENGTH = 200
_MOST_BANDS = 8
_NEGATIVE_CODES = (*range(-1, -12, -1), -66, -77, -88, -98, -99, -121, -313, -818, -888, -997, -998, -999, -9999)
_SENTINELS = (-9999, -999, -99, -9, -1, 99, 888, 999, 8888, 9999, 99999)
_DATE_WORDS = {"date", "dt", "dob", "dod", "datum", "datetime"}


@dataclass(frozen=True)
class Contents:
    kind: Kind
    filled: int
    frequent: dict[str, int]
    """The codes that k or more rows hold. Empty for identifiers and dates."""

    @property
    def has_few_codes(self) -> bool:
        return len(self.frequent) <= MAX_CODES_OF_A_NUMBER and sum(self.frequent.values()) >= 0.7 * self.filled


def contents(table: Table, column: SiteColumn, min_cell: int) -> Contents:
    name = column.heading.name
    if is_identifier_by_name(table, name):
        return Contents("identifier", 0, {})
    counts = column.counts * ~column.absent()
    measured = 0 if column.plain is None else int(np.count_nonzero(~np.isnan(column.numbers().numbers)))
    filled = int(counts.sum()) + measured
    if filled < min_cell:
        return Contents("empty", filled, {})
    frequent = {code: rows for code, rows in column.frequent(min_cell).items() if len(code) <= _MAX_CODE_LENGTH}
    found = Contents("category", filled, frequent)
    may_identify = table.column_entry(name).identifier is None
    if may_identify and is_named_as_id(name) and not found.has_few_codes:
        return Contents("identifier", filled, {})

    counts = counts * ~column.among(NO_NUMBER)
    stated = int(counts.sum()) + measured
    is_number = np.array([is_a_value(word) for word in column.numerals.to_list()])
    dates = counts * (~is_number | is_named_as_date(name))
    if column.spelling.day_zero or (dates.any() and dates[look_like_dates(column.words).to_numpy()].sum() > stated / 2):
        return Contents("date", filled, {})
    numbers = int(counts[is_number].sum()) + measured
    if may_identify and filled >= 20 and _all_differ(column, filled, numbers):
        return Contents("identifier", filled, {})
    numerals = dict(zip(column.words, column.numerals, strict=True)) if frequent else {}
    words = [code for code in frequent if not is_a_value(numerals.get(code, code)) and not looks_missing(code)]
    # A remark or two beside many numbers, such as "haemolysed", is no level. "4a" and "V10" are.
    are_remarks = len(words) <= 2 and len(frequent) - len(words) > _MOST_BANDS and not re.search(r"\d", "".join(words))
    worded = bool(words) and not are_remarks
    if any(map(looks_like_a_limit, frequent)) and _are_bands(found, min_cell):
        return found
    padded = any(code[0] == "0" and code[1:2].isdigit() for code in frequent)
    if numbers > stated / 2 and not padded and not (worded and found.has_few_codes):
        return Contents("number", filled, frequent)
    is_category = sum(frequent.values()) >= filled / 2 and len(frequent) <= MAX_LEVELS
    return found if is_category else Contents("text", filled, frequent)


def is_a_value(cell: str) -> bool:
    return looks_numeric(cell) or looks_like_a_limit(cell)


def _are_bands(found: Contents, min_cell: int) -> bool:
    """As "<50" and ">=50" are, or 0, 1, 2 and ">2"."""
    codes = [code for code in found.frequent if not looks_missing(code)]
    return 1 < len(codes) <= _MOST_BANDS and found.filled - sum(found.frequent.values()) < min_cell


def common_limits(limits: Limits | None, min_cell: int) -> list[str]:
    """Those that k or more rows hold. Where k or more lie beyond rarer ones on one side, that side's bare sign."""
    if limits is None:
        return []
    found = []
    for side, rows in (("<", limits.signs < 0), (">", limits.signs > 0)):
        held = Counter(zip(limits.signs[rows].tolist(), limits.numbers[rows].tolist(), strict=True))
        common = [written(*limit) for limit, people in sorted(held.items()) if people >= min_cell]
        if held.total() >= min_cell:
            found += common[:_MOST_BANDS] or [side]
    return found


def is_named_as_date(name: str) -> bool:
    return bool(_DATE_WORDS.intersection(name_words(name)))


def _all_differ(column: SiteColumn, filled: int, numbers: int) -> bool:
    """Labels, or long whole numbers of one length, that hardly ever repeat."""
    if column.plain is not None:
        some = column.plain[:1000][~np.isnan(column.plain[:1000])]
        serial = len(some) and some.min() >= 1e8 and (some == np.floor(some)).all()
        return bool(serial and np.ptp(np.floor(np.log10(some))) == 0 and len(np.unique(some)) == len(some))
    if np.count_nonzero(column.counts == 1) <= 0.9 * filled:
        return False
    once = column.numerals.filter(column.counts == 1)
    label = once.str.contains(r"^(0\d+|\d{9,})$" if numbers > filled / 2 else r"^\S+$")
    return bool(label.sum() > 0.9 * filled)


@dataclass(frozen=True)
class Spread:
    quartiles: tuple[float, float, float]
    """Rounded to two digits, or to the size of their spread where two digits would hide it."""
    inside: tuple[bool, ...]
    """Whether k or more rows lie on each side of each."""


def spread(numbers: Numbers, min_cell: int) -> Spread | None:
    numbers = np.sort(_spaced_out(numbers))
    if len(numbers) < max(4 * min_cell, 20):
        return None
    exact = [float(numbers[len(numbers) * quarter // 4]) for quarter in (1, 2, 3)]
    low, middle, high = (_coarse(value, exact[2] - exact[0]) for value in exact)
    inside = tuple(bool(numbers[min_cell - 1] < value < numbers[-min_cell]) for value in (low, middle, high))
    return Spread((low, middle, high), inside)


def _spaced_out(numbers: Numbers) -> Numbers:
    """The numbers that are not missing or, of very many, an even sample."""
    some = numbers[:: max(1, len(numbers) // _ROWS_FOR_QUARTILES)]
    some = some if np.isnan(some).sum() < 0.9 * len(some) else numbers
    return some[~np.isnan(some)]


def _coarse(value: float, width: float) -> float:
    if value == 0:
        return 0.0
    digits = 1 - math.floor(math.log10(abs(value)))
    return round(value, max(digits, -math.floor(math.log10(width))) if 0 < width < math.inf else digits)


def likely_sentinels(column: SiteColumn, numbers: Numbers, min_cell: int) -> list[int]:
    """Usual codes for "unknown" that k or more rows hold, and that the site does not explain."""
    explained = key_list(column.heading.meanings)
    found = {*_far_from_the_rest(numbers, min_cell), *_negative_among_counts(numbers, min_cell)}
    return sorted(code for code in found if str(code) not in explained)


def _negative_among_counts(numbers: Numbers, min_cell: int) -> list[int]:
    """As surveys code their non-answers. A scale that runs on below zero, in its own steps, has none."""
    negatives = numbers[numbers < 0]
    held = {code: int(np.count_nonzero(negatives == code)) for code in _NEGATIVE_CODES}
    codes = [code for code, people in held.items() if people >= min_cell]
    if not codes or len(negatives) - sum(held[code] for code in codes) >= min_cell:
        return []
    values, people = np.unique(numbers[numbers >= 0], return_counts=True)
    if len(values) < 3 or people.sum() < 4 * min_cell:
        return []
    common = values[people >= min_cell]
    step = np.diff(common).min() if len(common) > 1 else 1
    runs_on = all(code + step in codes or code + step in common for code in codes)
    return [] if runs_on else codes


def _far_from_the_rest(numbers: Numbers, min_cell: int) -> list[int]:
    some = _spaced_out(numbers)
    others = spread(some[~np.isin(some, _SENTINELS)], min_cell)
    if others is None:
        return []
    low, _, high = others.quartiles
    reach = 3 * max(high - low, 1)
    outside = numbers[(numbers < low - reach) | (numbers > high + reach)]
    found = []
    for code in _SENTINELS:
        held = np.count_nonzero(outside == code)
        near = np.count_nonzero(np.abs(outside - code) <= abs(code) / 5) - held
        if held >= min_cell and near < max(min_cell, held / 10):
            found.append(code)
    return found


def readable_numbers(column: SiteColumn) -> tuple[Numbers | None, Limits | None]:
    """With each limit at its own number. None where the catalog must first say how the numbers are written."""
    try:
        numbers, limits = column.numbers().numbers, column.limits()
    except UserError:
        return None, None
    return numbers if limits is None else np.fmax(numbers, limits.numbers), limits
