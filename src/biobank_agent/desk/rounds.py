"""The board and its rounds: plans, progress and reports."""

from biobank_agent.core.errors import UserError
from biobank_agent.desk import arguments
from biobank_agent.desk.capabilities.catalog import admit
from biobank_agent.desk.casefile import Case
from biobank_agent.desk.citing import check_statement
from biobank_agent.desk.desk import Desk, Reply
from biobank_agent.desk.execution import execute_all
from biobank_agent.desk.records import Board, Decision, Progress, Report, Revocation, Round


def form_specialist_board(desk: Desk, asked: arguments.FormBoard) -> Reply:
    investigation, members = desk.investigation(asked.investigation_id), asked.specialists
    if len({each.specialist_id for each in members}) < len(members):
        raise UserError("Each specialist needs a specialist_id of their own.")
    if len({each.role.casefold() for each in members}) < len(members):
        raise UserError("Two specialists have the same role. Give each a different part of the question.")
    board = desk.store.last(Board, investigation.id)
    if board is None:
        # Until the patient has answered, the investigation is only its own session's proposal.
        answered = any(desk.store.all(kind, investigation.id) for kind in (Decision, Revocation))
        if answered or investigation.session_id != desk.session.id:
            desk.case(investigation.id)
        desk.store.add(Board(investigation_id=investigation.id, session_id=desk.session.id, specialists=members))
        desk.note("board", investigation.id)
    elif (board.session_id, board.specialists) != (desk.session.id, members):
        raise UserError(
            "This investigation has its board already. Once the session is approved, "
            "genomilab_inspect_investigation shows the members; reuse their ids."
        )
    steps = "Call genomilab_prepare_authorization if the session is not yet approved, then genomilab_submit_plan."
    return {"status": "formed", "member_count": len(members), "next": steps}


def submit_plan(desk: Desk, asked: arguments.SubmitPlan) -> Reply:
    with desk.store.transaction():
        case = desk.case(asked.investigation_id)
        asked = case.as_shown(asked)
        plan = {key: getattr(asked, key) for key in ("focus_question", "specialist_assignments", "requests")}
        accepted = case.round
        # The same plan is a retry while its round is open. Afterwards it asks for the work to be done again.
        if not (accepted and case.awaited() and all(getattr(accepted, key) == value for key, value in plan.items())):
            _check_plan(desk, case, asked)
            accepted = case.add(Round(**case.stamp, **plan, number=case.next_round_number))
    request_ids = [each.id for each in accepted.requests]
    reply = {"round_id": accepted.id, "round_number": accepted.number, "request_ids": request_ids}
    if asked.execute:
        return reply | execute_all(desk, asked.investigation_id, request_ids, sends=False)
    steps = "Call genomilab_execute_request with only investigation_id, to run them all."
    return reply | {"status": "accepted", "next": steps}


def _check_plan(desk: Desk, case: Case, asked: arguments.SubmitPlan) -> None:
    if case.board is None:
        raise UserError("A plan needs a board. Call genomilab_form_specialist_board first.")
    if case.round and (awaited := case.awaited()):
        raise UserError(
            f"Round {case.round.number} ({case.round.id}) still lacks the report of {', '.join(awaited)}. "
            "Call genomilab_record_specialist_report with them, then submit this plan again."
        )
    members = sorted(each.specialist_id for each in case.board.specialists)
    if sorted(each.specialist_id for each in asked.specialist_assignments) != members:
        raise UserError(f"Give exactly one assignment to each of {', '.join(members)}.")
    if len({each.id for each in asked.requests}) < len(asked.requests):
        raise UserError("Each request in a plan needs an id of its own.")
    for request in asked.requests:
        admit(case, desk.outside, request)


def _assigned_round(case: Case, round_id: str, specialist_id: str) -> Round:
    if case.round is None:
        raise UserError("No round has started. Call genomilab_submit_plan.")
    if round_id != case.round.id:
        raise UserError(f"'{round_id}' is not the current round, which is {case.round.id}.")
    members = [each.specialist_id for each in case.round.specialist_assignments]
    if specialist_id not in members:
        raise UserError(f"'{specialist_id}' is not on the board, whose members are {', '.join(members)}.")
    return case.round


def report_specialist_progress(desk: Desk, asked: arguments.ReportProgress) -> Reply:
    case = desk.case(asked.investigation_id)
    asked = case.as_shown(asked)
    current = _assigned_round(case, asked.round_id, asked.specialist_id)
    member = next(each for each in case.members(current) if each["specialist_id"] == asked.specialist_id)
    if member["status"] == "reported":
        raise UserError(f"{asked.specialist_id} has reported in this round. New work needs genomilab_submit_plan.")
    if (member["status"], member.get("current_work")) != (asked.status, asked.current_work):
        case.add(Progress(**asked.model_dump() | case.stamp))
    return {"status": "recorded", "next": "When the specialist returns, call genomilab_record_specialist_report."}


def record_specialist_report(desk: Desk, asked: arguments.RecordReports) -> Reply:
    """If one report of a batch is refused, none is kept."""
    case = desk.case(asked.investigation_id)
    asked = case.as_shown(asked)
    reply: Reply = {"status": "recorded"}
    if asked.specialist_id:
        said = arguments.SpecialistReport(specialist_id=asked.specialist_id, findings=asked.findings, gaps=asked.gaps)
        reply["report_id"] = _record(case, asked.round_id, said, "").id
    else:
        reply["report_ids"] = [
            _record(case, asked.round_id, said, f"reports.{at}.").id for at, said in enumerate(asked.reports)
        ]
    if awaited := case.awaited():
        return reply | {"next": f"Call genomilab_record_specialist_report for {', '.join(awaited)}."}
    return reply | {"next": "The round is complete. Call genomilab_submit_plan for another, or genomilab_submit_brief."}


def _record(case: Case, round_id: str, said: arguments.SpecialistReport, place: str) -> Report:
    report = case.reports(_assigned_round(case, round_id, said.specialist_id)).get(said.specialist_id)
    if report and (report.findings, report.gaps) != (said.findings, said.gaps):
        raise UserError(
            f"{said.specialist_id} has reported in this round. Add to it in the next: genomilab_submit_plan."
        )
    if report:
        return report
    if not (said.findings or said.gaps):
        raise UserError(f"The report of {said.specialist_id} needs at least one finding or gap.")
    for at, finding in enumerate(said.findings):
        case.check_anchors(finding, f"{place}findings.{at}")
        check_statement(finding.statement, case.underlying(finding.anchors), f"{place}findings.{at}")
    for at, gap in enumerate(said.gaps):
        case.check_anchors(gap, f"{place}gaps.{at}", required=False)
    return case.add(Report(**said.model_dump() | case.stamp, round_id=round_id))
