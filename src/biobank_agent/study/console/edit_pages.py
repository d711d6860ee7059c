"""The form that changes a proposal, and the pieces that it adds to itself."""

from contextlib import suppress
from secrets import token_hex
from typing import Any, Literal

from fastapi import APIRouter
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from biobank_agent.core.errors import UserError
from biobank_agent.study.console import submissions
from biobank_agent.study.console.context import Console, TheConsole, TheRun, pages, study_url
from biobank_agent.study.console.editing import conditions, mappings, parameters, proposal, typed
from biobank_agent.study.console.editing.variables import Variables
from biobank_agent.study.console.holdings import Inventory
from biobank_agent.study.console.progress import Progress
from biobank_agent.study.coordinator.run_folder import RunFolder
from biobank_agent.web.forms import Submitted
from biobank_agent.web.pages import go_to

router = APIRouter()


@router.get("/studies/{id}/edit")
def edit_form(console: TheConsole, run: TheRun) -> Response:
    progress = Progress.of(run)
    # An answer makes the planner start again, which would undo an edit.
    if progress.view != "review" or (review := run.review(progress.attempt)).questions:
        return RedirectResponse(study_url(progress.id), 303)
    values = _values(console, run, progress.attempt)
    return pages.page("edit/form.html", **values, progress=progress, review=review, brief=run.brief())


@router.get("/studies/{id}/edit/{attempt}/{piece}")
def edit_piece(
    console: TheConsole,
    run: TheRun,
    attempt: int,
    piece: Literal["cohort", "analysis", "group", "row", "comparison", "mapping"],
    key: str = "",
    choice: str = "",
) -> Response:
    """`key` is the part of the form that the piece goes into, and `choice` the tool or the field that it is for."""
    values = _values(console, run, attempt)
    known = {"analysis": parameters.addable_tools(), "mapping": values["contract"].fields}.get(piece)
    if known is not None and choice not in known:
        raise UserError("That is not on offer here. Reload the form.")
    return pages.page("edit/piece.html", **values, piece=piece, key=key, choice=choice, id=f"n{token_hex(4)}")


@router.post("/studies/{id}/edit")
def edit(request: Request, console: TheConsole, run: TheRun, form: Submitted) -> Response:
    attempt, review = submissions.shown_attempt(run, form)
    contract = run.proposal(attempt)
    edited = proposal.edited(contract, form, Variables(contract, _inventory(console)), review.sites)
    submissions.submit(run, attempt, submissions.stated(form, review, "revise", edited=edited))
    console.studies.wake(run)
    return go_to(request, study_url(run.path.name))


def _values(console: Console, run: RunFolder, attempt: int) -> dict[str, Any]:
    contract, inventory = run.proposal(attempt), _inventory(console)
    return {
        "contract": contract,
        "variables": Variables(contract, inventory),
        "profiles": {profile.site: profile for profile in inventory.profiles} if inventory else {},
        "names": run.review(attempt).sites,
        "url": study_url(run.path.name),
        "pieces": f"{study_url(run.path.name)}/edit/{attempt}",
        "conditions": conditions,
        "mappings": mappings,
        "parameters": parameters,
        "typed": typed,
    }


def _inventory(console: Console) -> Inventory | None:
    """Without one, the form offers the contract's own fields."""
    with suppress(UserError):
        return console.survey.inventory()
    return None
