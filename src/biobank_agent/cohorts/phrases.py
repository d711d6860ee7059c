"""From a phrase to a predicate, with the words that it does not capture."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise

from biobank_agent.cohorts.bounds import Text
from biobank_agent.cohorts.concepts import Concept
from biobank_agent.cohorts.lexicon import Lexicon, standard_lexicon
from biobank_agent.cohorts.pieces import Piece, having, opposite
from biobank_agent.cohorts.predicates import EVERYONE, All, AnyOf, Comparison, Not, Predicate, all_of, fields_of, negate
from biobank_agent.cohorts.scanner import Scanner

MAX_BRACKET_DEPTH = 8
CONNECTIVES = ("and", "or", "comma", "slash")
MEANINGLESS = ("filler", "have", "who", "person", "with", "on")


@dataclass(frozen=True)
class Parsed:
    predicate: Predicate | None
    """What the captured words say. It is the phrase's whole meaning only if `complete`."""
    fields: dict[str, Concept]
    uncaptured: list[str]
    """As written, in order."""
    notes: list[str]
    """Readings to show to a reviewer, such as a unit that was not written."""
    pieces: Sequence[Piece] = ()
    """Everything that was recognised, before negations and connectives were applied."""

    @property
    def complete(self) -> bool:
        return self.predicate is not None and not self.uncaptured


def parse_phrase(phrase: str, lexicon: Lexicon | None = None, partial: bool = True) -> Parsed:
    """Without `partial`, a phrase with an unknown word gets no predicate, and only some such words are listed."""
    lexicon = lexicon or standard_lexicon()
    text = Text(phrase)
    scanned = Scanner(text, lexicon, give_up=not partial)
    if not partial and (unknown := [piece for piece in scanned.pieces if piece.role == "unknown"]):
        return Parsed(None, {}, as_written(unknown, text), scanned.notes, scanned.pieces)
    known = lexicon.concepts | scanned.made
    parts, left = conditions_in(scanned.pieces, known)
    predicate = spelled_out(all_of(parts), known) if parts else None
    fields = {name: known[name] for name in fields_of(predicate)} if predicate else {}
    return Parsed(predicate, fields, as_written(left, text), scanned.notes, scanned.pieces)


def as_written(pieces: Iterable[Piece], text: Text) -> list[str]:
    """Neighbouring pieces come as one phrase."""
    spans: list[list[int]] = []
    for piece in sorted(pieces, key=lambda piece: piece.start):
        if spans and piece.start <= spans[-1][1]:
            spans[-1][1] = max(piece.end, spans[-1][1])
        else:
            spans.append([piece.start, piece.end])
    return [text.written(start, end) for start, end in spans]


def spelled_out(predicate: Predicate, known: Mapping[str, Concept]) -> Predicate:
    """With each defined variable, such as obesity, replaced by its definition."""
    match predicate:
        case All(all=parts):
            return all_of(spelled_out(part, known) for part in parts)
        case AnyOf(any=parts):
            return AnyOf(any=[spelled_out(part, known) for part in parts])
        case Not(negated=part):
            return negate(spelled_out(part, known))
    concept = known[predicate.field]
    if concept.definition is None or predicate.op != "eq":
        return predicate
    meaning = definition_of(concept, known)
    return meaning if predicate.value == concept.levels[1] else opposite(meaning, known)


def definition_of(concept: Concept, known: Mapping[str, Concept]) -> Predicate:
    return _fitted(_standard_meaning(concept.definition or ""), known)


@cache
def _standard_meaning(definition: str) -> Predicate:
    standard = standard_lexicon()
    return all_of(conditions_in(Scanner(Text(definition), standard).pieces, standard.concepts)[0])


def _fitted(predicate: Predicate, known: Mapping[str, Concept]) -> Predicate:
    """Without the rare levels that no site holds."""
    if isinstance(predicate, Comparison) and predicate.op == "in" and predicate.field in known:
        return having(known[predicate.field], [str(value) for value in predicate.values])
    return predicate


@dataclass
class _Term:
    predicate: Predicate
    piece: Piece
    joint: Piece | None
    """The connective before it, if any."""
    negation: Piece | None
    fresh: bool
    """A word such as "with" comes before it, which ends an earlier negation."""


def conditions_in(
    pieces: Sequence[Piece], known: Mapping[str, Concept], depth: int = 0
) -> tuple[list[Predicate], list[Piece]]:
    """The conditions that must all hold, in the order written, and the pieces that they do not capture."""
    terms, left = _terms(pieces, known, depth)
    terms = _with_levels_merged(terms)
    runs: list[list[_Term]] = []
    for term in terms:
        # A comma after "A or B" starts something new.
        closed = runs and term.joint and term.joint.role == "comma" and runs[-1][1:] and _role(runs[-1][-1]) != "comma"
        if term.joint and runs and not closed and not (term.fresh and term.joint.role != "or"):
            runs[-1].append(term)
        else:
            runs.append([term])
    mixed = [term for run in runs for before, term in pairwise(run) if _mixes(before, term)]
    if mixed and len(runs) > 1:
        # "Women over 50 or men over 60" is a choice of two descriptions. Without such an echo, the "or" is unclear.
        cut = next(at for at, term in enumerate(terms) if term is mixed[0])
        sides = [all_of(_denied(term, known) for term in side) for side in (terms[:cut], terms[cut:])]
        if len(mixed) == 1 and set(fields_of(sides[0])) & set(fields_of(sides[1])):
            return [AnyOf(any=sides)], left
        left += [term.joint for term in mixed if term.joint]
    return [part for run in runs for part in _joined(run, known, left)], left


def _role(term: _Term) -> str | None:
    return term.joint.role if term.joint else None


def _with_levels_merged(terms: list[_Term]) -> list[_Term]:
    """Nobody has two levels at once, so "men and women" means either."""
    merged: list[_Term] = []
    for term in terms:
        last, concept = merged[-1] if merged else None, term.piece.concept
        if last and concept and concept.levels and last.piece.concept is concept and term.joint and not term.negation:
            pair = [part for part in (last.predicate, term.predicate) if isinstance(part, Comparison) and part.values]
            # In "pregnant women or women who smoke", the "or" joins more than the two mentions.
            if len(pair) == 2 and not (pair[0] == pair[1] and _role(term) == "or" and len(terms) > 2):
                last.predicate = having(concept, [str(value) for part in pair for value in part.values])
                continue
        merged.append(term)
    for term in merged:
        concept, part = term.piece.concept, term.predicate
        if concept and isinstance(part, Comparison) and part.op == "in" and part.values == list(concept.levels):
            term.predicate = EVERYONE
    return merged


def _mixes(before: _Term, term: _Term) -> bool:
    """Whether an "or" joins unlike things, so that it may be meant to reach further."""

    def sort(piece: Piece) -> object:
        return piece.concept and (piece.concept.levels or piece.concept.name == "age")

    repeats = before.predicate == term.predicate and bool(before.negation) == bool(term.negation)
    return _role(term) == "or" and (repeats or sort(before.piece) != sort(term.piece))


def _terms(pieces: Sequence[Piece], known: Mapping[str, Concept], depth: int) -> tuple[list[_Term], list[Piece]]:
    terms: list[_Term] = []
    left: list[Piece] = []
    joint = negation = None
    fresh = False
    closings = _closings(pieces)
    at = 0
    while at < len(pieces):
        piece, predicate = pieces[at], pieces[at].predicate
        if at in closings and depth < MAX_BRACKET_DEPTH:
            inner, unread = conditions_in(pieces[at + 1 : closings[at]], known, depth + 1)
            # Brackets straight after a condition gloss it or give examples, which is not "and".
            glosses = inner and at and pieces[at - 1].predicate is not None
            left += pieces[at : closings[at] + 1] if glosses else unread
            predicate, at = all_of(inner) if inner and not glosses else None, closings[at]
        elif piece.role in CONNECTIVES:
            joint = piece if joint is None or piece.role != "comma" else joint
            left += [negation] if negation else []
            negation = None
        elif piece.role in ("not", "non"):
            left += [negation] if negation else []
            negation = piece
        elif piece.role in MEANINGLESS:
            if negation and negation.role == "non":
                left.append(negation)
                negation = None
            fresh = fresh or piece.role in ("with", "who", "have", "on")
        elif predicate is None:
            # What this negation or "or" applied to is not understood, so it must not pass to the next condition.
            left += [piece, *filter(None, [negation])]
            negation = None
        if predicate is not None:
            if joint and joint.role == "slash":
                # "Stroke/TIA" is either, and "ER+/HER2-" is both.
                either = terms and (piece.role == "flag" or piece.concept is terms[-1].piece.concept)
                joint = replace(joint, role="or" if either else "and")
            terms.append(_Term(predicate, piece, joint if terms else None, negation, fresh))
            joint, negation, fresh = None, None, False
        at += 1
    return terms, left + [piece for piece in (negation, joint) if piece and piece.role in ("not", "non", "or")]


def _closings(pieces: Sequence[Piece]) -> dict[int, int]:
    opened: list[int] = []
    closings = {}
    for at, piece in enumerate(pieces):
        if piece.role == "open":
            opened.append(at)
        elif piece.role == "close" and opened:
            closings[opened.pop()] = at
    return closings


def _denied(term: _Term, known: Mapping[str, Concept]) -> Predicate:
    return opposite(term.predicate, known) if term.negation else term.predicate


def _joined(run: list[_Term], known: Mapping[str, Concept], left: list[Piece]) -> list[Predicate]:
    """A list such as "A, B or C"."""
    joints = {term.joint.role for term in run[1:] if term.joint}
    first = run[0]
    reaches = first.negation and first.negation.role == "not" and len(run) > 1 and not (run[1].negation or run[1].fresh)
    if reaches and "or" in joints and "and" not in joints and not any(term.negation for term in run[1:]):
        return [opposite(term.predicate, known) for term in run]
    unclear = {"and", "or"} <= joints or (reaches and run[1].piece.role == "flag")
    if unclear:
        left += [term.joint for term in run[1:] if term.joint]
    parts = [_denied(term, known) for term in run]
    return [AnyOf(any=parts)] if "or" in joints else parts
