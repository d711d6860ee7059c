"""The start page, an investigation's milestones, its evidence and its briefs."""

from fastapi import APIRouter
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from biobank_agent.desk import profile
from biobank_agent.desk.casefile import CaseFile
from biobank_agent.desk.portal.brief import brief_values, standalone
from biobank_agent.desk.portal.context import Here, Portal
from biobank_agent.desk.records import Brief, Evidence, Gap, Hypothesis, Investigation, Record, Round
from biobank_agent.desk.workspace import missing_references
from biobank_agent.genome.index import selected_genome

router = APIRouter()
_LISTED = 30


def _waiting(portal: Portal, investigation_id: str | None = None) -> list[tuple[Record, str]]:
    return [(each, portal.authority.link_token(each)) for each in portal.authority.waiting(investigation_id)]


@router.get("/")
def start(request: Request, portal: Here) -> Response:
    with portal.store.transaction():
        listed = [
            (each, portal.authority.access(each.id).status, portal.store.last(Brief, each.id))
            for each in reversed(portal.store.all(Investigation))
        ]
        genome = selected_genome()
        steps = {
            "is_set_up": bool(genome and not missing_references(genome)),
            "facts": len(profile.current(portal.store)),
        }
        return portal.page(
            request,
            "start.html",
            "start",
            investigations=listed,
            waiting=_waiting(portal),
            state=portal.state(),
            **steps,
        )


@router.get("/state")
def state(portal: Here) -> str:
    with portal.store.transaction():
        return portal.state()


@router.get("/investigations/{investigation_id}")
def investigation(request: Request, portal: Here, investigation_id: str, whole: bool = False) -> Response:
    with portal.store.transaction():
        file = CaseFile(portal.store, portal.get(Investigation, investigation_id))
        granted = portal.authority.last_granted(investigation_id)
        facts = file.profile.current.values()
        kept = portal.authority.kept_back(investigation_id, facts)
        live = {
            "granted": granted,
            "kept_back": [each for each in facts if each.id in kept],
            "status": portal.authority.access(investigation_id).status,
            "waiting": _waiting(portal, investigation_id),
            "state": portal.state(),
        }
    kinds: dict[str, type[Record]] = {
        "rounds": Round,
        "evidence": Evidence,
        "hypotheses": Hypothesis,
        "gaps": Gap,
        "briefs": Brief,
    }
    lists = {name: file.all(kind)[::-1] for name, kind in kinds.items()}
    cut = not whole and any(len(each) > _LISTED for each in lists.values())
    shown = {name: each[:_LISTED] if cut else each for name, each in lists.items()}
    return portal.page(request, "investigation.html", "start", file=file, cut=cut, **live, **shown)


@router.get("/evidence/{evidence_id}")
def evidence(request: Request, portal: Here, evidence_id: str) -> Response:
    with portal.store.transaction():
        record = portal.get(Evidence, evidence_id)
        file = CaseFile(portal.store, portal.get(Investigation, record.investigation_id))
    return portal.page(request, "evidence.html", "start", record=record, file=file)


@router.get("/briefs/{brief_id}")
def brief(request: Request, portal: Here, brief_id: str) -> Response:
    with portal.store.transaction():
        record = portal.get(Brief, brief_id)
        return portal.page(request, "brief_page.html", "start", **brief_values(portal.store, record))


@router.get("/briefs/{brief_id}/download")
def download(portal: Here, brief_id: str) -> Response:
    with portal.store.transaction():
        record = portal.get(Brief, brief_id)
        page = standalone(portal.store, record)
    return HTMLResponse(
        page, headers={"Content-Disposition": f'attachment; filename="brief-version-{record.version}.html"'}
    )
