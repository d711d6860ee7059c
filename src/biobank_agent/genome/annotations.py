"""Consequences and population frequencies that VEP, SnpEff and bcftools csq wrote into a VCF."""

import re

import polars as pl

from biobank_agent.genome.vcf import VcfReader, info_value

# A bare AF in INFO is the frequency among the file's own samples, so only named populations count.
_POPULATION = re.compile(r"gnomad|exac|1000g|1kg|tgp|esp|topmed|popmax|grpmax|^max_af$|swe", re.IGNORECASE)
_FREQUENCY = re.compile(r"(^|_)af(_|$)|af$", re.IGNORECASE)
# The fixed layouts of SnpEff and bcftools, in VEP's words.
_FIXED_FIELDS = {
    "ANN": "Allele Consequence IMPACT SYMBOL Gene Feature_type Feature BIOTYPE EXON HGVSc HGVSp".split(),
    "BCSQ": "Consequence SYMBOL Feature BIOTYPE STRAND HGVSp dna_change".split(),
}


def allele_value(key: str) -> pl.Expr:
    """A number in INFO with one value per ALT."""
    values = info_value(key).str.split(",")
    own = values.list.get(pl.col("allele") - 1, null_on_oob=True).cast(pl.Float32, strict=False)
    return pl.when(values.list.len() == pl.col("alleles")).then(own)


class Annotations:
    def __init__(self, reader: VcfReader) -> None:
        declared = {match[1]: line for line in reader.meta if (match := re.match(r"##INFO=<ID=([^,]+)", line))}
        self.frequency_keys = [key for key in declared if _is_frequency(key)]
        self.key, self.fields = "", list[str]()
        if layout := re.search(r'Format: ([^"]+)', declared.get("CSQ", "")):
            self.key, self.fields = "CSQ", layout[1].split("|")
        if not {"Consequence", "SYMBOL"} <= set(self.fields):
            self.key = next((key for key in _FIXED_FIELDS if key in declared), "")
            self.fields = _FIXED_FIELDS.get(self.key, [])

    def add_to(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Add `frequency`, and `effects` as GENE=consequence|transcript|c. name|p. name, with commas between."""
        frequencies = [pl.lit(None, pl.Float32), *map(allele_value, self.frequency_keys)]
        rows = rows.with_columns(frequency=pl.max_horizontal(frequencies))
        if not self.key:
            return rows.with_columns(effects=pl.lit(None, pl.String))

        def field(name: str) -> pl.Expr:
            if name not in self.fields:
                return pl.lit(None, pl.String)
            return pl.col("entry").list.get(self.fields.index(name), null_on_oob=True)

        written = pl.col("written_alt")
        own = pl.col("alleles") == 1
        if "ALLELE_NUM" in self.fields:
            own |= field("ALLELE_NUM") == pl.col("allele").cast(pl.String)
        elif "dna_change" in self.fields:
            own |= (field("dna_change") + "+").str.contains(">" + written + "+", literal=True)
        elif "Allele" in self.fields:
            # VEP drops the first base of every allele in a record that has an indel.
            names = pl.when(field("Allele") != "-").then(field("Allele")).otherwise(pl.lit(""))
            has_indel = (pl.col("ref").str.len_bytes() != pl.col("alt").str.len_bytes()).any().over("line")
            rows = rows.with_columns(
                pl.when(has_indel & (self.key == "CSQ")).then(written.str.slice(1)).otherwise(written)
            )
            own |= names == written
        in_entry = [
            field(name).cast(pl.Float32, strict=False) for name in self.fields if name == "AF" or _is_frequency(name)
        ]
        # bcftools joins the changes of one haplotype with +, and that protein may be another sample's.
        protein = pl.when(~field("dna_change").str.contains("+", literal=True).fill_null(False)).then(field("HGVSp"))
        parts = (name.fill_null("") for name in (field("Feature"), field("HGVSc"), protein))
        effect = field("SYMBOL") + "=" + pl.concat_str(field("Consequence"), *parts, separator="|")
        found = (
            rows.lazy()
            .filter(pl.col("copies") > 0)
            .select("line", "allele", "alleles", "written_alt", entry=info_value(self.key).str.split(","))
            .explode("entry")
            .with_columns(pl.col("entry").str.split("|"))
            .filter(own)
            .select(
                "line",
                "allele",
                effect=pl.when(field("SYMBOL") != "").then(effect),
                listed=pl.max_horizontal(pl.lit(None, pl.Float32), *in_entry),
            )
            .group_by("line", "allele")
            .agg(
                pl.col("listed").max(), effects=pl.col("effect").drop_nulls().unique(maintain_order=True).str.join(",")
            )
            .collect()
        )
        rows = rows.join(found, on=["line", "allele"], how="left", maintain_order="left")
        return rows.with_columns(frequency=pl.max_horizontal("frequency", "listed"))


def _is_frequency(name: str) -> bool:
    return bool(_POPULATION.search(name) and _FREQUENCY.search(name))
