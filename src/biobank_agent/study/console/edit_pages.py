"""The page that changes a study's Request, as a form or as its script.

The page holds a *draft*: a script and, in the form, what was changed in the controls made from that script.
The server keeps nothing until the draft is submitted.
"""

from typing import Any

from fastapi import APIRouter
from starlette.requests import Request as HttpRequest
from starlette.responses import JSONResponse, RedirectResponse, Response

from biobank_agent.core.errors import UserError
from biobank_agent.study.console import submissions
from biobank_agent.study.console.context import Console, TheConsole, TheRun, pages, study_url
from biobank_agent.study.console.editing import groups
from biobank_agent.study.console.editing.request_form import RequestForm
from biobank_agent.study.console.progress import Progress
from biobank_agent.study.coordinator.run_folder import RunFolder
from biobank_agent.study.language.printing import printed
from biobank_agent.study.language.request import Request
from biobank_agent.study.language.script import parse_script, script_text
from biobank_agent.study.model.contract import SCRIPT
from biobank_agent.web.forms import Form, Submitted
from biobank_agent.web.pages import go_to

router = APIRouter()


@router.get("/studies/{id}/edit")
def edit_page(console: TheConsole, run: TheRun, view: str = "form") -> Response:
    progress = Progress.of(run)
    # Until its questions are answered, the script holds the planner's guesses.
    if progress.view != "review" or (review := run.review(progress.attempt)).questions:
        return RedirectResponse(study_url(progress.id), 303)
    shown = _shown(console, run, progress.attempt, submissions.without_title(run.request(progress.attempt)), view)
    return pages.page(
        "edit/page.html", **shown, progress=progress, review=review, brief=run.brief(), url=study_url(progress.id)
    )


@router.post("/studies/{id}/edit/draft")
def redraw(console: TheConsole, run: TheRun, form: Submitted) -> Response:
    attempt, _ = submissions.shown_attempt(run, form)
    draft = _draft(console, run, attempt, form)
    shown = _shown(console, run, attempt, draft, form.choice("show") or form.choice("view"))
    return JSONResponse({"html": pages.text("edit/draft.html", **shown)})


@router.post("/studies/{id}/edit")
def edit(request: HttpRequest, console: TheConsole, run: TheRun, form: Submitted) -> Response:
    attempt, review = submissions.shown_attempt(run, form)
    draft = _draft(console, run, attempt, form)
    if draft == submissions.without_title(run.request(attempt)):
        raise UserError("Nothing is changed yet.")
    if not draft.analyses:
        raise UserError("Keep at least one analysis.")
    script = submissions.with_title(draft)
    submissions.check_script(parse_script(script), console.survey.profiles(run.participants()))
    submissions.submit(run, attempt, submissions.stated(form, review, "revise", script=script))
    console.studies.wake(run)
    return go_to(request, study_url(run.path.name))


def _shown(console: Console, run: RunFolder, attempt: int, draft: Request, view: str) -> dict[str, Any]:
    return {
        "view": "script" if view == "script" else "form",
        "script": script_text(draft, version=False),
        "form": _form(console, run, attempt, draft),
        "printed": printed,
    }


def _form(console: Console, run: RunFolder, attempt: int, draft: Request) -> RequestForm:
    profiles = console.survey.profiles(run.participants())
    sites = {profile.site: profile.display_name for profile in profiles}
    return RequestForm(
        draft, profiles, sites or {site: site for site in run.participants()} | run.review(attempt).sites
    )


def _draft(console: Console, run: RunFolder, attempt: int, form: Form) -> Request:
    before, draft = run.request(attempt), parse_script(form.choice("script").replace("\r\n", "\n"))
    if form.choice("view") == "form":
        draft = _form(console, run, attempt, draft).read(form)
    return groups.without_stale_names(before, draft, _planners_names(run, attempt))


def _planners_names(run: RunFolder, attempt: int) -> set[str]:
    """The names of groups and conditions that first came from a planner, rather than from the researcher."""
    is_planners: dict[str, bool] = {}
    for number in range(1, attempt + 1):
        was_planned = run.proposal(number).planner not in (SCRIPT, None)
        is_planners = {name: is_planners.get(name, was_planned) for name in groups.given_names(run.request(number))}
    return {name for name in is_planners if is_planners[name]}
