"""The portal's application. Only the entrance is open to someone who has the link but not the passphrase."""

from fastapi import APIRouter, Depends, FastAPI
from starlette.requests import Request
from starlette.responses import Response

from biobank_agent.core.errors import UserError
from biobank_agent.desk.passphrase import MIN_LENGTH, new_patient
from biobank_agent.desk.plain import without_commands
from biobank_agent.desk.portal import approvals, data, investigations, profile, setup
from biobank_agent.desk.portal.context import PAGES, Here, Portal
from biobank_agent.desk.records import Patient
from biobank_agent.desk.store import Store
from biobank_agent.web.forms import Submitted
from biobank_agent.web.pages import go_to, own_path, refusal

entrance = APIRouter()


class _NotSignedIn(Exception):
    pass


def _require_patient(request: Request, portal: Here) -> None:
    if not portal.is_signed_in(request):
        raise _NotSignedIn


def _show_entrance(request: Request, error: Exception) -> Response:
    if request.method != "GET" or "text/html" not in request.headers.get("accept", ""):
        return refusal(request, 401, "You are signed out. Reload the page and give your passphrase.")
    portal: Portal = request.app.state.portal
    return portal.page(
        request, "sign_in.html" if portal.patient() else "welcome.html", onward=request.url.path, shortest=MIN_LENGTH
    )


@entrance.post("/welcome")
def welcome(request: Request, portal: Here, form: Submitted) -> Response:
    if form.text("passphrase") != form.text("again"):
        raise UserError("The two passphrases differ. Type them again.")
    patient = new_patient(form.text("name", "Your name", 100), form.text("passphrase", "The passphrase", 500))
    with portal.store.transaction():
        if portal.store.last(Patient):
            raise UserError("A passphrase has already been chosen. Reload the page to sign in.")
        portal.store.add(patient)
    portal.store.log.append("passphrase")
    onward = go_to(request, own_path(form.choice("onward")))
    return portal.sign_in(onward, patient.key, "Your desk is ready, and your passphrase is set.")


@entrance.post("/sign-in")
def sign_in(request: Request, portal: Here, form: Submitted) -> Response:
    return portal.sign_in(
        go_to(request, own_path(form.choice("onward"))), portal.unlock(form.text("passphrase")).public
    )


@entrance.post("/sign-out")
def sign_out(request: Request, portal: Here) -> Response:
    if not portal.is_signed_in(request):
        return go_to(request, "/")
    portal.sign_out(request)
    return portal.done(request, "/", "You are signed out.")


def _explain_plainly(request: Request, error: Exception) -> Response:
    return PAGES.explain(request, UserError(without_commands(str(error)) or "That did not work. Check Set-up."))


def portal_app(store: Store) -> FastAPI:
    app = PAGES.app()
    app.state.portal = Portal(store)
    app.add_exception_handler(_NotSignedIn, _show_entrance)
    app.add_exception_handler(UserError, _explain_plainly)
    app.include_router(entrance)
    for pages in (approvals, investigations, profile, setup, data):
        app.include_router(pages.router, dependencies=[Depends(_require_patient)])
    return app
