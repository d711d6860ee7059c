"""Which kinds of variant a delivery holds, what test that suggests, and what it cannot show."""

import polars as pl

from biobank_agent.core.documents import Model

STRUCTURAL_BASES = 50  # The usual line between an indel and a structural variant.


class Contents(Model):
    """Counts of the alleles that the files list, carried or not."""

    snvs: int = 0
    indels: int = 0
    structural: int = 0
    repeats: int = 0
    carried: int = 0
    from_array: int = 0
    imputed: int = 0
    with_depth: int = 0
    chromosomes: int = 0

    @property
    def unsequenced(self) -> bool:
        """Whether most genotypes come from an array or from imputation."""
        return self.from_array + self.imputed > (self.snvs + self.indels) / 2


def is_repeat() -> pl.Expr:
    return pl.col("alt").str.starts_with("<STR") | (pl.col("alt") == "<CNV:TR>")


def is_structural() -> pl.Expr:
    """Named as such, or a deletion or insertion too long to be an indel."""
    alt = pl.col("alt")
    growth = alt.str.len_bytes().cast(pl.Int32) - pl.col("ref").str.len_bytes().cast(pl.Int32)
    return (alt.str.contains_any(["<", "[", "]"]) | (growth.abs() >= STRUCTURAL_BASES)) & ~is_repeat()


def count_contents(rows: pl.LazyFrame) -> Contents:
    alt, carried = pl.col("alt"), pl.col("copies") > 0
    ref_size, alt_size = pl.col("ref").str.len_bytes(), alt.str.len_bytes()
    named = alt.str.contains_any(["<", "[", "]", "*"])
    counts = rows.filter(alt.is_not_null(), pl.col("derived").is_null()).select(
        snvs=(~named & (ref_size.fill_null(1) == alt_size)).sum(),
        indels=(~named & (ref_size != alt_size)).sum(),
        # Callers of small variants report a few long indels, which is no search for large changes.
        structural=((named & (alt != "*") & ~is_repeat()) | (ref_size > 1000)).sum(),
        repeats=is_repeat().sum(),
        carried=carried.sum(),
        from_array=((pl.col("method") == "array") | ref_size.is_null()).sum(),
        imputed=(pl.col("method") == "imputed").sum(),
        with_depth=(pl.col("depth").is_not_null() | pl.col("quality").is_not_null()).sum(),
        chromosomes=pl.col("chrom").filter(carried).n_unique(),
    )
    return Contents(**counts.collect(engine="streaming").row(0, named=True))


def describe_test(contents: Contents) -> str:
    small = contents.snvs + contents.indels
    if contents.imputed > small / 2:
        return "imputation, which infers most genotypes from their neighbours"
    if contents.from_array > small / 2:
        return "a genotyping array"
    if not small:
        return "calls of large changes or repeats only" if contents.structural or contents.repeats else "unknown"
    if contents.chromosomes >= 22 and contents.carried > 2_500_000:
        return "sequencing, probably of the whole genome"
    if contents.chromosomes >= 22 and 15_000 < contents.carried < 600_000:
        return "sequencing, probably of an exome"
    return "sequencing, of an extent that the file does not show" if contents.with_depth else "unknown"


def describe_limits(contents: Contents) -> list[str]:
    limits = []
    if not contents.snvs:
        limits.append("The file lists no single-base changes (SNVs), so those were not checked.")
    if not contents.indels:
        limits.append(
            "The file lists no small insertions or deletions (indels), so frameshifts were not checked. "
            "Some laboratories deliver them in a file of their own."
        )
    unseen = []
    if not contents.structural:
        unseen.append("large deletions or duplications")
    if not contents.repeats:
        unseen.append("repeat expansions")
    if unseen:
        limits.append(f"The file has no calls of {', nor of '.join(unseen)}, so those were not checked.")
    if contents.from_array or contents.imputed:
        limits.append(
            "Genotypes from an array or from imputation miss most rare variants, and rare ones are often false."
        )
    elif contents.snvs and not contents.with_depth:
        limits.append("The file gives no read depth or quality, so its calls could not be checked.")
    return limits
