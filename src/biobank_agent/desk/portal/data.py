"""The log of what happened, and the patient's say over what is kept: export, delete, and the passphrase."""

from fastapi import APIRouter
from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import Response

from biobank_agent.core.errors import UserError
from biobank_agent.desk import scoring_files, uploads
from biobank_agent.desk.erasure import erase_everything, erase_investigation
from biobank_agent.desk.passphrase import MIN_LENGTH, new_patient
from biobank_agent.desk.portal import words
from biobank_agent.desk.portal.context import Here
from biobank_agent.desk.profile import Profile
from biobank_agent.desk.records import Brief, Candidate, Investigation, Observation, Patient, Record, Report, Result
from biobank_agent.desk.redaction import REMOVED, without_revisions
from biobank_agent.desk.store import FORMAT_VERSION
from biobank_agent.genome import api as genomes
from biobank_agent.web.forms import Submitted
from biobank_agent.web.pages import go_to

router = APIRouter()
_PER_PAGE = 100


def _name(record: Record | None, facts: Profile) -> str:
    match record:
        case Observation() if record.label == REMOVED:
            return "A fact or suggestion that you have since erased"
        case Observation() if record in facts.history.get(record.fact_id, ()):
            return f"Your fact: {record.title}"
        case Observation() if record.id in facts.turned_down:
            return f"A suggestion that you turned down: {record.title}"
        case Observation():
            return f"A suggestion: {record.title}"
        case Result():
            return record.statement
        case Report():
            return f"The report of {record.specialist_id}"
        case Brief():
            return f"Brief, version {record.version}"
    return "A record that has been deleted"


@router.get("/activity")
def activity(request: Request, portal: Here, skip: int = 0) -> Response:
    entries, skip = portal.store.log.entries()[::-1], max(skip, 0)
    with portal.store.transaction():
        facts = Profile(portal.store)
        rows = [
            (
                entry,
                portal.store.find(Investigation, entry.details.get("investigation_id")),
                portal.store.find(Candidate, entry.details.get("candidate_id")),
                [_name(portal.store.find(Record, each), facts) for each in entry.details.get("records", ())],
            )
            for entry in entries[skip : skip + _PER_PAGE]
        ]
    older = skip + _PER_PAGE if len(entries) > skip + _PER_PAGE else None
    stored = {each.id: each for each in genomes.list_genomes()}
    return portal.page(request, "activity.html", "activity", rows=rows, older=older, genomes=stored)


@router.get("/data")
def show(request: Request, portal: Here) -> Response:
    with portal.store.transaction():
        investigations = portal.store.all(Investigation)[::-1]
    return portal.page(
        request,
        "data.html",
        "data",
        patient=portal.patient(),
        investigations=investigations,
        genomes=genomes.list_genomes(),
        scores=list(scoring_files.stored()),
        shortest=MIN_LENGTH,
        folder=portal.store.folder.parent,
    )


@router.get("/data/export")
def export(portal: Here) -> Response:
    with portal.store.transaction():
        # Whoever is handed the file could take these for facts.
        turned_down = Profile(portal.store).turned_down
        kept = (each for each in portal.store.all(Record) if not isinstance(each, Patient))
        records = [without_revisions(each, turned_down).model_dump() for each in kept]
    portal.store.log.append("exported")
    copy = {"schema_version": FORMAT_VERSION, "records": records, "log": portal.store.log.entries()}
    saved_as = {"Content-Disposition": 'attachment; filename="research-desk.json"'}
    return Response(to_json(copy, indent=2), media_type="application/json", headers=saved_as)


@router.post("/data/delete")
def delete(request: Request, portal: Here, form: Submitted) -> Response:
    what = form.choice("what")
    if not what:
        raise UserError("Choose what to delete.")
    portal.unlock(form.text("passphrase"))
    if what == "everything":
        erase_everything(portal.store)
        return portal.done(request, "/", words.EVERYTHING_DELETED)
    if what.startswith("investigation-"):
        erase_investigation(portal.store, what)
        return portal.done(request, "/data", "That question, its work and its briefs are deleted.")
    if score := scoring_files.stored().get(what):
        score.unlink()
        portal.store.log.append("score_deleted")
        return portal.done(request, "/data", f"The risk score {what} is deleted.")
    genomes.delete_genome(what)
    uploads.clear()
    portal.store.log.append("genome_deleted")
    return portal.done(request, "/data", "The desk's copy of that genome is deleted.")


@router.post("/data/name")
def change_name(request: Request, portal: Here, form: Submitted) -> Response:
    name, old = form.text("name", "Your name", 100), portal.patient()
    if not (name and old):
        raise UserError("Give your name as it should appear on a brief.")
    with portal.store.transaction():
        portal.store.add(Patient(name=name, salt=old.salt, key=old.key))
    return portal.done(request, "/data", f"Your briefs now carry the name {name}.")


@router.post("/data/passphrase")
def change_passphrase(request: Request, portal: Here, form: Submitted) -> Response:
    portal.unlock(form.text("passphrase"))
    if form.text("new") != form.text("again"):
        raise UserError("The two new passphrases differ. Type them again.")
    old = portal.patient()
    patient = new_patient(old.name if old else "", form.text("new", "The passphrase", 500))
    with portal.store.transaction():
        portal.authority.revoke(None, by="you")
        portal.store.add(patient)
    portal.store.log.append("passphrase")
    return portal.sign_in(go_to(request, "/"), patient.key, "Your passphrase is changed, and all access has ended.")
