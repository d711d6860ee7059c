"""Every carried variant with its gene, consequence and names, as a table."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from tempfile import NamedTemporaryFile

import polars as pl

from biobank_agent.core.errors import UserError
from biobank_agent.genome.builds import CHROMOSOMES
from biobank_agent.genome.consequences.annotator import Annotator, Site
from biobank_agent.genome.describe import most_harmed
from biobank_agent.genome.index import Genome
from biobank_agent.genome.intervals import places_of
from biobank_agent.genome.references.store import Answer, Sources
from biobank_agent.genome.references.transcripts import TranscriptSet

_COLUMNS = ["chrom", "pos", "end", "ref", "alt", "copies", "doubt"]
_EFFECT = dict.fromkeys(("gene", "consequence", "hgvs", "protein"), pl.String)


class Annotated(Answer):
    """`consequences` counts variants by their most severe term."""

    path: str
    variants: int
    consequences: dict[str, int]


def annotate_genome(genome: Genome, output: Path) -> Annotated:
    sources = Sources(genome)
    annotator = Annotator(sources)
    if genome.info.kind == "array":
        raise UserError("An array does not say which base is the reference's, so its calls have no consequences.")
    if annotator.transcripts is None:
        sources.folder("transcripts", "consequences cannot be worked out")
        raise UserError(sources.gaps[-1])
    counts: Counter[str] = Counter()
    with NamedTemporaryFile(dir=output.parent, prefix=f".{output.name}.") as draft:
        draft.write("\t".join([*_COLUMNS, *_EFFECT]).encode() + b"\n")
        for rows in _annotated(genome, annotator, annotator.transcripts):
            for terms, count in rows["consequence"].value_counts().rows():
                counts[terms.partition("&")[0]] += count
            draft.write(rows.write_csv(separator="\t", include_header=False).encode())
        draft.flush()
        output.unlink(missing_ok=True)
        output.hardlink_to(draft.name)
    return Annotated(
        **dict(sources.answer()), path=str(output), variants=counts.total(), consequences=dict(counts.most_common())
    )


def _annotated(genome: Genome, annotator: Annotator, transcripts: TranscriptSet) -> Iterator[pl.DataFrame]:
    """Only variants near exons are worked out one by one. The rest lie deep in introns or between genes."""
    for chrom in CHROMOSOMES:
        carried = pl.col("copies") > 0, pl.col("derived").is_null(), pl.col("alt").str.contains("^[A-Z<]")
        rows = genome.table.scan_chromosome(chrom).filter(*carried).select(_COLUMNS).collect().with_row_index()
        if rows.is_empty():
            continue
        places = places_of(rows)
        near = rows.filter(transcripts.exons.touched(*places))
        sites = list(map(Site._make, near.select(*Site._fields[:5], written=None).iter_rows()))
        found = []
        for index, by_gene in zip(near["index"].to_list(), annotator.effects(sites, near_exons=True), strict=True):
            if gene := most_harmed(by_gene):
                effect = by_gene[gene]
                found.append((index, gene, "&".join(effect.terms), effect.hgvs, effect.protein))
        effects = pl.DataFrame(found, {"index": pl.UInt32, **_EFFECT}, orient="row")
        indexes, numbers = transcripts.spans.pairs(*places)
        introns = pl.DataFrame({"index": indexes, "number": numbers}).cast({"index": pl.UInt32})
        introns = introns.filter(pl.col("index").diff().fill_null(1) != 0)
        symbols = {each: annotator.names.current(*transcripts.gene(each)) for each in introns["number"].unique()}
        introns = introns.select("index", within=pl.col("number").replace_strict(symbols, return_dtype=pl.String))
        rows = rows.join(effects, on="index", how="left", maintain_order="left")
        rows = rows.join(introns, on="index", how="left", maintain_order="left")
        otherwise = (
            pl.when(pl.col("within").is_null()).then(pl.lit("intergenic_variant")).otherwise(pl.lit("intron_variant"))
        )
        rows = rows.with_columns(gene=pl.coalesce("gene", "within"), consequence=pl.coalesce("consequence", otherwise))
        # A spreadsheet would run a name from a reference file that starts like a formula.
        yield rows.select(*_COLUMNS, *_EFFECT).with_columns(pl.col("gene", "hgvs").str.replace("^([=+@-])", "'$1"))
