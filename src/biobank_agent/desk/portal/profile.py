"""The patient reads, adds, corrects and withdraws their own facts."""

from fastapi import APIRouter
from starlette.requests import Request
from starlette.responses import Response

from biobank_agent.core.documents import parse_document
from biobank_agent.core.errors import UserError
from biobank_agent.desk import profile
from biobank_agent.desk.arguments import NewObservation
from biobank_agent.desk.portal.context import Here
from biobank_agent.desk.records import Investigation, Observation
from biobank_agent.web.forms import Submitted
from biobank_agent.web.pages import go_to

router = APIRouter()
_TYPED = {"label": ("The short name", 160), "original_wording": ("Your description", 700), "value": ("The value", 160)}


@router.get("/profile")
def show(portal: Here) -> Response:
    with portal.store.transaction():
        current, revisions = profile.current(portal.store), portal.store.all(Observation)
    history: dict[str, list[Observation]] = {}
    for each in revisions:
        history.setdefault(each.fact_id, []).append(each)
    return portal.page("profile.html", "profile", facts=current, history=history)


@router.post("/profile")
def save(request: Request, portal: Here, form: Submitted) -> Response:
    said = {key: form.text(key, *about) for key, about in _TYPED.items()}
    if not (said["label"] or said["original_wording"]):
        raise UserError("Give the fact a short name, or describe it in your own words.")
    said |= {
        key: form.choice(key) for key in ("modality", "assertion", "observed_on", "supersedes_observation_revision_id")
    }
    with portal.store.transaction():
        old = portal.store.find(Observation, said["supersedes_observation_revision_id"])
        # A medical term chosen for the old name may not fit a new one.
        if old and old.hpo_id and old.label and old.label == said["label"]:
            said["hpo_id"] = old.hpo_id
        new = parse_document({key: value for key, value in said.items() if value}, NewObservation, source="This fact")
        profile.record(portal.store, new, None, None)
    return go_to(request, "/profile")


@router.post("/profile/withdraw")
def withdraw(request: Request, portal: Here, form: Submitted) -> Response:
    with portal.store.transaction():
        fact = portal.get(Observation, form.choice("revision"))
        profile.withdraw(portal.store, fact.id)
        for investigation in portal.store.all(Investigation):
            granted = portal.authority.last_granted(investigation.id)
            if granted and any(each.fact_id == fact.fact_id for each in granted.observations):
                portal.authority.revoke(investigation.id, by="you")
    return go_to(request, "/profile")
