"""Each field's values, read from the columns that its adapter names."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from biobank_agent.cohorts.evaluation import Categories, Column, Mask, Numbers
from biobank_agent.cohorts.vocabulary import level_of, means_missing
from biobank_agent.study.model.fields import Adapter, Field
from biobank_agent.study.model.rows import Rows
from biobank_agent.study.site.harmonising.adapters import Binding
from biobank_agent.study.site.harmonising.dated_records import DatedRecords
from biobank_agent.study.site.harmonising.deriving import add_derived
from biobank_agent.study.site.harmonising.stand_ins import intervals_of, with_stand_ins
from biobank_agent.study.site.readers.column import Codes, SiteColumn, Values, rounded
from biobank_agent.study.site.readers.limits import Limits
from biobank_agent.study.site.readers.people import People
from biobank_agent.study.site.readers.spelling import key_list, parse_numbers, texts

_MISSING = -1
_CELLS_AT_ONCE = 2**15  # rounding makes several copies, which at this size stay in the processor's cache


@dataclass(frozen=True)
class Harmonised:
    rows: Rows
    patients: pl.Series | None
    """The patient ids as text, aligned with the rows."""
    invalid: dict[str, Mask]
    """For each field, the people whose value was present but unusable. It is missing in `rows`."""
    sources: dict[str, list[SiteColumn]]
    """For each number or category that is read from a table, its columns as they stood."""
    records: dict[str, DatedRecords]


def harmonise(
    people: People,
    fields: Mapping[str, Field],
    bindings: Iterable[Binding],
    genotypes: Rows,
    records: dict[str, DatedRecords],
    site: str,
) -> Harmonised:
    columns: dict[str, Column] = dict(genotypes.columns)
    panels = dict(genotypes.panels)
    invalid = {name: np.zeros(people.size, bool) for name in [*columns, *panels]}
    sources, limits = {}, {}
    for binding in bindings:
        name = binding.name
        if binding.field.type == "category":
            sources[name] = binding.columns()
            columns[name], invalid[name] = _categories(binding, sources[name]), np.zeros(people.size, bool)
        elif binding.field.type == "number":
            sources[name] = binding.columns()
            values, beyond = _numbers(binding, sources[name])
            if beyond:
                values = with_stand_ins(values, beyond, binding.adapter.limits)
                converted, _ = _converted(values._replace(numbers=beyond.numbers), binding.adapter)
                limits[name] = intervals_of(beyond, converted, binding.adapter.multiplier, binding.adapter.offset)
            columns[name], invalid[name] = _converted(values, binding.adapter)
        else:
            panels[name], unusable = _converted(_panel(binding), binding.adapter)
            invalid[name] = np.logical_or.reduce(unusable, axis=1)
    read = set(invalid)
    add_derived(fields, columns, invalid, people.size, site, limits, records)
    faults = _where_faults_began(fields, invalid, read)
    rows = Rows(people.size, columns, panels, ploidy=genotypes.ploidy, limits=limits, unusable=faults)
    return Harmonised(rows, people.ids, invalid, sources, records)


def _where_faults_began(fields: Mapping[str, Field], invalid: dict[str, Mask], read: set[str]) -> dict[str, Mask]:
    """An unusable height is not counted again as an unusable BMI."""
    unusable = {}
    for name, people in invalid.items():
        derive = None if name in read else fields[name].derive
        for source in derive.inputs() if derive else ():
            people = people & ~invalid.get(source, np.False_)
        if people.any():
            unusable[name] = people
    return unusable


def level_positions(field: Field, adapter: Adapter) -> dict[str, int]:
    """Each code's key, with the position of its level."""
    positions = {key: position for position, key in enumerate(key_list(field.levels))}
    if adapter.values is None:
        return positions
    mapped = {code: level for code, level in adapter.values.items() if level is not None}
    return {code: positions[level] for code, level in zip(key_list(mapped), key_list(mapped.values()), strict=True)}


def _unmapped_position(field: Field, meaning: str) -> int:
    """No adapter can map a code that is too rare for the profile. Unless it names a level, it is the unnamed one."""
    if means_missing(meaning):
        return _MISSING
    level = level_of(meaning, field.levels)
    return field.levels.index(level) if level else len(field.levels)


def _categories(binding: Binding, columns: list[SiteColumn]) -> Categories:
    positions = level_positions(binding.field, binding.adapter)

    def coded(column: SiteColumn) -> np.typing.NDArray[np.int16]:
        meanings = dict(zip(key_list(column.heading.meanings), column.heading.meanings.values(), strict=True))
        by_word = np.full(len(column.keys), _MISSING, np.int16)
        for at in np.flatnonzero(~column.absent(binding.missing)).tolist():
            key = column.keys[at]
            if key in positions:
                by_word[at] = positions[key]
            else:
                by_word[at] = _unmapped_position(binding.field, meanings.get(key, key))
        return by_word[column.codes]

    codes, *later = map(coded, columns)
    for other in later:
        codes = np.where(codes == _MISSING, other, codes)
    return Categories(codes, binding.field.levels)


def raw_numbers(binding: Binding, column: SiteColumn, missing: Codes) -> Values:
    """Before conversion: the column's numbers or, with 'since', the days to its dates."""
    if binding.field.is_date:
        times = column.days(missing)
        return times._replace(numbers=np.floor(times.numbers))
    if binding.since is None:
        return column.numbers(missing)
    end, start = column.days(missing), binding.people.column(binding.since, text=True).days(missing)
    return Values(
        np.floor(end.numbers) - np.floor(start.numbers), end.invalid | (start.invalid & ~np.isnan(end.numbers))
    )


def _numbers(binding: Binding, columns: list[SiteColumn]) -> tuple[Values, Limits | None]:
    """From the first column that holds anything."""
    first, *later = columns
    numbers, invalid = raw_numbers(binding, first, binding.missing)
    limits = None if binding.since else first.limits(binding.missing)
    for column in later:
        other, open_ = raw_numbers(binding, column, binding.missing), np.isnan(numbers) & ~invalid
        numbers, invalid = np.where(open_, other.numbers, numbers), np.where(open_, other.invalid, invalid)
        if not binding.since and (further := column.limits(binding.missing)):
            signs, at = limits or (np.int8(0), np.nan)
            limits = Limits(np.where(open_, further.signs, signs), np.where(open_, further.numbers, at))
    return Values(numbers, invalid), limits


def _panel(binding: Binding) -> Values:
    shape = (binding.people.size, len(binding.field.members))
    values = binding.people.panel(tuple(binding.members.values())) if binding.members else None
    if values is None or len(binding.members) < shape[1]:
        held = [member in binding.members for member in binding.field.members]
        whole = Values(np.full(shape, np.nan), np.zeros(shape, bool))
        if values is not None:
            whole.numbers[:, held], whole.invalid[:, held] = values
        values = whole
    if not binding.missing:
        return values
    sentinels = parse_numbers(texts(binding.missing), ".").drop_nulls().to_numpy()
    return Values(np.where(np.isin(values.numbers, sentinels), np.nan, values.numbers), values.invalid)


def _converted(values: Values, adapter: Adapter) -> tuple[Numbers, Mask]:
    if adapter.multiplier == 1 and adapter.offset == 0:
        return values
    numbers = np.empty(values.numbers.shape)
    step = max(1, _CELLS_AT_ONCE * len(numbers) // max(numbers.size, 1))
    for start in range(0, len(numbers), step):
        with np.errstate(over="ignore"):
            part = rounded(values.numbers[start : start + step] * adapter.multiplier)
        numbers[start : start + step] = rounded(part + adapter.offset, adapter.offset) if adapter.offset else part
    overflowed = np.isinf(numbers)
    numbers[overflowed] = np.nan
    return numbers, _compact(values.invalid | overflowed)


def _compact(mask: Mask) -> Mask:
    """Fresh zeros take no memory until they are written to."""
    return mask if mask.any() else np.zeros(mask.shape, bool)
