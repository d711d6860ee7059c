"""Where a contract needs a number for a result beyond a limit of measurement, such as "<5".

A comparison needs none, since the limit either settles it or leaves it unknown. Any other use does, and the
adapter's `limits` says which.
"""

from biobank_agent.cohorts.predicates import NumberComparison, comparisons
from biobank_agent.study.model.contract import Definitions, Inputs
from biobank_agent.study.model.dated_records import VALUE_TAKES
from biobank_agent.study.model.expressions import parts_of
from biobank_agent.study.model.fields import Cases, Computed, Cut, Field, FirstEvent, FromRecords, StandIn

STAND_INS: dict[StandIn, str] = {
    "at_limit": "taken at the limit",
    "half": "taken as half of a lower limit, and at an upper one",
    "root_2": "taken as a lower limit divided by √2, and at an upper one",
    "missing": "left out",
}


def question_id(field: str) -> str:
    return f"limits.{field}"


def needs_a_stand_in(column: str, field: str) -> str:
    return (
        f"Some values of '{column}' are only known to be beyond a limit, and the study needs a number for them. "
        f"Choose one of {', '.join(STAND_INS)}: as the adapter's 'limits', or as the answer to {question_id(field)}."
    )


def read_through(contract: Definitions, name: str) -> str:
    """The field whose adapter reads this one's values: for a first or last result, its field of records."""
    derive = contract.fields[name].derive
    return derive.records if isinstance(derive, FromRecords) and derive.take in VALUE_TAKES else name


def used_as_numbers(contract: Definitions) -> set[str]:
    inputs = [item for analysis in contract.analyses.values() for part in analysis.parts(contract) for item in part]
    return numbers_in(contract, inputs, list(contract.fields))


def numbers_in(contract: Definitions, inputs: Inputs, derived: list[str]) -> set[str]:
    """The fields whose numbers these inputs of an analysis need, or the derivations of the `derived` fields do."""
    names: list[str] = []
    for item in inputs:
        if isinstance(item, str):
            names.append(item)
        else:
            names += [test.field for test in comparisons(item) if isinstance(test, NumberComparison)]
    for name in derived:
        names += _computed_with(contract.fields[name])
    return {read_through(contract, name) for name in names if contract.fields[name].type == "number"}


def left_without_numbers(contract: Definitions) -> set[str]:
    """The fields in which a person may have a recorded value, and yet no number."""
    by_site = contract.adapters.values()
    left = {name for adapters in by_site for name, adapter in adapters.items() if adapter.limits == "missing"}
    return {name for name in contract.fields if read_through(contract, name) in left}


def _computed_with(field: Field) -> list[str]:
    match field.derive:
        case None | Cut() | Cases():
            return []
        case Computed(value=operand):
            return [part for part in parts_of(operand) if isinstance(part, str)]
        case FirstEvent(of=parts):
            return [part.time for part in parts]
    return field.derive.inputs()
