"""One study: its page in whatever state it is in, its live state, its files, and what may be submitted to it."""

from typing import Any
from urllib.parse import urlencode

from fastapi import APIRouter
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from biobank_agent.core.errors import UserError
from biobank_agent.study.console import live, replay, report, submissions
from biobank_agent.study.console.asking import question_form
from biobank_agent.study.console.context import Console, TheConsole, TheRun, pages, study_url
from biobank_agent.study.console.progress import Progress
from biobank_agent.study.console.studies import session
from biobank_agent.study.coordinator import bundle
from biobank_agent.study.coordinator.run_folder import RunFolder, State
from biobank_agent.web.downloads import download
from biobank_agent.web.forms import Submitted
from biobank_agent.web.pages import go_to

router = APIRouter()
_LIVE_PARTS = ("steps", "graph", "activity")


@router.get("/studies/{id}")
def study(console: TheConsole, run: TheRun) -> Response:
    trouble = None
    try:
        console.studies.resume(run)
    except UserError as error:
        trouble = f"This study cannot go on. {error}"
    progress = Progress.of(run)
    if progress.view == "working" and not console.studies.is_own(run) and not run.is_driven():
        trouble = "No coordinator is at work on this study. It goes on when the process that runs it is started."
    return _page(console, run, progress, trouble=trouble, frame=None)


@router.get("/studies/{id}/replay")
def replayed(console: TheConsole, run: TheRun, frame: int = 1) -> Response:
    if not run.status().state.is_final:
        raise UserError("A study can be replayed once it has ended.")
    shown = replay.frame(run, frame)
    return _page(console, run, shown.progress, trouble=None, frame=shown)


@router.get("/studies/{id}/events")
def events(request: Request, console: TheConsole, run: TheRun) -> Response:
    names = _site_names(console, run)

    def describe() -> dict[str, object]:
        progress = Progress.of(run)
        parts = {part: pages.text(f"live/{part}.html", progress=progress, names=names) for part in _LIVE_PARTS}
        return {"stage": progress.stage, "message": progress.server.message, "parts": parts}

    return live.changes(request, run, describe)


@router.get("/api/study")
def study_state(console: TheConsole, id: str | None = None) -> Response:
    if not (id := id or console.studies.current):
        nothing: dict[str, Any] = {"id": None, "sites": [], "participants": [], "connected": 0, "events": []}
        return JSONResponse({"schema_version": 1, "state": State.WAITING_FOR_QUESTION, **nothing})
    return Response(Progress.of(console.studies.open(id)).model_dump_json(), media_type="application/json")


@router.get("/studies/{id}/files/{name:path}")
def file(run: TheRun, name: str) -> Response:
    if name not in report.downloads(run):
        raise HTTPException(404, "There is no such file here.")
    return download(run.path, name, f"{run.path.name}-benchmark-bundle.zip" if name == bundle.ARCHIVE else None)


@router.post("/studies/{id}/question")
def ask(request: Request, console: TheConsole, run: TheRun, form: Submitted) -> Response:
    brief = submissions.brief_from(form, console.planners)
    if run.status().state.is_final:
        raise UserError(f"This study has ended. {run.status().detail}")
    if (script := brief.request()).analyses:
        submissions.check_script(script, console.survey.profiles(run.participants()))
    try:
        run.submit_brief(brief)
    except UserError:
        if run.brief() != brief:
            raise
    console.studies.wake(run)
    return go_to(request, study_url(run.path.name))


@router.post("/studies/{id}/decision")
def decide(request: Request, console: TheConsole, run: TheRun, form: Submitted) -> Response:
    attempt, review = submissions.shown_attempt(run, form)
    submissions.submit(run, attempt, submissions.decision_from(form, review))
    console.studies.wake(run)
    return go_to(request, study_url(run.path.name))


@router.post("/studies/{id}/stop")
def stop(request: Request, console: TheConsole, run: TheRun) -> Response:
    console.studies.stop(run)
    return go_to(request, study_url(run.path.name))


@router.post("/studies/{id}/archive")
def start_new(request: Request, console: TheConsole, run: TheRun, form: Submitted) -> Response:
    console.studies.archive(run)
    return go_to(request, f"/new?{urlencode({'ask': run.path.name})}" if "reword" in form else "/new")


def _page(console: Console, run: RunFolder, progress: Progress, **values: Any) -> Response:
    url = study_url(progress.id)
    values |= {"progress": progress, "url": url, "brief": run.brief(), "names": _site_names(console, run)}
    values |= {"can_start": console.studies.engine is not None, "archived": session(run).archived}
    if progress.view == "question" and not values["frame"]:
        values |= question_form(console, f"{url}/question")
    elif progress.view == "review":
        values |= {"review": run.review(progress.attempt), "decision": run.decision(progress.attempt)}
    elif progress.view == "report":
        values |= {"report": None, "downloads": report.downloads(run)}
        try:
            values["report"] = report.report_body(run, f"{url}/files")
        except UserError as error:
            values["trouble"] = str(error)
    return pages.page(f"views/{progress.view}.html", **values)


def _site_names(console: Console, run: RunFolder) -> dict[str, str]:
    inventory = console.survey.at_hand()
    names = inventory.names if inventory and console.studies.is_own(run) else {}
    return names | (run.review(1).sites if (run.attempt(1) / "review.json").exists() else {})
