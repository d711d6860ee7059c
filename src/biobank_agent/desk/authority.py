"""Who may read what, and for how long: candidates, the patient's decisions, and the access that follows."""

from collections.abc import Collection, Iterable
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
from biobank_agent.desk.records import (
    Asks,
    Candidate,
    Context,
    Decision,
    KeptBack,
    Observation,
    Patient,
    Revocation,
    Session,
)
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
    if not set(had.polygenic_scores) <= set(has.polygenic_scores):
        return False
    lists = ((had.genes, has.genes), (had.variants, has.variants))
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

    def propose(self, investigation_id: str | None, session: Session, asks: Asks) -> Candidate:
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
        self._store.note("asked", investigation_id=investigation_id, agent=session.agent, candidate_id=draft.id)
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
        self,
        candidate: Candidate,
        key: SigningKey,
        withheld: Collection[str] = (),
        unrelated_findings: bool = False,
        *,
        wrong: Collection[str] = (),
        scores: Collection[str] = (),
        genome_id: str | None = None,
    ) -> None:
        """The patient may hold facts back, call suggestions wrong, and open more of the genome.

        `genome_id` is the genome that a change puts in use.
        """
        granted, patient = None, self._store.last(Patient)
        if patient is None or key.public != patient.key:
            raise UserError("Only the patient's passphrase can approve.")
        if isinstance(candidate.asks, Context):
            scope = candidate.asks.scope
            all_scores = list(dict.fromkeys([*scope.polygenic_scores, *scores]))
            choices = {
                "observations": self._settle_facts(candidate.asks, withheld, wrong),
                "scope": scope.model_copy(update={"polygenic_scores": all_scores}),
                "unrelated_findings": unrelated_findings and scope.genome,
            }
            granted = candidate.asks.model_copy(update=choices)
        approval = approve(digest([candidate, granted]), by=patient.name, valid_for=LONGEST_SESSION, key=key)
        self._decide(candidate, "approved", granted=granted, approval=approval, genome_id=genome_id)

    def _settle_facts(self, asks: Context, withheld: Collection[str], wrong: Collection[str]) -> list[Observation]:
        """Those to share. A new fact that is held back is still the patient's; a correction is not made."""
        facts = profile.Profile(self._store)
        shared, accepted, rejected = [], [], []
        for asked in asks.observations:
            standing: Observation | None = asked
            if facts.is_suggested(asked):
                before = facts.current.get(asked.fact_id)
                if asked.id in wrong or (before and asked.id in withheld):
                    rejected.append(asked.id)
                    standing = before
                else:
                    accepted.append(asked.id)
            if standing and asked.id not in withheld:
                shared.append(standing)
        if not shared:
            raise UserError("Share at least one fact, or decline the request.")
        profile.settle(self._store, accepted, rejected)
        return shared

    def decline(self, candidate: Candidate) -> None:
        """Its corrections are dropped. Its new facts stay suggestions, to be asked for differently."""
        if isinstance(candidate.asks, Context):
            facts = profile.Profile(self._store)
            suggested = filter(facts.is_suggested, candidate.asks.observations)
            profile.settle(self._store, rejected=[each.id for each in suggested if each.fact_id in facts.current])
        self._decide(candidate, "declined")

    def revoke(self, investigation_id: str | None, by: str) -> None:
        """Ends access and cancels open requests, for one investigation or for all."""
        revoked = self._revoked()
        if ids := [each.id for each in self._of_live_session(investigation_id) if each.id not in revoked]:
            self._store.add(Revocation(investigation_id=investigation_id, candidate_ids=ids))
            self._store.note("revoked", investigation_id=investigation_id, by=by)

    def last_granted(self, investigation_id: str) -> Context | None:
        """From any session: this is what a renewal asks for again."""
        return next(
            (each.granted for each in reversed(self._store.all(Decision, investigation_id)) if each.granted), None
        )

    def decided(self, investigation_id: str | None = None) -> list[tuple[Candidate, Decision]]:
        """Oldest first, from any session."""
        candidates = {each.id: each for each in self._store.all(Candidate, investigation_id)}
        return [(candidates[each.candidate_id], each) for each in self._store.all(Decision, investigation_id)]

    def kept_back(self, investigation_id: str | None, facts: Iterable[Observation]) -> set[str]:
        """The ids of those that the patient last left unticked for any question, and do not share for this one.

        A fact that an agent writes down anew is still the one that was kept back. So is one that mentions it,
        until the patient shares that.
        """
        remembered = {name for each in self._store.all(KeptBack) for name in each.revision_ids}
        unticked = [*self.unticked(), *(each for each in self._store.all(Observation) if each.id in remembered)]
        granted = self.last_granted(investigation_id) if investigation_id else None
        shared = {each.fact_id for each in granted.observations} if granted else set()
        grants = [each.granted for each in self._store.all(Decision) if each.granted]
        ever_shared = {fact.fact_id for each in grants for fact in each.observations}
        kept = set()
        for fact in facts:
            is_one = fact.fact_id not in shared and any(map(fact.is_about_the_same_as, unticked))
            if is_one or (fact.fact_id not in ever_shared and any(map(fact.mentions, unticked))):
                kept.add(fact.id)
        return kept

    def unticked(self, investigation_id: str | None = None) -> list[Observation]:
        """The facts that the patient left out of an approval, and have not put into a later one for that question."""
        unticked: dict[tuple[str | None, str], Observation] = {}
        for candidate, decision in self.decided(investigation_id):
            if decision.granted and isinstance(candidate.asks, Context):
                for fact in candidate.asks.observations:
                    unticked[candidate.investigation_id, fact.fact_id] = fact
                for fact in decision.granted.observations:
                    del unticked[candidate.investigation_id, fact.fact_id]
        return list(unticked.values())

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

    def standing(self, investigation_id: str | None, asks: Asks) -> Candidate | None:
        """The live session's latest request for this, unless it lapsed undecided or was revoked."""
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
        self._store.note(event, agent=candidate.agent, **place)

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
            latest = profile.Profile(self._store).latest()
            if any(each.id not in latest for each in candidate.asks.observations):
                return f"A fact that this request asks for has been changed or withdrawn. {_ASK_AGAIN}"
        return None
