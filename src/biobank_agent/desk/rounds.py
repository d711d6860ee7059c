"""The board and its rounds: plans, progress and reports."""

from biobank_agent.core.errors import UserError
from biobank_agent.desk import arguments
from biobank_agent.desk.capabilities.catalog import admit
from biobank_agent.desk.casefile import Case
from biobank_agent.desk.citing import check_statement
from biobank_agent.desk.desk import Desk, Reply
from biobank_agent.desk.records import Board, Progress, Report, Round


def form_specialist_board(desk: Desk, asked: arguments.FormBoard) -> Reply:
    investigation, members = desk.investigation(asked.investigation_id), asked.specialists
    if len({each.specialist_id for each in members}) < len(members):
        raise UserError("Each specialist needs a specialist_id of their own.")
    if len({each.role.casefold() for each in members}) < len(members):
        raise UserError("Two specialists have the same role. Give each a different part of the question.")
    board = desk.store.last(Board, investigation.id)
    if board is None:
        desk.store.add(Board(investigation_id=investigation.id, session_id=desk.session.id, specialists=members))
    elif (board.session_id, board.specialists) != (desk.session.id, members):
        raise UserError(
            "This investigation has its board already. Once the session is approved, "
            "genomilab.inspect_investigation shows the members; reuse their ids."
        )
    steps = "Call genomilab.prepare_authorization if the session is not yet approved, then genomilab.submit_plan."
    return {"status": "formed", "member_count": len(members), "next": steps}


def submit_plan(desk: Desk, asked: arguments.SubmitPlan) -> Reply:
    case = desk.case(asked.investigation_id)
    plan = {key: getattr(asked, key) for key in ("focus_question", "specialist_assignments", "requests")}
    accepted = case.round
    # The same plan is a retry while its round is open. Afterwards it asks for the work to be done again.
    if not (accepted and case.awaited() and all(getattr(accepted, key) == value for key, value in plan.items())):
        _check_plan(desk, case, asked)
        accepted = desk.store.add(Round(**case.stamp, **plan, number=case.next_round_number))
    return {
        "status": "accepted",
        "round_id": accepted.id,
        "round_number": accepted.number,
        "request_ids": [each.id for each in accepted.requests],
        "next": "Call genomilab.execute_request for each request id, then genomilab.record_specialist_report for each "
        "specialist.",
    }


def _check_plan(desk: Desk, case: Case, asked: arguments.SubmitPlan) -> None:
    if case.board is None:
        raise UserError("A plan needs a board. Call genomilab.form_specialist_board first.")
    if case.round and (awaited := case.awaited()):
        raise UserError(
            f"Round {case.round.number} ({case.round.id}) still lacks the report of {', '.join(awaited)}. "
            "Call genomilab.record_specialist_report for each, then submit this plan again."
        )
    members = sorted(each.specialist_id for each in case.board.specialists)
    if sorted(each.specialist_id for each in asked.specialist_assignments) != members:
        raise UserError(f"Give exactly one assignment to each of {', '.join(members)}.")
    if len({each.id for each in asked.requests}) < len(asked.requests):
        raise UserError("Each request in a plan needs an id of its own.")
    for request in asked.requests:
        admit(case, desk.outside, request)


def _assigned_round(case: Case, asked: arguments.OfSpecialist) -> Round:
    if case.round is None:
        raise UserError("No round has started. Call genomilab.submit_plan.")
    if asked.round_id != case.round.id:
        raise UserError(f"'{asked.round_id}' is not the current round, which is {case.round.id}.")
    members = [each.specialist_id for each in case.round.specialist_assignments]
    if asked.specialist_id not in members:
        raise UserError(f"'{asked.specialist_id}' is not on the board, whose members are {', '.join(members)}.")
    return case.round


def report_specialist_progress(desk: Desk, asked: arguments.ReportProgress) -> Reply:
    case = desk.case(asked.investigation_id)
    current = _assigned_round(case, asked)
    member = next(each for each in case.members(current) if each["specialist_id"] == asked.specialist_id)
    if member["status"] == "reported":
        raise UserError(f"{asked.specialist_id} has reported in this round. New work needs genomilab.submit_plan.")
    if (member["status"], member.get("current_work")) != (asked.status, asked.current_work):
        desk.store.add(Progress(**asked.model_dump() | case.stamp))
    return {"status": "recorded", "next": "When the specialist returns, call genomilab.record_specialist_report."}


def record_specialist_report(desk: Desk, asked: arguments.RecordReport) -> Reply:
    case = desk.case(asked.investigation_id)
    report = case.reports(_assigned_round(case, asked)).get(asked.specialist_id)
    if report and (report.findings, report.gaps) != (asked.findings, asked.gaps):
        raise UserError(
            f"{asked.specialist_id} has reported in this round. Add to it in the next: genomilab.submit_plan."
        )
    if report is None:
        if not (asked.findings or asked.gaps):
            raise UserError("A report holds at least one finding or gap.")
        for place, finding in enumerate(asked.findings):
            case.check_anchors(finding, f"findings.{place}")
            check_statement(finding.statement, case.underlying(finding.anchors), f"findings.{place}")
        for place, gap in enumerate(asked.gaps):
            case.check_anchors(gap, f"gaps.{place}", required=False)
        report = desk.store.add(Report(**asked.model_dump() | case.stamp))
    awaited = [each for each in case.awaited() if each != asked.specialist_id]
    done = "The round is complete. Call genomilab.submit_plan for another, or genomilab.submit_brief."
    steps = f"Call genomilab.record_specialist_report for {', '.join(awaited)}." if awaited else done
    return {"status": "recorded", "report_id": report.id, "next": steps}
