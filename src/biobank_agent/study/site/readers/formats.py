"""Which files in a site's folder are tables, and which reader opens each."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from biobank_agent.core.errors import UserError
from biobank_agent.study.site.readers.catalog import TableEntry
from biobank_agent.study.site.readers.delimited import open_delimited
from biobank_agent.study.site.readers.parquet import open_parquet
from biobank_agent.study.site.readers.source import File, Source, Stored
from biobank_agent.study.site.readers.stats_files import FORMATS, open_stats_file

_Part = TypeVar("_Part")
_TEXT = (".csv", ".tsv", ".txt", ".tab", ".psv", ".dat")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PARQUET = (".parquet", ".pq")
_ENDINGS = (*_TEXT, *(f"{ending}.gz" for ending in _TEXT), ".gz", *_WORKBOOKS, *_PARQUET, *FORMATS)
_FILES_NAMED = 15
_ACCOMPANYING = (".sas7bcat", ".tbi", ".csi", ".md5", ".md", ".pdf", ".docx", ".log", "thumbs.db")
_ABOUT_THE_DATA = ("readme", "license", "licence")
_FOREIGN = {
    **dict.fromkeys([".json", ".ndjson", ".jsonl"], "FHIR or other JSON"),
    **dict.fromkeys([".xml", ".hl7"], "FHIR, HL7 or other XML"),
    **dict.fromkeys([".bed", ".bim", ".fam", ".ped", ".map", ".pgen", ".pvar", ".psam"], "PLINK"),
    **dict.fromkeys([".bgen", ".bgi", ".sample", ".gen"], "BGEN"),
    **dict.fromkeys([".bam", ".cram", ".fastq", ".fq"], "sequence reads"),
    **dict.fromkeys([".rds", ".rda", ".rdata"], "R data"),
    **dict.fromkeys([".dcm", ".nii"], "images"),
    **dict.fromkeys([".zip", ".tar", ".tgz", ".7z"], "an archive"),
    **dict.fromkeys([".db", ".sqlite", ".sqlite3", ".duckdb"], "a database that catalog.json does not name"),
    ".bcf": "BCF",
}


def stem(file: File) -> str:
    return file.name.lower().partition(".")[0]


def table_files(folder: File) -> list[File]:
    files = (file for file in folder.iterdir() if not file.name.startswith((".", "~$")) and file.is_file())
    tables = (file for file in files if file.name.lower().endswith(_ENDINGS) and ".vcf" not in file.name.lower())
    tables = (file for file in tables if Path(file.name.lower().removesuffix(".gz")).suffix not in _FOREIGN)
    tables = (file for file in tables if stem(file) not in _ABOUT_THE_DATA)
    return sorted(tables, key=lambda file: file.name)


def foreign_files(folder: Path) -> dict[str, str]:
    """Files and folders that hold data in a form that no reader opens, each with what it seems to be."""
    found = {}
    for path in sorted(folder.iterdir()):
        name = path.name.lower()
        if name.startswith((".", "~$", "catalog.json", "policy.y")) or name.endswith(_ACCOMPANYING):
            continue
        if stem(path) in _ABOUT_THE_DATA:
            continue
        if path.is_dir():
            found[path.name] = "a folder"
        elif kind := _FOREIGN.get(Path(name.removesuffix(".gz").removesuffix(".zst")).suffix):
            found[path.name] = kind
        elif not name.endswith((*_ENDINGS, ".vcf", ".vcf.bgz")):
            found[path.name] = "an unknown format"
    return found


def described(foreign: Mapping[str, str]) -> str:
    named = [f"'{name}' ({kind})" for name, kind in foreign.items()]
    more = f" and {len(named) - _FILES_NAMED:,} more" if len(named) > _FILES_NAMED else ""
    return ", ".join(named[:_FILES_NAMED]) + more


def files_named(files: Sequence[File], names: Collection[str]) -> dict[str, File]:
    """The file of each of these tables, where it has one."""
    found: dict[str, File] = {}
    for file in (file for file in files if stem(file) in names):
        if (other := found.setdefault(stem(file), file)) is not file:
            raise UserError(f"{other} and {file.name} could both be the table {stem(file)}. Join them, or keep one.")
    return found


def named_file(folder: Path, name: str) -> Path:
    file = folder / name
    if not file.is_file():
        raise UserError(f"{folder / 'catalog.json'} names the file '{name}', which is not in that folder.")
    return file


def stored_file(file: File) -> Stored:
    return Stored(str(file), partial(open_source, file))


def open_source(file: File, entry: TableEntry) -> Source:
    """Columns are read at different times, so a file that changes in between would mix up patients."""
    stamp, source = _stamp(file), _open_by_ending(file, entry)

    def unchanged(read: Callable[..., Iterator[_Part]], *arguments: object) -> Iterator[_Part]:
        if _stamp(file) == stamp:
            yield from read(*arguments)
        if _stamp(file) != stamp:
            raise UserError(f"{file} changed while the study was using it. Start the study again.")

    blocks = partial(unchanged, source.blocks) if source.blocks else None
    return replace(source, batches=partial(unchanged, source.batches), blocks=blocks)


def _stamp(file: File) -> tuple[int, int] | None:
    try:
        status = (file if isinstance(file, Path) else Path(str(file.root.filename))).stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def _open_by_ending(file: File, entry: TableEntry) -> Source:
    ending = Path(file.name).suffix.lower()
    if ending not in (*_WORKBOOKS, *_PARQUET, *FORMATS):
        return open_delimited(file, entry)
    if not isinstance(file, Path):
        raise UserError(f"{file} cannot be read inside an archive. Unpack it.")
    if ending in _WORKBOOKS:
        from biobank_agent.study.site.readers.excel import open_excel

        return open_excel(file, entry)
    return open_parquet(file) if ending in _PARQUET else open_stats_file(file, entry)
