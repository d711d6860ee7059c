"""What stands behind one person's genotype: the share of reads, an array, imputation or a tumour.

`fraction` is the share of reads that show the allele. `method` is "array" or "imputed" where the
genotype was not sequenced.
"""

import re

import polars as pl

from biobank_agent.genome.sample_fields import SampleFields
from biobank_agent.genome.vcf import VcfReader, info_value

NO_GENOTYPE = "the file gives no genotype"
TOO_FEW_READS = "too few of the reads show it"
MIN_FRACTION = 0.2  # Of the reads, for a heterozygous call. gnomAD draws the same line.
MIN_IMPUTATION_R2, MIN_GENOTYPE_PROBABILITY = 0.3, 0.9
# The reference's reads and the other alleles', as Torrent Variant Caller, freebayes and VarScan write them.
_READS_APART = (("FRO", "FAO"), ("RO", "AO"), ("RD", "AD"))
_STATED_SHARES = ("AF", "VAF", "VF", "FREQ", "HF", "HL")
_IMPUTERS = re.compile("minimac|beagle|impute|glimpse|pbwt", re.IGNORECASE)
_ARRAY_TOOLS = re.compile(
    "23andme|ancestry|myheritage|ftdna|familytree|living ?dna|gtc2vcf|gtc_?to_?vcf|affy|axiom|"
    "genomestudio|tsv2vcf|array|plink|^##source=.*snps v",
    re.IGNORECASE,
)


def software_lines(reader: VcfReader) -> list[str]:
    return [line for line in reader.meta if re.match(r"##(source|bcftools_\w+Command)=", line)]


def with_support(reader: VcfReader, rows: pl.DataFrame, fields: SampleFields) -> pl.DataFrame:
    """Add `fraction` and `method`, and a `doubt` where they do not bear the genotype out."""
    if fields.has("AD"):  # A column of its own, so that it is parsed once.
        rows = rows.with_columns(reads=fields.text("AD").str.split(",").cast(pl.List(pl.Int32), strict=False))
    rows = rows.with_columns(fraction=_fraction(reader, rows, fields), method=_method(reader, rows, fields))
    doubts = [pl.when(~fields.declares("GT")).then(pl.lit(NO_GENOTYPE)), pl.col("doubt"), _unbalanced()]
    if (rows["method"] == "imputed").any():
        doubts.append(_poorly_imputed(fields))
    if rows["info"].str.contains("SOMATIC", literal=True).any():
        somatic = _flag("SOMATIC") & (pl.col("copies") > 0)
        doubts.append(pl.when(somatic).then(pl.lit("a somatic call, which may not be inherited")))
    return rows.with_columns(doubt=pl.coalesce(doubts))


def _flag(names: str) -> pl.Expr:
    return pl.col("info").str.contains(f"(?:^|;)(?:{names})(?:;|$)")


def _fraction(reader: VcfReader, rows: pl.DataFrame, fields: SampleFields) -> pl.Expr:
    allele, alleles = pl.col("allele"), pl.col("alleles")
    shares = [pl.lit(None, pl.Float32)]
    if fields.has("AD"):
        reads = pl.col("reads")
        own = reads.list.get(allele, null_on_oob=True)
        shares.append(pl.when(reads.list.len() == alleles + 1).then(_share(own, reads.list.sum())))
    if fields.has("LAD"):
        # LAD counts the reference, then only the alleles that LAA names.
        local = fields.text("LAA").str.split(",").cast(pl.List(pl.Int32), strict=False)
        reads = fields.counts("LAD")
        for place in range(2):
            own = reads.list.get(place + 1, null_on_oob=True)
            named = local.list.get(place, null_on_oob=True) == allele
            shares.append(pl.when(named).then(_share(own, reads.list.sum())))
    for reference_key, others_key in _READS_APART:
        if fields.has(reference_key) and fields.has(others_key):
            reads = fields.decimals(others_key)
            total = fields.number(reference_key) + reads.list.sum()
            own = reads.list.get(allele - 1, null_on_oob=True)
            shares.append(pl.when(reads.list.len() == alleles).then(_share(own, total)))
    if fields.has("NV"):  # Platypus gives each allele its own total.
        own, total = (fields.decimals(key).list.get(allele - 1, null_on_oob=True) for key in ("NV", "NR"))
        shares.append(_share(own, total))
    if fields.has(*_STATED_SHARES):
        text = fields.text(*_STATED_SHARES).str.split(",").list.get(allele - 1, null_on_oob=True)
        scale = pl.when(text.str.ends_with("%")).then(100).otherwise(1)
        stated = text.str.strip_suffix("%").cast(pl.Float32, strict=False) / scale
        shares.append(pl.when(stated.is_between(0, 1)).then(stated))
    if len(reader.samples) == 1 and fields.stands_in("GT", "AD") and rows["info"].str.contains("DP4=").any():
        # Forward and reverse reads of the reference, then of all other alleles together.
        reads = info_value("DP4").str.split(",").cast(pl.List(pl.Int32), strict=False)
        shares.append(pl.when(alleles == 1).then(_share(reads.list.slice(2).list.sum(), reads.list.sum())))
    if fields.has("AU", "TIR"):
        shares.append(_strelka_fraction(fields))
    return pl.coalesce(shares).cast(pl.Float32)


def _share(reads: pl.Expr, total: pl.Expr) -> pl.Expr:
    return reads / total.replace(0, None)


def _strelka_fraction(fields: SampleFields) -> pl.Expr:
    def reads(key: str) -> pl.Expr:
        return fields.counts(key).list.first()

    own = pl.coalesce(pl.when(pl.col("alt") == base).then(reads(f"{base}U")) for base in "ACGT")
    of_bases = _share(own, pl.sum_horizontal(reads(f"{base}U") for base in "ACGT"))
    return pl.coalesce(_share(reads("TIR"), reads("TIR") + reads("TAR")), of_bases)


def _unbalanced() -> pl.Expr:
    """Mitochondria have many copies, so any share is real there. Structural callers count reads otherwise."""
    fraction, copies = pl.col("fraction"), pl.col("copies")
    small = pl.col("alt").str.contains("^[ACGTN]{1,50}$") & (pl.col("ref").str.len_bytes() <= 50)
    mitochondrial = pl.col("chrom").is_in(["MT", "hg19_chrM"])
    least = pl.when(mitochondrial).then(1e-6).otherwise(MIN_FRACTION * 2 * copies / pl.col("ploidy"))
    unseen = (copies == 0) & (fraction >= MIN_FRACTION) & (pl.col("others") == 0)
    return (
        pl.when(small & (copies > 0) & (fraction < least - 1e-7))
        .then(pl.lit(TOO_FEW_READS))
        .when(small & unseen)
        .then(pl.lit("called absent, but many reads show it"))
    )


def _method(reader: VcfReader, rows: pl.DataFrame, fields: SampleFields) -> pl.Expr:
    software = " ".join(software_lines(reader))
    sequenced = fields.declares("DP", "AD", "LAD", "MIN_DP")
    method = pl.lit(None, pl.String)
    if any(_ARRAY_TOOLS.search(line) for line in software_lines(reader)):
        method = pl.when(~sequenced).then(pl.lit("array"))
    if fields.has("BAF", "LRR", "IGC"):
        method = pl.when(fields.declares("BAF", "LRR", "IGC") & ~sequenced).then(pl.lit("array")).otherwise(method)
    if _IMPUTERS.search(software) or fields.has("DS", "HDS", "GP") or rows["info"].str.contains("IMP|R2=|INFO").any():
        flagged = _flag("IMPUTED|IMP")
        inferred = ~sequenced & (fields.declares("DS", "HDS", "GP") | _imputation_r2().is_not_null())
        method = (
            pl.when(_flag("TYPED|TYPED_ONLY") & ~sequenced)
            .then(pl.lit("array"))
            .when(flagged | inferred)
            .then(pl.lit("imputed"))
            .otherwise(method)
        )
    return method


def _imputation_r2() -> pl.Expr:
    stated = pl.coalesce(info_value(key) for key in ("R2", "DR2", "INFO", "INFO_SCORE"))
    values = stated.str.split(",").cast(pl.List(pl.Float32), strict=False)
    return pl.coalesce(values.list.get(pl.col("allele") - 1, null_on_oob=True), values.list.min())


def _poorly_imputed(fields: SampleFields) -> pl.Expr:
    unsure = fields.decimals("GP").list.max() < MIN_GENOTYPE_PROBABILITY - 1e-6
    poor = (_imputation_r2() < MIN_IMPUTATION_R2) | unsure
    return pl.when((pl.col("method") == "imputed") & poor).then(pl.lit("imputed with low confidence"))
