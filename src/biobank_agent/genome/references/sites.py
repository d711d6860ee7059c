"""References that come as VCFs of sites: ClinVar, and population frequencies."""

from collections.abc import Callable
from pathlib import Path

import polars as pl

from biobank_agent.core.errors import UserError
from biobank_agent.genome.alleles import split_alleles
from biobank_agent.genome.annotations import Annotations, allele_value
from biobank_agent.genome.builds import Build
from biobank_agent.genome.references.store import Converted
from biobank_agent.genome.tables import finish_table, write_part
from biobank_agent.genome.vcf import VcfReader, info_value

_STARS = {
    "practice_guideline": 4,
    "reviewed_by_expert_panel": 3,
    "criteria_provided,_multiple_submitters,_no_conflicts": 2,
    "criteria_provided,_single_submitter": 1,
    "criteria_provided,_conflicting_classifications": 1,
    "criteria_provided,_conflicting_interpretations": 1,
}
# The first pattern that fits a classification names its category.
_CATEGORIES = {
    "conflicting": "^Conflicting",
    "pathogenic": "^Pathogenic",
    "likely_pathogenic": "^Likely_pathogenic",
    "risk": "risk_factor|risk_allele",
    "drug_response": "drug_response",
    "uncertain": "^(Uncertain|VUS)",
    "benign": "^(Likely_benign|Benign)",
}
_CONTINENTS = ("AFR_AF", "AMR_AF", "EAS_AF", "EUR_AF", "SAS_AF")  # as 1000 Genomes names them
# A record with no ALT classifies the reference's own base, as for factor V Leiden on GRCh37. Nearly everyone has most
# such bases, and a few are submitters' slips, so only the well-reviewed are kept.
_NOTABLE_REFERENCE = (
    pl.col("category").is_in(["pathogenic", "likely_pathogenic", "risk", "drug_response"])
    & (pl.col("stars") >= 2)
    & pl.col("ref").is_in(list("ACGT"))
)


def convert_clinvar(path: Path, folder: Path, build: Build | None) -> Converted:
    reader = VcfReader(path)
    significance = pl.col("classification")

    def columns(rows: pl.DataFrame) -> pl.DataFrame:
        categories = (pl.when(significance.str.contains(fits)).then(pl.lit(name)) for name, fits in _CATEGORIES.items())
        return (
            rows.with_columns(classification=info_value("CLNSIG"), review=info_value("CLNREVSTAT"))
            .filter(significance.is_not_null())
            .select(
                *("chrom", "pos", "end", "ref", "alt", "classification", "review"),
                clinvar_id=pl.col("id"),
                id="rs" + info_value("RS").str.replace_all("|", ";rs", literal=True),
                category=pl.coalesce(*categories, pl.lit("other")),
                stars=pl.col("review").replace_strict(_STARS, default=0, return_dtype=pl.Int8),
                conflicts=info_value("CLNSIGCONF"),
                genes=info_value("GENEINFO"),
                conditions=info_value("CLNDN"),
                disease_ids=info_value("CLNDISDB").str.extract_all(r"OMIM:\d+|\|").list.join(","),
                consequence=info_value("MC"),
                frequency=pl.max_horizontal(map(allele_value, ("AF_EXAC", "AF_TGP", "AF_ESP"))),
            )
            .filter(pl.col("alt").is_not_null() | _NOTABLE_REFERENCE)
        )

    return _convert(reader, folder, build, columns, "ClinVar's VCF: no record has CLNSIG")


def convert_frequencies(path: Path, folder: Path, build: Build | None) -> Converted:
    reader = VcfReader(path)
    keys = Annotations(reader).frequency_keys[:4]
    keys += [key for key in _CONTINENTS if any(line.startswith(f"##INFO=<ID={key},") for line in reader.meta)]

    def columns(rows: pl.DataFrame) -> pl.DataFrame:
        frequency = pl.max_horizontal(map(allele_value, ["AF", *keys]))
        return rows.select("chrom", "pos", "end", "id", "ref", "alt", frequency=frequency).drop_nulls(
            ["alt", "frequency"]
        )

    return _convert(reader, folder, build, columns, "a VCF of population frequencies: no record has AF")


def _convert(
    reader: VcfReader, folder: Path, build: Build | None, columns: Callable[[pl.DataFrame], pl.DataFrame], expected: str
) -> Converted:
    zones, records = [], 0
    for part, batch in enumerate(reader.records()):
        rows = columns(split_alleles(batch))
        zones.append(write_part(folder, part, rows))
        records += rows.height
    if not records:
        raise UserError(f"{reader.path} is not {expected}.")
    finish_table(folder, zones)
    return Converted(version=reader.header_value("fileDate"), build=reader.evidence.decide(build)[0], records=records)
