"""Those ACMG/AMP evidence codes (Richards et al., 2015) that can be computed from the references at hand.

They are evidence for a laboratory to weigh. Nothing here adds them up to a classification.
"""

import re

import polars as pl

from biobank_agent.core.documents import Model
from biobank_agent.genome.calls import opposite_copies, parent_of
from biobank_agent.genome.candidates import Candidate
from biobank_agent.genome.clinvar import HARMFUL
from biobank_agent.genome.consequences.annotator import Annotator, Site
from biobank_agent.genome.consequences.effect import NULL
from biobank_agent.genome.genotype_fit import GeneVariants
from biobank_agent.genome.population import lowest_listed
from biobank_agent.genome.references.hpo import is_recessive
from biobank_agent.genome.references.store import Sources
from biobank_agent.genome.tables import PositionTable

_STAND_ALONE, _ABOVE_EXPECTED = 0.05, 0.01
_RARE_DOMINANT, _RARE_RECESSIVE = 0.0001, 0.001
_INTOLERANT_PLI, _INTOLERANT_Z = 0.9, 3.09
_KNOWN_NULL_VARIANTS = 3
_DEEP_ENOUGH, _SAME_STRETCH = 0.002, 300
_NEARBY = 100_000  # bases within which to seek a gene's other records


class AcmgEvidence(Model):
    code: str
    reason: str


def acmg_evidence(
    sources: Sources, gene: str, variants: GeneVariants, hit: Candidate, modes: list[str]
) -> list[AcmgEvidence]:
    """None for a doubtful call, nor for mitochondrial or structural variants, which have rules of their own."""
    if hit.row.doubt or hit.row.method or hit.row.chrom == "MT" or not hit.variant.alt.isalpha():
        return []
    clinvar, consequence = sources.table("clinvar"), hit.effect.consequence
    reasons = _by_frequency(sources, hit, modes)
    if consequence in NULL and hit.effect.main and hit.effect.escapes_decay is not True:
        reasons |= _null_variant(sources, clinvar, gene, variants, hit)
    if consequence == "missense_variant":
        reasons |= _same_residue(sources, clinvar, gene, hit) if clinvar else {}
        if (z := variants.constraint.missense_z or 0) >= _INTOLERANT_Z:
            reasons["PP2"] = f"a missense change in a gene that has few in the population (Z {z:.1f})"
    if consequence in ("inframe_insertion", "inframe_deletion", "stop_lost"):
        reasons["PM4"] = "it changes the protein's length; whether it lies in a repeat was not checked"
    if parent_of(hit.row) == "neither":
        reasons["PM6"] = "in neither parent, taking the parents as given"
    partners = [each for each in variants.candidates if each.known.clinvar in HARMFUL and not each.row.doubt]
    if is_recessive(modes) and any(opposite_copies(hit.row, each.row) for each in partners):
        reasons["PM3"] = "on the other copy from a variant that ClinVar calls pathogenic, in a recessive gene"
    order = ("PVS", "PS", "PM", "PP", "BA", "BS")
    codes = sorted(reasons, key=lambda code: (order.index(code[:-1]), code))
    return [AcmgEvidence(code=code, reason=reasons[code]) for code in codes]


def _by_frequency(sources: Sources, hit: Candidate, modes: list[str]) -> dict[str, str]:
    frequency, rare = hit.known.frequency, _RARE_RECESSIVE if is_recessive(modes) else _RARE_DOMINANT
    if frequency is None:
        lowest, table, (chrom, pos, *_) = lowest_listed(sources), sources.table("frequencies"), hit.variant
        # A reference lacks common alleles too if it was lifted, lists few rare ones, or skips this stretch.
        if not (table and lowest) or lowest > _DEEP_ENOUGH or sources.is_lifted("frequencies"):
            return {}
        if table.overlapping(chrom, pos - _SAME_STRETCH, pos + _SAME_STRETCH).height:
            return {"PM2": f"not in the frequencies reference, which lists alleles down to {lowest:.1g}"}
        return {}
    if frequency > _STAND_ALONE:
        return {"BA1": f"its frequency of {frequency:g} is above 5%"}
    if frequency > _ABOVE_EXPECTED:
        return {"BS1": f"its frequency of {frequency:g} is above the 1% that few rare diseases allow"}
    return {"PM2": f"its frequency is only {frequency:g}"} if frequency < rare else {}


def _null_variant(
    sources: Sources, clinvar: PositionTable | None, gene: str, variants: GeneVariants, hit: Candidate
) -> dict[str, str]:
    known = 0
    if clinvar:
        nearby = _reviewed(clinvar, hit, _NEARBY).filter(pl.col("consequence").str.contains("nonsense|frameshift"))
        current = Annotator(sources).names.current
        known = sum(current(symbol or "") == gene for symbol in nearby["genes"].str.extract("^([^:|]+)"))
    if known >= _KNOWN_NULL_VARIANTS:
        return {"PVS1": f"a null variant, in a gene where ClinVar calls at least {known} others pathogenic"}
    if (pli := variants.constraint.pli or 0) >= _INTOLERANT_PLI:
        return {"PVS1": f"a null variant, in a gene that does not tolerate them (pLI {pli:.2f}); check the mechanism"}
    return {}


def _same_residue(sources: Sources, clinvar: PositionTable, gene: str, hit: Candidate) -> dict[str, str]:
    residue = re.match(r"p\.[A-Za-z]+[0-9]+", hit.effect.protein or "")
    if residue is None:
        return {}
    records = _reviewed(clinvar, hit, 2)
    sites = [Site(*row) for row in records.select("chrom", "pos", "end", "ref", "alt").rows()]
    found = {}
    for number, by_gene in zip(records["clinvar_id"], Annotator(sources).effects(sites), strict=True):
        effect = by_gene.get(gene)
        if effect is None or effect.terms != ("missense_variant",) or not effect.protein:
            continue
        if effect.protein == hit.effect.protein:
            return {"PS1": f"the same amino acid change as ClinVar {number}, which is pathogenic"}
        if re.fullmatch(re.escape(residue[0]) + "[A-Za-z]+", effect.protein):
            found = {"PM5": f"another change of this amino acid, {effect.protein}, is pathogenic (ClinVar {number})"}
    return found


def _reviewed(clinvar: PositionTable, hit: Candidate, reach: int) -> pl.DataFrame:
    """ClinVar's other reviewed pathogenic records within `reach` bases."""
    chrom, pos, ref, alt = hit.variant
    itself = (pl.col("pos") == pos) & (pl.col("ref") == ref) & (pl.col("alt") == alt)
    records = clinvar.overlapping(chrom, pos - reach, pos + reach).drop_nulls("alt")
    return records.filter(pl.col("category").is_in(HARMFUL), pl.col("stars") > 0, ~itself)
