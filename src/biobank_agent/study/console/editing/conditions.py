"""A predicate as groups of rows in a form."""

from __future__ import annotations

from dataclasses import dataclass

from biobank_agent.cohorts.predicates import All, AnyOf, Comparison, Not, Predicate
from biobank_agent.core.errors import UserError
from biobank_agent.study.console.editing.typed import numbers_text, read_numbers
from biobank_agent.study.console.editing.variables import Variables
from biobank_agent.web.forms import Form

MODES = {"all": "all of these", "any": "any of these", "not_all": "not all of these", "none": "none of these"}
_ORDERINGS = {"ge": "is at least", "gt": "is above", "le": "is at most", "lt": "is below"}
_OTHERS = {"eq": "is", "ne": "is not", "recorded": "is recorded", "missing": "is not recorded"}
OPERATORS = {"number": _ORDERINGS | _OTHERS, "category": _OTHERS}
_DEEPEST = 24


@dataclass(frozen=True)
class Row:
    field: str = ""
    op: str = ""
    values: tuple[float | str, ...] = ()

    @property
    def text(self) -> str:
        return numbers_text(value for value in self.values if not isinstance(value, str))


@dataclass(frozen=True)
class Group:
    mode: str = "all"
    parts: tuple[Row | Group, ...] = ()


def shown(predicate: Predicate | None) -> Group:
    """The outer group is always "all", so that a condition added to it narrows the cohort."""
    node = _node(predicate) if predicate else Row()
    return node if isinstance(node, Group) and node.mode == "all" else Group("all", (node,))


def read(form: Form, key: str, variables: Variables, place: str, was: Predicate | None = None) -> Predicate | None:
    """None if it has no rows. What the person left alone stays exactly as it was."""
    group = _read_group(form, key, variables, place, _DEEPEST)
    if was and group == shown(was):
        return was
    return _predicate(group) if group.parts else None


def _node(predicate: Predicate) -> Row | Group:
    match predicate:
        case All(all=parts) | AnyOf(any=parts):
            return Group("all" if isinstance(predicate, All) else "any", tuple(map(_node, parts)))
        case Not(negated=All(all=parts) | AnyOf(any=parts) as inner):
            return Group("not_all" if isinstance(inner, All) else "none", tuple(map(_node, parts)))
        case Not(negated=Comparison(op="missing" | "in") as inner):
            return Row(inner.field, "recorded" if inner.op == "missing" else "ne", _in_order(inner.values))
        case Not(negated=other):
            return Group("none", (_node(other),))
    return Row(predicate.field, "eq" if predicate.op == "in" else predicate.op, _in_order(predicate.values))


def _read_group(form: Form, key: str, variables: Variables, place: str, depth: int) -> Group:
    mode = form.choice(f"{key}.mode") or "all"
    if mode not in MODES or not depth:
        raise UserError(f"{place}: the conditions are nested too deeply, or are not from this form.")
    parts: list[Row | Group] = []
    for part in (f"{key}.{id}" for id in dict.fromkeys(form.all(f"{key}.part"))):
        if f"{part}.mode" in form:
            group = _read_group(form, part, variables, place, depth - 1)
            parts += [group] if group.parts else []
        elif name := form.choice(f"{part}.field"):
            parts.append(_read_row(form, part, name, variables, place))
    return Group(mode, tuple(parts))


def _read_row(form: Form, key: str, name: str, variables: Variables, place: str) -> Row:
    variable, op = variables[name], form.choice(f"{key}.op")
    if op not in OPERATORS.get(variable.type, ()):
        raise UserError(f"{place}: choose how to compare {variable.label}.")
    if op in ("recorded", "missing"):
        return Row(name, op)
    values: list[float | str] = [*form.all(f"{key}.value")]
    if variable.type == "number":
        values = [*read_numbers(form.text(f"{key}.value"), f"{place}, {variable.label}")]
    if not values or (op in _ORDERINGS and len(values) > 1):
        wanted = "one number" if variable.type == "number" else "at least one level"
        raise UserError(f"{place}: the condition on {variable.label} needs {wanted}.")
    return Row(name, op, _in_order(values))


def _predicate(node: Row | Group) -> Predicate:
    if isinstance(node, Group):
        parts = [_predicate(part) for part in node.parts]
        joined = parts[0] if len(parts) == 1 else All(all=parts) if "all" in node.mode else AnyOf(any=parts)
        return joined if node.mode in ("all", "any") else Not(negated=joined)
    if len(node.values) == 1:
        return Comparison.model_validate({"field": node.field, "op": node.op, "value": node.values[0]})
    plain = Comparison(field=node.field, op="in" if node.values else "missing", value=list(node.values) or None)
    return plain if node.op in ("eq", "missing") else Not(negated=plain)


def _in_order(values: list[float | str]) -> tuple[float | str, ...]:
    return tuple(sorted(set(values)))
