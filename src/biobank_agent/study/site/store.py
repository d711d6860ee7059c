"""A site's durable records. They belong to its folder, and live outside it, since a study never writes there."""

import json
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock

from biobank_agent.core.approvals import SigningKey
from biobank_agent.core.audit import AuditLog
from biobank_agent.core.documents import check_version
from biobank_agent.core.errors import TOO_LITTLE_MEMORY, UserError, is_for_want_of_memory
from biobank_agent.core.files import write_atomic
from biobank_agent.study.site.whereabouts import records_folder

FORMAT_VERSION = 2


class Store:
    """Checksummed values by kind and key, in the order written. Nothing is durable before `commit`."""

    def __init__(self, site_folder: Path) -> None:
        self.folder = records_folder(site_folder)
        self.path = self.folder / "ledger.sqlite"
        self.log = AuditLog(self.folder / "log.jsonl")

    @cached_property
    def identity(self) -> SigningKey:
        return SigningKey.at(self.folder / "identity.json")

    def release_lock(self) -> FileLock:
        return FileLock(self.folder / "release.lock", thread_local=False)

    def get(self, kind: str, key: str) -> bytes | None:
        return self._select("WHERE kind = ? AND key = ?", kind, key).get(key)

    def get_json(self, kind: str, key: str) -> Any:
        return json.loads(self.get(kind, key) or "null")

    def all(self, kind: str) -> dict[str, bytes]:
        return self._select("WHERE kind = ? ORDER BY rowid", kind)

    def put(self, kind: str, key: str, value: bytes) -> None:
        with self._guarded() as database:
            database.execute(
                "INSERT INTO records VALUES (?, ?, ?, ?) "
                "ON CONFLICT DO UPDATE SET checksum = excluded.checksum, value = excluded.value",
                (kind, key, _checksum(kind, key, value), value),
            )

    def put_json(self, kind: str, key: str, value: Any) -> None:
        self.put(kind, key, json.dumps(value).encode())

    def remove(self, kind_pattern: str) -> None:
        with self._guarded() as database:
            database.execute("DELETE FROM records WHERE kind GLOB ?", (kind_pattern,))

    def commit(self) -> None:
        with self._guarded() as database:
            database.commit()

    def close(self) -> None:
        """Drops what was not committed. The next use opens the file again."""
        if database := self.__dict__.pop("_database", None):
            database.close()

    def _select(self, condition: str, kind: str, *key: str) -> dict[str, bytes]:
        with self._guarded() as database:
            rows = database.execute(f"SELECT key, checksum, value FROM records {condition}", (kind, *key)).fetchall()
        if any(not isinstance(value, bytes) or _checksum(kind, key, value) != sum_ for key, sum_, value in rows):
            raise self._damaged("a checksum does not match")
        return {key: value for key, _, value in rows}

    @contextmanager
    def _guarded(self) -> Iterator[sqlite3.Connection]:
        try:
            yield self._database
        except sqlite3.DatabaseError as error:
            if is_for_want_of_memory(error):
                raise UserError(TOO_LITTLE_MEMORY) from None
            if (error.sqlite_errorname or "").startswith(
                ("SQLITE_FULL", "SQLITE_BUSY", "SQLITE_READONLY", "SQLITE_IO")
            ):
                raise UserError(f"The ledger {self.path} cannot be written ({error}).") from None
            raise self._damaged(str(error)) from None

    @cached_property
    def _database(self) -> sqlite3.Connection:
        # The marker tells a ledger that was lost from one that never was.
        marker = self.folder / "ledger-exists"
        with FileLock(self.folder / "create.lock"):
            database = sqlite3.connect(self.path, timeout=60, check_same_thread=False)
            (version,) = database.execute("PRAGMA user_version").fetchone()
            check_version(version, FORMAT_VERSION, f"The ledger {self.path}")
            if version == 0 and marker.exists():
                database.close()
                raise self._damaged("it is missing or empty")
            if version == 0:
                database.executescript(
                    "PRAGMA journal_mode = WAL; BEGIN; "
                    "CREATE TABLE records (kind TEXT, key TEXT, checksum INTEGER, value BLOB, "
                    f"UNIQUE (kind, key)); PRAGMA user_version = {FORMAT_VERSION}; COMMIT"
                )
            if version == 1:
                self.__dict__["_database"] = database  # the migration reads and writes through this store
                self._upgrade_from_version_1()
                database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
                database.commit()
            if not marker.exists():
                write_atomic(marker, b"")
        return database

    def _upgrade_from_version_1(self) -> None:
        """It remembered whom each release covered, which is no longer needed, and kept summaries among its rounds."""
        for release, stored in self.all("study").items():
            study = json.loads(stored)
            del study["terms"], study["rounds"]
            self.put_json("study", release, study | {"steward_approved": study["state"] == "allowed"})
            for round_ in self.all(f"rounds {release}").values():
                for asked, answer in json.loads(round_):
                    if asked["ask"] == "summary":
                        self.put_json("summary", release, answer)
        for kind in ("roster", "secret", "set", "people", "answers *", "cuts *"):
            self.remove(kind)

    def _damaged(self, how: str) -> UserError:
        return UserError(
            f"The ledger {self.path} is damaged ({how}), so nothing is released. Restore it from a backup. Removing "
            f"{self.folder} starts afresh, and forgets the budgets that were spent and the site's key."
        )


def _checksum(kind: str, key: str, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(f"{kind}\0{key}".encode()))
