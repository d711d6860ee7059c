"""A field of records at one site, and the one value for each person that is derived from it."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Self

import numpy as np
from numpy.typing import NDArray

from biobank_agent.cohorts.concepts import LAB_NAME_EXTRAS, concept_named
from biobank_agent.cohorts.dates import day_number
from biobank_agent.cohorts.evaluation import Mask, Numbers
from biobank_agent.cohorts.units import conversion
from biobank_agent.study.model.dated_records import Take
from biobank_agent.study.model.fields import Adapter, Field, FromRecords, StandIn
from biobank_agent.study.site.harmonising.lookups import converted_to, in_one_unit
from biobank_agent.study.site.harmonising.stand_ins import with_stand_ins
from biobank_agent.study.site.readers.column import Positions, SiteColumn, Values
from biobank_agent.study.site.readers.folder import Folder
from biobank_agent.study.site.readers.limits import Limits
from biobank_agent.study.site.readers.long_tables import LongTable, Search, Selection
from biobank_agent.study.site.readers.table import Needs


@dataclass(frozen=True)
class DatedRecords:
    owners: Positions
    times: Numbers
    """Days since 1970, with the time of day. NaN for a record without a date."""
    values: Numbers
    """A result, or the day on which a period ends."""
    unusable: Mask
    """It has a value, but that could not be read."""
    signs: NDArray[np.int8]
    """For a result such as "<5", whose value is then its limit."""
    table_rows: int
    """With all other codes."""
    stand_in: StandIn | None = None

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        arrays = zip(*((it.owners, it.times, it.values, it.unusable, it.signs) for it in parts), strict=True)
        owners, times, values, unusable, signs = map(np.concatenate, arrays)
        return cls(owners, times, values, unusable, signs, sum(part.table_rows for part in parts), parts[0].stand_in)

    def digest(self, roles: Collection[str]) -> bytes:
        """Of what these roles read, whatever order the records came in.

        The table's size is in it, or an unchanged answer would show that nobody has gained a rare code.
        """
        read = [self.times] * ("date" in roles) + [self.values] * ("value" in roles or "end" in roles)
        read += [self.signs.astype(float)] * ("value" in roles)
        mixed = self.owners.astype(np.uint64) + np.uint64(1)
        for column in [*read, np.zeros(len(mixed))]:
            mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15)
            mixed += np.nan_to_num(column, nan=-1e300).view(np.uint64)
        return sha256(b"%d %d" % (self.table_rows, mixed.sum())).digest()

    def per_person(self, take: Take, size: int, first_day: Numbers, last_day: Numbers) -> tuple[Values, Limits | None]:
        """From the records between each person's two days. For a period, both are the day that it must hold."""
        days = np.floor(self.times)
        earliest, latest = first_day[self.owners], last_day[self.owners]
        if take in ("observed_from", "observed_to"):
            rows = np.flatnonzero((days <= earliest) & ~(self.values < latest) & ~self.unusable)
        else:
            # A record without a date counts only where there is no window.
            inside = ((days >= earliest) | (earliest == -np.inf)) & ((days <= latest) | (latest == np.inf))
            rows = np.flatnonzero(inside)
        owners, invalid = self.owners[rows], np.zeros(size, bool)
        found, signs = np.full(size, np.nan), np.zeros(size, np.int8)
        if take in ("has", "count"):
            found = np.bincount(owners, minlength=size).astype(float)
            found = np.minimum(found, 1) if take == "has" else found
        elif take in ("first_date", "observed_from"):
            np.fmin.at(found, owners, days[rows])
        elif take in ("last_date", "observed_to"):
            np.fmax.at(found, owners, self.values[rows] if take == "observed_to" else days[rows])
        else:
            chosen = self._with_a_value(rows, last=take == "last_value")
            found[self.owners[chosen]], invalid[self.owners[chosen]] = self.values[chosen], self.unusable[chosen]
            signs[self.owners[chosen]] = self.signs[chosen]
        found[np.isnan(first_day) | np.isnan(last_day)] = np.nan
        if not signs.any():
            return Values(found, invalid), None
        limits = Limits(signs, np.where(signs != 0, found, np.nan))
        return with_stand_ins(Values(found, invalid), limits, self.stand_in), limits

    def _with_a_value(self, rows: Positions, last: bool) -> Positions:
        """Each person's first or last. Of several at one time the largest is taken, so that order cannot matter."""
        rows = rows[(~np.isnan(self.values[rows]) | self.unusable[rows]) & ~np.isnan(self.times[rows])]
        times = -self.times[rows] if last else self.times[rows]
        rows = rows[np.lexsort((-self.signs[rows], -self.values[rows], times))]
        return rows[np.unique(self.owners[rows], return_index=True)[1]]


class RecordsBinding:
    """Its `faults` are those that show without reading a row."""

    def __init__(self, folder: Folder, name: str, fields: Mapping[str, Field], adapter: Adapter) -> None:
        self.name, self.field, self.adapter = name, fields[name], adapter
        assert self.field.records
        self.records = self.field.records
        self.tables = [long for long in folder.tables_of(self.records.source) if long.table.source.sample]
        derived = (field.derive for field in fields.values() if isinstance(field.derive, FromRecords))
        self.roles = sorted({role for use in derived if use.records == name for role in use.roles})
        """Those whose columns it needs."""
        self.roles += ["code"] if self.records.codes else []
        self.faults = [] if self.tables else [f"There is no table of {self.records.source}."]
        for long in self.tables:
            self.faults += [
                f"The table '{long.name}' has no {role} column. The site can name one in catalog.json, as "
                f'"tables.{long.name}.{role}".'
                for role in self.roles
                if role not in long.roles
            ]
        self.selections: list[Selection] = []
        """One for each table, once they are loaded."""

    def add_needs(self, needs: Needs, long: LongTable) -> None:
        needs.text.update(long.roles[role] for role in self.roles if role != "value")
        if "code" in self.roles and "code_name" in long.roles:
            needs.text.add(long.roles["code_name"])
        if "value" in self.roles:
            needs.numbers.add(long.roles["value"])
            needs.text.update(filter(None, [long.roles.get("unit")]))

    def searches(self, long: LongTable) -> list[Search]:
        """Excluded codes are read too, so that the review can say what they stand for."""
        codes = [code.model_copy(update={"excluded": False}) if code.excluded else code for code in self.records.codes]
        return [long.search(self.records.codes), *([long.search(codes)] if codes != self.records.codes else [])]

    def read(self) -> DatedRecords:
        return DatedRecords.joined([self._read(selection) for selection in self.selections])

    def _read(self, selection: Selection) -> DatedRecords:
        long = selection.long
        rows = selection.matching(long.search(self.records.codes))
        times = np.full(len(rows), np.nan)
        values, signs = Values(times, np.zeros(len(rows), bool)), np.zeros(len(rows), np.int8)
        if "date" in self.roles:
            times = selection.days("date")[rows]
        if "end" in self.roles:
            ends = selection.days("end")[rows]
            still_open = day_number(long.entry.until) if long.entry.until else np.nan
            values = Values(np.where(np.isnan(ends), still_open, np.floor(ends)), values.invalid)
        elif "value" in self.roles:
            results = self._results(selection, rows)
            values = results.numbers()
            if limits := results.limits():
                values, signs = with_stand_ins(values, limits, "at_limit"), limits.signs
        return DatedRecords(selection.owners[rows], times, *values, signs, selection.table_rows, self.adapter.limits)

    def _results(self, selection: Selection, rows: Positions) -> SiteColumn:
        roles, unit = selection.long.roles, self.field.unit
        column = selection.table.column(roles["value"]).take(rows)
        if unit and "unit" in roles:
            units = selection.table.column(roles["unit"], text=True).take(rows)
            return in_one_unit(column, units, unit, [], self.analyte)
        change = conversion(column.heading.unit, unit, self.analyte) if unit and column.heading.unit else None
        return converted_to(column, unit, *change, []) if unit and change else column

    @property
    def analyte(self) -> str | None:
        """The vocabulary's name for what is measured, which a change from mass to moles needs."""
        names = (text for code in self.records.codes for text in (code.code, code.name) if isinstance(text, str))
        found = {concept.name for name in names if (concept := concept_named(re.sub(LAB_NAME_EXTRAS, " ", name)))}
        return found.pop() if len(found) == 1 else None
