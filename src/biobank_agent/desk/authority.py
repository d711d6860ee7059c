"""Who may read what, and for how long: candidates, the patient's decisions, and the access that follows."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Literal

from filelock import FileLock, Timeout

from biobank_agent.core.approvals import SigningKey, approve, is_signed
from biobank_agent.core.digests import digest
from biobank_agent.core.documents import now
from biobank_agent.core.errors import UserError
from biobank_agent.desk import profile
from biobank_agent.desk.records import Candidate, Context, Decision, Disclosure, Patient, Revocation, Session
from biobank_agent.desk.store import Store
from biobank_agent.genome.index import open_genome, selected_id

LINK_LIFE = timedelta(minutes=30)
LONGEST_SESSION = timedelta(hours=12)
Status = Literal["not_authorized", "awaiting_approval", "approved_for_session", "declined", "revoked", "genome_changed"]
_ASK_AGAIN = "Ask your agent for a new one."


@dataclass(frozen=True)
class Access:
    status: Status
    grant: Decision | None = None
    """Set only while the agent may read."""
    pending: Candidate | None = None
    change_refused: bool = False


def covers(wide: Context, narrow: Context) -> bool:
    """Whether all that could be learnt under `narrow` may be read under `wide`."""
    has, had = wide.scope, narrow.scope
    facts = {each.fact_id for each in narrow.observations} <= {each.fact_id for each in wide.observations}
    if not facts or not had.genome:
        return facts
    if not has.genome or wide.genome_fingerprint != narrow.genome_fingerprint:
        return False
    lists = ((had.genes, has.genes), (had.variants, has.variants), (had.polygenic_scores, has.polygenic_scores))
    within = all(set(old) <= set(new) for old, new in lists) and had.pharmacogenomics <= has.pharmacogenomics
    return wide.unrelated_findings or (within and not narrow.unrelated_findings)


def genome_changed(context: Context) -> bool:
    return not selected_id() or open_genome().info.fingerprint != context.genome_fingerprint


class Authority:
    """Every method runs inside a transaction of the store."""

    def __init__(self, store: Store) -> None:
        self._store = store

    @cached_property
    def _key(self) -> SigningKey:
        return SigningKey.at(self._store.folder / "key.json")

    def presence(self, session: Session) -> FileLock:
        """Held by the session's process, so it is let go even when that is killed."""
        return FileLock(self._store.folder / "sessions" / session.id, timeout=0, thread_local=False)

    def live_session(self) -> Session | None:
        """A new session closes the one before."""
        session = self._store.last(Session)
        try:
            if session and (self._store.folder / "sessions" / session.id).exists():
                with self.presence(session):
                    pass
        except Timeout:
            return session
        return None

    def propose(self, investigation_id: str, session: Session, asks: Context | Disclosure) -> Candidate:
        for each in self.waiting(investigation_id):
            if each.asks == asks:
                return each
        draft = Candidate(
            investigation_id=investigation_id,
            session_id=session.id,
            agent=session.agent,
            expires=now() + LINK_LIFE,
            asks=asks,
        )
        signature = self._key.sign("candidate", draft.model_dump(exclude={"signature"}))
        self._store.log.append("asked", investigation_id=investigation_id, agent=session.agent, candidate_id=draft.id)
        return self._store.add(draft.model_copy(update={"signature": signature}))

    def link_token(self, candidate: Candidate) -> str:
        return digest(self._key.sign("link", candidate.id))[:32]

    def by_link(self, token: str) -> Candidate:
        """The candidate that the link targets, if it can still be decided."""
        candidates = reversed(self._store.all(Candidate))
        candidate = next((each for each in candidates if self.link_token(each) == token), None)
        if candidate is None:
            raise UserError(f"This link is not one that the desk gave out. {_ASK_AGAIN}")
        if reason := self._closed_because(candidate):
            raise UserError(reason)
        if not is_signed(
            self._key.public, candidate.signature, "candidate", candidate.model_dump(exclude={"signature"})
        ):
            raise UserError(f"This request was changed after the desk signed it. {_ASK_AGAIN}")
        return candidate

    def waiting(self, investigation_id: str | None = None) -> list[Candidate]:
        return [each for each in self._of_live_session(investigation_id) if not self._closed_because(each)]

    def approve(
        self, candidate: Candidate, key: SigningKey, withheld: Collection[str] = (), unrelated_findings: bool = False
    ) -> None:
        """The patient may hold back observations, and only they can open unrelated findings."""
        granted, patient = None, self._store.last(Patient)
        if patient is None or key.public != patient.key:
            raise UserError("Only the patient's passphrase can approve.")
        if isinstance(candidate.asks, Context):
            shared = [each for each in candidate.asks.observations if each.id not in withheld]
            if not shared:
                raise UserError("Share at least one fact, or decline the request.")
            opened = unrelated_findings and candidate.asks.scope.genome
            granted = candidate.asks.model_copy(update={"observations": shared, "unrelated_findings": opened})
        approval = approve(digest([candidate, granted]), by=patient.name, valid_for=LONGEST_SESSION, key=key)
        self._decide(candidate, "approved", granted=granted, approval=approval)

    def decline(self, candidate: Candidate) -> None:
        self._decide(candidate, "declined")

    def revoke(self, investigation_id: str | None, by: str) -> None:
        """Ends access and cancels open requests, for one investigation or for all."""
        revoked = self._revoked()
        if ids := [each.id for each in self._of_live_session(investigation_id) if each.id not in revoked]:
            self._store.add(Revocation(investigation_id=investigation_id, candidate_ids=ids))
            self._store.log.append("revoked", investigation_id=investigation_id, by=by)

    def last_granted(self, investigation_id: str) -> Context | None:
        """From any session: this is what a renewal asks for again."""
        return next(
            (each.granted for each in reversed(self._store.all(Decision, investigation_id)) if each.granted), None
        )

    def access(self, investigation_id: str) -> Access:
        """What the live session may do."""
        asked = [each for each in self._of_live_session(investigation_id) if isinstance(each.asks, Context)]
        if asked and not self._closed_because(asked[-1]):
            return Access("awaiting_approval", pending=asked[-1])
        revoked = self._revoked()
        for candidate in reversed(asked):
            if candidate.id in revoked:
                return Access("revoked")
            decision = self.decision_on(candidate)
            if decision and decision.granted:
                if not self.is_approved(candidate):
                    return Access("not_authorized")
                if genome_changed(decision.granted):
                    return Access("genome_changed")
                return Access("approved_for_session", decision, change_refused=candidate is not asked[-1])
        return Access("declined" if asked and self.decision_on(asked[-1]) else "not_authorized")

    def disclosure(self, investigation_id: str, asks: Disclosure) -> Candidate | None:
        """The live session's latest request to send these words, unless it lapsed undecided or was revoked."""
        revoked = self._revoked()
        for each in reversed(self._of_live_session(investigation_id)):
            if each.asks == asks and each.id not in revoked:
                decision = self.decision_on(each)
                stands = (
                    (not decision.approval or self.is_approved(each)) if decision else not self._closed_because(each)
                )
                return each if stands else None
        return None

    def decision_on(self, candidate: Candidate) -> Decision | None:
        decisions = self._store.all(Decision, candidate.investigation_id)
        return next((each for each in decisions if each.candidate_id == candidate.id), None)

    def is_approved(self, candidate: Candidate) -> bool:
        decision, patient = self.decision_on(candidate), self._store.last(Patient)
        if not (decision and decision.approval and patient and decision.approval.key == patient.key):
            return False
        try:
            decision.approval.check(digest([candidate, decision.granted]))
        except UserError:
            return False
        return True

    def _decide(self, candidate: Candidate, event: str, **outcome: object) -> None:
        place = {"investigation_id": candidate.investigation_id, "candidate_id": candidate.id}
        self._store.add(Decision.model_validate(place | outcome))
        self._store.log.append(event, agent=candidate.agent, **place)

    def _of_live_session(self, investigation_id: str | None) -> list[Candidate]:
        session = self.live_session()
        return [
            each for each in self._store.all(Candidate, investigation_id) if session and each.session_id == session.id
        ]

    def _revoked(self) -> set[str]:
        return {name for each in self._store.all(Revocation) for name in each.candidate_ids}

    def _closed_because(self, candidate: Candidate) -> str | None:
        if self.decision_on(candidate):
            return "This link has already been used. Each link works once."
        if candidate.id in self._revoked():
            return f"This request was cancelled when access was ended. {_ASK_AGAIN}"
        if now() > candidate.expires:
            return f"This link has expired. {_ASK_AGAIN}"
        siblings = self._of_live_session(candidate.investigation_id)
        if not any(each.id == candidate.id for each in siblings):
            return f"The agent's session that made this request has ended. {_ASK_AGAIN}"
        if isinstance(candidate.asks, Context):
            if [each.id for each in siblings if isinstance(each.asks, Context)][-1] != candidate.id:
                return "A newer request has replaced this one. You will find it on the start page."
            if genome_changed(candidate.asks):
                return f"Another genome was selected after this request was made. {_ASK_AGAIN}"
            kept = {each.fact_id for each in profile.current(self._store)}
            if any(each.fact_id not in kept for each in candidate.asks.observations):
                return f"You have withdrawn a fact that this request asks for. {_ASK_AGAIN}"
        return None
