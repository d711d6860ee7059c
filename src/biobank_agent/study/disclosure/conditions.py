"""What follows from the wording of predicates, whatever the data."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

from biobank_agent.cohorts.evaluation import UNNAMED
from biobank_agent.cohorts.predicates import (
    All,
    AnyOf,
    Comparison,
    Not,
    NumberComparison,
    Predicate,
    holds,
    negate,
    possibly,
)

_OPPOSITES = {"lt": "ge", "ge": "lt", "le": "gt", "gt": "le", "in": "not in", "not in": "in"}


@dataclass(frozen=True)
class Requirement:
    """One of the conditions that a predicate joins with "and"."""

    predicate: Predicate
    spelling: str
    """The same however the condition is worded, ordered or nested, and whatever its fields are called."""
    implies: str | None = None
    """The spelling of "its field is recorded", which a comparison makes needless."""
    alternatives: frozenset[str] = frozenset()
    """For an "or": the spellings of its parts, any of which makes it needless."""


@dataclass(frozen=True)
class Speller:
    identity_of: Callable[[str], str]
    """What stands for a field in a spelling."""
    levels_of: Callable[[str], Sequence[str]]
    without_numbers: Collection[str] = ()
    """The fields in which a recorded value may have no number."""

    def requirements(self, predicate: Predicate) -> list[Requirement]:
        return self._requirements(_negations_inward(predicate))

    def spelling(self, predicate: Predicate) -> str:
        return joint_spelling(self.requirements(predicate))

    def _requirements(self, predicate: Predicate) -> list[Requirement]:
        match predicate:
            case All(all=parts):
                return [requirement for part in parts for requirement in self._requirements(part)]
            case AnyOf(any=[only]):
                return self._requirements(only)
            case AnyOf(any=parts):
                alternatives = frozenset(joint_spelling(self._requirements(part)) for part in parts)
                return [Requirement(predicate, f"({' | '.join(sorted(alternatives))})", alternatives=alternatives)]
            case Not(negated=Comparison() as test):
                return [self._comparison(predicate, test, negated=True)]
        assert isinstance(predicate, Comparison)
        return [self._comparison(predicate, predicate, negated=False)]

    def _comparison(self, predicate: Predicate, test: Comparison, negated: bool) -> Requirement:
        field = self.identity_of(test.field)
        is_of_numbers = isinstance(test, NumberComparison)
        if is_of_numbers and test.field in self.without_numbers:
            field += " as a number"
        recorded = f"{field} recorded"
        if test.op == "missing":
            return Requirement(predicate, recorded if negated else f"{field} missing")
        operator: str = {"eq": "in", "ne": "not in"}.get(test.op, test.op)
        if negated:
            operator = _OPPOSITES[operator]
        if is_of_numbers:  # a limit's stand-in may answer where the limit does not
            field += " by number"
        values = set(test.values)
        levels = self.levels_of(test.field)
        if levels and operator == "not in":
            operator, values = "in", {level for level in (*levels, UNNAMED) if level not in values}
        return Requirement(predicate, f"{field} {operator} {sorted(map(repr, values))}", implies=recorded)


def joint_spelling(requirements: Sequence[Requirement]) -> str:
    stated = {requirement.spelling for requirement in requirements}
    implied = {requirement.implies for requirement in requirements}
    needed = {it.spelling for it in requirements if it.spelling not in implied and not it.alternatives & stated}
    return " & ".join(sorted(needed))


def contains(outer: Predicate, inner: Predicate) -> bool:
    """Whether all who meet `inner` meet `outer`. False where that is not plain to see."""
    if isinstance(outer, All):
        return all(contains(part, inner) for part in outer.all)
    if outer == inner or (isinstance(inner, All) and any(contains(outer, part) for part in inner.all)):
        return True
    return exclusive(inner, negate(possibly(outer, unknown=False)))


def exclusive(first: Predicate, second: Predicate) -> bool:
    """Whether nobody can meet both. False where that is not plain to see."""
    seen: dict[tuple[int, int], bool] = {}

    def apart(a: Predicate, b: Predicate) -> bool:
        if (key := (id(a), id(b))) not in seen:
            if isinstance(a, AnyOf) or isinstance(b, AnyOf):
                either, other = (a, b) if isinstance(a, AnyOf) else (b, a)
                assert isinstance(either, AnyOf)
                seen[key] = all(apart(part, other) for part in either.any)
            elif isinstance(a, All) or isinstance(b, All):
                pairs = ((a, b), (b, a))
                seen[key] = any(apart(part, other) for one, other in pairs if isinstance(one, All) for part in one.all)
            else:
                seen[key] = _contradict(a, b)
        return seen[key]

    return apart(_negations_inward(first), _negations_inward(second))


def _negations_inward(predicate: Predicate) -> Predicate:
    match predicate:
        case All(all=parts):
            return All.model_construct(all=list(map(_negations_inward, parts)))
        case AnyOf(any=parts):
            return AnyOf.model_construct(any=list(map(_negations_inward, parts)))
        case Not(negated=All(all=parts)):
            return _negations_inward(AnyOf.model_construct(any=list(map(negate, parts))))
        case Not(negated=AnyOf(any=parts)):
            return _negations_inward(All.model_construct(all=list(map(negate, parts))))
        case Not(negated=Not(negated=part)):
            return _negations_inward(part)
    return predicate


def _contradict(*pair: Predicate) -> bool:
    """Two comparisons, perhaps negated, are tried on every kind of value that they can tell apart."""
    first, second = tests = [one.negated if isinstance(one, Not) else one for one in pair]
    assert isinstance(first, Comparison) and isinstance(second, Comparison)
    if first.field != second.field:
        return False
    named = {*first.values, *second.values}
    numbers = sorted(value for value in named if not isinstance(value, str))
    others = [-1e308, *((low + high) / 2 for low, high in pairwise(numbers)), 1e308]
    wanted = [test is one for test, one in zip(tests, pair, strict=True)]
    return not any([_truth(first, value), _truth(second, value)] == wanted for value in [None, *named, *others])


def _truth(test: Comparison, value: float | str | None) -> bool | None:
    if test.op == "missing":
        return value is None
    return None if value is None else holds(test, value)
