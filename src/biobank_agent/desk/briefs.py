"""The brief: its schema for the records at hand, and the checks before a version is published."""

from functools import cache
from typing import Any

from pydantic_core import from_json, to_json

from biobank_agent.core.errors import UserError
from biobank_agent.desk import arguments
from biobank_agent.desk.casefile import ANCHOR_KINDS, Case
from biobank_agent.desk.citing import check_names, check_question, check_statement
from biobank_agent.desk.desk import Desk, Reply
from biobank_agent.desk.records import Brief, Evidence, Gap, Hypothesis, Observation, Record
from biobank_agent.desk.schemas import schema_of

_MOST_IDS_LISTED = 25


@cache
def _plain_schema() -> bytes:
    return to_json(schema_of(arguments.BriefText))


def brief_schema(case: Case) -> dict[str, Any]:
    """Each list of ids takes only the records that can be cited now. Past a few dozen, it gives their form."""
    schema: dict[str, Any] = from_json(_plain_schema())
    shapes = [schema, *schema["$defs"].values()]
    for key, kind in ANCHOR_KINDS.items():
        ids = [each.id for each in case.citable(kind)]
        allowed = {"enum": ids} if len(ids) <= _MOST_IDS_LISTED else {"pattern": f"^{kind.__name__.lower()}-"}
        schema["$defs"][key] = {
            "type": "array",
            **({"items": {"type": "string", **allowed}} if ids else {"maxItems": 0}),
        }
        for shape in shapes:
            if key in shape["properties"]:
                shape["properties"][key] = {"$ref": f"#/$defs/{key}"}
    if case.all(Brief):
        schema["required"].append("change_summary")
    return schema


def submit_brief(desk: Desk, asked: arguments.SubmitBrief) -> Reply:
    case, text = desk.case(asked.investigation_id), asked.brief
    brief = next(reversed(case.all(Brief)), None)
    if brief is None or brief.text != text:
        if case.round is None:
            raise UserError("A brief follows at least one round. Call genomilab_submit_plan.")
        if brief and not text.change_summary:
            raise UserError("A later version needs a change_summary: what changed, and what did not.")
        cited = _check(case, text)
        evidence = list({each.id: each for each in cited if isinstance(each, Evidence)}.values())
        modalities = {each.modality for each in evidence}
        brief = case.add(
            Brief(
                **case.stamp,
                version=case.next_brief_version,
                text=text,
                modality_badges=sorted(modalities | {"patient_reported" for e in cited if isinstance(e, Observation)}),
                trial_questions=list(dict.fromkeys(question for each in evidence for question in each.questions)),
                agent=desk.agent,
                synthetic=case.genome.info.synthetic,
            )
        )
        desk.note("published", case.investigation.id)
    return {
        "status": "completed",
        "investigation_response": {
            "brief_id": brief.id,
            **brief.model_dump(include={"version", "modality_badges", "trial_questions"}),
            **text.model_dump(include={"title", "summary", "clinical_stage", "clinical_boundary"}),
        },
        "portal_url": desk.portal.link_to(f"/briefs/{brief.id}"),
        "next": "Answer the patient in plain words, with the clinical boundary. They can print it at portal_url. "
        "For anything new that they tell you, call genomilab_record_patient_observations.",
    }


def _check(case: Case, text: arguments.BriefText) -> list[Record]:
    """Every record that the brief cites."""
    cited: list[Record] = [
        *case.cited(text.gap_ids, Gap, "brief.gap_ids"),
        *case.underlying(each.id for each in case.cited(text.hypothesis_ids, Hypothesis, "brief.hypothesis_ids")),
    ]
    parts: dict[str, list[tuple[arguments.Anchored, str]]] = {
        "timeline": [(each, f"{each.when} | {each.event}") for each in text.timeline],
        "claims": [(each, each.statement) for each in text.claims],
        "clinician_questions": [(each, each.question) for each in text.clinician_questions],
    }
    for part, entries in parts.items():
        for number, (entry, words) in enumerate(entries):
            place = f"brief.{part}.{number}"
            case.check_anchors(entry, place)
            own = case.underlying(entry.anchors)
            (check_question if part == "clinician_questions" else check_statement)(words, own, place)
            cited += own
    check_statement(text.title, cited, "brief.title")
    check_statement(text.summary, cited, "brief.summary")
    check_question(" | ".join(text.confirmation_needs), cited, "brief.confirmation_needs")
    # What changed may well be that a variant is no longer cited.
    check_names(text.change_summary or "", list(case.records.values()), "brief.change_summary")
    if text.clinical_stage != "research_observation" and not text.hypothesis_ids:
        raise UserError(
            f"The stage '{text.clinical_stage}' needs a hypothesis in hypothesis_ids. Register one in a round."
        )
    if not text.confirmation_needs and any(isinstance(e, Evidence) and e.modality == "personal_genome" for e in cited):
        raise UserError(
            "A brief that cites the genome says in confirmation_needs what a clinical laboratory must confirm."
        )
    return cited
