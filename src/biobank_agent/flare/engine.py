"""The engines that run a study over NVFlare. The coordinator stays in this process, with the researcher's key."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Thread
from typing import Literal

from biobank_agent.core.documents import Model, read_document
from biobank_agent.core.errors import BusyError, require_extra
from biobank_agent.core.files import write_json
from biobank_agent.core.home import home
from biobank_agent.flare.transport import Host, JobTransport
from biobank_agent.flare.wire import Limits
from biobank_agent.study.coordinator.link import Link
from biobank_agent.study.coordinator.machine import Coordinator
from biobank_agent.study.coordinator.outputs import load_drawing_early
from biobank_agent.study.coordinator.proposing import Discovery, discover
from biobank_agent.study.coordinator.run_folder import RunFolder, Status
from biobank_agent.study.engines import EmbeddedEngine


class _Origin(Model):
    """`server/engine.json`: how another process takes the run up."""

    schema_version: Literal[1] = 1
    workspace: Path | None = None
    sites_root: Path | None = None
    admin_kit: Path | None = None


@dataclass(frozen=True)
class FlareEngine(ABC):
    limits: Limits = field(default_factory=Limits, kw_only=True)

    def __post_init__(self) -> None:
        require_extra("nvflare", "nvflare", "Running on NVIDIA FLARE")

    def create(self, path: Path) -> RunFolder:
        run = RunFolder.create(path)
        write_json(run.server / "engine.json", self._origin())
        return run

    def connect(self, run: RunFolder | None = None) -> JobTransport:
        """A transport for `study.api`, to use in a `with` block. Given a run, it records its job there."""
        transport = JobTransport(self._host(), self.limits, run)
        if run:
            load_drawing_early()  # while the job starts
        return transport

    def drive(self, run: RunFolder, on_status: Callable[[Status], None] = lambda status: None) -> Status:
        with self.connect(run) as transport:
            return Coordinator(run, transport, on_status=on_status).drive()

    def start(self, run: RunFolder) -> None:
        if run.is_driven() or run.status().state.is_final:
            return
        transport = self.connect(run)

        def drive() -> None:
            with suppress(BusyError), transport:
                Coordinator(run, transport).drive()

        Thread(target=drive, daemon=True).start()

    def discover(self) -> Discovery:
        with self.connect() as transport:
            return discover(Link(transport))

    @abstractmethod
    def _host(self) -> Host: ...

    @abstractmethod
    def _origin(self) -> _Origin: ...


@dataclass(frozen=True)
class SimulatorEngine(FlareEngine):
    workspace: Path
    sites_root: Path

    def discover(self) -> Discovery:
        """The same sites answer the same, without the seconds that a simulator takes to start."""
        return EmbeddedEngine(self.sites_root).discover()

    def _host(self) -> Host:
        from biobank_agent.flare.simulator import Simulator

        return Simulator(self.workspace, self.sites_root, self.limits)

    def _origin(self) -> _Origin:
        return _Origin(workspace=self.workspace.resolve(), sites_root=self.sites_root.resolve())


@dataclass(frozen=True)
class FederationEngine(FlareEngine):
    admin_kit: Path

    def _host(self) -> Host:
        from biobank_agent.flare.admin import Federation

        return Federation(self.admin_kit, self.limits)

    def _origin(self) -> _Origin:
        return _Origin(admin_kit=self.admin_kit.resolve())


def engine_of(run: RunFolder) -> FlareEngine | None:
    """The engine that made this run, unless that was the embedded one."""
    if not (path := run.server / "engine.json").exists():
        return None
    origin = read_document(path, _Origin)
    if origin.sites_root:
        return SimulatorEngine(origin.workspace or home("simulator"), origin.sites_root)
    return FederationEngine(origin.admin_kit) if origin.admin_kit else None
