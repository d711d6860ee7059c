"""A candidate is a carried variant that could harm a gene, with what is known of it. IDs play no part."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

from biobank_agent.genome.alleles import Variant
from biobank_agent.genome.clinvar import harmful_carried
from biobank_agent.genome.consequences.annotator import Annotator, Site
from biobank_agent.genome.consequences.effect import UNDECIDED, Effect
from biobank_agent.genome.describe import with_known_effects
from biobank_agent.genome.index import Genome, Row, as_rows
from biobank_agent.genome.intervals import places_of
from biobank_agent.genome.population import COMMON, Known, look_up, lowest_listed
from biobank_agent.genome.references.store import Sources
from biobank_agent.genome.repeats import CHANGE

_WORTH_READING = (
    "ablation|exon|splice|stop|frameshift|start|initiator|amplification|inframe|missense|altering|"
    "coding_seq|synonymous|repeat_expansion|truncation|elongation"
)
_MOST_UNANNOTATED = 30  # for each gene, when nothing tells its variants apart


@dataclass(frozen=True)
class Candidate:
    row: Row
    variant: Variant
    effect: Effect
    known: Known


def find_candidates(genome: Genome, sources: Sources, genes: Collection[str]) -> dict[str, list[Candidate]] | None:
    """By gene, or None if the genome's variants cannot be ranked."""
    contents = genome.info.contents
    if genome.info.kind == "array" or contents.unsequenced:
        sources.gap("Variants were not ranked: arrays and imputation miss most rare ones, and call many falsely.")
        return None
    annotator = Annotator(sources)
    written = pl.col("effects").filter(~pl.col("alt").str.starts_with("<STR"))
    counts = genome.table.scan().select(written.count(), pl.col("frequency").count()).collect()
    annotated, with_frequencies = map(bool, counts.row(0))
    if not (annotated or annotator.transcripts or annotator.genes or contents.repeats):
        sources.folder("transcripts", "variants could not be placed in genes and were not ranked")
        return None
    _state_gaps(genome, sources, annotated=annotated, with_frequencies=with_frequencies)
    classified = harmful_carried(genome, sources)
    wanted = set(genes)
    # Of these genes only the span is known, so any variant inside it may be the one.
    by_span = set() if annotated else wanted - annotator.transcribed_genes
    rows = as_rows(_worth_reading(genome, annotator, by_span, classified.keys()))
    sites = [Site(row.chrom, row.pos, row.end, row.ref or "", row.alt or "", row.effects) for row in rows]
    variants = [Variant(site.chrom, site.pos, site.ref, site.alt) for site in sites]
    known = look_up(sources, variants, [row.frequency for row in rows])
    sites = with_known_effects(sites, known)
    found = defaultdict(list)
    for row, variant, own, by_gene in zip(rows, variants, known, annotator.effects(sites), strict=True):
        if record := classified.get(variant):
            own = own._replace(clinvar=record.category, stars=record.stars)
            by_gene.setdefault(annotator.names.current(record.gene, None, record.entrez), Effect(()))
        for gene, effect in by_gene.items():
            placed = effect.terms or record or gene in by_span
            if gene in wanted and placed and CHANGE not in effect.terms:
                found[gene].append(Candidate(row, variant, effect, own))
    if any(each.effect.consequence == UNDECIDED for own in found.values() for each in own):
        sources.gap("Some genes have no coding sequence here, so their silent, missense and stop changes look alike.")
    return dict(found)


def _worth_reading(
    genome: Genome, annotator: Annotator, by_span: set[str], classified: Collection[Variant]
) -> pl.DataFrame:
    """Carried alleles near exons, and those that ClinVar calls pathogenic wherever they lie."""
    found = []
    places = [variant.pos for variant in classified]
    for part in genome.table.parts():
        rows = part.filter(pl.col("copies") > 0, pl.col("alt") != "*", pl.col("derived").is_null()).collect()
        keep = pl.col("pos").is_in(places) | pl.col("effects").str.contains(_WORTH_READING).fill_null(False)
        if transcripts := annotator.transcripts:
            keep |= pl.Series(transcripts.exons.touched(*places_of(rows)))
        if annotator.genes and by_span:
            keep |= pl.int_range(pl.len()).is_in(_some_in_each_gene(rows, annotator, by_span))
        found.append(rows.filter(keep))
    return pl.concat(found)


def _some_in_each_gene(rows: pl.DataFrame, annotator: Annotator, genes: set[str]) -> list[int]:
    assert annotator.genes
    indexes, numbers = annotator.genes.spans.pairs(*places_of(rows))
    wanted = [each for each in set(numbers.tolist()) if annotator.names.current(*annotator.genes.gene(each)) in genes]
    pairs = rows.select("doubt", "ref", "alt")[indexes].with_columns(index=indexes, number=numbers)
    plain = pl.col("ref").str.len_bytes() == pl.col("alt").str.len_bytes()
    pairs = pairs.filter(pl.col("number").is_in(wanted)).sort(pl.col("doubt").is_not_null(), plain, "index")
    return pairs.group_by("number").head(_MOST_UNANNOTATED)["index"].to_list()


def _state_gaps(genome: Genome, sources: Sources, *, annotated: bool, with_frequencies: bool) -> None:
    if not annotated:
        lost = "consequence was not used (the VCF has no CSQ, ANN or BCSQ field either)"
        if sources.folder("exons"):
            lost = "consequence came from exon positions alone"
        sources.folder("transcripts", lost)
    if not with_frequencies:
        sources.folder("frequencies", "population frequency was not used, and common variants rank as if rare")
        if (lowest := lowest_listed(sources)) and lowest > COMMON:
            sources.gap(f"The frequencies reference lists few alleles under {lowest:.0%}, so those rank as if rare.")
    sources.folder("constraint", "a gene's tolerance of damage was not used")
    if not (genome.info.synthetic or sources.folder("hgnc") or Annotator(sources).names.joins_by_id):
        sources.folder("hgnc", "variants in genes that have been renamed may be missed")
    if not (genome.info.mother and genome.info.father):
        sources.gap(
            "De novo variants were not sought: that needs both parents. Import a trio with --mother and --father."
        )
    for limit in genome.info.limits:
        sources.gap(limit)
