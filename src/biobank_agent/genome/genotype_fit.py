"""How well a gene's candidates could explain a disease of a given inheritance.

A *weight* is like a likelihood ratio: how much likelier such variants are in the gene that causes a person's
disease than in any gene of theirs. A *fit* is one way for them to cause it, such as two hits.
"""

from dataclasses import dataclass
from itertools import combinations
from math import sqrt
from typing import NamedTuple

from biobank_agent.genome.calls import opposite_copies, parent_of
from biobank_agent.genome.candidates import Candidate
from biobank_agent.genome.clinvar import HARMFUL
from biobank_agent.genome.consequences.effect import NULL, UNDECIDED
from biobank_agent.genome.references.constraint import Constraint
from biobank_agent.genome.references.hpo import is_recessive
from biobank_agent.genome.sex import MIXED_SINGLE_COPY

_BY_CONSEQUENCE: dict[str | None, float] = {
    **dict.fromkeys((*NULL, "short_tandem_repeat_expansion"), 1.0),
    **dict.fromkeys(("start_lost", "stop_lost", "feature_elongation", "copy_number_change"), 0.3),
    **dict.fromkeys(("missense_variant", "protein_altering_variant", "inframe_insertion", "inframe_deletion"), 0.2),
    **dict.fromkeys((UNDECIDED, "transcript_amplification", "feature_truncation"), 0.15),
    **dict.fromkeys(("splice_donor_5th_base_variant", "non_coding_transcript_exon_variant", None), 0.05),
    **dict.fromkeys(("splice_region_variant", "splice_donor_region_variant"), 0.01),
}
_SILENT = 0.001
_PATHOGENIC, _BENIGN = 5.0, 0.01
_OTHER_TRANSCRIPT, _DOUBTFUL, _MIXED_X = 0.2, 0.03, 0.3
# The frequency at which an allele loses half its weight.
_TOO_COMMON_ALONE, _TOO_COMMON_IN_PAIRS = 0.0005, 0.01
_DE_NOVO, _INHERITED, _LONE_HIT, _BOTH_COPIES_OF_DOMINANT = 10.0, 0.2, 0.01, 0.5
_BOTH_COPIES, _BOTH_COPIES_PERHAPS_COMMON, _IN_TRANS, _PHASE_UNKNOWN = 10.0, 4.0, 10.0, 1.5
_USUAL_GENE = 2000  # coding bases
_SYMPTOMATIC_HETEROPLASMY = 0.3
_MOST_PAIRED = 8


class Fit(NamedTuple):
    weight: float
    how: str
    hits: list[Candidate]


@dataclass(frozen=True)
class GeneVariants:
    """`rare_if_unlisted` says whether the frequencies at hand reach down to rare alleles."""

    candidates: list[Candidate]
    constraint: Constraint
    rare_if_unlisted: bool

    def best_fit(self, modes: list[str]) -> Fit:
        fits = [self._alone(each, modes) for each in self.candidates]
        if not modes or any(mode.endswith("recessive") or mode == "semidominant" for mode in modes):
            single = [each for each in self.candidates if each.row.copies < each.row.ploidy and each.row.chrom != "MT"]
            single.sort(key=lambda each: -_weight(each, _TOO_COMMON_IN_PAIRS))
            fits += filter(None, (_two_hits(*pair) for pair in combinations(single[:_MOST_PAIRED], 2)))
        best = max(fits, key=lambda fit: fit.weight)
        hits = best.hits
        if len(hits) == 1:  # Where nothing tells several apart, naming one of them would mislead.
            hits = [fit.hits[0] for fit in fits if (fit.weight, fit.how) == (best.weight, best.how)][:_MOST_PAIRED]
        # A long gene has more variants by chance.
        size = max(_USUAL_GENE / 4, self.constraint.coding_bases or _USUAL_GENE)
        return Fit(best.weight * sqrt(_USUAL_GENE / size), best.how, hits)

    def _alone(self, hit: Candidate, modes: list[str]) -> Fit:
        row = hit.row
        if row.chrom == "MT":
            share = 1.0 if row.fraction is None else min(1.0, row.fraction / _SYMPTOMATIC_HETEROPLASMY)
            return Fit(_weight(hit, _TOO_COMMON_IN_PAIRS) * share, "in the mitochondria", [hit])
        if row.copies == row.ploidy:
            return self._every_copy(hit, modes)
        if is_recessive(modes) and row.doubt != MIXED_SINGLE_COPY:
            return Fit(_weight(hit, _TOO_COMMON_IN_PAIRS) * _LONE_HIT, "one hit only, in a recessive gene", [hit])
        weight = _weight(hit, _TOO_COMMON_ALONE) * self._intolerance(hit)
        if parent_of(row) == "neither":
            return Fit(weight * _DE_NOVO, "de novo", [hit])
        if row.mother or row.father:
            return Fit(weight * _INHERITED, "one copy, from a parent", [hit])
        return Fit(weight, "one copy", [hit])

    def _every_copy(self, hit: Candidate, modes: list[str]) -> Fit:
        row = hit.row
        surprise = _BOTH_COPIES if self.rare_if_unlisted or hit.known.frequency else _BOTH_COPIES_PERHAPS_COMMON
        if row.ploidy == 1:
            weight = _weight(hit, _TOO_COMMON_ALONE) * surprise
            if parent_of(row) == "neither":
                return Fit(weight * _DE_NOVO, "de novo, on the only copy", [hit])
            shared = row.chrom == "X" and (row.father or row.mother == 2)
        else:
            weight = _weight(hit, _TOO_COMMON_IN_PAIRS) * surprise
            if modes and all(mode == "autosomal dominant" for mode in modes):
                weight = _weight(hit, _TOO_COMMON_ALONE) * _BOTH_COPIES_OF_DOMINANT
            shared = 2 in (row.mother, row.father)
        if shared:
            return Fit(weight * _INHERITED / surprise, "every copy has the variant, as in a parent", [hit])
        return Fit(weight, "every copy has the variant", [hit])

    def _intolerance(self, hit: Candidate) -> float:
        """One damaged copy says more in a gene where the population has few."""
        if hit.known.clinvar in HARMFUL:
            return 1.0
        loeuf, missense_z = self.constraint.loeuf, self.constraint.missense_z
        if hit.effect.consequence in NULL:
            return 1.0 if loeuf is None else sqrt(_within(0.5, 0.6 / (loeuf + 0.01), 4))
        return 1.0 if missense_z is None else 2 ** _within(-1, (missense_z - 1) / 2, 2)


def _within(low: float, value: float, high: float) -> float:
    return min(high, max(low, value))


def _two_hits(one: Candidate, other: Candidate) -> Fit | None:
    opposite = opposite_copies(one.row, other.row)
    if opposite is False:
        return None
    low, high = sorted(_weight(each, _TOO_COMMON_IN_PAIRS) for each in (one, other))
    weight = low**0.6 * high**0.4
    if opposite:
        return Fit(weight * _IN_TRANS, "two hits, one on each copy", [one, other])
    return Fit(weight * _PHASE_UNKNOWN, "two hits, not shown to be on the same copy", [one, other])


def _weight(hit: Candidate, too_common: float) -> float:
    row, effect, known = hit.row, hit.effect, hit.known
    weight = _BY_CONSEQUENCE.get(effect.consequence, _SILENT) * (1 if effect.main else _OTHER_TRANSCRIPT)
    if known.clinvar in HARMFUL:
        # Founder alleles are commoner than new ones, and their harm is known.
        weight, too_common = _PATHOGENIC if known.stars else max(weight, 1.0), 10 * too_common
    elif known.clinvar == "benign":
        weight *= _BENIGN
    if row.doubt == MIXED_SINGLE_COPY:
        weight *= _MIXED_X
    elif row.doubt or row.method:
        weight *= _DOUBTFUL
    return weight / (1 + ((known.frequency or 0) / too_common) ** 2)
