"""An append-only log in which each line holds the digest of the one before."""

import os
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock
from pydantic import AwareDatetime, ValidationError

from biobank_agent.core.digests import canonical, digest
from biobank_agent.core.documents import Model, now
from biobank_agent.core.errors import UserError

GENESIS = "0" * 64


class Entry(Model):
    schema_version: Literal[1]
    at: AwareDatetime
    event: str
    details: dict[str, Any]
    previous: str
    digest: str

    def expected_digest(self) -> str:
        return digest(self.model_dump(exclude={"digest"}))


class AuditLog:
    def __init__(self, path: Path) -> None:
        self.path = path

    def append(self, event: str, **details: Any) -> Entry:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path.with_name(f".{self.path.name}.lock")), self.path.open("a+b") as file:
            end, last = self._last_whole_line()
            previous = self._parse(last, "its last line").digest if last else GENESIS
            draft = Entry(schema_version=1, at=now(), event=event, details=details, previous=previous, digest="")
            entry = draft.model_copy(update={"digest": draft.expected_digest()})
            file.truncate(end)  # a line torn by a crash was never acknowledged
            file.write(canonical(entry) + b"\n")
            file.flush()
            os.fsync(file.fileno())
        return entry

    def entries(self) -> list[Entry]:
        """Every entry, after checking the whole chain."""
        lines = self.path.read_bytes().split(b"\n")[:-1] if self.path.exists() else []
        entries: list[Entry] = []
        for number, line in enumerate(lines, 1):
            entry = self._parse(line, f"line {number}")
            if entry.previous != (entries[-1].digest if entries else GENESIS):
                raise UserError(f"{self.path}: entries were removed, added or reordered before line {number}.")
            entries.append(entry)
        return entries

    def _parse(self, line: bytes, place: str) -> Entry:
        try:
            entry = Entry.model_validate_json(line)
        except ValidationError:
            raise UserError(f"{self.path}: {place} is damaged, or was written by a newer release.") from None
        if entry.digest != entry.expected_digest():
            raise UserError(f"{self.path}: {place} was changed after it was written.")
        return entry

    def _last_whole_line(self) -> tuple[int, bytes]:
        """Where the last complete line ends, and that line, without reading a long log from its start."""
        size, window = self.path.stat().st_size, 4096
        with self.path.open("rb") as file:
            while True:
                start = file.seek(max(0, size - window))
                *lines, torn = file.read().split(b"\n")
                if len(lines) > 1 or start == 0:
                    return size - len(torn), lines[-1] if lines else b""
                window *= 8
