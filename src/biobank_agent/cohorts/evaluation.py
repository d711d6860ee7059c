"""Predicates evaluated over columns, by Kleene's three-valued logic."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from biobank_agent.cohorts.predicates import All, AnyOf, Comparison, Not, Predicate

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


class Truth(NamedTuple):
    """Rows in neither mask are unknown."""

    true: Mask
    false: Mask

    @property
    def known(self) -> Mask:
        return self.true | self.false


def recorded(column: Column) -> Mask:
    return column.codes >= 0 if isinstance(column, Categories) else ~np.isnan(column)


def evaluate(predicate: Predicate, columns: Mapping[str, Column], size: int) -> Truth:
    """A field that `columns` lacks is missing for everyone."""
    match predicate:
        case All(all=parts):
            truths = (evaluate(part, columns, size) for part in parts)
            everyone = Truth(np.ones(size, bool), np.zeros(size, bool))
            return reduce(lambda a, b: Truth(a.true & b.true, a.false | b.false), truths, everyone)
        case AnyOf(any=parts):
            truths = (evaluate(part, columns, size) for part in parts)
            nobody = Truth(np.zeros(size, bool), np.ones(size, bool))
            return reduce(lambda a, b: Truth(a.true | b.true, a.false & b.false), truths, nobody)
        case Not(negated=part):
            true, false = evaluate(part, columns, size)
            return Truth(false, true)
        case Comparison():
            column = columns.get(predicate.field)
            known = np.zeros(size, bool) if column is None else recorded(column)
            if predicate.op == "missing":
                return Truth(~known, known)
            holds = known if column is None else _holds(predicate, column)
            return Truth(holds & known, ~holds & known)


_ORDERINGS = {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}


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
