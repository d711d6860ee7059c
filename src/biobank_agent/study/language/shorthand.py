"""R's other ways of writing a script, brought to the one form that the compiler reads.

A name may stand for a constant, as in `ends <- c(0, 50, 100)`, for follow-up, as in `os <- Surv(time, dead)`, or
for an earlier analysis, as in `summary(fit, times = 12)`. Each is written out where it is used.
"""

from dataclasses import replace

from biobank_agent.study.language import binding
from biobank_agent.study.language.formulas import sides
from biobank_agent.study.language.nodes import (
    Binary,
    Call,
    Name,
    Node,
    ScriptError,
    call,
    constant,
    names_in,
    rewritten,
    walk,
)
from biobank_agent.study.language.request import Request

_WRAPPERS = ("summary", "chisq.test")
_COMPLETE_CASES = ("na.omit", "na.exclude")


def written_out(request: Request) -> Request:
    meanings: dict[str, Node] = {}

    def meaning_of(node: Node) -> Node | None:
        if isinstance(node, Name) and node.name in meanings:
            return replace(meanings[node.name], place=node.place)
        return None

    define = {}
    for name, node in request.define.items():
        node = rewritten(node, meaning_of)
        if meaning := _as_constant(node) or _as_follow_up(node):
            meanings[name] = meaning
        else:
            define[name] = node
    analyses: dict[str, Call] = {}
    for id, analysis in request.analyses.items():
        whole = rewritten(analysis, meaning_of)
        assert isinstance(whole, Call)
        analyses[id] = _with_plain_arguments(_unwrapped(whole, analyses))
    where = request.where and rewritten(request.where, meaning_of)
    return request.changed(define=define, where=where, analyses=analyses)


def _as_constant(node: Node) -> Node | None:
    if names_in(node):
        return None
    try:
        value = binding.literal(node)
    except ScriptError:
        return None
    if isinstance(value, dict):
        return None
    if isinstance(value, list) and len(value) > binding.MAX_SEQUENCE:
        raise ScriptError(f"a constant may have {binding.MAX_SEQUENCE:,} values.", node)
    return constant(value)


def _as_follow_up(node: Node) -> Node | None:
    found = [part for part in walk(node) if isinstance(part, Call) and part.function == "Surv"]
    return node if found == [node] else None


def _unwrapped(node: Call, earlier: dict[str, Call]) -> Call:
    """Without a summary() or chisq.test() around it."""
    if node.function not in _WRAPPERS:
        return node
    match node.positional:
        case [Name(name=name)] if name in earlier:
            inner = earlier[name]
        case [Call() as wrapped]:
            inner = _unwrapped(wrapped, earlier)
        case [_, _] if node.function == "chisq.test":
            inner = replace(node, function="table", named=())
        case _:
            inner = node
    if node.function == "chisq.test" and not (inner.function == "table" and _is_two_way(inner)):
        raise ScriptError("chisq.test() takes two variables, as in chisq.test(table(arm, stage)).", node)
    if inner is node:
        raise ScriptError("summary() takes a model or a survfit(). To describe variables, write table1(~ x + y).", node)
    for name, value in node.named:
        if inner.argument(name):
            raise ScriptError(f"the argument {name} is given twice.", value)
    return replace(inner, named=inner.named + node.named)


def _is_two_way(table: Call) -> bool:
    return len(table.positional) + len(table.named) > 1


def _with_plain_arguments(node: Call) -> Call:
    if (action := node.argument("na.action")) and isinstance(action, Name) and action.name in _COMPLETE_CASES:
        node = node.with_argument("na.action", None)
    formula = sides(node.positional[0]) if node.positional else None
    if (offset := node.argument("offset")) and formula and formula[0]:
        term = replace(call("offset", offset), place=offset.place)
        moved = Binary("~", formula[0], Binary("+", formula[1], term), place=node.positional[0].place)
        node = replace(node, positional=(moved, *node.positional[1:])).with_argument("offset", None)
    return node
