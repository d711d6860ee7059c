"""The predicate language. A predicate is true, false or unknown for each person."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Discriminator, Field, StrictFloat, StrictStr, Tag, model_validator

from biobank_agent.cohorts.dates import DATE, date_of
from biobank_agent.core.documents import Model

Operator = Literal["eq", "ne", "in", "lt", "le", "gt", "ge", "missing"]
ORDERINGS = ("lt", "le", "gt", "ge")
OPERATIONS = {
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
    "eq": operator.eq,
    "ne": operator.ne,
}
Value = StrictFloat | StrictStr


class Comparison(Model):
    field: str
    op: Operator
    value: Annotated[Value | list[Value] | Literal[True] | None, Field(union_mode="left_to_right")] = None

    @model_validator(mode="after")
    def _value_fits_operator(self) -> Self:
        if self.op == "missing":
            if self.value is not None and self.value is not True:
                raise ValueError("'missing' takes no value; wrap it in 'not' to mean recorded")
        elif self.op == "in":
            if not isinstance(self.value, list) or not self.value:
                raise ValueError("'in' needs a list of values")
        elif not isinstance(self.value, float | str):
            raise ValueError(f"'{self.op}' needs one number or level as its value")
        elif self.op in ORDERINGS and isinstance(self.value, str):
            raise ValueError(f"'{self.op}' needs a number; for levels use 'eq', 'ne' or 'in'")
        return self

    @property
    def values(self) -> list[float | str]:
        if isinstance(self.value, list):
            return self.value
        return [self.value] if isinstance(self.value, float | str) else []


class NumberComparison(Comparison):
    """A method's own test of the numbers that it computes with. A result such as "<5" counts as its stand-in."""


class All(Model):
    all: list[Predicate]


class AnyOf(Model):
    any: list[Predicate] = Field(min_length=1)


class Not(Model):
    negated: Predicate = Field(alias="not")


def _kind(value: Any) -> str | None:
    if isinstance(value, BaseModel):
        return {All: "all", AnyOf: "any", Not: "not", Comparison: "field", NumberComparison: "field"}.get(type(value))
    return next((key for key in ("all", "any", "not", "field") if isinstance(value, dict) and key in value), None)


Predicate = Annotated[
    Annotated[All, Tag("all")]
    | Annotated[AnyOf, Tag("any")]
    | Annotated[Not, Tag("not")]
    | Annotated[Comparison, Tag("field")],
    Discriminator(
        _kind,
        custom_error_type="predicate",
        custom_error_message="a predicate is an object with 'all', 'any', 'not', or 'field' and 'op'",
    ),
]

EVERYONE = All(all=[])


def negate(predicate: Predicate) -> Predicate:
    return predicate.negated if isinstance(predicate, Not) else Not(negated=predicate)


def conjuncts(predicate: Predicate) -> list[Predicate]:
    if isinstance(predicate, All):
        return [part for each in predicate.all for part in conjuncts(each)]
    return [predicate]


def all_of(parts: Iterable[Predicate]) -> Predicate:
    flat = [inner for part in parts for inner in (part.all if isinstance(part, All) else [part])]
    distinct = list({repr(part): part for part in flat}.values())
    return distinct[0] if len(distinct) == 1 else All(all=distinct)


def renamed(predicate: Predicate, names: Mapping[str, str]) -> Predicate:
    match predicate:
        case All(all=parts):
            return All(all=[renamed(part, names) for part in parts])
        case AnyOf(any=parts):
            return AnyOf(any=[renamed(part, names) for part in parts])
        case Not(negated=part):
            return Not(negated=renamed(part, names))
    return predicate.model_copy(update={"field": names[predicate.field]})


def possibly(predicate: Predicate, unknown: bool = True) -> Predicate:
    """A predicate that is never unknown: where the given one is, it is `unknown` instead."""
    match predicate:
        case All(all=parts):
            return All(all=[possibly(part, unknown) for part in parts])
        case AnyOf(any=parts):
            return AnyOf(any=[possibly(part, unknown) for part in parts])
        case Not(negated=Comparison(field=field, op=op)) if op != "missing" and unknown:
            return AnyOf(any=[predicate, Comparison(field=field, op="missing")])
        case Not(negated=part):
            return Not(negated=possibly(part, not unknown))
    missing = Comparison(field=predicate.field, op="missing")
    if predicate.op == "missing":
        return predicate
    return AnyOf(any=[predicate, missing]) if unknown else All(all=[predicate, Not(negated=missing)])


def comparisons(predicate: Predicate) -> Iterator[Comparison]:
    match predicate:
        case All(all=parts) | AnyOf(any=parts):
            for part in parts:
                yield from comparisons(part)
        case Not(negated=part):
            yield from comparisons(part)
        case Comparison():
            yield predicate


def fields_of(predicate: Predicate) -> list[str]:
    return list(dict.fromkeys(comparison.field for comparison in comparisons(predicate)))


def rules_out(predicate: Predicate, field: str, level: str, wanted: bool = True) -> bool:
    """Whether nobody with this level can give the predicate the wanted truth, whatever their other values."""
    match predicate:
        case All(all=parts) | AnyOf(any=parts):
            one_is_enough = isinstance(predicate, All) == wanted
            return (any if one_is_enough else all)(rules_out(part, field, level, wanted) for part in parts)
        case Not(negated=part):
            return rules_out(part, field, level, not wanted)
    if predicate.field != field or predicate.op not in ("eq", "ne", "in"):
        return False
    return ((level in predicate.values) != (predicate.op == "ne")) != wanted


HAVING_ANY = "having any "
"""Opens the label of a field that says whether a person has certain records."""
_DATE_WORDS = {"lt": "is before", "le": "is on or before", "gt": "is after", "ge": "is on or after"}
_OPERATOR_WORDS = {
    "eq": "is",
    "ne": "is not",
    "in": "is",
    "lt": "is below",
    "le": "is at most",
    "gt": "is above",
    "ge": "is at least",
    "missing": "is not recorded",
}


def in_words(
    predicate: Predicate, labels: Mapping[str, str] | None = None, units: Mapping[str, str] | None = None
) -> str:
    labels, units = labels or {}, units or {}

    def words(part: Predicate, nested: bool) -> str:
        match part:
            case All(all=[]):
                return "everyone"
            case All(all=[only]) | AnyOf(any=[only]):
                return words(only, nested)
            case All(all=parts) | AnyOf(any=parts):
                joined = (" and " if isinstance(part, All) else " or ").join(words(each, True) for each in parts)
                return f"({joined})" if nested else joined
            case Not(negated=Comparison(op="missing", field=field)):
                return f"{labels.get(field, field)} is recorded"
            case Not(negated=Comparison(op="eq", value="TRUE") as test):
                return words(test.model_copy(update={"value": "FALSE"}), nested)
            case Not(negated=inner):
                return f"not ({words(inner, False)})"
            case _:
                return _comparison_words(part, labels.get(part.field, part.field), units.get(part.field, ""))

    return words(predicate, False)


def _comparison_words(test: Comparison, label: str, unit: str) -> str:
    if unit == DATE and test.values:
        dates = " or ".join(str(date_of(float(day))) for day in test.values)
        return f"{label} {_DATE_WORDS.get(test.op, _OPERATOR_WORDS[test.op])} {dates}"
    if label.startswith(HAVING_ANY) and test.op == "eq":
        return f"there are {'' if test.value == 'TRUE' else 'no '}{label.removeprefix(HAVING_ANY)}"
    values = " or ".join(value if isinstance(value, str) else f"{value:.12g}" for value in test.values)
    return " ".join(filter(None, [label, _OPERATOR_WORDS[test.op], values, unit if values else ""]))


def holds(predicate: Predicate, value: float | str) -> bool:
    """Of a predicate on one variable, whether a recorded value meets it."""
    match predicate:
        case All(all=parts) | AnyOf(any=parts):
            return (all if isinstance(predicate, All) else any)(holds(part, value) for part in parts)
        case Not(negated=part):
            return not holds(part, value)
    if predicate.op in ("eq", "in", "ne", "missing"):
        return (value in predicate.values) != (predicate.op == "ne")
    return bool(OPERATIONS[predicate.op](value, predicate.values[0]))
