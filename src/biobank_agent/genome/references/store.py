"""Which references are installed, and the citations and gaps that every answer carries."""

from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Literal

from pydantic import Field

from biobank_agent.core.documents import Model, read_document
from biobank_agent.core.home import home
from biobank_agent.genome.builds import Build
from biobank_agent.genome.folders import MANIFEST
from biobank_agent.genome.index import Genome
from biobank_agent.genome.tables import PositionTable

Kind = Literal[
    "clinvar", "genes", "exons", "transcripts", "frequencies", "constraint", "hgnc", "hpo", "pgx", "guidance", "chain"
]
BUILD_FREE = ("constraint", "hgnc", "hpo", "pgx", "guidance")


class Citation(Model):
    kind: str
    version: str
    sha256: str
    source: str
    build: Build | None = None


class Answer(Model):
    """`gaps` says what could not be checked. A gap is never a negative result."""

    genome: str | None
    build: Build | None
    citations: list[Citation]
    gaps: list[str]


class Reference(Citation):
    """One that was `lifted_from` the other build has the original's `sha256`, and that of its `chain`."""

    schema_version: Literal[1, 2] = Field(2, alias="format_version")
    added: datetime
    records: int
    lifted_from: Build | None = None
    chain: str | None = None

    @property
    def summary(self) -> str:
        return f"{slot(self.kind, self.build)}: version {self.version}, {self.records:,} records, sha256 {self.sha256}"


class Converted(Model):
    version: str | None = None
    build: Build | None = None
    records: int


def references_folder(synthetic: bool = False) -> Path:
    """The demo's invented references are kept apart, so that no real genome is ever read against them."""
    return home("genome", "demo-references" if synthetic else "references")


def slot(kind: str, build: str | None) -> str:
    return kind if kind in BUILD_FREE else f"{kind}-{build}"


def list_references(synthetic: bool = False) -> list[Reference]:
    notes = sorted(references_folder(synthetic).glob("*.current"))
    return [_manifest(note.with_name(note.read_text())) for note in notes]


def references_for(genome: Genome) -> dict[str, Reference]:
    """Those that are used with this genome, by kind."""
    stored = list_references(genome.info.synthetic)
    return {each.kind: each for each in stored if each.build in (None, genome.info.build)}


def current_folder(root: Path, kind: str, build: Build | None) -> Path | None:
    note = root / f"{slot(kind, build)}.current"
    return root / note.read_text() if note.exists() else None


class Sources:
    """Finds the references that fit one genome, and keeps account of those used and those missing."""

    def __init__(self, genome: Genome | None, build: Build | None = None) -> None:
        """`build` is for use without a genome."""
        self._genome = genome.info if genome else None
        self._build = genome.info.build if genome else build
        self._root = references_folder(bool(genome and genome.info.synthetic))
        self.citations: list[Citation] = []
        self.gaps: list[str] = []
        if genome and genome.info.synthetic:
            self.gap("This is the synthetic demo genome. It and its references are invented, and mean nothing.")

    def folder(self, kind: Kind, lost: str | None = None) -> Path | None:
        """`lost` says what cannot be done without this reference, and makes its absence a stated gap."""
        folder = current_folder(self._root, kind, self._build)
        if folder is None:
            if lost:
                self.gap(self._missing(kind, lost))
            return None
        if lost and (other := _manifest(folder).lifted_from):
            self.gap(f"The {kind} reference was lifted over from {other}, and lacks what has no single place here.")
        citation = Citation(**_manifest(folder).model_dump(include=set(Citation.model_fields)))
        if citation not in self.citations:
            self.citations.append(citation)
        return folder

    def table(self, kind: Kind, lost: str | None = None) -> PositionTable | None:
        folder = self.folder(kind, lost)
        return _table(folder) if folder else None

    def is_lifted(self, kind: Kind) -> bool:
        folder = current_folder(self._root, kind, self._build)
        return bool(folder and _manifest(folder).lifted_from)

    def _missing(self, kind: Kind, lost: str) -> str:
        fetch = "biobank-agent genome reference fetch"
        if kind in BUILD_FREE:
            return f"No {kind} reference, so {lost}. Run `{fetch} {kind}`."
        missing = f"No {kind} reference for {self._build}, so {lost}."
        advice = f"Run `{fetch} {kind} --build {self._build}`"
        if kind != "chain" and any(self._root.glob(f"{kind}-*.current")):
            return f"{missing} The one added is on the other build. {advice}, or `{fetch} chain` to lift that one over."
        return f"{missing} {advice}."

    def gap(self, text: str) -> None:
        if text not in self.gaps:
            self.gaps.append(text)

    def answer(self) -> Answer:
        genome, build = (self._genome.id, self._genome.build) if self._genome else (None, None)
        return Answer(genome=genome, build=build, citations=self.citations, gaps=self.gaps)


@lru_cache(maxsize=32)
def _manifest(folder: Path) -> Reference:
    return read_document(folder / MANIFEST, Reference)


@lru_cache(maxsize=8)
def _table(folder: Path) -> PositionTable:
    return PositionTable(folder)
