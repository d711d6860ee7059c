"""What a script's expressions mean. Each comes to a constant or a variable, and none is evaluated as code.

As in R, a variable is a number, a factor or a *logical*: a factor of FALSE and TRUE that stands for a
condition.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from biobank_agent.cohorts.dates import DATE
from biobank_agent.cohorts.predicates import EVERYONE, AnyOf, Comparison, Predicate, all_of, negate
from biobank_agent.core.errors import UserError
from biobank_agent.study.language import binding
from biobank_agent.study.language.cohort_names import (
    condition_of,
    is_logical,
    is_true_or_false,
    logical_field,
)
from biobank_agent.study.language.nodes import (
    EXPRESSION_FUNCTIONS,
    GENETIC_FUNCTIONS,
    MATHEMATICAL_FUNCTIONS,
    Binary,
    BuiltIn,
    Call,
    Logical,
    Name,
    Node,
    Number,
    ScriptError,
    Text,
    Unary,
)
from biobank_agent.study.language.printing import printed
from biobank_agent.study.language.signatures import Kind
from biobank_agent.study.model.dated_records import Code
from biobank_agent.study.model.expressions import IfElse, Level, Operand, Operation, levels_of, operate
from biobank_agent.study.model.fields import LOGICAL_LEVELS, Computed, Endpoint, Field, FirstEvent, OwnSite
from biobank_agent.study.planning import comparing, events, factors
from biobank_agent.study.planning.columns.matching import is_numeral
from biobank_agent.study.planning.columns.variables import Variable
from biobank_agent.study.planning.dated import functions as dated
from biobank_agent.study.planning.draft import Draft
from biobank_agent.study.planning.findings import Lacking

Value = Variable | float | str | bool | None
_ARITHMETIC = ("+", "-", "*", "/", "^")
_KEEP_THE_UNIT = ("+", "-", "pmin", "pmax", "abs", "floor", "round")


class Expressions:
    def __init__(self, draft: Draft, only_as_factors: set[str], codelists: Mapping[str, list[Code]]) -> None:
        """`only_as_factors` are the names that stand nowhere but in an analysis's factor() or relevel()."""
        self.draft, self.variables, self.findings = draft, draft.variables, draft.findings
        self.only_as_factors, self.codelists = only_as_factors, codelists
        self.defined: dict[str, Value | Lacking] = {}

    def define(self, name: str, node: Node) -> None:
        try:
            value = self.value(node)
        except Lacking as lacking:
            self.defined[name] = lacking  # only the analyses that use it are lost
            return
        if isinstance(value, Variable):
            if not value.identity and value.name != name:  # it is no longer called after what it is made from
                value = replace(value, field=value.field.model_copy(update={"label": None}))
            value = self.draft.kept_names[name] = replace(value, name=name)
        self.defined[name] = value

    def field(self, node: Node, *kinds: Kind) -> str:
        variable = self.variable(node)
        if variable.field.is_date:
            raise ScriptError("a date cannot be used here. Subtract another date from it, or take year().", node)
        if variable.field.type not in kinds:
            if "number" in kinds:
                variable = self.number(node)
            elif "category" in kinds:
                variable = factors.as_factor(self, variable, node)
            else:
                raise ScriptError('a panel is expected here, such as genes() or variants("BRCA1").', node)
        return self.draft.name_of(variable)

    def condition(self, node: Node) -> Predicate:
        value = self.value(node)
        if isinstance(value, bool):
            return EVERYONE if value else negate(EVERYONE)
        if isinstance(value, Variable) and (condition := self.truth(value)):
            if value.field.type == "number":  # as in R, since a profile lists no rare value beyond 0 and 1
                return Comparison(field=self.draft.name_of(value), op="ne", value=0)
            return condition
        example = f'"{value.field.levels[-1]}"' if isinstance(value, Variable) and value.field.levels else "1"
        raise ScriptError(f"a condition is expected here, as in {printed(node)} == {example}.", node)

    def truth(self, variable: Variable) -> Predicate | None:
        """The condition that a logical, a yes or no, or a 0 or 1 stands for."""
        if is_logical(variable.field) and not variable.name:
            return condition_of(variable.field)
        levels = [level.casefold() for level in variable.field.levels]
        if sorted(levels) in (["false", "true"], ["no", "yes"]):
            yes = variable.field.levels[levels.index(max(levels))]
            return Comparison(field=self.draft.name_of(variable), op="eq", value=yes)
        if not levels and self.few_values(variable) in ([0], [0, 1]):
            return Comparison(field=self.draft.name_of(variable), op="eq", value=1)
        return None

    def event(self, node: Node, as_in_glm: bool = False) -> Predicate:
        return events.event_of(self, node, as_in_glm)

    def outcome(self, node: Node) -> str | Predicate:
        variable = self.variable(node)
        is_scale = variable.as_number and self.few_values(variable.as_number) != [0, 1]
        if len(variable.field.levels) == 2 and not is_scale:
            return self.event(node, as_in_glm=True)
        return self.field(node, "number")

    def analysis(self, node: Node) -> str:
        if not (isinstance(node, Name) and node.name in self.draft.analyses):
            raise ScriptError("the name of an earlier analysis is expected here.", node)
        return node.name

    def variable(self, node: Node) -> Variable:
        value = self.value(node)
        if not isinstance(value, Variable):
            advice = " Write its name without quotes, or in backticks." if isinstance(value, str) else ""
            raise ScriptError(f"a variable is expected here.{advice}", node)
        if value.field.records:
            raise ScriptError("these are records. Take has(), count(), first_date() or last_value() of them.", node)
        return value

    def date(self, node: Node) -> Operand:
        if isinstance(node, Text):
            return dated.day_written(node.value, node)
        operand, unit = self.operand(node)
        if unit != DATE:
            raise ScriptError('a date is expected here, such as first_date(…) or as.Date("2020-01-31").', node)
        return operand

    def number(self, node: Node) -> Variable:
        variable = self.variable(node)
        if variable.field.type == "number":
            return variable
        if variable.as_number:
            return (
                replace(variable.as_number, name=f"{variable.name}_code")
                if self.draft.has(variable)
                else variable.as_number
            )
        if condition := self.truth(variable):
            return _computed(IfElse(when=condition, then=1.0, otherwise=0.0))
        if not variable.field.levels or not all(map(is_numeral, variable.field.levels)):
            raise ScriptError(f"a number is expected here, but {printed(node)} is a {variable.field.type}.", node)
        name, operand = self.draft.name_of(variable), None
        for level in reversed(variable.field.levels):
            operand = IfElse(when=Comparison(field=name, op="eq", value=level), then=float(level), otherwise=operand)
        return replace(_computed(operand), name=f"{name}_value")

    def few_values(self, variable: Variable) -> list[float]:
        """All that a number takes, if they are few and known."""
        if variable.identity or not isinstance(variable.field.derive, Computed):
            return self.variables.few_values(variable)
        return factors.few_values(self, variable.field.derive.value)

    def value(self, node: Node) -> Value:
        match node:
            case Number() | Text() | Logical():
                return node.value
            case Name():
                return self._named(node)
            case BuiltIn(name="site"):
                return Variable("", Field(type="category", levels=sorted(self.draft.adapters), derive=OwnSite()))
            case BuiltIn():
                raise ScriptError("no call takes person. For a column of that name, write `person`.", node)
            case Unary(operator="!"):
                return logical(negate(self.condition(node.operand)))
            case Unary(operator="-" | "+"):
                return self._operation(node, "*", [Number(-1 if node.operator == "-" else 1), node.operand])
            case Binary(operator="&"):
                return logical(all_of([self.condition(node.left), self.condition(node.right)]))
            case Binary(operator="|"):
                return logical(_any_of([self.condition(node.left), self.condition(node.right)]))
            case Binary(operator=operator) if operator in comparing.OPERATORS:
                return logical(comparing.compared(self, node))
            case Binary(operator=operator) if operator in _ARITHMETIC:
                return self._operation(node, operator, [node.left, node.right])
            case Call():
                return self._called(node)
        raise ScriptError(f"{node.operator} is not supported here.", node)

    def _named(self, node: Name) -> Value:
        if node.name in self.defined:
            value = self.defined[node.name]
            if isinstance(value, Lacking):
                raise value
            return value
        try:
            variable = self.variables.find(node.name)
        except UserError as error:
            raise ScriptError(str(error), node) from None
        if variable:
            return variable
        if node.name in ("T", "F"):
            return node.name == "T"
        known = {name: printed(Name(name)) for name in [*self.defined, *self.variables.names()]}
        advice = binding.suggestion(node.name, known.values()) + " If it is a level, put it in quotes."
        raise ScriptError(f"no site has a variable called {printed(node)}.{advice}", node)

    def _called(self, node: Call) -> Value:
        if node.function in MATHEMATICAL_FUNCTIONS:
            return self._mathematical(node)
        if node.function in GENETIC_FUNCTIONS:
            from biobank_agent.study.planning.genetics.variables import genetic_variable  # loads the genome code

            return genetic_variable(node, self.variables)
        functions: dict[str, Callable[[Expressions, Call], Value]] = {
            "I": lambda scope, node: scope.value(_only_argument(node)),
            "as.numeric": _as_numeric,
            "as.integer": _as_numeric,
            "is.na": _is_na,
            "ifelse": _if_else,
            "harmonised": _harmonised,
            "first_event": _first_event,
            "case_when": factors.case_when,
            "factor": factors.factor,
            "as.factor": factors.factor,
            "relevel": factors.relevel,
            "cut": factors.cut,
            **dated.FUNCTIONS,
        }
        if node.function not in functions:
            advice = binding.suggestion(node.function, set(EXPRESSION_FUNCTIONS) - {node.function})
            raise ScriptError(f"{node.function}() is not supported here.{advice}", node)
        return functions[node.function](self, node)

    def _mathematical(self, node: Call) -> Value:
        if node.function in ("pmin", "pmax"):
            options = dict(node.named)
            if options.keys() - {"na.rm"} or len(node.positional) < 2:
                raise ScriptError(f"{node.function}() takes two or more numbers, and the option na.rm.", node)
            *others, last = node.positional
            first = replace(node, positional=tuple(others)) if len(others) > 1 else others[0]
            return self._operation(node, node.function, [first, last], binding.flag(options.get("na.rm"), False))
        given = binding.bind(node, ["x", "base"] if node.function == "log" else ["x"], required=1)
        if "base" in given:
            return self._operation(node, "/", [Call("log", (given[name],)) for name in ("x", "base")])
        return self._operation(node, node.function, [given["x"]])

    def _operation(self, node: Node, operation: Any, nodes: list[Node], skip_missing: bool = False) -> Value:
        operands, units = zip(*map(self.operand, nodes), strict=True)
        if all(isinstance(operand, float) for operand in operands):
            result = float(operate(operation, operands))
            if math.isnan(result):
                raise ScriptError("this comes to no number.", node)
            return result
        if any(isinstance(operand, float) and math.isinf(operand) for operand in operands):
            raise ScriptError("Inf can only be a break of cut().", node)
        unit = shared_unit(operands, units) if operation in _KEEP_THE_UNIT else None
        if DATE in units:
            unit = dated.unit_with_dates(node, operation, operands, units)
        return _computed(Operation(operation=operation, of=list(operands), skip_missing=skip_missing), unit)

    def operand(self, node: Node) -> tuple[Operand, str | None]:
        """With its unit. An expression that has no name is written out, and needs no field."""
        value = self.value(node)
        if isinstance(value, str):
            raise ScriptError("a number is expected here, not text.", node)
        if not isinstance(value, Variable):
            return None if value is None else float(value), None
        variable = value if value.field.type == "number" else self.number(node)
        if not variable.name and isinstance(variable.field.derive, Computed):
            return variable.field.derive.value, variable.field.unit
        return self.draft.name_of(variable), variable.field.unit


def logical(condition: Predicate) -> Variable:
    return Variable("", logical_field(condition))


def shared_unit(operands: tuple[Operand, ...], units: tuple[str | None, ...]) -> str | None:
    of_variables = {unit for it, unit in zip(operands, units, strict=True) if not isinstance(it, float | None)}
    return of_variables.pop() if len(of_variables) == 1 else None


def _computed(operand: Operand, unit: str | None = None) -> Variable:
    return Variable("", Field(type="number", unit=unit, derive=Computed(value=operand)))


def _only_argument(node: Call) -> Node:
    return binding.bind(node, ["x"], required=1)["x"]


def _any_of(conditions: list[Predicate]) -> Predicate:
    """Tests of one variable for several values become one, however they were written."""
    parts = [part for each in conditions for part in (each.any if isinstance(each, AnyOf) else [each])]
    tests = [part for part in parts if isinstance(part, Comparison) and part.op in ("eq", "in")]
    if len(tests) == len(parts) and len({test.field for test in tests}) == 1:
        return comparing.one_of(tests[0].field, [value for test in tests for value in test.values])
    return AnyOf(any=parts)


def _as_numeric(scope: Expressions, node: Call) -> Value:
    argument = _only_argument(node)
    field = scope.variable(argument).field
    if field.is_date:
        raise ScriptError("a date is no number. Subtract another date from it, or take year().", argument)
    is_whole = field.levels == LOGICAL_LEVELS or dated.counts_days(field, scope.draft.fields)
    if not (is_whole or (field.type == "number" and node.function == "as.numeric")):
        raise ScriptError(f"{node.function}() of this is not supported. Use ifelse(), or floor() for a number.", node)
    return scope.number(argument)


def _is_na(scope: Expressions, node: Call) -> Value:
    variable = scope.variable(argument := _only_argument(node))
    name = scope.draft.name_of(variable) if variable.field.is_date else scope.field(argument, "number", "category")
    return logical(Comparison(field=name, op="missing"))


def _harmonised(scope: Expressions, node: Call) -> Value:
    argument = _only_argument(node)
    if not isinstance(argument, Name):
        raise ScriptError("harmonised() takes the name of a column or of a concept.", argument)
    variables = scope.variables
    if argument.name in variables.saved:
        return variables.find(argument.name)
    if argument.name in variables.holdings.concepts:
        return variables.concept(argument.name)
    return variables.harmonised(argument.name) or scope.value(argument)


def _if_else(scope: Expressions, node: Call) -> Value:
    given = binding.bind(node, ["test", "yes", "no"], required=3)
    match given["test"], given["yes"], given["no"]:
        case Call(function="is.na", positional=(x,)), Logical(value=None), Binary(operator="%in%", left=left) if (
            left == x
        ):
            return scope.value(given["no"])  # how a script's own %in% is printed for R
    when, operands, units, are_logical = scope.condition(given["test"]), [], [], []
    for branch in (given["yes"], given["no"]):
        value, unit = scope.value(branch), None
        if isinstance(value, str):
            operand: Operand = Level(level=value)
        elif isinstance(value, Variable) and (choice := factors.as_choice(value)):
            operand = choice
        elif isinstance(value, Variable) and value.field.levels and not is_true_or_false(value.field):
            raise ScriptError("ifelse() cannot give a factor's own levels. Write each as text.", branch)
        else:
            operand, unit = scope.operand(branch)
        if isinstance(operand, float) and math.isinf(operand):
            raise ScriptError("Inf can only be a break of cut().", branch)
        operands.append(operand)
        units.append(unit)
        are_logical.append(
            is_true_or_false(value.field) if isinstance(value, Variable) else isinstance(value, bool | None)
        )
    if len({bool(levels_of(operand)) for operand in operands if operand is not None}) > 1:
        raise ScriptError("ifelse() must give numbers in both cases, or text in both.", node)
    choice = IfElse(when=when, then=operands[0], otherwise=operands[1])
    if levels_of(choice):
        return factors.from_choice(choice, node)
    unit = shared_unit(tuple(operands), tuple(units))
    if DATE in units:
        unit = dated.unit_with_dates(node, "ifelse", tuple(operands), tuple(units))
    number = _computed(choice, unit)
    return logical(Comparison(field=scope.draft.name_of(number), op="eq", value=1)) if all(are_logical) else number


def _first_event(scope: Expressions, node: Call) -> Value:
    endpoints = []
    for part in node.positional:
        if not (isinstance(part, Call) and part.function == "Surv"):
            raise ScriptError("first_event() takes endpoints, each written Surv(time, event).", part)
        given = binding.bind(part, ["time", "event"], required=2)
        endpoints.append(Endpoint(time=scope.field(given["time"], "number"), event=scope.event(given["event"])))
    units = {scope.draft.fields[endpoint.time].unit for endpoint in endpoints}
    if len(endpoints) < 2 or len(units) > 1 or node.named:
        raise ScriptError("first_event() takes two or more endpoints, whose times are in one unit.", node)
    return Variable("time_to_first_event", Field(type="number", unit=units.pop(), derive=FirstEvent(of=endpoints)))
