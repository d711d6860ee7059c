"""R's model formulas. A *term* is one variable, or several whose product is an interaction."""

from itertools import pairwise

from biobank_agent.study.language.binding import bind, literal
from biobank_agent.study.language.nodes import (
    Binary,
    Call,
    Name,
    Node,
    Number,
    ScriptError,
    Unary,
    call,
    joined,
)

Term = tuple[Node, ...]
MAX_TERMS = 100


def sides(node: Node) -> tuple[Node | None, Node] | None:
    """The response and the right-hand side, if the node is a formula."""
    match node:
        case Binary(operator="~", left=left, right=right):
            return left, right
        case Unary(operator="~", operand=right):
            return None, right
    return None


def terms_of(right: Node) -> list[Term]:
    """In R's order, with main effects first."""
    written: dict[Node, int] = {}
    terms = sorted(_expanded(right, written), key=len)
    order = list(dict.fromkeys(part for term in terms for part in sorted(term, key=written.__getitem__)))
    return [tuple(sorted(term, key=order.index)) for term in terms]


def right_side(terms: list[Term]) -> Node:
    """A right-hand side with these terms. Two neighbours and their interaction are written `a * b`."""
    parts = [joined(":", term) for term in terms]
    for first, second in pairwise(terms):
        nodes = [joined(":", term) for term in (first, second, first + second)]
        if all(node in parts for node in nodes):
            shorter = [joined("*", first + second) if it == nodes[0] else it for it in parts if it not in nodes[1:]]
            if terms_of(joined("+", shorter)) == terms_of(joined("+", parts)):
                parts = shorter
    return joined("+", parts or [Number(1)])


def as_term(node: Node) -> Node:
    """In a formula, arithmetic and conditions go inside I()."""
    return call("I", node) if isinstance(node, Unary | Binary) else node


def _expanded(node: Node, order: dict[Node, int]) -> list[frozenset[Node]]:
    match node:
        case Number(value=1):
            return []
        case Number(value=0) | Unary(operator="-", operand=Number()) | Binary(operator="-", right=Number()):
            raise ScriptError("a model without an intercept is not supported.", node)
        case Number():
            raise ScriptError("a number is no term. For arithmetic in a formula, write I(…).", node)
        case Name(name="."):
            raise ScriptError("name each variable: a dot is not supported.", node)
        case Binary(operator="^", left=left, right=Number(value=power)) if power >= 1 and power.is_integer():
            base = terms = _expanded(left, order)
            if len(base) == 1 and power > 1:
                raise ScriptError("in a formula, R ignores this power. For a square, write I(x^2).", node)
            for _ in range(min(int(power), len(order)) - 1):
                terms = _distinct(node, [one | other for one in terms for other in base])
            return terms
        case Binary(operator="+" | "-" | "*" | ":" | "/"):
            return _distinct(node, _combined(node.operator, _expanded(node.left, order), _expanded(node.right, order)))
        case Binary(operator="|"):
            raise ScriptError("random effects are not supported. For a condition, write I(a | b).", node)
        case Binary(operator="^" | "~" | "%in%") | Unary(operator="-" | "+" | "~"):
            raise ScriptError(f"{node.operator} cannot be used like this in a formula. Put it inside I(…).", node)
        case Call(function="poly"):
            return _expanded(_powers(node), order)
    order.setdefault(node, len(order))
    return [frozenset([node])]


def _combined(operator: str, left: list[frozenset[Node]], right: list[frozenset[Node]]) -> list[frozenset[Node]]:
    if operator == "+":
        return left + right
    if operator == "-":
        return [term for term in left if term not in right]
    if operator == "/":
        return left + [term.union(*left) for term in right]
    products = [one | other for one in left for other in right]
    return products if operator == ":" else left + right + products


def _distinct(node: Node, terms: list[frozenset[Node]]) -> list[frozenset[Node]]:
    terms = list(dict.fromkeys(terms))
    if len(terms) > MAX_TERMS:
        raise ScriptError(f"a formula can have at most {MAX_TERMS} terms.", node)
    return terms


def _powers(node: Call) -> Node:
    given = bind(node, ["x", "degree", "raw"], required=2)
    degree = literal(given["degree"])
    if "raw" not in given or literal(given["raw"]) is not True or degree not in range(1, 10):
        raise ScriptError("orthogonal polynomials are not supported. Write poly(x, 2, raw = TRUE).", node)
    powers = [as_term(Binary("^", given["x"], Number(power))) for power in range(2, int(degree) + 1)]
    return joined("+", [as_term(given["x"]), *powers])
