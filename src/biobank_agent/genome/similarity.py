"""How much likelier a set of features is under each disease than under a disease picked at random."""

import re
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from biobank_agent.genome.references.hpo import Hpo
from biobank_agent.genome.terms import ancestors

UNEXPLAINED = 1.0  # The likelihood ratio that any feature has, whatever the disease.
BROADER_MATCH = 0.3  # The discount for matching only through a broader term.
BORROWED = 0.5  # Annotations are incomplete, so a disease borrows from those most like it.
EXCLUSION_TRUST = 0.1  # Features are often called absent before they appear.
FAMILY_PULL = 0.6


@dataclass(frozen=True)
class Similarity:
    """Both are indexed by disease number. `shared[asked]` is the most telling term in common, or ""."""

    scores: NDArray[np.float64]
    shared: dict[str, NDArray[np.object_]]
    contradicting: dict[str, NDArray[np.uint32]]


def compare(hpo: Hpo, present: list[str], excluded: list[str]) -> Similarity:
    lineages = {term: ancestors(hpo, term) for term in present}
    specific = [term for term in lineages if not any(term in others[1:] for others in lineages.values())]
    neighbours, closeness = hpo.neighbours
    count = len(neighbours)
    scores, shared, contradicting = np.zeros(count), {}, {}
    for asked in specific:
        ratio, through = np.zeros(count, np.float32), np.full(count, "", object)
        for term in lineages[asked]:
            diseases, weight = hpo.diseases_with(term)
            own = weight * count / (weight.sum() + 1) * (1 if term == asked else BROADER_MATCH)
            better = own > ratio[diseases]
            ratio[diseases[better]] = own[better]
            if term == asked or len(diseases) < count / 4:
                through[diseases[better]] = term
        ratio /= hpo.breadth  # A disease with hundreds of features matches much by chance.
        ratio += BORROWED * np.einsum("ij,ij->i", ratio[neighbours], closeness)
        scores += np.log(UNEXPLAINED + ratio)
        shared[asked] = through
    for term in set(excluded):
        contradicting[term], weight = hpo.diseases_with(term)
        scores[contradicting[term]] += np.log1p(-EXCLUSION_TRUST * weight)
    return Similarity(scores, shared, contradicting)


def family_support(hpo: Hpo, similarity: Similarity) -> dict[str, tuple[float, str]]:
    """What each gene gains from a better-fitting one with the same root symbol, as COL4A2 from COL4A1.

    Paralogues tend to cause like diseases, which helps where a gene's own is not yet on record.
    """
    best = (
        hpo.diseases.select("gene", score=similarity.scores[hpo.diseases["number"].to_numpy()]).group_by("gene").max()
    )
    families = defaultdict(list)
    for gene, score in best.rows():
        families[re.sub(r"\d+[A-Z]?$", "", gene)].append((score, gene))
    support = {}
    for members in families.values():
        top, leader = max(members)
        for score, gene in members:
            if score < top:
                support[gene] = (FAMILY_PULL * (top - score) / (len(members) - 1) ** 0.25, leader)
    return support
