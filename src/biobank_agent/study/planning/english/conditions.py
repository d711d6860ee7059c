"""What a mention says of people: having it, lacking it, and several values of it taken together."""

from dataclasses import replace

from biobank_agent.study.language.nodes import Binary, Node, Unary, constant
from biobank_agent.study.language.printing import printed
from biobank_agent.study.planning.english.sentence import Span
from biobank_agent.study.planning.english.wording import listed_stems

_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}


def as_condition(span: Span) -> Span | None:
    """A bare variable stands for having it: yes, any grade of it, or a count above zero."""
    entry = span.entry
    if entry is None or span.is_timed:
        return None
    if span.condition or entry.is_absent:
        return span
    if entry.present or entry.dead:
        return replace(span, levels=entry.present or entry.dead)
    is_often_zero = any(column.quartiles and column.quartiles[0] == 0 for column in entry.columns.values())
    is_count = (
        entry.values[:1] == [0] or is_often_zero or not (entry.unit or entry.stems.isdisjoint(listed_stems("counted")))
    )
    if entry.is_number and is_count:
        return replace(span, test=Binary(">", entry.node, constant(0)))
    return None


def negated(span: Span) -> Span:
    span = as_condition(span) or span
    if span.levels:
        return replace(span, levels=span.variable.other_levels(span.levels))
    return replace(span, test=opposite(span.test), limit=None) if span.test else span


def opposite(condition: Node) -> Node:
    if isinstance(condition, Binary) and condition.operator in _OPPOSITES:
        return replace(condition, operator=_OPPOSITES[condition.operator])
    return condition.operand if isinstance(condition, Unary) else Unary("!", condition)


def narrower(first: Span, second: Span) -> Span | None:
    """Of two mentions of one variable, the one that says all that both do."""
    for one, other in ((first, second), (second, first)):
        if not other.condition or (one.levels and set(one.levels) <= set(other.levels)):
            return replace(one, is_timed=one.is_timed or other.is_timed)
    return None


def merged(first: Span, second: Span, between: set[str], is_range: bool) -> Span | None:
    """Two values of one variable that make one condition: "T1-T3", "I or II", "over 50 and under 70"."""
    whole, order = replace(first, end=second.end), first.variable.levels
    if first.levels and second.levels and (is_range or between == {"or"}):
        inner = order[order.index(first.levels[0]) : order.index(second.levels[-1]) + 1] if is_range else ()
        levels = tuple(dict.fromkeys((*first.levels, *inner, *second.levels)))
        return replace(whole, levels=levels if len(levels) < len(order) else ())  # "Urban or rural" is everyone.
    if not (first.test and second.test and first.limit and second.limit):
        return None
    if between == {"or"}:
        return replace(whole, test=Binary("|", first.test, second.test))
    ends = {operator[0]: value for operator, value in (*first.limit.bounds, *second.limit.bounds)}
    is_a_band = len(first.limit.bounds) == len(second.limit.bounds) == 1 and ends.get("g", 1e99) < ends.get("l", -1e99)
    if is_a_band and between <= {"and", "also"}:
        return replace(whole, test=Binary("&", first.test, second.test), limit=None)
    return None


def described(span: Span) -> str:
    if span.levels:
        return f"{span.variable.label}: {' or '.join(span.levels)}"
    return printed(span.test) if span.test else span.variable.description
