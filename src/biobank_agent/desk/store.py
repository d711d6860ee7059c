"""The records in SQLite. Each process reads a record once, and keeps it until the next erasure."""

import sqlite3
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, cast

from biobank_agent.core.audit import AuditLog
from biobank_agent.core.documents import check_version
from biobank_agent.core.errors import BusyError, UserError
from biobank_agent.core.home import home
from biobank_agent.desk import migration
from biobank_agent.desk.records import KINDS, Record

FORMAT_VERSION = 2
R = TypeVar("R", bound=Record)
_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS records (
    place INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, investigation_id TEXT, body TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS erasures (number INTEGER PRIMARY KEY);
PRAGMA user_version = {FORMAT_VERSION};
"""


class Store:
    """Read and write inside `transaction()`. Agents' servers and portals in other processes share the file."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or home("desk")
        self.log = AuditLog(self.folder / "log.jsonl")
        path = self.folder / "desk.sqlite"
        path.touch(0o600)
        self._lock = threading.RLock()
        with self._explained():
            self._db = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
            version = self._db.execute("PRAGMA user_version").fetchone()[0]
            check_version(version, FORMAT_VERSION, str(path))
            self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON")
            if not version:
                self._db.executescript(_SCHEMA)
        self._forget()
        self._erased = False
        self._events: list[tuple[str, dict[str, Any]]] = []
        if version == 1:
            with self.transaction():
                self.rewrite(migration.from_version_1(self.all(Record)))
                self._db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._lock, self._explained():
            self._db.execute("BEGIN IMMEDIATE")
            changes = self._db.total_changes
            try:
                self._catch_up()
                yield
                while self._events:
                    event, details = self._events.pop(0)
                    self.log.append(event, **details)
                self._db.commit()
            except BaseException:
                self._events.clear()
                self._db.rollback()
                if self._db.total_changes != changes:
                    self._forget()
                raise
            if self._erased:
                self._erased = False
                self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # it still holds the old pages

    def add(self, record: R) -> R:
        row = (record.id, record.investigation_id, record.model_dump_json())
        self._db.execute("INSERT INTO records (id, investigation_id, body) VALUES (?, ?, ?)", row)
        self._catch_up()
        return record

    def note(self, event: str, **details: Any) -> None:
        """Logs it when the transaction ends well, so that a refused call leaves no entry."""
        self._events.append((event, details))

    def rewrite(self, records: Iterable[Record]) -> None:
        """Replaces the records of these ids, and leaves no trace of what they held."""
        rows = [(each.model_dump_json(), each.id) for each in records]
        self._db.executemany("UPDATE records SET body = ? WHERE id = ?", rows)
        self._note_erasure()

    def find(self, kind: type[R], record_id: str | None) -> R | None:
        record = self._by_id.get(record_id or "")
        return record if isinstance(record, kind) else None

    def all(self, kind: type[R], investigation_id: str | None = None) -> list[R]:
        """Oldest first."""
        records = cast(list[R], self._by_kind[kind])
        return (
            [each for each in records if each.investigation_id == investigation_id] if investigation_id else records[:]
        )

    def last(self, kind: type[R], investigation_id: str | None = None) -> R | None:
        return next(reversed(self.all(kind, investigation_id)), None)

    def erase(self, investigation_id: str | None = None) -> None:
        """One investigation, though not the profile facts told during it; or, with no id, everything."""
        with self.transaction():
            self._db.execute(
                "DELETE FROM records WHERE :id IS NULL OR id = :id"
                " OR (investigation_id = :id AND id NOT LIKE 'observation-%')",
                {"id": investigation_id},
            )
            self._note_erasure()
        if investigation_id:
            self.log.append("deleted", investigation_id=investigation_id)
        else:
            self.log.path.unlink(missing_ok=True)

    def close(self) -> None:
        with self._lock:
            self._db.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
                raise BusyError("Another process is holding the desk's records. Try again.") from None
            advice = "Restore desk.sqlite from a backup, or move it away."
            if isinstance(error, sqlite3.OperationalError):
                advice = "Check that the disk has room and can be written to."
            raise UserError(f"The records in {self.folder} cannot be used ({error}). {advice}") from None

    def _note_erasure(self) -> None:
        """Makes every process read the records afresh."""
        self._db.execute("INSERT INTO erasures DEFAULT VALUES")
        self._erased = True
        self._catch_up()

    def _forget(self) -> None:
        self._place, self._erasures = 0, -1
        self._by_id: dict[str, Record] = {}
        self._by_kind: dict[type, list[Record]] = defaultdict(list)

    def _catch_up(self) -> None:
        erasures = self._db.execute("SELECT count(*) FROM erasures").fetchone()[0]
        if erasures != self._erasures:
            self._forget()
            self._erasures = erasures
        newer = "SELECT place, id, body FROM records WHERE place > ? ORDER BY place"
        for place, record_id, body in self._db.execute(newer, (self._place,)).fetchall():
            record = KINDS[record_id.partition("-")[0]].model_validate_json(body)
            self._by_id[record_id] = record
            for kind in type(record).__mro__:
                self._by_kind[kind].append(record)
            self._place = place
