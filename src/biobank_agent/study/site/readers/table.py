"""A table with its catalog entry. It reads the columns asked for in one pass, and keeps them."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import compress

import numpy as np
import polars as pl

from biobank_agent.core.errors import UserError
from biobank_agent.study.site.readers.catalog import ColumnEntry, ColumnSpelling, Decimal, TableEntry
from biobank_agent.study.site.readers.column import SiteColumn, Values
from biobank_agent.study.site.readers.gathering import Gatherer
from biobank_agent.study.site.readers.identifiers import (
    holds_personal_values,
    is_named_as_id,
    is_personal,
    patient_column,
)
from biobank_agent.study.site.readers.source import Heading, Source, check_size
from biobank_agent.study.site.readers.special_codes import with_codes_read
from biobank_agent.study.site.readers.spelling import decimal_shown, looks_missing, looks_numeric, name_key, texts

MAX_CODES_OF_A_NUMBER = 30
Panel = tuple[str, ...]


@dataclass
class Needs:
    """What to read from one table."""

    numbers: set[str] = field(default_factory=set)
    text: set[str] = field(default_factory=set)
    """Columns whose exact spelling matters, even if they look like numbers."""
    panels: set[Panel] = field(default_factory=set)
    thinned: set[str] = field(default_factory=set)
    """Columns of which every `step`th row is enough."""
    step: int = 1


class Table:
    def __init__(self, source: Source, entry: TableEntry, exposed: Collection[str] | None, patient: str | None = None):
        """`patient` is the likely name of the patient column, should the entry give none."""
        self.source, self.entry, self.place = source, entry, source.place
        given = [heading.name.strip() for heading in source.headings]
        uses, stated = Counter(given), {name_key(name): column for name, column in entry.columns.items()}
        self._positions: dict[str, int] = {}
        self._entries: dict[str, ColumnEntry] = {}
        self._first_named: dict[str, str] = {}
        for position, (name, heading) in enumerate(zip(given, source.headings, strict=True)):
            if not name:
                continue
            # Of two columns with one name, neither may be taken for it, but both keep what is known of that name.
            heading.name = name if uses[name] == 1 else f"{name} (column {position + 1})"
            self._positions[heading.name] = position
            self._first_named.setdefault(name, heading.name)
            if uses[name] > 1:
                heading.identifier |= is_personal(name) or is_named_as_id(name)
            if stated and (own := entry.columns.get(heading.name) or _stated(stated, heading.name, name)):
                self._entries[heading.name] = own
                self._apply_entry(heading, own)
        self.names = list(self._positions)
        self._all = _Names(self.names)
        listed = None if exposed is None else {self._all.find(name) for name in exposed}
        self.visible = [name for name in self.names if listed is None or name in listed]
        self._visible = self._all if listed is None else _Names(self.visible)
        self.patient = self._patient(patient)
        self._columns: dict[str, SiteColumn] = {}
        self._thinned: dict[str, SiteColumn] = {}
        self._panels: dict[Panel, Values] = {}
        self._ids: pl.Series | None = None
        self._size: int | None = None

    def find(self, name: str | None) -> str | None:
        """The exposed column of this name, whatever its case or spacing."""
        return self._visible.find(name) if name else None

    def find_any(self, name: str) -> str | None:
        return self._all.find(name)

    def named_in_catalog(self, name: str, key: str) -> str:
        if found := self._all.find(name):
            return found
        raise UserError(f"{self.place} has no column '{name}', which catalog.json gives as \"{key}\". Correct it.")

    def heading(self, name: str) -> Heading:
        return self.source.headings[self._positions[name]]

    def position(self, name: str) -> int:
        return self._positions[name]

    def has_read(self, name: str) -> bool:
        return name in self._columns

    def column_entry(self, name: str) -> ColumnEntry:
        return self._entries.get(name) or _NO_ENTRY

    def sample(self, name: str, rows: int | None = None) -> list[str]:
        """What the first rows hold, where they hold anything."""
        cells = [row[self._positions[name]] for row in self.source.sample[:rows]]
        missing = set(filter(looks_missing, set(cells)))
        return [cell for cell in cells if cell not in missing] if missing else cells

    @property
    def size(self) -> int:
        self.load(Needs())
        assert self._size is not None
        return self._size

    @property
    def ids(self) -> pl.Series | None:
        self.load(Needs())
        return self._ids

    def column(self, name: str, text: bool = False) -> SiteColumn:
        self.load(Needs(text={name}) if text else Needs(numbers={name}))
        return self._columns[name]

    def thinned(self, name: str) -> SiteColumn:
        return self._thinned[name]

    def panel(self, names: Panel) -> Values:
        """Rows by columns."""
        self.load(Needs(panels={names}))
        return self._panels[names]

    def load(self, needs: Needs) -> None:
        first, *further = sorted(needs.panels - self._panels.keys()) or [()]
        self._read(needs, first)
        for members in further:
            self._read(Needs(), members)

    def _read(self, needs: Needs, members: Panel) -> None:
        stored = any(self.heading(name).stores_numbers for name in members)
        apart = {at: name for at, name in enumerate(members) if self._is_spelt_apart(name, stored)}
        text = {name for name in needs.text if name not in self._columns or self._columns[name].plain is not None}
        numbers = {*needs.numbers, *apart.values()} - self._columns.keys() - text
        thinned = needs.thinned - self._thinned.keys()
        if not (text or numbers or thinned or members) and self._size is not None:
            return
        # A view can give other rows each time it is asked, so a database's ids are read again and compared.
        patient = self.patient if self._size is None or self.source.queries else None
        wanted = {*text, *numbers, *thinned, *filter(None, [patient])}

        names = sorted(wanted or self.names[:1], key=self._positions.__getitem__)
        places = {name: place for place, name in enumerate(names)}
        room = self._size or self.source.estimated_rows * 5 // 4
        whole = {name: Gatherer(places[name], None, room) for name in text}
        whole |= {name: Gatherer(places[name], self._measured_with(name), room) for name in numbers}
        some = {name: Gatherer(places[name], self._measured_with(name), room // needs.step) for name in thinned}
        decimal: Decimal | None = "." if stored else self.entry.decimal or self._decimal
        panel = [Gatherer(0, decimal, room * len(members))] if members else []
        size, ids = 0, [pl.Series(dtype=pl.String)]
        for batch, cells in self.source.batches(*([self._positions[n] for n in each] for each in (names, members))):
            Gatherer.feed(list(whole.values()), batch)
            Gatherer.feed(panel, cells.to_frame())
            if some:
                Gatherer.feed(list(some.values()), batch[np.arange(-size % needs.step, batch.height, needs.step)])
            if patient:
                ids.append(batch.to_series(places[patient]))
            size += batch.height
            check_size(self.place, size, 0)

        found = _as_ids(ids) if patient else self._ids
        if self._size is not None and (size != self._size or (patient and not _are_equal(found, self._ids))):
            raise UserError(f"{self.place} gave other rows when it was read again. Store it as a table, or try again.")
        self._size, self._ids = size, found
        self._columns |= {name: self._finish(name, gatherer) for name, gatherer in whole.items()}
        self._thinned |= {name: self._finish(name, gatherer) for name, gatherer in some.items()}
        for gatherer in panel:
            flat = gatherer.column(Heading(""), self.place, ColumnSpelling(missing=self.entry.missing), None).numbers()
            self._panels[members] = values = Values._make(part.reshape(size, len(members)) for part in flat)
            for at, name in apart.items():
                values.numbers[:, at], values.invalid[:, at] = self._columns[name].numbers()

    def _finish(self, name: str, gatherer: Gatherer) -> SiteColumn:
        own, table = self.column_entry(name), self.entry
        spelling = ColumnSpelling(
            missing=[*table.missing, *own.missing],
            decimal="." if self.heading(name).stores_numbers else own.decimal or table.decimal,
            date_order=own.date_order or table.date_order,
            day_zero=own.day_zero,
            latest_year=own.latest_year or table.latest_year,
        )
        column = gatherer.column(self.heading(name), f"{self.place}, column '{name}'", spelling, self._decimal)
        return with_codes_read(column)

    def _is_spelt_apart(self, member: str, stored: bool) -> bool:
        own, heading = self.column_entry(member), self.heading(member)
        has_codes = own.missing or heading.meanings or heading.read_as or heading.negative_codes
        return bool(has_codes or own.decimal or heading.stores_numbers != stored)

    @cached_property
    def _decimal(self) -> Decimal | None:
        as_text = [not heading.stores_numbers for heading in self.source.headings[:1000]]
        shown = decimal_shown(texts(cell for row in self.source.sample for cell in compress(row, as_text)))
        return shown or self.source.decimal

    def _measured_with(self, name: str) -> Decimal | None:
        """The decimal mark, if the first rows show a column of measurements. Either way the values are the same."""
        cells = set(self.sample(name))
        numbers = [cell for cell in cells if looks_numeric(cell)]
        padded = any(cell[0] == "0" and cell[1:2].isdigit() for cell in numbers)
        if len(numbers) <= max(MAX_CODES_OF_A_NUMBER, 0.9 * len(cells)) or padded:
            return None
        if self.heading(name).meanings or self.column_entry(name).day_zero:
            return None
        if self.heading(name).stores_numbers:
            return "."
        stated = self.column_entry(name).decimal or self.entry.decimal
        if not stated and self._decimal == "." and "," not in "".join(numbers):  # the usual case needs no vote
            return "."
        return stated or decimal_shown(texts(numbers)) or self._decimal

    def _patient(self, likely: str | None) -> str | None:
        if self.entry.patient is False:
            return None
        if self.entry.patient:
            return self.named_in_catalog(self.entry.patient, "patient")
        firsts = self._first_named  # a join in SQL repeats the id column
        name = _Names(firsts).find(likely) if likely else None
        name = name or patient_column(list(firsts), lambda each: self.sample(firsts[each]))
        return name and firsts[name]

    @staticmethod
    def _apply_entry(heading: Heading, entry: ColumnEntry) -> None:
        heading.description, heading.unit = entry.description or heading.description, entry.unit or heading.unit
        heading.meanings = {code: meaning or "missing" for code, meaning in entry.values.items()} or heading.meanings
        heading.labels_may_be_values &= not entry.values
        heading.identifier = heading.identifier if entry.identifier is None else entry.identifier


_NO_ENTRY = ColumnEntry.model_construct()


def is_identifier_by_name(table: Table, name: str) -> bool:
    heading = table.heading(name)
    if name == table.patient or heading.identifier:
        return True
    if table.column_entry(name).identifier is False:
        return False
    labels = [label for label in (*heading.aliases, heading.description or "") if 0 < len(label.split()) <= 3]
    return any(map(is_personal, [name, *labels])) or holds_personal_values(name, partial(table.sample, name))


def _stated(entries: dict[str, ColumnEntry], *names: str) -> ColumnEntry | None:
    return next(filter(None, (entries.get(name_key(name)) for name in names)), None)


class _Names:
    def __init__(self, names: Iterable[str]) -> None:
        self._exact = set(names)
        self._loose: dict[str, str | None] = {}
        for name in self._exact:
            self._loose[name_key(name)] = None if name_key(name) in self._loose else name

    def find(self, name: str) -> str | None:
        return name if name in self._exact else self._loose.get(name_key(name))


def _are_equal(ids: pl.Series | None, others: pl.Series | None) -> bool:
    return ids is not None and others is not None and ids.equals(others)


def _as_ids(batches: list[pl.Series]) -> pl.Series:
    ids = pl.concat(batches[1:] or batches)
    if ids.dtype == pl.Float64:
        return ids.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return ids.str.strip_chars() if ids.str.contains(r"^\s|\s$").any() else ids
