"""An adapter's lookup: one cell for each person, from a long table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from biobank_agent.cohorts.evaluation import Mask, Numbers
from biobank_agent.cohorts.units import conversion
from biobank_agent.study.model.fields import Lookup
from biobank_agent.study.site.readers.catalog import ColumnSpelling
from biobank_agent.study.site.readers.column import Codes, Positions, SiteColumn, rounded
from biobank_agent.study.site.readers.limits import written
from biobank_agent.study.site.readers.long_tables import EVERY_ROW, LongTable, Search, Selection
from biobank_agent.study.site.readers.source import Heading
from biobank_agent.study.site.readers.spelling import texts
from biobank_agent.study.site.readers.table import Needs


def search_of(long: LongTable, lookup: Lookup) -> Search:
    column = long.table.find(lookup.code_column) if lookup.code_column else long.roles.get("code")
    return long.search_in(column, lookup.codes)


def add_needs(needs: Needs, long: LongTable, lookup: Lookup, columns: Sequence[str], text: bool) -> None:
    (needs.text if text else needs.numbers).update(columns)
    roles = ["date"] * (lookup.take != "ever" or bool(lookup.near)) + ["unit"] * (not text)
    needs.text.update(filter(None, map(long.roles.get, roles)))


def has_one_row_each(long: LongTable) -> bool:
    owners = long.select([EVERY_ROW], Needs()).owners
    return bool(np.bincount(owners[owners >= 0]).max(initial=0) <= 1)


@dataclass(frozen=True)
class LookingUp:
    selection: Selection
    lookup: Lookup

    @property
    def rows(self) -> Positions:
        return self.selection.matching(search_of(self.selection.long, self.lookup))

    def ever(self) -> SiteColumn:
        long, lookup, rows = self.selection.long, self.lookup, self.rows
        codes = np.ones(long.people.size, np.int8)
        if lookup.near and lookup.within_days:
            rows = rows[np.abs(self._days_after(lookup.near, rows)) <= lookup.within_days]
            codes[np.isnan(self._anchor(lookup.near))] = 0
        codes[self.selection.owners[rows]] = 2
        return SiteColumn(Heading(long.name), long.table.place, ColumnSpelling(), ".", texts(["", "no", "yes"]), codes)

    def pick(self, name: str, text: bool, missing: Codes, concept: str) -> SiteColumn:
        """Each person's first, last or nearest value in the column. Rows without one are passed over."""
        selection, roles, matching = self.selection, self.selection.long.roles, self.rows
        column = selection.table.column(name, text)
        rows = self._best_first(matching[_holds_value(column, text, missing)[matching]])
        people, best = np.unique(selection.owners[rows], return_index=True)
        chosen = np.full(selection.long.people.size, -1)
        chosen[people] = rows[best]
        picked = column.take(chosen)
        if text or name != roles.get("value") or not (units := selection.people_by_word("unit", matching)):
            return picked
        return in_one_unit(
            picked, selection.table.column(roles["unit"], True).take(chosen), [*units][-1], missing, concept
        )

    def _best_first(self, rows: Positions) -> Positions:
        """Those that can be placed in time."""
        lookup = self.lookup
        if "date" not in self.selection.long.roles:
            return rows
        days = self._days()[rows]
        gaps = np.abs(self._days_after(lookup.near, rows)) if lookup.near else np.zeros(len(rows))
        dated = ~np.isnan(days) & (gaps <= (lookup.within_days or np.inf))
        rows, days, gaps = rows[dated], days[dated], gaps[dated]
        order = np.lexsort((days, gaps)) if lookup.take == "nearest" else np.argsort(days, kind="stable")
        return rows[order[::-1] if lookup.take == "last" else order]

    def _days(self) -> Numbers:
        return self.selection.table.column(self.selection.long.roles["date"], text=True).days().numbers

    def _anchor(self, near: str) -> Numbers:
        people = self.selection.long.people
        return people.column(people.table.find(near) or near, text=True).days().numbers

    def _days_after(self, near: str, rows: Positions) -> Numbers:
        return np.floor(self._days()[rows]) - np.floor(self._anchor(near))[self.selection.owners[rows]]


def _holds_value(column: SiteColumn, text: bool, missing: Codes) -> Mask:
    if text:
        return ~column.absent(missing)[column.codes]
    values = column.numbers(missing)
    return ~np.isnan(values.numbers) | values.invalid


def in_one_unit(column: SiteColumn, units: SiteColumn, unit: str, missing: Codes, concept: str | None) -> SiteColumn:
    """A result in another unit is converted or, where it cannot be, unusable."""
    stated = ~units.absent()
    changes = [conversion(word, unit, concept) if stated[i] else (1, 0) for i, word in enumerate(units.words)]
    multipliers, offsets = np.array([change or (np.nan, 0) for change in changes], float)[units.codes].T
    return converted_to(column, unit, multipliers, offsets, missing)


def converted_to(
    column: SiteColumn, unit: str, multipliers: Numbers | float, offsets: Numbers | float, missing: Codes
) -> SiteColumn:
    numbers, invalid = column.numbers(missing)
    converted = numbers if np.all(multipliers == 1) else rounded(numbers * multipliers + offsets)
    words = ["", "a value that is no number or is in another unit"]
    codes = (invalid | (np.isnan(converted) & ~np.isnan(numbers))).astype(np.int32)
    if limits := column.limits(missing):
        at = rounded(limits.numbers * multipliers + offsets)
        rows = np.flatnonzero(~np.isnan(at))
        distinct, places = np.unique(np.column_stack([limits.signs[rows], at[rows]]), axis=0, return_inverse=True)
        codes[rows] = len(words) + places
        words += [written(int(sign), number) for sign, number in distinct]
    return replace(
        column,
        heading=replace(column.heading, unit=unit, meanings={}),
        spelling=ColumnSpelling(),
        usual_decimal=".",
        words=texts(words),
        codes=codes,
        plain=converted,
    )
