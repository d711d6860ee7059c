"""Which of a person's two copies has an allele: its `haplotype`, 1 or 2, within a `phase_set`.

Haplotypes can be compared only inside one phase set. Phased calls that name none share one.
"""

import zlib

import polars as pl

from biobank_agent.genome.sample_fields import SampleFields


def with_phase(rows: pl.DataFrame, fields: SampleFields) -> pl.DataFrame:
    """Read PS, VCF 4.4's PSL and GATK's PGT and PID, for rows whose `haplotype` came from GT."""
    if not fields.has("PS", "PSL", "PGT"):
        return rows
    haplotype, name = pl.col("haplotype"), pl.col("phase_name")
    rows = rows.with_columns(phase_name=fields.text("PS"))
    if fields.has("PSL"):
        names = fields.text("PSL").str.split(",")
        own = names.list.get(haplotype.fill_null(1) - 1, null_on_oob=True).replace(".", None)
        listed = fields.declares("PSL") & name.is_null()
        rows = rows.with_columns(
            phase_name=pl.coalesce(name, own),
            haplotype=pl.when(~listed | own.is_not_null()).then(haplotype),
        )
    if fields.has("PGT"):
        physical = fields.text("PGT").replace_strict({"1|0": 1, "0|1": 2}, default=None, return_dtype=pl.Int8)
        # PID is position_REF_ALT of the set's first variant, and GATK writes that position as PS.
        start = fields.text("PID").str.replace("_.*", "")
        single = (pl.col("copies") == 1) & (pl.col("others") == 0) & (pl.col("ploidy") == 2)
        usable = single & haplotype.is_null() & start.is_not_null()
        rows = rows.with_columns(
            haplotype=pl.when(usable).then(physical).otherwise(haplotype),
            phase_name=pl.when(usable).then(start).otherwise(pl.coalesce(name, start)),
        )
    numbers = {text: _number(text) for text in rows["phase_name"].drop_nulls().unique()}
    return rows.with_columns(phase_set=name.replace_strict(numbers, default=None, return_dtype=pl.Int32))


def _number(name: str) -> int:
    """A set named in words gets a negative number, which no position can equal."""
    if name.isascii() and name.isdigit() and len(name) < 11 and int(name) < 2**31:
        return int(name)
    return -1 - zlib.crc32(name.encode()) // 2
