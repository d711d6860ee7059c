"""An investigation as an agent reads it, in pages that never crowd its context."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pydantic_core import to_json

from biobank_agent.core.errors import UserError
from biobank_agent.desk import arguments, profile
from biobank_agent.desk.authority import Access
from biobank_agent.desk.briefs import brief_schema
from biobank_agent.desk.capabilities.catalog import catalog
from biobank_agent.desk.casefile import Case
from biobank_agent.desk.desk import NEXT_STEP, Desk, Reply
from biobank_agent.desk.records import Board, Brief, Evidence, Gap, Hypothesis, Record, Report, Round

REPLY_BYTES = 18_000
_INTERNAL = {"at", "investigation_id", "decision_id", "session_id", "round_id", "first_revision_id", "proposed"}
_MOST_IDS = 200


def inspect_investigation(desk: Desk, asked: arguments.Inspect) -> Reply:
    access = desk.authority.access(desk.investigation(asked.investigation_id).id)
    if access.grant is None:
        return _redacted(desk, asked.investigation_id, access)
    case = desk.case(asked.investigation_id)
    reply: Reply = {"investigation_id": asked.investigation_id, "private_context_status": access.status}
    paging = "Where there is a next_offset, call genomilab_inspect_investigation with it for more."
    if asked.record_id:
        if asked.record_id not in case.records:
            raise UserError(f"'{asked.record_id}' is no record within this approval. Inspect without record_id.")
        return reply | {
            "record": in_full(case, case.records[asked.record_id], asked.offset, REPLY_BYTES),
            "next": paging,
        }
    if asked.section:
        return reply | {asked.section: _section(case, asked.section, asked.offset, REPLY_BYTES), "next": paging}
    return _overview(desk, case, access, reply)


def _redacted(desk: Desk, investigation_id: str, access: Access) -> Reply:
    board = desk.store.last(Board, investigation_id)
    reply: Reply = {
        "investigation_id": investigation_id,
        "private_context_status": access.status,
        "specialist_board": board and {"status": "formed", "member_count": len(board.specialists)},
        "round_count": len(desk.store.all(Round, investigation_id)),
        "brief_versions": len(desk.store.all(Brief, investigation_id)),
        "current_observation_revision_ids": [each.id for each in profile.current(desk.store)][-_MOST_IDS:],
    }
    if access.pending:
        return reply | desk.approval_required(access.pending, "genomilab_inspect_investigation")
    return reply | {"next": NEXT_STEP[access.status]}


def _overview(desk: Desk, case: Case, access: Access, reply: Reply) -> Reply:
    context, current = case.context, case.round
    shared = {each.id for each in context.observations}
    reply |= {
        "question": context.question,
        "purpose": context.purpose,
        "genomic_scope": context.scope.model_dump() | {"unrelated_findings": context.unrelated_findings},
        "unshared_observation_revision_ids": [e.id for e in profile.current(desk.store) if e.id not in shared][-20:],
        "current_round": current
        and {
            "round_id": current.id,
            "number": current.number,
            "focus_question": current.focus_question,
            "reports_awaited": case.awaited(),
        },
        "capability_catalog": catalog(case, desk.outside),
        "next": "The patient did not approve your last change; the earlier approval stands. " * access.change_refused
        + _next_step(case),
    }
    reply["brief_authoring"] = {"version": case.next_brief_version, "brief_schema": brief_schema(case)}
    sections = ["briefs", "board", "requests", "hypotheses", "gaps", "profile", "evidence"]
    for done, name in enumerate(sections):
        # What one list does not use goes to the next.
        share = (REPLY_BYTES - len(to_json(reply))) // (len(sections) - done)
        reply["specialist_board" if name == "board" else name] = _section(case, name, 0, share - 80, at_least=0)
    if case.board:
        reply["specialist_board"] |= {"status": "formed", "member_count": len(case.board.specialists)}
    else:
        reply["specialist_board"] = None
    return reply


def _next_step(case: Case) -> str:
    if case.board is None:
        return "Call genomilab_form_specialist_board."
    if len(case.observations) < len(case.context.observations):
        return "The patient has corrected a fact. Call genomilab_prepare_authorization to ask for the change."
    if case.round is None:
        return "Call genomilab_submit_plan with execute: true, and requests from capability_catalog.available."
    if case.awaited():
        return "Call genomilab_execute_request with only investigation_id, then genomilab_record_specialist_report."
    return "Call genomilab_submit_plan for another round, or genomilab_submit_brief by brief_authoring.brief_schema."


def _page(rows: Sequence[Any], show: Callable[[Any], Reply], offset: int, budget: int, at_least: int = 1) -> Reply:
    items: list[Reply] = []
    for row in rows[offset:]:
        shown = show(row)
        budget -= len(to_json(shown)) + 1
        if budget < 0 and len(items) >= at_least:
            return {"items": items, "total": len(rows), "next_offset": offset + len(items)}
        items.append(shown)
    return {"items": items, "total": len(rows)}


def _section(case: Case, name: str, offset: int, budget: int, at_least: int = 1) -> Reply:
    if name == "board":
        return _page(case.members(case.round), dict, offset, budget, at_least)
    if name == "requests":
        return _page(list(_requests(case)), dict, offset, budget, at_least)
    kinds: dict[str, type[Record]] = {
        "evidence": Evidence,
        "hypotheses": Hypothesis,
        "gaps": Gap,
        "reports": Report,
        "briefs": Brief,
    }
    records = case.context.observations if name == "profile" else case.all(kinds[name])[::-1]
    return _page(records, lambda each: _in_short(case, each), offset, budget, at_least)


def _requests(case: Case) -> Iterable[Reply]:
    for each in case.round.requests if case.round else ():
        result = case.round and case.result(case.round.id, each.id)
        outcome = {"status": "completed", "record_id": result.id} if result else {"status": "planned"}
        yield {"id": each.id, "capability": each.capability, **outcome}


def _marks(case: Case, record: Record) -> Reply:
    return {name: True for name, ids in (("stale", case.stale), ("superseded", case.replaced)) if record.id in ids}


def _in_short(case: Case, record: Record) -> Reply:
    match record:
        case Evidence():
            shown: Reply = {"capability": record.capability, "statement": record.statement}
        case Brief():
            shown = {"version": record.version, "title": record.text.title}
        case Report():
            shown = {"specialist_id": record.specialist_id, "round_id": record.round_id}
        case _:
            unsaid = _INTERNAL | {"anchors", "against", "request_id", "capability"}
            shown = record.model_dump(exclude=unsaid, exclude_defaults=True)
    return {"id": record.id} | shown | _marks(case, record)


def in_full(case: Case, record: Record, offset: int, budget: int, at_least: int = 1) -> Reply:
    """A record's long lists come as one paged list of `items`."""
    whole = record.model_dump(exclude=_INTERNAL, exclude_defaults=True) | _marks(case, record)
    whole |= whole.pop("text", {})
    rows = whole.pop("items", [])
    for row in rows:  # its text says the same
        row.pop("allele", None)
        row.pop("inheritance", None)
    for part in ("findings", "gaps", "timeline", "claims", "clinician_questions"):
        rows += [{"part": part, **each} for each in whole.pop(part, [])]
    for part in ("confirmation_needs", "questions", "trial_questions"):
        rows += [{"part": part, "text": each} for each in whole.pop(part, [])]
    if len(to_json(whole.get("anchors"))) > budget / 4:
        rows += [{"part": "anchors", "id": each} for each in whole.pop("anchors")]
    return whole | (_page(rows, dict, offset, budget - len(to_json(whole)), at_least) if rows else {})
