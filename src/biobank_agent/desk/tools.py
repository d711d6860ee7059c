"""The tools, and the one path by which each is called. Listing them loads none of the heavy libraries."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json, to_jsonable_python

from biobank_agent.core.documents import Model, parse_document
from biobank_agent.core.errors import UserError
from biobank_agent.desk import arguments as takes

if TYPE_CHECKING:
    from biobank_agent.desk.desk import Desk

MAX_ARGUMENT_BYTES = 200_000


@dataclass(frozen=True)
class Tool:
    handler: str
    arguments: type[Model]
    description: str
    read_only: bool = False
    reads: bool = False
    """Its reply may hold private records."""
    waits: bool = False
    """It may take long, so it holds the store only when it needs to."""
    joins: bool = True
    """It belongs to a session, and so ends any other connection's."""


TOOLS = {
    "genomilab_open_workspace": Tool(
        "workspace.open_workspace",
        takes.Nothing,
        "Start here. Says whether a genome is ready, lists investigations, and gives the patient's portal link.",
        read_only=True,
    ),
    "genomilab_create_investigation": Tool(
        "workspace.create_investigation",
        takes.CreateInvestigation,
        "Open an investigation for a new question. Pass its observations and specialists too, to save two calls.",
    ),
    "genomilab_inspect_investigation": Tool(
        "inspection.inspect_investigation",
        takes.Inspect,
        "The investigation's state. Until private_context_status is approved_for_session, only its structure; then the "
        "profile, board, evidence, capability_catalog and brief_authoring.",
        reads=True,
        read_only=True,
    ),
    "genomilab_record_patient_observations": Tool(
        "workspace.record_patient_observations",
        takes.RecordObservations,
        "Propose facts that the patient told you, one each, in their words. Never invent one. They count once the "
        "patient approves. After a first approval, this returns the link for that.",
    ),
    "genomilab_form_specialist_board": Tool(
        "rounds.form_specialist_board",
        takes.FormBoard,
        "Record, once, the 2 to 5 specialists that you chair. Their ids last for the whole investigation.",
    ),
    "genomilab_prepare_authorization": Tool(
        "workspace.prepare_authorization",
        takes.PrepareAuthorization,
        "Ask the patient for access for this session. Returns a one-time link that only they can approve. "
        "With only investigation_id, it renews exactly what they last approved.",
    ),
    "genomilab_revoke_authorization": Tool(
        "workspace.revoke_authorization", takes.OfInvestigation, "Give up access now, and cancel any open links."
    ),
    "genomilab_submit_plan": Tool(
        "rounds.submit_plan",
        takes.SubmitPlan,
        "Start a round: one focus question, one assignment for every specialist, and requests from "
        "capability_catalog.available. A round cannot be changed, and needs the last one's reports. "
        "Pass execute: true to get the results in the same call.",
        reads=True,
        waits=True,
    ),
    "genomilab_execute_request": Tool(
        "execution.execute_request",
        takes.OfRequests,
        "Run planned requests: one, several, or with no id the whole round. Each has the status completed, "
        "in_progress, approval_required, declined, source_unavailable or refused. "
        "Calling it again commits nothing twice.",
        reads=True,
        waits=True,
    ),
    "genomilab_check_request": Tool(
        "execution.execute_request",
        takes.OfRequests,
        "Follow up requests that were in_progress or approval_required.",
        reads=True,
        waits=True,
    ),
    "genomilab_report_specialist_progress": Tool(
        "rounds.report_specialist_progress",
        takes.ReportProgress,
        "Show the patient a specialist's milestone. Only real milestones, with a short label.",
    ),
    "genomilab_record_specialist_report": Tool(
        "rounds.record_specialist_report",
        takes.RecordReports,
        "Commit the specialists' findings and gaps for the current round, all at once as reports. "
        "Each finding cites the records behind it.",
    ),
    "genomilab_submit_brief": Tool(
        "briefs.submit_brief",
        takes.SubmitBrief,
        "Publish the next version of the brief, written to brief_authoring.brief_schema. Every claim cites records, "
        "names only variants that they hold, and agrees with them. Badges are derived: leave them out.",
        reads=True,
    ),
    "genomi_import_genome": Tool(
        "workspace.import_genome",
        takes.ImportGenome,
        "Ask the patient to add a genome file on this computer and use it. Pass the path; do not read the file.",
    ),
    "genomi_list_genomes": Tool(
        "workspace.list_genomes", takes.Nothing, "The imported genomes.", read_only=True, joins=False
    ),
    "genomi_select_genome": Tool(
        "workspace.select_genome", takes.SelectGenome, "Ask the patient to use another imported genome."
    ),
    "genomi_find_phenotype_terms": Tool(
        "workspace.find_phenotype_terms",
        takes.FindTerms,
        "HPO terms for short phrases such as 'webbed fingers', from the copy on this computer. Reads no patient data.",
        read_only=True,
        waits=True,
        joins=False,
    ),
}


def call(desk: "Desk", name: str, arguments: dict[str, Any], agent: str = "") -> dict[str, Any]:
    """What the reply names is logged before the agent gets it."""
    if name not in TOOLS:
        raise UserError(f"There is no tool '{name[:80]}'. Names use _ and no dot. Start with genomilab_open_workspace.")
    if len(to_json(arguments)) > MAX_ARGUMENT_BYTES:
        raise UserError(f"The arguments are over the limit of {MAX_ARGUMENT_BYTES // 1000} kB. Send less at a time.")
    tool = TOOLS[name]
    asked = parse_document(arguments, tool.arguments, source=name)
    module, function = tool.handler.split(".")
    handler = getattr(import_module(f"biobank_agent.desk.{module}"), function)
    if tool.joins:
        desk.join(agent)
    if tool.waits:
        reply = handler(desk, asked)
    else:
        with desk.store.transaction():
            reply = handler(desk, asked)
    plain: dict[str, Any] = to_jsonable_python(reply)
    if tool.reads and plain.get("private_context_status", "approved_for_session") == "approved_for_session":
        _log_reading(desk, arguments["investigation_id"], plain)
    return plain


def _log_reading(desk: "Desk", investigation_id: str, reply: dict[str, Any]) -> None:
    from biobank_agent.desk.records import RECORD_ID

    # These two hold ids only, offered for asking or citing.
    shown = {
        key: value
        for key, value in reply.items()
        if key not in ("unshared_observation_revision_ids", "brief_authoring")
    }
    records = list(dict.fromkeys(RECORD_ID.findall(to_json(shown).decode())))
    if records or "private_context_status" in reply:
        with desk.store.transaction():
            desk.note("read", investigation_id, records=records)
