"""SQLite, through Python's own driver."""

import json
import sqlite3
from collections.abc import Sequence
from pathlib import Path

from biobank_agent.study.site.readers.databases.engine import FileEngine

_REASONS = {
    "SQLITE_NOTADB": "It is not an SQLite database, or it is encrypted.",
    "SQLITE_CORRUPT": "It is damaged or cut short. Copy it again.",
    "SQLITE_BUSY": "Another program is writing to it. Try again when that has finished.",
    "SQLITE_CANTOPEN": "This user may not open it.",
}


class Sqlite(FileEngine):
    default_schema = "main"
    list_tables = "SELECT 'main', name FROM sqlite_master WHERE type IN ('table', 'view')"
    type_of = "typeof"

    def __init__(self, file: Path) -> None:
        log, journal = (Path(f"{file.resolve()}-{ending}") for ending in ("wal", "journal"))
        super().__init__(file, log)
        # Even a reader leaves two files beside a database in WAL mode, unless it is told that nothing is writing.
        # Should a writer start after all, `has_changed` shows it.
        mode = "mode=ro" if log.exists() or journal.exists() else "mode=ro&immutable=1"
        self.connection = sqlite3.connect(f"{file.resolve().as_uri()}?{mode}", uri=True, check_same_thread=False)

    def cursor(self) -> sqlite3.Cursor:
        return sqlite3.Cursor(self.connection)

    def text(self, column: str) -> str:
        return f"(CASE typeof({column}) WHEN 'blob' THEN hex({column}) ELSE CAST({column} AS TEXT) END) COLLATE BINARY"

    def among(self, text: str, parameter: int, values: Sequence[str]) -> tuple[str, object]:
        # A code list can be longer than the limit on a query's parameters.
        return f"{text} IN (SELECT value FROM json_each(?{parameter}))", json.dumps(list(values))

    def reason(self, error: BaseException) -> str | None:
        return _REASONS.get(getattr(error, "sqlite_errorname", ""))
