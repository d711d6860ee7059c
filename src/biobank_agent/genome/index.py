"""The stored genomes: immutable folders, and a note of which one is selected."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from tempfile import mkdtemp
from typing import Literal, NamedTuple, TypeVar

import polars as pl

from biobank_agent.core.documents import Model, check_version, parse_document, read_plain
from biobank_agent.core.errors import BusyError, UserError
from biobank_agent.core.files import write_atomic
from biobank_agent.core.home import home
from biobank_agent.genome.builds import Build
from biobank_agent.genome.tables import PositionTable

FORMAT_VERSION = 1
M = TypeVar("M", bound=Model)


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


ROW_SCHEMA = pl.Schema(
    dict.fromkeys(Row._fields, pl.String())
    | dict.fromkeys(("pos", "end", "phase_set", "depth", "quality"), pl.Int32())
    | dict.fromkeys(("copies", "others", "missing", "ploidy", "haplotype", "mother", "father"), pl.Int8())
    | {"line": pl.UInt32(), "derived": pl.Boolean(), "frequency": pl.Float32()}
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


class GenomeInfo(Model):
    """`fingerprint` digests the source's bytes, the samples read and the build. `id` is its start."""

    format_version: int = FORMAT_VERSION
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


def open_genome(genome_id: str | None = None) -> Genome:
    """That genome, or the selected one. Cheap to call for every request."""
    name = genome_id or selected_id()
    if name is None:
        raise UserError("No genome is selected. Run `biobank-agent genome import FILE` or `genome select ID`.")
    for folder in genomes_folder().glob("g-*"):
        if folder.name == name:
            return _open(folder)
    raise UserError(f"No genome has the id '{name}'. See `biobank-agent genome list`.")


def select_genome(genome_id: str) -> GenomeInfo:
    info = open_genome(genome_id).info
    write_atomic(genomes_folder() / "selected", info.id)
    return info


def delete_genome(genome_id: str) -> None:
    """Never selects another in its place: that could be another person's."""
    folder = open_genome(genome_id).table.folder
    with draft_folder(genomes_folder()) as draft:
        if selected_id() == genome_id:
            (genomes_folder() / "selected").unlink()
        folder.rename(draft / "deleted")
    _open.cache_clear()


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """A private folder for the one writer allowed at a time. Clears what a killed writer left."""
    from filelock import FileLock, Timeout

    try:
        with FileLock(parent / ".lock", timeout=0, mode=0o600):
            for stale in parent.glob(".draft-*"):
                shutil.rmtree(stale)
            draft = Path(mkdtemp(dir=parent, prefix=".draft-"))
            try:
                yield draft
            finally:
                shutil.rmtree(draft, ignore_errors=True)
    except Timeout:
        raise BusyError("Another process is changing the stored genomes or references. Try again after it.") from None


def publish(draft: Path, folder: Path) -> None:
    """Freeze the draft as `folder`. A folder of that name has the same content, and stays."""
    if not folder.exists():
        for path in draft.iterdir():
            path.chmod(0o400)
        draft.rename(folder)


def read_manifest(folder: Path, model: type[M]) -> M:
    path = folder / "manifest.json"
    plain = read_plain(path)
    check_version(plain.get("format_version") if isinstance(plain, dict) else None, FORMAT_VERSION, str(path))
    return parse_document(plain, model, source=str(path))


@lru_cache(maxsize=4)
def _open(folder: Path) -> Genome:
    return Genome(read_manifest(folder, GenomeInfo), PositionTable(folder))
