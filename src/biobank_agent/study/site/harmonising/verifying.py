"""A site's verdict on an adapter.

Anyone may send adapters before approval, so an adapter must not work as a probe. Each code in it counts only if k or
more people hold that code, windows of time are ignored, and the median is rounded before it is converted. k is the
site's own: with the contract's, raising it until a code is no longer named would count the people who hold it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from biobank_agent.cohorts.units import conversion, unit_named
from biobank_agent.cohorts.vocabulary import level_of, means_missing, plausible_range
from biobank_agent.core.errors import UserError
from biobank_agent.study.model.fields import Lookup, is_usual_missing_code
from biobank_agent.study.model.limits import needs_a_stand_in
from biobank_agent.study.model.profile import FieldCheck, rounded_count
from biobank_agent.study.site.harmonising.adapters import Binding, identifies
from biobank_agent.study.site.harmonising.converting import level_positions, raw_numbers
from biobank_agent.study.site.harmonising.lookups import LookingUp
from biobank_agent.study.site.harmonising.stand_ins import with_stand_ins
from biobank_agent.study.site.profiling.describing import shared_meanings
from biobank_agent.study.site.profiling.kinds import (
    Contents,
    Spread,
    common_limits,
    contents,
    is_a_value,
    likely_sentinels,
    spread,
)
from biobank_agent.study.site.readers.column import Codes, SiteColumn
from biobank_agent.study.site.readers.limits import Limits
from biobank_agent.study.site.readers.long_tables import EVERY_ROW
from biobank_agent.study.site.readers.spelling import (
    key_list,
    keys,
    looks_missing,
    looks_numeric,
    name_words,
    parse_numbers,
    texts,
)

_CODES_NAMED = 12
_TOLERANCE = 0.02  # a month may be 30 days or 30.44
_DURATIONS = {"days", "weeks", "months", "years", "yrs", "mos"}


def verify(binding: Binding, min_cell: int, as_number: bool) -> FieldCheck:
    if binding.faults:
        return FieldCheck(status="problem", problems=binding.faults[:_CODES_NAMED])
    verdict = _Verdict(binding, min_cell, as_number)
    try:
        if binding.field.type == "panel":
            verdict.check_panel()
        else:
            verdict.check_columns()
    except UserError as error:  # the catalog has yet to say how this column is written
        verdict.problems.append(str(error))
    if not verdict.collected and rounded_count(binding.people.size, min_cell) is None:
        verdict.collected = True  # a site this small still counts toward the pooled result
        verdict.warnings.append("The site has too few patients for this adapter to be checked.")
    return FieldCheck(
        status="problem" if verdict.problems else "ok" if verdict.collected else "not_collected",
        problems=list(dict.fromkeys(verdict.problems)),
        warnings=list(dict.fromkeys(verdict.warnings)),
        typical=verdict.typical,
        levels=sorted(set(verdict.mapped.values())),
        codes=len(verdict.mapped),
    )


def _listed(codes: Sequence[object]) -> str:
    return ", ".join(f"'{code}'" for code in codes[:_CODES_NAMED]) + (" and more" if len(codes) > _CODES_NAMED else "")


@dataclass
class _Verdict:
    binding: Binding
    min_cell: int
    as_number: bool
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    collected: bool = False
    typical: float | None = None
    unit_is_rare: bool = False
    mapped: dict[str, str] = field(default_factory=dict)
    """The level of each code that the profile lists."""

    def check_panel(self) -> None:
        binding = self.binding
        if not binding.members:
            return
        values = binding.people.panel(tuple(binding.members.values()))
        usable, unusable = np.count_nonzero(~np.isnan(values.numbers), axis=0), np.count_nonzero(values.invalid, axis=0)
        worded = (unusable >= self.min_cell) & (unusable > usable)
        if names := [name for name, bad in zip(binding.members.values(), worded, strict=True) if bad]:
            self.problems.append(f"The columns {_listed(names)} do not hold numbers. Take them out of the panel.")
        if lacking := [member for member in binding.field.members if member not in binding.members]:
            self.warnings.append(f"The site has no column for {_listed(lacking)}.")
        self.collected = bool((usable >= self.min_cell).any())

    def check_columns(self) -> None:
        binding, lookup = self.binding, self.binding.adapter.lookup
        if lookup:
            lookup = self._without_rare_parts(lookup)
            if lookup is None:
                return
        columns = binding.columns(lookup, missing=[])
        if binding.since:
            start = contents(binding.people.table, binding.people.column(binding.since, text=True), self.min_cell)
            if not self._holds_dates(binding.people.column(binding.since, text=True), start):
                return
        judged = [(column, contents(binding.table, column, self.min_cell)) for column in columns]
        for column, found in sorted(judged, key=lambda pair: pair[1].filled):  # the fullest gives the typical value
            if found.kind == "identifier":
                self.problems.append(identifies(column.heading.name))
            elif binding.field.type == "category":
                self._check_category(column, found)
            elif binding.field.is_date:
                self._check_dates(column, found)
            elif found.kind != "empty" and (not binding.since or self._holds_dates(column, found)):
                self._check_number(column, found)

    def _without_rare_parts(self, lookup: Lookup) -> Lookup | None:
        long, selection = self.binding.long, self.binding.selection
        assert long is not None and selection is not None
        matches = {it: LookingUp(selection, lookup.model_copy(update={"codes": [it]})).rows for it in lookup.codes}
        codes = [code for code, rows in matches.items() if selection.count_people(rows) >= self.min_cell]
        if lookup.near:
            near = self.binding.people.column(self.binding.near or "", text=True)
            if not self._holds_dates(near, contents(self.binding.people.table, near, self.min_cell)):
                return None
            near.days(), selection.table.column(long.roles["date"], text=True).days()  # either may need a date order
        if lookup.take == "ever":
            self.collected = selection.count_people(selection.matching(EVERY_ROW)) >= self.min_cell
            if lookup.codes and not codes:
                self.warnings.append(
                    f"Few or no people have {_listed(lookup.codes)} in '{long.name}', so nearly everyone counts as no. "
                    "Check that the table uses this coding system."
                )
            self._check_mapping(long.name, {}, ["no", "yes"])
            return None
        if self.binding.names == [long.roles.get("value")]:
            by_code = (selection.people_by_word("unit", matches[code]) for code in codes)
            usual = (units.popitem() for units in by_code if units)
            units = sorted({unit_named(unit) or unit for unit, people in usual if people >= self.min_cell})
            self.unit_is_rare = not units
            if len(units) > 1:
                self.problems.append(f"These codes have different units ({_listed(units)}). Look up one of them.")
        return lookup.model_copy(update={"codes": codes, "within_days": None}) if codes or not lookup.codes else None

    def _holds_dates(self, column: SiteColumn, found: Contents) -> bool:
        if found.kind in ("date", "empty"):
            return found.kind == "date"
        if found.kind == "number" and np.count_nonzero(~np.isnan(column.days().numbers)) > found.filled / 2:
            return True
        self.problems.append(
            f"The column '{column.heading.name}' does not hold dates. Choose another or, if it counts days as a "
            'spreadsheet does, have the site write "day_zero": "1899-12-30" for it in catalog.json.'
        )
        return False

    def _check_dates(self, column: SiteColumn, found: Contents) -> None:
        if self._holds_dates(column, found):
            column.days()  # it may need a date order
            self.collected = True

    def _check_category(self, column: SiteColumn, found: Contents) -> None:
        name, binding = column.heading.name, self.binding
        frequent = [] if found.kind == "text" else list(found.frequent)
        dropped = set(key_list(binding.missing))
        codes = [code for code, key in zip(frequent, key_list(frequent), strict=True) if key not in dropped]
        if found.kind == "date" or (found.kind == "number" and not found.has_few_codes and found.filled >= 50):
            if found.kind == "date" or not column.heading.meanings:
                self.problems.append(
                    f"The column '{name}' holds {found.kind}s, not codes. Read it as a number, and derive groups "
                    "from that with 'cut'."
                )
                return
        elif found.kind == "text":
            self.warnings.append(
                f"Most values of '{name}' are too rare to check. Any that are unmapped count as one unnamed level."
            )
        self._check_mapping(name, shared_meanings(column, frequent), codes)
        is_mostly_rare = found.kind != "empty" and sum(found.frequent.values()) < found.filled / 2
        self.collected |= bool(codes) or is_mostly_rare or found.kind == "text"

    def _check_mapping(self, name: str, meanings: dict[str, str], held: Sequence[str]) -> None:
        levels = self.binding.field.levels
        positions = level_positions(self.binding.field, self.binding.adapter)
        dropped = set(key_list(self.binding.missing))
        spelt = dict(zip(key_list(held), held, strict=True))
        self.mapped |= {key: levels[positions[key]] for key in spelt if key in positions}
        if unmapped := [code for key, code in spelt.items() if key not in positions and key not in dropped]:
            self.problems.append(
                f"The column '{name}' holds {_listed(unmapped)}, which the adapter does not map. "
                "In 'values', give each a level, or null for missing."
            )
        stated = dict(zip(key_list(meanings), meanings.values(), strict=True))
        written = self.binding.adapter.values or dict(zip(levels, levels, strict=True))
        guessed = []
        for code, key in zip(written, key_list(written), strict=True):
            level = levels[positions[key]] if key in positions else None
            meant = level_of(stated.get(key, code), levels)
            says = f"In '{name}', " + (f"the site says that '{code}' means" if key in stated else f"'{code}' means")
            if level and meant and meant != level:
                self.problems.append(f"{says} '{stated.get(key, meant)}', but the adapter reads it as '{level}'.")
            elif meant and not level and key in spelt.keys() | stated.keys():
                self.warnings.append(f"{says} '{stated.get(key, meant)}', but the adapter treats it as missing.")
            elif level and not meant and means_missing(stated.get(key, code)) and not means_missing(level):
                self.warnings.append(f"{says} that nothing is known, but the adapter reads it as '{level}'.")
            elif level and key in spelt and key not in stated and looks_numeric(code) and not _is_usual(key, level):
                guessed.append(code)
        if guessed:
            self.warnings.append(
                f"The site does not say what {_listed(guessed)} in '{name}' stand for. Confirm the mapping with it."
            )

    def _check_number(self, column: SiteColumn, found: Contents) -> None:
        name, binding = column.heading.name, self.binding
        missing = self._frequent_missing(column, found)
        dropped = set(key_list(missing))
        frequent = [] if found.kind == "text" else list(found.frequent)
        codes = [code for code, key in zip(frequent, key_list(frequent), strict=True) if key not in dropped]
        numbers, invalid = values = raw_numbers(binding, column, missing)
        if not binding.since and (limits := column.limits(missing)):
            numbers, invalid = with_stand_ins(values, limits, "at_limit")  # the adapter's choice must move no median
            self._check_limits(name, limits)
        usable, unusable = np.count_nonzero(~np.isnan(numbers)), np.count_nonzero(invalid)
        if unusable >= self.min_cell and unusable > usable:
            advice = "Give 'since' to count the days from another date" if found.kind == "date" else "Use a category"
            self.problems.append(f"The column '{name}' does not hold numbers. {advice}, or choose another column.")
            return
        if words := [code for code in codes if not is_a_value(code) and not looks_missing(code)]:
            self.warnings.append(f"The column '{name}' also holds {_listed(words)}, which will count as invalid.")
        labels = [meaning for meaning in column.heading.meanings.values() if not looks_missing(meaning)]
        if len(labels) > 2 and found.has_few_codes and not any(map(looks_numeric, labels)):
            self.warnings.append(f"The numbers in '{name}' are codes with meanings. A category may suit it better.")
        self.collected |= bool(usable >= self.min_cell)
        self._check_unit(column)
        if middle := spread(numbers, self.min_cell):
            self._check_size(name, middle)
            if not binding.since and (sentinels := likely_sentinels(column, numbers, self.min_cell)):
                self.problems.append(
                    f"In '{name}', many rows hold {_listed(sentinels)}, far from all other values: it looks like a "
                    "code for missing. List it under 'missing', in the adapter or in the site's catalog.json. "
                    "If it is a real value, the site can give it a meaning there, under 'values'."
                )

    def _check_limits(self, name: str, limits: Limits) -> None:
        if self.as_number and not self.binding.adapter.limits and common_limits(limits, self.min_cell):
            self.problems.append(needs_a_stand_in(name, self.binding.name))

    def _frequent_missing(self, column: SiteColumn, found: Contents) -> Codes:
        held = set(key_list(found.frequent))
        # Taking other values out, one by one, would move the median across them and so count who holds them.
        listed = set(key_list(column.heading.meanings)) | (held if found.has_few_codes else set())
        stated = zip(self.binding.missing, key_list(self.binding.missing), strict=True)
        asked = texts(code for code, key in stated if key in listed or is_usual_missing_code(code))

        def is_frequent(key: str, number: float | None) -> bool:
            plain = column.plain
            return key in held or (plain is not None and int(np.count_nonzero(plain == number)) >= self.min_cell)

        judged = zip(asked, keys(asked), parse_numbers(asked, "."), strict=True)
        return [code for code, key, number in judged if is_frequent(key, number)]

    def _check_unit(self, column: SiteColumn) -> None:
        name, adapter, wanted = column.heading.name, self.binding.adapter, self.binding.field.unit
        stated = "day" if self.binding.since else column.heading.unit
        if self.unit_is_rare:  # read from the rows of fewer than k people
            stated = "day" if self.binding.since else self.binding.table.heading(name).unit
        in_name = _DURATIONS.intersection(name_words(name)[-1:])
        unit = stated or (in_name.pop() if in_name else None)
        if not unit or not wanted:
            return
        change = conversion(unit, wanted, self.binding.name)
        if change is None:
            if stated and (adapter.multiplier, adapter.offset) == (1, 0):
                unlike = self.problems if unit_named(unit) and unit_named(wanted) else self.warnings
                unlike.append(f"The column '{name}' is in {unit} and the field in {wanted}, but nothing is converted.")
            return
        multiplier, offset = change
        # The sign is free: some exports count the days from diagnosis back to birth.
        fits = math.isclose(abs(adapter.multiplier), multiplier, rel_tol=_TOLERANCE)
        if not fits or (offset and not math.isclose(adapter.offset, offset, rel_tol=_TOLERANCE)):
            self.problems.append(
                f"The column '{name}' is in {unit} and the field in {wanted}, so 'multiplier' should be "
                f"{multiplier:.10g}" + (f" and 'offset' {offset:.10g}." if offset else ".")
            )
        elif adapter.offset and not offset:
            self.warnings.append(f"The adapter adds {adapter.offset:g} to '{name}', which its unit does not call for.")

    def _check_size(self, name: str, middle: Spread) -> None:
        adapter, unit = self.binding.adapter, self.binding.field.unit
        median = float(f"{middle.quartiles[1] * adapter.multiplier + adapter.offset:.12g}")
        shown = float(f"{median:.3g}") if middle.inside[1] and math.isfinite(median) else None
        self.typical = shown
        bounds = plausible_range(self.binding.name, unit)
        if bounds and not bounds[0] <= median <= bounds[1]:
            about = "" if shown is None else f" (about {shown:g})"
            self.problems.append(
                f"The typical value of '{name}'{about} is not plausible for {self.binding.name}"
                f"{f' in {unit}' if unit else ''}. Check the column, its unit and 'multiplier'."
            )


def _is_usual(code: str, level: str) -> bool:
    """1 for yes or positive and 0 for no or negative, or a number that stands for itself."""
    conventional = {"1": ("yes", "positive"), "0": ("no", "negative")}.get(code, ())
    return code in name_words(level) or level_of(level, conventional) is not None
