"""Run a planned request, by its id alone, and commit its one result."""

from typing import Any

from biobank_agent.core.errors import UserError
from biobank_agent.desk import arguments
from biobank_agent.desk.capabilities.base import Capability
from biobank_agent.desk.capabilities.catalog import admit
from biobank_agent.desk.casefile import Case
from biobank_agent.desk.desk import Desk, Reply
from biobank_agent.desk.inspection import in_full
from biobank_agent.desk.records import Disclosure, Gap, Result, Round
from biobank_agent.desk.workspace import approval_required
from biobank_agent.trials.fetching import Unavailable

_ONWARD = "Execute the round's other requests, then call genomilab.record_specialist_report for each specialist."
_FIRST_PAGE_BYTES = 8000


def execute_request(desk: Desk, asked: arguments.OfRequest) -> Reply:
    """Holds no transaction while the work runs, and checks the approval again before it commits."""
    with desk.store.transaction():
        case = desk.case(asked.investigation_id)
        planned, request = _planned(case, asked.request_id)
        place = (planned.id, request.id)
        if done := case.result(*place):
            return _reply(case, done)
        capability, parameters = admit(case, desk.outside, request, planned.id)
        if waiting := _await_disclosure(desk, capability, parameters):
            return waiting
    key = (case.stamp["decision_id"], *place)
    result = desk.in_background(key, lambda: _run(desk, capability, parameters))
    with desk.store.transaction():
        later = desk.case(asked.investigation_id)
        committed = later.result(*place)
        if committed is None:
            if result is None or later.stamp != case.stamp:
                return {"status": "in_progress", "next": "Call genomilab.check_request with the same request_id."}
            if (later.replaced, later.stale) != (case.replaced, case.stale):
                admit(later, desk.outside, request, planned.id)
            committed = desk.store.add(result)
    desk.forget(key)
    return _reply(later, committed)


def _planned(case: Case, request_id: str) -> tuple[Round, arguments.Request]:
    for planned in reversed(case.all(Round)):
        for request in planned.requests:
            if request.id == request_id:
                return planned, request
    raise UserError(f"No accepted plan has a request '{request_id}'. Put it in a plan with genomilab.submit_plan.")


def _await_disclosure(desk: Desk, capability: Capability[Any], parameters: Any) -> Reply | None:
    outgoing = capability.outgoing(parameters)
    if outgoing is None:
        return None
    investigation_id = capability.case.investigation.id
    place = {key: capability.origin[key] for key in ("round_id", "request_id")}
    asks = Disclosure(**place, sources=list(capability.sources), words=outgoing[0], also_sent=outgoing[1])
    candidate = desk.authority.disclosure(investigation_id, asks) or desk.authority.propose(
        investigation_id, desk.session, asks
    )
    if desk.authority.is_approved(candidate):
        return None
    if desk.authority.decision_on(candidate):
        return {"status": "declined", "next": f"Nothing was sent. Treat this as a gap. {_ONWARD}"}
    return approval_required(desk, candidate, "genomilab.check_request")


def _run(desk: Desk, capability: Capability[Any], parameters: Any) -> Result:
    if capability.sources:
        desk.store.log.append(
            "sent",
            agent=desk.agent,
            sources=list(capability.sources),
            investigation_id=capability.case.investigation.id,
        )
    try:
        return capability.run(parameters)
    except Unavailable as error:
        return capability.gap("source_unavailable", f"{error} That says nothing about what the source holds.")


def _reply(case: Case, result: Result) -> Reply:
    unavailable = isinstance(result, Gap) and result.cause == "source_unavailable"
    gap = "This is a gap: cite it in gap_ids, never as a negative result. " if isinstance(result, Gap) else ""
    record = in_full(case, result, 0, _FIRST_PAGE_BYTES)
    more = "For more items, call genomilab.inspect_investigation with record_id and offset. " * (
        "next_offset" in record
    )
    status = "source_unavailable" if unavailable else "completed"
    return {"status": status, type(result).__name__.lower(): record, "next": gap + more + _ONWARD}
