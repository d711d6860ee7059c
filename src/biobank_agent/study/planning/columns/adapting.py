"""From a site's column to an adapter. What the site's metadata does not settle is asked."""

from biobank_agent.cohorts.concepts import YES_NO, Concept, concepts
from biobank_agent.cohorts.units import conversion
from biobank_agent.cohorts.vocabulary import code_words, level_of, means_missing, spellings_of
from biobank_agent.cohorts.words import name_words
from biobank_agent.core.text import listed
from biobank_agent.study.model.fields import Adapter
from biobank_agent.study.model.profile import ColumnProfile, Profile
from biobank_agent.study.planning.columns.holdings import numeral_level
from biobank_agent.study.planning.columns.matching import (
    Source,
    is_binary,
    is_numeral,
    qualifiers,
    readings,
    units_that_fit,
)
from biobank_agent.study.planning.findings import LEAVE_OUT, Findings

_ONE_MEANS_YES = (YES_NO, ("negative", "positive"), ("wild type", "mutated"))
_EVENT_WORDS = {"event", "relapse", "recurrence", "recur", "relapsed", "recurred", "progression", "progressed"}


class SiteAdapting:
    def __init__(self, profile: Profile, findings: Findings) -> None:
        self.site, self.name, self.findings = profile.site, profile.display_name, findings

    def adapter(self, concept: Concept, sources: list[Source]) -> Adapter | None:
        source = self.choose(concept, sources)
        if source.really:
            text = f"{self.name} records {source.really}, but not {concept.label}. Use it as {concept.label}?"
            choices = {"yes": "Yes", LEAVE_OUT: "No: leave this site out where it is needed"}
            if self.findings.ask(f"instead.{self.site}.{concept.name}", text, choices) == LEAVE_OUT:
                return None
        if source.note:
            self.findings.assume(f"At {self.name}, {source.note}.")
        if source.lookup and source.lookup.take == "ever":
            return Adapter(lookup=source.lookup)
        if concept.type == "category":
            values = self.values(concept, source.column)
            return Adapter(column=source.column.name, values=values) if values else None
        unit = self._unit(concept, source)
        change = conversion(unit, concept.unit, concept.name) if unit and concept.unit else (1, 0)
        if unit == LEAVE_OUT:
            return None
        if change is None:
            self.findings.assume(
                f"{self.name} holds {concept.label} in {unit}, which does not convert to {concept.unit}."
            )
            return None
        return Adapter(
            column=[source.column.name, source.otherwise] if source.otherwise else source.column.name,
            missing=[code for code, meaning in source.column.meanings.items() if means_missing(meaning)],
            multiplier=change[0],
            offset=change[1],
            since=source.since,
            lookup=source.lookup,
        )

    def choose(self, concept: Concept, sources: list[Source]) -> Source:
        best = sources[0]
        tied = {source.column.name: source for source in sources if source.rank == best.rank}
        if len(tied) > 1:
            text = f"At {self.name}, which column holds {concept.label}?"
            answer = self.findings.ask(f"column.{self.site}.{concept.name}", text, {name: name for name in tied})
            return tied[answer] if answer else best
        if len(sources) > 1:
            others = listed([f"'{source.column.name}'" for source in sources[1:]], "or")
            self.findings.assume(f"At {self.name}, {concept.label} is read from '{best.column.name}', not {others}.")
        elif best.column.description and not set(name_words(best.column.description)) <= _words_for(concept):
            self.findings.assume(f"At {self.name}, {concept.label} is '{best.column.description}'.")
        return best

    def _unit(self, concept: Concept, source: Source) -> str | None:
        standard, column = concepts().get(concept.name, concept), source.column
        units = units_that_fit(standard, source)
        typical = f" A typical value is {column.quartiles[1]:g}." if column.quartiles else ""
        if len(units) > 1:
            place = column.description if source.lookup else column.name
            choices = {unit: unit for unit in units} | {LEAVE_OUT: "None of these: leave the column out"}
            return self.findings.ask(
                f"unit.{self.site}.{place}", f"At {self.name}, what unit is '{place}' in?{typical}", choices
            )
        if units and not source.unit and standard.other_units:
            self.findings.assume(f"At {self.name}, '{column.name}' states no unit and is read in {units[0]}.{typical}")
        return units[0] if units else None

    def values(self, concept: Concept, column: ColumnProfile) -> dict[str, str | None]:
        meanings = readings(column)
        values = {code: _plain_level(meaning, concept) for code, meaning in meanings.items()}
        unsettled = [code for code, level in values.items() if level is None and not means_missing(meanings[code])]
        if unsettled and (one := _level_of_one(concept, column)):
            zero = next(level for level in concept.levels if level != one)
            answers = {code: level_of(meanings[code], YES_NO) for code in unsettled}
            if all(answers.values()):
                return values | {code: one if answer == "yes" else zero for code, answer in answers.items()}
        if unsettled and one and is_binary(column):
            self.findings.assume(f"At {self.name}, '{column.name}' is read as 1 = {one} and 0 = {zero}.")
            return values | {"0": zero, "1": one}
        core = [level for level in concept.levels if level not in concept.rare_levels]
        if len(unsettled) == len(core) == 2 and not any(values.values()):
            return self._ask_pair(concept, column, unsettled, core, values)
        for code in unsettled:
            choices = {level: level for level in concept.levels} | {LEAVE_OUT: "Treat it as missing"}
            shown = code if meanings[code] == code else f"{code} ({meanings[code]})"
            text = f"At {self.name}, what does '{shown}' in '{column.name}' mean for {concept.label}?"
            answer = self.findings.ask(f"code.{self.site}.{column.name}.{code}", text, choices)
            values[code] = None if answer == LEAVE_OUT else answer
        return _with_unseen_codes(values, concept)

    def _ask_pair(
        self,
        concept: Concept,
        column: ColumnProfile,
        codes: list[str],
        levels: list[str],
        values: dict[str, str | None],
    ) -> dict[str, str | None]:
        ways = {f"{one}={levels[1]}": {zero: levels[0], one: levels[1]} for zero, one in (codes, codes[::-1])}
        choices = {key: ", ".join(f"{code} = {way[code]}" for code in codes) for key, way in ways.items()}
        choices[LEAVE_OUT] = f"Neither: this column does not hold {concept.label}"
        text = f"At {self.name}, what do the codes in '{column.name}' mean for {concept.label}?"
        answer = self.findings.ask(f"coding.{self.site}.{column.name}", text, choices)
        return {} if answer == LEAVE_OUT else values | ways.get(answer or "", {})


def _words_for(concept: Concept) -> set[str]:
    standard = concepts().get(concept.name, concept)
    return {word for name in (*standard.names, *standard.synonyms) for word in name_words(name)} | set(qualifiers())


def _plain_level(meaning: str, concept: Concept) -> str | None:
    if means_missing(meaning):
        return None
    same = (level for level in concept.levels if "open" in concept.traits and level == meaning.strip())
    return next(same, None) or level_of(meaning, concept.levels) or numeral_level(meaning, concept)


def _level_of_one(concept: Concept, column: ColumnProfile) -> str | None:
    """What 1 means by convention: yes, or the level that the column is named after, as "male" and "death" are."""
    if concept.levels in _ONE_MEANS_YES:
        return concept.levels[1]
    words = name_words(f"{column.name} {column.description or ''}")
    if concept.levels == ("no event", "event"):
        return "event" if _EVENT_WORDS.intersection(words) and not {"free", "status"} & set(words) else None
    named = {level_of(word, concept.levels) for word in words if len(word) > 3 and word not in ("censored", "post")}
    named |= (
        {"dead"} if concept.name == "vital_status" and ("mortality" in words or words[:2] == ("os", "event")) else set()
    )
    levels = [level for level in named if level]
    return levels[0] if len(levels) == 1 and len(concept.levels) == 2 else None


def _with_unseen_codes(values: dict[str, str | None], concept: Concept) -> dict[str, str | None]:
    """A profile hides rare codes, such as the few men of a breast cancer cohort. They must still be read."""
    known = {code_words(code) for code in values}
    if all(map(is_numeral, values)):
        if any(numeral_level(code, concept) != level for code, level in values.items()):
            return values
        return {code: level for code in "01234" if (level := numeral_level(code, concept))} | values
    spelled = ((code, level) for level in concept.levels for code in spellings_of(level))
    unseen = {code: level for code, level in spelled if code_words(code) not in known}
    return values | {code: level for code, level in unseen.items() if level_of(code, concept.levels) == level}
