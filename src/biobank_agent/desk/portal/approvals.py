"""Review a request, decide it, and end access."""

from typing import Any

from fastapi import APIRouter
from starlette.requests import Request
from starlette.responses import Response

from biobank_agent.core.approvals import SigningKey
from biobank_agent.desk import scoring_files
from biobank_agent.desk.arguments import SelectGenome
from biobank_agent.desk.portal.context import Here, Portal
from biobank_agent.desk.portal.setup import import_files, put_in_use
from biobank_agent.desk.profile import Profile
from biobank_agent.desk.records import Candidate, Context, Disclosure, GenomeChange, Investigation
from biobank_agent.desk.relevance import genes_tied_to
from biobank_agent.genome import api as genomes
from biobank_agent.web.forms import Form, Submitted

router = APIRouter()


@router.get("/review/{token}")
def review(request: Request, portal: Here, token: str) -> Response:
    with portal.store.transaction():
        candidate = portal.authority.by_link(token)
        asks = candidate.asks
        shown = {"candidate": candidate, "asks": asks, "token": token}
        if isinstance(asks, GenomeChange):
            return portal.page(request, "genome_change.html", **shown, **_genome_values(asks))
        investigation = portal.get(Investigation, candidate.investigation_id)
        if isinstance(asks, Disclosure):
            return portal.page(request, "disclosure.html", **shown, investigation=investigation)
        before, facts = portal.authority.last_granted(investigation.id), Profile(portal.store)
        kept_back = portal.authority.kept_back(investigation.id, asks.observations)
    asked = {each.fact_id for each in asks.observations} | facts.withdrawn
    earlier = {each.fact_id: each for each in before.observations} if before else {}
    genome = genomes.open_genome(asks.genome_id)
    return portal.page(
        request,
        "review.html",
        **shown,
        genome=genome.info,
        tied=len(genes_tied_to(asks.observations, genome)),
        scores=list(scoring_files.usable_with(genome)),
        profile=facts,
        kept_back=kept_back,
        before=before,
        earlier=earlier,
        dropped=[each for each in earlier.values() if each.fact_id not in asked],
    )


def _genome_values(asks: GenomeChange) -> dict[str, Any]:
    in_use = genomes.selected_genome()
    stored = genomes.open_genome(asks.wanted.genome_id).info if isinstance(asks.wanted, SelectGenome) else None
    return {"in_use": in_use.info if in_use else None, "stored": stored}


@router.post("/review/{token}")
def decide(request: Request, portal: Here, token: str, form: Submitted) -> Response:
    key = portal.unlock(form.text("passphrase")) if form.choice("decision") == "approve" else None
    with portal.store.transaction():
        candidate = portal.authority.by_link(token)
        onward = f"/investigations/{candidate.investigation_id}" if candidate.investigation_id else "/setup"
        if key is None:
            portal.authority.decline(candidate)
            return portal.done(request, onward, "You declined. Nothing was shared, sent or changed.")
        if isinstance(candidate.asks, Context):
            return portal.done(request, onward, _share(portal, candidate, candidate.asks, key, form))
        if isinstance(candidate.asks, Disclosure):
            portal.authority.approve(candidate, key)
            return portal.done(request, onward, "You approved the search. Tell your agent to go on.")
    return portal.done(request, onward, _change_genome(portal, token, candidate.asks, key, form))


def _share(portal: Portal, candidate: Candidate, asks: Context, key: SigningKey, form: Form) -> str:
    withheld = {each.id for each in asks.observations} - set(form.all("share"))
    added = scoring_files.usable_with(genomes.open_genome(asks.genome_id))
    scores = [each for each in added if each in form.all("score")]
    portal.authority.approve(candidate, key, withheld, "unrelated" in form, wrong=form.all("wrong"), scores=scores)
    return "You approved. Tell your agent to go on; its progress will appear here."


def _change_genome(portal: Portal, token: str, asks: GenomeChange, key: SigningKey, form: Form) -> str:
    """Reading a file takes long and may fail, so the request stays open until it is done."""
    wanted = asks.wanted
    if isinstance(wanted, SelectGenome):
        event, genome = "genome_selected", genomes.open_genome(wanted.genome_id).info
    else:
        event, genome = "genome_imported", import_files(wanted.paths, form)
    with portal.store.transaction():
        portal.authority.approve(portal.authority.by_link(token), key, genome_id=genome.id)
        return put_in_use(portal, event, genome.id) + " Tell your agent to go on."


@router.post("/revoke")
def revoke(request: Request, portal: Here, form: Submitted) -> Response:
    with portal.store.transaction():
        investigation = portal.get(Investigation, form.choice("investigation")) if "investigation" in form else None
        portal.authority.revoke(investigation.id if investigation else None, by="you")
    onward = f"/investigations/{investigation.id}" if investigation else "/"
    return portal.done(request, onward, "Access has ended. Your agent must ask you again before it reads anything.")
