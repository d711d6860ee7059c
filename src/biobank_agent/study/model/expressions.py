"""Arithmetic on fields, as a contract states it.

An *operand* is a number, a number field's name, null for a missing value, a level, a date, an *operation* on
other operands, or a choice between two. Dates are counted in days since 1970.
"""

from __future__ import annotations

import datetime
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field as Key
from pydantic import StrictFloat, StrictStr, model_validator

from biobank_agent.cohorts.predicates import Predicate
from biobank_agent.core.documents import Model
from biobank_agent.study.model.calendar import completed_years, middle_of_year, year_of

OperationName = Literal[
    "+", "-", "*", "/", "^", "pmin", "pmax", "log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "floor", "round",
    "year", "mid_year", "age",
]  # fmt: skip
_OF_TWO: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "pmin": np.minimum,
    "pmax": np.maximum,
    "age": completed_years,
}
_OF_A_DATE: dict[str, Callable[..., Any]] = {"year": year_of, "mid_year": middle_of_year}
_SKIPPING_MISSING: dict[str, Callable[..., Any]] = {"pmin": np.fmin, "pmax": np.fmax}


class Operation(Model):
    operation: OperationName
    of: list[Operand]
    skip_missing: bool = Key(False, description="For pmin and pmax: R's na.rm.")

    @model_validator(mode="after")
    def _has_its_operands(self) -> Self:
        needed = 2 if self.operation in _OF_TWO else 1
        if len(self.of) != needed or any(map(levels_of, self.of)):
            raise ValueError(f"'{self.operation}' takes {needed} number{'s' * (needed - 1)}")
        if self.skip_missing and self.operation not in _SKIPPING_MISSING:
            raise ValueError("only pmin and pmax can skip missing values")
        return self


class Level(Model):
    level: str


class Day(Model):
    date: datetime.date


class IfElse(Model):
    """Missing where `when` is unknown."""

    when: Predicate
    then: Operand
    otherwise: Operand

    @model_validator(mode="after")
    def _gives_one_kind(self) -> Self:
        if len({isinstance(result, Level) for result in results_of(self) if result is not None}) > 1:
            raise ValueError("a choice gives either numbers or levels")
        return self


Operand = StrictFloat | StrictStr | Operation | IfElse | Level | Day | None


def parts_of(operand: Operand) -> Iterator[Operand]:
    """Itself, and all that is inside it."""
    yield operand
    if isinstance(operand, Operation | IfElse):
        for each in operand.of if isinstance(operand, Operation) else (operand.then, operand.otherwise):
            yield from parts_of(each)


def results_of(operand: Operand) -> list[Operand]:
    """What it may come to, once every choice is made."""
    if isinstance(operand, IfElse):
        return results_of(operand.then) + results_of(operand.otherwise)
    return [operand]


def levels_of(operand: Operand) -> set[str]:
    return {result.level for result in results_of(operand) if isinstance(result, Level)}


def is_date(operand: Operand, fields: Mapping[str, Any]) -> bool:
    match operand:
        case str():
            return bool(fields[operand].is_date)
        case Operation(operation="+" | "-", of=operands):
            return sum(is_date(each, fields) for each in operands) == 1
        case Operation(operation="pmin" | "pmax", of=operands):
            return any(is_date(each, fields) for each in operands)
        case Operation(operation=operation):
            return operation == "mid_year"
        case IfElse(then=then, otherwise=otherwise):
            return is_date(then, fields) or is_date(otherwise, fields)
    return isinstance(operand, Day)


def operate(operation: str, values: Sequence[Any], skip_missing: bool = False) -> Any:
    if skip_missing:
        return _SKIPPING_MISSING[operation](*values)
    function = _OF_TWO.get(operation) or _OF_A_DATE.get(operation) or getattr(np, operation)
    with np.errstate(all="ignore"):
        result = function(*values)
    # NaN to the power of 0 would be 1.
    return np.where(np.isnan(sum(values)), np.nan, result)


class WeightedSum(NamedTuple):
    weights: dict[str, float]
    offset: float

    def times(self, factor: float) -> WeightedSum:
        return WeightedSum({name: factor * weight for name, weight in self.weights.items()}, factor * self.offset)


class Powers(NamedTuple):
    powers: dict[str, float]
    multiplier: float

    def to_the(self, power: float) -> Powers:
        powers = {name: power * each for name, each in self.powers.items()}
        return Powers(powers, float(operate("^", [self.multiplier, power])))


def as_sum(operand: Operand) -> WeightedSum | None:
    match operand:
        case float():
            return WeightedSum({}, operand)
        case str():
            return WeightedSum({operand: 1}, 0)
        case Operation(operation=operation, of=[first, second]):
            left, right = as_sum(first), as_sum(second)
            if left is None or right is None:
                return None
            if operation in ("+", "-"):
                right = right.times(1 if operation == "+" else -1)
                return WeightedSum(_added(left.weights, right.weights), left.offset + right.offset)
            if operation == "*" and not (left.weights and right.weights):
                return left.times(right.offset) if left.weights else right.times(left.offset)
            if operation == "/" and not right.weights and right.offset:
                return left.times(1 / right.offset)
    return None


def as_product(operand: Operand) -> Powers | None:
    match operand:
        case float():
            return Powers({}, operand)
        case str():
            return Powers({operand: 1}, 1)
        case Operation(operation="^", of=[base, float(power)]):
            found = as_product(base)
            return _if_finite(found.to_the(power)) if found else None
        case Operation(operation="*" | "/", of=[first, second]):
            left, right = as_product(first), as_product(second)
            if left and right:
                right = right.to_the(1 if operand.operation == "*" else -1)
                return _if_finite(Powers(_added(left.powers, right.powers), left.multiplier * right.multiplier))
    return None


def _if_finite(product: Powers) -> Powers | None:
    return product if np.isfinite([product.multiplier, *product.powers.values()]).all() else None


def _added(first: dict[str, float], second: dict[str, float]) -> dict[str, float]:
    return {name: first.get(name, 0) + second.get(name, 0) for name in first | second}
