"""Limits on a number, such as "between 7 and 10 %" or "18 years or older"."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple, cast

from biobank_agent.cohorts.concepts import Concept
from biobank_agent.cohorts.lexicon import Phrases, any_of, longest
from biobank_agent.cohorts.predicates import All, AnyOf, Comparison, Operator, Predicate
from biobank_agent.cohorts.tables import items, read_table
from biobank_agent.cohorts.units import conversion, unit_named
from biobank_agent.cohorts.words import Token, tokens_of, words_of

TIMES_NORMAL = "x ULN"
MIRRORED: dict[Operator, Operator] = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_LONGEST_UNIT = 10
SPELLED = {word: n for n, word in enumerate(words_of("zero one two three four five six seven eight nine ten"))}
SPELLED |= {"twice": 2, "eleven": 11, "twelve": 12, "fifteen": 15, "eighteen": 18}
_OF_AGE = any_of(("old", "olds", "of age", "in age", "of life"))
_UPPER_LIMITS = (
    "uln;iuln;unl;upper limit of normal;upper limit normal;upper normal limit;normal upper limit;upper limit of the "
    "normal;upper limit of normal range;upper limit of the normal range;upper limit of normal value;upper limit of "
    "institutional normal;upper limit of the reference range;upper reference limit;upper normal value"
).split(";")
_NORMAL = any_of(
    [
        f"{times} {whose} {limit}"
        for times in ("", "x", "*", "times", "time", "fold", "times of", "x of")
        for whose in ("", "the", "institutional", "the institutional", "the institution's", "the laboratory", "local")
        for limit in _UPPER_LIMITS
    ]
    + ["xuln", "x normal", "times normal", "times the normal", "times the upper limit", "x upper limit"]
)
_NORMAL_AGAIN = any_of(f"({limit})" for limit in _UPPER_LIMITS)
_RANGE_OPENERS = Phrases(
    (words_of(f"{start} {rest}"), "between" in f"{start} {rest}")
    for starts, rests in (
        (("between", "from"), ("", "age", "the age", "age of", "the age of")),
        (("range", "ranging", "in the range", "within the range"), ("of", "from", "between", "")),
        (("age range", "in the age range", "within the age range", "age group"), ("of", "from", "between", "")),
    )
    for start in starts
    for rest in rests
)
"""Whether "and" can join the two ends."""
_INCLUSIVE = Phrases(
    (words_of(frame.format(word)), word != "exclusive")
    for frame in ("{}", ", {}", "({})")
    for word in "inclusive;inclusively;included;both inclusive;both included;inclusive of limits;exclusive".split(";")
)
_STRICT: dict[Operator, Operator] = {"ge": "gt", "le": "lt"}


@cache
def operators(place: str) -> Phrases[Operator]:
    rows = (row for row in read_table("bounds") if row["place"] == place)
    return Phrases((words_of(each), cast(Operator, row["operator"])) for row in rows for each in items(row["phrases"]))


@cache
def _openers() -> frozenset[str]:
    """The words, other than numbers, with which a bound can start."""
    return frozenset([*SPELLED, "their", *(words[0] for words in (*operators("before"), *_RANGE_OPENERS))])


class Limit(NamedTuple):
    op: Operator
    value: float
    unit: str | None


@dataclass(frozen=True)
class Bound:
    limits: tuple[Limit, ...]
    end: int
    either: bool = False
    """One limit is enough: "below 3 or above 5"."""
    bare: bool = False
    """Only a number, with no word of comparison."""

    @property
    def unit(self) -> str | None:
        return next((limit.unit for limit in reversed(self.limits) if limit.unit), None)


class Text:
    def __init__(self, text: str, tokens: Sequence[Token] | None = None) -> None:
        self.text = text
        self.tokens = tokens_of(text) if tokens is None else tokens
        self.words = [token.word for token in self.tokens]

    def word(self, at: int) -> str:
        return self.words[at] if 0 <= at < len(self.words) else ""

    def written(self, start: int, end: int) -> str:
        return self.text[self.tokens[start].start : self.tokens[end - 1].end]

    def last_amount(self) -> int:
        """No amount lies beyond this position."""
        for at in reversed(range(len(self.words))):
            if self.tokens[at].number is not None or self.words[at] in SPELLED or self.words[at] in ("uln", "normal"):
                return at
        return -1

    def amount(self, at: int) -> tuple[float, str | None, int] | None:
        """A number, its unit if one follows, and where they end."""
        if normal := self._past_normal(at + (self.word(at) == "the")):
            return 1, TIMES_NORMAL, normal
        value = self.tokens[at].number if at < len(self.tokens) else None
        value = SPELLED.get(self.word(at)) if value is None else value
        if value is None:
            return None
        if self._decimal_comma(at):
            value, at = float(f"{self.word(at)}.{self.word(at + 2)}"), at + 2
        if normal := self._past_normal(at + 1):
            return value, TIMES_NORMAL, normal
        for end in range(min(len(self.words), at + 1 + _LONGEST_UNIT), at + 1, -1):
            written = self.written(at + 1, end)
            if written[0] != "(" and written[-1] not in "()" and written != "in" and (unit := unit_named(written)):
                age = longest(_OF_AGE, self.words, end)
                return value, unit, age[1] if age else end
        return value, None, at + 1

    def _past_normal(self, at: int) -> int | None:
        found = longest(_NORMAL, self.words, at)
        return found and (longest(_NORMAL_AGAIN, self.words, found[1]) or found)[1]

    def _decimal_comma(self, at: int) -> bool:
        """As in "< 1,5" and "18,5", but not the list "0,1,2"."""
        if self.word(at + 1) != "," or at + 2 >= len(self.words):
            return False
        whole, part = self.word(at), self.word(at + 2)
        if not (whole.isdecimal() and part.isdecimal() and len(part) < 3 and " " not in self.written(at, at + 3)):
            return False
        listed = self.word(at - 1) == "," or (self.word(at + 3) in (",", "or") and self.word(at + 4).isdecimal())
        return not listed and (int(whole) > 4 or self.word(at - 1) in ("<", "<=", ">", ">=", "than"))

    def may_open_bound(self, at: int) -> bool:
        if at >= len(self.words):
            return False
        if self.words[at] in ("the", "in", "within"):
            return not {"age", "range"}.isdisjoint(self.words[at + 1 : at + 3])
        return self.tokens[at].number is not None or self.words[at] in _openers()

    def bound(self, at: int) -> Bound | None:
        if not self.may_open_bound(at):
            return None
        bound = self._range(at) or self._one_sided(at)
        if bound is None:
            return None
        if self.word(bound.end) == "(" and (again := self._range(bound.end + 1) or self._one_sided(bound.end + 1)):
            # The same limit in another unit, as in "7 % (53 mmol/mol)".
            restated = again.unit and bound.unit and again.unit != bound.unit != TIMES_NORMAL != again.unit
            if restated and self.word(again.end) == ")":
                bound = replace(bound, end=again.end + 1)
        joint = self.word(bound.end)
        if len(bound.limits) == 1 and joint in ("and", "but", "or", "to", ","):
            other = self._one_sided(bound.end + 1)
            if other and (both := _two_sided(bound.limits[0], other.limits[0], joint)):
                bound = Bound(both, other.end, either=joint == "or")
        if bound.bare and bound.unit is None and (listed := self._listed(bound)):
            return listed
        closing = longest(_INCLUSIVE, self.words, bound.end)
        agrees = closing and closing[0] and all(limit.op in _STRICT for limit in bound.limits)
        return replace(bound, end=closing[1]) if closing and agrees else bound

    def _range(self, at: int) -> Bound | None:
        decade = self.tokens[at + 1].number if self.words[at : at + 3 : 2] == ["their", "s"] else None
        if decade and decade % 10 == 0:
            return Bound((Limit("ge", decade, "year"), Limit("lt", decade + 10, "year")), at + 3)
        between, start = longest(_RANGE_OPENERS, self.words, at) or (False, at)
        low = self._range_end("ge", start)
        if low and self.word(low[1]) == "-" and self.word(low[1] + 1) in ("and", "to"):
            low = low[0], low[1] + 1  # "18- to 65-year-olds"
        if low and self.word(low[1]) in ("-", "to", "through", "~", "and" if between else "to"):
            high = self._range_end("le", low[1] + 1)
            if high and (low[0].value < high[0].value or low[0].unit not in (None, high[0].unit)):
                return Bound((low[0], high[0]), high[1])
        if low and self.word(low[1]).startswith("-") and (top := self.amount(low[1])) and low[0].value < -top[0]:
            return Bound((low[0], Limit("le", -top[0], top[1])), top[2])  # "18 -65"
        if between and (first := self._one_sided(start)) and self.word(first.end) == "and":
            second = self._one_sided(first.end + 1)
            if second and (both := _two_sided(first.limits[0], second.limits[0], "to")):
                return Bound(both, second.end)
        return None

    def _range_end(self, op: Operator, at: int) -> tuple[Limit, int] | None:
        amount = self.amount(at)
        if amount is None:
            return None
        included, end = longest(_INCLUSIVE, self.words, amount[2]) or (True, amount[2])
        return Limit(op if included else _STRICT[op], *amount[:2]), end

    def _one_sided(self, at: int) -> Bound | None:
        op, start = longest(operators("before"), self.words, at) or (None, at)
        if self.words[start : start + 3] == ["the", "age", "of"]:
            start += 3
        elif op and self.word(start) == "age" and self.word(start + 1) == "of":
            start += 2
        elif op and self.word(start) == "age":
            start += 1
        amount = self.amount(start)
        if amount is None or (op is None and amount[1] == TIMES_NORMAL):
            return None
        value, unit, end = amount
        after = longest(operators("after"), self.words, end)
        if after and (op not in (None, after[0]) or self.word(after[1]) == "than" or self.amount(after[1])):
            after = None
        if after:
            op, end = after
            if unit is None and (unit := unit_named(self.word(end)) if len(self.word(end)) > 2 else None):
                end += 1
            end = (longest(_OF_AGE, self.words, end) or (True, end))[1]
        return Bound((Limit(op or "eq", value, unit),), end, bare=op is None)

    def _listed(self, first: Bound) -> Bound | None:
        """As in "0, 1 or 2"."""
        limits, end = list(first.limits), first.end
        while self.word(end) in (",", "or", "/") and len(limits) < 12:
            more = self._one_sided(end + 1 + (self.words[end : end + 2] == [",", "or"]))
            if more is None or not more.bare or more.unit:
                break
            limits, end = [*limits, *more.limits], more.end
        listed = len(limits) > 1 and {"or", "/"} & set(self.words[first.end : end])
        return Bound(tuple(limits), end, either=True, bare=True) if listed else None


def _two_sided(first: Limit, second: Limit, joint: str) -> tuple[Limit, Limit] | None:
    if first.op == "eq" and joint == "to":
        first = first._replace(op="ge")
    if second.op == "eq" and joint == "to":
        second = second._replace(op="le")
    if {first.op[0], second.op[0]} != {"g", "l"}:
        return None
    floor, ceiling = (first, second) if first.op[0] == "g" else (second, first)
    return (first, second) if (floor.value > ceiling.value if joint == "or" else floor.value < ceiling.value) else None


def likely_unit(concept: Concept, value: float) -> str | None:
    """The usual unit in which a limit written without one is nearest to typical values."""
    if not (concept.unit and concept.typical and concept.other_units) or value <= 0:
        return concept.unit
    low, high = concept.typical

    def distance(unit: str) -> float:
        change = conversion(unit, concept.unit or "", concept.name)
        size = max(change.apply(value), 1e-9) if change else math.inf
        return max(0, math.log(low / size) if size < low else math.log(size / high))

    # Limits often lie a little outside typical values: "haemoglobin < 7" is in g/dL, though 7 mmol/L is typical.
    if distance(concept.unit) < math.log(1.75):
        return concept.unit
    return min((concept.unit, *concept.other_units), key=distance)


def bounded(concept: Concept, bound: Bound, unwritten: str | None) -> Predicate | None:
    """The bound as a predicate in the concept's unit; None if a unit does not convert to it."""
    parts: list[Predicate] = []
    for op, value, unit in bound.limits:
        unit = unit or bound.unit or unwritten
        if unit and unit != concept.unit:
            change = conversion(unit, concept.unit, concept.name) if concept.unit else None
            if change is None:
                return None
            value = change.apply(value)
        parts.append(Comparison(field=concept.name, op=op, value=float(value)))
    if len(parts) == 1:
        return parts[0]
    if bound.bare:
        return Comparison(field=concept.name, op="in", value=[float(limit.value) for limit in bound.limits])
    return AnyOf(any=parts) if bound.either else All(all=parts)
