"""Each variant's effect on each gene, from the best source at hand.

In order: the `transcripts` reference, the file's own annotation or ClinVar's, the `exons` reference, and gene spans.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from biobank_agent.genome.consequences.effect import UNDECIDED, Effect, most_telling
from biobank_agent.genome.consequences.written import written_effects
from biobank_agent.genome.intervals import places_of_few
from biobank_agent.genome.references.genes import GeneSpans, open_genes
from biobank_agent.genome.references.names import GeneNames, gene_names
from biobank_agent.genome.references.store import Sources
from biobank_agent.genome.references.transcripts import TranscriptSet, open_transcripts


class Site(NamedTuple):
    """`written` is a stored row's `effects`."""

    chrom: str
    pos: int
    end: int
    ref: str
    alt: str
    written: str | None = None


class Annotator:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources

    @cached_property
    def transcripts(self) -> TranscriptSet | None:
        folder = self._sources.folder("transcripts") or self._sources.folder("exons")
        return open_transcripts(folder) if folder else None

    @cached_property
    def genes(self) -> GeneSpans | None:
        folder = self._sources.folder("genes")
        return open_genes(folder) if folder else None

    @cached_property
    def names(self) -> GeneNames:
        return gene_names(self._sources)

    @property
    def transcribed_genes(self) -> set[str]:
        if self.transcripts is None:
            return set()
        genes = self.transcripts.table.filter("main").select("gene", "ensembl", "entrez")
        return {self.names.current(*ids) for ids in genes.rows()}

    def effects(self, sites: Sequence[Site], *, near_exons: bool = False) -> list[dict[str, Effect]]:
        """For each site, by current gene symbol. `near_exons` saves time by leaving out the depths of introns."""
        found: list[dict[str, Effect]] = [{} for _ in sites]
        if not sites:
            return found
        places = places_of_few([site[:3] for site in sites])
        if transcripts := self.transcripts:
            indexes, numbers = (transcripts.exons if near_exons else transcripts.spans).pairs(*places)
            symbols = {number: self.names.current(*transcripts.gene(number)) for number in set(numbers.tolist())}
            for index, number in dict.fromkeys(zip(indexes.tolist(), numbers.tolist(), strict=True)):
                if effect := transcripts.transcript(number).effect(*sites[index][1:5]):
                    own, gene = found[index], symbols[number]
                    own[gene] = most_telling([own[gene], effect]) if gene in own else effect
        for site, own in zip(sites, found, strict=True):
            if site.written:
                self._add_written(site.written, own)
        if not near_exons and self.genes:
            for index, number in zip(*self.genes.spans.pairs(*places), strict=True):
                if not sites[index].alt.startswith("<STR"):
                    found[index].setdefault(self.names.current(*self.genes.gene(int(number))), Effect(()))
        return found

    def _add_written(self, text: str, own: dict[str, Effect]) -> None:
        for symbol, effect in written_effects(text).items():
            gene = self.names.current(symbol)
            computed = own.get(gene)
            if computed is None:
                own[gene] = effect
            elif UNDECIDED in computed.terms or not (computed.hgvs or computed.protein):
                # Names from two sources could be those of two transcripts.
                hgvs = effect.hgvs if effect.hgvs or effect.protein else computed.hgvs
                own[gene] = effect._replace(hgvs=hgvs, escapes_decay=computed.escapes_decay)
