"""Transcripts: their exons from a GTF or a table, and their coding sequences from a FASTA.

A gene's *main* transcript is the one that variants are named on. Its other whole coding transcripts are
kept too. The `exons` reference is the same without sequences. In a row, `starts` and `ends` list the exons
by position, the coding span includes the stop codon, and `offset` and `size` place the sequence in one file.
"""

import re
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import polars as pl

from biobank_agent.core.errors import UserError
from biobank_agent.core.files import write_atomic
from biobank_agent.genome.builds import Build
from biobank_agent.genome.consequences.transcript import SPLICE_REGION, Transcript
from biobank_agent.genome.folders import write_frame
from biobank_agent.genome.intervals import Intervals
from biobank_agent.genome.references import gtf
from biobank_agent.genome.references.genes import SPANS, GeneIds, read_span_table, read_spans
from biobank_agent.genome.references.store import Converted
from biobank_agent.genome.source import read_bytes

TABLE, SEQUENCES = "transcripts.parquet", "sequences.txt"
MAX_FASTA_BYTES = 400 * 2**20
_PRESUMED_UTR = 8  # Without exon lines, this many bases beside the coding span are taken for UTR.
_ARGUMENTS = "name chrom strand starts ends coding_start coding_end padding has_start has_utrs main".split()


class TranscriptSet:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        if (folder / TABLE).exists():
            self.table = pl.read_parquet(folder / TABLE, glob=False)
        else:  # Format 1 kept only each gene's coding stretches.
            assert (folder / SPANS).exists()
            self.table = _with_sequences(_assemble(*_from_spans(read_spans(folder))), None)[0]
        self._columns = self.table.select(*_ARGUMENTS, "offset", "size")
        self._ids = self.table.select("gene", "ensembl", "entrez")
        self._built: dict[int, Transcript] = {}

    @cached_property
    def spans(self) -> Intervals:
        return Intervals(self.table.with_row_index("number"))

    @cached_property
    def exons(self) -> Intervals:
        """With their splice regions. Of other transcripts, only coding exons that the main one lacks."""
        start, end = pl.col("starts"), pl.col("ends")
        rows = self.table.with_row_index("number").drop("pos", "end").explode("starts", "ends")
        coding = (end >= pl.col("coding_start")) & (start <= pl.col("coding_end"))
        rows = rows.with_columns(
            low=pl.when(coding).then(pl.max_horizontal(start, "coding_start")),
            high=pl.when(coding).then(pl.min_horizontal(end, "coding_end")),
        )
        main, others = rows.filter("main"), rows.filter(~pl.col("main"), coding)
        rows = pl.concat([main, others.join(main, on=["gene", "chrom", "low", "high"], how="anti")])
        return Intervals(rows.select("number", "chrom", pos=start - SPLICE_REGION, end=end + SPLICE_REGION))

    @cached_property
    def _sequences(self) -> memoryview:
        return np.memmap(self._folder / SEQUENCES, np.uint8, "r").data

    def gene(self, number: int) -> GeneIds:
        symbol, ensembl, entrez = self._ids.row(number)
        return symbol, ensembl, entrez

    def transcript(self, number: int) -> Transcript:
        if number not in self._built:
            *arguments, offset, size = self._columns.row(number)
            sequence = str(self._sequences[offset : offset + size], "ascii") if size else ""
            self._built[number] = Transcript(**dict(zip(_ARGUMENTS, arguments, strict=True)), sequence=sequence)
        return self._built[number]


@lru_cache(maxsize=2)
def open_transcripts(folder: Path) -> TranscriptSet:
    return TranscriptSet(folder)


def transcript_files(path: Path) -> list[Path]:
    files = sorted(path.glob("[!.]*")) if path.is_dir() else []
    found = [
        [file for file in files if re.search(rf"\.({endings})(\.b?gz)?$", file.name, re.IGNORECASE)]
        for endings in ("gtf", "fa|fasta|fna")
    ]
    if any(len(each) != 1 for each in found):
        raise UserError(f"{path} must be a folder with one GTF and one FASTA of its coding sequences, gzipped or not.")
    return [each[0] for each in found]


def convert_transcripts(path: Path, folder: Path, build: Build | None) -> Converted:
    annotation, fasta = transcript_files(path)
    return _convert(annotation, fasta, folder, build)


def convert_exons(path: Path, folder: Path, build: Build | None) -> Converted:
    return _convert(path, None, folder, build)


def _convert(path: Path, fasta: Path | None, folder: Path, build: Build | None) -> Converted:
    table = _assemble(*(_from_gtf(path) if gtf.is_gtf(path) else _from_spans(read_span_table(path))))
    if table["coding_start"].count() == 0:
        raise UserError(f"{path} holds no CDS on a human chromosome.")
    version, found = gtf.version_and_build(path, table, build)
    table, sequences = _with_sequences(table, fasta)
    if fasta and not sequences:
        raise UserError(
            f"No sequence in {fasta} has the id and the coding length of a transcript in {path.name}. "
            "Use the CDS FASTA of the same release, not the cDNA or the genome."
        )
    write_frame(folder / TABLE, table, compression="lz4")
    write_atomic(folder / SEQUENCES, sequences)
    return Converted(version=version, build=found, records=table.height)


def _from_gtf(path: Path) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each transcript's lines, and what is said of it, joined by `key`."""
    lines, described = [], []
    for rows in gtf.read_features(path, ["exon", "CDS", "start_codon", "stop_codon"]):
        own = pl.coalesce(gtf.attribute("transcript_id"), gtf.attribute("gene_id"))
        rows = rows.with_columns(key=pl.col("chrom") + " " + own)
        lines.append(rows.select("key", "feature", "pos", "end", pl.col("frame").cast(pl.Int8, strict=False)))
        described.append(rows.unique("key", keep="first").select("key", "chrom", "strand", "attributes"))

    def tagged(pattern: str) -> pl.Expr:
        return pl.col("attributes").str.contains(f'tag "(?:{pattern})"')

    version = gtf.attribute("transcript_version")
    biotype = gtf.attribute("transcript_biotype", "transcript_type")
    about = pl.concat(described).unique("key", keep="first")
    about = about.select(
        "key",
        "chrom",
        "strand",
        **gtf.gene_columns(),
        name=pl.concat_str(gtf.attribute("transcript_id"), version, separator=".", ignore_nulls=True).replace("", None),
        favour=4 * tagged("MANE.Select") + 2 * tagged("Ensembl_canonical"),
        whole=~tagged("cds_(start|end)_NF") & (biotype.is_null() | biotype.is_in(["protein_coding", "mRNA"])),
        agreed=tagged("CCDS"),
        open_start=tagged("cds_start_NF"),
    )
    return pl.concat(lines), about.drop_nulls("gene")


def _from_spans(spans: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A table's rows are coding exons, and all those of a gene are read as one transcript."""
    spans = spans.with_columns(key=pl.col("chrom") + " " + pl.col("gene"))
    if "strand" not in spans.columns:
        spans = spans.with_columns(strand=pl.lit(None, pl.String))
    lines = spans.select("key", "pos", "end", feature=pl.lit("CDS"), frame=pl.lit(None, pl.Int8))
    about = spans.unique("key").select("key", "chrom", "strand", "gene", "ensembl", "entrez")
    return lines, about.with_columns(name=pl.lit(None, pl.String), favour=0, whole=True, agreed=False, open_start=True)


def _assemble(lines: pl.DataFrame, about: pl.DataFrame) -> pl.DataFrame:
    feature, pos, end = pl.col("feature"), pl.col("pos"), pl.col("end")
    coding = lines.filter(feature.is_in(["CDS", "stop_codon"]))
    facts = (
        lines.sort("pos")
        .group_by("key")
        .agg(
            coding_start=pos.filter(feature.is_in(["CDS", "stop_codon"])).min(),
            coding_end=end.filter(feature.is_in(["CDS", "stop_codon"])).max(),
            low_frame=pl.col("frame").filter(feature == "CDS").first(),
            high_frame=pl.col("frame").filter(feature == "CDS").last(),
            has_utrs=(feature == "exon").any(),
            start_line=(feature == "start_codon").any(),
        )
    )
    # Coding lines are joined in, so that no coding base lies outside an exon.
    exons = _merged(pl.concat([lines.filter(feature == "exon"), coding])).group_by("key").agg(starts=pos, ends=end)
    sizes = _merged(coding).group_by("key").agg(coding_size=(end - pos + 1).sum())
    table = about.join(facts, on="key").join(exons, on="key").join(sizes, on="key", how="left")
    strand = pl.col("strand").replace_strict({"+": 1, "1": 1, "-": -1, "-1": -1}, default=0, return_dtype=pl.Int8)
    frame = pl.when(strand < 0).then("high_frame").otherwise("low_frame").fill_null(0)
    margin = pl.when("has_utrs").then(0).otherwise(_PRESUMED_UTR).cast(pl.Int32)
    starts, ends = pl.col("starts"), pl.col("ends")
    table = table.with_columns(
        strand=strand,
        padding=(3 - frame) % 3,
        has_start=(frame == 0) & ~pl.col("open_start") & (pl.col("start_line") | ~pl.col("start_line").any()),
        starts=pl.concat_list(starts.list.first() - margin, starts.list.slice(1)),
        ends=pl.concat_list(ends.list.head(ends.list.len() - 1), ends.list.last() + margin),
    )
    table = table.with_columns(pos=starts.list.first(), end=ends.list.last(), codes=pl.col("coding_size").is_not_null())
    best_first = table.sort("favour", "codes", "whole", "agreed", "coding_size", end - pos, "key", descending=True)
    table = best_first.with_columns(main=pl.struct("chrom", "gene", "ensembl").is_first_distinct())
    return table.filter(pl.col("main") | (pl.col("codes") & pl.col("whole"))).sort("chrom", "pos", "key")


def _merged(lines: pl.DataFrame) -> pl.DataFrame:
    """Each key's stretches in order, with those that overlap or adjoin as one."""
    pos, end = pl.col("pos"), pl.col("end")
    apart = (pos > end.cum_max().shift().over("key") + 1).fill_null(True)
    runs = lines.sort("key", "pos").group_by(apart.cum_sum().alias("run"), maintain_order=True)
    return runs.agg(pl.col("key").first(), pos.min(), end.max())


def _with_sequences(table: pl.DataFrame, fasta: Path | None) -> tuple[pl.DataFrame, str]:
    """A sequence counts only if its length is that of the GTF's coding span, with or without the stop codon."""
    by_name = _read_fasta(fasta) if fasta else {}
    sequences = []
    for name, size, padding in table.select("name", "coding_size", "padding").rows():
        sequence = by_name.get(_without_version(name or ""), "") if size else ""
        if padding and len(sequence) == size:
            sequence = "N" * padding + sequence
        fits = size and len(sequence) - padding - size in (0, 3)
        sequences.append(sequence if fits else "")
    table = table.with_columns(size=pl.Series(map(len, sequences), dtype=pl.Int64))
    # A name's numbers hold only if every coding exon is listed, which exon lines or a fitting sequence show.
    name = pl.when(pl.col("has_utrs") | (pl.col("size") > 0)).then("name")
    table = table.with_columns(offset=pl.col("size").cum_sum() - pl.col("size"), name=name)
    return table.select(*_ARGUMENTS, "gene", "ensembl", "entrez", "pos", "end", "offset", "size"), "".join(sequences)


def _read_fasta(path: Path) -> dict[str, str]:
    if path.stat().st_size > MAX_FASTA_BYTES:
        raise UserError(
            f"{path} is larger than the limit of {MAX_FASTA_BYTES >> 20} MB. Use the CDS FASTA, not the genome."
        )
    sequences = {}
    for entry in (b"\n" + read_bytes(path, fasta=True)).split(b"\n>")[1:]:
        header, _, lines = entry.partition(b"\n")
        name = re.split(r"[\s|]", header.decode(errors="replace").strip(), maxsplit=1)[0]
        bases = b"".join(lines.split()).upper()
        if bases and not bases.isalpha():
            raise UserError(f"{path}: the sequence of {name} holds something other than bases.")
        sequences[_without_version(name)] = bases.decode()
    return sequences


def _without_version(name: str) -> str:
    return name.partition(".")[0]
