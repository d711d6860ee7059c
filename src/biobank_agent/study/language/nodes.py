"""The parts of an R expression.

A *node* is a name, a constant, an operation or a call. One that was parsed knows its *place* in the
text, for error messages. Nodes that differ only in their places are equal.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import reduce

from biobank_agent.core.errors import UserError

_CONTEXT = 50
"""Characters shown on each side of a fault."""


@dataclass(frozen=True)
class Place:
    entry: str
    """Such as "analyses.main"."""
    text: str
    start: int
    end: int

    def pointer(self) -> str:
        """The line, with the fault underlined."""
        line_start = self.text.rfind("\n", 0, self.start) + 1
        line = self.text[line_start:].partition("\n")[0].replace("\t", " ")
        column = self.start - line_start
        width = max(1, min(self.end - self.start, len(line) - column, 2 * _CONTEXT))
        first = max(0, column - _CONTEXT)
        shown = line[first : column + width + _CONTEXT]
        return f"    {shown}\n    {' ' * (column - first)}{'^' * width}"


class ScriptError(UserError):
    def __init__(self, reason: str, at: Node | Place | None = None) -> None:
        self.reason = reason
        self.place = at.place if isinstance(at, _Placed) else at
        if self.place:
            super().__init__(f"In {self.place.entry}: {reason}\n{self.place.pointer()}")
        else:
            super().__init__(reason)


@dataclass(frozen=True)
class _Placed:
    place: Place | None = field(default=None, compare=False, repr=False, kw_only=True)


@dataclass(frozen=True)
class Name(_Placed):
    name: str


@dataclass(frozen=True)
class BuiltIn(_Placed):
    """`site` or `person`. In backticks, either is an ordinary name."""

    name: str


@dataclass(frozen=True)
class Number(_Placed):
    value: float
    """Never negative: as in R, a minus sign is an operation."""


@dataclass(frozen=True)
class Text(_Placed):
    value: str


@dataclass(frozen=True)
class Logical(_Placed):
    value: bool | None
    """None is NA."""


@dataclass(frozen=True)
class Unary(_Placed):
    operator: str
    operand: Node


@dataclass(frozen=True)
class Binary(_Placed):
    operator: str
    left: Node
    right: Node


@dataclass(frozen=True)
class Call(_Placed):
    function: str
    positional: tuple[Node, ...] = ()
    named: tuple[tuple[str, Node], ...] = ()

    def argument(self, name: str) -> Node | None:
        return dict(self.named).get(name)

    def with_argument(self, name: str, value: Node | None) -> Call:
        """None takes the argument away."""
        named = {**dict(self.named), name: value}
        return replace(self, named=tuple((key, node) for key, node in named.items() if node is not None))


Node = Name | BuiltIn | Number | Text | Logical | Unary | Binary | Call
SITE = BuiltIn("site")
BUILT_IN_NAMES = ("site", "person")
NA = Logical(None)
LONGEST_CHAIN = 40
"""Of `+`, `&` or `|`, in a script that is printed from a contract."""
MATHEMATICAL_FUNCTIONS = ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "floor", "round", "pmin", "pmax")
GENETIC_FUNCTIONS = ("carrier", "copies", "variants", "polygenic_score", "genes")
DATED_FUNCTIONS = (
    *("diagnoses", "drugs", "procedures", "labs", "observations", "observation_periods", "records"),
    *("has", "first_date", "last_date", "first_value", "last_value", "observed_from", "observed_to"),
    *("as.Date", "age_at", "year", "mid_year", "difftime"),
)
EXPRESSION_FUNCTIONS = (
    *DATED_FUNCTIONS,
    *MATHEMATICAL_FUNCTIONS,
    *GENETIC_FUNCTIONS,
    *("I", "is.na", "ifelse", "case_when", "factor", "as.factor", "relevel", "cut", "as.numeric", "as.integer"),
    *("first_event", "harmonised", "c"),
)
"""Those that give a value for each person, as opposed to an analysis."""


def is_an_analysis(node: Node) -> bool:
    """count() is one, and count(records) is not."""
    if not isinstance(node, Call) or node.function in (*EXPRESSION_FUNCTIONS, "Surv", "seq"):
        return False
    return not (node.function == "count" and (node.positional or "x" in dict(node.named)))


def call(function: str, /, *positional: Node, **named: Node | None) -> Call:
    """Named arguments that are None are left out."""
    return Call(function, positional, tuple((name, node) for name, node in named.items() if node is not None))


def constant(value: object) -> Node:
    """A Python value as R writes it. A list is c(…), and a dict is list(…)."""
    match value:
        case None | bool():
            return Logical(value)
        case int() | float():
            number = Number(abs(float(value)))
            return Unary("-", number) if value < 0 else number
        case str():
            return Text(value)
        case list() | tuple():
            return Call("c", tuple(map(constant, value)))
        case dict():
            return Call("list", named=tuple((name, constant(entry)) for name, entry in value.items()))
    raise TypeError(f"R has no constant for a {type(value).__name__}")


INFINITY = Number(math.inf)


def joined(operator: str, nodes: Iterable[Node]) -> Node:
    """As in `a + b + c`. There must be at least one."""
    return reduce(lambda left, right: Binary(operator, left, right), nodes)


def operands(operator: str, node: Node) -> list[Node]:
    """What `joined` joins."""
    if isinstance(node, Binary) and node.operator == operator:
        return [*operands(operator, node.left), *operands(operator, node.right)]
    return [node]


def children(node: Node) -> list[Node]:
    match node:
        case Unary(operand=operand):
            return [operand]
        case Binary(left=left, right=right):
            return [left, right]
        case Call(positional=positional, named=named):
            return [*positional, *(value for _, value in named)]
    return []


def walk(node: Node) -> Iterator[Node]:
    yield node
    for child in children(node):
        yield from walk(child)


def names_in(node: Node) -> list[str]:
    return [part.name for part in walk(node) if isinstance(part, Name)]


def rewritten(node: Node, change: Callable[[Node], Node | None]) -> Node:
    """With each part replaced for which `change` gives a node. Outer parts are offered first."""
    if (changed := change(node)) is not None:
        return changed
    match node:
        case Unary():
            return replace(node, operand=rewritten(node.operand, change))
        case Binary():
            return replace(node, left=rewritten(node.left, change), right=rewritten(node.right, change))
        case Call():
            positional = tuple(rewritten(value, change) for value in node.positional)
            named = tuple((name, rewritten(value, change)) for name, value in node.named)
            return replace(node, positional=positional, named=named)
    return node
