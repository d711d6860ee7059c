"""UK Biobank's fields, and the many ways in which its exports name them.

A column is one *field*, at one *instance* (a visit; 0 is recruitment) and one place in an *array*.
A *coding* gives the meanings of a field's codes. The *dictionary* gives each field's title, unit and coding.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import polars as pl

from biobank_agent.core.errors import UserError
from biobank_agent.study.site.readers.catalog import TableEntry
from biobank_agent.study.site.readers.derived import text_batches
from biobank_agent.study.site.readers.formats import open_source
from biobank_agent.study.site.readers.source import File, Source
from biobank_agent.study.site.readers.spelling import name_key

_NUMBERED = (
    r"(?P<field>\d+)-(?P<instance>\d+)\.(?P<array>\d+)",
    r"(?:participant\.)?p(?P<field>\d+)(?:_i(?P<instance>\d+))?(?:_a(?P<array>\d+))?",
    r"(?:f\.|x)(?P<field>\d+)\.(?P<instance>\d+)\.(?P<array>\d+)",  # R
    r"(?:t?s_|n_|\w+_f|[fx])(?P<field>\d+)_(?P<instance>\d+)_(?P<array>\d+)",  # Stata, SAS and ukbtools
)
_TITLED = r"(?P<title>.+?)(?: \| instance (?P<instance>\d+))?(?: \| array (?P<array>\d+))?"
# The Showcase's files and the Research Analysis Platform's name their columns differently.
_DICTIONARIES = (
    ("fieldid", "field", "valuetype", "units", "coding"),
    ("name", "title", "type", "units", "coding_name"),
)
_CODINGS = (("coding", "value", "meaning"), ("coding_name", "code", "meaning"))
_LAYOUTS = (*_DICTIONARIES, *_CODINGS, ("entity", "entity_title"))
_QUANTITIES = ("integer", "continuous", "float", "date", "time", "datetime")


@dataclass(frozen=True)
class UkbField:
    title: str
    unit: str | None = None
    meanings: Mapping[str, str] = field(default_factory=dict)
    is_quantity: bool = False
    """Its codes, if it has any, then stand among real numbers or dates."""
    concept: str | None = None
    """The vocabulary's name for it."""


class Position(NamedTuple):
    field: str | None
    """None for a title that is in no dictionary."""
    instance: int
    array: int


USUAL_FIELDS = {
    "31": UkbField("Sex", meanings={"0": "Female", "1": "Male"}, concept="sex"),
    "34": UkbField("Year of birth"),
    "48": UkbField("Waist circumference", "cm"),
    "50": UkbField("Standing height", "cm", concept="height"),
    "53": UkbField("Date of attending assessment centre"),
    "1160": UkbField("Sleep duration", "hours/day"),
    "4079": UkbField("Diastolic blood pressure, automated reading", "mmHg", concept="diastolic_bp"),
    "4080": UkbField("Systolic blood pressure, automated reading", "mmHg", concept="systolic_bp"),
    "20116": UkbField(
        "Smoking status", meanings={"-3": "Prefer not to answer", "0": "Never", "1": "Previous", "2": "Current"}
    ),
    "21001": UkbField("Body mass index (BMI)", "kg/m2", concept="bmi"),
    "21002": UkbField("Weight", "kg", concept="weight"),
    "21003": UkbField("Age when attended assessment centre", "years", concept="age"),
    "21022": UkbField("Age at recruitment", "years"),
    "30750": UkbField("Glycated haemoglobin (HbA1c)", "mmol/mol", concept="hba1c"),
    "40000": UkbField("Date of death"),
    "41202": UkbField("Diagnoses - main ICD10"),
    "41262": UkbField("Date of first in-patient diagnosis - main ICD10"),
    "41270": UkbField("Diagnoses - ICD10"),
    "41272": UkbField("Operative procedures - OPCS4"),
    "41280": UkbField("Date of first in-patient diagnosis - ICD10"),
    "41282": UkbField("Date of first operative procedure - OPCS4"),
}


def is_marked_as_a_field(name: str) -> bool:
    """By its number, or by a title's instance or array."""
    return _numbered(name) is not None or re.search(r" \| (instance|array) \d+$", name_key(name)) is not None


def positions_of(names: Sequence[str], fields: Mapping[str, UkbField]) -> list[Position]:
    by_title = defaultdict(list)
    for id, known in fields.items():
        by_title[name_key(known.title)].append(id)
    usual = {name_key(known.title): number for number, known in USUAL_FIELDS.items()}
    positions = []
    number: str | None
    for name in names:
        if found := _numbered(name):
            number = found["field"]
        elif found := re.fullmatch(_TITLED, name_key(name)):
            numbers = by_title.get(found["title"], [])
            number = numbers[0] if len(numbers) == 1 else usual.get(found["title"])
        else:
            positions.append(Position(None, 0, 0))
            continue
        positions.append(Position(number, int(found["instance"] or 0), int(found["array"] or 0)))
    return positions


def is_codebook(file: File) -> bool:
    """A dictionary or its codings."""
    if not re.search("dictionary|coding", file.name.lower()):
        return False
    try:
        return _layout(_opened(file), _LAYOUTS) is not None
    except UserError:
        return False


def read_codebooks(files: Sequence[File]) -> tuple[dict[str, UkbField], set[str]]:
    """Every field that is known, and those of which the codebooks say all that there is to say about codes."""
    sources = list(map(_opened, files))
    codings: dict[str, dict[str, str]] = defaultdict(dict)
    for coding, code, meaning in _rows(sources, _CODINGS):
        if code and meaning:
            codings[_id(coding)][code] = meaning
    fields, settled = dict(USUAL_FIELDS), set()
    for name, title, kind, unit, coding in _rows(sources, _DICTIONARIES):
        found = _numbered(name or "")
        number = found["field"] if found else _id(name)
        if not number.isdigit() or not title:
            continue
        usual = fields.get(number, UkbField(title))
        fields[number] = replace(
            usual,
            title=title.partition(" | ")[0],
            unit=usual.unit or unit,
            meanings=codings.get(_id(coding)) or usual.meanings,
            is_quantity=(kind or "").lower() in _QUANTITIES,
        )
        if not coding or codings.get(_id(coding)):
            settled.add(number)
    return fields, settled


def _numbered(name: str) -> re.Match[str] | None:
    return next(filter(None, (re.fullmatch(pattern, name_key(name)) for pattern in _NUMBERED)), None)


def _opened(file: File) -> Source:
    """A table of words gives few hints of where its header is, so the first line is tried first."""
    with suppress(UserError):
        source = open_source(file, TableEntry(header_row=1, header_rows=1, quoted_tabs=False))
        if _layout(source, _LAYOUTS):
            return source
    return open_source(file, TableEntry(header_rows=1, quoted_tabs=False))


def _id(cell: str | None) -> str:
    """A field's or coding's number, however a spreadsheet has dressed it."""
    return re.sub(r"[.,]0$|[.,\s]", "", cell or "")


def _layout(source: Source, layouts: Sequence[Sequence[str]]) -> list[int] | None:
    names = [name_key(heading.name).replace(" ", "") for heading in source.headings]
    return next(([names.index(name) for name in layout] for layout in layouts if set(layout) <= set(names)), None)


def _rows(sources: Sequence[Source], layouts: Sequence[Sequence[str]]) -> list[tuple[str, ...]]:
    batches: list[pl.DataFrame] = []
    for source in sources:
        if positions := _layout(source, layouts):
            batches += text_batches(source, positions)
    return [row for batch in batches for row in batch.iter_rows()]
