"""PostgreSQL, through psycopg. All the queries of one connection see the same moment."""

import os
from collections.abc import Sequence
from itertools import count

import psycopg

from biobank_agent.core.errors import UserError
from biobank_agent.study.site.readers.catalog import DatabaseEntry
from biobank_agent.study.site.readers.databases.engine import Engine

_CONNECT_SECONDS = 20
_BEGIN = """
    BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY;
    SET LOCAL DateStyle = 'ISO';
    SET LOCAL extra_float_digits = 1; -- the shortest digits that give the stored number back
    SET LOCAL synchronize_seqscans = off; -- or a table's first rows would depend on who else is reading it
    SET LOCAL cursor_tuple_fraction = 1; -- cursors are read to their end
    SET LOCAL lock_timeout = '60s'
"""
# By SQLSTATE, or by its class.
_REASONS = {
    "42501": "The user may not read all of it. Grant SELECT on it, or on a view of the columns that may be used.",
    "25006": "Reading it would write to the database, which a site never does.",
    "55P03": "Another program has it locked. Try again when that has finished.",
    "57014": "The server cancelled the query. Allow the user a longer statement_timeout.",
    "22": "A view fails on one of its values. Run the view yourself to see which.",
    "53": "The server ran out of memory or disk space.",
}


class Postgresql(Engine):
    # information_schema leaves out materialized views, and tables that the user has yet to be granted.
    list_tables = """
        SELECT nspname, relname FROM pg_catalog.pg_class JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
        WHERE relkind IN ('r', 'p', 'v', 'm', 'f')
    """
    type_of = "pg_typeof"

    def __init__(self, entry: DatabaseEntry) -> None:
        self._cursors = count()
        try:
            self.connection = psycopg.connect(
                host=entry.host,
                port=entry.port,
                dbname=entry.name,
                user=entry.user,
                password=os.environ.get(entry.password_variable),
                sslmode=entry.sslmode,
                connect_timeout=_CONNECT_SECONDS,
                client_encoding="UTF8",
                application_name="biobank-agent",
                autocommit=True,  # the one transaction is begun below
            )
        except psycopg.Error as error:
            raise UserError(f"Cannot connect to the site's database. {_why_not_connected(error, entry)}") from None
        self.connection.execute(_BEGIN)
        # The snapshot changes with any write on the server, and a view may depend on the date.
        moment = "SELECT current_schema(), concat(pg_current_snapshot(), ' ', current_date)"
        ((schema, self.version),) = self.connection.execute(moment)
        self.default_schema = schema or "public"

    def cursor(self) -> object:
        # A raw cursor takes $1 for a parameter, so a % in a name means nothing to it.
        return psycopg.RawServerCursor(self.connection, f"rows_{next(self._cursors)}")

    def among(self, text: str, parameter: int, values: Sequence[str]) -> tuple[str, object]:
        return f"{text} = ANY(CAST(${parameter} AS TEXT[]))", list(values)

    def row_order(self, alias: str, columns: Sequence[str]) -> str:
        # One key for each column would take a wide table over the limit of 1,664 expressions.
        return self.text(f"ROW({alias}.*)")

    def has_changed(self) -> bool:
        return False

    def reason(self, error: BaseException) -> str | None:
        state = getattr(error, "sqlstate", None) or ""
        if self.connection.broken:
            return "The connection to the server was lost."
        return _REASONS.get(state) or _REASONS.get(state[:2])


def _why_not_connected(error: psycopg.Error, entry: DatabaseEntry) -> str:
    """A refusal reaches the researcher, so it names no host or user. A failed connection has no SQLSTATE."""
    said = str(error)
    if "no password supplied" in said:
        return f"It asks for a password. Put that in the environment variable {entry.password_variable}."
    if "authentication failed" in said:
        return f'It refused the login. Check "user" in catalog.json, and the variable {entry.password_variable}.'
    if "does not exist" in said and "certificate" not in said:
        return 'The server has no such database or user. Check "name" and "user" in catalog.json.'
    if "pg_hba.conf" in said:
        return "The server's pg_hba.conf does not let this user in from here."
    if "SSL" in said or "certificate" in said:
        return 'No encrypted connection could be made. Check "sslmode" in catalog.json, and the certificates.'
    return 'Check that the server is running, and "host" and "port" in catalog.json.'
