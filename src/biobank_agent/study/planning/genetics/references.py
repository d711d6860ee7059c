"""The researcher's own references, written into a contract so that sites need none and the digest covers them."""

from pathlib import Path

import polars as pl

from biobank_agent.core.digests import file_digest
from biobank_agent.core.errors import UserError
from biobank_agent.genome.alleles import BASES
from biobank_agent.genome.builds import Build
from biobank_agent.genome.clinvar import HARMFUL, in_genes
from biobank_agent.genome.references.genes import find_gene
from biobank_agent.genome.references.store import Sources
from biobank_agent.genome.scores import read_scoring_file
from biobank_agent.study.model.fields import Genotype


def pathogenic_variants(gene: str, build: Build) -> tuple[list[str], str]:
    """The variants and their source, or none and the reason."""
    sources = Sources(None, build)
    if (table := sources.table("clinvar", "its pathogenic variants are unknown")) is None:
        return [], sources.gaps[0]
    plain = pl.col("ref").str.contains(BASES) & pl.col("alt").str.contains(BASES)
    records = table.scan().filter(in_genes([gene]), pl.col("category").is_in(HARMFUL), pl.col("stars") > 0, plain)
    variants = records.select(pl.format("{}:{}:{}:{}", "chrom", "pos", "ref", "alt").unique(maintain_order=True))
    found, release = variants.collect().to_series().to_list(), f"ClinVar {sources.citations[0].version}"
    if not found:
        return [], f"{release} has no reviewed pathogenic variant in a gene called {gene}."
    return found, f"pathogenic or likely pathogenic in {gene}, with at least one star, in {release}"


def gene_region(gene: str, build: Build) -> tuple[str, int, int] | None:
    folder = Sources(None, build).folder("genes")
    spans = find_gene(folder, gene) if folder else []
    return (spans[0].chrom, spans[0].pos, spans[0].end) if spans else None


def no_such_gene(gene: str, build: Build) -> str:
    sources = Sources(None, build)
    sources.folder("genes", f"the place of {gene} is unknown")
    return (
        sources.gaps[0] if sources.gaps else f"There is no gene {gene} on {build}. Write the region as chrom:start-end."
    )


def polygenic_score(path: Path, most: int) -> tuple[str, Genotype]:
    scoring = read_scoring_file(path)
    variant = pl.format("{}:{}:{}:{}", "chrom", "pos", "other", "effect")
    variants = scoring.weights.select(variant).to_series()
    if variants.has_nulls() or len(variants) > most:
        raise UserError(
            f"{path} cannot be used in a study, which needs a place and both alleles of up to {most:,} variants."
        )
    name = scoring.header.get("pgs_id", "PGS")
    weights = scoring.weights.select("w0", "w1", "w2").rows()
    source = f"{name}, from a file with SHA-256 {file_digest(path)[:12]}"
    return name, Genotype(build=scoring.build, variants=variants.to_list(), weights=weights, source=source)
