"""A UK Biobank export: its columns explained, and its arrays of hospital codes made into long tables."""

import re
from collections.abc import Mapping, Sequence
from functools import partial

import polars as pl

from biobank_agent.cohorts.vocabulary import means_missing
from biobank_agent.study.model.dated_records import Kind
from biobank_agent.study.model.fields import MAX_LEVELS
from biobank_agent.study.site.readers.catalog import Catalog, LongTableEntry
from biobank_agent.study.site.readers.derived import DerivedTable, Export, held_source, text_batches
from biobank_agent.study.site.readers.source import File, Heading, Source
from biobank_agent.study.site.readers.spelling import name_key
from biobank_agent.study.site.readers.ukb_fields import (
    USUAL_FIELDS,
    Position,
    UkbField,
    is_marked_as_a_field,
    positions_of,
    read_codebooks,
)

_EID = re.compile(r"(f\.|n_|participant\.)?eid|participant id")
_NEGATIVE_CODES = {"-1": "", "-3": "", "-121": "", "-818": "", "-10": "<1"}
"""Do not know, prefer not to answer, and less than one."""
_NO_DATES = ("1900-01-01", "1901-01-01", "1902-02-02", "1903-03-03", "1909-09-09", "2037-07-07")
"""They stand for a date that is unknown, or cannot be right."""
_WHERE_PEOPLE_LIVE = ("129", "130", "20074", "20075", "22686", "22687", "22688", "22689", "22702", "22704")
# Each table's field of codes and its field of dates, fullest first.
_RECORDS: dict[Kind, list[tuple[str, str]]] = {
    "diagnoses": [("41270", "41280"), ("41202", "41262")],
    "procedures": [("41272", "41282")],
}
_SPELT_OUT = r"^[A-Z]\d\d[.\dX]* +"
"""The code that opens a name, as in "I10 Essential hypertension"."""


def is_ukb(source: Source, codebooks: Sequence[File]) -> bool:
    names, eid = [heading.name for heading in source.headings], _eid(source)
    if any(" | instance " in name_key(name) for name in names):
        return True
    if eid is None:
        return False
    if codebooks or name_key(USUAL_FIELDS["41270"].title) in map(name_key, names):
        return True
    # Any study may have a participant id, and a column p53.
    return name_key(names[eid]) != "participant id" and any(map(is_marked_as_a_field, names))


def read_ukb(source: Source, catalog: Catalog, codebooks: Sequence[File]) -> Export:
    fields, settled = read_codebooks(codebooks)
    positions = positions_of([heading.name for heading in source.headings], fields)
    for at, (heading, position) in enumerate(zip(source.headings, positions, strict=True)):
        if known := fields.get(position.field or ""):
            _describe(heading, known, position, [row[at] for row in source.sample])
        if position.field not in settled and (known or is_marked_as_a_field(heading.name)):
            heading.negative_codes = _NEGATIVE_CODES
        heading.read_as = dict.fromkeys(_NO_DATES, "no real date") | heading.read_as
        heading.identifier |= position.field in _WHERE_PEOPLE_LIVE
    source.notes.append("A UK Biobank export, with its codes for no answer and for less than one.")
    source.notes += [f"Its fields are explained by {file.name}." for file in codebooks]

    eid = _eid(source)
    if eid is None:
        return Export(source)
    patient = source.headings[eid].name
    tables: dict[str, DerivedTable] = {}
    barred = {name_key(name) for name, entry in catalog.columns.items() if entry.identifier}
    # Half an array would give wrong answers, so a barred column bars its whole field.
    barred_fields = {it.field for at, it in enumerate(positions) if name_key(source.headings[at].name) in barred}
    usable = {at: it for at, it in enumerate(positions) if it.field not in barred_fields}
    for kind, pairs in _RECORDS.items():
        for code_field, date_field in pairs:
            codes, dates = _array(usable, code_field), _array(usable, date_field)
            if codes and kind not in tables:
                entry = LongTableEntry(
                    description=fields[code_field].title,
                    kind=kind,
                    patient=patient,
                    code_system="icd10" if kind == "diagnoses" else "other",
                )
                tables[kind] = DerivedTable(entry, partial(_records, source, eid, codes, dates, fields[code_field]))
    return Export(source, patient, tables)


def _eid(source: Source) -> int | None:
    return next((at for at, heading in enumerate(source.headings) if _EID.fullmatch(name_key(heading.name))), None)


def _describe(heading: Heading, known: UkbField, position: Position, sample: Sequence[str]) -> None:
    """Only the first value at recruitment goes by the field's plain name."""
    later = [
        f"{part} {number}" for part, number in (("instance", position.instance), ("array", position.array)) if number
    ]
    heading.description = ", ".join([known.title, *later])
    heading.unit = known.unit
    if known.concept and not later:
        heading.aliases.append(known.concept)
    if known.is_quantity:
        heading.read_as = {code: "" if means_missing(it) else it for code, it in known.meanings.items()}
        return
    is_spelt_out = not set(known.meanings.values()).isdisjoint(sample)
    if not heading.meanings and not is_spelt_out and len(known.meanings) <= MAX_LEVELS:
        heading.meanings, heading.labels_may_be_values = dict(known.meanings), False


def _array(positions: Mapping[int, Position], field: str) -> dict[int, int]:
    """Each of a field's columns, with its place in the array."""
    return {at: position.array for at, position in positions.items() if position.field == field}


def _records(source: Source, eid: int, codes: dict[int, int], dates: dict[int, int], known: UkbField) -> Source:
    """The nth code goes with the nth date."""
    columns = {"patient": pl.String, "code": pl.String, "date": pl.String}
    parts = [pl.DataFrame(schema=columns)]
    for batch in text_batches(source, [eid, *codes, *dates]):
        batch = batch.with_row_index("row")
        held, days = _items(batch, codes, "code"), _items(batch, dates, "date")
        records = held.join(days, on=["row", "place"], how="left").sort("row", "place")
        records = records.with_columns(
            pl.col("date").replace(_NO_DATES, None),
            patient=batch[str(eid)].gather(records["row"]),
        )
        parts.append(records.select(list(columns)))
    rows = pl.concat(parts)
    meanings = {}
    for cell in rows["code"].unique().sort():
        code, _, name = cell.partition(" ")  # an export may spell it out
        if name := name or re.sub(_SPELT_OUT, "", known.meanings.get(code, "")):
            meanings[code] = name
    rows = rows.with_columns(pl.col("code").str.extract(r"^(\S+)"))
    headings = [Heading(source.headings[eid].name), Heading("code", meanings=meanings, labels_may_be_values=True)]
    if dates:
        headings.append(Heading("date"))
    return held_source(source, f"{source.place}, {known.title}", headings, rows[:, : len(headings)])


def _items(batch: pl.DataFrame, places: dict[int, int], name: str) -> pl.DataFrame:
    """An array may have a column for each item, or be one column: joined by bars, or written as a list."""
    parts = [pl.DataFrame(schema={"row": pl.UInt32, "place": pl.Int64, name: pl.String})]
    for at, place in places.items():
        cells = batch.select("row", pl.col(str(at)).alias(name)).drop_nulls()
        cell = pl.col(name)
        if len(places) == 1:
            unlisted = cell.str.strip_chars("[]").str.replace_all(r"""["']\s*,\s*["']""", "|")
            unlisted = pl.when(cell.str.contains("[\"']")).then(unlisted).otherwise(unlisted.str.replace_all(",", "|"))
            items = pl.when(cell.str.starts_with("[")).then(unlisted).otherwise(cell).str.split("|")
            cells = cells.with_columns(items.alias(name)).explode(name)
            cells = cells.with_columns(cell.str.strip_chars("\"' "), place=place + pl.int_range(pl.len()).over("row"))
        else:
            cells = cells.with_columns(place=pl.lit(place, pl.Int64))
        parts.append(cells.filter(cell != "").select("row", "place", name))
    return pl.concat(parts)
