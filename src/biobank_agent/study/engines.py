"""Where a study's coordinator runs. A front end needs only this and the run folder."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Thread
from typing import Protocol

from biobank_agent.core.errors import BusyError
from biobank_agent.study.coordinator.link import Link
from biobank_agent.study.coordinator.machine import Coordinator
from biobank_agent.study.coordinator.proposing import Discovery, discover
from biobank_agent.study.coordinator.run_folder import RunFolder
from biobank_agent.study.embedded import EmbeddedTransport


class Engine(Protocol):
    def create(self, path: Path) -> RunFolder:
        """A new, empty run."""

    def start(self, run: RunFolder) -> None:
        """Drive the run in the background, from whatever state it is in, until it ends."""

    def discover(self) -> Discovery:
        """What the sites hold."""


@dataclass(frozen=True)
class EmbeddedEngine:
    sites_root: Path

    def create(self, path: Path) -> RunFolder:
        return RunFolder.create(path, self.sites_root)

    def start(self, run: RunFolder) -> None:
        coordinator = Coordinator(run, EmbeddedTransport(self.sites_root))

        def drive() -> None:
            with suppress(BusyError):  # it already has a coordinator
                coordinator.drive()

        Thread(target=drive, daemon=True).start()

    def discover(self) -> Discovery:
        return discover(Link(EmbeddedTransport(self.sites_root)))
