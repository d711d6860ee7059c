"""At a job's server: deliver one message to many sites, and keep track of each until it has answered.

Tasks are pushed as auxiliary messages, which a site still passes through its task filters. Waiting for clients to
fetch them would cost up to two seconds a round.
"""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from threading import Condition, Thread
from typing import Any
from uuid import uuid4

from nvflare.apis.fl_constant import ReservedTopic, ReturnCode
from nvflare.apis.shareable import ReservedHeaderKey, Shareable

from biobank_agent.flare.wire import GOODBYE, HELLO, Command, Delivery, Limits
from biobank_agent.study.coordinator.events import SITE_CODES

# The server's parent process holds a lock, shared by all jobs, for as long as a command takes.
_HOLD_SECONDS = 0.1
_ATTEMPT_SECONDS = 5.0
_MOST_PROGRESS = 20
_UNREACHED = {
    ReturnCode.COMMUNICATION_ERROR,
    ReturnCode.TIMEOUT,
    ReturnCode.ERROR,
    ReturnCode.SERVICE_UNAVAILABLE,
    ReturnCode.SERVER_NOT_READY,
    ReturnCode.TOPIC_UNKNOWN,
    ReturnCode.TASK_ABORTED,
}


@dataclass
class _Errand:
    command: Command
    number: int
    working: set[str]
    progress: list[tuple[str, str]] = field(default_factory=list)
    replies: dict[str, str] = field(default_factory=dict)
    lost: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)


class Courier:
    def __init__(self, engine: Any, clients: Iterable[str], limits: Limits) -> None:
        self._engine, self._clients, self._limits = engine, set(clients), limits
        self._errand = _Errand(Command(op="stay"), 0, set())
        self._latest_command = -1
        self._reached: set[str] = set()
        self._changed = Condition()

    def call(self, command: Command) -> Delivery:
        with self._changed:
            if command.op == "send" and command.number > self._latest_command:
                self._latest_command = command.number
                self._begin(command)
            errand = self._errand
            self._changed.wait_for(lambda: not errand.working, _HOLD_SECONDS)
            return Delivery(
                done=not errand.working,
                progress=errand.progress,
                replies={} if errand.working else errand.replies,
                lost=errand.lost,
                failed=errand.failed,
                working=sorted(errand.working),
            )

    def say_goodbye(self) -> None:
        """Lets each site log and unlock a release that did not finish."""
        with self._changed:
            self._begin(Command(op="send", task=GOODBYE, clients=sorted(self._reached)))
            self._changed.wait_for(lambda: not self._errand.working, 1)

    def _begin(self, command: Command) -> None:
        joined = self._clients & {client.name for client in self._engine.get_clients()}
        wanted, number = set(command.clients), self._errand.number + 1
        self._errand = errand = _Errand(command, number, wanted & joined, lost=sorted(wanted - joined))
        for client in errand.working:
            Thread(target=self._deliver, args=[errand, client], daemon=True).start()

    def _deliver(self, errand: _Errand, client: str) -> None:
        patience = self._limits.start if errand.command.task == HELLO else self._limits.lost
        heard, message, seen = time.monotonic(), errand.command.message, 0
        while errand is self._errand and client in errand.working:
            reply = self._ask(client, errand, message, seen)
            with self._changed:
                if reply is not None and reply.get_return_code() not in _UNREACHED:
                    heard, message = time.monotonic(), ""
                    self._reached.add(client)
                    seen += _note(errand, client, reply)
                elif time.monotonic() - heard > patience:
                    self._reached.discard(client)
                    errand.lost.append(client)
                    errand.working.remove(client)
                else:
                    self._changed.wait(0.1)
                if not errand.working:
                    self._changed.notify_all()

    def _ask(self, client: str, errand: _Errand, message: str, seen: int) -> Shareable | None:
        request = Shareable({"number": errand.number, "message": message, "seen": seen})
        request.set_header(ReservedHeaderKey.TASK_NAME, errand.command.task)
        request.set_header(ReservedHeaderKey.TASK_ID, str(uuid4()))
        # A site that is still starting drops a message without a word, so a greeting is repeated soon.
        timeout = 1.5 if errand.command.task == HELLO else min(_ATTEMPT_SECONDS, self._limits.lost)
        with self._engine.new_context() as context:
            replies = self._engine.send_aux_request(
                [client], ReservedTopic.DO_TASK, request, timeout, context, optional=True
            )
        return (replies or {}).get(client)


def _note(errand: _Errand, client: str, reply: Shareable) -> int:
    """Record one reply, and count the progress codes in it. A code that is not known goes no further."""
    codes = reply.get("progress")
    if reply.get_return_code() != ReturnCode.OK or not isinstance(codes, list):
        errand.failed[client] = f"Its executor failed ({reply.get_return_code()}). Its staff can read why in its log."
        errand.working.remove(client)
        return 0
    room = _MOST_PROGRESS - sum(sender == client for sender, _ in errand.progress)
    errand.progress += [(client, code) for code in map(str, codes[:room]) if code in SITE_CODES]
    for key, outcomes in (("failed", errand.failed), ("reply", errand.replies)):
        if key in reply:
            outcomes[client] = str(reply[key])
            errand.working.discard(client)
    return len(codes)
