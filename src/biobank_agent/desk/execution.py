"""Run planned requests, by their ids alone, and commit one result for each."""

import time
from typing import Any

from biobank_agent.core.errors import UserError
from biobank_agent.desk import arguments
from biobank_agent.desk.capabilities.base import Capability
from biobank_agent.desk.capabilities.catalog import admit
from biobank_agent.desk.casefile import Case
from biobank_agent.desk.desk import Desk, Reply
from biobank_agent.desk.inspection import REPLY_BYTES, in_full
from biobank_agent.desk.records import Disclosure, Gap, Result, Round
from biobank_agent.trials.fetching import Unavailable

_ONWARD = "When the round's requests are done, call genomilab_record_specialist_report with all its reports."
_IN_PROGRESS = {"status": "in_progress", "next": "Call genomilab_check_request."}
_FIRST_PAGE_BYTES = 8000
_UNFINISHED = ("approval_required", "in_progress")


def execute_request(desk: Desk, asked: arguments.OfRequests) -> Reply:
    if not asked.request_id:
        with desk.store.transaction():
            case = desk.case(asked.investigation_id)
        if case.round is None:
            raise UserError("No round has started. Call genomilab_submit_plan.")
        return execute_all(desk, asked.investigation_id, asked.request_ids or [each.id for each in case.round.requests])
    waiting = _advance(desk, asked.investigation_id, asked.request_id, desk.patience)
    with desk.store.transaction():
        case = desk.case(asked.investigation_id)
        reply = waiting or _outcome(case, asked.request_id, _FIRST_PAGE_BYTES)
    return reply | {"next": f"{reply.get('next', '')} {_ONWARD}".strip()}


def execute_all(desk: Desk, investigation_id: str, request_ids: list[str], sends: bool = True) -> Reply:
    """In order, since a trial match uses the evidence before it. A refusal stops only its own request.

    Without `sends`, nothing leaves this computer: hosts are told which tools can reach outside.
    """
    deadline = time.monotonic() + desk.patience
    waiting: dict[str, Reply | None] = {}
    for request_id in request_ids:
        if _IN_PROGRESS in waiting.values():
            waiting[request_id] = _IN_PROGRESS
            continue
        try:
            seconds = max(0, deadline - time.monotonic())
            waiting[request_id] = _advance(desk, investigation_id, request_id, seconds, sends)
        except UserError as error:
            waiting[request_id] = {"status": "refused", "reason": str(error)}
    with desk.store.transaction():
        case = desk.case(investigation_id)  # access may have ended since the first result
        results = []
        for request_id, reply in waiting.items():
            results.append(
                {"request_id": request_id, **(reply or _outcome(case, request_id, REPLY_BYTES // len(waiting)))}
            )
    for status in _UNFINISHED:
        if any(each["status"] == status for each in results):
            steps = "Give the patient any portal_url, then call genomilab_check_request with only investigation_id."
            return {"status": status, "results": results, "next": steps}
    return {"status": "completed", "results": results, "next": _ONWARD}


def _advance(desk: Desk, investigation_id: str, request_id: str, seconds: float, sends: bool = True) -> Reply | None:
    """None once the request has its result, and otherwise why not.

    It holds no transaction while the work runs, and checks the approval again before it commits.
    """
    with desk.store.transaction():
        case = desk.case(investigation_id)
        planned, request = _planned(case, request_id)
        place = (planned.id, request.id)
        if case.result(*place):
            return None
        capability, parameters = admit(case, desk.outside, request, planned.id)
        if waiting := _await_disclosure(desk, capability, parameters):
            return waiting
        if capability.sources and not sends:
            return _IN_PROGRESS
    key = (case.stamp["decision_id"], *place)
    result = desk.in_background(key, lambda: _run(desk, capability, parameters), seconds)
    with desk.store.transaction():
        later = desk.case(investigation_id)
        if later.result(*place) is None:
            if result is None or later.stamp != case.stamp:
                return _IN_PROGRESS
            if (later.replaced, later.stale) != (case.replaced, case.stale):
                admit(later, desk.outside, request, planned.id)
            later.add(result)
    desk.forget(key)
    return None


def _planned(case: Case, request_id: str) -> tuple[Round, arguments.Request]:
    for planned in reversed(case.all(Round)):
        for request in planned.requests:
            if request.id == request_id:
                return planned, request
    raise UserError(f"No accepted plan has a request '{request_id}'. Put it in a plan with genomilab_submit_plan.")


def _await_disclosure(desk: Desk, capability: Capability[Any], parameters: Any) -> Reply | None:
    outgoing = capability.outgoing(parameters)
    if outgoing is None:
        return None
    investigation_id = capability.case.investigation.id
    place = {key: capability.origin[key] for key in ("round_id", "request_id")}
    asks = Disclosure(**place, sources=list(capability.sources), words=outgoing[0], also_sent=outgoing[1])
    candidate = desk.authority.standing(investigation_id, asks) or desk.authority.propose(
        investigation_id, desk.session, asks
    )
    if desk.authority.is_approved(candidate):
        return None
    if desk.authority.decision_on(candidate):
        return {"status": "declined", "next": "Nothing was sent. The brief will list this search as not known."}
    return desk.approval_required(candidate, "genomilab_check_request")


def _run(desk: Desk, capability: Capability[Any], parameters: Any) -> Result:
    if capability.sources:
        with desk.store.transaction():
            desk.note("sent", capability.case.investigation.id, sources=list(capability.sources))
    try:
        return capability.run(parameters)
    except Unavailable as error:
        return capability.gap("source_unavailable", f"{error} That says nothing about what the source holds.")


def _outcome(case: Case, request_id: str, budget: int) -> Reply:
    result = case.result(_planned(case, request_id)[0].id, request_id)
    if result is None:  # a new approval has hidden it
        return _IN_PROGRESS
    record = in_full(case, result, 0, budget, at_least=0)
    reply: Reply = {"status": "completed", type(result).__name__.lower(): record}
    if isinstance(result, Gap):
        reply["next"] = "This is a gap: cite it in gap_ids, never as a negative result."
        if result.cause == "source_unavailable":
            reply["status"] = "source_unavailable"
    elif "next_offset" in record:
        reply["next"] = "For more items, call genomilab_inspect_investigation with record_id and offset."
    return reply
