"""A stored reference of one build, rewritten for the other. What has no single place there is left out."""

import shutil
from collections.abc import Callable
from pathlib import Path

import polars as pl

from biobank_agent.genome.folders import write_frame
from biobank_agent.genome.references.chain import Chain, on_new_strand
from biobank_agent.genome.references.genes import SPANS, read_spans
from biobank_agent.genome.references.transcripts import SEQUENCES, TABLE, open_transcripts
from biobank_agent.genome.tables import finish_table, write_part


def _lift_sites(source: Path, folder: Path, chain: Chain) -> int:
    zones, records = [], 0
    for part, path in enumerate(sorted(source.glob("part-*.parquet"))):
        # A record of the reference's own base is about one build only.
        rows = chain.lift(pl.read_parquet(path, glob=False).drop_nulls("alt"))
        # On the other strand an indel needs the base on its other side, which is not known.
        even = (pl.col("ref").str.len_bytes() == pl.col("alt").str.len_bytes()) & ~pl.col("alt").str.starts_with("<")
        rows = rows.filter(even | ~pl.col("turned")).with_columns(on_new_strand("ref"), on_new_strand("alt"))
        zones.append(write_part(folder, part, rows.drop("turned").sort("chrom", "pos")))
        records += rows.height
    finish_table(folder, zones)
    return records


def _lift_genes(source: Path, folder: Path, chain: Chain) -> int:
    spans = chain.lift(read_spans(source), same_length=False).drop("turned")
    write_frame(folder / SPANS, spans)
    return spans.height


def _lift_transcripts(source: Path, folder: Path, chain: Chain) -> int:
    """A transcript is kept if its coding part keeps every exon's length. It then loses any UTR that does not."""
    table = open_transcripts(source).table.with_row_index("number")
    pos, end = pl.col("pos"), pl.col("end")
    exons = table.select("number", "chrom", "coding_start", "coding_end", pos="starts", end="ends").explode(
        "pos", "end"
    )
    coding = exons.drop_nulls().with_columns(
        pos=pos.clip(pl.col("coding_start")), end=end.clip(None, pl.col("coding_end"))
    )
    whole, cores = _lift_exons(exons, chain), _lift_exons(coding.filter(pos <= end), chain)
    cores = cores.select("number", "turned", core_starts="starts", core_ends="ends")
    table = table.drop("starts", "ends").join(whole, on="number", how="left").join(cores, on="number", how="left")
    table = table.filter(
        pl.when(pl.col("coding_start").is_null()).then("starts").otherwise("core_starts").is_not_null()
    )
    table = table.with_columns(
        has_utrs=pl.col("has_utrs") & pl.col("starts").is_not_null(),
        starts=pl.coalesce("starts", "core_starts"),
        ends=pl.coalesce("ends", "core_ends"),
        coding_start=pl.col("core_starts").list.first(),
        coding_end=pl.col("core_ends").list.last(),
        strand=pl.when(pl.coalesce("turned", "turned_right")).then(-pl.col("strand")).otherwise("strand"),
    ).with_columns(pos=pl.col("starts").list.first(), end=pl.col("ends").list.last())
    write_frame(folder / TABLE, table.select(open_transcripts(source).table.columns), compression="lz4")
    if (source / SEQUENCES).exists():
        shutil.copyfile(source / SEQUENCES, folder / SEQUENCES)
    return table.height


def _lift_exons(exons: pl.DataFrame, chain: Chain) -> pl.DataFrame:
    """The transcripts all of whose exons land on one strand and in order."""
    lifted = chain.lift(exons.select("number", "chrom", "pos", "end", old="pos", count=pl.len().over("number")))
    steps = pl.when("turned").then(-pl.col("old")).otherwise("old").diff()
    sound = (pl.len() == pl.col("count").first()) & (pl.col("turned").n_unique() == 1) & (steps > 0).all()
    grouped = lifted.sort("pos").group_by("number").agg(pl.col("turned").first(), starts="pos", ends="end", sound=sound)
    return grouped.filter("sound").drop("sound")


LIFTERS: dict[str, Callable[[Path, Path, Chain], int]] = {
    "clinvar": _lift_sites,
    "frequencies": _lift_sites,
    "genes": _lift_genes,
    "exons": _lift_transcripts,
    "transcripts": _lift_transcripts,
}
