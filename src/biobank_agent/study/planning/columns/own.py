"""A column that the vocabulary does not know goes by its own name, description and levels."""

import re

from biobank_agent.cohorts.concepts import YES_NO, Concept, concepts_called
from biobank_agent.cohorts.units import is_duration, unit_named
from biobank_agent.cohorts.vocabulary import level_of
from biobank_agent.cohorts.words import name_words
from biobank_agent.study.model.profile import ColumnProfile
from biobank_agent.study.planning.columns.matching import (
    Source,
    is_binary,
    is_labelled,
    is_numeral,
    meaningful,
    units_that_fit,
    without_unit,
)
from biobank_agent.study.planning.columns.naming import content, roots_of, slug, telling

MOST_CODED_LEVELS = 6
_MUTATED = ("wild type", "mutated")
_OF_TIMES = frozenset(("time", "duration", "to", "wait", "delay", "length"))
_RUN_ON = re.compile(r"(?<=[a-z]{3})(grp|group|cat|score|stage|type|status|class|level|result)$", re.I)


def own_variable(column: ColumnProfile) -> tuple[Concept, Source] | None:
    codes = meaningful(column)
    if not (column.kind == "number" or (column.kind == "category" and codes)) or not name_words(column.name):
        return None
    description = column.description or ""
    label = description if 0 < len(description) <= 60 else column.name
    synonyms = [column.name, *column.aliases, description, re.split(r"[,(;]", description)[0]]
    synonyms += [_RUN_ON.sub(r" \1", column.name)]
    synonyms += [short for short in re.findall(r"\(([A-Z][\w/-]{1,9})\)", description) if not unit_named(short)]
    words = name_words(f"{column.name} {description}")
    counts = not {"count", "number", "num", "n"}.isdisjoint(words)
    units = (unit for name in (column.name, description) for _, unit in without_unit(name))
    counted = counts or "score" in words or any(map(is_duration, units))
    few_whole = 0 < len(codes) <= MOST_CODED_LEVELS and all(code.isdigit() for code in codes) and not counted
    if column.kind == "number" and not (few_whole or is_labelled(column) or is_binary(column)):
        timed = not _OF_TIMES.isdisjoint(words)
        spelled = re.sub(r"(?<![a-z])min\b|Min\b|MIN\b", " minutes", column.name) if timed else column.name
        words, unit = next(((w, u) for w, u in without_unit(spelled) if u and (len(u) > 1 or u in "%g")), ((), None))
        stated = column.unit and (unit_named(column.unit) or column.unit)
        unit = stated or unit or next((u for _, u in without_unit(description) if u and len(u) > 1), None)
        unit = unit or _usual_unit(column)
        name = slug(" ".join(words) if words else column.name)
        named = tuple(filter(None, [*synonyms, " ".join(words)]))
        number = Concept(name, label, "number", named, unit=unit, traits=frozenset(["count"] * counts))
        return number, Source(column, unit=unit)
    levels: tuple[str, ...] = ()
    if {level_of(code, _MUTATED) for code in codes} == set(_MUTATED) and "mut" in " ".join(codes).casefold():
        gene = " ".join(word for word in name_words(column.name) if word not in ("mutation", "status", "mut"))
        levels, synonyms = _MUTATED, [*synonyms, *(f"{gene} {word}" for word in ("mutation", "mutant", "mutated"))]
    elif all(level_of(code, ["positive", "negative"]) and code.casefold()[:3] in ("pos", "neg") for code in codes):
        levels = ("negative", "positive")
    elif is_binary(column) or all(level_of(code, YES_NO) for code in codes):
        levels = YES_NO
    traits = {"open", "standalone"} if not levels else set()
    if not levels and all(is_numeral(code) or re.fullmatch("[IV]+", code) for code in codes):
        traits.add("ordered")
    named = tuple(filter(None, synonyms))
    return Concept(slug(column.name), label, "category", named, levels=levels, traits=frozenset(traits)), Source(column)


def _usual_unit(column: ColumnProfile) -> str | None:
    """Of a known measure at some time, as hba1c_week26 is, where its typical value leaves no doubt."""
    measure = tuple(word for word in telling(name_words(column.name)) if content(roots_of([word])))
    for concept, _ in concepts_called(measure)[:1]:
        if concept.typical and column.quartiles and len(units := units_that_fit(concept, Source(column))) == 1:
            return units[0]
    return None
