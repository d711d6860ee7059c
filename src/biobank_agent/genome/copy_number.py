"""Segments from copy-number callers, which count the copies of a stretch and read none of its bases."""

import polars as pl

from biobank_agent.genome.sample_fields import SampleFields
from biobank_agent.genome.support import NO_GENOTYPE


def with_copy_number(rows: pl.DataFrame, fields: SampleFields) -> pl.DataFrame:
    """Name a segment a loss or a gain, and take its copies from CN where GT leaves them open."""
    if not fields.has("CN"):
        return rows
    alt, number = pl.col("alt"), pl.col("copy_number")
    segment = fields.declares("CN") & (alt.is_null() | alt.str.starts_with("<"))
    rows = rows.with_columns(copy_number=pl.when(segment).then(fields.number("CN")))
    # On X and Y the usual number depends on sex, so only none and three or more are sure changes.
    autosome = ~pl.col("chrom").is_in(["X", "Y", "MT"])
    lost, gained = (number == 0) | (autosome & (number == 1)), number > 2
    unnamed = alt.is_null() | (alt == "<CNV>")
    named = pl.when(alt.is_not_null() & lost).then(pl.lit("<DEL>")).when(alt.is_not_null() & gained)
    rows = rows.with_columns(
        alt=pl.when(segment & unnamed).then(named.then(pl.lit("<DUP>")).otherwise(pl.lit("<CNV>"))).otherwise(alt)
    )
    shown = (alt.str.starts_with("<DEL") & lost) | (alt.str.starts_with("<DUP") & gained)
    counted = (shown & (pl.col("missing") == pl.col("ploidy"))).fill_null(False)
    uncalled = pl.col("doubt").is_in(["no call", NO_GENOTYPE])
    failed = pl.when(pl.col("filter").is_not_null()).then(pl.lit("failed filter"))
    return rows.with_columns(
        copies=pl.when(counted).then(pl.when(number == 0).then(2).otherwise(1)).otherwise("copies"),
        missing=pl.when(counted).then(gained.cast(pl.Int8)).otherwise("missing"),
        ploidy=pl.when(counted).then(2).otherwise("ploidy"),
        doubt=pl.when(counted & uncalled).then(failed).otherwise("doubt"),
        detail=pl.coalesce(pl.format("copy number {}", number), "detail"),
    )
