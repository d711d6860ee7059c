"""The studies that a console shows: those in its output folder, and one that it was attached to."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import RLock
from typing import TYPE_CHECKING, Literal

from starlette.exceptions import HTTPException

from biobank_agent.core.documents import Model, read_document
from biobank_agent.core.errors import UserError
from biobank_agent.core.files import write_json
from biobank_agent.study.coordinator.brief import Brief
from biobank_agent.study.coordinator.run_folder import RunFolder, Status, new_name

if TYPE_CHECKING:
    from biobank_agent.study.engines import Engine


class Session(Model):
    """`server/console.json`, the console's own note on a run."""

    schema_version: Literal[1] = 1
    started_on: str | None = None
    """The sites and engine of the console that started it. Only such a console resumes it."""
    archived: bool = False


@dataclass(frozen=True)
class Listed:
    id: str
    status: Status


class Studies:
    def __init__(
        self,
        root: Path,
        engine: Engine | None = None,
        source: str = "",
        attached: RunFolder | None = None,
        take_up: Callable[[RunFolder], None] = lambda run: None,
    ) -> None:
        """`source` names the engine and its sites. `take_up` may drive a run whose own process has gone."""
        self.root, self.engine, self._source, self._take_up = root, engine, source, take_up
        self._attached = {attached.path.name: attached.path} if attached else {}
        self._started: set[Path] = set()
        self._statuses: dict[str, tuple[int, Status]] = {}
        self._lock = RLock()
        self._current = next(iter(self._attached), None) or self._left_open()

    @property
    def current(self) -> str | None:
        """The study that the console opens on, while its folder can be read."""
        id = self._current
        return id if id and self._status(str(self._path(id))) else None

    def open(self, id: str) -> RunFolder:
        path = self._path(id)
        with suppress(UserError, OSError):
            if path.name == id and not id.startswith("."):
                return RunFolder.open(path)
        raise HTTPException(404, "There is no such study here. It may have been moved or deleted.")

    def listed(self, words: str = "") -> list[Listed]:
        """The latest first. A folder that cannot be read is left out here, and says why when it is opened."""
        found = [Listed(id, status) for id, path in self._folders().items() if (status := self._status(path))]
        wanted = words.casefold().split()
        found = [it for it in found if all(word in f"{it.status.question} {it.id}".casefold() for word in wanted)]
        return sorted(found, key=lambda it: it.status.since, reverse=True)

    def begin(self, brief: Brief) -> str:
        if self.engine is None:
            raise UserError("This console only follows a study. To start new ones, give serve-ui a --sites-root.")
        with self._lock:
            if (current := self.current) and _repeats(self.open(current), brief):
                return current
            run = self.engine.create(self.root / new_name())
            try:
                write_json(_note(run), Session(started_on=self._source))
                run.submit_brief(brief)
                self.engine.start(run)
            except UserError:
                shutil.rmtree(run.path)
                raise
            self._started.add(run.path)
            self._current = run.path.name
            return self._current

    def resume(self, run: RunFolder) -> None:
        """Go on with an unfinished study that an earlier process of this console started."""
        with self._lock:
            if self.engine and run.path not in self._started and self.is_own(run) and _is_orphaned(run):
                self.engine.start(run)
                self._started.add(run.path)

    def wake(self, run: RunFolder) -> None:
        """After a submission, see that something acts on it."""
        if self.is_own(run):
            self.resume(run)
        elif _is_orphaned(run):
            self._take_up(run)

    def stop(self, run: RunFolder) -> None:
        if not run.status().state.is_final:
            run.request_abort()
            self.wake(run)

    def archive(self, run: RunFolder) -> None:
        self.stop(run)
        write_json(_note(run), session(run).model_copy(update={"archived": True}))
        if self._current == run.path.name:
            self._current = None

    def is_own(self, run: RunFolder) -> bool:
        return session(run).started_on == self._source

    def _path(self, id: str) -> Path:
        return self._attached.get(id, self.root / id)

    def _left_open(self) -> str | None:
        for id, path in sorted(self._folders().items(), reverse=True):
            with suppress(UserError):
                if self.is_own(run := RunFolder.open(Path(path))):
                    return None if session(run).archived else id
        return None

    def _folders(self) -> dict[str, str]:
        entries = os.scandir(self.root) if self.root.is_dir() else ()
        found = {entry.name: entry.path for entry in entries if not entry.name.startswith(".")}
        return found | {id: str(path) for id, path in self._attached.items()}

    def _status(self, folder: str) -> Status | None:
        try:
            # With a thousand studies, making Path objects would take longer than asking the disk.
            changed = os.stat(f"{folder}/server/state.json").st_mtime_ns  # noqa: PTH116
            known = self._statuses.get(folder)
            if known is None or known[0] != changed or not known[1].state.is_final:
                known = self._statuses[folder] = changed, read_document(Path(folder, "server/state.json"), Status)
        except (OSError, UserError):
            return None
        return known[1]


def session(run: RunFolder) -> Session:
    return read_document(_note(run), Session) if _note(run).exists() else Session()


def _note(run: RunFolder) -> Path:
    return run.server / "console.json"


def _is_orphaned(run: RunFolder) -> bool:
    return not run.status().state.is_final and not run.is_driven()


def _repeats(run: RunFolder, brief: Brief) -> bool:
    """A form that is sent twice starts one study."""
    status = run.status()
    return status.attempt == 1 and not status.state.is_final and run.brief() == brief
