"""Fields computed from other fields."""

from collections.abc import Mapping
from functools import reduce
from typing import assert_never

import numpy as np

from biobank_agent.cohorts.evaluation import Categories, Column, Mask, Numbers, recorded
from biobank_agent.core.errors import UserError
from biobank_agent.study.model.fields import Cases, Cut, Field, FirstEvent, Product, Sum
from biobank_agent.study.model.rows import Rows
from biobank_agent.study.site.data.column import rounded


def add_derived(fields: Mapping[str, Field], columns: dict[str, Column], invalid: dict[str, Mask], size: int) -> None:
    """Add each field that the site has no column for, but has all the inputs of."""
    rows = Rows(size, columns)
    waiting = {name: field for name, field in fields.items() if field.derive and name not in columns}
    while ready := [name for name, field in waiting.items() if field.derive and {*field.derive.inputs()} <= {*columns}]:
        for name in ready:
            field = waiting.pop(name)
            assert field.derive is not None
            inputs = field.derive.inputs()
            with np.errstate(all="ignore"):
                column = _derive(name, field, rows)
            unusable = reduce(np.logical_or, (invalid[each] for each in inputs), np.zeros(size, bool))
            if isinstance(field.derive, Product | Sum) and not isinstance(column, Categories):
                column[np.isinf(column)] = np.nan  # as from a height of zero
                unusable |= np.logical_and.reduce([recorded(columns[each]) for each in inputs])
            columns[name], invalid[name] = column, unusable & ~recorded(column)


def _derive(name: str, field: Field, rows: Rows) -> Column:
    def numbers(source: str) -> Numbers:
        if isinstance(rows.columns[source], Categories):
            raise UserError(f"The field '{name}' is computed from '{source}', which must therefore be a number.")
        return rows.numbers(source)

    assert field.derive is not None
    match field.derive:
        case Cut(field=source, edges=edges):
            codes = np.searchsorted(edges, numbers(source), side="right").astype(np.int16)
            codes[np.isnan(numbers(source))] = -1
            return Categories(codes, field.levels)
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
