"""One investigation's records as one reader may see them, and which of them are stale."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self, TypeVar, cast

from biobank_agent.core.documents import Model
from biobank_agent.core.errors import UserError
from biobank_agent.desk import profile, redaction
from biobank_agent.desk.arguments import Anchored, Specialist
from biobank_agent.desk.authority import covers
from biobank_agent.desk.records import (
    Board,
    Brief,
    Candidate,
    Context,
    Decision,
    Evidence,
    Gap,
    Hypothesis,
    Investigation,
    Observation,
    Progress,
    Record,
    Report,
    Result,
    Round,
    Settings,
    Work,
    kinds_of,
)
from biobank_agent.desk.store import Store
from biobank_agent.genome.index import Genome, open_genome

R = TypeVar("R", bound=Record)
M = TypeVar("M", bound=Model)
_HIDDEN_TASK = "Hidden, since it may mention what the patient keeps back. Assign a task in each round."
ANCHOR_KINDS: dict[str, type[Record]] = {
    "evidence_record_ids": Evidence,
    "profile_revision_ids": Observation,
    "hypothesis_ids": Hypothesis,
    "gap_ids": Gap,
}


class CaseFile:
    """A snapshot, which stays usable after its transaction. Without `context` it is the patient's own, whole view."""

    def __init__(self, store: Store, investigation: Investigation, context: Context | None = None) -> None:
        self.investigation = investigation
        self.board = store.last(Board, investigation.id)
        grants = [(each.id, each.granted) for each in store.all(Decision, investigation.id) if each.granted]
        readable = {name: granted for name, granted in grants if context is None or covers(context, granted)}
        self.records: dict[str, Record] = {each.id: each for one in readable.values() for each in one.observations}
        self.records |= {each.id: each for each in store.all(Work) if each.decision_id in readable}
        self.profile = profile.Profile(store)

    def all(self, kind: type[R]) -> list[R]:
        kinds = kinds_of(kind)
        return cast(list[R], [each for each in self.records.values() if type(each) in kinds])

    @cached_property
    def round(self) -> Round | None:
        return next(reversed(self.all(Round)), None)

    @cached_property
    def replaced(self) -> set[str]:
        return {each.supersedes_hypothesis_id for each in self.all(Hypothesis) if each.supersedes_hypothesis_id}

    @cached_property
    def stale(self) -> set[str]:
        """Corrected or withdrawn observations, and whatever rests on them, however indirectly."""
        stale = self.profile.superseded & self.records.keys()
        for each in self.all(Work) if stale else ():  # oldest first, so what a record rests on is already judged
            if not stale.isdisjoint(each.rests_on):
                stale.add(each.id)
        return stale

    def citable(self, kind: type[R]) -> list[R]:
        spent = self.stale | self.replaced
        return [each for each in self.all(kind) if each.id not in spent]

    def result(self, round_id: str, request_id: str) -> Result | None:
        return self._results.get((round_id, request_id))

    @cached_property
    def _results(self) -> dict[tuple[str, str], Result]:
        return {(each.round_id, each.request_id): each for each in self.all(Result)}

    def reports(self, of: Round) -> dict[str, Report]:
        return {each.specialist_id: each for each in self.all(Report) if each.round_id == of.id}

    def awaited(self) -> list[str]:
        """The specialists who have not reported in the current round."""
        reported = self.reports(self.round) if self.round else {}
        assigned = self.round.specialist_assignments if self.round else []
        return [each.specialist_id for each in assigned if each.specialist_id not in reported]

    def members(self, of: Round | None) -> list[dict[str, str]]:
        """Each specialist's role, and their task and state in that round."""
        tasks = {each.specialist_id: each.task for each in of.specialist_assignments} if of else {}
        latest = {each.specialist_id: each for each in self.all(Progress) if of and each.round_id == of.id}
        reported = self.reports(of) if of else {}
        members = []
        for each in self.board.specialists if self.board else ():
            member = each.model_dump() | {"task": tasks.get(each.specialist_id, each.task), "status": "assigned"}
            if each.specialist_id in reported:
                member["status"] = "reported"
            elif progress := latest.get(each.specialist_id):
                member |= {"status": progress.status, "current_work": progress.current_work}
            members.append(member)
        return members

    def underlying(self, ids: Iterable[str]) -> list[Record]:
        """The records, with what any hypothesis among them rests on."""
        found = [self.records[each] for each in ids]
        return found + [self.records[name] for each in found if isinstance(each, Hypothesis) for name in each.rests_on]


class Case(CaseFile):
    """An agent's view, which exists only under a live approval."""

    def __init__(self, store: Store, investigation: Investigation, grant: Decision) -> None:
        assert grant.granted
        super().__init__(store, investigation, grant.granted)
        self.context = grant.granted
        self.stamp = {"investigation_id": investigation.id, "decision_id": grant.id}
        self.next_brief_version = len(store.all(Brief, investigation.id)) + 1
        self.next_round_number = len(store.all(Round, investigation.id)) + 1
        settings = store.last(Settings)
        self.sources_off = settings.sources_off if settings else []
        self._store = store
        self._aliases: dict[str, str] = {}
        self._request_aliases: dict[str, dict[str, str]] = {}  # by round, since each round names its own
        self._conceal(grant)

    def _conceal(self, grant: Decision) -> None:
        """Readable work was done under no wider approval, but its writer may have known more."""
        store, context = self._store, self.context
        shared = {each.id for each in context.observations}
        for revision in self.all(Observation):
            if revision.id not in shared:
                self.records[revision.id] = redaction.blanked(revision)
        witnesses = redaction.Witnesses(store.all(Observation), store.all(Candidate), store.all(Decision))
        reader = witnesses.writer(grant)
        unshared = {}
        for session, knew in witnesses.knew.items():
            if session != reader and not shared.issuperset(knew):
                unshared[session] = _Unshared.of(context, knew.values())
        if self.board and _was_formed_on_more(store, self.board, context):
            self._hide_board(self.board, keep_ids=self.board.session_id == reader)
            self.board = redaction.renamed(self.board, self._aliases)
        elif self.board:
            self.board = self._concealed(self.board, unshared.get(self.board.session_id), witnesses)
        if not (unshared or self._aliases):
            return
        for work in self.all(Work):
            self.records[work.id] = self._concealed(work, unshared.get(witnesses.writer(work)), witnesses)

    def _concealed(self, record: R, unshared: "_Unshared | None", witnesses: redaction.Witnesses) -> R:
        if unshared and _is_by_agent(record):
            secret = unshared.anything
            if witnesses.may_paraphrase(record, secret.revision_ids - self.profile.turned_down):
                secret = secret.in_any_words()
            aliases = self._request_aliases.setdefault(record.id, {}) if isinstance(record, Round) else self._aliases
            for name in filter(secret.found_in, redaction.chosen_ids(record)):
                aliases.setdefault(name, f"hidden-{record.id}-{len(aliases) + 1}")
            record = redaction.redact(record, secret)
        elif unshared and record.id in self.stale:
            # The desk wrote only what was shared. Cutting more would show what is secret, on a rerun.
            record = redaction.redact(record, unshared.earlier_wordings)
        return redaction.renamed(record, self._aliases_in(record))

    def _aliases_in(self, record: Record) -> dict[str, str]:
        round_id = record.round_id if isinstance(record, Result) else record.id
        return self._request_aliases.get(round_id, {}) | self._aliases

    def _hide_board(self, board: Board, keep_ids: bool) -> None:
        members = []
        for number, member in enumerate(board.specialists, 1):
            members.append(Specialist(specialist_id=member.specialist_id, role=f"Member {number}", task=_HIDDEN_TASK))
            if not keep_ids:
                self._aliases[member.specialist_id] = f"member-{number}"
        self.board = board.model_copy(update={"specialists": members})

    def as_shown(self, asked: M) -> M:
        """An agent that reconnects may still use the ids that it chose."""
        return type(asked).model_validate(redaction.rename(asked.model_dump(), self._aliases))

    def add(self, work: R) -> R:
        """Stores it under the true ids."""
        self._store.add(redaction.renamed(work, {alias: name for name, alias in self._aliases_in(work).items()}))
        self.records[work.id] = work
        return work

    @cached_property
    def genome(self) -> Genome:
        return open_genome(self.context.genome_id)

    @cached_property
    def observations(self) -> list[Observation]:
        """Those approved that have not been corrected since."""
        return [each for each in self.context.observations if each.id not in self.stale]

    def cited(self, ids: Iterable[str], kind: type[R], place: str) -> list[R]:
        found = []
        for name in ids:
            record = self.records.get(name)
            if isinstance(record, Gap) and kind is Evidence:
                raise UserError(
                    f"At {place}: {name} is a gap, not evidence for or against anything. Cite it in gap_ids."
                )
            if not isinstance(record, kind):
                raise UserError(
                    f"At {place}: '{name}' is no {kind.__name__.lower()} record within this investigation's approval. "
                    "Take ids from genomilab_inspect_investigation."
                )
            if name in self.stale:
                raise UserError(
                    f"At {place}: {name} is stale, because an observation was corrected. "
                    "Cite the corrected observation, and rerun the evidence in a new round."
                )
            if name in self.replaced:
                raise UserError(f"At {place}: {name} has been superseded. Cite the hypothesis that replaced it.")
            found.append(record)
        return found

    def check_anchors(self, anchored: Anchored, place: str, *, required: bool = True) -> None:
        for key, kind in ANCHOR_KINDS.items():
            self.cited(getattr(anchored, key, ()), kind, f"{place}.{key}")
        if required and not anchored.anchors:
            raise UserError(f"At {place}: cite at least one record, by an id from genomilab_inspect_investigation.")


@dataclass(frozen=True)
class _Unshared:
    """What another session knew, and the reader may not."""

    anything: redaction.Telltales
    earlier_wordings: redaction.Telltales

    @classmethod
    def of(cls, context: Context, knew: Iterable[Observation]) -> Self:
        shared = {each.fact_id: each.id for each in context.observations}
        hidden, reworded = [], []
        for revision in knew:
            if revision.fact_id not in shared:
                hidden.append(revision)
            elif shared[revision.fact_id] != revision.id:
                reworded.append(revision)
        known = f"{context.question} | {context.purpose} | {redaction.all_phrases(context.observations)}"
        return cls(redaction.telltales(hidden, reworded, known), redaction.telltales((), reworded, known))


def _is_by_agent(record: Record) -> bool:
    if isinstance(record, Gap):
        return record.cause == "noted_by_agent"
    return not isinstance(record, Evidence)


def _was_formed_on_more(store: Store, board: Board, context: Context) -> bool:
    """A board comes before any approval, so it draws on all that its session told or asked for."""
    heard = [each for each in store.all(Observation, board.investigation_id) if each.session_id == board.session_id]
    for candidate in store.all(Candidate, board.investigation_id):
        if candidate.session_id == board.session_id and isinstance(candidate.asks, Context):
            heard += candidate.asks.observations
    if not {each.fact_id for each in heard} <= {each.fact_id for each in context.observations}:
        return True
    earlier = [each.granted for each in store.all(Decision, board.investigation_id) if each.at < board.at]
    return not all(covers(context, granted) for granted in earlier if granted)
