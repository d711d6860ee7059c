"""Jobs on NVFlare's simulator, which runs in a process of its own and ends when this one does."""

import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path

from biobank_agent.core.documents import now
from biobank_agent.flare.definition import JOB_NAME, relay_job, write_job
from biobank_agent.flare.local import CHUNK_BYTES, client_names, prepare_simulator
from biobank_agent.flare.processes import end_trees
from biobank_agent.flare.transport import Lost
from biobank_agent.flare.wire import EXECUTOR, RELAY, Command, Delivery, Limits
from biobank_agent.study.embedded import site_folders


class Simulator:
    def __init__(self, workspace: Path, sites_root: Path, limits: Limits) -> None:
        self._workspace, self._limits = workspace.resolve(), limits
        self._folders = site_folders(sites_root)
        self.clients = client_names(self._folders)

    def launch(self) -> "SimulatedJob":
        # The simulator empties the folder that it is given, so each job gets a new one.
        self._workspace.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=f"{now():%Y%m%d-%H%M%S}-", dir=self._workspace))
        prepare_simulator(folder / "parties", self._folders, [RELAY, EXECUTOR])
        return SimulatedJob(folder, list(self.clients.values()), self._limits)


class SimulatedJob:
    def __init__(self, folder: Path, clients: list[str], limits: Limits) -> None:
        self.id, self.clients, self.definition = folder.name, clients, relay_job(clients, limits)
        self._log = folder / "simulator.log"
        write_job(folder / JOB_NAME, self.definition)
        self._pipe, theirs = Pipe()
        command = [sys.executable, "-m", "biobank_agent.flare.simulator_process", str(theirs.fileno()), *clients]
        environment = {"OPENBLAS_NUM_THREADS": "1", "NVFLARE_STREAMING_CHUNK_SIZE": str(CHUNK_BYTES), **os.environ}
        if own_home := environment.get("BIOBANK_AGENT_HOME"):
            environment["BIOBANK_AGENT_HOME"] = str(Path(own_home).resolve())
        with theirs, self._log.open("wb") as log:
            self._process = subprocess.Popen(
                command,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is the coordinator's to handle
            )
        self._awaiting = False

    def call(self, command: Command) -> Delivery | None:
        try:
            if self._awaiting:  # the answer to an earlier call, which timed out or was interrupted
                if not self._pipe.poll(1):
                    return None
                self._pipe.recv_bytes()
            self._awaiting = True
            self._pipe.send_bytes(command.model_dump_json().encode())
            if not self._pipe.poll(2):
                return None
            answer, self._awaiting = self._pipe.recv_bytes(), False
        except (EOFError, OSError):
            raise Lost(f"NVFlare's simulator stopped. Its log is {self._log}.") from None
        return Delivery.model_validate_json(answer) if answer else None

    def close(self) -> None:
        with suppress(Lost):
            self.call(Command(op="end"))
        self._pipe.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(2)
        if self._process.poll() is None:
            end_trees([self._process.pid])
            self._process.wait()
