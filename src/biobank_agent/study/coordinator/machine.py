"""The state machine of a study, for every front end and transport. Each state is one method that names the next."""

import time
from collections.abc import Callable, Collection
from datetime import timedelta
from pathlib import Path
from typing import TypeVar

from filelock import Timeout

from biobank_agent.core.digests import digest
from biobank_agent.core.documents import now
from biobank_agent.core.errors import BusyError, UserError
from biobank_agent.core.files import write_atomic, write_json
from biobank_agent.study.contract import Contract, read_contract
from biobank_agent.study.coordinator import outputs, proposing
from biobank_agent.study.coordinator.brief import Brief
from biobank_agent.study.coordinator.dispatch import dispatch
from biobank_agent.study.coordinator.events import Participants
from biobank_agent.study.coordinator.link import Link
from biobank_agent.study.coordinator.run_folder import Decision, RunFolder, State, Status
from biobank_agent.study.language.nodes import ScriptError
from biobank_agent.study.language.script import script_text
from biobank_agent.study.messages import Transport
from biobank_agent.study.report.names import file_stem

T = TypeVar("T")
PATIENCE = timedelta(days=7)
_POLL_SECONDS = 0.05
_STOPPED = "The study was stopped."


class _Ended(Exception):
    def __init__(self, state: State, detail: str) -> None:
        self.state, self.detail = state, detail


class Coordinator:
    def __init__(
        self,
        run: RunFolder,
        transport: Transport,
        *,
        patience: timedelta = PATIENCE,
        stopped: Callable[[], bool] = lambda: False,
        on_status: Callable[[Status], None] = lambda status: None,
    ) -> None:
        """`patience` bounds each wait for a person. `stopped` lets a host abort the study."""
        self.run = run
        self.link = Link(transport, lambda site, code: run.add_event(code, site))
        self._patience, self._stopped, self._on_status = patience, stopped, on_status
        self._discovery: proposing.Discovery | None = None

    def drive(self, until: Collection[State] = ()) -> Status:
        """Go on from the folder's state until the study ends, or would have to wait in one of `until`."""
        steps = {
            State.STARTING: self._start,
            State.WAITING_FOR_QUESTION: self._await_question,
            State.DISCOVERING: self._discover,
            State.PLANNING: self._plan,
            State.WAITING_FOR_APPROVAL: self._await_decision,
            State.REVISE: self._revise,
            State.APPROVED: self._seal_contract,
            State.DISPATCHING_ANALYSIS: self._analyse,
        }
        try:
            self.run.driver_lock.acquire(timeout=0.5)
        except Timeout:
            raise BusyError(f"Another process is running the study in {self.run.path}.") from None
        try:
            while not (state := self.run.status().state).is_final and not (state in until and self._must_wait(state)):
                self._check_abort()
                self._enter(steps[state]())
        except _Ended as end:
            self._enter(end.state, end.detail)
        except UserError as error:
            # A transport gives up its wait for a slow site when the study is stopped.
            self._enter(*((State.ABORTED, _STOPPED) if self._is_stopped() else (State.FAILED, str(error))))
        except KeyboardInterrupt:
            self._enter(State.ABORTED, "The study was interrupted.")
            raise
        except Exception as error:
            cause = error.strerror if isinstance(error, OSError) else f"an internal error ({type(error).__name__})"
            self._enter(State.FAILED, f"The study stopped: {cause}.")
            raise
        finally:
            self.run.driver_lock.release()
        return self.run.status()

    def _start(self) -> State:
        write_json(self.run.server / "participants.json", Participants(clients=self.link.sites))
        self.run.audit.append("started", sites=self.link.sites)
        self.run.add_event(State.STARTING)
        for site in self.link.sites:
            self.run.add_event("connected", site)
        return State.DISCOVERING if self._request() else State.WAITING_FOR_QUESTION

    def _await_question(self) -> State:
        self._wait_for(self._request, "a question")
        return State.DISCOVERING

    def _discover(self) -> State:
        request = self._request()
        assert request
        self.run.update(question=request.request().question if isinstance(request, Brief) else request.question)
        self.run.audit.append("asked", request=digest(request))
        if isinstance(request, Brief):
            self._discovery = proposing.discover_for(self.link, request)
        return State.PLANNING

    def _plan(self) -> State:
        run, request, attempt = self.run, self._request(), self.run.status().attempt
        previous = run.proposal(attempt - 1) if attempt > 1 else None
        assert request
        fault = None
        try:
            contract = self._planned(request) if isinstance(request, Brief) else request
        except ScriptError as error:
            if previous is None:
                raise
            contract, fault = previous, str(error)
            run.repeat_last_attempt()
        declined = self._discovery.declined if self._discovery else None
        review = proposing.review(self.link, contract, declined, previous)
        if fault:
            review = review.model_copy(
                update={"changes": [f"Nothing changed, since the revision has a fault. {fault}"]}
            )
        write_json(run.attempt() / "proposal.json", contract.as_document())
        write_json(run.attempt() / "review.json", review)
        run.audit.append(
            "proposed", attempt=attempt, contract=contract.digest, review=review.digest, planner=contract.planner
        )
        if contract.status == "proposed":
            return State.WAITING_FOR_APPROVAL
        contract.check_approved()
        if review.blockers:
            raise UserError(" ".join(review.blockers))
        return State.APPROVED

    def _planned(self, brief: Brief) -> Contract:
        run, attempt = self.run, self.run.status().attempt
        self._discovery = proposing.discover_for(self.link, brief, self._discovery)
        previous = run.request(attempt - 1) if attempt > 1 else None
        plan = proposing.propose(
            self.link, brief, self._discovery, keep_prompts_in(run.attempt() / "prompts"), previous
        )
        write_atomic(run.attempt() / "request.yaml", script_text(plan.request))
        return plan.contract

    def _await_decision(self) -> State:
        decision = self._wait_for(self._valid_decision, "a decision")
        self.run.audit.append(
            "decided", **decision.model_dump(exclude={"edited", "script", "schema_version"}), digest=digest(decision)
        )
        if decision.decision == "reject":
            raise _Ended(State.REJECTED, f"Rejected by {decision.by}. {decision.reason}".strip())
        return State.APPROVED if decision.decision == "approve" else State.REVISE

    def _revise(self) -> State:
        run, attempt = self.run, self.run.status().attempt
        decision, proposal = run.decision(attempt), run.proposal(attempt)
        assert decision
        brief = run.brief() or Brief()
        if decision.script or (run.attempt() / "given.json").exists():
            brief = brief.rewritten_as(decision.script or script_text(run.request()))
        if decision.edited:
            edited = decision.edited.model_copy(update={"status": "proposed", "approval": None})
            write_json(run.attempt(attempt + 1) / "given.json", edited.as_document())
        else:
            guidance = [*brief.guidance, *filter(None, [decision.reason.strip()])]
            if not (decision.reason.strip() or decision.answers or decision.script):
                guidance += [each.guidance for each in proposal.revisions]  # the planner's own advice is taken
            brief = brief.model_copy(update={"guidance": guidance, "answers": brief.answers | decision.answers})
        write_json(run.attempt(attempt + 1) / "brief.json", brief)
        # One write moves both, so that a restart cannot revise twice.
        run.update(attempt=attempt + 1, state=State.DISCOVERING)
        return State.DISCOVERING

    def _seal_contract(self) -> State:
        contract, decision = self.run.proposal(), self.run.decision()
        if decision:
            contract = contract.model_copy(update={"status": "approved", "approval": decision.approval})
        approval = contract.check_approved()
        write_json(self.run.path / "contract.json", contract.as_document())
        self.run.audit.append("approved", contract=contract.digest, by=approval.by, key=approval.key)
        return State.DISPATCHING_ANALYSIS

    def _analyse(self) -> State:
        contract, waited_for = self.run.contract(), dict[str, str]()

        def watch(waiting: dict[str, str]) -> None:
            self._check_abort()
            if waiting != waited_for:
                for site in waiting.keys() - waited_for.keys():
                    self.run.add_event(f"waiting_for_{waiting[site]}", site)
                waited_for.clear()
                waited_for.update(waiting)
                self.run.update(waiting_for=waiting)
                self._on_status(self.run.status())
            if waiting:
                self._check_patience(f"an answer from {', '.join(waiting)}")

        outputs.load_drawing_early()
        outcome = dispatch(self.link, contract, watch)
        self.run.add_event("reporting")
        outputs.write(self.run, contract, outcome)
        return State.COMPLETED

    def _request(self) -> Brief | Contract | None:
        given = self.run.attempt() / "given.json"
        return read_contract(given) if given.exists() else self.run.brief()

    def _must_wait(self, state: State) -> bool:
        return not (self._valid_decision() if state is State.WAITING_FOR_APPROVAL else self._request())

    def _valid_decision(self) -> Decision | None:
        """Whoever wrote the file, it is checked here, against the review that the audit log recorded."""
        path = self.run.attempt() / "decision.json"
        if not path.exists():
            return None
        review = self.run.review()
        proposed = next(entry for entry in reversed(self.run.audit.entries()) if entry.event == "proposed")
        if (proposed.details["review"], proposed.details["contract"]) != (review.digest, self.run.proposal().digest):
            raise UserError("The proposal or its review was edited after it was published. Start the study again.")
        try:
            decision = self.run.decision()
            assert decision
            decision.check(review)
        except UserError as error:
            self.run.audit.append("decision refused", reason=str(error))
            path.replace(path.with_name(f"refused-{time.time_ns()}.json"))
            return None
        return decision

    def _wait_for(self, find: Callable[[], T | None], what: str) -> T:
        attempt, checks = self.run.attempt(), 0
        self._check_patience(what)
        seen = None
        while True:
            # Listing one folder is all that a poll costs until something appears in it.
            if (listing := sorted(attempt.glob("*.json"))) != seen and (found := find()):
                return found
            seen = listing if listing == sorted(attempt.glob("*.json")) else None
            time.sleep(_POLL_SECONDS)
            self._check_abort()
            if (checks := checks + 1) % 20 == 0:
                self._check_patience(what)

    def _check_patience(self, what: str) -> None:
        if now() - self.run.status().since > self._patience:
            raise _Ended(State.EXPIRED, f"The study waited too long for {what}. Start it again.")

    def _check_abort(self) -> None:
        if self._is_stopped():
            raise _Ended(State.ABORTED, _STOPPED)

    def _is_stopped(self) -> bool:
        return self._stopped() or self.run.abort_requested()

    def _enter(self, state: State, detail: str = "") -> None:
        if state.is_final and state is not State.COMPLETED:
            outputs.discard(self.run)
        if state is not State.COMPLETED:  # there the manifest has already sealed the log
            self.run.audit.append("state", state=state, detail=detail)
        self.run.update(state=state, detail=detail, since=now(), waiting_for={})
        self.run.add_event(state)
        self._on_status(self.run.status())


def keep_prompts_in(folder: Path) -> Callable[[str, str], None]:
    def keep(name: str, text: str) -> None:
        number = len(list(folder.glob("*.txt"))) + 1
        write_atomic(folder / f"{number:02}-{file_stem(name)}.txt", text)

    return keep
