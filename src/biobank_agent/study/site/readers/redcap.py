"""A REDCap data dictionary, which gives an export's columns their labels and codes."""

import re

from biobank_agent.cohorts.units import unit_named
from biobank_agent.core.errors import UserError
from biobank_agent.study.site.readers.catalog import TableEntry
from biobank_agent.study.site.readers.formats import open_source
from biobank_agent.study.site.readers.source import File, Source, as_text
from biobank_agent.study.site.readers.spelling import name_key

# The download from the web pages and the one from the API name their columns differently.
_COLUMNS = {
    "name": ("variable / field name", "field_name"),
    "type": ("field type", "field_type"),
    "label": ("field label", "field_label"),
    "choices": ("choices, calculations, or slider labels", "select_choices_or_calculations"),
    "note": ("field note", "field_note"),
    "identifier": ("identifier?", "identifier"),
}
_YES = ("y", "Y")
_FIXED_CHOICES = {"yesno": "1, Yes | 0, No", "truefalse": "1, True | 0, False"}


def apply_dictionary(source: Source, dictionary: File) -> str:
    """Fill in the headings, and return the name of the record's id, which is always the first field."""
    headings = {name_key(heading.name): heading for heading in source.headings}
    fields = _fields(dictionary)
    for field in fields:
        name, label, identifies = name_key(field["name"]), _without_markup(field["label"]), field["identifier"] in _YES
        listed = field["choices"] if field["type"] in ("radio", "dropdown", "checkbox") else ""
        pairs = (choice.partition(",") for choice in _FIXED_CHOICES.get(field["type"], listed).split("|"))
        choices = {code.strip(): _without_markup(meaning) for code, _, meaning in pairs if meaning}
        if field["type"] == "checkbox":
            for code, meaning in choices.items():
                if box := headings.get(f"{name}___{re.sub(r'[^a-z0-9]', '_', code.lower())}"):
                    box.description, box.meanings = f"{label}: {meaning}", {"1": "Yes", "0": "No"}
                    box.aliases.append(meaning)
                    box.identifier = identifies
        elif heading := headings.get(name):
            heading.description, heading.meanings = label or None, choices
            heading.unit = unit_named(field["note"]) if field["note"] else None
            heading.identifier = identifies
            if choices and name.endswith("_id"):  # gender_id holds the id of a choice, and is the gender
                heading.aliases.append(name.removesuffix("_id"))
    if not fields or name_key(fields[0]["name"]) not in headings:
        raise UserError(
            f"{dictionary} does not describe {source.place}: its first field is not a column there. "
            "Export the data from REDCap as raw data, not as labels, with the record's id."
        )
    source.notes.append(f"Labels and codes come from the REDCap dictionary {dictionary.name}.")
    return fields[0]["name"]


def is_dictionary(file: File) -> bool:
    """One that is overlooked would leave the fields that it flags as identifiers open to studies."""
    try:
        return "dictionary" in file.name.lower() and "name" in _opened(file)[1]
    except UserError:  # some other codebook
        return False


def _opened(dictionary: File) -> tuple[Source, dict[str, int]]:
    source = open_source(dictionary, TableEntry(header_rows=1))
    names = [name_key(heading.name) for heading in source.headings]
    return source, {key: names.index(name) for key, each in _COLUMNS.items() for name in each if name in names}


def _fields(dictionary: File) -> list[dict[str, str]]:
    source, found = _opened(dictionary)
    if not {"name", "type", "label", "choices"} <= set(found):
        raise UserError(f"{dictionary} is not a REDCap data dictionary. Download it again from the project's page.")
    rows = (row for batch in source.batches(list(found.values()), []) for row in batch.columns.iter_rows())
    return [dict.fromkeys(_COLUMNS, "") | dict(zip(found, map(as_text, row), strict=True)) for row in rows]


def _without_markup(label: str) -> str:
    return " ".join(re.sub(r"</?[a-zA-Z][^<>]*>", " ", label).split())
