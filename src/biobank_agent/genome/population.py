"""What the references say of an allele: how common it is, and ClinVar's category."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import polars as pl

from biobank_agent.genome.alleles import Variant
from biobank_agent.genome.references.store import Sources
from biobank_agent.genome.tables import PositionTable

COMMON = 0.01


class Known(NamedTuple):
    """`frequency` is the highest in any population or source. None is "not listed", which need not mean rare.

    `effects` has ClinVar's consequence, written as a stored row's would be.
    """

    frequency: float | None
    clinvar: str | None = None
    stars: int = 0
    effects: str | None = None


def look_up(sources: Sources, variants: Sequence[Variant], in_file: Sequence[float | None]) -> list[Known]:
    """`in_file` is each one's frequency as the person's file states it."""
    if not variants:
        return []
    frequencies: dict[tuple[object, ...], float] = {}
    classified: dict[tuple[object, ...], Known] = {}
    sites = {(variant.chrom, variant.pos) for variant in variants}
    if table := sources.table("frequencies"):
        lifted = sources.is_lifted("frequencies")
        for chrom, pos, ref, alt, frequency in (
            table.at(sites).select(*Variant._fields, "frequency").sort("frequency").rows()
        ):
            frequencies[chrom, pos, ref, alt] = frequency
            if lifted and len(ref) == len(alt):  # This build's reference may have the other allele.
                frequencies[chrom, pos, alt, ref] = 1 - frequency
    if table := sources.table("clinvar"):
        records = table.at(sites).select(*Variant._fields, "frequency", "category", "stars", "genes", "consequence")
        for *key, frequency, category, stars, genes, consequences in records.rows():
            terms = "&".join(re.findall(r"\|(\w+)", consequences or ""))
            # Where two genes overlap, ClinVar does not say which term is whose.
            effects = f"{genes.partition(':')[0]}={terms}" if terms and genes and "|" not in genes else None
            classified[tuple(key)] = Known(frequency, category, stars, effects)
    found = []
    for variant, written in zip(variants, in_file, strict=True):
        known = classified.get(variant, Known(None))
        stated = [each for each in (written, frequencies.get(variant), known.frequency) if each is not None]
        found.append(known._replace(frequency=float(f"{max(stated):.4g}") if stated else None))
    return found


def lowest_listed(sources: Sources) -> float | None:
    """How rare an allele the frequencies reference still lists. Absence from it shows no more than that."""
    table = sources.table("frequencies")
    return _lowest(table) if table else None


@lru_cache(maxsize=2)
def _lowest(table: PositionTable) -> float:
    frequency = pl.col("frequency")
    lowest = table.scan().head(10**6).select(frequency.filter(frequency > 0).quantile(0.05)).collect().item()
    return float(lowest or 1)
