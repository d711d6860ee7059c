"""Fields computed from other fields."""

from collections.abc import Mapping
from functools import reduce
from typing import assert_never

import numpy as np
from numpy.typing import NDArray

from biobank_agent.cohorts.dates import day_number
from biobank_agent.cohorts.evaluation import Categories, Column, Intervals, Mask, Numbers, evaluate, recorded
from biobank_agent.core.errors import UserError
from biobank_agent.study.model.expressions import Day, IfElse, Level, Operand, Operation, operate
from biobank_agent.study.model.fields import (
    LOGICAL_LEVELS,
    Cases,
    Computed,
    Cut,
    Field,
    FirstEvent,
    FromRecords,
    OwnSite,
    Product,
    Recode,
    Sum,
)
from biobank_agent.study.model.rows import Rows
from biobank_agent.study.site.harmonising.dated_records import DatedRecords
from biobank_agent.study.site.harmonising.stand_ins import intervals_of
from biobank_agent.study.site.readers.column import rounded


def add_derived(
    fields: Mapping[str, Field],
    columns: dict[str, Column],
    invalid: dict[str, Mask],
    size: int,
    site: str,
    limits: dict[str, Intervals],
    records: Mapping[str, DatedRecords],
) -> None:
    """Add each field that the site has no column for, but has all the inputs of."""
    rows = Rows(size, columns, site=site, limits=limits)
    waiting = {name: field for name, field in fields.items() if field.derive and name not in columns}
    while ready := [name for name, field in waiting.items() if _has_inputs(field, {*columns, *records})]:
        for name in ready:
            field = waiting.pop(name)
            assert field.derive is not None
            inputs = [each for each in field.derive.inputs() if each not in records]
            unusable = reduce(np.logical_or, (invalid[each] for each in inputs), np.zeros(size, bool))
            with np.errstate(all="ignore"):
                if isinstance(field.derive, FromRecords):
                    column, unreadable = _from_records(name, field.derive, records[field.derive.records], rows)
                    unusable |= unreadable
                else:
                    column = _derive(name, field, rows)
            if isinstance(field.derive, Product | Sum | Computed) and not isinstance(column, Categories):
                column[np.isinf(column)] = np.nan  # as from a height of zero
                if not field.derive.conditions():  # a choice may give a missing value on purpose
                    unusable |= np.logical_and.reduce([recorded(columns[each]) for each in inputs])
            columns[name], invalid[name] = column, unusable & ~recorded(column)


def _has_inputs(field: Field, known: set[str]) -> bool:
    return field.derive is not None and known.issuperset(field.derive.inputs())


def _from_records(name: str, derive: FromRecords, records: DatedRecords, rows: Rows) -> tuple[Column, Mask]:
    def day(operand: Operand, otherwise: float) -> Numbers:
        return np.broadcast_to(otherwise if operand is None else _computed(operand, rows, []), rows.size)

    start, end = (derive.start, derive.end) if derive.at is None else (derive.at, derive.at)
    (values, unreadable), limits = records.per_person(derive.take, rows.size, day(start, -np.inf), day(end, np.inf))
    if limits:
        rows.limits[name] = intervals_of(limits, limits.numbers)
    if derive.take == "has":
        return Categories(np.nan_to_num(values, nan=-1).astype(np.int16), LOGICAL_LEVELS), unreadable
    return values, unreadable


def _derive(name: str, field: Field, rows: Rows) -> Column:
    def numbers(source: str) -> Numbers:
        if isinstance(rows.columns[source], Categories):
            raise UserError(f"The field '{name}' is computed from '{source}', which must therefore be a number.")
        return rows.numbers(source)

    assert field.derive is not None and not isinstance(field.derive, FromRecords)
    match field.derive:
        case Cut(field=source, edges=edges, right=right):
            codes = np.searchsorted(edges, numbers(source), side="left" if right else "right").astype(np.int16)
            first, *_, last = field.derive.conditions()
            is_inside = (codes > 0) | rows.truth(first).true
            is_inside &= (codes < len(edges)) | rows.truth(last).true
            codes[~is_inside] = -1
            if source in rows.limits:
                codes = np.where(rows.limits[source].held, _cut_intervals(field.derive, rows.limits[source]), codes)
            return Categories(codes, field.levels)
        case Recode():
            return _recoded(field.derive, rows.columns[field.derive.field], field.levels)
        case Computed(value=operand):
            values = np.array(np.broadcast_to(_computed(operand, rows, field.levels), rows.size))
            return Categories(np.nan_to_num(values, nan=-1).astype(np.int16), field.levels) if field.levels else values
        case OwnSite():
            position = [*field.levels, rows.site].index(rows.site)
            return Categories(np.full(rows.size, position, np.int16), field.levels)
        case Product(powers=powers, multiplier=multiplier):
            factors = (np.where(np.isnan(numbers(each)), np.nan, numbers(each) ** powers[each]) for each in powers)
            return rounded(multiplier * reduce(np.multiply, factors))
        case Sum(weights=weights, offset=offset):
            terms = [weight * numbers(each) for each, weight in weights.items()]
            return rounded(reduce(np.add, terms) + offset, beside=reduce(np.fmax, map(np.abs, terms)))
        case Cases(when=when):
            truths = [rows.truth(when[level]).true for level in field.levels]
            return Categories(np.select(truths, list(range(len(truths))), -1).astype(np.int16), field.levels)
        case FirstEvent(of=parts):
            times, events = [numbers(part.time) for part in parts], [rows.truth(part.event) for part in parts]
            at_events = (np.where(event.true, time, np.inf) for time, event in zip(times, events, strict=True))
            earliest = reduce(np.minimum, at_events)
            event_free = np.logical_and.reduce([event.false for event in events])
            return np.where(np.isinf(earliest), np.where(event_free, reduce(np.minimum, times), np.nan), earliest)
        case _:
            assert_never(field.derive)


def _cut_intervals(cut: Cut, intervals: Intervals) -> NDArray[np.int16]:
    """The level that holds the whole of each interval, or -1. "<5" is in (0, 5] too."""
    low = np.where(intervals.low == 0, np.nextafter(0, 1), intervals.low) if cut.lowest == 0 else intervals.low
    limits = {cut.field: Intervals(low, intervals.high)}
    truths = [evaluate(condition, {}, len(low), limits).true for condition in cut.conditions()]
    return np.select(truths, list(range(len(truths))), -1).astype(np.int16)


def _recoded(recode: Recode, column: Column, levels: list[str]) -> Categories:
    codes = np.where(recorded(column), -1 if recode.only else len(levels), -1).astype(np.int16)
    for old, new in recode.values.items():
        if isinstance(column, Categories):
            codes[column.codes == column.levels.index(old)] = levels.index(new)
        else:
            codes[column == float(old)] = levels.index(new)
    return Categories(codes, levels)


def _computed(operand: Operand, rows: Rows, levels: list[str]) -> Numbers:
    """A level is given as its position."""
    match operand:
        case str():
            return rows.numbers(operand)
        case Level(level=level):
            return np.full(1, float(levels.index(level)))
        case Day(date=date):
            return np.full(1, day_number(date))
        case IfElse(when=when, then=then, otherwise=otherwise):
            choices = [_computed(each, rows, levels) for each in (then, otherwise)]
            return np.select(list(rows.truth(when)), choices, np.nan)
        case Operation(operation=operation, of=operands):
            values = [_computed(each, rows, levels) for each in operands]
            result = np.array(operate(operation, values, operand.skip_missing), float)
            result[~np.isfinite(result)] = np.nan
            if operation in ("+", "-"):
                return rounded(result, beside=reduce(np.fmax, map(np.abs, values)))
            return rounded(result) if operation in ("*", "/", "^") else result
    return np.full(1, np.nan if operand is None else operand)
