"""Conditions on a number, whichever side of its name the limit stands."""

from dataclasses import replace

from biobank_agent.cohorts.bounds import MIRRORED, TIMES_NORMAL, Bound, Limit, bounded, likely_unit, operators
from biobank_agent.cohorts.concepts import Concept, concepts
from biobank_agent.cohorts.forms import TIMES_ULN
from biobank_agent.cohorts.lexicon import longest
from biobank_agent.cohorts.pieces import Piece, having
from biobank_agent.cohorts.predicates import All, AnyOf, holds, negate
from biobank_agent.cohorts.scan import Scan
from biobank_agent.cohorts.time_pieces import elapsed
from biobank_agent.cohorts.words import words_of

_AGE_WORDS = frozenset(words_of("old older younger age"))
_AGE_OPENERS = frozenset(words_of("over under above below between from"))
_YOUNG = frozenset(words_of("child children infant baby toddler boy girl"))
_PEOPLE = ("sex", "adult", "child", "elderly")
_SILENT = ("filler", "have", "who")


def number_after(scan: Scan, start: int, concept: Concept, at: int) -> Piece | None:
    moment = longest(scan.lexicon.keywords, scan.text.words, at) if scan.text.word(at) == "at" else None
    at = scan.past_links(moment[1] if moment and moment[0] == "filler" and not scan.text.bound(at) else at)
    denied = scan.text.word(at) == "not" and not scan.text.bound(at)
    bound = scan.text.bound(at + denied)
    if bound and not denied and (pair := _blood_pressure(scan, start, concept, bound)):
        return pair
    found = _limited(scan, start, bound.end, concept, bound) if bound else None
    return replace(found, predicate=negate(found.predicate)) if found and found.predicate and denied else found


def bound_first(scan: Scan, at: int) -> Piece | None:
    """As in "3 or more positive nodes", "18 <= BMI < 30" and "women over 50"."""
    bound = scan.text.bound(at)
    if bound is None:
        return None
    if since := elapsed(scan, at, bound):
        return since
    if bound.unit == "s" and scan.text.word(at) in ("over", "under") and "age" in scan.lexicon.concepts:
        in_years = Bound(tuple(limit._replace(unit="year") for limit in bound.limits), bound.end)
        return _limited(scan, at, bound.end, scan.lexicon.concepts["age"], in_years)  # "the over-65s"
    sign = longest(operators("before"), scan.text.words, bound.end) if bound.bare else None
    if sign and sign[0] in MIRRORED and (found := scan.variable(sign[1])) and (upper := scan.text.bound(found[1])):
        limits = (Limit(MIRRORED[sign[0]], *bound.limits[0][1:]), *upper.limits)
        return _limited(scan, at, upper.end, found[0], Bound(limits, upper.end))
    found = scan.variable(bound.end + (scan.text.word(bound.end) == "of" and not bound.bare and bool(bound.unit)))
    if scan.text.words[bound.end : bound.end + 2] == ["positive", "node"] and "positive_nodes" in scan.lexicon.concepts:
        found = scan.lexicon.concepts["positive_nodes"], bound.end + 2
    unbounded = found and found[0].type == "number" and not scan.text.bound(scan.past_links(found[1]))
    if found and unbounded and (piece := _limited(scan, at, found[1], found[0], bound)):
        return piece
    if (
        found
        and not (bound.unit or bound.bare)
        and "ordered" in found[0].traits
        and all(map(str.isdigit, found[0].levels))
    ):
        # "At least 2 doses", of a column with few values.
        limit = bounded(found[0], bound, None)
        if levels := [level for level in found[0].levels if limit and holds(limit, float(level))]:
            return Piece("condition", at, found[1], found[0], having(found[0], levels))
    concept = _implied(scan, at, bound)
    return (concept and _limited(scan, at, bound.end, concept, bound)) or Piece("bound", at, bound.end, bound=bound)


def _limited(scan: Scan, start: int, end: int, concept: Concept, bound: Bound) -> Piece | None:
    if bound.unit == TIMES_NORMAL:
        concept = scan.make(concept, TIMES_ULN)
    if concept.name == "age" and bound.bare and len(bound.limits) == 1:
        # Someone of 50 stays 50 for a year.
        _, age, written = bound.limits[0]
        bound = Bound((Limit("ge", age, written), Limit("lt", age + 1, written)), bound.end)
    unit = bound.unit
    if unit is None and concept.unit:
        # Typical values are known in the standard unit, whichever one the sites use.
        standard = concepts().get(concept.name)
        unit = likely_unit(standard, bound.limits[-1].value) if standard and standard.typical else concept.unit
        if standard and standard.other_units:
            scan.notes.append(f'"{scan.text.written(start, end)}" gives no unit, and is read in {unit}.')
    predicate = bounded(concept, bound, unit)
    return Piece("condition", start, end, concept, predicate, bound) if predicate else None


def _blood_pressure(scan: Scan, start: int, concept: Concept, bound: Bound) -> Piece | None:
    """Above 140/90 is met by either number, and below it needs both."""
    lower, op = scan.lexicon.concepts.get("diastolic_bp"), bound.limits[0].op
    amount = scan.text.amount(bound.end + 1) if scan.text.word(bound.end) == "/" else None
    upper = concept.name in ("blood_pressure", "systolic_bp") and scan.lexicon.concepts.get("systolic_bp")
    if not (upper and lower and amount and op in MIRRORED and len(bound.limits) == 1):
        return None
    unit = amount[1] or bound.unit or "mmHg"
    parts = [bounded(upper, bound, unit), bounded(lower, Bound((Limit(op, *amount[:2]),), amount[2]), unit)]
    both = [part for part in parts if part]
    predicate = AnyOf(any=both) if op[0] == "g" and both else All(all=both)
    return Piece("condition", start, amount[2], None, predicate) if len(both) == 2 else None


def _implied(scan: Scan, at: int, bound: Bound) -> Concept | None:
    """The variable of a bound that names none: age, or the one just compared."""
    age = scan.lexicon.concepts.get("age")
    if _AGE_WORDS.intersection(scan.text.words[at : bound.end]) or scan.text.word(at) == "their":
        return age
    before = [piece for piece in scan.pieces[-5:] if piece.role not in _SILENT]
    if [piece.role for piece in before[-2:]] == ["variable", "open"] and before[-2].concept:
        return before[-2].concept if before[-2].concept.type == "number" else None
    joints = [piece.role for piece in before if scan.last and piece.start >= scan.last.end]
    last = scan.last.concept if scan.last and scan.last in before and scan.last.bound else None
    contrasted = {"versus", "with", "to", "and", "comma"} & set(joints)
    if last and contrasted and {"versus", "with", "to", "and", "comma", "person", "among"} >= set(joints):
        earlier = {limit.value for limit in scan.last.bound.limits} if scan.last and scan.last.bound else set()
        if last is age or "versus" in joints or bound.limits[0].value in earlier:
            return last
        if "person" not in joints or bound.unit not in (None, "year"):
            return None
    young = bound.unit in ("month", None) and scan.text.word(at) in _AGE_OPENERS and scan.text.word(at - 1) in _YOUNG
    if young and not bound.bare:
        return age
    if bound.bare or bound.unit not in (None, "year") or not 0 < bound.limits[-1].value <= 110:
        return None
    previous = before[-1] if before else None
    previous = before[-2] if previous and previous.role in ("comma", "open") and len(before) > 1 else previous
    sexed = previous is not None and previous.concept is not None and previous.concept.name in _PEOPLE
    if bound.unit:
        return age if previous is None or sexed or previous.role == "person" else None
    worded = scan.text.word(at) in _AGE_OPENERS or scan.text.tokens[at].number is not None
    worded |= previous is not None and previous.role == "person" and bound.end == len(scan.text.words)
    follows_people = previous is not None and previous.role in ("person", "flag", "condition", "among", "compare")
    return age if worded and follows_people and bound.limits[-1].value >= 10 else None
