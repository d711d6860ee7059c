"""A REDCap data dictionary, which gives an export's columns their labels and codes."""

import re
from pathlib import Path

import polars as pl

from biobank_agent.cohorts.units import unit_named
from biobank_agent.core.errors import UserError
from biobank_agent.study.site.data.catalog import TableEntry
from biobank_agent.study.site.data.delimited import open_delimited
from biobank_agent.study.site.data.source import Source

# The download from the web pages and the one from the API name their columns differently.
_COLUMNS = {
    "name": ("variable / field name", "field_name"),
    "type": ("field type", "field_type"),
    "label": ("field label", "field_label"),
    "choices": ("choices, calculations, or slider labels", "select_choices_or_calculations"),
    "note": ("field note", "field_note"),
    "identifier": ("identifier?", "identifier"),
}
_FIXED_CHOICES = {"yesno": "1, Yes | 0, No", "truefalse": "1, True | 0, False"}


def apply_dictionary(source: Source, dictionary: Path) -> str:
    """Fill in the headings, and return the name of the record's id, which is always the first field."""
    headings = {heading.name: heading for heading in source.headings}
    fields = _fields(dictionary)
    for field in fields.iter_rows(named=True):
        label = _without_markup(field["label"])
        listed = field["choices"] if field["type"] in ("radio", "dropdown", "checkbox") else ""
        pairs = (choice.partition(",") for choice in _FIXED_CHOICES.get(field["type"], listed).split("|"))
        choices = {code.strip(): _without_markup(meaning) for code, _, meaning in pairs if meaning}
        if field["type"] == "checkbox":
            for code, meaning in choices.items():
                if box := headings.get(f"{field['name']}___{re.sub(r'[^a-z0-9]', '_', code.lower())}"):
                    box.description, box.meanings = f"{label}: {meaning}", {"1": "Yes", "0": "No"}
                    box.aliases.append(meaning)
        elif heading := headings.get(field["name"]):
            heading.description, heading.meanings = label or None, choices
            heading.unit = unit_named(field["note"]) if field["note"] else None
            heading.identifier = field["identifier"].lower() == "y"
    if fields.is_empty() or fields["name"][0] not in headings:
        raise UserError(
            f"{dictionary} does not describe {source.place}: its first field is not a column there. "
            "Export the data from REDCap as raw data, not as labels, with the record's id."
        )
    source.notes.append(f"Labels and codes come from the REDCap dictionary {dictionary.name}.")
    return str(fields["name"][0])


def is_dictionary(file: Path) -> bool:
    named = file.suffix.lower() == ".csv" and "dictionary" in file.name.lower()
    return named and any(mark in file.read_bytes()[:200].lower() for mark in (b"field name", b"field_name"))


def _fields(dictionary: Path) -> pl.DataFrame:
    source = open_delimited(dictionary, TableEntry(header_row=1, header_rows=1))
    names = [heading.name.lower() for heading in source.headings]
    found = {key: names.index(name) for key, spellings in _COLUMNS.items() for name in spellings if name in names}
    if not {"name", "type", "label", "choices"} <= set(found):
        raise UserError(f"{dictionary} is not a REDCap data dictionary. Download it again from the project's page.")
    rows = [row for batch in source.batches(list(found.values())) for row in batch.iter_rows()]
    fields = pl.DataFrame(rows, dict.fromkeys(found, pl.String), orient="row").fill_null("")
    return fields.with_columns(**{key: pl.lit("") for key in _COLUMNS if key not in found})


def _without_markup(label: str) -> str:
    return " ".join(re.sub(r"</?[a-zA-Z][^<>]*>", " ", label).split())
