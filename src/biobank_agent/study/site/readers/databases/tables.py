"""A database's table or view as a source.

Columns are read at different times, and SQL promises no order of rows. So every query sorts by the whole row,
which also gives the same data the same noise however the server happens to store it.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import polars as pl

from biobank_agent.core.errors import UserError
from biobank_agent.study.site.readers.catalog import TableEntry
from biobank_agent.study.site.readers.databases.database import Database
from biobank_agent.study.site.readers.databases.engine import quoted
from biobank_agent.study.site.readers.source import (
    Batch,
    Heading,
    Queries,
    Source,
    Stored,
    as_text,
    batch_of,
    sample_size,
)

_MOST_ROWS_ESTIMATED = 1_000_000  # counting a long table can take minutes
_NUMBER_TYPE = re.compile(r"u?(tiny|small|big|huge)?int(eger)?|real|float|double( precision)?|numeric|decimal.*")
_ALIAS = "stored"


@dataclass(frozen=True)
class TableName:
    schema: str
    name: str


class Tables:
    """Those that a database has. A name from the catalog reaches a query only if it is one of them."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def find(self, name: str, schema: str | None = None) -> Stored | None:
        """By `name` or `schema.name`, in any case unless that leaves a choice."""
        assert self._database.entry
        schema = schema or self._database.entry.schema_name or self._database.engine.default_schema
        for spelt in (str, str.casefold):
            wanted = spelt(name), spelt(f"{schema}.{name}")
            found = [table for table in self._names if spelt(f"{table.schema}.{table.name}") in wanted]
            if len(found) == 1:
                table = _DatabaseTable(self._database, found[0])
                return Stored(table.place, table.open)
        return None

    def named_in_catalog(self, name: str, key: str) -> Stored:
        if table := self.find(name):
            return table
        raise UserError(
            f"{self._database.place} has no table or view '{name}'. Give its name in catalog.json as \"{key}\", "
            'and check "database.schema".'
        )

    @cached_property
    def _names(self) -> list[TableName]:
        listed = self._database.rows(self._database.place, self._database.engine.list_tables)
        return [TableName(*row) for row in listed.iter_rows()]


class _DatabaseTable(Queries):
    def __init__(self, database: Database, name: TableName) -> None:
        self._database = database
        self._from = f"FROM {quoted(name.schema)}.{quoted(name.name)} AS {_ALIAS}"
        self.place = f"{database.place}, table '{name.name}'"

    def open(self, entry: TableEntry) -> Source:
        headings = [Heading(name, stores_numbers=it) for name, it in zip(self._names, self._numeric, strict=True)]
        sample = [list(map(as_text, row)) for row in self.first_rows.iter_rows()]
        notes = ["A table or view in a database, opened for reading only."]
        batches = partial(self.batches, None)
        return Source(self.place, headings, sample, self._estimated_rows, batches, notes, None, queries=self)

    @cached_property
    def first_rows(self) -> pl.DataFrame:
        return self._head(self._columns)

    def rows_by_text(self, position: int) -> pl.DataFrame:
        text = self._database.engine.text(self._columns[position])
        query = f"SELECT {text} AS cell, CAST(count(*) AS TEXT) AS n {self._from} GROUP BY 1"
        return self._database.rows(self.place, query).cast({"n": pl.Int64})

    def batches(
        self, holding: Mapping[int, Sequence[str]] | None, positions: Sequence[int], panel: Sequence[int]
    ) -> Iterator[Batch]:
        engine, read = self._database.engine, sorted({*positions, *panel})
        conditions: list[str] = []
        parameters: list[object] = []
        for position, values in (holding or {}).items():
            if values:
                condition, parameter = engine.among(engine.text(self._columns[position]), len(parameters) + 1, values)
                conditions.append(condition)
                parameters.append(parameter)
        if holding is not None and not conditions:
            return
        where = f"WHERE {' OR '.join(conditions)}" if conditions else ""
        select = self._select({at: self._columns[at] for at in read})
        query = f"{select} {where} ORDER BY {engine.row_order(_ALIAS, self._columns)}"
        for rows in self._database.batches(self.place, query, parameters):
            if rows.height:
                yield batch_of(partial(_columns_at, rows), positions, panel)

    @cached_property
    def _names(self) -> list[str]:
        return self._database.rows(self.place, f"SELECT * {self._from} LIMIT 0").columns

    @cached_property
    def _columns(self) -> list[str]:
        return [f"{_ALIAS}.{quoted(name)}" for name in self._names]

    @cached_property
    def _numeric(self) -> list[bool]:
        """In SQLite a type belongs to a cell, and not to its column."""
        types = self._head([f"{self._database.engine.type_of}({column})" for column in self._columns])
        return [any(_NUMBER_TYPE.fullmatch(name.lower()) for name in column.unique()) for column in types]

    @cached_property
    def _estimated_rows(self) -> int:
        some = f"SELECT 1 {self._from} LIMIT {_MOST_ROWS_ESTIMATED}"
        return int(self._database.rows(self.place, f"SELECT CAST(count(*) AS TEXT) FROM ({some}) AS counted").item())

    def _head(self, expressions: Sequence[str]) -> pl.DataFrame:
        select = self._select(dict(enumerate(expressions)))
        return self._database.rows(self.place, f"{select} LIMIT {sample_size(len(expressions))}")

    def _select(self, expressions: Mapping[int, str]) -> str:
        """Each is named by its position."""
        texts = (f'{self._database.engine.text(expression)} AS "{at}"' for at, expression in expressions.items())
        return f"SELECT {', '.join(texts)} {self._from}"


def _columns_at(rows: pl.DataFrame, positions: list[int]) -> pl.DataFrame:
    return rows.select(map(str, positions))
