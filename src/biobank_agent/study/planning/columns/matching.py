"""Which of the vocabulary's concepts a column holds, by its names, description and codes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache

from biobank_agent.cohorts.concepts import YES_NO, Concept, concepts_called
from biobank_agent.cohorts.lexicon import LONGEST_PHRASE
from biobank_agent.cohorts.tables import items
from biobank_agent.cohorts.units import conversion, is_duration, unit_named
from biobank_agent.cohorts.vocabulary import level_of, means_missing
from biobank_agent.cohorts.words import Words, name_words, plain
from biobank_agent.study.model.fields import Lookup
from biobank_agent.study.model.profile import ColumnProfile
from biobank_agent.study.planning.findings import read_table

_BRACKETED = re.compile(r"[(\[]([^()\[\]]{1,30})[)\]]|(?:,| in) ([^,]{1,20})$")


@dataclass(frozen=True)
class Source:
    """Where one site could read a variable from."""

    column: ColumnProfile
    rank: tuple[int, int] = (0, 0)
    """Lower is plainer: the cost of the name's other words, then the synonym's place in the vocabulary."""
    unit: str | None = None
    otherwise: str | None = None
    """The column to read where `column` is empty."""
    since: str | None = None
    lookup: Lookup | None = None
    note: str | None = None
    really: str | None = None
    """What the column holds, if that is only near to what is wanted. The researcher is asked."""


@cache
def qualifiers() -> dict[str, int]:
    """Words that do not change what a column is. Any other word does: age at menarche is not age."""
    return {plain(word): int(row["cost"]) for row in read_table("qualifiers") for word in items(row["words"])}


def is_numeral(code: str) -> bool:
    return re.fullmatch(r"-?\d+(\.\d+)?", code.strip()) is not None


def readings(column: ColumnProfile) -> dict[str, str]:
    """Each known code with its meaning, or with itself."""
    described = {code.strip().casefold().removesuffix(".0") for code in column.meanings}
    others = (code for code in column.codes if code.strip().casefold().removesuffix(".0") not in described)
    return column.meanings | {code: code for code in others}


def meaningful(column: ColumnProfile) -> list[str]:
    return [reading for reading in readings(column).values() if not means_missing(reading)]


def is_binary(column: ColumnProfile) -> bool:
    return bool(meaningful(column)) and set(meaningful(column)) <= {"0", "1"}


def is_labelled(column: ColumnProfile) -> bool:
    """Whether its numbers stand for words."""
    return len([meaning for meaning in column.meanings.values() if not means_missing(meaning)]) > 1 and (
        bool(column.codes) or column.quartiles is None
    )


@lru_cache(maxsize=2**14)
def without_unit(name: str) -> tuple[tuple[Words, str | None], ...]:
    """The name's words as they are, then without each stretch that could be a unit."""
    return tuple(_without_unit(name))


def _without_unit(name: str) -> Iterator[tuple[Words, str | None]]:
    words = name_words(name)
    yield words, None
    for found in _BRACKETED.finditer(name):
        if unit := unit_named(found[1] or found[2]):
            yield name_words(name[: found.start()] + " " + name[found.end() :]), unit
    for size in (3, 2, 1):
        for start in range(len(words) - size + 1 if len(words) > size else 0):
            parts = [word for word in words[start : start + size] if word != "per"]
            unit = unit_named("/".join(parts)) or unit_named("".join(parts))
            # In "score at 90 days" it says when, and is no unit.
            when = is_duration(unit) and start > 0 and words[start - 1].isdigit()
            if unit and not when and (len("".join(parts)) > 2 or start + size == len(words)):
                yield words[:start] + words[start + size :], unit


@lru_cache(maxsize=2**14)
def named_concepts(name: str) -> tuple[tuple[Concept, tuple[int, int], str | None], ...]:
    """The concepts that a name could stand for, each with its rank and any unit in the name."""
    return tuple(_named_concepts(name))


def _named_concepts(name: str) -> Iterator[tuple[Concept, tuple[int, int], str | None]]:
    costs = qualifiers()
    for words, unit in without_unit(name[:200]):
        if len(words) > LONGEST_PHRASE:
            continue
        telling = [at for at, word in enumerate(words) if word not in costs]
        for start in range((telling[0] if telling else len(words) - 1) + 1):
            for end in range(max(start, telling[-1] if telling else 0) + 1, len(words) + 1):
                others = (*words[:start], *words[end:])
                for concept, place in concepts_called(words[start:end]):
                    if unit and not (concept.unit and conversion(unit, concept.unit, concept.name)):
                        continue
                    if concept.type != "date" and _changes_meaning(concept, others, words[start:end]):
                        continue
                    yield concept, (sum(costs[word] for word in others), place), unit


def _changes_meaning(concept: Concept, others: Words, name: Words) -> bool:
    """The date of a stroke, diabetes medication and the type of chemotherapy are none of them a yes or no."""
    if len(name) == 1 and name[0] in qualifiers() and others:
        return not set(others) <= {"in", "status", "group", "code", "patient"} or name == ("status",)
    if "condition" in concept.traits or concept.unit == "month":  # nor is drug survival the patient's
        return bool({"medication", "drug", "tx", "therapy", "treatment", "med", "medi", "type"} & set(others))
    return bool({"time", "duration", "date", "since", "to"} & set(others))


def fit(concept: Concept, column: ColumnProfile) -> float:
    """From 0, when the column cannot hold the concept, to 1."""
    if column.kind == "empty" or concept.type == "date" or column.kind == "date":
        return float(column.kind in ("empty", concept.type))
    codes = meaningful(column)
    numerals = all(map(is_numeral, codes))
    if concept.type == "number":
        counts_from_zero = concept.possible[:1] == (0,) and concept.unit is None
        coded = is_labelled(column) or (bool(codes) and len(codes) < 4 and max(map(len, codes)) < 2)
        return float((column.kind == "number" or (bool(codes) and numerals)) and (counts_from_zero or not coded))
    if not codes or column.kind not in ("category", "number"):
        return 0
    if "open" in concept.traits:
        answers_yes_or_no = is_binary(column) or all(level_of(code, YES_NO) for code in codes)
        return 0.4 if answers_yes_or_no else 0.8
    if numerals:
        if "complete" in concept.traits or len(codes) > len(concept.levels) + 2:
            return 0
        return (
            0.9 if is_binary(column) and concept.levels == YES_NO else 0.5 if len(codes) <= len(concept.levels) else 0.3
        )
    found = [level_of(code, concept.levels) for code in codes]
    if "complete" in concept.traits:
        return float(set(found) == set(concept.levels))
    share = sum(level is not None for level in found) / len(found)
    return max(share, 0.1) if concept.name in ("sex", "status", "vital_status") else share * (share >= 0.4)


def units_that_fit(concept: Concept, source: Source) -> list[str]:
    """The units that a column could be in, given its typical value."""
    if source.unit or not concept.unit:
        return [source.unit] if source.unit else []
    usual = [concept.unit, *concept.other_units]
    if not (source.column.quartiles and concept.possible):
        return usual
    median = source.column.quartiles[1]

    def within(limits: tuple[float, ...], units: list[str]) -> list[str]:
        changes = {unit: conversion(unit, concept.unit or "", concept.name) for unit in units}
        return [unit for unit, change in changes.items() if change and limits[0] <= change.apply(median) <= limits[1]]

    fitting = within(concept.typical or concept.possible, usual) or within(concept.possible, usual)
    distinct = {conversion(unit, concept.unit, concept.name): unit for unit in reversed(fitting)}
    return list(reversed(distinct.values())) or [*usual, *(["month", "day"] if concept.unit == "year" else [])]


def matches(column: ColumnProfile) -> list[tuple[Concept, Source]]:
    """The description outranks the name, as it is the site's own word on what the column holds."""
    for names in ([column.description or ""], [column.name, *column.aliases]):
        best: dict[str, tuple[Concept, Source]] = {}
        for concept, rank, unit in (found for name in names for found in named_concepts(name)):
            if concept.name not in best or rank < best[concept.name][1].rank:
                best[concept.name] = concept, Source(column, rank, unit)
        fits = {name: fit(concept, column) for name, (concept, _) in best.items()}
        if chosen := [best[name] for name, share in fits.items() if share and share == max(fits.values())]:
            return [(concept, _with_unit(concept, source)) for concept, source in chosen]
    return []


def _with_unit(concept: Concept, source: Source) -> Source:
    column = source.column
    written = (
        unit for name in (column.description or "", column.name, *column.aliases) for _, unit in without_unit(name)
    )
    fitting = (unit for unit in written if unit and concept.unit and conversion(unit, concept.unit, concept.name))
    unit = column.unit or source.unit or next(fitting, None)
    return Source(column, source.rank, unit and (unit_named(unit) or unit))
