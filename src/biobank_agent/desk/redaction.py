"""Taking a fact out of the records that quote it.

The desk quotes a fact by whole *phrases*: its label, its wording or its term. An agent writes
freely: once it has been told a fact, any of its prose may be a paraphrase, and all of it goes. Its
other prose loses each sentence with a telling *word* of the phrases. An *alias* stands in for an
id that an agent chose, since "specialist-seizures" tells as much as a sentence does.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, TypeVar

from biobank_agent.desk.records import (
    DEFAULT_PURPOSE,
    Board,
    Brief,
    Candidate,
    Context,
    Decision,
    Evidence,
    Observation,
    Record,
    Result,
    Round,
    Work,
)

R = TypeVar("R", bound=Record)
REMOVED = "[removed]"
_PROSE = frozenset(
    "also_sent change_summary condition confirmation_needs current_work event focus_question limits "
    "name purpose query question questions rating role statement summary task text title "
    "trial_questions when words".split()
)
_CHOSEN_IDS = ("id", "request_id", "specialist_id")
_IN_AGENTS_WORDS = ("public.", "investigation.register_")
_EVERYDAY = frozenset(
    "about after again ago all also always and any are around because been before being both but "
    "can cannot could day days did does during each even ever every feel few for from get gets had "
    "has have having her his how into its just last like lot made make many may month months more "
    "most much never not now off often once one only other our out over past present quite really "
    "same say says she should since some sometimes still such take than that the their them then "
    "there these they this time times too two until very was way week weeks well went were what "
    "when which while who why will with without would year years yet you your".split()
)


@dataclass(frozen=True)
class Telltales:
    """What would give some facts away. `revision_ids` are those whose citing would."""

    phrases: re.Pattern[str]
    words: re.Pattern[str]
    revision_ids: frozenset[str]

    def found_in(self, text: str) -> bool:
        return bool(self.phrases.search(text) or self.words.search(text.replace("_", " ")))

    def in_any_words(self) -> "Telltales":
        return replace(self, words=re.compile("."))


def telltales(hidden: Collection[Observation], reworded: Iterable[Observation], known: str) -> Telltales:
    """Of `reworded` facts only the earlier phrases are secret. Nothing in `known` is."""
    hidden = [each for each in hidden if each.label != REMOVED]  # already erased
    known = known.casefold()
    known_stems = set(_stems(known))
    phrases = set()
    for fact in (*hidden, *reworded):
        for phrase in fact.phrases:
            if not re.search(rf"(?<!\w){re.escape(phrase.casefold())}(?!\w)", known):
                phrases.add(rf"(?<!\w){re.escape(phrase)}(?!\w)")
    words = set()
    for fact in hidden:
        for stem in set(_stems(" ".join([*fact.phrases, fact.value or ""]))) - known_stems:
            words.add(rf"\b{stem}" if len(stem) > 3 else rf"\b{stem}s?\b")
    return Telltales(_any_of(phrases), _any_of(words), frozenset(each.id for each in hidden))


def all_phrases(facts: Iterable[Observation]) -> str:
    return " | ".join(phrase for fact in facts for phrase in fact.phrases)


def redact(record: R, secret: Telltales) -> R:
    """Without the sentences that mention the facts, or the agent's statements that cite them."""
    plain = record.model_dump()
    if isinstance(record, Evidence):
        # A search's rows are about the agent's words. All other rows are the desk's own.
        if record.modality not in ("literature", "trials"):
            secret = Telltales(secret.phrases, _any_of(()), frozenset())
        elif secret.found_in(record.statement):
            plain |= {"items": [], "questions": []}
        plain = _without(plain | {"anchors": []}, secret) | {"anchors": record.anchors}
        plain["items"] = [item for item in plain["items"] if item["name"] != REMOVED]
    else:
        plain = _without(plain, secret)
    if isinstance(record, Brief) and not secret.revision_ids.isdisjoint(record.rests_on):
        plain["text"]["summary"] = REMOVED
    return type(record).model_validate(plain)


def blanked(fact: Observation) -> Observation:
    """A revision with its place in the history, and nothing that it said."""
    kept = {"id", "at", "investigation_id", "session_id", "first_revision_id", "proposed", "withdrawn"}
    kept.add("supersedes_observation_revision_id")
    return Observation(**fact.model_dump(include=kept), modality="other", label=REMOVED)


def chosen_ids(record: Record) -> list[str]:
    if isinstance(record, Board):
        return [each.specialist_id for each in record.specialists]
    if isinstance(record, Round):
        return [each.id for each in record.requests]
    return []


def rename(plain: Any, aliases: Mapping[str, str], key: str = "") -> Any:
    if isinstance(plain, dict):
        return {name: rename(value, aliases, name) for name, value in plain.items()}
    if isinstance(plain, list):
        return [rename(value, aliases, key) for value in plain]
    if key in _CHOSEN_IDS and isinstance(plain, str):
        return aliases.get(plain, plain)
    return plain


def renamed(record: R, aliases: Mapping[str, str]) -> R:
    if isinstance(record, Evidence):  # most records are evidence, and few hold such an id
        aliases = {name: aliases[name] for name in (record.request_id, record.proposed_by) if name in aliases}
    if not aliases:
        return record
    plain = rename(record.model_dump(), aliases) | {"id": record.id}
    return type(record).model_validate(plain)


class Witnesses:
    """Which session wrote a record, and which revisions each session told or was shown.

    Only a witness's records are searched for a fact. Otherwise an agent could write down guesses
    and learn the fact from the one that disappears.
    """

    def __init__(
        self, facts: Iterable[Observation], candidates: Iterable[Candidate], decisions: Iterable[Decision]
    ) -> None:
        self.knew: dict[str | None, dict[str, Observation]] = defaultdict(dict)
        self._learnt: dict[tuple[str | None, str], datetime] = {}
        self._sessions = {each.id: each.session_id for each in candidates}
        for fact in facts:
            if fact.session_id:
                self._learn(fact.session_id, fact, fact.at)
        for decision in decisions:
            session = self._sessions[decision.id] = self._sessions[decision.candidate_id]
            for fact in decision.granted.observations if decision.granted else ():
                self._learn(session, fact, decision.at)

    def _learn(self, session: str, fact: Observation, at: datetime) -> None:
        self.knew[session][fact.id] = fact
        self._learnt.setdefault((session, fact.id), at)

    def may_paraphrase(self, record: Record, revision_ids: Iterable[str]) -> bool:
        """Whether it is in the words of an agent that knew one of them. A board can come before the facts are noted."""
        if isinstance(record, Result) and not record.capability.startswith(_IN_AGENTS_WORDS):
            return False
        writer = self.writer(record)
        learnt = filter(None, (self._learnt.get((writer, name)) for name in revision_ids))
        return any(isinstance(record, Board) or at <= record.at for at in learnt)

    def writer(self, record: Record) -> str | None:
        if isinstance(record, Work):
            return self._sessions[record.decision_id]
        if isinstance(record, Board):
            return record.session_id
        return self._sessions.get(record.id)


def after_withdrawal(
    records: Sequence[Record], revisions: list[Observation], remaining: Iterable[Observation], *, paraphrases: bool
) -> list[Record]:
    """The records that change when these revisions are erased."""
    facts = [each for each in records if isinstance(each, Observation)]
    candidates = [each for each in records if isinstance(each, Candidate)]
    witnesses = Witnesses(facts, candidates, [each for each in records if isinstance(each, Decision)])
    secret = telltales(revisions, (), all_phrases(remaining))
    sessions = {name for name, knew in witnesses.knew.items() if not secret.revision_ids.isdisjoint(knew)}
    aliases_in: dict[str | None, dict[str, str]] = defaultdict(dict)
    changed: list[Record] = []
    for place, record in enumerate(records):
        new, aliases = record, aliases_in[record.investigation_id]
        telling = secret
        if paraphrases and witnesses.may_paraphrase(record, secret.revision_ids):
            telling = secret.in_any_words()
        if isinstance(record, Observation) or _context_in(record):
            new = without_revisions(record, secret.revision_ids)
            if new != record or witnesses.writer(record) in sessions:
                # A renewal copies the purpose, so it may be older than its record.
                new = _without_purpose(new, secret.in_any_words() if paraphrases else secret)
        elif witnesses.writer(record) in sessions:
            for number, name in enumerate(chosen_ids(record)):
                if telling.found_in(name):
                    aliases.setdefault(name, f"renamed-{place}-{number}")
            new = redact(record, telling)
        new = renamed(new, aliases)
        if new != record:
            changed.append(new)
    return changed


def without_revisions(record: Record, revision_ids: Collection[str]) -> Record:
    """With those revisions blanked, be it one of them or a request or decision that lists them."""
    if isinstance(record, Observation) and record.id in revision_ids:
        return blanked(record)
    if context := _context_in(record):
        facts = [without_revisions(each, revision_ids) for each in context.observations]
        return _with_context(record, context.model_copy(update={"observations": facts}))
    return record


def _without_purpose(record: Record, secret: Telltales) -> Record:
    """The question stays: it is the patient's own, and names the investigation."""
    context = _context_in(record)
    if context is None or context.purpose == DEFAULT_PURPOSE:
        return record
    return _with_context(record, context.model_copy(update={"purpose": _cut(context.purpose, secret)}))


def _context_in(record: Record) -> Context | None:
    if isinstance(record, Candidate) and isinstance(record.asks, Context):
        return record.asks
    return record.granted if isinstance(record, Decision) else None


def _with_context(record: Record, context: Context) -> Record:
    return record.model_copy(update={"asks" if isinstance(record, Candidate) else "granted": context})


def _without(plain: Any, secret: Telltales, key: str = "", cites: bool = False) -> Any:
    if isinstance(plain, dict):
        cited = [*plain.get("profile_revision_ids", ()), *plain.get("anchors", ())]
        cites = not secret.revision_ids.isdisjoint(cited)
        return {name: _without(value, secret, name, cites) for name, value in plain.items()}
    if isinstance(plain, list):
        return [_without(value, secret, key, cites) for value in plain]
    if key in _PROSE and isinstance(plain, str):
        return REMOVED if cites else _cut(plain, secret)
    return plain


def _cut(text: str, secret: Telltales) -> str:
    if not secret.found_in(text):
        return text
    kept: list[str] = []
    # A phrase may span sentences, so it is marked before they are parted.
    for sentence in re.split(r"(?<=[.;!?])\s+", secret.phrases.sub(REMOVED, text)):
        if REMOVED not in sentence and not secret.found_in(sentence):
            kept.append(sentence)
        elif kept[-1:] != [REMOVED]:
            kept.append(REMOVED)
    return " ".join(kept)[: max(len(text), len(REMOVED))]  # never past the field's limit


def _stems(text: str) -> list[str]:
    words = re.findall(r"[^\W\d_][^\W_]{2,}|\d{2,}(?!\d)", text.casefold())
    return [word.removesuffix("s") if len(word) > 3 else word for word in words if word not in _EVERYDAY]


def _any_of(patterns: Collection[str]) -> re.Pattern[str]:
    longest_first = sorted(patterns, key=len, reverse=True)
    return re.compile("|".join(longest_first) or "(?!)", re.IGNORECASE)
