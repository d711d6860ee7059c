"""The stored genomes: immutable folders, and a note of which one is selected."""

from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

import polars as pl
from pydantic import Field

from biobank_agent.core.documents import Model, read_document
from biobank_agent.core.errors import UserError
from biobank_agent.core.files import write_atomic
from biobank_agent.core.home import home
from biobank_agent.genome.builds import Build
from biobank_agent.genome.contents import Contents, count_contents, describe_limits, describe_test
from biobank_agent.genome.folders import MANIFEST, discard, draft_folder
from biobank_agent.genome.sex import Sex, as_male, infer_sex
from biobank_agent.genome.tables import PositionTable


class Row(NamedTuple):
    """One allele of one record. `alt` is None in a reference block, and `ref` is None on an array."""

    line: int
    chrom: str
    pos: int
    end: int
    id: str | None
    ref: str | None
    alt: str | None
    copies: int
    others: int
    missing: int
    ploidy: int
    haplotype: int | None
    phase_set: int | None
    depth: int | None
    quality: int | None
    filter: str | None
    doubt: str | None
    derived: bool | None
    mother: int | None
    father: int | None
    frequency: float | None
    effects: str | None
    fraction: float | None
    method: str | None
    detail: str | None


ROW_SCHEMA = pl.Schema(
    dict.fromkeys(Row._fields, pl.String())
    | dict.fromkeys(("pos", "end", "phase_set", "depth", "quality"), pl.Int32())
    | dict.fromkeys(("copies", "others", "missing", "ploidy", "haplotype", "mother", "father"), pl.Int8())
    | {"line": pl.UInt32(), "derived": pl.Boolean(), "frequency": pl.Float32(), "fraction": pl.Float32()}
)


_ADDED_IN_FORMAT_2 = ("fraction", "method", "detail")
_IMPORT_AGAIN = (
    "An earlier release imported this file, and did not check the share of reads, imputation, heteroplasmy, "
    "repeat lengths or every form of phase. Import the file again to add those."
)


def as_rows(frame: pl.DataFrame) -> list[Row]:
    return list(map(Row._make, frame.rows()))


class Quality(Model):
    called: int
    uncertain: int
    heterozygous: int
    homozygous: int
    reference_bases: int
    mean_depth: float | None
    transition_ratio: float | None


class SourceFile(Model):
    name: str
    sha256: str
    software: str | None = None


class GenomeInfo(Model):
    """`fingerprint` digests the files' bytes, the samples read, the build and a stated sex. `id` is its start.

    `test` says in words what kind of test the files suggest, and `limits` what they cannot show.
    """

    schema_version: Literal[1, 2] = Field(2, alias="format_version")
    id: str
    fingerprint: str
    build: Build
    build_evidence: str
    sample: str | None
    mother: str | None = None
    father: str | None = None
    kind: Literal["vcf", "gvcf", "array"]
    records: int
    source: str
    source_sha256: str
    imported: datetime
    synthetic: bool
    quality: Quality
    notes: list[str]
    files: list[SourceFile] = Field(default_factory=list)
    sex: Sex | None = None
    sex_evidence: str | None = None
    contents: Contents = Field(default_factory=Contents)
    test: str = "unknown"
    limits: list[str] = Field(default_factory=list)

    @property
    def lists_variants_only(self) -> bool:
        """Whether a site may be missing because it was sequenced and found to be the reference's."""
        return self.kind == "vcf" and bool(self.contents.snvs) and not self.contents.unsequenced


def with_contents(info: GenomeInfo, rows: pl.LazyFrame) -> GenomeInfo:
    """Add what only the whole table shows."""
    contents = count_contents(rows)
    found = {"contents": contents, "test": describe_test(contents), "limits": describe_limits(contents)}
    if info.sex is None:
        found["sex"], found["sex_evidence"] = infer_sex(rows, info.build, array=info.kind == "array")
    return info.model_copy(update=found)


@dataclass(frozen=True)
class Genome:
    info: GenomeInfo
    table: PositionTable
    _held: list[Row] | None = None

    def rows(self, chrom: str, start: int, end: int) -> list[Row]:
        if self._held is not None:
            return [row for row in self._held if row.pos <= end and row.end >= start]
        return as_rows(self.table.overlapping(chrom, start, end))

    def held(self, chrom: str, start: int, end: int) -> "Genome":
        """A view of one region only, for making many look-ups inside it."""
        frame = self.table.overlapping(chrom, start, end)
        return Genome(self.info, self.table, as_rows(frame)) if frame.height < 5000 else self


def genomes_folder() -> Path:
    return home("genome", "genomes")


def list_genomes() -> list[GenomeInfo]:
    found = [_open(folder).info for folder in genomes_folder().glob("g-*")]
    return sorted(found, key=lambda info: info.imported)


def selected_id() -> str | None:
    note = genomes_folder() / "selected"
    name = note.read_text() if note.exists() else None
    return name if name and (genomes_folder() / name).is_dir() else None


def selected_genome() -> Genome | None:
    name = selected_id()
    return open_genome(name) if name else None


def open_genome(genome_id: str | None = None) -> Genome:
    """That genome, or the selected one. Cheap to call for every request."""
    name = genome_id or selected_id()
    if name is None:
        raise UserError("No genome is selected. Run `biobank-agent genome import FILE` or `genome select ID`.")
    return _open(_folder(name))


def select_genome(genome_id: str) -> GenomeInfo:
    info = _open(_folder(genome_id)).info
    write_atomic(genomes_folder() / "selected", info.id)
    return info


def delete_genome(genome_id: str) -> None:
    """Works on a damaged index too. Never selects another in its place: that could be another person's."""
    with draft_folder(genomes_folder()):
        folder = _folder(genome_id)
        if selected_id() == genome_id:
            (genomes_folder() / "selected").unlink()
        discard(folder)
    _read.cache_clear()


def delete_all_genomes() -> None:
    """Damaged ones and unfinished imports too. Public references stay."""
    with draft_folder(genomes_folder()):
        (genomes_folder() / "selected").unlink(missing_ok=True)
        for folder in genomes_folder().glob("g-*"):
            discard(folder)
    _read.cache_clear()


def _folder(genome_id: str) -> Path:
    for folder in genomes_folder().glob("g-*"):
        if folder.name == genome_id:
            return folder
    raise UserError(f"No genome has the id '{genome_id}'. See `biobank-agent genome list`.")


def _open(folder: Path) -> Genome:
    # Importing a file again replaces an older format's folder, perhaps from another process.
    return _read(folder, folder.stat().st_ino)


@lru_cache(maxsize=4)
def _read(folder: Path, inode: int) -> Genome:
    stored = read_document(folder / MANIFEST, GenomeInfo)
    info = _from_format_1(stored, folder) if stored.schema_version == 1 else stored

    def view(rows: pl.LazyFrame) -> pl.LazyFrame:
        if info.schema_version == 1:
            rows = _with_added_columns(rows)
        return as_male(rows, info.build) if info.sex == "male" else rows

    return Genome(info, PositionTable(folder, view))


def _from_format_1(info: GenomeInfo, folder: Path) -> GenomeInfo:
    """In memory only: the folder stays as it was written."""
    info = with_contents(info, PositionTable(folder, _with_added_columns).scan())
    limits = info.limits if info.kind == "array" or info.synthetic else [*info.limits, _IMPORT_AGAIN]
    files = [SourceFile(name=info.source, sha256=info.source_sha256)]
    return info.model_copy(update={"files": files, "limits": limits})


def _with_added_columns(rows: pl.LazyFrame) -> pl.LazyFrame:
    return rows.with_columns(pl.lit(None, ROW_SCHEMA[name]).alias(name) for name in _ADDED_IN_FORMAT_2)
