"""A person's sex chromosomes. Outside the pseudoautosomal regions, a man has one copy of X and of Y."""

from typing import Literal

import polars as pl

from biobank_agent.core.errors import UserError
from biobank_agent.genome.builds import Build

Sex = Literal["female", "male"]
MIXED_SINGLE_COPY = "two alleles on a man's single X or Y: an error, mosaicism or an extra chromosome"
_SINGLE_COPY = {
    "GRCh37": {"X": (2_699_521, 154_931_043), "Y": (2_649_521, 59_034_049)},
    "GRCh38": {"X": (2_781_480, 155_701_382), "Y": (2_781_480, 56_887_902)},
}


def parse_sex(text: str | None) -> Sex | None:
    if text is None:
        return None
    if text.strip().lower() in ("female", "f"):
        return "female"
    if text.strip().lower() in ("male", "m"):
        return "male"
    raise UserError(f"The sex must be female or male, not '{text}'.")


def single_copy(build: Build) -> pl.Expr:
    spans = _SINGLE_COPY[build].items()
    return pl.any_horizontal((pl.col("chrom") == chrom) & pl.col("pos").is_between(*span) for chrom, span in spans)


def is_single_copy(build: Build, chrom: str, pos: int) -> bool:
    start, end = _SINGLE_COPY[build].get(chrom, (0, -1))
    return start <= pos <= end


def infer_sex(rows: pl.LazyFrame, build: Build, *, array: bool) -> tuple[Sex | None, str | None]:
    """The sex that the calls show, and how. Callers that assume two X leave up to a quarter of a man's mixed."""
    on_x, ploidy = pl.col("chrom") == "X", pl.col("ploidy")
    called = rows.filter(single_copy(build), pl.col("copies") > 0, pl.col("missing") == 0, pl.col("doubt").is_null())
    counts = called.filter(pl.col("alt").str.contains("^[ACGT]+$")).select(
        x=on_x.sum(),
        y=(~on_x).sum(),
        haploid=(on_x & (ploidy == 1)).sum(),
        mixed=(on_x & (pl.col("copies") < ploidy)).sum(),
    )
    x, y, haploid, mixed = counts.collect(engine="streaming").row(0)
    evidence = f"{mixed:,} of {x:,} calls on X are heterozygous, and Y has {y:,}"
    if haploid > x / 2 and mixed <= 0.3 * x:
        return "male", "the file gives X one copy"
    if array:  # Its calls include the reference's alleles, so fewer are mixed.
        return ("female", evidence) if x >= 100 and mixed > 0.1 * x else (None, None)
    if x and mixed < 0.3 * x and (y > 0.005 * x or (x >= 200 and mixed < 0.1 * x)):
        return "male", evidence
    if x >= 20 and mixed > 0.45 * x and y < 0.05 * x:
        return "female", evidence
    return None, None


def as_male(rows: pl.LazyFrame, build: Build) -> pl.LazyFrame:
    """Count once the single copy that a caller wrote twice."""
    doubled = single_copy(build) & (pl.col("ploidy") == 2) & (pl.col("missing") == 0)
    mixed = (pl.col("copies") == 1) | (pl.col("others") == 1)
    structural = pl.col("alt").str.starts_with("<").fill_null(False)
    halved = (
        pl.when(doubled & ~mixed).then(pl.col(name) // 2).otherwise(name) for name in ("copies", "others", "ploidy")
    )
    doubt = pl.when(doubled & mixed & ~structural).then(pl.lit(MIXED_SINGLE_COPY))
    return rows.with_columns(*halved, doubt=pl.coalesce("doubt", doubt))
