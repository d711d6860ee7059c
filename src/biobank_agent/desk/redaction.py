"""Taking a fact out of the records that quote it.

The desk quotes a fact by whole *phrases*: its label, its wording or its term. An agent writes
freely, so its prose gives a fact away by any telling *word* of these. An *alias* stands in for an
id that an agent chose, since "specialist-seizures" tells as much as a sentence does.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from biobank_agent.desk.records import (
    Board,
    Brief,
    Candidate,
    Context,
    Decision,
    Evidence,
    Observation,
    Record,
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
        self._sessions = {each.id: each.session_id for each in candidates}
        for fact in facts:
            if fact.session_id:
                self.knew[fact.session_id][fact.id] = fact
        for decision in decisions:
            session = self._sessions[decision.id] = self._sessions[decision.candidate_id]
            for fact in decision.granted.observations if decision.granted else ():
                self.knew[session][fact.id] = fact

    def writer(self, record: Record) -> str | None:
        if isinstance(record, Work):
            return self._sessions[record.decision_id]
        if isinstance(record, Board):
            return record.session_id
        return self._sessions.get(record.id)


def after_withdrawal(records: Sequence[Record], fact_id: str, remaining: Iterable[Observation]) -> list[Record]:
    """The records that change when every revision of a fact is erased."""
    facts = [each for each in records if isinstance(each, Observation)]
    revisions = [each for each in facts if each.fact_id == fact_id]
    candidates = [each for each in records if isinstance(each, Candidate)]
    witnesses = Witnesses(facts, candidates, [each for each in records if isinstance(each, Decision)])
    secret = telltales(revisions, (), all_phrases(remaining))
    sessions = {name for name, knew in witnesses.knew.items() if not secret.revision_ids.isdisjoint(knew)}
    aliases_in: dict[str | None, dict[str, str]] = defaultdict(dict)
    changed: list[Record] = []
    for place, record in enumerate(records):
        new, aliases = record, aliases_in[record.investigation_id]
        if record.id in secret.revision_ids and isinstance(record, Observation):
            new = blanked(record)
        elif isinstance(record, Candidate) and isinstance(record.asks, Context):
            new = record.model_copy(update={"asks": _context_without(record.asks, secret)})
        elif isinstance(record, Decision) and record.granted:
            new = record.model_copy(update={"granted": _context_without(record.granted, secret)})
        elif witnesses.writer(record) in sessions:
            for number, name in enumerate(chosen_ids(record)):
                if secret.found_in(name):
                    aliases.setdefault(name, f"renamed-{place}-{number}")
            new = redact(record, secret)
        new = renamed(new, aliases)
        if new != record:
            changed.append(new)
    return changed


def _context_without(context: Context, secret: Telltales) -> Context:
    """The question stays: it is the patient's own, and names the investigation."""
    if secret.revision_ids.isdisjoint(each.id for each in context.observations):
        return context
    facts = [blanked(each) if each.id in secret.revision_ids else each for each in context.observations]
    return context.model_copy(update={"observations": facts, "purpose": _cut(context.purpose, secret)})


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
