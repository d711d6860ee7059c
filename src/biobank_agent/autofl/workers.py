"""Warm processes in the job's interpreter, as many as the machine has room for."""

import errno
import json
import os
import re
import select
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import LifoQueue
from typing import Any

import psutil

from biobank_agent.autofl.config import Environment
from biobank_agent.autofl.environment import allowed
from biobank_agent.autofl.failures import StepFailed, Stopped
from biobank_agent.autofl.harness import WATCHERS
from biobank_agent.core.errors import UserError
from biobank_agent.core.home import home_path

# Safe to import before a fork. TensorFlow and JAX are not: they start threads.
_FORKABLE = "nvflare numpy scipy sklearn pandas torch torchvision biobank_agent".split()
_ON_GPUS = {"torch", "tensorflow", "jax", "lightning", "pytorch_lightning", "keras"}
_HARNESS = Path(__file__).parent / "harness" / "start.py"
_AGAIN = "Nothing was judged. Once that is mended, run the same command again."


class Worker:
    def __init__(self, command: list[str], variables: dict[str, str], must_stop: Callable[[], bool]) -> None:
        self._command, self._variables, self._must_stop = command, variables, must_stop
        self._process: subprocess.Popen[str] | None = None
        self._root = Path()

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder that goes even if this process is killed. It is not beside the job: NVFlare forbids spaces."""
        if self._process is None:
            self._start()
        folder = Path(tempfile.mkdtemp(dir=self._root))
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def ask(self, step: str, scratch: Path, log: Path, seconds: float | None, **arguments: Any) -> dict[str, Any]:
        assert self._process and self._process.stdin and self._process.stdout
        request = {"step": step, "scratch": scratch, "log": log, "seconds": seconds, "arguments": arguments}
        request["grace"] = 10 if step == "federate" else 0  # time to abort the job at the sites
        with suppress(BrokenPipeError):
            print(json.dumps(request, default=str), file=self._process.stdin, flush=True)
        while not select.select([self._process.stdout], [], [], 0.1)[0]:
            if self._must_stop():
                self.close()
                raise Stopped("The campaign was stopped.")
        if not (line := self._process.stdout.readline()):
            _check_room(scratch, log.parent)
            said = (self._root / "worker.log").read_text(errors="replace").strip().rpartition("\n")[2]
            self.close()
            if "nvflare" in said or "psutil" in said:
                raise UserError(f"{self._command[0]} cannot load NVFlare 2.9 ({said}). Choose the job's with --python.")
            raise StepFailed(f"The process that ran it was killed. {said}")
        reply: dict[str, Any] = json.loads(line)
        if "hindrance" in reply:
            raise UserError(f"{reply['hindrance']} {_AGAIN}")
        if "error" in reply:
            _check_room(scratch, log.parent, error=reply["error"])
            # A site or server that dies takes its exception with it, but has usually logged it.
            causes = re.findall(r"\b\w+Error: .{1,300}", log.read_text(errors="replace")) if reply.get("died") else []
            raise StepFailed(" ".join([reply["error"], *causes[:1]]), reply.get("in_watcher", False))
        return reply

    def close(self) -> None:
        if process := self._process:
            self._process = None
            process.communicate()
            shutil.rmtree(self._root, ignore_errors=True)

    def _start(self) -> None:
        self._root = Path(tempfile.mkdtemp(prefix="autofl-")).resolve()
        python, *libraries = self._command
        with (self._root / "worker.log").open("w") as log:
            self._process = subprocess.Popen(
                [python, "-u", _HARNESS, self._root, *libraries],
                cwd=self._root,
                env=self._variables,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                start_new_session=True,  # it outlives a kill of this process just long enough to end its children
            )


def _check_room(*folders: Path, error: str = "") -> None:
    """A full disk is no fault of a candidate's, and must not be recorded as one."""
    fullest = min(folders, key=lambda folder: shutil.disk_usage(folder).free)
    if shutil.disk_usage(fullest).free < 2**20 or os.strerror(errno.ENOSPC) in error:
        raise UserError(f"The disk that holds {fullest.parent} is full. {_AGAIN}")


class Workers:
    def __init__(
        self, environment: Environment, libraries: set[str], run_bytes: int, alone: bool, must_stop: Callable[[], bool]
    ) -> None:
        """`alone` is for a job whose runs could get in each other's way."""
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        gpus = _gpus() if _ON_GPUS & {library.partition(".")[0] for library in libraries} else []
        room = min(len(gpus) or cores, int(psutil.virtual_memory().available * 0.8) // max(run_bytes, 1))
        self.count = environment.parallel or (1 if alone or environment.kind != "sim" else max(room, 1))
        warm = sorted(library for library in libraries if library.partition(".")[0] in _FORKABLE)
        warm += [WATCHERS[name] for name in ("torch", "sklearn") if any(it.startswith(name) for it in warm)]
        warm += ["torch._dynamo"] * ("torch" in warm)  # the first optimiser would import it, at every site
        shared = {"OMP_NUM_THREADS": str(max(1, cores // self.count)), **allowed(environment.variables)}
        shared["AUTOFL_HARNESS"] = str(_HARNESS)
        shared["BIOBANK_AGENT_HOME"] = str(home_path().resolve())
        shared["PATH"] = f"{Path(environment.python).parent}{os.pathsep}{shared.get('PATH', '')}"
        self._all = []
        self._idle: LifoQueue[Worker] = LifoQueue()
        for slot in range(self.count):
            own = {"CUDA_VISIBLE_DEVICES": gpus[slot % len(gpus)]} if gpus and self.count > 1 else {}
            self._all.append(Worker([environment.python, *warm], shared | own, must_stop))
            self._idle.put(self._all[-1])

    @contextmanager
    def one(self) -> Iterator[Worker]:
        worker = self._idle.get()
        try:
            yield worker
        finally:
            self._idle.put(worker)

    def close(self) -> None:
        for worker in self._all:
            worker.close()


def _gpus() -> list[str]:
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [gpu for gpu in visible.split(",") if gpu not in ("", "-1")]
    if not shutil.which("nvidia-smi"):
        return []
    listed = subprocess.run(
        ["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"], capture_output=True, text=True
    )
    return listed.stdout.split() if listed.returncode == 0 else []
