"""A study's durable folder. Front ends write a question or a decision into it; only the coordinator changes state."""

from enum import StrEnum
from pathlib import Path
from threading import Lock
from typing import Any, Literal, Self, TypeVar

from filelock import FileLock, Timeout
from pydantic import AwareDatetime, Field

from biobank_agent.core.approvals import Approval, approve
from biobank_agent.core.audit import AuditLog
from biobank_agent.core.documents import Model, now, parse_document, read_document
from biobank_agent.core.errors import UserError
from biobank_agent.core.files import write_atomic, write_json
from biobank_agent.study.contract import Contract, read_contract
from biobank_agent.study.coordinator.brief import Brief
from biobank_agent.study.coordinator.events import SITE_CODES, Event, Events, Participants
from biobank_agent.study.language.request import Request
from biobank_agent.study.language.script import parse_script, read_script
from biobank_agent.study.language.understood import as_understood
from biobank_agent.study.model.contract import MAX_QUESTION, SCRIPT, at_any_site
from biobank_agent.study.model.results import Results
from biobank_agent.study.review import Review

M = TypeVar("M", bound=Model)


class State(StrEnum):
    STARTING = "STARTING"
    WAITING_FOR_QUESTION = "WAITING_FOR_QUESTION"
    DISCOVERING = "DISCOVERING"
    PLANNING = "PLANNING"
    WAITING_FOR_APPROVAL = "WAITING_FOR_APPROVAL"
    REVISE = "REVISE"
    APPROVED = "APPROVED"
    DISPATCHING_ANALYSIS = "DISPATCHING_ANALYSIS"
    COMPLETED = "COMPLETED"
    FAILED = "FAILED"
    REJECTED = "REJECTED"
    EXPIRED = "EXPIRED"
    ABORTED = "ABORTED"

    @property
    def is_final(self) -> bool:
        return self in (State.COMPLETED, State.FAILED, State.REJECTED, State.EXPIRED, State.ABORTED)


class Status(Model):
    schema_version: Literal[1] = 1
    state: State = State.STARTING
    attempt: int = 1
    since: AwareDatetime
    question: str = ""
    detail: str = ""
    """Why the study ended as it did, and what to do."""
    waiting_for: dict[str, str] = {}
    sites_root: str | None = None
    """For a study on the embedded engine, so that another process can take it up."""


class Decision(Model):
    schema_version: Literal[1] = 1
    decision: Literal["approve", "reject", "revise"]
    by: str = Field(min_length=1, max_length=200)
    review_digest: str
    reason: str = Field("", max_length=MAX_QUESTION)
    """For a revision, the guidance."""
    answers: dict[str, str] = {}
    edited: Contract | None = None
    """For a revision by hand: the next proposal itself."""
    script: str | None = None
    """Or its whole script."""
    approval: Approval | None = None

    @classmethod
    def approving(cls, review: Review, by: str) -> Self:
        approval = approve(review.contract_digest, by=by, review_digest=review.digest)
        return cls(decision="approve", by=approval.by, review_digest=review.digest, approval=approval)

    @classmethod
    def stated(cls, review: Review, decision: str, by: str, **details: Any) -> Self:
        """A rejection or a revision, from what a person typed."""
        typed = {"decision": decision, "by": by, "review_digest": review.digest, **details}
        return parse_document(typed, cls, source="The decision")

    def check(self, review: Review) -> None:
        if self.review_digest != review.digest:
            changed = f" What changed: {' '.join(review.changes)}" if review.changes else ""
            raise UserError(f"That decision was for an earlier review. Read the current one and decide again.{changed}")
        if self.decision == "approve":
            if review.blockers:
                raise UserError(f"This proposal cannot be approved. {' '.join(review.blockers)}")
            if self.approval is None or self.approval.review_digest != review.digest:
                raise UserError("The approval does not sign this review.")
            self.approval.check(review.contract_digest)
        choices = {question.id: [choice.id for choice in question.choices] for question in review.questions}
        for question, choice in self.answers.items():
            named = [ids for id, ids in choices.items() if question in (id, at_any_site(id))]
            if not any(choice in ids for ids in named):
                raise UserError(f"'{choice}' is not a choice of an open question named '{question}'.")
        if self.script:
            parse_script(self.script)
        if self.decision == "revise" and not (
            self.reason.strip() or self.answers or self.edited or self.script or review.revision_points
        ):
            raise UserError("Say what to change: a revision needs guidance, an answer or an edit.")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.server = path / "server"
        self.audit = AuditLog(path / "audit.jsonl")
        self.driver_lock = FileLock(self.server / ".driver.lock", thread_local=False)
        self._adding_event, self._writing_events = Lock(), Lock()
        self._events: list[Event] = []
        self._events_written = 0

    @classmethod
    def create(cls, path: Path, sites_root: Path | None = None) -> Self:
        run = cls(path)
        try:
            if path.is_file() or (path.exists() and any(path.iterdir())):
                raise FileExistsError
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
            run.server.mkdir()
        except FileExistsError:
            raise UserError(
                f"{path} already exists and will not be overwritten. Choose another output folder."
            ) from None
        write_json(run.server / "state.json", Status(since=now(), sites_root=sites_root and str(sites_root.resolve())))
        return run

    @classmethod
    def open(cls, path: Path) -> Self:
        if not (path / "server" / "state.json").is_file():
            raise UserError(f"{path} is not a study's run folder.")
        return cls(path)

    def status(self) -> Status:
        return read_document(self.server / "state.json", Status)

    def is_driven(self) -> bool:
        """Whether a coordinator, in any process, is at work on this run."""
        try:
            with FileLock(self.driver_lock.lock_file).acquire(blocking=False):
                return False
        except Timeout:
            return True

    def attempt(self, number: int | None = None) -> Path:
        return self.server / "attempts" / str(number or self.status().attempt)

    def brief(self) -> Brief | None:
        return _optional(self.attempt() / "brief.json", Brief)

    def proposal(self, attempt: int | None = None) -> Contract:
        return read_contract(self.attempt(attempt) / "proposal.json")

    def last_plan(self) -> Contract:
        """What a planner last proposed, before any edit by hand; or else the first proposal."""
        attempts = range(self.status().attempt, 0, -1)
        proposals = (self.proposal(at) for at in attempts if not (self.attempt(at) / "given.json").exists())
        return next((it for it in proposals if it.planner != SCRIPT), None) or self.proposal(1)

    def request(self, attempt: int | None = None) -> Request:
        """What an edit starts from: the script as it was written or, for a contract that was given, as understood."""
        path = self.attempt(attempt) / "request.yaml"
        return read_script(path) if path.exists() else as_understood(self.proposal(attempt))

    def repeat_last_attempt(self) -> None:
        """Forget a revision that could not be followed."""
        last = self.attempt(self.status().attempt - 1)
        for name in ("brief.json", "given.json", "request.yaml"):
            if (last / name).exists():
                write_atomic(self.attempt() / name, (last / name).read_bytes())

    def review(self, attempt: int | None = None) -> Review:
        return read_document(self.attempt(attempt) / "review.json", Review)

    def decision(self, attempt: int | None = None) -> Decision | None:
        return _optional(self.attempt(attempt) / "decision.json", Decision)

    def contract(self) -> Contract:
        return read_contract(self.path / "contract.json")

    def results(self) -> Results:
        return read_document(self.path / "results.json", Results)

    def events(self) -> list[Event]:
        return (_optional(self.server / "workflow_events.json", Events) or Events()).events

    def participants(self) -> list[str]:
        return (_optional(self.server / "participants.json", Participants) or Participants()).clients

    def submit_brief(self, brief: Brief) -> None:
        self._submit(self.attempt(1) / "brief.json", brief, "This study already has its question.")

    def submit_proposal(self, contract: Contract) -> None:
        """Start from a contract, proposed or approved, in place of a planner's."""
        self._submit(self.attempt(1) / "given.json", contract.as_document(), "This study already has its proposal.")

    def awaited_review(self) -> Review:
        return self.review(self._awaited_attempt())

    def submit_decision(self, decision: Decision) -> None:
        attempt = self._awaited_attempt()
        decision.check(self.review(attempt))
        self._submit(self.attempt(attempt) / "decision.json", decision, "This proposal was already decided.")

    def request_abort(self) -> None:
        write_atomic(self.server / "abort", b"")

    def abort_requested(self) -> bool:
        return (self.server / "abort").exists()

    def update(self, **changes: Any) -> None:
        write_json(self.server / "state.json", self.status().model_copy(update=changes))

    def add_event(self, code: str, site: str | None = None) -> None:
        """What a site sends is ignored unless it is a participant's and a known code."""
        if site is not None and (code not in SITE_CODES or site not in self.participants()):
            return
        with self._adding_event:
            self._events = [*(self._events or self.events()), Event.of(code, site)]
            position = len(self._events)
        # When many sites report at once, one write serves all that were waiting for their turn.
        with self._writing_events:
            if position > self._events_written:
                events = self._events
                write_json(self.server / "workflow_events.json", Events(events=events))
                self._events_written = len(events)

    def _awaited_attempt(self) -> int:
        status = self.status()
        if status.state is not State.WAITING_FOR_APPROVAL:
            raise UserError(f"This study is not waiting for a decision: it is {status.state}. {status.detail}".strip())
        return status.attempt

    def _submit(self, path: Path, document: object, if_taken: str) -> None:
        try:
            write_json(path, document, overwrite=False)
        except FileExistsError:
            raise UserError(if_taken) from None


def new_name() -> str:
    """For a run's folder. Such names sort by age."""
    return f"{now():%Y%m%d-%H%M%S-%f}"


def _optional(path: Path, model: type[M]) -> M | None:
    return read_document(path, model) if path.exists() else None
