"""Tables with many rows per person (diagnoses, prescriptions, results), and one value per person from them."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl

from biobank_agent.cohorts.evaluation import Mask, Numbers
from biobank_agent.cohorts.units import conversion
from biobank_agent.core.errors import UserError
from biobank_agent.study.model.fields import Lookup
from biobank_agent.study.site.readers.catalog import ColumnSpelling, LongTableEntry
from biobank_agent.study.site.readers.column import Codes, Positions, SiteColumn, rounded
from biobank_agent.study.site.readers.identifiers import loose_ids
from biobank_agent.study.site.readers.limits import written
from biobank_agent.study.site.readers.people import People
from biobank_agent.study.site.readers.source import Heading, Source
from biobank_agent.study.site.readers.spelling import keys, name_words, texts
from biobank_agent.study.site.readers.table import Needs, Table

CodeSystem = Literal["icd10", "atc", "omop", "other"]
# Each role's usual names, best first, matched against a column's words joined by spaces.
_USUAL_NAMES = {
    "code": (r"(.* )?(icd ?(10)?|atc|loinc|snomed)( ?code)?", r"(.* )?code", r"test|analyte|diagnosis|drug|medication"),
    "date": (r"date", r"(.* )?start( date)?", r"(?!.*(end|stop|birth)).*\bdate(time)?\b.*"),
    "value": (r"value|result", r"(.* )?(value|result)( num(ber|eric)?)?"),
    "unit": (r"(.* )?units?",),
    "code_name": (r"description|(code|test|drug|diagnosis|medication) (name|description|label)",),
}
_SHAPES: dict[CodeSystem, str] = {"atc": r"[A-Z]\d\d[A-Z]{1,2}(\d\d)?", "icd10": r"[A-Z]\d[\dA-Z](\.?[\dA-Z]{1,4})?"}


class LongTable:
    """Opened when first used, so that a study pays only for the tables it needs."""

    def __init__(
        self,
        name: str,
        entry: LongTableEntry,
        open_source: Callable[[], Source],
        people: People,
        exposed: Collection[str] | None,
        concept_names: Callable[[Collection[str]], Mapping[str, str]] | None = None,
    ) -> None:
        self.name, self.entry, self.people, self.concept_names = name, entry, people, concept_names
        self._open_source, self._exposed = open_source, exposed

    @cached_property
    def table(self) -> Table:
        table = Table(self._open_source(), self.entry, self._exposed, self.people.table.patient)
        for each, key in ((self.people.table, "patient"), (table, f"tables.{self.name}.patient")):
            if each.patient is None:
                raise UserError(f'{each.place} needs a patient column to join on. Name it in catalog.json as "{key}".')
        return table

    @cached_property
    def roles(self) -> dict[str, str]:
        """The exposed columns that hold the code, date, value, unit and code_name."""
        table, roles = self.table, {}
        spelt = {name: " ".join(name_words(name)) for name in table.names if name != table.patient}
        for role, patterns in _USUAL_NAMES.items():
            if stated := getattr(self.entry, role):
                fitting = [table.named_in_catalog(stated, f"tables.{self.name}.{role}")]
            else:
                matches = ([name for name, words in spelt.items() if re.fullmatch(each, words)] for each in patterns)
                fitting = next(filter(None, matches), [])
            # Values in different units must never be pooled, so a unit goes with its value whatever the policy lists.
            is_needed = role == "unit" and "value" in roles
            if is_needed and len(fitting) > 1:
                raise UserError(
                    f'{table.place} has several unit columns. Name one in catalog.json as "tables.{self.name}.unit".'
                )
            if len(fitting) == 1 and (is_needed or fitting[0] in table.visible):
                roles[role] = fitting[0]
        return roles

    def code_system(self, column: str) -> CodeSystem:
        if self.entry.code_system and column == self.roles.get("code"):
            return self.entry.code_system
        sample = [code.upper() for code in self.table.sample(column)]
        shaped = (name for name, shape in _SHAPES.items() if _share(shape, sample) > 0.8)
        return next(shaped, "other")

    def needs(self, lookup: Lookup, columns: Sequence[str], needs: Needs, text: bool) -> None:
        (needs.text if text else needs.numbers).update(columns)
        roles = ["date"] * (lookup.take != "ever" or bool(lookup.near)) + ["unit"] * (not text)
        needs.text.update(filter(None, [self.code_column(lookup), *map(self.roles.get, roles)]))

    def code_column(self, lookup: Lookup) -> str | None:
        return self.table.find(lookup.code_column) if lookup.code_column else self.roles.get("code")

    @cached_property
    def owners(self) -> Positions:
        """Each row's person; -1 for someone who is not in the main table, or opted out."""
        known, ids, everyone = self.people.ids, self.table.ids, self.people.table.ids
        assert known is not None and ids is not None and everyone is not None
        if loose_ids(everyone).n_unique() == everyone.n_unique():
            known, ids = loose_ids(known), loose_ids(ids)
        people = pl.DataFrame({"id": known, "person": np.arange(len(known), dtype=np.int32)})
        joined = ids.to_frame("id").join(people, on="id", how="left", maintain_order="left")
        if len(ids) and len(known) and joined["person"].count() == 0:
            raise UserError(
                f"{self.table.place}: no id in '{self.table.patient}' is a patient of {self.people.table.place}. "
                f'Name the column that holds the same ids in catalog.json as "tables.{self.name}.patient".'
            )
        return joined["person"].fill_null(-1).to_numpy()

    def matching(self, column: str | None, codes: Sequence[str]) -> Positions:
        """The rows of known people whose code starts with one of these. A whole number matches only itself."""
        rows = self.owners >= 0
        if codes and column:
            cells = self.table.column(column, text=True)
            held, fits = comparable(cells.words), np.zeros(len(cells.words), bool)
            is_coded = self.code_system(column) in _SHAPES
            for code in filter(None, comparable(texts(codes))):
                # Names and LOINC codes are no hierarchy: "HDL" must not take in "HDL ratio".
                by_prefix = not code.isdigit() and (is_coded or re.fullmatch(r"[a-z]\d\d.*", code))
                fits |= (held.str.starts_with(code) if by_prefix else held == code).to_numpy()
                fits |= held.str.starts_with(f"{code}.").to_numpy()  # 250 takes in ICD-9's 250.01
            rows &= fits[cells.codes]
        return np.flatnonzero(rows)

    def count_people(self, rows: Positions) -> int:
        return int(np.count_nonzero(np.bincount(self.owners[rows])))

    def ever(self, lookup: Lookup) -> SiteColumn:
        codes = np.ones(self.people.size, np.int8)
        rows = self.matching(self.code_column(lookup), lookup.codes)
        if lookup.near and lookup.within_days:
            rows = rows[np.abs(self._days_after(lookup.near, rows)) <= lookup.within_days]
            codes[np.isnan(self._anchor(lookup.near))] = 0
        codes[self.owners[rows]] = 2
        return SiteColumn(Heading(self.name), self.table.place, ColumnSpelling(), ".", texts(["", "no", "yes"]), codes)

    def pick(self, lookup: Lookup, name: str, text: bool, missing: Codes, concept: str) -> SiteColumn:
        """Each person's first, last or nearest value in the column. Rows without one are passed over."""
        column = self.table.column(name, text)
        matching = self.matching(self.code_column(lookup), lookup.codes)
        rows = matching[_holds_value(column, text, missing)[matching]]
        rows, order = self._in_order(lookup, rows)
        rows = rows[order]
        people, best = np.unique(self.owners[rows], return_index=True)
        chosen = np.full(self.people.size, -1)
        chosen[people] = rows[best]
        picked = column.take(chosen)
        if text or name != self.roles.get("value") or not (unit := self.usual_unit(matching)):
            return picked
        return _in_one_unit(picked, self.table.column(self.roles["unit"], True).take(chosen), unit[0], missing, concept)

    def usual_unit(self, rows: Positions) -> tuple[str, int] | None:
        """The unit that most people have among these rows, and how many have it."""
        if "unit" not in self.roles:
            return None
        units = self.table.column(self.roles["unit"], text=True)
        rows = rows[~units.absent()[units.codes[rows]]]
        held = pl.DataFrame({"unit": units.words.gather(units.codes[rows]), "person": self.owners[rows]})
        found = held.group_by("unit").agg(pl.col("person").n_unique()).sort("person", "unit")
        return found.row(-1) if found.height else None

    def _in_order(self, lookup: Lookup, rows: Positions) -> tuple[Positions, Positions]:
        """The rows that can be placed in time, and their order, best first."""
        if "date" not in self.roles:
            return rows, np.arange(len(rows))
        days = self.table.column(self.roles["date"], text=True).days().numbers[rows]
        gaps = np.abs(self._days_after(lookup.near, rows)) if lookup.near else np.zeros(len(rows))
        dated = ~np.isnan(days) & (gaps <= (lookup.within_days or np.inf))
        rows, days, gaps = rows[dated], days[dated], gaps[dated]
        order = np.lexsort((days, gaps)) if lookup.take == "nearest" else np.argsort(days, kind="stable")
        return rows, order[::-1] if lookup.take == "last" else order

    @cached_property
    def has_one_row_each(self) -> bool:
        return bool(np.bincount(self.owners[self.owners >= 0]).max(initial=0) <= 1)

    def _anchor(self, near: str) -> Numbers:
        return self.people.column(self.people.table.find(near) or near, text=True).days().numbers

    def _days_after(self, near: str, rows: Positions) -> Numbers:
        days = self.table.column(self.roles["date"], text=True).days().numbers[rows]
        return np.floor(days) - np.floor(self._anchor(near))[self.owners[rows]]


def comparable(codes: pl.Series) -> pl.Series:
    """E11.9 and e119 are one code."""
    return keys(codes).str.replace(r"^([a-z]\d[\da-z])\.", "$1")


def _share(shape: str, codes: Sequence[str]) -> float:
    return sum(re.fullmatch(shape, code) is not None for code in codes) / max(len(codes), 1)


def _holds_value(column: SiteColumn, text: bool, missing: Codes) -> Mask:
    if text:
        return ~column.absent(missing)[column.codes]
    values = column.numbers(missing)
    return ~np.isnan(values.numbers) | values.invalid


def _in_one_unit(column: SiteColumn, units: SiteColumn, unit: str, missing: Codes, concept: str) -> SiteColumn:
    """A result in another unit is converted or, where it cannot be, unusable."""
    numbers, invalid = column.numbers(missing)
    stated = ~units.absent()
    changes = [conversion(word, unit, concept) if stated[i] else (1, 0) for i, word in enumerate(units.words)]
    multipliers, offsets = np.array([change or (np.nan, 0) for change in changes], float)[units.codes].T
    converted = numbers if (multipliers == 1).all() else rounded(numbers * multipliers + offsets)
    unusable = invalid | (np.isnan(converted) & ~np.isnan(numbers))
    words, codes = ["", "a value that is no number or is in another unit"], unusable.astype(np.int32)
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
