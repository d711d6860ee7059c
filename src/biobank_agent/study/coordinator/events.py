"""Live progress. Only these codes are written, so an event can carry no value or result."""

from typing import Literal

from pydantic import AwareDatetime

from biobank_agent.core.documents import Model, now

Status = Literal["started", "waiting", "finished", "failed"]

SITE_CODES: dict[str, tuple[str, Status, str]] = {
    "connected": ("connection", "finished", "Connected"),
    "disconnected": ("connection", "failed", "Disconnected"),
    "catalog_started": ("discovery", "started", "Describing its columns"),
    "catalog_finished": ("discovery", "finished", "Returned its profile"),
    "adapters_started": ("planning", "started", "Checking the proposal against its own data"),
    "adapters_finished": ("planning", "finished", "Returned its checks"),
    "waiting_for_steward": ("analysis", "waiting", "Waiting for its steward"),
    "analysis_started": ("analysis", "started", "Running the analyses"),
    "analysis_finished": ("analysis", "finished", "Signed and released the results"),
}
SERVER_CODES: dict[str, tuple[str, Status, str]] = {
    "STARTING": ("start", "started", "Starting"),
    "WAITING_FOR_QUESTION": ("question", "waiting", "Waiting for a question"),
    "DISCOVERING": ("discovery", "started", "Asking the sites what they hold"),
    "PLANNING": ("planning", "started", "Drafting the contract"),
    "WAITING_FOR_APPROVAL": ("approval", "waiting", "Waiting for the researcher's decision"),
    "REVISE": ("approval", "finished", "Revising the proposal"),
    "APPROVED": ("approval", "finished", "Approved"),
    "DISPATCHING_ANALYSIS": ("analysis", "started", "Running the approved analyses"),
    "reporting": ("report", "started", "Writing the report"),
    "COMPLETED": ("report", "finished", "Completed"),
    "FAILED": ("end", "failed", "Failed"),
    "REJECTED": ("end", "finished", "Rejected"),
    "EXPIRED": ("end", "failed", "Expired"),
    "ABORTED": ("end", "failed", "Stopped"),
}


class Event(Model):
    code: str
    phase: str
    actor: Literal["server", "site"]
    site: str | None
    status: Status
    timestamp: AwareDatetime
    message: str

    @classmethod
    def of(cls, code: str, site: str | None = None) -> "Event":
        phase, status, message = SITE_CODES[code] if site else SERVER_CODES[code]
        actor: Literal["server", "site"] = "site" if site else "server"
        return cls(code=code, phase=phase, actor=actor, site=site, status=status, timestamp=now(), message=message)


class Events(Model):
    schema_version: Literal[1] = 1
    events: list[Event] = []


class Participants(Model):
    schema_version: Literal[1] = 1
    clients: list[str] = []
