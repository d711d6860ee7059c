"""Every carried variant with its gene, consequence and names, as a table."""

from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from io import BytesIO
from itertools import starmap
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO

import numpy as np
import polars as pl

from biobank_agent.core.errors import UserError
from biobank_agent.genome.consequences.annotator import Annotator, Site
from biobank_agent.genome.describe import most_harmed
from biobank_agent.genome.index import Genome
from biobank_agent.genome.intervals import Places, places_of
from biobank_agent.genome.references.store import Answer, Sources
from biobank_agent.genome.references.transcripts import TranscriptSet

_COLUMNS = ["chrom", "pos", "end", "ref", "alt", "copies", "doubt"]
_EFFECT = dict.fromkeys(("gene", "consequence", "hgvs", "protein"), pl.String)
_Part = tuple[pl.DataFrame, tuple[Places, Places], Places]  # rows, their places, and which are near exons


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
    transcripts = annotator.transcripts
    counts: Counter[str] = Counter()
    # Polars reads and writes in other threads while this one works out effects.
    with NamedTemporaryFile(dir=output.parent, prefix=f".{output.name}.") as draft, ThreadPoolExecutor(1) as writer:
        written = writer.submit(draft.write, "\t".join([*_COLUMNS, *_EFFECT]).encode() + b"\n")
        for rows, places, near in _read_ahead(genome, transcripts):
            found = _near_exons(rows, near, annotator)
            written.result()
            written = writer.submit(_write, draft, rows, places, found, annotator, counts)
        written.result()
        draft.flush()
        output.unlink(missing_ok=True)
        output.hardlink_to(draft.name)
    return Annotated(
        **dict(sources.answer()), path=str(output), variants=counts.total(), consequences=dict(counts.most_common())
    )


def _read_ahead(genome: Genome, transcripts: TranscriptSet) -> Iterator[_Part]:
    def read(part: pl.LazyFrame) -> _Part:
        rows = part.select(*_COLUMNS, "derived").collect()
        rows = rows.filter(pl.col("copies") > 0, pl.col("derived").is_null(), pl.col("alt") != "*").drop("derived")
        places = places_of(rows)
        return rows, places, np.flatnonzero(transcripts.exons.touched(*places))

    with ThreadPoolExecutor(1) as reader:
        reading: deque[Future[_Part]] = deque()
        for part in genome.table.parts():
            reading.append(reader.submit(read, part))
            if len(reading) > 1:
                yield reading.popleft().result()
        yield from (each.result() for each in reading)


def _near_exons(rows: pl.DataFrame, near: Places, annotator: Annotator) -> pl.DataFrame:
    """Only these are worked out one by one. The rest lie deep in introns or between genes."""
    sites = list(starmap(Site, rows[near, :5].iter_rows()))
    found = []
    for index, by_gene in zip(near.tolist(), annotator.effects(sites, near_exons=True), strict=True):
        if gene := most_harmed(by_gene):
            effect = by_gene[gene]
            found.append((index, gene, "&".join(effect.terms), effect.hgvs, effect.protein))
    return pl.DataFrame(found, {"index": pl.Int64, **_EFFECT}, orient="row")


def _write(
    file: IO[bytes],
    rows: pl.DataFrame,
    places: tuple[Places, Places],
    near: pl.DataFrame,
    annotator: Annotator,
    counts: Counter[str],
) -> int:
    assert annotator.transcripts
    indexes, numbers = annotator.transcripts.spans.pairs(*places)
    numbers, within = np.unique(numbers, return_inverse=True)
    genes = [annotator.names.current(*annotator.transcripts.gene(number)) for number in numbers.tolist()]
    elsewhere = {"gene": [None, *genes], "consequence": ["intergenic_variant"] + ["intron_variant"] * len(genes)}
    effects = pl.concat([pl.DataFrame(elsewhere).cast(pl.String), near.drop("index")], how="diagonal")
    # A spreadsheet would run a name from a reference file that starts like a formula.
    effects = effects.with_columns(pl.col("gene", "hgvs").str.replace("^([=+@-])", "'$1"))
    chosen = np.zeros(rows.height, np.int64)
    chosen[indexes] = 1 + within
    chosen[near["index"].to_numpy()] = 1 + len(genes) + np.arange(near.height)
    worst = effects.select(
        pl.col("consequence").str.extract("^([^&]+)"), uses=np.bincount(chosen, minlength=effects.height)
    )
    counts.update(dict(worst.filter(pl.col("uses") > 0).group_by("consequence").sum().rows()))
    rows.hstack(effects[chosen]).write_csv(content := BytesIO(), separator="\t", include_header=False)
    return file.write(content.getbuffer())
