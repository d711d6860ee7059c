"""DuckDB."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import duckdb

from biobank_agent.core.errors import UserError
from biobank_agent.study.site.readers.databases.engine import FileEngine

_SETTINGS: dict[str, Any] = {
    "enable_external_access": False,  # a change in a file that a view reads would go unnoticed
    "autoinstall_known_extensions": False,
    "temp_directory": "",  # by default a large sort spills into the site's folder
}


class Duckdb(FileEngine):
    default_schema = "main"
    list_tables = "SELECT table_schema, table_name FROM information_schema.tables"
    type_of = "typeof"

    def __init__(self, file: Path) -> None:
        super().__init__(file, Path(f"{file.resolve()}.wal"))
        try:
            self.connection = duckdb.connect(file.resolve(), read_only=True, config=_SETTINGS)
        except duckdb.Error:
            raise UserError(
                f"{file} cannot be opened as a DuckDB database. Close any program that has it open for writing."
            ) from None

    def cursor(self) -> object:
        return self.connection.cursor()

    def among(self, text: str, parameter: int, values: Sequence[str]) -> tuple[str, object]:
        return f"{text} IN (SELECT unnest(CAST(${parameter} AS TEXT[])))", list(values)

    def reason(self, error: BaseException) -> str | None:
        if isinstance(error, duckdb.PermissionException):
            return "It is a view of something outside the database's file. Store it as a table."
        return None
