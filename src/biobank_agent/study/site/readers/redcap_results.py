"""REDCap's repeated rows as dated records.

An instrument with a column of codes, such as a list of medications, holds records as it stands. Any other has a
column for each thing measured. Each filled cell of those becomes one record, whose code is its field's name.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import polars as pl

from biobank_agent.core.errors import UserError
from biobank_agent.study.model.dated_records import Kind
from biobank_agent.study.site.readers.catalog import LongTableEntry
from biobank_agent.study.site.readers.column import SiteColumn
from biobank_agent.study.site.readers.derived import held_source
from biobank_agent.study.site.readers.identifiers import is_named_as_id
from biobank_agent.study.site.readers.limits import written
from biobank_agent.study.site.readers.long_tables import LongTable
from biobank_agent.study.site.readers.source import Heading, Source
from biobank_agent.study.site.readers.spelling import name_words
from biobank_agent.study.site.readers.table import Needs, Table, is_identifier_by_name

_INSTRUMENT_WORDS: dict[Kind, str] = {
    "labs": "labs?|laboratory",
    "drugs": "drugs?|medications?|(con)?meds|prescriptions?",
    "diagnoses": "diagnos[ie]s|conditions",
    "procedures": "procedures?",
}
_COLUMNS = ("patient_id", "code", "date", "value", "unit")
_BOOKKEEPING = re.compile(r"redcap_.*|.*_complete", re.IGNORECASE)
_SMALLEST_SERIAL = 1e8
"""A column of whole numbers this long holds telephone or record numbers."""


def tables_of_results(instruments: Sequence[LongTable]) -> dict[str, LongTable]:
    """They are made from exposed columns alone, so a policy need not list them. Each instrument's kind is set too."""
    by_kind: dict[Kind, list[LongTable]] = defaultdict(list)
    for long in instruments:
        kind = long.kind or _kind_named(long.name)
        if kind and "code" in long.roles:
            long.kind = kind
        elif kind == "labs":
            long.kind = None
            by_kind["labs"].append(long)
        else:
            by_kind["observations"].append(long)

    tables = {}
    for kind, members in by_kind.items():
        description = f"The numbers in {', '.join(long.name for long in members)}, each under its field's name"
        entry = LongTableEntry(description=description, kind=kind, code_system="other", decimal=".")
        name = f"repeated_{kind}"
        tables[name] = LongTable(name, entry, partial(_results, members), members[0].people, None)
    return tables


def _kind_named(instrument: str) -> Kind | None:
    for kind, pattern in _INSTRUMENT_WORDS.items():
        if any(re.fullmatch(pattern, word) for word in name_words(instrument)):
            return kind
    return None


def _results(instruments: Sequence[LongTable]) -> Source:
    parts, labels = [pl.DataFrame(schema=dict.fromkeys(_COLUMNS, pl.String))], {}
    for long in instruments:
        table, fields = long.table, _fields(long)
        table.load(Needs(numbers=set(fields)))
        rows = pl.DataFrame({"patient_id": table.ids}).with_columns(date=_dates(long))
        for name in fields:
            heading, values = table.heading(name), _values(table.column(name))
            if values is None:
                continue
            records = rows.with_columns(code=pl.lit(name), value=values, unit=pl.lit(heading.unit, pl.String))
            parts.append(records.drop_nulls("value").select(_COLUMNS))
            if heading.description and heading.description != name:
                labels[name] = heading.description
    headings = [Heading(name, meanings=labels if name == "code" else {}) for name in _COLUMNS]
    first = instruments[0].table
    return held_source(first.source, first.place, headings, pl.concat(parts))


def _fields(long: LongTable) -> list[str]:
    names = [name for name in long.table.visible if name != long.roles.get("date")]
    return [name for name in names if not _BOOKKEEPING.fullmatch(name) and not _identifies(long.table, name)]


def _identifies(table: Table, name: str) -> bool:
    return is_identifier_by_name(table, name) or (is_named_as_id(name) and not table.heading(name).meanings)


def _dates(long: LongTable) -> pl.Series:
    """In one spelling, since each instrument may have its own."""
    days = np.full(long.table.size, np.nan)
    if "date" in long.roles:
        with suppress(UserError):  # `site check` reports it, and a study that needs these dates is refused
            days = long.table.column(long.roles["date"], text=True).days().numbers
    milliseconds = pl.Series(np.rint(days * 86_400) * 1000, nan_to_null=True).cast(pl.Int64)
    return milliseconds.cast(pl.Datetime("ms")).dt.to_string("%Y-%m-%d %H:%M:%S")


def _values(column: SiteColumn) -> pl.Series | None:
    """With the column's own missing codes and decimal mark applied. None if it holds no measurements."""
    try:
        (numbers, invalid), limits = column.numbers(), column.limits()
    except UserError:  # as for dates
        return None
    values = pl.Series(numbers, nan_to_null=True).cast(pl.String).scatter(np.flatnonzero(invalid), "unusable")
    usable = ~np.isnan(numbers)
    if usable.any() and np.nanmin(numbers) >= _SMALLEST_SERIAL and not (numbers[usable] % 1).any():
        return None
    if limits:
        rows = np.flatnonzero(limits.signs)
        values = values.scatter(rows, [written(limits.signs[row], limits.numbers[row]) for row in rows])
        usable[rows] = True
    return values if np.count_nonzero(usable) > np.count_nonzero(invalid & ~usable) else None
