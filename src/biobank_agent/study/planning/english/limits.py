"""Numbers in a question: "over 50", "40-49", "2 mm or less", "5 years"; and what they say of a variable."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

from biobank_agent.cohorts.bounds import SPELLED
from biobank_agent.cohorts.predicates import OPERATIONS
from biobank_agent.cohorts.tables import items, read_table
from biobank_agent.cohorts.units import conversion, unit_named
from biobank_agent.cohorts.words import Token, Words, tokens_of, words_of
from biobank_agent.study.language.field_writer import SIGNS
from biobank_agent.study.language.nodes import Binary, Node, constant, joined
from biobank_agent.study.planning.columns.matching import is_numeral
from biobank_agent.study.planning.english.lexicon import Entry
from biobank_agent.study.planning.english.wording import comparatives, word_list

_ROMAN = {"i": 1, "ii": 2, "iii": 3, "iv": 4, "v": 5}
_NUMBERS = SPELLED | {"once": 1, "twenty": 20, "thirty": 30, "forty": 40, "fifty": 50, "sixty": 60, "seventy": 70}
_NUMBERS |= {"eighty": 80, "ninety": 90}


@dataclass(frozen=True)
class Limit:
    start: int
    end: int
    bounds: tuple[tuple[str, float], ...]
    """Each is an operator, such as ge, and a number. A bare number has eq."""
    unit: str | None = None
    measure: str = ""
    """What its own words say is measured, as in "older than"."""

    @property
    def is_bare(self) -> bool:
        return self.bounds[0][0] == "eq"

    @property
    def value(self) -> float:
        return self.bounds[0][1]


@cache
def _operators(place: str) -> dict[Words, str]:
    rows = (row for row in read_table("bounds") if row["place"] == place)
    found = {words_of(phrase): row["operator"] for row in rows for phrase in items(row["phrases"])}
    for word, (sign, _) in comparatives().items():
        if sign and place == "before":
            found.setdefault((word, "than"), sign)
        elif sign:
            found |= {(joint, word): sign[0] + "e" for joint in ("or", "and")}
    if place == "before":
        found |= {("before",): "lt", ("after",): "gt", ("since",): "ge", ("within",): "le"}
    return found


def limits_in(text: str, tokens: Sequence[Token]) -> Iterator[Limit]:
    """Every way to read each number, with more or fewer of the words around it."""
    words = tuple(token.word for token in tokens)
    for at, token in enumerate(tokens):
        is_one = token.word in ("first", "a") and " ".join(words[at + 1 : at + 2]) in ("day", "week", "month", "year")
        if (value := 1 if is_one and words[at - 1] != "per" else _number(token)) is None:
            continue
        cores = [Limit(at, at + 1, (("eq", value),))]
        if words[at - 1 : at] in (("day",), ("week",), ("month",), ("year",)) and not is_one:
            yield Limit(at - 1, at + 1, (("eq", value),), unit_named(words[at - 1]))
        if words[at + 1 : at + 2] == ("s",) and words[at - 1 : at] == ("their",):
            yield Limit(at - 1, at + 2, (("ge", value), ("lt", value + 10)), measure="age")
        for core in _with_units(text, tokens, cores[0]):
            is_between = words[at - 1 : at] == ("between",)
            joint, high = (*words, "")[core.end], _number(tokens[core.end + 1]) if tokens[core.end + 1 :] else None
            if (
                high is not None
                and high > value
                and (joint in ("-", "to", "through") or (is_between and joint == "and"))
            ):
                start = at - (words[at - 1 : at] in (("between",), ("from",)))
                cores.append(Limit(start, core.end + 2, (("ge", value), ("le", high)), core.unit))
        for core in cores:
            for limit in _with_units(text, tokens, core):
                for bounded in _with_operators(words, limit):
                    yield from _with_units(text, tokens, bounded)


def _number(token: Token) -> float | None:
    return token.number if token.number is not None else _NUMBERS.get(token.word, _ROMAN.get(token.word))


def _with_units(text: str, tokens: Sequence[Token], limit: Limit) -> Iterator[Limit]:
    yield limit
    for end in range(limit.end + 1, min(limit.end + 6, len(tokens)) + 1):
        *written, last = (token.word for token in tokens[limit.end : end])
        unit = unit_named(text[tokens[limit.end].start : tokens[end - 1].end])
        if unit and limit.unit in (None, unit) and (written or last not in ("in", "s")) and last not in "().":
            yield replace(limit, end=end, unit=unit)
        if " ".join([*written, last]) in word_list("of_age"):
            yield replace(limit, end=end, measure="age")


def _with_operators(words: Words, limit: Limit) -> Iterator[Limit]:
    yield limit
    for size in range(1, 7) if limit.is_bare else ():
        before, after = words[max(0, limit.start - size) : limit.start], words[limit.end : limit.end + size]
        for phrase, place in ((before, "before"), (after, "after")):
            if len(phrase) == size and (operator := _operators(place).get(phrase)):
                measures = (comparatives()[word][1] for word in phrase if word in comparatives())
                measure = "age" if "age" in phrase else next(measures, "") or limit.measure
                wider = {"start": limit.start - size} if place == "before" else {"end": limit.end + size}
                yield replace(limit, bounds=((operator, limit.value),), measure=measure, **wider)  # type: ignore[arg-type]


def bounds_on(entry: Entry, limit: Limit) -> list[tuple[str, float]] | None:
    """In the variable's own unit. None if the units do not agree."""
    bounds = list(limit.bounds)
    high = bounds[-1][1]
    if entry.is_one_of("age") and len(bounds) == 2 and bounds[1][0] == "le" and high % 5 == 4:
        bounds[1] = ("lt", high + 1)  # People are 49 until they turn 50.
    unit = limit.unit or ("year" if entry.name == "age" else None)
    if not (unit and entry.unit):
        return bounds if not limit.unit or is_plausible(entry, limit) else None
    change = conversion(unit, entry.unit, entry.name)
    return [(operator, change.apply(value)) for operator, value in bounds] if change else None


def is_plausible(entry: Entry, limit: Limit) -> bool:
    """Whether the limit is anywhere near the values that the sites hold."""
    for column in entry.columns.values():
        if not column.quartiles:
            return True
        unit = unit_named(column.unit or "") or entry.unit
        change = conversion(limit.unit, unit, entry.name) if limit.unit and unit else None
        value = change.apply(limit.bounds[-1][1]) if change else limit.bounds[-1][1]
        low, _, high = column.quartiles
        if min(low / 8, low * 8, 0 if not limit.unit else low) <= value <= max(10, high * 10):
            return True
    return not entry.columns


def condition_on(entry: Entry, bounds: list[tuple[str, float]]) -> Node:
    return joined("&", (Binary(SIGNS[operator], entry.node, constant(value)) for operator, value in bounds))


def levels_within(entry: Entry, limit: Limit) -> tuple[str, ...]:
    """Of levels that are numbers or bands of them, or else have numbers for codes. None may straddle the limit."""
    bands = {level: band for level in entry.levels if (band := _band(level))}
    if len(bands) < max(2, len(entry.levels) - 1):
        meanings = (pair for column in entry.columns.values() for pair in column.meanings.items())
        bands = {level: (float(code),) * 2 for code, level in meanings if is_numeral(code) and level in entry.levels}
        if limit.unit or len(bands) < 3:
            return ()
    within = []
    for level, (low, high) in bands.items():
        # "Over 60" takes in the band that starts at 60.
        inner = (low + 1e-9, high - 1e-9) if high > low else (low, high)
        meets = [all(OPERATIONS[op](end, value) for op, value in limit.bounds) for end in inner]
        if meets[0] != meets[1]:
            return ()
        if meets[0]:
            within.append(level)
    return tuple(within) if len(within) < len(bands) else ()


def _band(level: str) -> tuple[float, float] | None:
    text = re.sub(r"^\d+[_:]\s*(?=\D)", "", level)
    found = sorted(limits_in(text, tokens_of(text)), key=lambda limit: limit.start - limit.end)
    if not found:
        return None
    lows = [value for operator, value in found[0].bounds if operator in ("eq", "ge", "gt")]
    highs = [value for operator, value in found[0].bounds if operator in ("eq", "le", "lt")]
    return max(lows, default=-1e12), min(highs, default=1e12)
