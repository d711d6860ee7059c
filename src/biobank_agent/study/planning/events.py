"""Which value of a variable is the event. A logical, a yes or no, and 0 or 1 say so. Otherwise it is asked."""

from __future__ import annotations

from typing import TYPE_CHECKING

from biobank_agent.cohorts.predicates import Comparison, Predicate
from biobank_agent.cohorts.vocabulary import level_of
from biobank_agent.study.language.nodes import Node, ScriptError
from biobank_agent.study.language.printing import printed
from biobank_agent.study.planning.comparing import level_called

if TYPE_CHECKING:
    from biobank_agent.study.planning.expressions import Expressions

_MOST_CHOICES = 12


def event_of(scope: Expressions, node: Node, as_in_glm: bool) -> Predicate:
    variable = scope.variable(node)
    if truth := scope.truth(variable):
        return truth
    name, levels = scope.draft.name_of(variable), variable.field.levels
    if as_in_glm and len(levels) == 2:
        return Comparison(field=name, op="eq", value=levels[1])
    if as_in_glm and len(levels) > 2:
        scope.findings.assume(f"As in R, every level of {variable.label} but {levels[0]} counts as a case.")
        return Comparison(field=name, op="ne", value=levels[0])
    if variable.as_number and scope.few_values(variable.as_number) == [0, 1]:
        one = level_called(scope, variable, 1.0)
        if one and not level_of(one, ["alive"]) and not level_of(one, ["no event"]):
            return Comparison(field=name, op="eq", value=one)

    numbers = [] if levels else scope.few_values(variable)
    if numbers == [1]:
        numbers = [1.0, 2.0]  # the other value is too rare for a profile
    choices: dict[str, float | str] = {f"{number:g}": number for number in numbers} | {it: it for it in levels}
    if not 2 <= len(choices) <= _MOST_CHOICES:
        raise ScriptError(f"an event is a condition or is 0 and 1. Write one, as in {printed(node)} > 0.", node)
    text = f"Which value of {variable.label} is the event?"
    answer = scope.findings.ask(f"event.{name}", text, {choice: choice for choice in choices})
    return Comparison(field=name, op="eq", value=choices[answer or list(choices)[-1]])
