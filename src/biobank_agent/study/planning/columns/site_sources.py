"""Everything that one site could offer: matched columns, durations between dates, long tables, and its own columns."""

import re
from collections import defaultdict
from dataclasses import replace

from biobank_agent.cohorts.concepts import LAB_NAME_EXTRAS, YES_NO, Concept, concepts
from biobank_agent.cohorts.units import unit_named
from biobank_agent.cohorts.vocabulary import level_of
from biobank_agent.cohorts.words import name_words
from biobank_agent.core.text import listed
from biobank_agent.study.model.fields import Lookup
from biobank_agent.study.model.profile import ColumnProfile, LongTableProfile, Profile
from biobank_agent.study.planning.columns.events import Event, events
from biobank_agent.study.planning.columns.matching import (
    Source,
    fit,
    matches,
    meaningful,
    named_concepts,
)
from biobank_agent.study.planning.columns.naming import roots_of, slug, words_that_are
from biobank_agent.study.planning.columns.own import own_variable
from biobank_agent.study.planning.findings import read_table

ENDPOINTS = {row["name"]: row for row in read_table("endpoints")}
_NEARLY = (
    ("diabetes", "type_2_diabetes"),
    ("glucose", "fasting_glucose"),
    ("systolic_bp", "blood_pressure"),
    ("blood_pressure", "systolic_bp"),
    ("ethnicity", "race"),
    ("race", "ethnicity"),
)
_YES_OR_NO = ColumnProfile(name="", kind="category", codes=list(YES_NO))
_NOT_THE_CONDITION = {"family", "no", "suspected", "risk", "screening", "due", "pre", "non", "without", "gestational"}


class SiteSources:
    def __init__(self, profile: Profile, question_words: set[str]) -> None:
        self.profile = profile
        self.known: dict[str, list[Source]] = defaultdict(list)
        """By the vocabulary's name, plainest first."""
        self.own: list[tuple[Concept, Source]] = []
        self.not_collected: set[str] = set()
        mentioned = (name for name in profile.further_columns if name.casefold() in question_words)
        columns = [*profile.columns, *(ColumnProfile(name=name, kind="number") for name in mentioned)]
        for column in columns:
            for concept, source in matches(column) if column.kind not in ("identifier", "text") else []:
                if column.kind == "empty":
                    self.not_collected.add(concept.name)
                else:
                    self.known[concept.name].append(source)
        for sources in self.known.values():
            sources.sort(key=lambda source: source.rank)
        self.matched = {sources[0].column.name for sources in self.known.values()}
        self.own = [own for column in columns if column.name not in self.matched and (own := own_variable(column))]
        self._claim_only_column("age")
        self._claim_only_column("sex")
        self._add_durations()
        self._complete_endpoints()
        self._keep_unclaimed_status()
        self.events = self._find_events()
        for table in profile.tables:
            self._add_lookups(table, question_words)
        for wanted, near in _NEARLY:
            if (offered := self._first(near)) and not offered.really:
                self._offer(wanted, replace(offered, really=concepts()[near].label))

    def _first(self, name: str) -> Source | None:
        return self.known[name][0] if self.known.get(name) else None

    def _offer(self, name: str, source: Source) -> None:
        if not self.known.get(name):
            self.known[name] = [source]

    def _add_durations(self) -> None:
        born, start, died, seen = map(self._first, ("birth_date", "start_date", "death_date", "last_contact_date"))
        if born and start:
            note = f"age is the time from '{born.column.name}' to '{start.column.name}'"
            self._offer("age", Source(start.column, unit="day", since=born.column.name, note=note))
        if start and seen:
            end, otherwise = (died.column, seen.column.name) if died else (seen.column, None)
            note = f"follow-up runs from '{start.column.name}' to '{end.name}'" + f", or else '{otherwise}'" * bool(
                died
            )
            self._offer("follow_up", Source(end, unit="day", otherwise=otherwise, since=start.column.name, note=note))
        died, seen = self._first("time_to_death"), self._first("time_to_last_contact")
        if died and seen and died.unit == seen.unit:
            note = f"survival time is '{died.column.name}', or '{seen.column.name}' where that is empty"
            self._offer("os_time", replace(died, otherwise=seen.column.name, note=note))
        elif died and not seen and died.column.filled == "most":
            self._offer("os_time", died)
        elif seen and not died:
            self._offer("follow_up", seen)

    def _complete_endpoints(self) -> None:
        """A plain "time" or "status" column goes with an endpoint only where no other endpoint could claim it."""
        follow_up, status = self._first("follow_up"), self._first("status")
        fates = [level_of(code, ["alive", "dead"]) for code in meaningful(status.column)] if status else []
        if status and "dead" in fates and (all(fates) or follow_up or self._first("os_time")):
            self._offer("vital_status", status)
        with_status = [row for row in ENDPOINTS.values() if self._first(row["status"]) and not self._first(row["time"])]
        if follow_up:
            owners = [ENDPOINTS["os"]] if self._first("vital_status") or (status and not with_status) else with_status
            if len(owners) == 1:
                note = (
                    follow_up.note or f"'{follow_up.column.name}' is taken as the time of {owners[0]['label'].lower()}"
                )
                self._offer(owners[0]["time"], replace(follow_up, note=note))
        with_time = [row for row in ENDPOINTS.values() if self._first(row["time"]) and not self._first(row["status"])]
        if status and len(with_time) == 1:
            self._offer(with_time[0]["status"], status)
        if survival := self._first("os_time"):
            self._offer("follow_up", survival)

    def _keep_unclaimed_status(self) -> None:
        """An "outcome" that goes with no time is a variable like any other."""
        status = self._first("status")
        claimed = (self._first(row["status"]) for row in ENDPOINTS.values())
        if status and status not in claimed and (own := own_variable(status.column)):
            self.own.append(own)

    def _claim_only_column(self, name: str) -> None:
        """An age or sex is the patient's if its name adds only when it was taken. A child's or a mother's is, if the
        table has no other.
        """
        said = {"sex": {"sex", "gender"}}.get(name, {name})
        naming = [own for own in self.own if said.intersection(name_words(own[0].label))]
        allowed = words_that_are("moment") | (words_that_are("relative") if len(naming) == 1 else set())
        fitting = [
            own
            for own in naming
            if allowed.issuperset(roots_of(set(name_words(own[0].label)) - said))
            and fit(concepts()[name], own[1].column)
        ]
        if len(fitting) == 1 and not self._first(name):
            source = fitting[0][1]
            self._offer(name, replace(source, note=f"{name} is read from '{source.column.name}'"))
            self.own.remove(fitting[0])

    def _find_events(self) -> list[Event]:
        flags = [concept for concept, _ in self.own if concept.levels == YES_NO]
        flags += [concepts()[name] for name in self.known if "condition" in concepts()[name].traits]
        numbers = [source for concept, source in self.own if concept.type == "number"]
        claimed = any(self._first(row["time"]) for row in ENDPOINTS.values())
        follow_up = None if claimed else self._first("follow_up")
        columns = self.profile.columns
        at = columns.index(follow_up.column) if follow_up and follow_up.column in columns else -9
        column_of = {name: sources[0].column for name, sources in self.known.items() if sources}
        column_of |= {concept.name: source.column for concept, source in self.own}
        beside = [flag.name for flag in flags if column_of.get(flag.name) in columns[max(0, at - 1) : max(0, at + 2)]]
        found = list(events(flags, numbers, follow_up, beside))
        self.own = [own for own in self.own if all(event.time != own[1] for event in found)]
        return found

    def _add_lookups(self, table: LongTableProfile, question_words: set[str]) -> None:
        names = {code: name_words(name) for code, name in table.codes.items() if name}
        if table.value_column:
            return self._add_measurements(table)
        claimed = set()
        for concept in concepts().values():
            codes = list(concept.codes.get(table.code_system, ()))
            if concept.codes and table.code_system not in ("icd10", "atc"):
                wanted = {name_words(name) for name in (*concept.names, *concept.members)}
                codes = [code for code, words in names.items() if _names(words, wanted)]
                claimed |= {code for code in codes if names[code] in wanted}
            if codes:
                self._offer(concept.name, _ever(table, concept.label, codes))
        asked = {word for text in question_words for word in name_words(text)}
        for code, words in names.items():
            if code not in claimed and asked.intersection(words):
                label = table.codes[code]
                concept = Concept(slug(label), label, "category", levels=YES_NO, traits=frozenset(["condition"]))
                self.own.append((concept, _ever(table, label, [code])))

    def _add_measurements(self, table: LongTableProfile) -> None:
        for code, name in table.codes.items():
            label, unit = name or code, table.units.get(code)
            unit = unit and (unit_named(unit) or unit)
            source = Source(
                ColumnProfile(name=table.value_column or "", kind="number", description=label),
                unit=unit,
                lookup=Lookup(table=table.name, codes=[code], take="last"),
                note=f"{label} is each person's last value in the table '{table.name}'",
            )
            short = re.sub(LAB_NAME_EXTRAS, " ", label[:200])
            found = [concept for concept, _, _ in named_concepts(short) if concept.type == "number"]
            if found and not self.known.get(found[0].name):
                self._offer(found[0].name, source)
            else:
                self.own.append((Concept(slug(label), label, "number", unit=unit), source))


def _names(words: tuple[str, ...], wanted: set[tuple[str, ...]]) -> bool:
    stretches = (words[start : start + size] for size in range(1, 6) for start in range(len(words)))
    other_thing = _NOT_THE_CONDITION.intersection(words) and words not in wanted
    return not other_thing and any(stretch in wanted and len("".join(stretch)) > 3 for stretch in stretches)


def _ever(table: LongTableProfile, label: str, codes: list[str]) -> Source:
    shown = listed([table.codes.get(code) or code for code in codes], "or")
    note = f"{label} means ever having a row for {shown} in the table '{table.name}'; no such row means no"
    return Source(_YES_OR_NO, lookup=Lookup(table=table.name, codes=codes, take="ever"), note=note)
