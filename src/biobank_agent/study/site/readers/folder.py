"""A site's folder opened: its main table, and the long tables beside it."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from biobank_agent.core.errors import UserError
from biobank_agent.study.site.readers.catalog import Catalog, LongTableEntry, read_catalog
from biobank_agent.study.site.readers.databases.database import Database
from biobank_agent.study.site.readers.databases.tables import Tables
from biobank_agent.study.site.readers.derived import Export
from biobank_agent.study.site.readers.formats import (
    described,
    files_named,
    foreign_files,
    named_file,
    open_source,
    stem,
    stored_file,
    table_files,
)
from biobank_agent.study.site.readers.long_tables import USUAL_KINDS, LongTable
from biobank_agent.study.site.readers.omop import Omop, find_omop, find_omop_in
from biobank_agent.study.site.readers.people import People
from biobank_agent.study.site.readers.redcap import apply_dictionary, is_dictionary
from biobank_agent.study.site.readers.redcap_results import tables_of_results
from biobank_agent.study.site.readers.redcap_rows import has_several_rows, split_records
from biobank_agent.study.site.readers.source import File, Source
from biobank_agent.study.site.readers.spelling import name_key
from biobank_agent.study.site.readers.table import Table
from biobank_agent.study.site.readers.ukb import is_ukb, read_ukb
from biobank_agent.study.site.readers.ukb_fields import is_codebook

USUAL_LONG_TABLES = tuple(USUAL_KINDS)


@dataclass(frozen=True)
class Folder:
    path: Path
    catalog: Catalog
    people: People
    long_tables: Mapping[str, LongTable]
    """The exposed ones."""
    all_long_tables: list[str]
    unread_files: list[str]
    """Tables that nothing asks for."""
    foreign_files: Mapping[str, str]
    """What else it holds that no reader opens, and what each seems to be."""
    database: Database

    def long_table(self, name: str) -> LongTable | None:
        return next((table for each, table in self.long_tables.items() if name_key(each) == name_key(name)), None)

    def tables_of(self, source: str) -> list[LongTable]:
        """All of one kind, or else the one of this name."""
        of_kind = [table for table in self.long_tables.values() if table.kind == source]
        return of_kind or list(filter(None, [self.long_table(source)]))


def open_folder(path: Path, database: Database, exposed: Collection[str] | None, opted_out: Collection[str]) -> Folder:
    try:
        files = table_files(path)
    except OSError as error:
        raise UserError(f"Cannot read the site's folder {path}: {error.strerror}.") from None
    catalog = read_catalog(path)
    tables = {*USUAL_LONG_TABLES, *map(str.lower, catalog.tables)}
    placed = {name.lower() for name, entry in catalog.tables.items() if entry.file or entry.table}
    by_stem = files_named(files, tables - placed)
    entries = {name: LongTableEntry() for name in USUAL_LONG_TABLES if name in by_stem}
    _check_places(path, catalog)
    in_database = Tables(database)
    omop, used = _find_omop(path, catalog, files, in_database)
    if omop:
        export = Export(omop.person_source())
        entries |= omop.long_tables()
    elif catalog.table:
        source = in_database.named_in_catalog(catalog.table, "table").open(catalog)
        export, used = _understood(source, path, catalog, files)
    else:
        main, export, used = _open_export(path, catalog, files)
        entries.pop(stem(main), None)
    people = People(Table(export.people, catalog, exposed, export.patient), catalog.rows, opted_out)
    # A file of the same name comes first.
    derived = {name: table for name, table in export.tables.items() if name not in by_stem}
    entries |= {name: table.entry for name, table in derived.items()}

    long_tables = {}
    for name, stated in catalog.tables.items():  # an entry adds to what is known of a usual table
        known = entries.pop(name.lower(), stated)
        entries[name] = known.model_copy(update={key: getattr(stated, key) for key in stated.model_fields_set})
    for name, entry in entries.items():
        file = named_file(path, entry.file) if entry.file else by_stem.get(name.lower())
        inherited = {key: getattr(entry, key) or getattr(catalog, key) for key in ("date_order", "latest_year")}
        entry = entry.model_copy(update=inherited)
        opener: Callable[[], Source]
        if entry.table:
            opener = partial(in_database.named_in_catalog(entry.table, f"tables.{name}.table").open, entry)
        elif omop and not entry.file and name.lower() in omop.tables:
            opener = partial(omop.tables[name.lower()].open, entry)
        elif file:
            opener = partial(open_source, file, entry)
            used.append(file)
        elif name.lower() in derived:
            opener = derived[name.lower()].open
        elif catalog.database:
            opener = partial(in_database.named_in_catalog(name, f"tables.{name}.table").open, entry)
        else:
            raise UserError(f"{path / 'catalog.json'}: the table '{name}' needs \"file\", with the name of its file.")
        columns = _exposed_columns(name, _whole_table(name, people.table), exposed)
        if columns is None or columns:
            long_tables[name] = LongTable(name, entry, opener, people, columns)
            if omop:
                omop.equip(long_tables[name])
    instruments = [long for name, long in long_tables.items() if name in derived and derived[name].is_an_instrument]
    long_tables |= tables_of_results(instruments)
    unread = [file.name for file in files if file not in used]
    every_table = [_whole_table(name, people.table) for name in entries]
    return Folder(path, catalog, people, long_tables, every_table, unread, _foreign(path, catalog, used), database)


def _check_places(folder: Path, catalog: Catalog) -> None:
    for entry in (catalog, *catalog.tables.values()):
        if entry.table and (entry.file or not catalog.database):
            raise UserError(f'{folder / "catalog.json"}: "table" needs "database", and cannot stand beside "file".')


def _find_omop(folder: Path, catalog: Catalog, files: list[File], tables: Tables) -> tuple[Omop | None, list[File]]:
    """If the site has no main table of its own. Also gives the files that hold the CDM."""
    if catalog.file or catalog.table or "data" in map(stem, files):
        return None, []
    if catalog.database:
        if stored := find_omop_in(tables, catalog.database.vocabulary_schema):
            return Omop(stored, catalog), []
        raise UserError(
            f'{folder / "catalog.json"} needs "table", with the name of the table that has a row for each patient. '
            'For an OMOP CDM, give the schema that holds PERSON as "database.schema".'
        )
    if cdm := find_omop(folder):
        return Omop({name: stored_file(file) for name, file in cdm.items()}, catalog), list(cdm.values())
    return None, []


def _open_export(folder: Path, catalog: Catalog, files: list[File]) -> tuple[File, Export, list[File]]:
    """The main file, what it holds, and all the files that it took to say so."""
    explaining = [*filter(is_codebook, files), *_dictionaries(folder, catalog, files)]
    main = _main_file(folder, catalog, [file for file in files if file not in explaining])
    export, used = _understood(open_source(main, catalog), folder, catalog, files)
    return main, export, [main, *used]


def _understood(source: Source, folder: Path, catalog: Catalog, files: list[File]) -> tuple[Export, list[File]]:
    """What the main table holds, and the files that explain it."""
    codebooks = list(filter(is_codebook, files))
    dictionaries = [file for file in _dictionaries(folder, catalog, files) if file not in codebooks]
    if not dictionaries and is_ukb(source, codebooks):
        return read_ukb(source, catalog, codebooks), codebooks
    patient = apply_dictionary(source, dictionaries[0]) if dictionaries else None
    export = split_records(source, catalog, patient) if has_several_rows(source) else Export(source, patient)
    return export, dictionaries


def _foreign(folder: Path, catalog: Catalog, used: list[File]) -> dict[str, str]:
    read = [*map(str, used), str(folder / (catalog.genotypes.file or "catalog.json"))]
    if catalog.database and catalog.database.file:
        read += [f"{folder / catalog.database.file}{ending}" for ending in ("", "-wal", "-shm", ".wal")]
    return {
        name: kind
        for name, kind in foreign_files(folder).items()
        if not any(Path(file).is_relative_to(folder / name) for file in read)
    }


def _dictionaries(folder: Path, catalog: Catalog, files: list[File]) -> list[File]:
    if catalog.dictionary:
        return [named_file(folder, catalog.dictionary)]
    found = list(filter(is_dictionary, files))
    if len(found) > 1:
        raise UserError(f'{folder} holds several REDCap dictionaries. Name one in catalog.json as "dictionary".')
    return found


def _main_file(folder: Path, catalog: Catalog, files: list[File]) -> File:
    if catalog.file:
        return named_file(folder, catalog.file)
    candidates = [file for file in files if stem(file) == "data"] or [
        file for file in files if stem(file) not in USUAL_LONG_TABLES and stem(file) not in catalog.tables
    ]
    if not candidates:
        foreign = f" It cannot read {described(others)}." if (others := foreign_files(folder)) else ""
        raise UserError(
            f"{folder} holds no table. Put one there as data.csv, or as a TSV, Excel, Parquet, SPSS, Stata or SAS file."
            + foreign
        )
    if len(candidates) > 1:
        raise UserError(
            f"{folder} holds several tables ({', '.join(file.name for file in candidates[:8])}). "
            'Name the one with a row for each patient in catalog.json: "file": "NAME".'
        )
    return candidates[0]


def _whole_table(name: str, main: Table) -> str:
    """How a policy lists a whole long table. Listing a column must not expose a table of the same name."""
    return f"{name}.*" if main.find_any(name) else name


def _exposed_columns(table: str, whole: str, exposed: Collection[str] | None) -> list[str] | None:
    if exposed is None or {name_key(whole), name_key(f"{table}.*")} & set(map(name_key, exposed)):
        return None
    return [name[len(table) + 1 :] for name in exposed if name.casefold().startswith(f"{table.casefold()}.")]
