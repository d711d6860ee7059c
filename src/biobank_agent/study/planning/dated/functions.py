"""What a script's functions of dates and of records mean: drugs(), has(), first_date(), age_at() and their kin."""

from __future__ import annotations

import datetime
import re
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from biobank_agent.cohorts.dates import DATE
from biobank_agent.core.documents import explain
from biobank_agent.study.language import binding
from biobank_agent.study.language.nodes import Binary, Call, Node, ScriptError
from biobank_agent.study.model.dated_records import (
    CHANGE,
    DATE_TAKES,
    KEEP,
    KINDS,
    PERIODS,
    VALUE_TAKES,
    Code,
    Records,
    name_question_id,
)
from biobank_agent.study.model.expressions import Day, Operand, Operation, is_date
from biobank_agent.study.model.fields import LOGICAL_LEVELS, Adapter, Computed, Field, FromRecords
from biobank_agent.study.planning.columns.variables import Variable
from biobank_agent.study.planning.dated.births import birth_date
from biobank_agent.study.planning.findings import Lacking

if TYPE_CHECKING:
    from biobank_agent.study.planning.expressions import Expressions

_DAYS_IN = {"days": 1.0, "weeks": 7.0}


def records_of(scope: Expressions, node: Call) -> Variable:
    """diagnoses("E11", 201826, codelist("diabetes.csv"), except = "E11.9")"""
    options, arguments, source = dict(node.named), list(node.positional), node.function
    if unknown := options.keys() - {"except", "unit"}:
        raise ScriptError(f"{source}() takes codes, and the arguments except and unit.", options[min(unknown)])
    if source == "records":
        if not arguments:
            raise ScriptError('records() needs the name of a table, as in records("visits").', node)
        source = binding.text(arguments.pop(0))
    try:
        codes = [code for argument in arguments for code in _codes(scope, argument)]
        if "except" in options:
            excluded = list(_codes(scope, options["except"]))
            if any(code.excluded for code in excluded):
                raise ScriptError("a list that has exclusions of its own cannot be excluded.", options["except"])
            codes += [_as_excluded(code) for code in excluded]
        records = Records(source=source, codes=list(dict.fromkeys(codes)))
    except ValidationError as error:
        raise ScriptError(explain(error), node) from None
    return _held(scope, records, binding.text(options["unit"]) if "unit" in options else None)


def _as_excluded(code: Code) -> Code:
    """A list that is excluded is another list."""
    return code.model_copy(update={"excluded": True, "codelist": code.codelist and f"not {code.codelist}"})


def _codes(scope: Expressions, node: Node) -> Iterator[Code]:
    if isinstance(node, Call) and node.function == "c" and not node.named:
        for part in node.positional:
            yield from _codes(scope, part)
    elif isinstance(node, Call) and node.function == "exactly" and not node.named:
        for part in node.positional:
            yield from (code.model_copy(update={"exact": True}) for code in _codes(scope, part))
    elif isinstance(node, Call) and node.function == "codelist":
        name = binding.text(binding.bind(node, ["file"], required=1)["file"])
        if name not in scope.codelists:
            raise ScriptError("only a script that is itself a file can name a file of codes. Use --file.", node)
        yield from (code.model_copy(update={"codelist": name}) for code in scope.codelists[name])
    else:
        value = binding.literal(node)
        if isinstance(value, str) and value.strip():
            meant = scope.findings.answers.get(name_question_id(value), KEEP)
            yield Code(code=value.strip() if meant in (KEEP, CHANGE) else meant)
        elif isinstance(value, float) and value.is_integer() and 0 <= value < 2**53:
            yield Code(code=int(value))
        else:
            raise ScriptError('a code is text, such as "E11", or the whole number of an OMOP concept.', node)


def _held(scope: Expressions, records: Records, unit: str | None = None) -> Variable:
    adapters = {}
    for site, profile in scope.variables.profiles.items():
        names = {name.casefold() for table in profile.tables for name in (table.kind, table.name) if name}
        if records.source.casefold() in names:
            adapters[site] = Adapter(records=True)
    if not adapters:
        raise Lacking(records.source.replace("_", " ").capitalize(), "No site has a table of them.")
    return Variable("", Field(type="records", records=records, unit=unit), adapters=adapters)


def from_records(scope: Expressions, node: Call) -> Variable:
    given = binding.bind(node, ["x", "from", "to"], required=1)
    records = scope.value(given["x"])
    if not (isinstance(records, Variable) and records.field.records) or records.field.records.source == PERIODS:
        raise ScriptError(f'{node.function}() takes records, as in {node.function}(diagnoses("E11")).', given["x"])
    start, end = (scope.date(given[name]) if name in given else None for name in ("from", "to"))
    take: Any = node.function
    derive = FromRecords(records=scope.draft.name_of(records), take=take, start=start, end=end)
    if take == "has":
        return Variable("", Field(type="category", levels=LOGICAL_LEVELS, derive=derive))
    unit = DATE if take in DATE_TAKES else records.field.unit if take in VALUE_TAKES else None
    return Variable("", Field(type="number", unit=unit, derive=derive))


def observed(scope: Expressions, node: Call) -> Variable:
    at = scope.date(binding.bind(node, ["date"], required=1)["date"])
    take: Any = node.function
    periods = scope.draft.name_of(_held(scope, Records(source=PERIODS)))
    return Variable("", Field(type="number", unit=DATE, derive=FromRecords(records=periods, take=take, at=at)))


def as_date(scope: Expressions, node: Call) -> Variable:
    argument = binding.bind(node, ["x"], required=1)["x"]
    value = scope.value(argument)
    return _computed(day_written(value, argument) if isinstance(value, str) else scope.date(argument), DATE)


def day_written(text: str, node: Node) -> Day:
    try:
        if parts := re.fullmatch(r"(\d{4})[-/](\d\d?)[-/](\d\d?)", text.strip()):
            return Day(date=datetime.date(*map(int, parts.groups())))
    except ValueError:
        raise ScriptError("there is no such day.", node) from None
    raise ScriptError('write a date with the year first, as in as.Date("2020-01-31").', node)


def age_at(scope: Expressions, node: Call) -> Variable:
    given = binding.bind(node, ["date", "born"], required=1)
    born = scope.date(given["born"]) if "born" in given else scope.draft.name_of(birth_date(scope.variables))
    return _computed(Operation(operation="age", of=[born, scope.date(given["date"])]), "year")


def year(scope: Expressions, node: Call) -> Variable:
    return _computed(Operation(operation="year", of=[scope.date(binding.bind(node, ["x"], required=1)["x"])]), None)


def mid_year(scope: Expressions, node: Call) -> Variable:
    operand, _ = scope.operand(binding.bind(node, ["x"], required=1)["x"])
    return _computed(Operation(operation="mid_year", of=[operand]), DATE)


def difftime(scope: Expressions, node: Call) -> Variable:
    given = binding.bind(node, ["time1", "time2"], required=2, by_name=["units"])
    unit = binding.text(given["units"]) if "units" in given else "days"
    if unit not in _DAYS_IN:
        raise ScriptError('the units are "days" or "weeks".', given["units"])
    days = Operation(operation="-", of=[scope.date(given["time1"]), scope.date(given["time2"])])
    operand = days if unit == "days" else Operation(operation="/", of=[days, _DAYS_IN[unit]])
    return _computed(operand, unit.removesuffix("s"))


def unit_with_dates(node: Node, operation: str, operands: tuple[Operand, ...], units: tuple[str | None, ...]) -> str:
    """Of arithmetic in which a date takes part."""
    others = [unit for operand, unit in zip(operands, units, strict=True) if operand is not None and unit != DATE]
    if operation in ("pmin", "pmax", "ifelse") and not others:
        return DATE
    if operation == "-" and not others:
        return "day"
    if operation == "+" or (operation == "-" and units[0] == DATE):
        if others in ([None], ["day"]):
            return DATE
        if others:
            raise ScriptError(f"only days can be added to a date, and this is in {others[0]}s. Multiply it.", node)
    sign = node.operator if isinstance(node, Binary) else f"{operation}()"
    raise ScriptError(f"{sign} cannot be used on dates in this way. Subtract another date, or take year().", node)


def counts_days(field: Field, fields: Mapping[str, Field]) -> bool:
    """Whether it is one date less another."""
    value = field.derive.value if isinstance(field.derive, Computed) else None
    return isinstance(value, Operation) and value.operation == "-" and all(is_date(it, fields) for it in value.of)


def _computed(operand: Operand, unit: str | None) -> Variable:
    return Variable("", Field(type="number", unit=unit, derive=Computed(value=operand)))


FUNCTIONS: dict[str, Callable[[Expressions, Call], Variable]] = {
    **dict.fromkeys([*KINDS, "records"], records_of),
    **dict.fromkeys(["has", "count", "first_date", "last_date", *VALUE_TAKES], from_records),
    **dict.fromkeys(["observed_from", "observed_to"], observed),
    "as.Date": as_date,
    "age_at": age_at,
    "year": year,
    "mid_year": mid_year,
    "difftime": difftime,
}
