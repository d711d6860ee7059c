"""A contract's fields and predicates, written back as R expressions."""

import math
from collections.abc import Mapping
from itertools import pairwise

from biobank_agent.cohorts.dates import date_of
from biobank_agent.cohorts.predicates import All, AnyOf, Comparison, Not, Predicate
from biobank_agent.study.language.cohort_names import condition_of, is_logical, is_true_or_false
from biobank_agent.study.language.formulas import as_term
from biobank_agent.study.language.nodes import (
    LONGEST_CHAIN,
    NA,
    SITE,
    Binary,
    Call,
    Logical,
    Name,
    Node,
    Text,
    Unary,
    call,
    constant,
    joined,
)
from biobank_agent.study.language.printing import printed
from biobank_agent.study.model.dated_records import KINDS, Records
from biobank_agent.study.model.expressions import Day, IfElse, Level, Operand, Operation
from biobank_agent.study.model.fields import Cases, Computed, Cut, Field, FirstEvent, FromRecords, OwnSite, Recode

SIGNS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_MOST_ALTERNATIVES = 3


class FieldWriter:
    def __init__(self, fields: Mapping[str, Field]) -> None:
        self.fields = fields
        self.shown_as: dict[str, Node] = {}
        """The fields that a script does not call by their own names."""

    def field(self, name: str) -> Node:
        return self.shown_as.get(name) or Name(name)

    def note_if_nameless(self, name: str, definition: Node) -> bool:
        """A field that is called by its own definition, such as log(age), is written out wherever it is used."""
        if name != printed(as_term(definition)):
            return False
        self.shown_as[name] = definition
        return True

    def condition(self, predicate: Predicate, selects: bool = False) -> Node:
        """Where it only `selects` people, false and unknown come to the same, and R's own %in% will do."""
        match predicate:
            case All(all=[]):
                return Logical(True)
            case All(all=parts) | AnyOf(any=parts):
                operator = "&" if isinstance(predicate, All) else "|"
                return _chained(operator, [self.condition(part, selects) for part in parts])
            case Not(negated=part):
                return Unary("!", self.condition(part))
        variable = self.field(predicate.field)
        if predicate.op == "missing":
            return call("is.na", variable)
        if is_true_or_false(self.fields[predicate.field]) and predicate.op == "eq":
            return variable if predicate.value == "TRUE" else Unary("!", variable)
        if self.fields[predicate.field].is_date:
            sign = SIGNS.get(predicate.op, "==")
            days = (self._operand(Day(date=date_of(float(day)))) for day in predicate.values)
            return _chained("|", [Binary(sign, variable, day) for day in days])
        if predicate.op != "in":
            return Binary(SIGNS[predicate.op], variable, constant(predicate.value))
        among = Binary("%in%", variable, constant(predicate.values))
        if selects:
            return among
        if len(predicate.values) > _MOST_ALTERNATIVES:
            return call("ifelse", call("is.na", variable), NA, among)
        tests = (Comparison(field=predicate.field, op="eq", value=value) for value in predicate.values)
        return joined("|", map(self.condition, tests))

    def definition(self, field: Field) -> Node | None:
        """None if a script cannot say how it is derived."""
        if field.records:
            return _records(field.records, field.unit)
        match field.derive:
            case OwnSite():
                return SITE
            case FromRecords(take=take, at=at) if at is not None:
                return call(take, self._operand(at))
            case FromRecords(records=records, take=take, start=start, end=end):
                window = {name: self._operand(it) for name, it in (("from", start), ("to", end)) if it is not None}
                return call(take, self.field(records), **window)
            case Cut():
                return self._cut(field.derive, field.levels)
            case Recode():
                return self._recode(field.derive, field.levels)
            case Computed(value=operand):
                return _with_levels(self._operand(operand), field.levels)
            case Cases(when=when):
                condition = condition_of(field)
                if condition and is_logical(field):
                    return self.condition(condition)
                if condition:
                    choice = call("ifelse", self.condition(condition), *map(Text, reversed(field.levels)))
                    return _with_levels(choice, field.levels)
                cases = (Binary("~", self.condition(when[level]), Text(level)) for level in field.levels)
                return call("factor", call("case_when", *cases), levels=constant(field.levels))
            case FirstEvent(of=parts):
                endpoints = (call("Surv", self.field(part.time), self.condition(part.event)) for part in parts)
                return call("first_event", *endpoints)
        return None

    def _operand(self, operand: Operand) -> Node:
        match operand:
            case str():
                return self.field(operand)
            case Level(level=level):
                return Text(level)
            case IfElse(when=when, then=then, otherwise=otherwise):
                return call("ifelse", self.condition(when), self._operand(then), self._operand(otherwise))
            case Day(date=date):
                return call("as.Date", Text(date.isoformat()))
            case Operation(operation="age", of=[born, date]):
                return call("age_at", self._operand(date), born=self._operand(born))
            case Operation(operation="pmin" | "pmax" as function, of=operands):
                first, second = map(self._operand, operands)
                options = (("na.rm", Logical(True)),) if operand.skip_missing else ()
                is_a_chain = isinstance(first, Call) and (first.function, first.named) == (function, options)
                earlier = first.positional if isinstance(first, Call) and is_a_chain else (first,)
                return Call(function, (*earlier, second), options)
            case Operation(operation=operation, of=operands):
                nodes = list(map(self._operand, operands))
                return call(operation, *nodes) if operation[0].isalpha() else Binary(operation, *nodes)
        return constant(operand)

    def _cut(self, cut: Cut, levels: list[str]) -> Node:
        lowest = -math.inf if cut.lowest is None else cut.lowest
        highest = math.inf if cut.highest is None else cut.highest
        breaks = [lowest, *cut.edges, highest]
        options = {
            "labels": None if levels == interval_labels(breaks, cut.right, cut.closed) else constant(levels),
            "right": None if cut.right else Logical(False),
            "include.lowest": Logical(True) if cut.closed else None,
        }
        return call("cut", self.field(cut.field), constant(breaks), **options)

    def _recode(self, recode: Recode, levels: list[str]) -> Node | None:
        source, old_levels = self.field(recode.field), self.fields[recode.field].levels
        is_renamed = list(recode.values) != list(recode.values.values())
        if not recode.only:
            in_order = list(old_levels or sorted(recode.values, key=float))
            if is_renamed or levels != sorted(in_order, key=lambda level: level != levels[0]):
                return None
            return call("relevel", call("factor", source), ref=Text(levels[0]))
        old = sorted(recode.values, key=lambda value: levels.index(recode.values[value]))
        labels = constant([recode.values[value] for value in old]) if is_renamed else None
        return call("factor", source, levels=constant(old if old_levels else list(map(float, old))), labels=labels)


def _records(records: Records, unit: str | None) -> Node:
    included: list[Node] = []
    excluded: list[Node] = []
    for first, *others in records.by_title().values():
        if first.codelist:
            included.append(call("codelist", Text(first.codelist)))
            continue
        for code in (first, *others):
            written = call("exactly", constant(code.code)) if code.exact else constant(code.code)
            (excluded if code.excluded else included).append(written)
    options = {"except": call("c", *excluded) if excluded else None, "unit": Text(unit) if unit else None}
    if records.source in KINDS:
        return call(records.source, *included, **options)
    return call("records", Text(records.source), *included, **options)


def interval_labels(breaks: list[float], right: bool, closed: bool) -> list[str]:
    """As R's cut() writes them: to three digits, or as many more as tell the breaks apart."""
    for digits in range(3, 18):
        ends = [f"{value:.{digits}g}".replace("inf", "Inf") for value in breaks]
        if len(set(ends)) == len(ends):
            break
    labels = []
    for at, (low, high) in enumerate(pairwise(ends)):
        opening = "[" if not right or (closed and at == 0) else "("
        closing = "]" if right or (closed and at == len(ends) - 2) else ")"
        labels.append(f"{opening}{low},{high}{closing}")
    return labels


def _chained(operator: str, nodes: list[Node]) -> Node:
    """A very long chain is bracketed, so that it is no deeper than a script may be."""
    while len(nodes) > LONGEST_CHAIN:
        nodes = [joined(operator, nodes[at : at + LONGEST_CHAIN]) for at in range(0, len(nodes), LONGEST_CHAIN)]
    return joined(operator, nodes)


def _with_levels(node: Node, levels: list[str]) -> Node:
    return node if levels == sorted(levels) else call("factor", node, levels=constant(levels))
