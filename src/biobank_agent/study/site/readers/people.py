"""The main table as one row per person: opt-outs dropped, and several rows never counted as several people."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from biobank_agent.cohorts.evaluation import Mask, Numbers
from biobank_agent.core.errors import UserError
from biobank_agent.study.site.readers.catalog import RowRule
from biobank_agent.study.site.readers.column import Positions, SiteColumn, Values
from biobank_agent.study.site.readers.dates import look_like_dates
from biobank_agent.study.site.readers.identifiers import is_plainly_a_patient, loose_ids
from biobank_agent.study.site.readers.repeats import repeated_people
from biobank_agent.study.site.readers.spelling import texts
from biobank_agent.study.site.readers.table import Needs, Panel, Table


@dataclass(frozen=True)
class _Choice:
    rows: Positions | None
    """Each person's row; None when every row is a person."""
    candidates: Positions | None = None
    """With `fill`: all usable rows, best first, and below the person that each belongs to."""
    owners: Positions | None = None


class People:
    def __init__(self, table: Table, rule: RowRule, opted_out: Collection[str]) -> None:
        self.table, self._rule, self._opted_out = table, rule, opted_out
        if table.patient is None and (opted_out or rule.keep):
            purpose = "Patients who opted out cannot be left out" if opted_out else '"rows" cannot be applied'
            raise UserError(
                f'{purpose}: {table.place} has no patient column. Name it in catalog.json: "patient": "COLUMN".'
            )
        if (rule.by or rule.fill) and not rule.keep:
            raise UserError(f'{table.place}: "rows" in catalog.json also needs "keep": "first" or "keep": "last".')
        if rule.keep and not rule.by and table.source.queries:
            raise UserError(f'{table.place} has no first or last row. Add "by" to "rows" in catalog.json.')
        self._where = {table.named_in_catalog(name, "rows.where"): codes for name, codes in rule.where.items()}
        self._by = table.named_in_catalog(rule.by, "rows.by") if rule.by else None
        self._columns: dict[str, SiteColumn] = {}

    def load(self, needs: Needs) -> None:
        self.table.load(replace(needs, text={*needs.text, *self._where, *filter(None, [self._by])}))

    @property
    def size(self) -> int:
        return self.table.size if self._choice.rows is None else len(self._choice.rows)

    @cached_property
    def ids(self) -> pl.Series | None:
        rows, ids = self._choice.rows, self.table.ids
        return None if ids is None else (ids if rows is None else ids.gather(rows)).alias("patient")

    @property
    def unknown_opt_outs(self) -> int:
        ids, listed = self.table.ids, loose_ids(texts(self._opted_out))
        return 0 if ids is None or listed.is_empty() else int((~listed.is_in(loose_ids(ids).implode())).sum())

    @property
    def can_be_thinned(self) -> bool:
        return not self._rule.keep and not self._rule.where

    def column(self, name: str, text: bool = False) -> SiteColumn:
        if name not in self._columns or (text and self._columns[name].plain is not None):
            column, choice = self.table.column(name, text), self._choice
            if choice.rows is not None:
                column = column.take(choice.rows if choice.candidates is None else self._filling(column.filled()))
            self._columns[name] = column
        return self._columns[name]

    def thinned(self, name: str, step: int) -> SiteColumn:
        column, rows = self.table.thinned(name), self._choice.rows
        return column if rows is None else column.take(rows[rows % step == 0] // step)

    def panel(self, names: Panel) -> Values:
        values, choice = self.table.panel(names), self._choice
        if choice.rows is None:
            return values
        if choice.candidates is None:
            return Values(values.numbers[choice.rows], values.invalid[choice.rows])
        present = ~np.isnan(values.numbers) | values.invalid
        rows = np.column_stack([self._filling(filled) for filled in present.T])
        return Values(np.take_along_axis(values.numbers, rows, 0), np.take_along_axis(values.invalid, rows, 0))

    def _filling(self, filled: Mask) -> Positions:
        """Each person's best row among those that hold a value."""
        rows, candidates, owners = self._choice.rows, self._choice.candidates, self._choice.owners
        assert rows is not None and candidates is not None and owners is not None
        useful = filled[candidates]
        people, first = np.unique(owners[useful], return_index=True)
        chosen = rows.copy()
        chosen[people] = candidates[useful][first]
        return chosen

    @cached_property
    def _choice(self) -> _Choice:
        self.load(Needs())
        ids, usable = self.table.ids, np.ones(self.table.size, bool)
        for name, codes in self._where.items():
            column = self.table.column(name, text=True)
            usable &= column.among(codes)[column.codes]
            if not usable.any():
                raise UserError(f'{column.place}: no row meets "rows.where" in catalog.json. Correct its codes.')
        if ids is not None and self._opted_out:
            usable &= ~loose_ids(ids).is_in(loose_ids(texts(self._opted_out)).to_list()).fill_null(False).to_numpy()
        everyone = bool(usable.all())
        self._check_no_hidden_repeats()
        if ids is not None:
            self._check_named(ids, usable)
            if _has_repeats(ids if everyone else ids.filter(usable)):
                return self._one_row_each(ids, np.flatnonzero(usable))
        return _Choice(None if everyone else np.flatnonzero(usable))

    def _check_no_hidden_repeats(self) -> None:
        table = self.table
        if table.entry.patient is not None or (table.patient and is_plainly_a_patient(table.patient)):
            return
        # A bare "id" may number the visits. It is doubted only if a column shows that there are visits.
        needs_visits = table.patient is not None and "sample" not in table.patient.casefold()
        if (name := repeated_people(table.source, needs_visits)) and name != table.patient:
            raise UserError(
                f"{table.place} seems to have several rows for each person, told apart by '{name}'. If so, write "
                f'"patient": "{name}" in catalog.json, and which row to use, such as "rows": {{"keep": "first", '
                '"by": "DATE_COLUMN"}. If each row is another person, write "patient": false.'
            )

    def lost_by_the_rule(self, name: str) -> int:
        """How many people have a value of this column only in rows that the catalog passes over."""
        ids, rows = self.table.ids, self._choice.rows
        if ids is None or rows is None or self.can_be_thinned:
            return 0
        has_one = ids.gather(rows).is_in(ids.filter(self.table.column(name).filled()).implode()).to_numpy()
        return int(np.count_nonzero(has_one & ~self.column(name).filled()))

    def _check_named(self, ids: pl.Series, usable: Mask) -> None:
        unnamed = ids.is_in(["", "-", "NA", "NULL"]).fill_null(True).to_numpy() & usable
        if unnamed.any():
            raise UserError(
                f"{self.table.place}: row {unnamed.argmax() + 1} under the header has nothing in the patient column "
                f"'{self.table.patient}'. Fill it in or delete the row. In catalog.json, a row of units counts among "
                '"header_rows", and "patient" names another patient column, or is false if there is none.'
            )

    def _one_row_each(self, ids: pl.Series, usable: Positions) -> _Choice:
        rows = pl.DataFrame({"id": ids.gather(usable), "row": usable})
        if not self._rule.keep:
            repeat = rows.filter(~pl.col("id").is_first_distinct())["row"][0]
            raise UserError(
                f"{self.table.place} has several rows for one patient: row {repeat + 1} under the header repeats an "
                f"earlier '{self.table.patient}'. Say in catalog.json which to use, such as "
                '"rows": {"keep": "first", "by": "DATE_COLUMN"}. If that column does not name patients, write the '
                'one that does as "patient", or "patient": false.'
            )
        order = pl.Series(self._order()[usable], nan_to_null=True) if self._by else pl.col("row")
        rows = rows.with_columns(order=order, person=pl.col("row").min().over("id").rank("dense") - 1)
        rows = rows.sort("order", "row", descending=self._rule.keep == "last", nulls_last=True)
        candidates, owners = rows["row"].to_numpy(), rows["person"].cast(pl.Int64).to_numpy()
        best = candidates[np.unique(owners, return_index=True)[1]]
        return _Choice(best, candidates, owners) if self._rule.fill else _Choice(best)

    def _order(self) -> Numbers:
        assert self._by is not None
        column = self.table.column(self._by, text=True)
        values = column.days() if look_like_dates(column.words).any() else column.numbers()
        if values.invalid.any():
            raise UserError(
                f"{column.place} orders a patient's rows, but row {values.invalid.argmax() + 1} under the header holds "
                'no date or number there. Correct it, or choose rows with "where" in catalog.json.'
            )
        return values.numbers


def _has_repeats(ids: pl.Series) -> bool:
    hashes = np.concatenate([chunk.hash().to_numpy() for chunk in ids.get_chunks()])
    hashes.sort()  # a third of the time and memory of counting distinct texts
    return bool((hashes[1:] == hashes[:-1]).any()) and ids.n_unique() < len(ids)
