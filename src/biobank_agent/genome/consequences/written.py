"""The effects that an annotator wrote into a VCF, as `annotations` stores them in a row's `effects`."""

import re
from collections import defaultdict
from urllib.parse import unquote

from biobank_agent.genome.consequences.effect import Effect, in_order, most_telling
from biobank_agent.genome.consequences.protein import THREE_LETTERS

_HGVS = re.compile(r"[cn]\.[\w*+>-]{1,200}")
_PROTEIN = re.compile(r"p\.[\w*=?()]{1,200}")
_BCFTOOLS_SUBSTITUTION = re.compile(r"([0-9]+)([A-Z*])(?:>\1([A-Z*]))?")


def written_effects(text: str | None) -> dict[str, Effect]:
    by_gene = defaultdict(list)
    for entry in text.split(",") if text else []:
        gene, _, rest = entry.partition("=")
        terms, transcript, hgvs, protein = (*rest.split("|"), "", "", "")[:4]
        if gene and terms:
            # bcftools stars the consequences that lie after a gained stop.
            ordered = in_order(tuple(terms.lstrip("*").split("&")))
            by_gene[gene].append(Effect(ordered, _hgvs(transcript, hgvs), _protein(protein, ordered[0])))
    return {gene: most_telling(effects) for gene, effects in by_gene.items()}


def _hgvs(transcript: str, written: str) -> str | None:
    versioned, _, change = written.rpartition(":")
    transcript = versioned or transcript
    if _HGVS.fullmatch(change) and re.fullmatch(r"[\w.-]{1,40}", transcript):
        return f"{transcript}:{change}"
    return None


def _protein(written: str, consequence: str) -> str | None:
    change = unquote(written).rpartition(":")[2]
    if _PROTEIN.fullmatch(change):
        return change.replace("*", "Ter")
    letters = _BCFTOOLS_SUBSTITUTION.fullmatch(change)
    if letters and consequence in ("missense_variant", "stop_gained", "splice_region_variant", "synonymous_variant"):
        number, old, new = letters.groups()
        return f"p.{THREE_LETTERS.get(old, 'Xaa')}{number}{THREE_LETTERS.get(new, 'Xaa') if new else '='}"
    return None
