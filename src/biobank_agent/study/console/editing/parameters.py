"""A method's parameters as form controls. They are read from its class, so a new method needs no code here."""

from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Literal, get_args, get_origin

from biobank_agent.cohorts.predicates import All, AnyOf, Comparison, Not
from biobank_agent.core.errors import UserError
from biobank_agent.study.console.editing import conditions
from biobank_agent.study.console.editing.typed import read_number, read_numbers
from biobank_agent.study.console.editing.variables import Variables
from biobank_agent.study.methods.base import Method
from biobank_agent.study.methods.registry import describe_tools, method_class
from biobank_agent.web.forms import Form

Kind = Literal["field", "fields", "condition", "outcome", "number", "numbers", "flag", "choice"]
_LABELS = {"by": "Split by", "field": "Variable", "fields": "Variables", "time": "Follow-up time"}


@dataclass(frozen=True)
class Parameter:
    name: str
    label: str
    kind: Kind
    help: str
    required: bool
    default: Any
    choices: tuple[str, ...]


@cache
def parameters_of(tool: str) -> list[Parameter] | None:
    """None for a tool that a form cannot express, such as one with source code."""
    method = method_class(tool)
    method.model_rebuild()
    found = []
    for name, field in method.model_fields.items():
        if name not in Method.model_fields:
            parts = _parts(field.annotation)
            if (kind := _kind(parts)) is None:
                return None
            label = _LABELS.get(name) or name.replace("_", " ").capitalize()
            choices = tuple(part for part in parts if isinstance(part, str))
            default = None if field.is_required() else field.get_default(call_default_factory=True)
            found.append(Parameter(name, label, kind, field.description or "", field.is_required(), default, choices))
    return found


def addable_tools() -> dict[str, str]:
    """Each one's summary."""
    return {tool: about["summary"] for tool, about in describe_tools().items() if parameters_of(tool) is not None}


def term_words(term: Any, variables: Variables) -> str:
    """A covariate may be more than a name: a spline, a transform or an interaction."""
    if isinstance(term, str):
        return variables[term].label
    if names := getattr(term, "interaction", None):
        return " × ".join(variables[name].label for name in names)
    return f"{getattr(term, 'transform', 'spline')} of {variables[term.field].label}"


def read(form: Form, key: str, tool: str, variables: Variables, place: str, was: Method | None) -> dict[str, Any]:
    values = {}
    for parameter in parameters_of(tool) or []:
        before, where = getattr(was, parameter.name, None), f"{place}, {parameter.label}"
        value = _read_one(form, f"{key}.{parameter.name}", parameter.kind, variables, where, before)
        if parameter.required and value is None:
            raise UserError(f"{place}: fill in '{parameter.label}'.")
        values[parameter.name] = parameter.default if value is None else value
    return values


def _read_one(form: Form, key: str, kind: Kind, variables: Variables, place: str, before: Any) -> Any:
    predicate = before if isinstance(before, All | AnyOf | Not | Comparison) else None
    match kind:
        case "condition":
            return conditions.read(form, key, variables, place, predicate)
        case "outcome":
            return form.choice(key) or conditions.read(form, key, variables, place, predicate)
        case "fields":
            kept = [term for at, term in enumerate(before or []) if str(at) in form.all(f"{key}.kept")]
            return kept + [name for name in dict.fromkeys(form.all(key)) if name not in kept]
        case "number":
            return read_number(form.text(key), place)
        case "numbers":
            return read_numbers(form.text(key), place) or None
        case "flag":
            return key in form
    return form.choice(key) or None


def _parts(annotation: Any) -> list[Any]:
    """A type taken apart: `list[str] | None` has the parts list, str and NoneType, among others."""
    if get_origin(annotation) is Annotated:
        return _parts(get_args(annotation)[0])
    return [get_origin(annotation) or annotation, *(part for inner in get_args(annotation) for part in _parts(inner))]


def _kind(parts: list[Any]) -> Kind | None:
    if dict in parts:
        return None
    if All in parts:
        return "outcome" if str in parts else "condition"
    if list in parts or tuple in parts:
        return "fields" if str in parts else "numbers" if float in parts else None
    single: dict[Any, Kind] = {Literal: "choice", bool: "flag", float: "number", int: "number", str: "field"}
    return next((kind for part, kind in single.items() if part in parts), None)
