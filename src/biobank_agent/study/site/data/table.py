"""A table with its catalog entry. It reads the columns asked for in one pass, and keeps them."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from biobank_agent.core.errors import UserError
from biobank_agent.study.site.data.catalog import ColumnEntry, ColumnSpelling, Decimal, TableEntry
from biobank_agent.study.site.data.column import SiteColumn, Values
from biobank_agent.study.site.data.gathering import Gatherer, Growing
from biobank_agent.study.site.data.identifiers import patient_column
from biobank_agent.study.site.data.source import Heading, Source, check_size
from biobank_agent.study.site.data.spelling import decimal_shown, looks_missing, looks_numeric, name_key, texts

MAX_CODES_OF_A_NUMBER = 30
_STACKED_CELLS = 500_000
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
        uses = Counter(heading.name.strip() for heading in source.headings)
        self._positions: dict[str, int] = {}
        for position, heading in enumerate(source.headings):
            name = heading.name.strip()
            if name:  # of two columns with one name, neither may be taken for it
                heading.name = name if uses[name] == 1 else f"{name} (column {position + 1})"
                self._positions[heading.name] = position
        self.names = list(self._positions)
        self._all = _Names(self.names)
        self._entries = {self._all.find(name) or name: column for name, column in entry.columns.items()}
        for name in self._entries.keys() & self._positions.keys():
            self._apply_entry(self.heading(name), self._entries[name])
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

    def column_entry(self, name: str) -> ColumnEntry:
        return self._entries.get(name) or _NO_ENTRY

    def sample(self, name: str, rows: int | None = None) -> list[str]:
        """What the first rows hold, where they hold anything."""
        position = self._positions[name]
        return [row[position] for row in self.source.sample[:rows] if not looks_missing(row[position])]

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
        text = {name for name in needs.text if name not in self._columns or self._columns[name].plain is not None}
        numbers, thinned = needs.numbers - self._columns.keys() - text, needs.thinned - self._thinned.keys()
        panels = needs.panels - self._panels.keys()
        patient = self.patient if self._size is None else None
        wanted = {*text, *numbers, *thinned, *(name for names in panels for name in names), *filter(None, [patient])}
        if not wanted and self._size is not None:
            return

        names = sorted(wanted or self.names[:1], key=self._positions.__getitem__)
        places = {name: place for place, name in enumerate(names)}
        room = self._size or self.source.estimated_rows * 5 // 4
        whole = {name: Gatherer(places[name], None, room) for name in text}
        whole |= {name: Gatherer(places[name], self._measured_with(name), room) for name in numbers}
        some = {name: Gatherer(places[name], self._measured_with(name), room // needs.step) for name in thinned}
        blocks = {each: (Growing(float, room, len(each)), Growing(bool, room, len(each))) for each in panels}
        size, ids = 0, [pl.Series(dtype=pl.String)]
        for batch in self.source.batches([self._positions[name] for name in names]):
            Gatherer.feed(list(whole.values()), batch)
            if some:
                Gatherer.feed(list(some.values()), batch[np.arange(-size % needs.step, batch.height, needs.step)])
            for members, block in blocks.items():
                rows = self._panel_rows(members, batch, [places[name] for name in members])
                block[0].add(rows.numbers)
                block[1].add(rows.invalid)
            if patient:
                ids.append(batch.to_series(places[patient]))
            size += batch.height
            check_size(self.place, size, 0)

        self._size, self._ids = size, _as_ids(ids) if patient else self._ids
        self._columns |= {name: self._finish(name, gatherer) for name, gatherer in whole.items()}
        self._thinned |= {name: self._finish(name, gatherer) for name, gatherer in some.items()}
        self._panels |= {members: Values(block[0].array, block[1].array) for members, block in blocks.items()}

    def _finish(self, name: str, gatherer: Gatherer) -> SiteColumn:
        own, table = self.column_entry(name), self.entry
        spelling = ColumnSpelling(
            missing=[*table.missing, *own.missing],
            decimal=own.decimal or table.decimal,
            date_order=own.date_order or table.date_order,
            day_zero=own.day_zero,
            latest_year=own.latest_year or table.latest_year,
        )
        return gatherer.column(self.heading(name), f"{self.place}, column '{name}'", spelling, self._decimal)

    def _panel_rows(self, members: Panel, batch: pl.DataFrame, places: Sequence[int]) -> Values:
        """Thousands of short columns are parsed as one long one, unless the catalog says something about them."""

        def gathered(cells: pl.Series, decimal: Decimal | None) -> Gatherer:
            gatherer = Gatherer(0, decimal, len(cells))
            Gatherer.feed([gatherer], cells.to_frame())
            return gatherer

        columns = batch.get_columns()
        numbers, invalid = np.empty((batch.height, len(members))), np.empty((batch.height, len(members)), bool)
        step = max(1, _STACKED_CELLS // max(batch.height, 1))
        for start in range(0, len(members), step):
            cells = [columns[place] for place in places[start : start + step]]
            if self.source.is_typed:
                cells = [each.cast(pl.String) for each in cells] if len({each.dtype for each in cells}) > 1 else cells
            gatherer = gathered(pl.concat(cells, rechunk=True), self.entry.decimal or self._decimal)
            values = gatherer.column(
                Heading(""), self.place, ColumnSpelling(missing=self.entry.missing), self._decimal
            ).numbers()
            numbers[:, start : start + step] = values.numbers.reshape(len(cells), -1).T
            invalid[:, start : start + step] = values.invalid.reshape(len(cells), -1).T
        for i, name in enumerate(members):
            if name in self._with_own_spelling:
                numbers[:, i], invalid[:, i] = self._finish(name, gathered(columns[places[i]], None)).numbers()
        return Values(numbers, invalid)

    @cached_property
    def _with_own_spelling(self) -> set[str]:
        spelt = {name for name, entry in self._entries.items() if entry.missing or entry.decimal}
        return spelt | {name for name in self.names if self.heading(name).meanings}

    @cached_property
    def _decimal(self) -> Decimal | None:
        if self.source.is_typed:
            return "."
        shown = decimal_shown(texts(cell for row in self.source.sample for cell in row[:1000]))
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
        if self.source.is_typed:
            return "." if (decimal_shown(texts(numbers)) or ".") == "." else None
        stated = self.column_entry(name).decimal or self.entry.decimal
        return stated or decimal_shown(texts(numbers)) or self._decimal

    def _patient(self, likely: str | None) -> str | None:
        if self.entry.patient is False:
            return None
        if self.entry.patient:
            return self.named_in_catalog(self.entry.patient, "patient")
        return (self._all.find(likely) if likely else None) or patient_column(self.names, self.sample)

    @staticmethod
    def _apply_entry(heading: Heading, entry: ColumnEntry) -> None:
        heading.description, heading.unit = entry.description or heading.description, entry.unit or heading.unit
        heading.meanings = {code: meaning or "missing" for code, meaning in entry.values.items()} or heading.meanings
        heading.identifier = heading.identifier if entry.identifier is None else entry.identifier


_NO_ENTRY = ColumnEntry.model_construct()


class _Names:
    def __init__(self, names: Iterable[str]) -> None:
        self._exact = set(names)
        self._loose: dict[str, str | None] = {}
        for name in self._exact:
            self._loose[name_key(name)] = None if name_key(name) in self._loose else name

    def find(self, name: str) -> str | None:
        return name if name in self._exact else self._loose.get(name_key(name))


def _as_ids(batches: list[pl.Series]) -> pl.Series:
    ids = pl.concat(batches[1:] or batches)
    if ids.dtype == pl.Float64:
        return ids.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return ids.str.strip_chars() if ids.str.contains(r"^\s|\s$").any() else ids
