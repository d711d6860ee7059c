"""Cohorts as a script makes them: divided by levels, and named after their definitions."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

from biobank_agent.cohorts.dates import date_of
from biobank_agent.cohorts.predicates import (
    All,
    AnyOf,
    Comparison,
    Not,
    Predicate,
    all_of,
    conjuncts,
    fields_of,
    holds,
    negate,
)
from biobank_agent.study.model.fields import LOGICAL_LEVELS, Cases, Cut, Field, FromRecords, Recode

_LONGEST_NAME = 120
_OPERATOR_NAMES = {"lt": "under", "le": "up_to", "gt": "over", "ge": "from", "ne": "not", "missing": "missing"}
_NAMED_BY_LEVEL = ("female", "male", "premenopausal", "postmenopausal")


def logical_field(condition: Predicate) -> Field:
    when = dict(zip(LOGICAL_LEVELS, [negate(condition), condition], strict=True))
    return Field(type="category", levels=LOGICAL_LEVELS, derive=Cases(when=when))


def condition_of(field: Field) -> Predicate | None:
    """For a field of two levels that a condition tells apart: what is true at the second."""
    if isinstance(field.derive, Cases) and len(field.levels) == 2:
        first, second = (field.derive.when[level] for level in field.levels)
        if first == negate(second):
            return second
    return None


def is_logical(field: Field) -> bool:
    return field.levels == LOGICAL_LEVELS and condition_of(field) is not None


def is_true_or_false(field: Field) -> bool:
    """A logical, or whether a person has certain records."""
    return is_logical(field) or (isinstance(field.derive, FromRecords) and field.derive.take == "has")


def divided(people: Predicate, by: Sequence[str], fields: Mapping[str, Field]) -> list[Predicate]:
    """One cohort for each combination of levels that these people can have."""
    cohorts = [people]
    for name in by:
        levels = [Comparison(field=name, op="eq", value=level) for level in fields[name].levels]
        crossed = (all_of([cohort, level]) for cohort in cohorts for level in levels)
        cohorts = [cohort for cohort in crossed if not contradicts_itself(_with_sources(cohort, fields))]
    return cohorts


def _with_sources(cohort: Predicate, fields: Mapping[str, Field]) -> Predicate:
    """With what each level of a factor() or cut() says of the variable that it is made from."""
    parts = conjuncts(cohort)
    for part in parts:  # a factor may be made from another, so the list grows
        if not (isinstance(part, Comparison) and part.op == "eq"):
            continue
        match fields[part.field].derive:
            case Cut() as cut:
                parts += conjuncts(cut.conditions()[fields[part.field].levels.index(str(part.value))])
            case Recode(field=source, values=values):
                old = [it if fields[source].levels else float(it) for it in values if values[it] == part.value]
                if len(old) == 1:
                    parts.append(Comparison(field=source, op="eq", value=old[0]))
    return all_of(parts)


def contradicts_itself(predicate: Predicate) -> bool:
    """Whether what it demands of some one variable leaves no value."""
    about: dict[str, list[tuple[Predicate, Comparison]]] = {}
    for part in conjuncts(predicate):
        test = part.negated if isinstance(part, Not) else part
        if isinstance(test, Comparison) and test.op != "missing":
            about.setdefault(test.field, []).append((part, test))
    for demands in about.values():
        values: list[float | str] = [value for _, test in demands for value in test.values]
        numbers = sorted(value for value in values if not isinstance(value, str))
        between = [(low + high) / 2 for low, high in pairwise(numbers)]
        others: list[float | str] = [-1e308, *between, 1e308] if numbers else [""]
        if not any(all(holds(part, value) for part, _ in demands) for value in [*values, *others]):
            return True
    return False


def cohort_name(predicate: Predicate, fields: Mapping[str, Field]) -> str:
    name, parts = _name(predicate, fields), conjuncts(predicate)
    on_dates = [at for at, part in enumerate(parts) if any(_is_dated(it, fields) for it in fields_of(part))]
    if on_dates[1:] and any(it.endswith(")") for at in on_dates for it in fields_of(parts[at])):
        # Rules of entry make no readable name, and what follows them tells the groups apart.
        name = "_".join(["eligible", *(_name(part, fields) for part in parts[on_dates[-1] + 1 :])])
    if len(name) <= _LONGEST_NAME:
        return name
    # The end tells the groups of one analysis apart.
    return f"{name[: _LONGEST_NAME // 2]}…{name[-_LONGEST_NAME // 2 :]}"


def _is_dated(name: str, fields: Mapping[str, Field]) -> bool:
    """Whether it is a date, or is read from records or dates and has no name of its own."""
    derive = fields[name].derive
    if fields[name].is_date:
        return True
    if not (derive and name.endswith(")")):
        return False
    return isinstance(derive, FromRecords) or any(_is_dated(it, fields) for it in derive.inputs())


def free_name(name: str, taken: Iterable[str]) -> str:
    taken = set(taken)
    candidates = (name if number == 1 else f"{name}_{number}" for number in range(1, len(taken) + 2))
    return next(candidate for candidate in candidates if candidate not in taken)


def _name(predicate: Predicate, fields: Mapping[str, Field]) -> str:
    match predicate:
        case All(all=parts):
            # Among those in stage I or II, a group of stage I needs no mention of both.
            exact = {part.field for part in parts if isinstance(part, Comparison) and part.op == "eq"}
            vague = [it for it in parts if isinstance(it, Comparison) and it.op != "eq" and it.field in exact]
            return "_".join(_name(part, fields) for part in parts if part not in vague) or "all"
        case AnyOf(any=parts):
            return "_or_".join(_name(part, fields) for part in parts)
        case Not(negated=part):
            return f"not_{_name(part, fields)}"
    field, name = fields[predicate.field], _slug(predicate.field)
    values = "_or_".join(_value_name(value, field) for value in predicate.values)
    if predicate.op == "eq" and predicate.value in ("yes", "TRUE", "no", "FALSE"):
        is_met, condition = predicate.value in ("yes", "TRUE"), condition_of(field)
        if condition and "(" in predicate.field:  # it has no name of its own
            return _name(condition if is_met else negate(condition), fields)
        if is_met:
            return name
        return f"non_{name}" if field.derive else f"no_{name}"
    if predicate.op == "eq" and values in _NAMED_BY_LEVEL:
        return values
    return "_".join(filter(None, [name, _OPERATOR_NAMES.get(predicate.op), values]))


def _value_name(value: str | float, field: Field) -> str:
    if isinstance(value, str):
        return _slug(value)
    return str(date_of(value)) if field.is_date else f"{value:.12g}"


def _slug(text: str) -> str:
    """Signs stay, since "ER+" is not "ER-", nor "<5" ">5"."""
    return re.sub(r"[^\w.+\-<>≤≥]+", "_", text.casefold()).strip("_") or "other"
