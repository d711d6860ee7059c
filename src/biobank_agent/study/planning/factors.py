"""The factors that a script makes: factor(), relevel(), cut(), case_when() and ifelse() with text."""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from biobank_agent.cohorts.predicates import negate
from biobank_agent.core.documents import explain
from biobank_agent.study.language import binding
from biobank_agent.study.language.cohort_names import condition_of, is_logical
from biobank_agent.study.language.field_writer import interval_labels
from biobank_agent.study.language.formulas import sides
from biobank_agent.study.language.nodes import Call, Node, ScriptError
from biobank_agent.study.language.understood import AS_RECORDED
from biobank_agent.study.model.expressions import IfElse, Level, Operand, Operation, levels_of, operate, results_of
from biobank_agent.study.model.fields import Cases, Computed, Cut, Field, Recode
from biobank_agent.study.planning.columns.variables import Variable
from biobank_agent.study.planning.comparing import level_called, no_such_level

if TYPE_CHECKING:
    from biobank_agent.study.planning.expressions import Expressions

_CHOSEN = "group"
"""The name of a factor that conditions choose, until the script gives it another."""
_FEW = 50


def few_values(scope: Expressions, operand: Operand) -> list[float]:
    """All that an expression can come to, if they are few and known."""
    match operand:
        case float():
            return [operand]
        case str():
            return scope.few_values(scope.draft.variable_of[operand])
        case IfElse():
            each = [few_values(scope, result) for result in results_of(operand) if result is not None]
            values = {value for some in each for value in some} if all(each) else set()
        case Operation(operation=operation, of=operands):
            crossed = product(*(few_values(scope, it) for it in operands))
            values = {float(f"{operate(operation, numbers):.13g}") for numbers in crossed}
        case _:
            return []
    return sorted(filter(math.isfinite, values)) if len(values) <= _FEW else []


def as_factor(scope: Expressions, variable: Variable, node: Node) -> Variable:
    if variable.field.levels:
        return variable
    numbers = scope.few_values(variable)
    if numbers == [0]:
        numbers = [0.0, 1.0]  # a 1 may be too rare for each site's profile, and still common enough in all
    values = [_as_level(value) for value in numbers]
    if not values:
        raise ScriptError(
            f"{variable.name or 'this'} may have many values. Group it with cut(), or give factor() its levels.",
            node,
        )
    return _recoded(scope, variable, dict(zip(values, values, strict=True)), False, node)


def factor(scope: Expressions, node: Call) -> Variable:
    given = binding.bind(node, ["x", "levels", "labels"], required=1)
    variable = scope.variable(given["x"])
    if "levels" not in given and "labels" not in given:
        return as_factor(scope, variable, node)
    if "levels" not in given:
        raise ScriptError("give the levels too, since a value that few people have is not listed.", given["labels"])

    old = []
    for value in binding.vector(given["levels"]):
        level = level_called(scope, variable, value) if variable.field.levels else _as_level(value)
        if level is None and variable.field.levels:
            raise no_such_level(variable, value, given["levels"])
        if level is None or not (variable.field.levels or isinstance(value, float)) or level in old:
            raise ScriptError("the levels of a number are numbers, and no level is listed twice.", given["levels"])
        old.append(level)
    new = list(map(_as_level, binding.vector(given["labels"]))) if "labels" in given else old
    if len(new) != len(old) or not old:
        raise ScriptError("give one label for each level.", node)
    if new == old and (reordered := _reordered(variable, old)):
        return reordered
    return _recoded(scope, variable, dict(zip(old, new, strict=True)), True, node)


def relevel(scope: Expressions, node: Call) -> Variable:
    given = binding.bind(node, ["x", "ref"], required=2)
    variable = as_factor(scope, scope.variable(given["x"]), given["x"])
    levels, wanted = variable.field.levels, binding.literal(given["ref"])
    if isinstance(wanted, float) and wanted in range(1, len(levels) + 1):
        reference: str | None = levels[int(wanted) - 1]  # as in R, a number is a position
    else:
        reference = level_called(scope, variable, wanted) if isinstance(wanted, str) else None
    if reference is None:
        raise no_such_level(variable, wanted, given["ref"])
    if reference == levels[0]:
        return variable
    order = sorted(levels, key=lambda level: level != reference)
    return _reordered(variable, order) or _recoded(scope, variable, dict(zip(order, order, strict=True)), False, node)


def cut(scope: Expressions, node: Call) -> Variable:
    given = binding.bind(node, ["x", "breaks", "labels", "include.lowest", "right"], required=2)
    breaks = sorted(binding.numbers(given["breaks"]))
    if len(set(breaks)) < max(3, len(breaks)):
        raise ScriptError("cut() needs three or more different breaks, as in c(-Inf, 50, Inf).", given["breaks"])
    right, closed = binding.flag(given.get("right"), True), binding.flag(given.get("include.lowest"), False)
    labels = interval_labels(breaks, right, closed)
    if "labels" in given:
        labels = list(map(_as_level, binding.vector(given["labels"])))
        if len(labels) != len(breaks) - 1:
            raise ScriptError(f"give one label for each of the {len(breaks) - 1} intervals.", given["labels"])
    lowest, *edges, highest = (None if math.isinf(edge) else edge for edge in breaks)
    source = scope.field(given["x"], "number")
    derive = Cut.model_validate(
        {"field": source, "edges": edges, "right": right, "lowest": lowest, "highest": highest, "closed": closed}
    )
    name = f"{source}_group" if source.isidentifier() else _CHOSEN
    return Variable(name, _category(node, labels, derive, scope.draft.contract.label(source, with_unit=True)))


def case_when(scope: Expressions, node: Call) -> Variable:
    when = {}
    for case in node.positional:
        condition, level = sides(case) or (None, case)
        if condition is None or binding.text(level) in when:
            raise ScriptError('write each case as condition ~ "level", and each level once.', case)
        when[binding.text(level)] = scope.condition(condition)
    if node.named or not when:
        raise ScriptError('case_when() takes only cases. For everyone else, end with TRUE ~ "level".', node)
    return Variable(_CHOSEN, _category(node, list(when), Cases(when=when)))


def from_choice(choice: IfElse, node: Node) -> Variable:
    levels, then, otherwise = sorted(levels_of(choice)), choice.then, choice.otherwise
    if isinstance(then, Level) and isinstance(otherwise, Level) and then != otherwise:
        when = {otherwise.level: negate(choice.when), then.level: choice.when}
        return Variable(_CHOSEN, _category(node, levels, Cases(when=when)))
    return Variable(_CHOSEN, _category(node, levels, Computed(value=choice)))


def as_choice(variable: Variable) -> IfElse | None:
    """What `from_choice` made it from."""
    field = variable.field
    if variable.name != _CHOSEN or variable.identity or is_logical(field):
        return None
    if condition := condition_of(field):
        return IfElse(when=condition, then=Level(level=field.levels[1]), otherwise=Level(level=field.levels[0]))
    is_choice = isinstance(field.derive, Computed) and isinstance(field.derive.value, IfElse)
    return field.derive.value if is_choice else None  # type: ignore[union-attr, return-value]


def _reordered(variable: Variable, levels: list[str]) -> Variable | None:
    """The same factor with its levels in another order, if it needs no further field."""
    field = variable.field
    if variable.identity or sorted(levels) != sorted(field.levels):
        return None
    if levels != field.levels and not (isinstance(field.derive, Recode) or as_choice(variable)):
        return None
    return replace(variable, field=field.model_copy(update={"levels": levels}))


def _recoded(scope: Expressions, source: Variable, values: dict[str, str], only: bool, node: Node) -> Variable:
    """It takes its source's name, unless the script also uses that in another way."""
    draft, name = scope.draft, source.name
    if name in scope.only_as_factors and not draft.has(source) and name not in scope.defined:
        draft.kept_names[name] = None
    derive = Recode(field=draft.name_of(source), values=values, only=only)
    label = source.field.label
    if derive.field != name + AS_RECORDED:
        label = draft.contract.label(derive.field)
        name = f"{name}_factor" if name else _CHOSEN
    return Variable(name, _category(node, list(dict.fromkeys(values.values())), derive, label))


def _category(node: Node, levels: list[str], derive: Any, label: str | None = None) -> Field:
    try:
        return Field(type="category", label=label, levels=levels, derive=derive)
    except ValidationError as error:
        raise ScriptError(explain(error), node) from None


def _as_level(value: object) -> str:
    return f"{value:.15g}" if isinstance(value, float) else str(value)
