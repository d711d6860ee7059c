"""Rank genes by a person's features and, with a genome, by their variants too."""

import math
from collections.abc import Sequence

import polars as pl

from biobank_agent.core.documents import Model
from biobank_agent.core.errors import UserError
from biobank_agent.genome.calls import Call, call_from_row
from biobank_agent.genome.candidates import Candidate, best_fit, find_candidates
from biobank_agent.genome.index import Genome
from biobank_agent.genome.references.hpo import Hpo, open_hpo
from biobank_agent.genome.references.store import Answer, Sources
from biobank_agent.genome.similarity import Similarity, compare, family_support
from biobank_agent.genome.terms import ReadTerm, Term, read_term

MAX_TERMS = 500
_NO_VARIANT = 1e-5
_FEATURE_WEIGHT = 0.5  # Features come in correlated groups, so their product overstates the evidence.


class Match(Model):
    """`through` is the asked term itself, or a broader one that it shares with the disease."""

    term: Term
    through: Term


class RankedVariant(Call):
    gene: str
    consequence: str | None
    frequency: float | None
    clinvar: str | None
    de_novo: bool | None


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
    genotype_fit: str | None
    variants: list[RankedVariant]


class RankResult(Answer):
    terms: list[ReadTerm]
    genes: list[RankedGene]
    variants: list[RankedVariant]
    unranked: list[str]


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
    symbols = {gene.upper(): gene for gene in hpo.gene_diseases}
    asked = dict.fromkeys(symbols.get(gene.upper(), gene) for gene in genes)
    wanted = [gene for gene in asked or hpo.gene_diseases if gene in hpo.gene_diseases]
    similarity = compare(hpo, seen, absent)
    candidates = find_candidates(genome, sources, wanted) if genome else None
    support = family_support(hpo, similarity)
    links = hpo.diseases.filter(pl.col("gene").is_in(wanted)).select("gene", "disease", "number", "name")
    scored = []
    for gene, disease, number, name in links.rows():
        fit = float(similarity.scores[number]) + support.get(gene, (0.0,))[0]
        modes, score, how, hits = hpo.inheritance(gene, [disease]), fit, None, list[Candidate]()
        if candidates is not None:
            weight, how = 0.0, "no variant in the file"
            if gene in candidates:
                weight, how, hits = best_fit(candidates[gene], modes)
            score = _FEATURE_WEIGHT * fit + math.log(weight + _NO_VARIANT)
        scored.append((-round(score, 4), gene, disease, number, name, fit, modes, how, hits))
    ranked: dict[str, RankedGene] = {}
    for score, gene, disease, number, name, fit, modes, how, hits in sorted(scored, key=lambda entry: entry[:3]):
        if gene not in ranked and (genes or len(ranked) < limit):
            matched, contradicted = _evidence(hpo, similarity, number)
            gain, relative = support.get(gene, (0.0, None))
            ranked[gene] = RankedGene(
                gene=gene,
                rank=len(ranked) + 1,
                score=-score,
                phenotype_score=round(fit, 4),
                disease=disease,
                disease_name=name,
                inheritance=modes,
                matched=matched,
                contradicted=contradicted,
                helped_by=relative if gain > 1 else None,
                genotype_fit=how,
                variants=[_variant(gene, hit) for hit in hits],
            )
    return RankResult(
        **dict(sources.answer()),
        terms=terms,
        genes=list(ranked.values()),
        variants=[variant for gene in ranked.values() for variant in gene.variants],
        unranked=[gene for gene in asked if gene not in ranked],
    )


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


def _variant(gene: str, candidate: Candidate) -> RankedVariant:
    return RankedVariant(
        **dict(call_from_row(candidate.row)),
        gene=gene,
        consequence=candidate.consequence,
        frequency=candidate.frequency and round(candidate.frequency, 6),
        clinvar=candidate.clinvar,
        de_novo=candidate.de_novo,
    )
