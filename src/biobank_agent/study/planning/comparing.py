"""What a comparison in a script means: age >= 18, stage %in% c("I", "II"), systolic > diastolic."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from biobank_agent.cohorts.dates import day_number
from biobank_agent.cohorts.predicates import OPERATIONS, AnyOf, Comparison, Predicate, negate
from biobank_agent.study.language import binding
from biobank_agent.study.language.field_writer import SIGNS
from biobank_agent.study.language.nodes import Binary, Node, ScriptError, constant
from biobank_agent.study.language.printing import printed
from biobank_agent.study.model.expressions import Day
from biobank_agent.study.model.fields import LOGICAL_LEVELS, OwnSite
from biobank_agent.study.planning.columns.matching import is_numeral, readings
from biobank_agent.study.planning.columns.variables import Variable

if TYPE_CHECKING:
    from biobank_agent.study.planning.expressions import Expressions

OPERATORS: dict[str, Any] = {sign: name for name, sign in SIGNS.items()} | {"%in%": "in"}
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_MOST_LEVELS_LISTED = 12


def compared(scope: Expressions, node: Binary) -> Predicate:
    operator, left, right = OPERATORS[node.operator], node.left, node.right
    if operator == "in":
        return _tested(scope, left, "eq", binding.vector(right), right)
    if not isinstance(scope.value(left), Variable):
        operator, left, right = _MIRRORED.get(operator, operator), right, left
    other = scope.value(right)
    if any(isinstance(side, Variable) and side.field.is_date for side in (scope.value(left), other)):
        return _dates_compared(scope, node, operator, left, right)
    if not isinstance(other, Variable):
        return _tested(scope, left, operator, [other], right)
    difference = Binary("-", left, right, place=node.place)
    return Comparison(field=scope.field(difference, "number"), op=operator, value=0)


def _dates_compared(scope: Expressions, node: Binary, operator: Any, left: Node, right: Node) -> Predicate:
    first, second = scope.date(left), scope.date(right)
    if isinstance(first, Day) and not isinstance(second, Day):
        return _dates_compared(scope, node, _MIRRORED.get(operator, operator), right, left)
    if isinstance(second, Day):
        return Comparison(field=scope.draft.name_of(scope.variable(left)), op=operator, value=day_number(second.date))
    return Comparison(field=scope.field(Binary("-", left, right, place=node.place), "number"), op=operator, value=0)


def one_of(field: str, values: Sequence[float | str]) -> Comparison:
    distinct = list(dict.fromkeys(values))
    if len(distinct) == 1:
        return Comparison(field=field, op="eq", value=distinct[0])
    return Comparison(field=field, op="in", value=distinct)


def level_called(scope: Expressions, variable: Variable, value: object) -> str | None:
    """A level matches, whatever its case. So does a code, if it stands for that whole level wherever it is used."""
    written = _code(value)
    if same := [level for level in variable.field.levels if _code(level) == written]:
        return same[0]
    coded = []
    for site, column in scope.variables.columns_of(variable).items():
        mapped = {_code(code): level for code, level in (variable.adapters[site].values or {}).items()}
        coded.append({_code(code): mapped.get(_code(code)) for code in readings(column)})
    meant = {levels[written] for levels in coded if written in levels}
    # "Died of disease" is one of the codes for dead, and must not stand for all. A number says no more than its level.
    rivals = [levels for levels in coded if written in levels or not is_numeral(written)]
    codes = {code for levels in rivals for code, level in levels.items() if level in meant}
    return meant.pop() if len(meant) == 1 and codes == {written} else None


def no_such_level(variable: Variable, value: object, node: Node) -> ScriptError:
    levels = [printed(constant(level)) for level in variable.field.levels]
    shown = ", ".join(levels[:_MOST_LEVELS_LISTED]) + ", …" * (len(levels) > _MOST_LEVELS_LISTED)
    written = printed(constant(value))
    if isinstance(variable.field.derive, OwnSite):
        return ScriptError(f"{written} is not a site of this study, which has {shown}.", node)
    advice = binding.suggestion(written, levels) or " A value that few people have cannot be named."
    return ScriptError(f"{written} is not a level of {variable.name or 'this'}, which has {shown}.{advice}", node)


def _tested(scope: Expressions, left: Node, operator: Any, values: list[Any], right: Node) -> Predicate:
    variable = scope.variable(left)
    if variable.field.is_date:
        raise ScriptError("compare a date with ==, < or >.", left)
    if not values or any(not isinstance(it, str | float | bool) or it in (math.inf, -math.inf) for it in values):
        raise ScriptError("compare with a number or text. To find missing values, use is.na().", right)
    levels = variable.field.levels
    is_truth = (isinstance(values[0], bool) or levels == LOGICAL_LEVELS) and {*values} <= {True, False}
    if levels and is_truth and operator in ("eq", "ne") and (truth := scope.truth(variable)):
        tests = [truth if value == (operator == "eq") else negate(truth) for value in dict.fromkeys(values)]
        return AnyOf(any=tests) if tests[1:] else tests[0]
    if operator not in ("eq", "ne"):
        return _limited(scope, left, operator, values[0], right)

    is_worded = any(isinstance(value, str) and not is_numeral(value) for value in values)
    if variable.field.type == "number" and not is_worded:
        matched: list[Any] = list(map(float, values))
    else:
        matched = [level_called(scope, variable, value) for value in values]
        if None in matched and variable.as_number and not is_worded:
            variable, matched = scope.number(left), list(map(float, values))
        elif None in matched:
            variable, matched = _as_harmonised(scope, variable, values, right)
    test = one_of(scope.draft.name_of(variable), matched)
    return test.model_copy(update={"op": "ne"}) if operator == "ne" else test


def _as_harmonised(scope: Expressions, variable: Variable, values: list[Any], node: Node) -> tuple[Variable, list[Any]]:
    """In `sex == "female"`, the column may hold F and M, or 1 and 2."""
    twin = variable
    if variable.identity.startswith("column "):
        twin = scope.variables.harmonised(variable.identity.removeprefix("column ")) or variable
    matched = [level_called(scope, twin, value) for value in values]
    if None not in matched:
        return twin, matched
    if not variable.field.levels:
        raise ScriptError(f"{variable.name or 'this'} holds numbers, so compare it with a number.", node)
    raise no_such_level(variable, next(value for value in values if not level_called(scope, variable, value)), node)


def _limited(scope: Expressions, left: Node, operator: Any, limit: object, right: Node) -> Predicate:
    variable = scope.variable(left)
    levels = variable.field.levels
    if not isinstance(limit, float) or (levels and not (variable.as_number or all(map(is_numeral, levels)))):
        raise ScriptError("only numbers can be compared by size. For levels, write %in% c(…).", right)
    if variable.as_number or not levels:
        return Comparison(field=scope.field(left, "number"), op=operator, value=limit)
    within = [level for level in levels if OPERATIONS[operator](float(level), limit)]
    if not within:
        raise ScriptError(f"none of its levels, {', '.join(levels)}, lies within this limit.", right)
    return one_of(scope.draft.name_of(variable), within)


def _code(value: object) -> str:
    text = f"{value:.12g}" if isinstance(value, float) else str(value)
    return " ".join(text.casefold().split()).removesuffix(".0")
