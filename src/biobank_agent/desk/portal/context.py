"""What every page of one portal shares: the records, the templates, and who has signed in.

A *visit* is one signed-in browser. A *notice* confirms its last action, on the next page that it opens.
"""

import secrets
import threading
import time
from datetime import datetime
from typing import Annotated, Any

from fastapi import Depends
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from biobank_agent.core.approvals import SigningKey
from biobank_agent.core.errors import UserError
from biobank_agent.desk import passphrase
from biobank_agent.desk.authority import Authority
from biobank_agent.desk.portal import glossary, words
from biobank_agent.desk.portal.downloads import Downloads
from biobank_agent.desk.records import Patient, Record
from biobank_agent.desk.store import R, Store
from biobank_agent.web.pages import Pages, go_to

SIGN_IN_SECONDS = 2 * 3600
FREE_GUESSES, PAUSE_SECONDS = 5, 30


def _when(moment: datetime) -> str:
    return f"{_day(moment)}, {moment.astimezone():%H:%M}"


def _day(moment: datetime) -> str:
    return f"{moment.astimezone():%d %b %Y}".lstrip("0")


PAGES = Pages("biobank_agent.desk.portal", product="Research desk", words=words, terms_in=glossary.terms_in)
PAGES.templates.filters.update(when=_when, day=_day)


class Portal:
    """The agent hands over the portal's link, so the link opens nothing but the sign-in page."""

    def __init__(self, store: Store) -> None:
        self.store, self.authority = store, Authority(store)
        self.downloads = Downloads(store)
        self._cookie = f"biobank_agent_patient_{secrets.token_hex(4)}"
        self._visits: dict[str, tuple[str, float]] = {}
        self._notices: dict[str, str] = {}
        self._guessing = threading.Lock()
        self._wrong, self._last_wrong = 0, 0.0

    def patient(self) -> Patient | None:
        with self.store.transaction():
            return self.store.last(Patient)

    def unlock(self, typed: str) -> SigningKey:
        patient = self.patient()
        if patient is None:
            raise UserError("Choose a passphrase first, on the start page.")
        with self._guessing:
            if self._wrong >= FREE_GUESSES and time.monotonic() < self._last_wrong + PAUSE_SECONDS:
                raise UserError(f"Too many wrong passphrases. Wait {PAUSE_SECONDS} seconds, then try again.")
            try:
                key = passphrase.unlock(patient, typed)
            except UserError:
                self._wrong, self._last_wrong = self._wrong + 1, time.monotonic()
                self.store.log.append("wrong_passphrase")
                raise
            self._wrong = 0
        return key

    def sign_in(self, response: Response, key: str, notice: str = "") -> Response:
        visit = secrets.token_urlsafe(32)
        self._notices[visit] = notice
        self._visits[visit] = (key, time.monotonic() + SIGN_IN_SECONDS)
        response.set_cookie(self._cookie, visit, httponly=True, samesite="strict")
        return response

    def sign_out(self, request: Request) -> None:
        self._visits.pop(self._visit(request), None)

    def _visit(self, request: Request) -> str:
        return request.cookies.get(self._cookie, "")

    def is_signed_in(self, request: Request) -> bool:
        key, until = self._visits.get(self._visit(request), ("", 0.0))
        patient = self.patient()
        return patient is not None and key == patient.key and time.monotonic() < until

    def get(self, kind: type[R], record_id: str | None) -> R:
        record = self.store.find(kind, record_id)
        if record is None:
            raise HTTPException(404, "There is no such record. It may have been deleted.")
        return record

    def state(self) -> str:
        """Differs whenever a page that watches the desk should be drawn again."""
        records = self.store.all(Record)
        access = (bool(self.authority.live_session()), len(self.authority.waiting()))
        return "-".join(map(str, (len(records), records[-1].id, *access, len(self.downloads.remaining))))

    def page(self, request: Request, template: str, tab: str = "", /, **values: Any) -> HTMLResponse:
        return PAGES.page(template, tab=tab, notice=self._notices.pop(self._visit(request), ""), **values)

    def done(self, request: Request, path: str, notice: str) -> Response:
        self._notices[self._visit(request)] = notice
        return go_to(request, path)


def _portal(request: Request) -> Portal:
    portal: Portal = request.app.state.portal
    return portal


Here = Annotated[Portal, Depends(_portal)]
