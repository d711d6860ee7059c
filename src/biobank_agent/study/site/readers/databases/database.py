"""A site's database: connected when first needed, and until it is closed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import polars as pl

from biobank_agent.core.errors import UserError, is_for_want_of_memory, require_extra
from biobank_agent.study.site.readers.catalog import DatabaseEntry, read_catalog
from biobank_agent.study.site.readers.databases.engine import Engine

_CELLS_FETCHED = 250_000  # each is a Python object until its batch is made


class Database:
    """Every site has one of these, though most catalogs name no database."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._entry: DatabaseEntry | None = None
        self._has_read_catalog = False
        self._engine: Engine | None = None
        self._failure: str | None = None

    @property
    def entry(self) -> DatabaseEntry | None:
        if not self._has_read_catalog:
            self._entry, self._has_read_catalog = read_catalog(self._folder).database, True
        return self._entry

    @property
    def place(self) -> str:
        assert self.entry
        return str(self._folder / self.entry.file) if self.entry.file else f"{self._folder.name}'s database"

    @property
    def version(self) -> str | None:
        """What was read under one version may be used together, even over several connections."""
        return self.engine.version if self.entry else None

    @property
    def engine(self) -> Engine:
        if self._engine is None:
            assert self.entry
            with self._reading(self.place):
                self._engine = _connect(self._folder, self.entry)
        return self._engine

    def close(self) -> None:
        """An open connection keeps others from reloading the tables that it has read."""
        engine = self._engine
        self._engine, self._failure, self._has_read_catalog = None, None, False
        if engine:
            engine.connection.close()

    def batches(self, place: str, query: str, parameters: Sequence[object] = ()) -> Iterator[pl.DataFrame]:
        """The answer to a query whose columns are text. There is always a first batch, if only an empty one."""
        engine = self.engine
        with self._reading(place):
            cursor = engine.cursor()
            try:
                cursor.execute(query, list(parameters))
                schema = {column[0]: pl.String for column in cursor.description}
                size = max(100, _CELLS_FETCHED // len(schema))
                while len(rows := cursor.fetchmany(size)) == size:
                    yield pl.DataFrame(rows, schema, orient="row")
                yield pl.DataFrame(rows, schema, orient="row")
            finally:
                with suppress(Exception):  # its connection may have gone first
                    cursor.close()
        if engine.has_changed():
            raise UserError(f"{self.place} changed while the study was using it. Start the study again.")

    def rows(self, place: str, query: str, parameters: Sequence[object] = ()) -> pl.DataFrame:
        return pl.concat(self.batches(place, query, parameters))

    @contextmanager
    def _reading(self, place: str) -> Iterator[None]:
        # A fault ends PostgreSQL's transaction, and later queries would say only that.
        if self._failure:
            raise UserError(self._failure)
        try:
            yield
        except UserError:
            raise
        except Exception as error:
            reason = self._engine.reason(error) if self._engine else None
            if reason is None and is_for_want_of_memory(error):
                raise MemoryError from None
            reason = reason or f"The driver reported {type(error).__name__}. Try it in the database's own client."
            self._failure = f"Cannot read {place}. {reason}"
            raise UserError(self._failure) from None


def _connect(folder: Path, entry: DatabaseEntry) -> Engine:
    if entry.engine == "postgresql":
        require_extra("psycopg", "databases", "A PostgreSQL site")
        from biobank_agent.study.site.readers.databases.postgresql import Postgresql

        return Postgresql(entry)
    assert entry.file
    if entry.engine == "duckdb":
        require_extra("duckdb", "databases", "A DuckDB site")
        from biobank_agent.study.site.readers.databases.duckdb import Duckdb

        return Duckdb(folder / entry.file)
    from biobank_agent.study.site.readers.databases.sqlite import Sqlite

    return Sqlite(folder / entry.file)
