"""An application's templates, static files and error pages."""

import re
from functools import cache
from typing import Any

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.staticfiles import StaticFiles

from biobank_agent.core.errors import UserError

_WEB = "biobank_agent.web"
_TITLES = {401: "Open your private link", 403: "Refused", 404: "Not found", 413: "Too large", 500: "Something broke"}


class Pages:
    """A package's `templates/`, which may extend `base.html`, and its `static/`, served under `/assets`."""

    def __init__(self, package: str, **shared: Any) -> None:
        self._package = package
        self.templates = Environment(
            loader=ChoiceLoader([PackageLoader(package), PackageLoader(_WEB)]),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self.templates.globals.update(shared)

    def text(self, template: str, /, **values: Any) -> str:
        return self.templates.get_template(template).render(values)

    def page(self, template: str, /, **values: Any) -> HTMLResponse:
        return HTMLResponse(self.text(template, **values))

    def app(self) -> FastAPI:
        """An application without routes, in which a UserError becomes a message."""
        app = FastAPI(openapi_url=None)
        app.mount("/static", StaticFiles(packages=[(_WEB, "static")]))
        app.mount("/assets", StaticFiles(packages=[(self._package, "static")]))
        for kind in (UserError, OSError, HTTPException, RequestValidationError, Exception):
            app.add_exception_handler(kind, self.explain)
        return app

    def explain(self, request: Request, error: Exception) -> Response:
        match error:
            case UserError():
                status, reason = 400, str(error)
            case OSError(strerror=str(cause)):
                status, reason = 500, f"{cause}: {error.filename}" if error.filename else f"{cause}."
            case HTTPException():
                status, reason = error.status_code, error.detail
            case RequestValidationError():
                status, reason = 400, "That address is not complete or not valid."
            case _:
                status, reason = 500, "The page failed. The program that serves it has printed the details."
        return refusal(request, status, reason, self)


def refusal(request: Request, status: int, reason: str, pages: Pages | None = None) -> Response:
    """Without `pages` it has no scripts or links, since a visitor who lacks the token cannot load them."""
    if "text/html" not in request.headers.get("accept", ""):
        return JSONResponse({"error": reason}, status)
    template = "message.html" if pages else "bare.html"
    title = _TITLES.get(status, "That did not work")
    return HTMLResponse((pages or _own_pages()).text(template, title=title, reason=reason), status)


def own_path(path: str) -> str:
    """The path, or else the start page if a browser could read it as another host."""
    return path if re.fullmatch(r"(/[A-Za-z0-9-]+)+", path) else "/"


def go_to(request: Request, path: str) -> Response:
    """The answer to a form that was accepted, whether `forms.js` or the browser itself sent it."""
    if request.headers.get("accept") == "application/json":
        return JSONResponse({"location": path})
    return RedirectResponse(path, 303)


@cache
def _own_pages() -> Pages:
    return Pages(_WEB)
