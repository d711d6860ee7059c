"""The limits on numbers that a line states, whether or not the rest of it is understood."""

from collections.abc import Iterator, Sequence

from biobank_agent.cohorts.bounds import TIMES_NORMAL, Bound, bounded, likely_unit
from biobank_agent.cohorts.concepts import Concept, concepts
from biobank_agent.cohorts.forms import TIMES_ULN
from biobank_agent.cohorts.pieces import Piece
from biobank_agent.cohorts.predicates import Comparison, Predicate, comparisons

_REACH = 14
"""How many words may lie between a measure and its limit."""


def limits_in(pieces: Sequence[Piece]) -> Iterator[Comparison]:
    """A limit that stands apart, as in "haemoglobin over 13 in men or over 12 in women", goes to the last measure."""
    last: Piece | None = None
    for piece in pieces:
        predicate = piece.predicate
        if piece.role == "bound" and piece.bound and not piece.bound.bare:
            near = last.concept if last and piece.start - last.end <= _REACH else None
            predicate = _on(near, piece.bound) if near else None
        elif piece.concept and piece.concept.type == "number":
            last = piece
        for each in comparisons(predicate) if predicate else ():
            if each.values and isinstance(each.values[0], float):
                yield each


def _on(named: Concept, bound: Bound) -> Predicate | None:
    concept = concepts().get(named.name.removesuffix(TIMES_ULN.suffix))
    if concept is None or not concept.possible:
        return None
    if bound.unit == TIMES_NORMAL:
        return bounded(TIMES_ULN.of(concept), bound, None)
    if concept.name == "age" and (bound.unit not in (None, "year") or len(bound.limits) == 1):
        return None  # a lone span of time is more often a duration
    predicate = bounded(concept, bound, likely_unit(concept, bound.limits[-1].value))
    low, high = concept.possible
    return predicate if predicate and all(low <= float(c.values[0]) <= high for c in comparisons(predicate)) else None
