"""Matching a call's arguments to its parameters, and reading those that are constants."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from biobank_agent.study.language.nodes import Binary, Call, Logical, Name, Node, Number, ScriptError, Text, Unary

MAX_SEQUENCE = 5000


def bind(call: Call, parameters: Sequence[str], required: int = 0, by_name: Sequence[str] = ()) -> dict[str, Node]:
    """As in R: named arguments first, and then the others in order. The first `required` must be given."""
    given = dict(call.named)
    known = [*parameters, *by_name]
    for name, node in given.items():
        if name not in known:
            advice = suggestion(name, known) or f" It takes {', '.join(known) or 'none'}."
            raise ScriptError(f"the argument {name} of {call.function}() is not supported.{advice}", node)
    free = [name for name in parameters if name not in given]
    if len(call.positional) > len(free):
        raise ScriptError(f"{call.function}() has too many arguments without a name.", call.positional[len(free)])
    given |= dict(zip(free, call.positional, strict=False))
    for name in parameters[:required]:
        if name not in given:
            raise ScriptError(f"{call.function}() needs the argument {name}.", call)
    return given


def suggestion(name: str, known: Iterable[str]) -> str:
    from rapidfuzz import fuzz, process, utils

    near = process.extractOne(name, list(known), scorer=fuzz.ratio, processor=utils.default_process, score_cutoff=65)
    return f" Did you mean {near[0]}?" if near else ""


def literal(node: Node) -> Any:
    """A number, text, TRUE or FALSE; a list for c(…), seq() and a:b; a dict if the entries have names."""
    match node:
        case Number(value=value) | Text(value=value) | Logical(value=value):
            return value
        case Name(name="T" | "F"):
            return node.name == "T"
        case Unary(operator="-" | "+"):
            return number(node.operand) * (-1 if node.operator == "-" else 1)
        case Binary(operator="*"):
            values = [value * number(node.right) for value in numbers(node.left)]
            return values if isinstance(literal(node.left), list) else values[0]
        case Binary(operator="/") if number(node.right):
            return number(node.left) / number(node.right)
        case Binary(operator=":"):
            return _sequence(node, number(node.left), number(node.right), 1)
        case Call(function="seq"):
            given = bind(node, ["from", "to", "by"], required=2)
            return _sequence(node, number(given["from"]), number(given["to"]), number(given.get("by", Number(1))))
        case Call(function="c" | "list", positional=(), named=named) if named:
            return {name: literal(value) for name, value in named}
        case Call(function="c" | "list", named=()):
            return [value for part in node.positional for value in vector(part)]
    raise ScriptError('a constant is expected here, such as 5, "text" or c(1, 2, 3).', node)


def vector(node: Node) -> list[Any]:
    value = literal(node)
    return value if isinstance(value, list) else [value]


def number(node: Node) -> float:
    value = literal(node)
    if not isinstance(value, float):
        raise ScriptError("one number is expected here.", node)
    return value


def numbers(node: Node) -> list[float]:
    values = vector(node)
    if not values or not all(isinstance(value, float) for value in values):
        raise ScriptError("numbers are expected here, as in c(10, 20).", node)
    return values


def text(node: Node) -> str:
    value = literal(node) if not isinstance(node, Name) else None
    if not isinstance(value, str):
        raise ScriptError("text in quotes is expected here.", node)
    return value


def flag(node: Node | None, default: bool) -> bool:
    value = default if node is None else literal(node)
    if not isinstance(value, bool):
        raise ScriptError("TRUE or FALSE is expected here.", node)
    return value


def _sequence(node: Node, first: float, last: float, step: float) -> list[float]:
    if not (step > 0 and 0 <= (last - first) / step < MAX_SEQUENCE):
        raise ScriptError(f"a sequence must rise, in at most {MAX_SEQUENCE:,} steps.", node)
    count = math.floor((last - first) / step + 1e-10) + 1
    return [float(f"{first + at * step:.12g}") for at in range(count)]
