"""From nodes to the text that parses back to them."""

import re

from biobank_agent.study.language.nodes import (
    BUILT_IN_NAMES,
    Binary,
    BuiltIn,
    Call,
    Logical,
    Name,
    Node,
    Number,
    Text,
    Unary,
)
from biobank_agent.study.language.parsing import CONSTANTS, NAME

_FORMULA, _EITHER, _BOTH, _NEGATION, _COMPARISON, _SUM, _PRODUCT, _SPECIAL, _SEQUENCE, _SIGNED, _POWER, _ATOM = range(
    12
)
_BINARY = {"~": _FORMULA, "|": _EITHER, "&": _BOTH, "+": _SUM, "-": _SUM, "*": _PRODUCT, "/": _PRODUCT}
_BINARY |= {":": _SEQUENCE, "^": _POWER} | dict.fromkeys(("==", "!=", "<", "<=", ">", ">="), _COMPARISON)
_UNARY = {"~": _FORMULA, "!": _NEGATION, "-": _SIGNED, "+": _SIGNED}
_RESERVED = {*CONSTANTS, *"if else repeat while function for in next break NULL NaN".split()}


def printed(node: Node) -> str:
    match node:
        case Name(name=name):
            return _quoted(name, "`") if name in BUILT_IN_NAMES else _symbol(name)
        case BuiltIn(name=name):
            return name
        case Number(value=value):
            return repr(float(value)).removesuffix(".0").replace("inf", "Inf")
        case Text(value=value):
            return _quoted(value, '"')
        case Logical(value=value):
            return {True: "TRUE", False: "FALSE", None: "NA"}[value]
        case Unary(operator="~", operand=operand):
            return f"~ {_operand(operand, _EITHER)}"
        case Unary(operator=operator, operand=operand):
            # R reads !a == b as !(a == b), which few readers would.
            return operator + _operand(operand, _SIGNED)
        case Binary():
            return _binary(node)
        case Call(function=function, positional=positional, named=named):
            arguments = [*map(printed, positional), *(f"{_symbol(name)} = {printed(value)}" for name, value in named)]
            return f"{function}({', '.join(arguments)})"


def _binary(node: Binary) -> str:
    level = _level(node)
    left, right = level, level + 1
    if level == _COMPARISON:
        left = level + 1
    elif level == _POWER:
        left, right = _ATOM, _SIGNED
    space = "" if level in (_SEQUENCE, _POWER) else " "
    return f"{_operand(node.left, left)}{space}{node.operator}{space}{_operand(node.right, right)}"


def _operand(node: Node, loosest: int) -> str:
    return printed(node) if _level(node) >= loosest else f"({printed(node)})"


def _level(node: Node) -> int:
    if isinstance(node, Binary):
        return _BINARY.get(node.operator, _SPECIAL)
    return _UNARY[node.operator] if isinstance(node, Unary) else _ATOM


def _symbol(name: str) -> str:
    return name if re.fullmatch(NAME, name) and name not in _RESERVED else _quoted(name, "`")


def _quoted(text: str, quote: str) -> str:
    for character, escape in (("\\", "\\"), (quote, quote), ("\n", "n"), ("\t", "t"), ("\r", "r")):
        text = text.replace(character, f"\\{escape}")
    return f"{quote}{text}{quote}"
