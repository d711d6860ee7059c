"""A *clause* asks for one thing. Its *parts* are its mentions, each with the cues that lead up to it and its role."""

from dataclasses import dataclass, field
from enum import StrEnum

from biobank_agent.study.methods.registry import METHODS
from biobank_agent.study.planning.english.lexicon import Entry
from biobank_agent.study.planning.english.sentence import Span
from biobank_agent.study.planning.english.wording import word_list

LISTS = {"and", "or", "comma", "also", "plus"}
QUALIFIES = {"who", "with", "have", "on"}
_SAY_NOTHING = {"filler", "person", "people", "unread", "amount", "log", "square", "squared", "extent", "open"}


class Role(StrEnum):
    OUTCOME = "outcome"
    EXPOSURE = "exposure"
    FILTER = "filter"
    COVARIATE = "covariate"
    MODIFIER = "modifier"
    STRATUM = "stratum"
    REFERENCE = "reference"


@dataclass(eq=False)
class Part:
    span: Span
    cues: list[str]
    weights: dict[str, float] = field(default_factory=dict)
    role: Role = Role.OUTCOME
    is_measured: bool = False
    """A comparative is about it."""
    starts_anew: bool = False
    """The comma before it ends a list or an opening phrase."""

    @property
    def entry(self) -> Entry:
        return self.span.variable

    @property
    def joint(self) -> set[str]:
        return set(self.cues) - _SAY_NOTHING

    @property
    def is_listed(self) -> bool:
        """Whether it goes on with the mention before it, as "and sex" does."""
        if self.starts_anew or not self.joint & LISTS:
            return False
        if self.joint & LISTS == {"comma"}:
            return self.joint == {"comma"}
        return self.joint <= LISTS | QUALIFIES | {"of", "for", "in", "rest", "does", *METHODS}

    def favour(self, weights: dict[str, float]) -> None:
        for role, weight in weights.items():
            self.weights[role] = self.weights.get(role, 0) + weight


@dataclass
class Clause:
    spans: list[Span]
    parts: list[Part] = field(default_factory=list)

    def has(self, *cues: str) -> bool:
        return any(span.cue in cues for span in self.spans)

    def is_of_kind(self, kind: str) -> bool:
        return self.has(*word_list(f"{kind}_cues"))

    def playing(self, role: Role) -> list[Part]:
        return [part for part in self.parts if part.role == role]

    @property
    def is_a_model(self) -> bool:
        return self.is_of_kind("model") or any(part.role in (Role.COVARIATE, Role.MODIFIER) for part in self.parts)

    @property
    def is_symmetric(self) -> bool:
        """Whether it asks only if variables go together, so that either could be called the outcome."""
        return self.is_of_kind("mutual") and not (self.is_a_model or self.has("affects", "more"))


def clauses_of(spans: list[Span]) -> list[Clause]:
    """A new sentence, or ", and", starts a new clause if it asks about something new."""
    pieces: list[list[Span]] = [[]]
    for at, span in enumerate(spans):
        if span.cue == "stop" or _opens_a_request(spans, at, pieces[-1]):
            pieces.append([])
        pieces[-1].append(span)
    clauses: list[Clause] = []
    for piece in pieces:
        if not clauses or _is_new(piece, clauses[-1].spans):
            clauses.append(Clause(piece))
        else:
            clauses[-1].spans += piece
    return clauses


def _opens_a_request(spans: list[Span], at: int, so_far: list[Span]) -> bool:
    later = [span.cue for span in spans[at + 1 :] if span.cue not in ("filler", "also")]
    if spans[at].cue == "then":
        return True
    if spans[at].cue not in ("and", "plus") or not later:
        return False
    is_after_a_comma = at > 0 and spans[at - 1].cue == "comma"
    is_grouped = any(span.cue in ("by", "between", "versus") for span in so_far)
    return later[0] in word_list("opening_cues") or (is_after_a_comma and is_grouped and later[1:2] == ["by"])


def _is_new(piece: list[Span], earlier: list[Span]) -> bool:
    known = {span.entry for span in earlier if span.entry}
    if not known or _lead(piece) & set(word_list("adding_cues")):
        return False
    only_says_who = _lead(earlier) & {"exclude", "among"} and not {"ask", "does", "comma"} & {it.cue for it in earlier}
    return not only_says_who and any(span.entry and span.entry not in known for span in piece)


def _lead(spans: list[Span]) -> set[str]:
    """The cues before the first mention."""
    first = next((at for at, span in enumerate(spans) if span.entry), 0)
    return {span.cue for span in spans[:first]}
