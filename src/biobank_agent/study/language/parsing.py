"""From text to nodes, by the part of R's grammar that calls, formulas and conditions use."""

import math
import re
from functools import cache

from lark import Lark, Token, Tree, UnexpectedInput, UnexpectedToken

from biobank_agent.study.language.nodes import (
    BUILT_IN_NAMES,
    Binary,
    BuiltIn,
    Call,
    Logical,
    Name,
    Node,
    Number,
    Place,
    ScriptError,
    Text,
    Unary,
)

MAX_DEPTH = 150
"""Each `+` or `|` of a chain is a level, so this also bounds a formula's terms."""
NAME = r"(?:[^\W\d_]|\.(?!\d))[\w.]*"
CONSTANTS: dict[str, Node] = {
    "TRUE": Logical(True),
    "FALSE": Logical(False),
    "NA": Logical(None),
    "Inf": Number(math.inf),
}

# From the loosest operator to the tightest, as in R's ?Syntax.
_GRAMMAR = rf"""
    statements: _SEPARATOR* statement (_SEPARATOR+ statement)* _SEPARATOR*
    statement: (_key (ARROW | "="))? formula

    ?formula: either | formula TILDE either -> binary | TILDE either -> unary
    ?either: both | either OR both -> binary
    ?both: negation | both AND negation -> binary
    ?negation: comparison | NOT negation -> unary
    ?comparison: sum | sum COMPARE sum -> binary
    ?sum: product | sum (PLUS | MINUS) product -> binary
    ?product: special | product TIMES special -> binary
    ?special: sequence | special SPECIAL sequence -> binary
    ?sequence: signed | sequence COLON signed -> binary
    ?signed: power | (PLUS | MINUS) signed -> unary
    ?power: atom | atom POWER signed -> binary
    ?atom: NUMBER | STRING | NAME | QUOTED | "(" formula ")" | call

    call: (NAME "::")? NAME "(" (argument ("," argument)*)? ")"
    argument: (_key "=")? formula
    _key: NAME | QUOTED | STRING

    TILDE: "~"
    OR: "|"
    AND: "&"
    NOT: "!"
    COMPARE: "==" | "!=" | "<=" | ">=" | "<" | ">"
    ARROW.2: "<-"
    PLUS: "+"
    MINUS: "-"
    TIMES: "*" | "/"
    SPECIAL: /%[^%\s]*%/
    COLON: ":"
    POWER.2: "^" | "**"
    NUMBER.2: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?L?/
    STRING: /"(?:[^"\\]|\\.)*"/s | /'(?:[^'\\]|\\.)*'/s
    QUOTED: /`(?:[^`\\\n]|\\.)+`/
    NAME: /{NAME}/
    _SEPARATOR: ";"
    %ignore /\s+/
    %ignore /#[^\n]*/
"""
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", '"': '"', "'": "'", "`": "`"}
_ADVICE = {
    "=": "To compare, write ==.",
    "<-": "To compare with a negative number, put a space after <.",
    "$": "Name the column alone: there is one table, and it needs no name.",
    "[": "To choose people, write subset = a condition.",
    "&": "Write one & between two conditions.",
    "|": "Write one | between two conditions.",
    "<": "Write a range as two comparisons, joined by &.",
    "“": "Use straight quotes.",
    "‘": "Use straight quotes.",
    '"': "Its closing quote is missing.",
    "'": "Its closing quote is missing.",
    "`": "Its closing backtick is missing.",
}
_PIECES = re.compile(r"""(?s)"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`\n]*`|#[^\n]*|\S|\n""")


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", lexer="basic", start=["formula", "statements"], propagate_positions=True)


def parse_expression(text: str, entry: str = "the expression") -> Node:
    return _Builder(text, entry).node(_parse(text, text, entry, "formula"), 0)


def parse_statements(text: str, entry: str) -> list[tuple[str | None, Node]]:
    """Expressions on lines of their own or between semicolons, each with the name that it is assigned to."""
    tree, builder = _parse(_with_semicolons(text), text, entry, "statements"), _Builder(text, entry)
    assert isinstance(tree, Tree)
    return [builder.keyed(statement, 0) for statement in tree.children]


def _with_semicolons(text: str) -> str:
    """As in R, a line ends a statement unless a bracket is open or the line ends in an operator."""
    characters, depth, last = list(text), 0, ";"
    for piece in _PIECES.finditer(text):
        if piece[0].startswith("#"):
            characters[piece.start() : piece.end()] = " " * len(piece[0])
        elif piece[0] != "\n":
            depth += {"(": 1, ")": -1}.get(piece[0], 0)
            last = piece[0]
        elif depth == 0 and last not in set("~|&!=<>+-*/%:^"):
            characters[piece.start()] = ";"
    return "".join(characters)


def _parse(text: str, shown: str, entry: str, start: str) -> Tree[Token] | Token:
    try:
        return _parser().parse(text, start)
    except UnexpectedInput as error:
        at = error.pos_in_stream or 0
        if not isinstance(error, UnexpectedToken):
            found = text[at]
        elif error.token.type == "$END":
            end = len(shown.rstrip())
            reason = "it ends too soon. A bracket or a value is missing."
            raise ScriptError(reason, Place(entry, shown, end, end)) from None
        else:
            found = str(error.token)
        advice = _ADVICE.get(found, "")
        if found[0].isalpha():
            advice = "A name with spaces goes in backticks, and conditions are joined by & or |."
        place = Place(entry, shown, at, at + len(found))
        raise ScriptError(f"{found[:40]} is not expected here. {advice}".strip(), place) from None


class _Builder:
    def __init__(self, text: str, entry: str) -> None:
        self.text, self.entry = text, entry

    def node(self, tree: Tree[Token] | Token, depth: int) -> Node:
        if isinstance(tree, Token):
            return self._leaf(tree)
        place = Place(self.entry, self.text, tree.meta.start_pos, tree.meta.end_pos)
        if depth > MAX_DEPTH:
            raise ScriptError(f"it is nested or chained more than {MAX_DEPTH} deep.", place)
        if tree.data == "unary":
            operator, operand = tree.children
            return Unary(str(operator), self.node(operand, depth + 1), place=place)
        if tree.data == "binary":
            left, operator, right = tree.children
            sign = "^" if operator == "**" else str(operator)
            return Binary(sign, self.node(left, depth + 1), self.node(right, depth + 1), place=place)

        # A package's name, as in survival::coxph, changes nothing.
        function = [str(child) for child in tree.children if isinstance(child, Token)][-1]
        positional, named = [], {}
        for argument in tree.children:
            if isinstance(argument, Tree):
                key, value = self.keyed(argument, depth + 1)
                if key is None:
                    positional.append(value)
                elif key in named:
                    raise ScriptError(f"the argument {key} is given twice.", value)
                else:
                    named[key] = value
        return Call(function, tuple(positional), tuple(named.items()), place=place)

    def keyed(self, tree: Tree[Token] | Token, depth: int) -> tuple[str | None, Node]:
        assert isinstance(tree, Tree)
        *keys, value = tree.children
        if not keys:
            return None, self.node(value, depth)
        assert isinstance(keys[0], Token)
        return self._unquoted(keys[0]), self.node(value, depth)

    def _leaf(self, token: Token) -> Node:
        place = self._place(token)
        if token.type == "NUMBER":
            return Number(float(token.removesuffix("L")), place=place)
        if token.type == "STRING":
            return Text(self._unquoted(token), place=place)
        if token in BUILT_IN_NAMES:
            return BuiltIn(str(token), place=place)
        if isinstance(known := CONSTANTS.get(token), Logical | Number):
            return type(known)(known.value, place=place)  # type: ignore[arg-type]
        return Name(self._unquoted(token), place=place)

    def _unquoted(self, token: Token) -> str:
        def escaped(found: re.Match[str]) -> str:
            if found[1] not in _ESCAPES:
                raise ScriptError(f"{found[0]} is not an escape. Write a backslash twice.", self._place(token))
            return _ESCAPES[found[1]]

        return str(token) if token.type == "NAME" else re.sub(r"(?s)\\(.)", escaped, token[1:-1])

    def _place(self, token: Token) -> Place:
        return Place(self.entry, self.text, token.start_pos or 0, token.end_pos or 0)
