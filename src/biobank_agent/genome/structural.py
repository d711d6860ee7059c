"""Large changes and repeat expansions, which ClinVar's VCF of small variants cannot match by allele."""

import polars as pl

from biobank_agent.genome.calls import Call, call_from_row
from biobank_agent.genome.contents import is_repeat, is_structural
from biobank_agent.genome.describe import described
from biobank_agent.genome.index import Genome, as_rows
from biobank_agent.genome.intervals import Intervals, places_of
from biobank_agent.genome.references.names import gene_names
from biobank_agent.genome.references.store import Sources
from biobank_agent.genome.repeats import EXPANSION

_KINDS = {
    "<DEL": "deletion",
    "<CN0": "deletion",
    "<DUP": "duplication",
    "<INV": "inversion",
    "<CN": "copy-number change",
}


class StructuralFinding(Call):
    """`pathogenic_inside` counts ClinVar's small pathogenic variants in the span. It classifies nothing."""

    kind: str
    genes: list[str]
    pathogenic_inside: int
    meaning: str


def structural_findings(genome: Genome, sources: Sources, harmful: pl.LazyFrame) -> list[StructuralFinding]:
    """The carried ones that span some of ClinVar's `harmful` records."""
    contents = genome.info.contents
    if genome.info.kind == "array" or not (contents.structural or contents.indels):
        return []
    spanning = is_structural() & (pl.col("end") > pl.col("pos"))
    rows = genome.table.scan().filter(pl.col("copies") > 0, spanning).collect()
    if rows.is_empty():
        return []
    records = harmful.select("chrom", "pos", "end", gene=pl.col("genes").str.extract("^([^:|]+)")).collect()
    indexes, numbers = Intervals(records.with_row_index("number")).pairs(*places_of(rows))
    inside = pl.DataFrame({"index": indexes, "gene": records["gene"].gather(numbers)})
    by_row = inside.group_by("index", maintain_order=True).agg(
        pl.len(), pl.col("gene").drop_nulls().unique(maintain_order=True)
    )
    found, stored = [], as_rows(rows)
    for index, count, symbols in by_row.rows():
        row = stored[index]
        alt = row.alt or ""
        kind = next((word for start, word in _KINDS.items() if alt.startswith(start)), "structural change")
        if alt.isalpha() and len(alt) < len(row.ref or ""):
            kind = "deletion"
        genes = list(dict.fromkeys(map(gene_names(sources).current, symbols)))
        meaning = (
            f"This {kind} of {row.end - row.pos:,} bases spans the places of {count:,} of ClinVar's small pathogenic "
            "variants. It is not itself classified here: have a laboratory confirm and assess it."
        )
        call = call_from_row(row)
        found.append(StructuralFinding(**dict(call), kind=kind, genes=genes, pathogenic_inside=count, meaning=meaning))
    return described(sources, found, lambda each: "".join(each.genes[:1]))


def expansions(genome: Genome, sources: Sources) -> list[StructuralFinding]:
    if not genome.info.contents.repeats:
        return []
    repeats = genome.table.scan().filter(pl.col("copies") > 0, is_repeat()).collect()
    judged = pl.col("detail").str.contains("the disease range").fill_null(False)
    if unjudged := repeats.filter(~judged).height:
        sources.gap(f"Repeat lengths that could not be compared with a disease range: {unjudged}.")
    rows = as_rows(repeats.filter(pl.col("effects").str.ends_with(EXPANSION)))
    meaning = "A repeat length in the disease range. Short reads only estimate it: have a laboratory confirm it."
    return [
        StructuralFinding(
            **dict(call), kind="repeat expansion", genes=[call.gene or ""], pathogenic_inside=0, meaning=meaning
        )
        for call in described(sources, [call_from_row(row) for row in rows])
    ]
