"""One agent's connection: its session, its portal and its work in progress."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from contextlib import ExitStack
from functools import cached_property
from typing import Any, TypeVar

from biobank_agent.core.errors import UserError
from biobank_agent.core.text import inert
from biobank_agent.desk.authority import Authority, Status
from biobank_agent.desk.casefile import Case
from biobank_agent.desk.records import Candidate, Investigation, Session
from biobank_agent.desk.store import Store
from biobank_agent.trials.session import Session as OutsideSession
from biobank_agent.web.server import LocalServer

Reply = dict[str, Any]
T = TypeVar("T")
PREPARE = "Call genomilab_prepare_authorization and give the patient its link."
NEXT_STEP: dict[Status, str] = {
    "not_authorized": f"This session has no approval. {PREPARE}",
    "awaiting_approval": "Show the patient the link. Once they decide, call genomilab_inspect_investigation.",
    "declined": "The patient declined. Ask what they would share before you call genomilab_prepare_authorization.",
    "revoked": "Access was ended. Call genomilab_prepare_authorization only if the patient asks you to go on.",
    "genome_changed": (
        "The selected genome is not the approved one. Ask for that again with genomi_select_genome, "
        "or call genomilab_prepare_authorization with use_selected_genome."
    ),
}


class Desk:
    def __init__(self, outside: OutsideSession | None = None, patience: float = 20.0) -> None:
        """Work that takes more than `patience` seconds goes on in the background."""
        self.store = Store()
        self.authority = Authority(self.store)
        self.outside = outside or OutsideSession()
        self.agent = "an unnamed agent"
        self.patience = patience
        self._session: Session | None = None
        self._presence, self._serving = ExitStack(), ExitStack()
        self._jobs: dict[Hashable, Future[Any]] = {}

    @property
    def session(self) -> Session:
        assert self._session
        return self._session

    def join(self, agent: str) -> None:
        """Goes on with this connection's session, or starts one if it has none or another has closed it."""
        self.agent = inert(agent)[:100].strip() or self.agent
        with self.store.transaction():
            if not (self._session and self._session == self.store.last(Session) and self._session.agent == self.agent):
                self.leave()
                session = Session(agent=self.agent)
                presence = self.authority.presence(session)
                self._presence.callback((self.store.folder / "sessions" / session.id).unlink, missing_ok=True)
                self._presence.enter_context(presence)
                self._session = self.store.add(session)
                self.store.note("session", agent=self.agent)

    def leave(self) -> None:
        self._session = None
        self._presence.close()
        self._jobs.clear()

    def close(self) -> None:
        self.leave()
        self._serving.close()
        self.store.close()

    def investigation(self, investigation_id: str) -> Investigation:
        found = self.store.find(Investigation, investigation_id)
        if found is None:
            raise UserError(f"There is no investigation '{investigation_id}'. genomilab_open_workspace lists them.")
        return found

    def case(self, investigation_id: str) -> Case:
        """The only way to an investigation's private records."""
        investigation, access = self.investigation(investigation_id), self.authority.access(investigation_id)
        if access.grant is None or not self.is_live():
            status: Status = "not_authorized" if access.grant else access.status
            raise UserError(f"Private records are closed ({status}). {NEXT_STEP[status]}")
        return Case(self.store, investigation, access.grant)

    def is_live(self) -> bool:
        return self._session is not None and self._session == self.store.last(Session)

    def in_background(self, key: Hashable, work: Callable[[], T], seconds: float) -> T | None:
        """The result, or None if it takes longer. Asking again with the same key starts nothing new."""
        fresh: Future[T] = Future()
        job: Future[T] = self._jobs.setdefault(key, fresh)

        def run() -> None:
            try:
                job.set_result(work())
            except BaseException as error:
                job.set_exception(error)

        if job is fresh:
            threading.Thread(target=run, daemon=True).start()
        if not wait([job], seconds).done:
            return None
        if job.exception():
            self.forget(key)
        return job.result()

    def forget(self, key: Hashable) -> None:
        self._jobs.pop(key, None)

    @cached_property
    def portal(self) -> LocalServer:
        from biobank_agent.desk.portal.app import portal_app

        return self._serving.enter_context(LocalServer(portal_app(self.store)))

    def link_to(self, candidate: Candidate) -> str:
        return self.portal.link_to(f"/review/{self.authority.link_token(candidate)}")

    def approval_required(self, candidate: Candidate, then: str) -> Reply:
        return {
            "status": "approval_required",
            "portal_url": self.link_to(candidate),
            "link_expires": candidate.expires.replace(microsecond=0),
            "next": f"Give the patient portal_url. Never open it or ask for the passphrase. Then call {then}.",
        }

    def note(self, event: str, investigation_id: str, **details: Any) -> None:
        self.store.note(event, agent=self.agent, investigation_id=investigation_id, **details)
