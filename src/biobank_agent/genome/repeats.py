"""Short tandem repeats, as ExpansionHunter and its like call them.

Nearly everyone differs from the reference at a repeat, so only a length in the disease range counts.
"""

import polars as pl

from biobank_agent.genome.sample_fields import SampleFields
from biobank_agent.genome.vcf import info_value

EXPANSION = "short_tandem_repeat_expansion"
CHANGE = "short_tandem_repeat_change"
# The fewest repeats that can cause disease, as in Stranger's catalogue but with FMR1's premutations.
# A file's own limit is used first.
_DISEASE_FROM = {
    **{"AFF2": 200, "AR": 38, "ATN1": 48, "ATXN1": 40, "ATXN10": 800, "ATXN2": 33, "ATXN3": 56, "ATXN7": 36},
    **{"ATXN8OS": 80, "C9ORF72": 40, "CACNA1A": 20, "CNBP": 75, "CSTB": 30, "DMPK": 50, "FGF14": 250},
    **{"FMR1": 55, "FXN": 51, "HTT": 36, "JPH3": 40, "NOP56": 650, "NOTCH2NLC": 66, "PHOX2B": 25},
    **{"PPP2R2B": 51, "TBP": 49, "TCF4": 100},
}


def with_repeats(rows: pl.DataFrame, fields: SampleFields) -> pl.DataFrame:
    """Give repeat alleles their `effects` and a `detail` in words."""
    if not (fields.has("REPCN") or rows["alt"].str.starts_with("<STR").any()):
        return rows
    # A record of the reference's length shows that length, and not each base.
    rows = rows.with_columns(alt=pl.coalesce("alt", pl.when(fields.declares("REPCN")).then(pl.lit("<STR>"))))
    count = pl.col("alt").str.extract("^<STR([0-9]{1,6})>$").cast(pl.Int32)
    locus = info_value("REPID").str.to_uppercase()
    stated = info_value("STR_PATHOLOGIC_MIN").cast(pl.Int32, strict=False)
    limit = pl.coalesce(stated, locus.replace_strict(_DISEASE_FROM, default=None, return_dtype=pl.Int32))
    verdict = (
        pl.when(count >= limit)
        .then(pl.format("in the disease range, which starts at {}", limit))
        .when(count < limit)
        .then(pl.format("below the disease range, which starts at {}", limit))
        .otherwise(pl.lit("with no known disease range to compare"))
    )
    term = pl.when(count >= limit).then(pl.lit(EXPANSION)).otherwise(pl.lit(CHANGE))
    gene = locus.str.replace("ORF", "orf", literal=True)
    return rows.with_columns(
        effects=pl.when(count.is_not_null()).then(gene + "=" + term).otherwise("effects"),
        detail=pl.coalesce(pl.format("{} repeats, {}", count, verdict), "detail"),
    )
