"""Where a gene lies and which genes lie at a place, under their current symbols."""

import polars as pl

from biobank_agent.genome.calls import Call
from biobank_agent.genome.consequences.annotator import Annotator
from biobank_agent.genome.index import Genome
from biobank_agent.genome.intervals import places_of_few
from biobank_agent.genome.references.store import Sources


def current_symbol(genome: Genome | None, symbol: str) -> str:
    """Such as GBA1 for GBA. Unchanged if no reference knows it."""
    return Annotator(Sources(genome)).names.current(symbol)


def genes_at(genome: Genome, call: Call) -> list[str]:
    if call.chrom is None or call.pos is None:
        return []
    return genes_in(Sources(genome), call.chrom, call.pos, call.end or call.pos)


def genes_in(sources: Sources, chrom: str, start: int, end: int) -> list[str]:
    annotator, places = Annotator(sources), places_of_few([(chrom, start, end)])
    found = []
    for reference in (annotator.genes, annotator.transcripts):
        if reference:
            found += [annotator.names.current(*reference.gene(int(each))) for each in reference.spans.pairs(*places)[1]]
    return list(dict.fromkeys(found))


def gene_spans(sources: Sources, symbol: str) -> list[tuple[str, str, int, int]]:
    """Its current symbol, chrom, start and end. A gap is stated if there are none."""
    annotator = Annotator(sources)
    reference = annotator.genes or annotator.transcripts
    if reference is None:
        sources.folder("genes", "genes cannot be looked up")
        return []
    current = annotator.names.current
    table = reference.table.select("gene", "ensembl", "entrez", "chrom", "pos", "end")
    spelt = reference.table["key"] if "key" in reference.table.columns else table["gene"].str.to_uppercase()
    own = table.filter(spelt == symbol.upper())
    if own.is_empty():
        wanted = current(symbol)
        own = table.filter(pl.Series([current(*ids) == wanted for ids in table[:, :3].rows()], dtype=pl.Boolean))
    if own.is_empty():
        sources.gap(f"The gene reference has no '{symbol}', so it was not looked up. Check its approved symbol.")
    if reference is annotator.transcripts:
        own = own.group_by("gene", "ensembl", "entrez", "chrom").agg(pl.col("pos").min(), pl.col("end").max())
    spans = [(current(*ids), chrom, start, end) for *ids, chrom, start, end in own.rows()]
    return list(dict.fromkeys(spans))
