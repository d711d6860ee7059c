"""Signs that a contract is crafted to single a person out, or is one of a series whose noise could be averaged.

Such a contract waits for the steward. The signs come from contracts alone and never from the rows, so
that waiting tells nothing about anyone. Each is a sentence for the steward.
"""

import math
from collections.abc import Iterator, Mapping, Sequence

from biobank_agent.cohorts.predicates import Predicate, comparisons
from biobank_agent.cohorts.units import Conversion, conversions_to
from biobank_agent.core.digests import digest
from biobank_agent.study.model.contract import Definitions
from biobank_agent.study.model.expressions import (
    IfElse,
    Level,
    Operand,
    Operation,
    as_product,
    as_sum,
    is_date,
    parts_of,
)
from biobank_agent.study.model.fields import Adapter, Computed, Field, FromRecords, Product, Sum, is_usual_missing_code
from biobank_agent.study.model.participation import fields_in

MOST_DIGITS = 3
MOST_GROUPS = 60
MOST_MEMBERS = 50
_TOLERANCE = 0.02  # a month may be 30 days or 30.44
_PLAIN_PRODUCTS = ([1, 1], [-1, 1], [-2, 1])
"""The powers of a product, a ratio, and a body mass index."""
_TIME_BETWEEN = "\0"
"""Opens a name that stands in for the time between two dates. No field's name has it."""


def signs_of_crafting(contract: Definitions, trusted_sources: Sequence[str]) -> list[str]:
    signs = [*_arithmetic(contract), *_precise_limits(contract), *_odd_adapters(contract)]
    counted = {name: it for name, it in contract.analyses.items() if not it.spends(trusted_sources)}
    if not counted:
        signs = []  # differential privacy holds for any contract
    groups = max([len(contract.cohorts), *(it.group_count(contract) for it in counted.values())])
    if counted and groups > MOST_GROUPS:
        signs.append(f"It has {groups} groups. With more than {MOST_GROUPS}, their noise could be averaged away.")
    for name, analysis in contract.analyses.items():
        if analysis.runs_untrusted_code(trusted_sources):
            signs.append(
                f"'{name}' runs agent-written code that is not trusted here. Whether it ends could tell on a person."
            )
    for name, analysis in counted.items():
        for field in fields_in([item for part in analysis.parts(contract) for item in part]):
            if (members := len(contract.fields[field].members)) > MOST_MEMBERS:
                signs.append(
                    f"'{name}' scans {members:,} variants or genes. Someone who holds a person's own values of them "
                    "can learn from the results whether that person took part, and their trait."
                )
    return list(dict.fromkeys(signs))


def _arithmetic(contract: Definitions) -> Iterator[str]:
    for name, field in contract.fields.items():
        if isinstance(field.derive, Product | Sum | Computed | FromRecords) and not _is_plain(contract, field.derive):
            yield f"{contract.label(name)} is worked out by an unusual formula, which could pick out one person."


def _is_plain(contract: Definitions, formula: Product | Sum | Computed | FromRecords) -> bool:
    if isinstance(formula, Computed | FromRecords):
        return all(_is_plain_operand(contract, operand) for operand in formula.operands())
    if any(_is_worked_out(contract, name) for name in formula.inputs()):
        return False
    return _is_plain_formula(contract, formula)


def _is_plain_operand(contract: Definitions, operand: Operand) -> bool:
    if is_date(operand, contract.fields):
        return _is_plain_date(contract, operand)
    return _is_plain_expression(contract, _spelled_out(contract, operand))


def _is_plain_date(contract: Definitions, operand: Operand) -> bool:
    """One that is recorded or stated, moved by a stated or recorded number of days, or chosen among such."""
    match operand:
        case Operation(of=parts):
            return all(_is_plain_date(contract, each) for each in parts) and (
                is_date(operand, contract.fields) or _is_time_between(contract, operand)
            )
        case IfElse(then=then, otherwise=otherwise):
            return _is_plain_date(contract, then) and _is_plain_date(contract, otherwise)
        case str():
            return contract.fields[operand].is_date or not _is_worked_out(contract, operand)
    return True


def _is_time_between(contract: Definitions, operand: Operand) -> bool:
    """The days between two dates, an age at one, or its year. It is as ordinary as a recorded number."""
    if not isinstance(operand, Operation) or operand.operation not in ("-", "age", "year"):
        return False
    return all(is_date(each, contract.fields) and _is_plain_date(contract, each) for each in operand.of)


def _is_worked_out(contract: Definitions, name: str) -> bool:
    derive = _field(contract, name).derive
    if isinstance(derive, Computed):
        return not _is_time_between(contract, derive.value)
    return isinstance(derive, Product | Sum)


def _spelled_out(contract: Definitions, operand: Operand, depth: int = 1) -> Operand:
    """With the expressions of computed fields in place of their names, so that steps hide nothing."""
    match operand:
        case Operation() if _is_time_between(contract, operand):
            return _TIME_BETWEEN + digest(operand)
        case Operation(operation=operation, of=operands):
            return Operation(operation=operation, of=[_spelled_out(contract, each, depth) for each in operands])
        case IfElse(when=when, then=then, otherwise=otherwise):
            choices = [_spelled_out(contract, each, depth) for each in (then, otherwise)]
            return IfElse(when=when, then=choices[0], otherwise=choices[1])
        case str():
            derive = contract.fields[operand].derive
            if isinstance(derive, Computed) and depth:
                return _spelled_out(contract, derive.value, depth - 1)
    return operand


def _is_plain_expression(contract: Definitions, operand: Operand) -> bool:
    """A plain sum or product; a function or a power of one; or a choice between variables and round numbers."""
    match operand:
        case None | Level():
            return True
        case float():
            return _has_few_digits(operand)
        case IfElse(then=then, otherwise=otherwise):
            return all(_is_a_choice(it) and _is_plain_expression(contract, it) for it in (then, otherwise))
        case Operation(operation="pmin" | "pmax", of=operands):
            return all(_is_plain_expression(contract, each) for each in operands)
        case Operation(operation=operation, of=[only]) if operation not in ("-", "exp"):
            return _is_plain_expression(contract, only)
        case Operation(operation="^", of=[base, 2 | 3]):
            return _is_plain_expression(contract, base)
    names = [part for part in parts_of(operand) if isinstance(part, str)]
    if any(_is_worked_out(contract, name) or _field(contract, name).is_date for name in names):
        return False
    if (weighted := as_sum(operand)) and weighted.weights:
        return _is_plain_formula(contract, Sum(weights=weighted.weights, offset=weighted.offset))
    if (product := as_product(operand)) and product.powers:
        return _is_plain_formula(contract, Product(powers=product.powers, multiplier=product.multiplier))
    return False


def _is_a_choice(operand: Operand) -> bool:
    """As opposed to arithmetic."""
    if isinstance(operand, Operation):
        return operand.operation in ("pmin", "pmax") and all(map(_is_a_choice, operand.of))
    return True


def _field(contract: Definitions, name: str) -> Field:
    return Field(type="number") if name.startswith(_TIME_BETWEEN) else contract.fields[name]


def _is_plain_formula(contract: Definitions, formula: Product | Sum) -> bool:
    inputs = [_field(contract, name) for name in formula.inputs()]
    if isinstance(formula, Product):
        powers = sorted(formula.powers.values())
        is_rescaling = len(powers) == 1 and _has_few_digits(powers[0]) and _has_few_digits(formula.multiplier)
        return is_rescaling or powers in _PLAIN_PRODUCTS
    if not _has_few_digits(formula.offset):
        return False
    if len(inputs) == 1:
        [weight] = formula.weights.values()
        return (
            _has_few_digits(weight) or _has_few_digits(1 / weight) or _converts(Field(type="number"), None, weight, 0)
        )
    weights = zip(formula.weights.values(), inputs, strict=True)
    return all(abs(weight) == 1 or _converts(field, None, 1 / weight if weight else 0, 0) for weight, field in weights)


def _precise_limits(contract: Definitions) -> Iterator[str]:
    conditions: list[Predicate] = list(contract.cohorts.values())
    limits: list[tuple[str, float]] = []
    for field in contract.fields.values():
        conditions += field.derive.conditions() if field.derive else []
    for analysis in contract.analyses.values():
        limits += analysis.limits()
        conditions += [item for part in analysis.parts(contract) for item in part if not isinstance(item, str)]
    for test in (test for condition in conditions for test in comparisons(condition)):
        for value in test.values:
            is_code = test.op in ("eq", "ne", "in") and not isinstance(value, str) and value.is_integer()
            if not isinstance(value, str) and not is_code:
                limits.append((test.field, value))

    for name, value in dict(it for it in limits if not _is_round(contract.fields[it[0]], *it)).items():
        yield f"{contract.label(name)} is cut at {value:.12g}. A limit this precise could pick out one person."


def _is_round(field: Field, name: str, value: float) -> bool:
    is_year = float(value).is_integer() and 1900 <= value <= 2100
    is_years_in_days = any(abs(value - year / 2 * round(value / (year / 2))) < 0.8 for year in (365, 365.25))
    if (
        field.is_date
        or _has_few_digits(value)
        or is_year
        or (is_years_in_days and value > 100 and (8 * value).is_integer())
    ):
        return True
    changes = conversions_to(field.unit, name) if field.unit else []
    return any(_has_few_digits(change.inverse().apply(value)) for change in changes)


def _has_few_digits(value: float) -> bool:
    return math.isclose(value, float(f"{value:.{MOST_DIGITS}g}"), rel_tol=1e-9)


def _odd_adapters(contract: Definitions) -> Iterator[str]:
    judged: dict[tuple[str, float, float], bool] = {}
    for site, adapters in contract.adapters.items():
        for name, adapter in adapters.items():
            field, change = contract.fields[name], (name, adapter.multiplier, adapter.offset)
            if change not in judged:
                judged[change] = _converts(field, name, adapter.multiplier, adapter.offset)
            if not judged[change]:
                yield f"At {site}, {contract.label(name)} is multiplied or shifted by what is no change of unit."
            if adapter.panel and _reads_a_column_twice(field.members, adapter.panel):
                yield f"At {site}, members of {contract.label(name)} read one column, so its noise could be averaged."
            if field.type != "category" and not all(map(is_usual_missing_code, _missing_codes(adapter))):
                yield f"At {site}, an ordinary value of {contract.label(name)} is called missing, to drop someone."


def _reads_a_column_twice(members: Sequence[str], renamed: Mapping[str, str]) -> bool:
    columns = {" ".join(renamed.get(member, member).casefold().split()) for member in members}
    return len(columns) < len(members)


def _missing_codes(adapter: Adapter) -> list[str | float]:
    return [*adapter.missing, *(adapter.values or {})]


def _converts(field: Field, name: str | None, multiplier: float, offset: float) -> bool:
    if not offset and (abs(multiplier) == 1):
        return True
    changes = conversions_to(field.unit, name) if field.unit else []
    if not changes:  # the unit is not known, so any change of scale or of a unit of time may be one
        changes = [Conversion(10.0**power) for power in range(-6, 7)]
        changes += [change for unit in ("day", "week", "month", "year") for change in conversions_to(unit)]
    return any(
        math.isclose(abs(multiplier), it.multiplier, rel_tol=_TOLERANCE)
        and math.isclose(offset, it.offset, rel_tol=_TOLERANCE)
        for it in changes
    )
