"""A condition as controls.

A *test* compares one variable with levels or numbers. A *junction* joins conditions with & or |. Any other
condition is *code*, and is edited as R. Reading gives None for one that was removed, and the very node that
was shown for one that was left alone.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from biobank_agent.core.errors import UserError
from biobank_agent.study.console.editing.typed import numbers_text, read_numbers
from biobank_agent.study.console.editing.variables import Variables
from biobank_agent.study.language import binding
from biobank_agent.study.language.nodes import (
    NA,
    Binary,
    Call,
    Name,
    Node,
    ScriptError,
    Unary,
    call,
    constant,
    joined,
    operands,
    walk,
)
from biobank_agent.study.language.parsing import parse_expression
from biobank_agent.study.language.printing import printed
from biobank_agent.study.planning.comparing import level_called
from biobank_agent.web.forms import Form

_LIMITS = {">=": "is at least", ">": "is above", "<=": "is at most", "<": "is below"}
_MATCHES = {"==": "is", "!=": "is not", "recorded": "is recorded", "missing": "is not recorded"}
_OPPOSITES = {"==": "!=", "missing": "recorded"}


@dataclass(frozen=True)
class Test:
    kind: ClassVar[str] = "test"
    key: str
    node: Node
    subject: Node
    operator: str
    values: list[str]
    label: str
    unit: str
    levels: list[str]

    @property
    def operators(self) -> dict[str, str]:
        return _MATCHES if self.levels else _LIMITS | _MATCHES

    def read(self, form: Form) -> Node | None:
        if form.choice("remove") == self.key:
            return None
        operator = form.choice(f"{self.key}.operator")
        if operator not in self.operators:
            raise UserError(f"Choose how to compare {self.label}.")
        typed = form.all(f"{self.key}.value")
        if operator == self.operator and set(typed) == set(self.values) and NA not in walk(self.node):
            return self.node
        if operator in ("recorded", "missing"):
            missing = call("is.na", self.subject)
            return missing if operator == "missing" else Unary("!", missing)
        values = typed if self.levels else read_numbers(" ".join(typed), self.label)
        if not values or (operator in _LIMITS and len(values) > 1):
            raise UserError(f"The condition on {self.label} needs {'a level' if self.levels else 'one number'}.")
        if len(values) == 1:
            return Binary(operator, self.subject, constant(values[0]))
        among = Binary("%in%", self.subject, constant(values))
        return among if operator == "==" else Unary("!", among)


@dataclass(frozen=True)
class Code:
    kind: ClassVar[str] = "code"
    key: str
    text: str

    def read(self, form: Form) -> Node | None:
        text = form.text(self.key)
        return parse_expression(text, "a condition") if text and form.choice("remove") != self.key else None


@dataclass(frozen=True)
class Junction:
    kind: ClassVar[str] = "junction"
    key: str
    node: Node | None
    operator: str
    is_negated: bool
    parts: list[Test | Code | Junction]
    variables: Variables

    @property
    def words(self) -> str:
        if self.operator == "&":
            return "Not all of these" if self.is_negated else "All of these"
        return "None of these" if self.is_negated else "Any of these"

    def read(self, form: Form) -> Node | None:
        parts = [node for part in self.parts if (node := part.read(form))]
        if name := form.choice(f"{self.key}.add"):
            variable = self.variables.find(Name(name))
            # The compiler refuses NA, so a new test cannot run before it is filled in.
            parts.append(Binary("==" if variable and variable.field.levels else ">=", Name(name), NA))
        if not parts:
            return None
        whole = self.node.operand if self.is_negated and isinstance(self.node, Unary) else self.node
        if whole and parts == operands(self.operator, whole):
            return self.node
        return Unary("!", joined(self.operator, parts)) if self.is_negated else joined(self.operator, parts)


def all_of(key: str, node: Node | None, variables: Variables) -> Junction:
    """The outermost junction is always &, so that a test added to it narrows the group."""
    parts = [_control(f"{key}.{at}", part, variables) for at, part in enumerate(operands("&", node) if node else [])]
    return Junction(key, node, "&", False, parts, variables)


def is_condition(node: Node) -> bool:
    match node:
        case Binary(operator="|", left=left, right=right):
            return is_condition(left) or is_condition(right)  # otherwise it is that of `~ x | group`
        case Binary(operator=operator):
            return operator in ("&", "==", "!=", "%in%", *_LIMITS)
        case Unary(operator="!") | Call(function="is.na"):
            return True
    return False


def _control(key: str, node: Node, variables: Variables) -> Test | Code | Junction:
    inner = node.operand if isinstance(node, Unary) and node.operator == "!" else node
    if isinstance(inner, Binary) and inner.operator in ("&", "|"):
        nodes = operands(inner.operator, inner)
        parts = [_control(f"{key}.{at}", part, variables) for at, part in enumerate(nodes)]
        return Junction(key, node, inner.operator, inner is not node, parts, variables)
    comparison = _comparison(node)
    if comparison is None or (variable := variables.find(comparison[0])) is None:
        return Code(key, printed(node))
    subject, operator, values = comparison
    levels = variable.field.levels
    if values and all(isinstance(value, float) for value in values) and (operator in _LIMITS or not levels):
        levels, shown = [], [numbers_text(value for value in values if isinstance(value, float))]
    else:
        shown = [level for value in values if (level := level_called(variables.scope, variable, value))]
        if len(shown) < len(values):
            return Code(key, printed(node))
    return Test(key, node, subject, operator, shown, variables.label(subject), variable.field.unit_in_words, levels)


def _comparison(node: Node) -> tuple[Node, str, list[object]] | None:
    """The variable, the operator and the constants."""
    match node:
        case Call(function="I", positional=(inside,)):
            return _comparison(inside)
        case Call(function="is.na", positional=(subject,)):
            return subject, "missing", []
        case Unary(operator="!", operand=operand) if (inner := _comparison(operand)) and inner[1] in _OPPOSITES:
            return inner[0], _OPPOSITES[inner[1]], inner[2]
        case Binary(operator=operator, left=subject, right=right) if operator in ("==", "!=", "%in%", *_LIMITS):
            try:
                values = [] if right == NA else binding.vector(right)
            except ScriptError:
                return None
            return subject, "==" if operator == "%in%" else operator, values
    return None
