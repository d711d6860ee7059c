"""The pages outside any one study: the question, what the sites hold, and past studies."""

from typing import Any

from fastapi import APIRouter
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from biobank_agent.core.errors import UserError
from biobank_agent.study.console import submissions
from biobank_agent.study.console.context import Console, TheConsole, pages, study_url
from biobank_agent.study.coordinator.run_folder import RunFolder
from biobank_agent.study.language.script import script_text
from biobank_agent.web.forms import Submitted
from biobank_agent.web.pages import go_to

router = APIRouter()
STUDIES_PER_PAGE = 25
_SETTINGS = {"purpose", "ethics_reference", "min_cell"}


@router.get("/")
def front(console: TheConsole) -> Response:
    current = console.studies.current
    return RedirectResponse(study_url(current), 303) if current else new_study(console)


@router.get("/new")
def new_study(console: TheConsole, start: str = "", ask: str = "") -> Response:
    """`start` is a study whose script is the starting point, and `ask` one whose question is."""
    earlier = None
    if start or ask:
        run = console.studies.open(start or ask)
        earlier = {"id": run.path.name, **_asked(run), **(_as_revised(run) if start else {})}
    can_start = console.studies.engine is not None
    return pages.page("new.html", **question_form(console, "/studies"), can_start=can_start, earlier=earlier)


@router.post("/studies")
def begin(request: Request, console: TheConsole, form: Submitted) -> Response:
    brief = submissions.brief_from(form, console.planners)
    if (script := brief.request()).analyses:
        submissions.check_script(script, console.survey.profiles())
    return go_to(request, study_url(console.studies.begin(brief)))


@router.get("/holdings")
def holdings(console: TheConsole) -> Response:
    try:
        return pages.page("holdings.html", inventory=console.survey.inventory(), trouble=None)
    except UserError as error:
        return pages.page("holdings.html", inventory=None, trouble=str(error))


@router.get("/holdings/search")
def search_holdings(console: TheConsole, q: str = "") -> Response:
    inventory = console.survey.inventory()
    return pages.page("entries.html", inventory=inventory, entries=inventory.search(q))


@router.get("/studies")
def past_studies(console: TheConsole, q: str = "", page: int = 1) -> Response:
    found = console.studies.listed(q)
    last = max(1, -(-len(found) // STUDIES_PER_PAGE))
    page = min(max(page, 1), last)
    shown = found[(page - 1) * STUDIES_PER_PAGE : page * STUDIES_PER_PAGE]
    return pages.page("studies.html", shown=shown, total=len(found), q=q, page=page, last=last)


def question_form(console: Console, action: str) -> dict[str, Any]:
    console.survey.start()
    return {"action": action, "planners": console.planners, "inventory": console.survey.at_hand()}


def _asked(run: RunFolder) -> dict[str, Any]:
    brief = run.brief()
    if brief is None:
        return {"question": run.status().question}
    settings = brief.request().model_dump(include=_SETTINGS) if brief.script else {}
    return brief.model_dump() | settings | {"question": brief.question or run.status().question}


def _as_revised(run: RunFolder) -> dict[str, Any]:
    """The last proposal's script, with the settings that have boxes of their own taken out of it."""
    proposed = [at for at in range(1, run.status().attempt + 1) if (run.attempt(at) / "proposal.json").exists()]
    if not proposed or not (request := run.request(proposed[-1])).analyses:
        return {}
    script = script_text(submissions.without_title(request).changed(**dict.fromkeys(_SETTINGS)), version=False)
    return request.model_dump(include=_SETTINGS) | {"question": script, "is_script": True}
