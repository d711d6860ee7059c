"""The patient reads, adds, corrects and withdraws their own facts, and answers an agent's suggestions."""

from fastapi import APIRouter
from starlette.requests import Request
from starlette.responses import Response

from biobank_agent.core.documents import parse_document
from biobank_agent.core.errors import UserError
from biobank_agent.desk import profile
from biobank_agent.desk.arguments import NewObservation
from biobank_agent.desk.portal.context import PAGES, Here
from biobank_agent.desk.records import Investigation, Observation
from biobank_agent.genome import api as genomes
from biobank_agent.web.forms import Form, Submitted

router = APIRouter(prefix="/profile")
_TYPED = {"label": ("The short name", 160), "original_wording": ("Your description", 700), "value": ("The value", 160)}
_CHOSEN = ("modality", "assertion", "observed_on", "supersedes_observation_revision_id")
_NO_TERM = "none"


@router.get("")
def show(request: Request, portal: Here) -> Response:
    with portal.store.transaction():
        facts = profile.Profile(portal.store)
        kept_back = portal.authority.kept_back(None, facts.current.values())
        shared_for: dict[str, list[str]] = {}
        for investigation in portal.store.all(Investigation):
            granted = portal.authority.last_granted(investigation.id)
            for fact in granted.observations if granted else ():
                shared_for.setdefault(fact.id, []).append(investigation.question)
    return portal.page(request, "profile.html", "profile", profile=facts, kept_back=kept_back, shared_for=shared_for)


@router.get("/terms")
def terms(q: str = "") -> Response:
    """The choices for a fact's medical term, as the patient types."""
    try:
        (read,) = genomes.find_terms([q[:160]], genomes.selected_genome())
    except UserError:
        return PAGES.page("terms.html", terms=[], lacking="Download the list of symptoms first, under Set-up.")
    found = [read.term] if read.term else read.suggestions
    return PAGES.page("terms.html", terms=found, lacking="No term fits. Try other words." if q.strip() else "")


@router.post("")
def save(request: Request, portal: Here, form: Submitted) -> Response:
    with portal.store.transaction():
        old = portal.store.find(Observation, form.choice("supersedes_observation_revision_id"))
        saved = profile.save(portal.store, _entered(form, old))
        if saved is old:
            return portal.done(request, "/profile", f"“{saved.title}” is as it was. Nothing changed.")
        portal.store.note("fact_saved", records=[saved.id])
    notice = f"“{saved.title}” is saved."
    if saved.hpo_name:
        notice += f" Its medical term is {saved.hpo_name}; correct the fact if that does not fit."
    elif saved.modality == "phenotype":
        notice += " It has no medical term, so it will not lead to any gene. You can pick one by correcting it."
    return portal.done(request, "/profile", notice)


def _entered(form: Form, old: Observation | None) -> NewObservation:
    said = {key: form.text(key, *about) for key, about in _TYPED.items()}
    if not (said["label"] or said["original_wording"]):
        raise UserError("Give the fact a short name, or describe it in your own words.")
    said |= {key: form.choice(key) for key in _CHOSEN}
    term = form.choice("hpo_id")
    if term != _NO_TERM:
        said["hpo_id"] = term
    new = parse_document({key: value for key, value in said.items() if value}, NewObservation, source="This fact")
    return new if term == _NO_TERM else profile.with_term(new, old)


@router.post("/suggestion")
def answer_suggestion(request: Request, portal: Here, form: Submitted) -> Response:
    with portal.store.transaction():
        fact = portal.get(Observation, form.choice("revision"))
        if not profile.Profile(portal.store).is_suggested(fact):
            raise UserError("That suggestion has already been answered or replaced. Reload the page.")
        if form.choice("answer") == "accept":
            profile.settle(portal.store, accepted=[fact.id])
            return portal.done(request, "/profile", f"“{fact.title}” is now one of your facts.")
        profile.settle(portal.store, rejected=[fact.id])
    return portal.done(request, "/profile", "The suggestion is turned down. Your facts are as they were.")


@router.post("/withdraw")
def withdraw(request: Request, portal: Here, form: Submitted) -> Response:
    with portal.store.transaction():
        fact = portal.get(Observation, form.choice("revision"))
        for investigation in portal.store.all(Investigation):
            granted = portal.authority.last_granted(investigation.id)
            if granted and any(each.fact_id == fact.fact_id for each in granted.observations):
                portal.authority.revoke(investigation.id, by="you")
        profile.withdraw(portal.store, fact.id)
        portal.store.note("fact_withdrawn")
    notice = (
        "The fact is withdrawn and erased, with all that your agent wrote while it knew it. "
        "Your questions and the evidence stay. Ask your agent to write the brief again."
    )
    return portal.done(request, "/profile", notice)
