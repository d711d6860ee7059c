"""Add to calls what is known of their alleles: gene, consequence, HGVS names and frequency."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from biobank_agent.genome.alleles import Variant
from biobank_agent.genome.calls import Call
from biobank_agent.genome.consequences.annotator import Annotator, Site
from biobank_agent.genome.consequences.effect import Effect
from biobank_agent.genome.population import Known, look_up
from biobank_agent.genome.references.store import Sources

C = TypeVar("C", bound=Call)


def described(sources: Sources, calls: Sequence[C], gene_of: Callable[[C], str | None] = lambda call: None) -> list[C]:
    """Where genes overlap, a call is described on the one asked for, or else on the one that it harms most."""
    sites = {}
    for index, call in enumerate(calls):
        if call.chrom and call.pos and call.ref and call.alt and call.ref != call.alt:
            end = call.end or call.pos + len(call.ref) - 1
            sites[index] = Site(call.chrom, call.pos, end, call.ref, call.alt, call.written_effects)
    variants = [Variant(site.chrom, site.pos, site.ref, site.alt) for site in sites.values()]
    known = look_up(sources, variants, [calls[index].frequency for index in sites])
    effects = Annotator(sources).effects(with_known_effects(list(sites.values()), known))
    result = list(calls)
    for index, variant, own, by_gene in zip(sites, variants, known, effects, strict=True):
        asked = gene_of(calls[index])
        symbol = asked if asked in by_gene else most_harmed(by_gene) or asked or None
        update = effect_fields(variant, symbol, by_gene.get(symbol or "", Effect(())))
        result[index] = calls[index].model_copy(update=update | {"frequency": own.frequency, "clinvar": own.clinvar})
    return result


def with_known_effects(sites: list[Site], known: list[Known]) -> list[Site]:
    return [site._replace(written=site.written or own.effects) for site, own in zip(sites, known, strict=True)]


def most_harmed(by_gene: dict[str, Effect]) -> str | None:
    if len(by_gene) == 1:
        return next(iter(by_gene))
    return min(by_gene, key=lambda gene: (by_gene[gene].rank, not by_gene[gene].terms, gene), default=None)


def effect_fields(variant: Variant, gene: str | None, effect: Effect) -> dict[str, Any]:
    hgvs = effect.hgvs
    if variant.chrom == "MT" and variant.is_snv and variant.alt.isalpha():
        hgvs = f"m.{variant.pos}{variant.ref}>{variant.alt}"
    return {
        "gene": gene,
        "consequence": effect.consequence,
        "consequences": effect.terms,
        "hgvs": hgvs,
        "protein": effect.protein,
    }
