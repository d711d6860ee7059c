"""Predicates evaluated over columns, by Kleene's three-valued logic."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from biobank_agent.cohorts.predicates import All, AnyOf, Comparison, Not, NumberComparison, Predicate

Mask = NDArray[np.bool_]
Numbers = NDArray[np.float64]
"""NaN is missing."""
UNNAMED = "(other)"
"""The level of everyone whose code is too rare for a site's profile, and so for an adapter to name."""


@dataclass(frozen=True)
class Categories:
    codes: NDArray[np.int16]
    """Positions in `levels`. -1 is missing, and the position after the last level is the unnamed one."""
    levels: Sequence[str]


Column = Numbers | Categories


class Intervals(NamedTuple):
    """For results such as "<5": the least and the greatest that each can be. NaN for everyone else."""

    low: Numbers
    high: Numbers

    @property
    def held(self) -> Mask:
        return ~np.isnan(self.low)


_NO_LIMITS: Mapping[str, Intervals] = MappingProxyType({})


class Truth(NamedTuple):
    """Rows in neither mask are unknown."""

    true: Mask
    false: Mask

    @property
    def known(self) -> Mask:
        return self.true | self.false


def recorded(column: Column) -> Mask:
    return column.codes >= 0 if isinstance(column, Categories) else ~np.isnan(column)


def evaluate(
    predicate: Predicate, columns: Mapping[str, Column], size: int, limits: Mapping[str, Intervals] = _NO_LIMITS
) -> Truth:
    """A field that `columns` lacks is missing for everyone."""
    match predicate:
        case All(all=parts):
            truths = (_of_part(part, predicate, columns, size, limits) for part in parts)
            everyone = Truth(np.ones(size, bool), np.zeros(size, bool))
            return reduce(lambda a, b: Truth(a.true & b.true, a.false | b.false), truths, everyone)
        case AnyOf(any=parts):
            truths = (_of_part(part, predicate, columns, size, limits) for part in parts)
            nobody = Truth(np.zeros(size, bool), np.ones(size, bool))
            return reduce(lambda a, b: Truth(a.true | b.true, a.false & b.false), truths, nobody)
        case Not(negated=part):
            true, false = evaluate(part, columns, size, limits)
            return Truth(false, true)
        case Comparison():
            truth = _of_values(predicate, columns.get(predicate.field), size)
            if predicate.field not in limits or isinstance(predicate, NumberComparison):
                return truth
            intervals = limits[predicate.field]
            settled, others = _of_intervals(predicate, intervals), ~intervals.held
            return Truth(settled.true | (truth.true & others), settled.false | (truth.false & others))


def _of_part(
    part: Predicate, whole: All | AnyOf, columns: Mapping[str, Column], size: int, limits: Mapping[str, Intervals]
) -> Truth:
    """In "below 3, or missing" and in "below 3, and recorded", a limit that leaves "below 3" open counts as missing."""
    truth = evaluate(part, columns, size, limits)
    test = part.negated if isinstance(part, Not) else part
    if not isinstance(test, Comparison) or test.field not in limits:
        return truth
    missing = Comparison(field=test.field, op="missing")
    if isinstance(whole, AnyOf) and missing in whole.any:
        return Truth(~truth.false, truth.false)
    if isinstance(whole, All) and Not(negated=missing) in whole.all:
        return Truth(truth.true, ~truth.true)
    return truth


_ORDERINGS = {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}


def _of_values(comparison: Comparison, column: Column | None, size: int) -> Truth:
    known = np.zeros(size, bool) if column is None else recorded(column)
    if comparison.op == "missing":
        return Truth(~known, known)
    holds = known if column is None else _holds(comparison, column)
    return Truth(holds & known, ~holds & known)


def _of_intervals(comparison: Comparison, intervals: Intervals) -> Truth:
    """True or false only where every value in the interval would make it so."""
    held, nobody = intervals.held, np.zeros(len(intervals.low), bool)
    if comparison.op == "missing":
        return Truth(nobody, held)
    if comparison.op in _ORDERINGS:
        at_low, at_high = _holds(comparison, intervals.low), _holds(comparison, intervals.high)
        return Truth(at_low & at_high, held & ~at_low & ~at_high)
    differs = held
    for value in map(float, comparison.values):
        differs = differs & ((value < intervals.low) | (value > intervals.high))
    return Truth(differs, nobody) if comparison.op == "ne" else Truth(nobody, differs)


def _holds(comparison: Comparison, column: Column) -> Mask:
    wanted: Sequence[float | str] = comparison.values
    if isinstance(column, Categories):
        wanted = [code for code, level in enumerate(column.levels) if level in wanted]
    values = column.codes if isinstance(column, Categories) else column
    if comparison.op in _ORDERINGS:
        return np.asarray(_ORDERINGS[comparison.op](values, wanted[0]))
    matches = np.zeros(len(values), bool)
    for value in wanted:
        matches |= values == value
    return ~matches if comparison.op == "ne" else matches
