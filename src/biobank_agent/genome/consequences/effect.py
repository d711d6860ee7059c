"""An effect is what one variant does to one gene. Its `terms` are the Sequence Ontology's, most severe first."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

NULL = (  # These leave no working protein.
    "transcript_ablation",
    "exon_loss_variant",
    "splice_acceptor_variant",
    "splice_donor_variant",
    "splice_site_variant",
    "stop_gained",
    "frameshift_variant",
)
UNDECIDED = "coding_sequence_variant"
ALTERING = (
    *NULL,
    "short_tandem_repeat_expansion",
    "stop_lost",
    "start_lost",
    "transcript_amplification",
    "feature_elongation",
    "feature_truncation",
    "copy_number_change",
    "inframe_insertion",
    "inframe_deletion",
    "missense_variant",
    "protein_altering_variant",
    UNDECIDED,
)
_QUIET = (
    "splice_donor_5th_base_variant",
    "splice_region_variant",
    "splice_donor_region_variant",
    "splice_polypyrimidine_tract_variant",
    "start_retained_variant",
    "stop_retained_variant",
    "synonymous_variant",
    "5_prime_UTR_variant",
    "3_prime_UTR_variant",
    "UTR_variant",
    "non_coding_transcript_exon_variant",
    "intron_variant",
)
_RANKS = {term: rank for rank, term in enumerate((*ALTERING, *_QUIET))}
# How bcftools, ClinVar, SnpEff and older VEP spell some of them.
_SPELLINGS = {term.lower().removesuffix("_variant"): term for term in _RANKS} | {
    "nonsense": "stop_gained",
    "inframe_indel": "protein_altering_variant",
    "initiator_codon": "start_lost",
    "inframe_altering": "protein_altering_variant",
    "non_coding": "non_coding_transcript_variant",
    "conservative_inframe_insertion": "inframe_insertion",
    "disruptive_inframe_insertion": "inframe_insertion",
    "conservative_inframe_deletion": "inframe_deletion",
    "disruptive_inframe_deletion": "inframe_deletion",
}


class Effect(NamedTuple):
    """No `terms` means only that the variant lies in the gene.

    `main` is false on a gene's other transcripts. `escapes_decay` marks a stop so near the end that the
    transcript is still made into protein, and is None where that is not known.
    """

    terms: tuple[str, ...]
    hgvs: str | None = None
    protein: str | None = None
    main: bool = True
    escapes_decay: bool | None = None

    @property
    def consequence(self) -> str | None:
        return self.terms[0] if self.terms else None

    @property
    def rank(self) -> int:
        return term_rank(self.consequence)


def term_rank(term: str | None) -> int:
    """Lower is more severe."""
    return _RANKS.get(term or "", len(_RANKS))


@lru_cache(maxsize=1024)
def in_order(terms: tuple[str, ...]) -> tuple[str, ...]:
    spelt = {_SPELLINGS.get(term.lower().removesuffix("_variant"), term) for term in terms}
    return tuple(sorted(spelt, key=lambda term: (term_rank(term), term)))


def most_telling(effects: Iterable[Effect]) -> Effect:
    """The main transcript's, unless only another transcript's protein changes."""
    return min(effects, key=lambda each: (each.rank >= len(ALTERING), not each.main, each.rank))
