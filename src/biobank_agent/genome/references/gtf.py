"""A GTF's lines, and the signs of its build."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from biobank_agent.core.errors import UserError
from biobank_agent.genome.builds import CHROMOSOMES, Build, BuildEvidence, chromosomes
from biobank_agent.genome.source import count_byte, read_chunks

_COLUMNS = ["chrom", "source", "feature", "pos", "end", "score", "strand", "frame", "attributes"]
# Where BRCA1, CFTR and TP53 lie on each build, to prove a file's build.
_LANDMARKS = {
    "GRCh37": {"BRCA1": 41_240_000, "CFTR": 117_200_000, "TP53": 7_577_000},
    "GRCh38": {"BRCA1": 43_090_000, "CFTR": 117_560_000, "TP53": 7_674_000},
}


def opening(path: Path) -> str:
    return next(read_chunks(path))[: 2**20].decode(errors="replace")


def is_gtf(path: Path) -> bool:
    return 'gene_id "' in opening(path)


def attribute(*keys: str) -> pl.Expr:
    return pl.col("attributes").str.extract(f'(?:^|[; ])(?:{"|".join(keys)}) "([^"]+)"')


def gene_columns() -> dict[str, pl.Expr]:
    """A gene's symbol, and its Ensembl and NCBI ids."""
    return {
        "gene": attribute("gene_name", "gene"),
        "ensembl": attribute("gene_id").str.extract("^(ENSG[0-9]+)"),
        "entrez": pl.col("attributes").str.extract('"GeneID:([0-9]+)"'),
    }


def read_features(path: Path, features: Sequence[str]) -> Iterator[pl.DataFrame]:
    """Batches of chrom, feature, pos, end, strand, frame and attributes, on human chromosomes."""
    line = 1
    for chunk in read_chunks(path):
        texts = pl.Series("text", [chunk.decode(errors="replace")]).str.split("\n").explode().to_frame()
        texts = texts.with_row_index("line", line).filter(~pl.col("text").str.contains(r"^(#|\s*$)"))
        rows = texts.select("line", pl.col("text").str.splitn("\t", 9).struct.rename_fields(_COLUMNS)).unnest("text")
        rows = rows.with_columns(pl.col("pos", "end").cast(pl.Int32, strict=False))
        sound = (pl.col("pos") <= pl.col("end")) & (pl.col("pos") > 0) & pl.col("attributes").is_not_null()
        if (faulty := rows.filter(~sound.fill_null(False))).height:
            raise UserError(f"{path}, line {faulty['line'][0]}: not nine columns with a start and an end in order.")
        rows = rows.filter(pl.col("feature").is_in(features)).drop("line", "source", "score")
        yield rows.with_columns(chrom=chromosomes(rows["chrom"])).filter(pl.col("chrom").is_in(CHROMOSOMES))
        line += count_byte(chunk, b"\n")


def version_and_build(path: Path, spans: pl.DataFrame, stated: Build | None) -> tuple[str | None, Build]:
    """For a GTF or a table whose `spans` have gene, pos and end."""
    evidence, version = BuildEvidence(path), None
    if label := re.search("^(?:#!genome-build|##description:?) (.+)", opening(path), re.MULTILINE):
        evidence.see_label(version := label[1].strip(), 1)
    for name, places in _LANDMARKS.items():
        for gene, pos in places.items():
            own = spans.filter(pl.col("gene") == gene)
            if own.select((pl.col("pos").min() <= pos) & (pl.col("end").max() >= pos)).item():
                evidence.proofs[name] = f"{gene} is at its place in {name}"
    return version, evidence.decide(stated)[0]
