"""Expressions and dated records in plain words."""

from __future__ import annotations

from typing import TYPE_CHECKING

from biobank_agent.cohorts.predicates import HAVING_ANY
from biobank_agent.core.text import listed
from biobank_agent.study.model.dated_records import PERIODS, Code, Records
from biobank_agent.study.model.expressions import Day, IfElse, Level, Operand, Operation, is_date
from biobank_agent.study.model.fields import FromRecords

if TYPE_CHECKING:
    from biobank_agent.study.model.contract import Definitions

_SIGNS = {"*": "×", "-": "−", "^": "to the power of"}
_FUNCTIONS = {
    "log": "natural logarithm",
    "exp": "exponential",
    "sqrt": "square root",
    "abs": "absolute value",
    "round": "nearest whole number",
    "pmin": "smaller",
    "pmax": "larger",
    "mid_year": "first of July",
}
_OF_DATES = {"pmin": "earlier", "pmax": "later"}
_SOURCES = {
    "diagnoses": "diagnoses",
    "drugs": "prescriptions",
    "procedures": "procedures",
    "labs": "results",
    "observations": "observations",
    PERIODS: "observation periods",
}
_TAKES = {
    "has": HAVING_ANY + "{}",
    "count": "the number of {}",
    "first_date": "the first date of {}",
    "last_date": "the last date of {}",
    "first_value": "the first value of {}",
    "last_value": "the last value of {}",
}


def operand_words(contract: Definitions, operand: Operand, nested: bool = False) -> str:
    match operand:
        case None:
            return "missing"
        case str():
            return contract.label(operand)
        case Level(level=level):
            return level
        case Day(date=date):
            return str(date)
        case Operation() if any(is_date(each, contract.fields) for each in operand.of):
            return _date_words(contract, operand)
        case Operation(operation=operation, of=operands) if operation[0].isalpha():
            parts = listed(operand_words(contract, each, True) for each in operands)
            return f"the {_FUNCTIONS.get(operation, operation)} of {parts}" + _if_known(operand)
        case Operation(operation=operation, of=operands):
            words = f" {_SIGNS.get(operation, operation)} ".join(operand_words(contract, it, True) for it in operands)
        case IfElse(when=when, then=then, otherwise=otherwise):
            first, second = operand_words(contract, then, True), operand_words(contract, otherwise)
            words = f"{first} if {contract.in_words(when)}, or else {second}"
        case _:
            return f"{operand:.12g}"
    return f"({words})" if nested else words


def _date_words(contract: Definitions, operation: Operation) -> str:
    if operation.operation in _OF_DATES:
        dates = [operand_words(contract, each, True) for each in _alike(operation)]
        extreme = _OF_DATES[operation.operation]
        extreme = extreme if len(dates) == 2 else extreme.removesuffix("r") + "st"
        return f"the {extreme} of {listed(dates)}" + _if_known(operation)
    first, second = [*(operand_words(contract, each, True) for each in operation.of), ""][:2]
    if operation.operation == "year":
        return f"the year of {first}"
    if operation.operation == "age":
        return f"age in completed years at {second}"
    if not is_date(operation, contract.fields):
        return f"the days from {second} to {first}"
    if not is_date(operation.of[0], contract.fields):
        first, second = second, first
    return (
        f"{second} {'day' if second == '1' else 'days'} {'after' if operation.operation == '+' else 'before'} {first}"
    )


def _alike(operation: Operation) -> list[Operand]:
    first, second = operation.of
    is_a_chain = isinstance(first, Operation) and first.model_copy(update={"of": operation.of}) == operation
    return [*_alike(first), second] if isinstance(first, Operation) and is_a_chain else [first, second]


def _if_known(operation: Operation) -> str:
    return " (of those that are known)" if operation.skip_missing else ""


def from_records_words(contract: Definitions, derive: FromRecords) -> str:
    if derive.at is not None:
        end = "start" if derive.take == "observed_from" else "end"
        return f"the {end} of the observation period that holds {operand_words(contract, derive.at, True)}"
    records = contract.fields[derive.records].records
    assert records
    words = [_TAKES[derive.take].format(records_words(records, most=3))]
    if derive.start is not None:
        words.append(f"from {operand_words(contract, derive.start, True)}")
    if derive.end is not None:
        words.append(f"up to {operand_words(contract, derive.end, True)}")
    return " ".join(words)


def records_words(records: Records, most: int = 30) -> str:
    """A code list is called by its name where it has more than `most` codes."""
    source = _SOURCES.get(records.source, f"rows of {records.source}")
    included, excluded = ([code for code in records.codes if code.excluded == it] for it in (False, True))
    words = f"{source} of {_codes_words(included, most)}" if included else source
    return f"{words}, other than {_codes_words(excluded, most)}" if excluded else words


def code_words(code: Code) -> str:
    is_named = code.name and code.name.casefold() != str(code.code).casefold()
    return f"{code.name} ({code.code})" if is_named else str(code.code)


def _codes_words(codes: list[Code], most: int) -> str:
    lists = list(dict.fromkeys(code.codelist for code in codes if code.codelist)) if len(codes) > most else []
    typed = [code_words(code) for code in codes if code.codelist not in lists]
    if len(typed) > most:
        typed[most:] = [f"{len(typed) - most} other codes"]
    return listed([*typed, *(f"the codes in {name}" for name in lists)], "or")
