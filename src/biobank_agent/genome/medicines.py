"""CPIC's advice for the phenotypes that a genome shows."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from biobank_agent.core.documents import Model
from biobank_agent.genome.references.guidance import Recommendation

# How CPIC's tables name a gene whose result is not at hand.
_NO_RESULT = ("no result", "indeterminate", "n/a", "none")


class Outcome(NamedTuple):
    phenotype: str
    activity_score: str | None


class Guidance(Model):
    """`genes` has the phenotypes that it rests on. `unknown_genes` bear on this medicine too, and have none."""

    drug: str
    genes: dict[str, str]
    unknown_genes: list[str]
    recommendation: str
    strength: str | None
    population: str | None
    source: str
    url: str

    @property
    def basis(self) -> str:
        known = [f"{gene} {phenotype}" for gene, phenotype in self.genes.items()]
        return ", ".join(known + [f"{gene} not known" for gene in self.unknown_genes])


def guidance_for(outcomes: Mapping[str, Outcome], recommendations: list[Recommendation]) -> list[Guidance]:
    """Where a second gene is unknown, only CPIC's own advice for that case is given."""
    fitting = defaultdict(list)
    for each in recommendations:
        known = each.conditions.keys() & outcomes.keys()
        if known and all(_fits(wanted, outcomes.get(gene)) for gene, wanted in each.conditions.items()):
            fitting[each.drug, each.population or "", each.source].append(each)
    found = []
    for _, options in sorted(fitting.items()):
        best = min(options, key=_closeness)
        if not best.text.lower().startswith("no recommendation"):
            guidance = Guidance(
                drug=best.drug,
                genes={gene: outcomes[gene].phenotype for gene in best.conditions if gene in outcomes},
                unknown_genes=[gene for gene in best.conditions if gene not in outcomes],
                recommendation=best.text,
                strength=best.strength,
                population=best.population,
                source=best.source,
                url=best.url,
            )
            found.append(guidance)
    return found


def by_advice(guidance: list[Guidance]) -> list[list[Guidance]]:
    """Medicines of one class often share their advice word for word."""
    groups = defaultdict(list)
    for each in guidance:
        groups[each.basis, each.recommendation, each.population, each.strength, each.url].append(each)
    return list(groups.values())


def _fits(wanted: str, outcome: Outcome | None) -> bool:
    if outcome is None:
        return _plain(wanted) in _NO_RESULT
    return _plain(wanted) in (_plain(outcome.phenotype), outcome.activity_score)


def _plain(words: str) -> str:
    return " ".join(words.lower().split()).removesuffix(".")


def _closeness(recommendation: Recommendation) -> tuple[int, int]:
    """First those that name more genes, then "no result" before "indeterminate"."""
    words = [_plain(each) for each in recommendation.conditions.values()]
    return -len(words), sum(_NO_RESULT.index(each) for each in words if each in _NO_RESULT)
