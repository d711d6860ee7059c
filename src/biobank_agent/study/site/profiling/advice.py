"""For the steward: how the files were read, and what the catalog should say about them."""

from collections.abc import Iterator

import numpy as np

from biobank_agent.cohorts.concepts import concept_named
from biobank_agent.cohorts.units import unit_named
from biobank_agent.core.errors import UserError
from biobank_agent.study.model.dated_records import PERIODS
from biobank_agent.study.model.profile import ColumnProfile, Profile
from biobank_agent.study.site.profiling.kinds import likely_sentinels
from biobank_agent.study.site.profiling.long_tables import survey_of
from biobank_agent.study.site.readers.catalog import unknown_keys
from biobank_agent.study.site.readers.column import SiteColumn
from biobank_agent.study.site.readers.folder import Folder
from biobank_agent.study.site.readers.formats import described
from biobank_agent.study.site.readers.long_tables import WHOLLY_SURVEYED_ROWS
from biobank_agent.study.site.readers.spelling import name_words
from biobank_agent.study.site.readers.table import Needs, Table

_NAMES_LISTED = 15


def how_it_was_read(folder: Folder, min_cell: int, readable: bool) -> list[str]:
    people, table = folder.people, folder.people.table
    lines = [table.place, *table.source.notes]
    if table.patient:
        lines.append(f"Patients are told apart by '{table.patient}'.")
    if readable:
        lines.append(f"{table.size:,} rows and {len(table.names):,} columns, for {people.size:,} patients.")
        if unknown := people.unknown_opt_outs:
            lines.append(f"{unknown:,} of the ids under opted_out match no patient. Check how they are spelt.")
        for name, long in folder.long_tables.items():
            roles = "".join(f"; {role.replace('_', ' ')} in '{column}'" for role, column in long.roles.items())
            survey = survey_of(long, min_cell)
            rows, strangers = f"{survey.table.size:,} rows", np.count_nonzero(survey.owners < 0)
            if survey.table.size > WHOLLY_SURVEYED_ROWS:
                rows = f"a sample of {rows}"
            left_out = f" {strangers:,} of them match no patient and are left out." if strangers else ""
            lines.append(f"Table {name}: {rows}{roles}.{left_out}")
    return lines


def catalog_advice(folder: Folder, profile: Profile, min_cell: int) -> tuple[list[str], list[str]]:
    """Problems, and suggestions."""
    people, table = folder.people, folder.people.table
    problems: list[str] = []
    suggestions = list(_about_files(folder))
    quantities = [column for column in profile.columns if column.kind in ("number", "date")]
    people.load(Needs(numbers={column.name for column in quantities}))
    read = [(column, people.column(column.name, column.kind == "date")) for column in quantities]
    for each in profile.tables:
        long = survey_of(folder.long_tables[each.name], min_cell).table
        read += [(c, long.column(c.name, c.kind == "date")) for c in each.columns if c.kind in ("number", "date")]
    for shown, column in read:
        try:
            suggestions += _about_values(shown, column, min_cell)
        except UserError as error:
            problems.append(str(error))

    usable = [column.name for column in profile.columns if column.kind != "identifier"]
    if emptied := [name for name in usable if people.lost_by_the_rule(name) > people.size / 2]:
        suggestions.append(
            f'"rows" leaves {_listed(emptied)} empty for most patients, although their other rows have a value. '
            'With "keep", add "fill": true to take each value from a row that has one.'
        )
    unexplained = [c.name for c in profile.columns if c.kind == "number" and 1 < len(c.codes) < 8 and not c.meanings]
    if unexplained:
        suggestions.append(f'If the numbers in {_listed(unexplained)} are codes, give their meanings under "values".')
    if unitless := [column.name for column in profile.columns if _lacks_unit(column)]:
        suggestions.append(f'Give a "unit" for {_listed(unitless)}.')
    return problems, [*suggestions, *_stray_entries(table, *(long.table for long in folder.long_tables.values()))]


def _about_files(folder: Folder) -> Iterator[str]:
    if folder.people.table.patient is None and folder.catalog.patient is None:
        yield (
            'No column is plainly a patient id, so each row counts as one person. Name it as "patient", '
            'or write "patient": false.'
        )
    if folder.unread_files:
        yield f'Not read: {_listed(folder.unread_files)}. To use a file as a long table, list it under "tables".'
    if folder.foreign_files:
        yield (
            f"Not read, and so in no study: {described(folder.foreign_files)}. Export records as CSV or OMOP tables, "
            "and genotypes as a VCF."
        )
    if unknown := unknown_keys(folder.catalog):
        yield f"These keys of catalog.json are not known, and are ignored: {_listed(unknown)}."
    for name, long in folder.long_tables.items():
        needed = ["end"] if long.kind == PERIODS else ["code"] if long.kind else []
        if lacking := [role for role in (*needed, "date") if role not in long.roles]:
            yield f'The table {name} has no plain {" or ".join(lacking)} column. Name it under "tables.{name}".'
        yield from _stray_entries(long.table)


def _stray_entries(table: Table, *others: Table) -> Iterator[str]:
    tables = [table, *others]
    if stray := [name for name in table.entry.columns if not any(each.find_any(name) for each in tables)]:
        yield f"catalog.json describes {_listed(stray)}, but {table.place} has no such column."


def _about_values(shown: ColumnProfile, column: SiteColumn, min_cell: int) -> Iterator[str]:
    numbers, invalid = column.days() if shown.kind == "date" else column.numbers()
    if shown.kind == "number" and (limits := column.limits()):
        invalid = invalid & (limits.signs == 0)
    if invalid.any():
        yield (
            f"'{shown.name}' holds something other than a {shown.kind} in {np.count_nonzero(invalid):,} of its rows. "
            'They will count as invalid, unless their codes are listed under "missing".'
        )
    for code in likely_sentinels(column, numbers, min_cell) if shown.kind == "number" else []:
        yield f"In '{shown.name}', {code} looks like a code for missing. If it is, list it under \"missing\"."


def _lacks_unit(column: ColumnProfile) -> bool:
    words = name_words(column.name)
    if column.kind != "number" or column.unit or column.meanings or any(map(unit_named, words[1:])):
        return False
    concepts = map(concept_named, (column.name, "_".join(words), *words))
    return any(concept and concept.unit and concept.name != "age" for concept in concepts)


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _NAMES_LISTED:,} more" if len(names) > _NAMES_LISTED else ""
    return ", ".join(f"'{name}'" for name in names[:_NAMES_LISTED]) + more
