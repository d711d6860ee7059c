"""An OMOP CDM 5 export as a site: one row per person, and the clinical tables as long tables."""

import os
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from biobank_agent.core.errors import UserError
from biobank_agent.study.site.readers.catalog import Catalog, LongTableEntry, TableEntry
from biobank_agent.study.site.readers.databases.tables import Tables
from biobank_agent.study.site.readers.formats import files_named, stem, table_files
from biobank_agent.study.site.readers.long_tables import LongTable
from biobank_agent.study.site.readers.omop_results import as_results
from biobank_agent.study.site.readers.omop_vocabulary import Vocabulary
from biobank_agent.study.site.readers.source import Batch, File, Heading, Source, Stored, batch_of
from biobank_agent.study.site.readers.spelling import texts
from biobank_agent.study.site.readers.table import Needs, Table

_DAYS_PER_YEAR = 365.25
_LONG_TABLES = {
    "condition_occurrence": ("diagnoses", "Diagnoses", "condition", "condition_start_date"),
    "drug_exposure": ("drugs", "Prescriptions and other drug exposures", "drug", "drug_exposure_start_date"),
    "measurement": ("labs", "Laboratory results and vital signs", "measurement", "measurement_date"),
    "observation": ("observations", "Other observations", "observation", "observation_date"),
    "procedure_occurrence": ("procedures", "Procedures", "procedure", "procedure_date"),
}
_VOCABULARY = ("concept", "concept_ancestor")
_TABLES = {"person", "observation_period", "death", *_VOCABULARY, *_LONG_TABLES}
_PERIOD_START, _PERIOD_END = "observation_period_start_date", "observation_period_end_date"
_RESULTS = ("measurement", "observation")
# Exports often leave these standard concepts out of their CONCEPT table.
_CONCEPTS = {
    "gender": {"8507": "male", "8532": "female"},
    "race": {
        "8527": "White",
        "8516": "Black or African American",
        "8515": "Asian",
        "8657": "American Indian or Alaska Native",
        "8557": "Native Hawaiian or Other Pacific Islander",
    },
    "ethnicity": {"38003563": "Hispanic or Latino", "38003564": "Not Hispanic or Latino"},
}
_PERSON_COLUMNS = {
    "person_id": (None, None),
    "sex": (None, None),
    "race": (None, None),
    "ethnicity": (None, None),
    "year_of_birth": (None, None),
    "birth_date": ("Date of birth; the middle of the month or year where only that is known", None),
    "observation_start_date": ("Start of the first observation period", None),
    "last_follow_up_date": ("Date of death, or else the end of the last observation period", None),
    "death_date": (None, None),
    "vital_status": ("Vital status at last follow-up", None),
    "age": ("Age at the start of observation", "year"),
    "follow_up_days": ("Overall survival time, from the start of observation to death or last follow-up", "day"),
}


def find_omop(folder: Path) -> dict[str, File] | None:
    """The CDM's files by table name. They may be in the folder, in a folder inside it, or in a zip archive."""
    for place in _places(folder):
        files = table_files(place)
        if _is_a_cdm(set(map(stem, files))):
            return files_named(files, _TABLES)
    return None


def find_omop_in(tables: Tables, vocabulary_schema: str | None) -> dict[str, Stored] | None:
    """The CDM's tables in a database."""
    found = {}
    for name in sorted(_TABLES):
        if table := tables.find(name, vocabulary_schema if name in _VOCABULARY else None):
            found[name] = table
    if vocabulary_schema and "concept" not in found:
        raise UserError('The schema that catalog.json gives as "database.vocabulary_schema" has no table CONCEPT.')
    return found if _is_a_cdm(set(found)) else None


def _is_a_cdm(names: set[str]) -> bool:
    return "person" in names and bool(names & {"observation_period", *_LONG_TABLES})


def _places(folder: Path) -> Iterator[File]:
    yield folder
    for inner in sorted(folder.iterdir()):
        if inner.is_dir() and os.access(inner, os.R_OK):
            yield inner
        elif inner.suffix.lower() == ".zip" and zipfile.is_zipfile(inner):
            try:
                archive = zipfile.Path(inner)
            except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError):
                raise UserError(f"{inner} is damaged or cut short. Copy or compress it again.") from None
            yield from (archive, *(part for part in archive.iterdir() if part.is_dir()))


class Omop:
    def __init__(self, tables: Mapping[str, Stored], catalog: Catalog) -> None:
        self.tables = tables
        shared = {"encoding", "separator", "decimal", "date_order", "latest_year"}
        self._reading = catalog.model_dump(include=shared) | {"header_row": 1, "header_rows": 1}
        self.vocabulary = Vocabulary(self._open_vocabulary)

    def person_source(self) -> Source:
        headings = [Heading(name, [], description, unit) for name, (description, unit) in _PERSON_COLUMNS.items()]
        if "death" not in self.tables:  # with no record of deaths, nobody may be called alive
            headings = [heading for heading in headings if heading.name not in ("vital_status", "death_date")]

        def read(positions: list[int]) -> pl.DataFrame:
            return self._people.select(names[position] for position in positions).cast(pl.String)

        def batches(positions: Sequence[int], panel: Sequence[int]) -> Iterator[Batch]:
            yield batch_of(read, positions, panel)

        names = [heading.name for heading in headings]
        note = "An OMOP CDM export: each person's row is built from PERSON, OBSERVATION_PERIOD and DEATH."
        return Source(self.tables["person"].place, headings, [], 0, batches, [note])

    def long_tables(self) -> dict[str, LongTableEntry]:
        entries = {}
        for name, (kind, description, prefix, date) in _LONG_TABLES.items():
            roles = {"code": f"{prefix}_concept_id", "date": date, "patient": "person_id"}
            if name in _RESULTS:
                roles |= {"value": "value_as_number", "unit": "unit"}
            if name in self.tables:
                stated = self._reading | roles | {"kind": kind, "description": description, "code_system": "omop"}
                entries[name] = LongTableEntry.model_validate(stated)
        if "observation_period" in self.tables:
            roles = {"date": _PERIOD_START, "end": _PERIOD_END, "patient": "person_id"}
            entries["observation_period"] = LongTableEntry.model_validate(self._reading | roles)
        return entries

    def equip(self, long: LongTable) -> None:
        """One of the CDM's own tables gets its vocabulary, and results get their units."""
        if long.entry.code_system == "omop" or long.name == "observation_period":
            long.vocabulary = self.vocabulary
        if long.name in _RESULTS:
            long.completed = lambda source: as_results(source, lambda: self.vocabulary.units)

    def _open_vocabulary(self, name: str) -> Source | None:
        # Athena's files are separated by tabs, and their names hold quotation marks that enclose nothing.
        entry = TableEntry.model_validate(self._reading | {"quoted_tabs": False})
        return self.tables[name].open(entry) if name in self.tables else None

    def _read(self, name: str, text: Sequence[str] = (), dates: Sequence[str] = ()) -> pl.DataFrame:
        """A table or column that the export lacks is read as empty."""
        if name not in self.tables:
            return pl.DataFrame(schema={"person_id": pl.String} | dict.fromkeys(dates, pl.Date))
        entry = TableEntry.model_validate(self._reading)
        table = Table(self.tables[name].open(entry), entry, None, "person_id")
        if table.find("person_id") is None:
            raise UserError(f"{table.place} has no column person_id, which the OMOP CDM requires.")
        found = {wanted: table.find(wanted) for wanted in (*text, *dates)}
        table.load(Needs(text=set(filter(None, found.values()))))
        columns = {"person_id": table.ids}
        for wanted, present in found.items():
            cells = pl.Series(dtype=pl.Float64 if wanted in dates else pl.String).extend_constant(None, table.size)
            if present and wanted in dates:
                cells = pl.Series(np.floor(table.column(present, True).days().numbers), nan_to_null=True)
            elif present:
                column = table.column(present, True)
                cells = texts(column.keys).gather(column.codes)
            columns[wanted] = cells.cast(pl.Int32).cast(pl.Date) if wanted in dates else cells
        return pl.DataFrame(columns)

    @cached_property
    def _people(self) -> pl.DataFrame:
        birth = [f"{part}_of_birth" for part in ("year", "month", "day")]
        people = self._read("person", [*birth, *(f"{kind}_concept_id" for kind in _CONCEPTS)])
        start, end = _PERIOD_START, _PERIOD_END
        periods = self._read("observation_period", dates=[start, end]).group_by("person_id")
        deaths = self._read("death", dates=["death_date"]).group_by("person_id")
        for part in (periods.agg(pl.min(start), pl.max(end)), deaths.agg(pl.min("death_date"), died=pl.len() > 0)):
            people = people.join(part, on="person_id", how="left", maintain_order="left")

        held = {concept for kind in _CONCEPTS for concept in people[f"{kind}_concept_id"].drop_nulls().unique()}
        names = self.vocabulary.names(held.difference(["", "0"], *_CONCEPTS.values())) | {"0": ""}
        sex, race, ethnicity = (pl.col(f"{kind}_concept_id").replace(names | own) for kind, own in _CONCEPTS.items())
        year, month, day = (pl.col(part).cast(pl.Int32, strict=False) for part in birth)
        day = pl.when(month.is_null()).then(1).otherwise(day.fill_null(15))
        born = pl.format("{}-{}-{}", year, month.fill_null(7), day).str.to_date("%Y-%m-%d", strict=False)
        last = pl.coalesce("death_date", end)
        return people.select(
            "person_id",
            "year_of_birth",
            "death_date",
            sex=sex,
            race=race,
            ethnicity=ethnicity,
            birth_date=born,
            observation_start_date=start,
            last_follow_up_date=last,
            vital_status=pl.when("died").then(pl.lit("dead")).otherwise(pl.lit("alive")),
            age=(pl.col(start) - born).dt.total_days() / _DAYS_PER_YEAR,
            follow_up_days=(last - pl.col(start)).dt.total_days(),
        )
