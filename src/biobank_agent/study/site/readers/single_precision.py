"""Numbers that were once stored in 32 bits, as Stata's are by default.

There 5.7 is 5.69999981, which would fall short of a threshold of 5.7. Seven digits is all that 32 bits hold.
"""

import numpy as np
import polars as pl

from biobank_agent.cohorts.evaluation import Numbers

_JUDGED_FIRST = 200


def without_widening(column: pl.Series) -> pl.Series:
    """For stored numbers: each that is exactly a short decimal's nearest in 32 bits becomes that decimal."""
    if column.dtype != pl.Float64:
        return column
    numbers = column.to_numpy()
    typed = _typed(numbers)
    return pl.Series(column.name, np.where(_widened(typed) == numbers, typed, numbers), nan_to_null=True)


def as_they_were_typed(numbers: Numbers) -> Numbers:
    """For exported numbers, such as 5.6999998. One could be so by chance, so the whole column must agree."""
    some = numbers[:: max(1, len(numbers) // _JUDGED_FIRST)]
    if np.isnan(some).all():
        some = numbers[~np.isnan(numbers)][:_JUDGED_FIRST]
    if not _were_widened(some) or not _were_widened(numbers):
        return numbers
    return _typed(numbers)


def _were_widened(numbers: Numbers) -> bool:
    fractions = numbers[np.isfinite(numbers) & (numbers != np.rint(numbers))]
    long = fractions[fractions != _to_digits(fractions, 7)]
    if not len(long):
        return False
    typed = _typed(long)
    error = np.abs(long - _widened(typed))
    is_printed_so = error <= 0.51 * 10 ** (np.floor(np.log10(np.abs(long))) - 7)  # Stata prints eight digits
    return bool((is_printed_so & (error < np.abs(long - typed))).all())


def _typed(numbers: Numbers) -> Numbers:
    """The decimal of six digits, or else seven, that 32 bits would store alike. Whole numbers stay as they are."""
    typed, stored, is_fraction = numbers, _widened(numbers), numbers != np.rint(numbers)
    for digits in (7, 6):
        short = _to_digits(numbers, digits)
        typed = np.where((_widened(short) == stored) & is_fraction, short, typed)
    return typed


def _to_digits(numbers: Numbers, digits: int) -> Numbers:
    with np.errstate(all="ignore"):
        scale = 10.0 ** np.minimum(digits - 1 - np.floor(np.log10(np.abs(numbers))), 22)  # the last exact power
        return np.asarray(np.rint(numbers * scale) / scale)


def _widened(numbers: Numbers) -> Numbers:
    with np.errstate(over="ignore"):
        return numbers.astype(np.float32).astype(np.float64)
