"""The coordinator's end of a job, on the simulator or a federation. A job lasts only while it is of use."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from threading import Event, RLock, Thread
from typing import Protocol, Self

from pydantic import ValidationError

from biobank_agent import __version__
from biobank_agent.core.errors import UserError
from biobank_agent.flare.definition import Definition, record_job
from biobank_agent.flare.wire import HELLO, PLANNING, Command, Delivery, Limits, Party, kind_of, task_for
from biobank_agent.study.coordinator.run_folder import RunFolder
from biobank_agent.study.messages import Progress, Refused, Reply

# No site holds anything between these, so a fresh job can take them.
_RESTARTABLE = (*PLANNING, "open")
_AGAIN = "Once that is mended, run the same contract again: nothing is released twice."


class Lost(UserError):
    """The job, or a site's part in it, has gone."""


class Job(Protocol):
    id: str
    definition: Definition
    clients: list[str]

    def call(self, command: Command) -> Delivery | None:
        """None while the server cannot take commands. Raises Lost when it never will."""

    def close(self) -> None: ...


class Host(Protocol):
    """Where jobs run."""

    clients: dict[str, str]
    """Each site's NVFlare client."""

    def launch(self) -> Job: ...


@dataclass
class _Running:
    job: Job
    parties: dict[str, Party] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)
    announced: bool = False


class JobTransport:
    """Use it in a `with` block, which starts a job in the background and ends it."""

    def __init__(self, host: Host, limits: Limits, run: RunFolder | None = None) -> None:
        self._host, self._limits, self._run = host, limits, run
        self._site_of = {client: site for site, client in host.clients.items()}
        self._running: _Running | None = None
        self._failed_start: tuple[float, UserError] | None = None
        self._absent: set[str] = set()
        self._numbers = count()
        self._used = time.monotonic()
        self._turn, self._closed = RLock(), Event()
        self._keeper = Thread(target=self._keep, daemon=True)

    @property
    def sites(self) -> list[str]:
        return sorted(self._host.clients)

    def __enter__(self) -> Self:
        self._keeper.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._closed.set()
        self._keeper.join()
        self._end_job()

    def exchange(self, message: bytes, sites: Sequence[str], progress: Progress) -> dict[str, bytes]:
        kind = kind_of(message)
        with self._turn:
            try:
                if kind in _RESTARTABLE and self._running and self._running.announced:
                    with suppress(Lost):
                        return self._exchange(self._running, kind, message, sites, progress)
                    self._end_job()
                if kind not in _RESTARTABLE and self._running is None:
                    raise Lost(f"The job ended during the release. {_AGAIN}")
                return self._exchange(self._running or self._start_job(), kind, message, sites, progress)
            finally:
                # A job is never idle in the middle of a release.
                self._used = math.inf if kind in ("open", "begin", "round", "sign") else time.monotonic()

    def _exchange(
        self, running: _Running, kind: str, message: bytes, sites: Sequence[str], progress: Progress
    ) -> dict[str, bytes]:
        self._announce(running, progress)
        if faults := [f"Site {site} stopped. {running.faults[site]}" for site in sites if site in running.faults]:
            raise UserError(" ".join(faults))
        absent = [site for site in sites if site not in running.parties]
        if absent and (kind != "discover" or not running.parties):
            raise Lost(f"{', '.join(absent)} is not connected, or did not take up the job. {_AGAIN}")
        present = [site for site in sites if site not in absent]
        delivery = self._deliver(running.job, task_for(kind), message.decode(), present, progress)
        for client, reason in delivery.failed.items():
            raise UserError(f"Site {self._site_of[client]} stopped. {reason}")
        if lost := [self._site_of[client] for client in delivery.lost]:
            for site in lost:
                del running.parties[site]
            self._note_absent(running, progress)
            raise Lost(f"The connection to {', '.join(lost)} was lost. {_AGAIN}")
        # Planning goes on without a site that is down, and the review says so.
        away = Reply(body=Refused(reason="It is not connected.", by_policy=True)).model_dump_json().encode()
        replies = {self._site_of[client]: reply.encode() for client, reply in delivery.replies.items()}
        return dict.fromkeys(absent, away) | replies

    def _deliver(self, job: Job, task: str, message: str, sites: Sequence[str], progress: Progress) -> Delivery:
        number, began, seen = next(self._numbers), time.monotonic(), 0
        clients = [self._host.clients[site] for site in sites]
        command = Command(op="send", number=number, task=task, message=message, clients=clients)
        awaited = ""
        while True:
            try:
                delivery = self._call(job, command, self._limits.start if task == HELLO else self._limits.lost)
            except Lost as error:
                # NVFlare ends a whole job when one site's process crashes, and does not say whose.
                raise Lost(f"{error} It was waiting for {awaited}." if awaited else str(error)) from None
            awaited = ", ".join(self._site_of[client] for client in delivery.working)
            for client, code in delivery.progress[seen:]:
                progress(self._site_of[client], code)
            if delivery.done or (task != HELLO and (delivery.lost or delivery.failed)):
                return delivery
            seen, command = len(delivery.progress), Command(op="poll", number=number)
            if task != HELLO and time.monotonic() - began > self._limits.answer:
                raise UserError(f"No answer came from {awaited} within {self._limits.answer:g} seconds.")
            time.sleep(min((time.monotonic() - began) / 50, 1))

    def _call(self, job: Job, command: Command, patience: float) -> Delivery:
        began = time.monotonic()
        while True:
            if self._closed.is_set() or (self._run and self._run.abort_requested()):
                raise UserError("The study was stopped.")
            if delivery := job.call(command):
                return delivery
            if time.monotonic() - began > patience:
                raise Lost(f"NVFlare's server has not answered for the job in {patience:g} seconds. {_AGAIN}")
            time.sleep(0.05)

    def _start_job(self) -> _Running:
        if self._failed_start and time.monotonic() - self._failed_start[0] < 5:
            raise self._failed_start[1]
        try:
            self._running = running = _Running(self._host.launch())
            sites = [self._site_of[client] for client in running.job.clients]
            greeted = self._deliver(running.job, HELLO, "", sites, lambda site, code: None)
        except UserError as error:
            self._end_job()
            self._failed_start = time.monotonic(), error
            raise
        running.faults = {self._site_of[client]: reason for client, reason in greeted.failed.items()}
        for client, reply in greeted.replies.items():
            site = self._site_of[client]
            try:
                party = running.parties[site] = Party.model_validate_json(reply)
                version = party.version[:20]
            except ValidationError:
                version = "in another version"
            if version != __version__:
                running.faults[site] = (
                    f"It runs biobank-agent {version}, and the coordinator {__version__}. Install the same."
                )
        return running

    def _announce(self, running: _Running, progress: Progress) -> None:
        """Done at a job's first use, since only then is this coordinator sure to own the run folder."""
        if running.announced:
            return
        running.announced = True
        self._note_absent(running, progress)
        if self._run:
            record_job(self._run.server / "job", running.job.definition, running.job.id, running.parties)

    def _note_absent(self, running: _Running, progress: Progress) -> None:
        absent = set(self.sites) - set(running.parties)
        for site in sorted(absent ^ self._absent):
            progress(site, "disconnected" if site in absent else "connected")
        self._absent = absent

    def _end_job(self) -> None:
        with self._turn:
            running, self._running = self._running, None
            if running:
                running.job.close()

    def _keep(self) -> None:
        """Start the first job early, renew its lease, and give it up when nobody has used it for long."""
        self._quietly(lambda: self._running or self._start_job())
        while not self._closed.wait(min(self._limits.lease, self._limits.idle) / 4):
            self._quietly(self._renew)

    def _renew(self) -> None:
        if self._running and time.monotonic() - self._used > self._limits.idle:
            self._end_job()
        elif self._running:
            self._call(self._running.job, Command(op="stay"), self._limits.lost)

    def _quietly(self, action: Callable[[], object]) -> None:
        # The next exchange starts a new job, or meets the same fault and reports it.
        with self._turn:
            try:
                action()
            except (UserError, OSError):
                self._end_job()
