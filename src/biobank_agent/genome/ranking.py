"""Rank genes by a person's features and, with a genome, by their variants too."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from biobank_agent.core.documents import Model
from biobank_agent.core.errors import UserError
from biobank_agent.genome.acmg import AcmgEvidence, acmg_evidence
from biobank_agent.genome.calls import Call, call_from_row
from biobank_agent.genome.candidates import Candidate, find_candidates
from biobank_agent.genome.describe import effect_fields
from biobank_agent.genome.genotype_fit import Fit, GeneVariants
from biobank_agent.genome.index import Genome
from biobank_agent.genome.population import COMMON, lowest_listed
from biobank_agent.genome.references.constraint import Constraint, read_constraint
from biobank_agent.genome.references.hpo import Hpo, open_hpo
from biobank_agent.genome.references.names import gene_names
from biobank_agent.genome.references.store import Answer, Sources
from biobank_agent.genome.similarity import Similarity, compare, family_support
from biobank_agent.genome.terms import ReadTerm, Term, read_term

MAX_TERMS = 500
_NO_VARIANT = 1e-5
_NOTHING = Fit(0.0, "no variant in the file", [])
_FEATURE_WEIGHT = 0.65  # Features come in correlated groups, so their product overstates the evidence.


class Match(Model):
    """`through` is the asked term itself, or a broader one that it shares with the disease."""

    term: Term
    through: Term


class RankedVariant(Call):
    """`acmg` is evidence for a laboratory to weigh, and no classification."""

    gene: str
    de_novo: bool | None
    acmg: list[AcmgEvidence]


class RankedGene(Model):
    """Scores order the genes of one result. They are not probabilities.

    `helped_by` is a better-fitting gene of the same family, if that raised the score by much.
    """

    gene: str
    rank: int
    score: float
    phenotype_score: float
    disease: str
    disease_name: str | None
    inheritance: list[str]
    matched: list[Match]
    contradicted: list[Term]
    helped_by: str | None
    pli: float | None
    loeuf: float | None
    genotype_fit: str | None
    variants: list[RankedVariant]


class RankResult(Answer):
    terms: list[ReadTerm]
    genes: list[RankedGene]
    variants: list[RankedVariant]
    unranked: list[str]


class _Link(NamedTuple):
    """A gene with one of its diseases."""

    gene: str
    disease: str
    number: int
    name: str | None
    modes: list[str]
    phenotype_score: float
    fit: Fit | None
    score: float


def find_terms(phrases: Sequence[str], genome: Genome | None = None) -> list[ReadTerm]:
    hpo = _hpo(Sources(genome))
    return [read_term(hpo, phrase) for phrase in phrases]


def rank_genes(
    present: Sequence[str],
    excluded: Sequence[str] = (),
    *,
    genes: Sequence[str] = (),
    genome: Genome | None = None,
    limit: int = 50,
) -> RankResult:
    """Terms are HPO ids or plain words. With `genes`, exactly those are ranked, and `limit` does not apply."""
    if len(present) + len(excluded) > MAX_TERMS:
        raise UserError(f"At most {MAX_TERMS} terms can be ranked at once.")
    sources = Sources(genome)
    hpo = _hpo(sources)
    terms = [read_term(hpo, text) for text in present] + [read_term(hpo, text, excluded=True) for text in excluded]
    seen, absent = ([each.term.id for each in terms if each.term and each.excluded == side] for side in (False, True))
    unread = [_explain(each) for each in terms if not each.term]
    if not seen:
        raise UserError(" ".join(["No feature that is present was understood.", *unread]))
    if clash := set(seen) & set(absent):
        raise UserError(f"{', '.join(sorted(clash))} is given as both present and excluded.")
    sources.gaps += unread
    names = gene_names(sources)
    asked = dict.fromkeys(map(names.current, genes))
    wanted = [gene for gene in asked or hpo.gene_diseases if gene in hpo.gene_diseases]
    similarity = compare(hpo, seen, absent)
    support = family_support(hpo, similarity)
    folder = sources.folder("constraint")
    constraint = read_constraint(folder, names) if folder else {}
    variants = _gene_variants(genome, sources, wanted, constraint) if genome else None
    ranked: dict[str, RankedGene] = {}
    links = _scored_links(hpo, wanted, similarity, support, variants)
    for link in links if genes else links[:limit]:
        matched, contradicted = _evidence(hpo, similarity, link.number)
        gain, relative = support.get(link.gene, (0.0, None))
        tolerance = constraint.get(link.gene, Constraint())
        hits = link.fit.hits if link.fit else []
        ranked[link.gene] = RankedGene(
            gene=link.gene,
            rank=len(ranked) + 1,
            score=link.score,
            phenotype_score=round(link.phenotype_score, 4),
            disease=link.disease,
            disease_name=link.name,
            inheritance=link.modes,
            matched=matched,
            contradicted=contradicted,
            helped_by=relative if gain > 1 else None,
            pli=tolerance.pli,
            loeuf=tolerance.loeuf,
            genotype_fit=link.fit.how if link.fit else None,
            variants=[_variant(sources, link, (variants or {})[link.gene], hit) for hit in hits],
        )
    return RankResult(
        **dict(sources.answer()),
        terms=terms,
        genes=list(ranked.values()),
        variants=[variant for gene in ranked.values() for variant in gene.variants],
        unranked=[gene for gene in asked if gene not in ranked],
    )


def _gene_variants(
    genome: Genome, sources: Sources, genes: list[str], constraint: dict[str, Constraint]
) -> dict[str, GeneVariants] | None:
    candidates = find_candidates(genome, sources, genes)
    if candidates is None:
        return None
    stated = any(0 < (each.row.frequency or 0) < COMMON for own in candidates.values() for each in own)
    reaches_rare = stated or (lowest_listed(sources) or 1) <= COMMON
    return {
        gene: GeneVariants(own, constraint.get(gene, Constraint()), reaches_rare) for gene, own in candidates.items()
    }


def _scored_links(
    hpo: Hpo,
    genes: list[str],
    similarity: Similarity,
    support: dict[str, tuple[float, str]],
    variants: dict[str, GeneVariants] | None,
) -> list[_Link]:
    """Each gene's best disease, best first. Its score is that of all the gene's diseases together."""
    links, fits = defaultdict(list), dict[tuple[str, ...], Fit]()
    rows = hpo.diseases.filter(pl.col("gene").is_in(genes)).select("gene", "disease", "number", "name")
    for gene, disease, number, name in rows.rows():
        by_features = float(similarity.scores[number]) + support.get(gene, (0.0,))[0]
        modes, score, fit = hpo.inheritance(gene, [disease]), by_features, None
        if variants is not None:
            if gene in variants and (gene, *modes) not in fits:
                fits[gene, *modes] = variants[gene].best_fit(modes)
            fit = fits.get((gene, *modes), _NOTHING)
            score = _FEATURE_WEIGHT * by_features + math.log(fit.weight + _NO_VARIANT)
        links[gene].append(_Link(gene, disease, number, name, modes, by_features, fit, score))
    scale, best = 1.0 if variants is None else _FEATURE_WEIGHT, []
    for own in links.values():
        first = max(own, key=lambda link: link.score)
        together = first.score + scale * math.log(sum(math.exp((link.score - first.score) / scale) for link in own))
        best.append(first._replace(score=round(together, 4)))
    return sorted(best, key=lambda link: (-link.score, link.gene))


def _hpo(sources: Sources) -> Hpo:
    folder = sources.folder("hpo", "features cannot be read")
    if folder is None:
        raise UserError(sources.gaps[-1])
    return open_hpo(folder)


def _explain(unread: ReadTerm) -> str:
    offers = ", ".join(f"{term.id} ({term.name})" for term in unread.suggestions)
    return f"'{unread.text}' was not used: {unread.note}." + (f" Consider {offers}." if offers else "")


def _evidence(hpo: Hpo, similarity: Similarity, disease: int) -> tuple[list[Match], list[Term]]:
    def term(found: str) -> Term:
        return Term(id=found, name=hpo.names[found])

    shared = {asked: through[disease] for asked, through in similarity.shared.items()}
    matched = [Match(term=term(asked), through=term(through)) for asked, through in shared.items() if through]
    return matched, [term(each) for each, diseases in sorted(similarity.contradicting.items()) if disease in diseases]


def _variant(sources: Sources, link: _Link, variants: GeneVariants, hit: Candidate) -> RankedVariant:
    call = call_from_row(hit.row)
    de_novo = None
    if call.inherited_from or hit.row.mother or hit.row.father:
        de_novo = call.inherited_from == "neither"
    known = {"frequency": hit.known.frequency, "clinvar": hit.known.clinvar}
    return RankedVariant(
        **dict(call) | effect_fields(hit.variant, link.gene, hit.effect) | known,
        de_novo=de_novo,
        acmg=acmg_evidence(sources, link.gene, variants, hit, link.modes),
    )
