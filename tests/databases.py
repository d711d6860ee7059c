"""Sites whose tables are kept in files or in a database, and a PostgreSQL server to keep them in."""

import json
import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path

import duckdb
import polars as pl
import psycopg

ENGINES = ["sqlite", "duckdb", "postgresql"]
PASSWORD = "c0rrect 'horse' \\ battery"
_TYPES = {
    pl.Int64: "BIGINT",
    pl.Float64: "DOUBLE PRECISION",
    pl.Float32: "REAL",
    pl.Date: "DATE",
    pl.Datetime: "TIMESTAMP",
    pl.Boolean: "BOOLEAN",
}


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


class Server:
    """It listens only on a socket in its own folder, and asks everyone for a password."""

    def __init__(self, folder):
        self.folder, self._numbers = folder, count()

    def connect(self):
        return psycopg.connect(
            host=str(self.folder), dbname="postgres", user="owner", password=PASSWORD, autocommit=True
        )

    def new_schema(self):
        """The catalog's entry for it. Its user may read every table, and nothing more."""
        schema = f"site_{next(self._numbers)}"
        with self.connect() as connection:
            connection.execute(f"CREATE SCHEMA {schema}; GRANT USAGE ON SCHEMA {schema} TO reader")
        return {
            "engine": "postgresql",
            "host": str(self.folder),
            "name": "postgres",
            "user": "reader",
            "schema": schema,
        }

    @property
    def log(self):
        return (self.folder / "log").read_text()


@contextmanager
def running_server(programs):
    # PostgreSQL refuses to run as root, and no other user may enter pytest's folders.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
            shutil.chown(folder / "password", user)

        def run(program, *arguments):
            command = [programs / program, "-D", folder / "data", *arguments]
            done = subprocess.run(command, user=user, cwd=folder, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr

        run("initdb", "-U", "owner", "-A", "scram-sha-256", "--pwfile=password", "-E", "UTF8", "--no-locale", "-N")
        # Autovacuum would count as a change of the data. The rest are defaults that a site must not rely on.
        settings = "-c autovacuum=off -c fsync=off -c DateStyle=SQL,MDY -c extra_float_digits=-10"
        run("pg_ctl", "start", "-l", "log", "-o", f"-h '' -k {folder} {settings}")
        try:
            server = Server(folder)
            with server.connect() as connection:
                connection.execute(f"CREATE ROLE reader LOGIN PASSWORD {psycopg.sql.quote(PASSWORD)}")
                connection.execute("ALTER ROLE reader SET log_statement = 'all'")
                connection.execute("ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO reader")
            yield server
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


class DatabaseSite:
    def __init__(self, folder, engine, server=None):
        folder.mkdir(parents=True)
        self.folder, self.engine, self.server = folder, engine, server
        self.entry = server.new_schema() if server else {"engine": engine, "file": f"records.{engine}"}

    def catalog(self, **keys):
        (self.folder / "catalog.json").write_text(json.dumps({"database": self.entry, **keys}))
        return self.folder

    def connect(self):
        """As its owner."""
        if self.engine == "sqlite":
            return closing(sqlite3.connect(self.folder / self.entry["file"], isolation_level=None))
        if self.engine == "duckdb":
            return duckdb.connect(self.folder / self.entry["file"])
        connection = self.server.connect()
        connection.execute(f"SET search_path = {self.entry['schema']}")
        return connection

    def execute(self, *statements):
        with self.connect() as connection:
            for statement in statements:
                connection.execute(statement)

    def store(self, tables):
        with self.connect() as connection:
            connection.execute("BEGIN")
            for name, table in tables.items():
                table = pl.DataFrame(table)
                columns = (f"{quoted(it.name)} {_TYPES.get(it.dtype.base_type(), 'TEXT')}" for it in table)
                connection.execute(f"CREATE TABLE {quoted(name)} ({', '.join(columns)})")
                self._insert(connection, quoted(name), table)
            connection.execute("COMMIT")
        return self

    def _insert(self, connection, name, table):
        if self.engine == "sqlite":
            rows = table.with_columns(pl.col(pl.Date, pl.Datetime).cast(pl.String)).iter_rows()
            connection.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * table.width)})", rows)
        elif self.engine == "duckdb":
            with tempfile.TemporaryDirectory() as folder:
                table.write_parquet(file := f"{folder}/rows.parquet")
                connection.execute(f"INSERT INTO {name} SELECT * FROM read_parquet(?)", [file])
        else:
            with connection.cursor().copy(f"COPY {name} FROM STDIN (FORMAT CSV)") as copy:
                copy.write(table.write_csv(include_header=False))
