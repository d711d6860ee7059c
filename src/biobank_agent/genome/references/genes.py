"""Where each gene lies, and its ids, from a GTF or a table."""

from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import polars as pl

from biobank_agent.core.errors import UserError
from biobank_agent.genome.builds import CHROMOSOMES, Build, chromosomes
from biobank_agent.genome.delimited import pick_columns, read_table, whole_number
from biobank_agent.genome.folders import write_frame
from biobank_agent.genome.intervals import Intervals
from biobank_agent.genome.references import gtf
from biobank_agent.genome.references.store import Converted

SPANS = "spans.parquet"
_COLUMNS = {
    "gene": ("symbol", "gene", "gene_name", "gene_symbol", "name"),
    "chrom": ("chr", "chrom", "chromosome"),
    "pos": ("start",),
    "end": ("end", "stop"),
}
_OPTIONAL_COLUMNS = {
    "ensembl": ("ensgene", "ensembl_gene_id", "gene_id", "gene_stable_id"),
    "entrez": ("entrez", "entrez_id", "ncbi_gene_id", "entrezgene_id"),
    "strand": ("strand",),
}
GeneIds = tuple[str, str | None, str | None]  # symbol, Ensembl id, NCBI id


class Span(NamedTuple):
    gene: str
    chrom: str
    pos: int
    end: int


class GeneSpans:
    def __init__(self, folder: Path) -> None:
        stored = pl.read_parquet(folder / SPANS, glob=False)
        absent = {name: pl.lit(None, pl.String) for name in ("ensembl", "entrez") if name not in stored.columns}
        self.table = stored.with_columns(**absent)  # Format 1 kept no ids.
        self._ids = self.table.select("gene", "ensembl", "entrez")

    @cached_property
    def spans(self) -> Intervals:
        return Intervals(self.table.with_row_index("number"))

    def gene(self, number: int) -> GeneIds:
        symbol, ensembl, entrez = self._ids.row(number)
        return symbol, ensembl, entrez


@lru_cache(maxsize=4)
def open_genes(folder: Path) -> GeneSpans:
    return GeneSpans(folder)


def read_spans(folder: Path) -> pl.DataFrame:
    """gene, chrom, pos, end, ensembl, entrez, and the symbol in capitals as `key`."""
    return open_genes(folder).table


def find_gene(folder: Path, symbol: str) -> list[Span]:
    own = read_spans(folder).filter(pl.col("key") == symbol.upper())
    return list(map(Span._make, dict.fromkeys(own.select(Span._fields).rows())))


def convert_genes(path: Path, folder: Path, build: Build | None) -> Converted:
    spans = _from_gtf(path) if gtf.is_gtf(path) else read_span_table(path).drop("strand")
    spans = spans.drop_nulls("gene").unique().sort(pl.all())
    if spans.is_empty():
        raise UserError(f"{path} holds no gene on a human chromosome.")
    version, found = gtf.version_and_build(path, spans, build)
    write_frame(folder / SPANS, spans.with_columns(key=pl.col("gene").str.to_uppercase()))
    return Converted(version=version, build=found, records=spans.height)


def read_span_table(path: Path) -> pl.DataFrame:
    """gene, chrom, pos, end, ensembl, entrez and strand, on human chromosomes."""
    expected = "a GTF, nor a table with symbol, chr, start and end"
    _, table = read_table(path, _COLUMNS["pos"], expected)
    spans = pick_columns(table, _COLUMNS, _OPTIONAL_COLUMNS)
    if spans is None:
        raise UserError(f"{path} is not {expected}.")
    spans = spans.with_columns(whole_number(pl.col(name)) for name in ("pos", "end", "entrez"))
    if (faulty := spans.filter(~(pl.col("pos") <= pl.col("end")).fill_null(False))).height:
        raise UserError(f"{path}: the start and end of {faulty['gene'][0]} are not two whole numbers in order.")
    return spans.with_columns(
        pl.col("ensembl").str.extract("^(ENSG[0-9]+)"),
        pl.col("entrez").cast(pl.String),
        chrom=chromosomes(spans["chrom"]),
    ).filter(pl.col("chrom").is_in(CHROMOSOMES), pl.col("gene").is_not_null())


def _from_gtf(path: Path) -> pl.DataFrame:
    """Not every GTF has gene lines, so a gene also reaches as far as its transcripts and exons."""
    batches = gtf.read_features(path, ["gene", "transcript", "exon"])
    lines = pl.concat(
        rows.select("chrom", "pos", "end", id=gtf.attribute("gene_id"), **gtf.gene_columns()) for rows in batches
    )
    spans = lines.group_by("id", "gene", "chrom").agg(pl.col("pos").min(), pl.col("end", "ensembl", "entrez").max())
    return spans.drop("id")
