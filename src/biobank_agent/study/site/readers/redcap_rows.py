"""A REDCap export with several rows for each record.

A record has a row for each *event* of a longitudinal project, and one for each instance of a *repeating instrument*.
Each row fills only its own instruments' columns. Those that a record fills once are the person's.
"""

from functools import partial

import polars as pl

from biobank_agent.study.site.readers.catalog import Catalog, LongTableEntry
from biobank_agent.study.site.readers.dates import look_like_dates
from biobank_agent.study.site.readers.derived import DerivedTable, Export, held_source, text_batches
from biobank_agent.study.site.readers.source import Source
from biobank_agent.study.site.readers.spelling import name_words

VISITS = "visits"
_EVENT, _INSTRUMENT, _INSTANCE = "redcap_event_name", "redcap_repeat_instrument", "redcap_repeat_instance"
_LABELS = {"repeat_instrument": _INSTRUMENT, "repeat_instance": _INSTANCE}
"""As an export of labels has them."""
_NOT_WHEN = {"birth", "dob", "death", "end", "stop", "next"}


def has_several_rows(source: Source) -> bool:
    return any(name in (_EVENT, _INSTRUMENT) for name in _names(source)[1:])


def split_records(source: Source, catalog: Catalog, patient: str | None) -> Export:
    """The record's id is the first column, unless the dictionary names another."""
    names = _names(source)
    marks = {name: str(names.index(name)) for name in (_EVENT, _INSTRUMENT, _INSTANCE) if name in names}
    patient = patient or source.headings[0].name
    record = str(names.index("_".join(name_words(patient))))
    empty = pl.DataFrame(schema={str(at): pl.String for at in range(len(names))})
    rows = pl.concat([empty, *text_batches(source, range(len(names)))])

    instrument = pl.col(marks[_INSTRUMENT]) if _INSTRUMENT in marks else pl.lit(None, pl.String)
    is_repeat = instrument.is_not_null()
    if _INSTANCE in marks:  # a repeating event has instances, but no instrument
        is_repeat |= pl.col(marks[_INSTANCE]).is_not_null()
    fields = [column for column in rows.columns if column != record and column not in marks.values()]
    recurring = _filled(rows.filter(is_repeat), fields) | _filled_twice(rows, record, fields)
    if rows.filter(~is_repeat).height and rows[record].n_unique() < rows.height:
        recurring -= _alike_on_every_row(rows, record, fields)  # such as the record's data access group
    personal = [column for column in fields if column not in recurring]

    tables = {}
    parts = rows.with_columns(table=_table_name(instrument)).partition_by("table", as_dict=True)
    for (name,), part in parts.items():
        if own := sorted(_filled(part, fields) & recurring, key=int):
            when = [marks[mark] for mark in (_EVENT, _INSTANCE) if mark in marks]
            part = part.filter(pl.any_horizontal(pl.col(own).is_not_null())).select(record, *when, *own)
            entry = _entry(source, catalog, patient, part, by_event=name == VISITS and _EVENT in marks)
            opener = partial(_source_of, source, f"{source.place}, {name}", part)
            tables[str(name)] = DerivedTable(entry, opener, is_an_instrument=True)

    first_filled = pl.col(personal).drop_nulls().first()
    if catalog.rows.keep or catalog.rows.where or catalog.patient is False:
        # Whichever row the catalog chooses, the person's own values go with it.
        people = rows.with_columns(first_filled.over(record))
    else:
        people = rows.group_by(record, maintain_order=True).agg(first_filled)
        people = people.select(sorted(people.columns, key=int))
    if tables:
        source.notes.append(f"REDCap's repeated rows are read as long tables: {', '.join(tables)}.")
    return Export(_source_of(source, source.place, people), patient, tables)


def _names(source: Source) -> list[str]:
    names = ["_".join(name_words(heading.name)) for heading in source.headings]
    return [_LABELS.get(name, name) for name in names]


def _table_name(instrument: pl.Expr) -> pl.Expr:
    plain = instrument.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\W+", "_").str.strip_chars("_")
    return plain.fill_null(VISITS)


def _filled(rows: pl.DataFrame, columns: list[str]) -> set[str]:
    return {column for column in columns if rows[column].count()}


def _filled_twice(rows: pl.DataFrame, record: str, columns: list[str]) -> set[str]:
    most = rows.group_by(record).agg(pl.col(columns).count()).max()
    return {column for column in columns if (most[column].item() or 0) > 1}


def _alike_on_every_row(rows: pl.DataFrame, record: str, columns: list[str]) -> set[str]:
    most = rows.group_by(record).agg(pl.col(columns).n_unique()).max()
    return {column for column in columns if most[column].item() == 1}


def _source_of(origin: Source, place: str, rows: pl.DataFrame) -> Source:
    return held_source(origin, place, [origin.headings[int(column)] for column in rows.columns], rows)


def _entry(source: Source, catalog: Catalog, patient: str, rows: pl.DataFrame, by_event: bool) -> LongTableEntry:
    """What the catalog says of a column holds wherever that column goes."""
    headings = [source.headings[int(column)] for column in rows.columns]
    held = {tuple(name_words(heading.name)) for heading in headings}
    # Fields are named freely, so the date is known by its cells.
    are_dates = [look_like_dates(cells.drop_nulls()) for cells in rows]
    dated = [heading.name for heading, fits in zip(headings, are_dates, strict=True) if fits.sum() > len(fits) / 2]
    dated = [name for name in dated if name != patient and not _NOT_WHEN.intersection(name_words(name))]
    return LongTableEntry(
        description="The repeated rows of a REDCap export",
        patient=patient,
        code=headings[1].name if by_event else None,
        date=dated[0] if len(dated) == 1 else None,
        missing=catalog.missing,
        decimal=catalog.decimal,
        columns={name: entry for name, entry in catalog.columns.items() if tuple(name_words(name)) in held},
    )
