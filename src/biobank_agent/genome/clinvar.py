"""The alleles a person carries that ClinVar has classified."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, Literal, NamedTuple
from urllib.parse import unquote

import numpy as np
import polars as pl

from biobank_agent.genome.alleles import REPEAT_WINDOW, Variant
from biobank_agent.genome.calls import COVERED, Call, call_from_row, call_variant, opposite_copies
from biobank_agent.genome.describe import described
from biobank_agent.genome.index import Genome, Row
from biobank_agent.genome.references.hpo import Hpo, is_recessive, open_hpo
from biobank_agent.genome.references.names import GeneNames, gene_names
from biobank_agent.genome.references.store import Answer, Sources
from biobank_agent.genome.structural import StructuralFinding, expansions, structural_findings
from biobank_agent.genome.support import NO_GENOTYPE

CATEGORIES = ("pathogenic", "likely_pathogenic", "conflicting", "risk", "drug_response", "uncertain", "other", "benign")
HARMFUL = CATEGORIES[:2]
RARE_ON_ARRAYS = 0.01
Standing = Literal["carrier", "two_copies", "possibly_two_copies", "one_copy_may_matter", "unknown"]
_MEANINGS: dict[Standing, str] = {
    "carrier": "One copy of a variant for a recessive condition: a carrier, not expected to be affected by it alone.",
    "two_copies": "Every copy of the gene has a variant. Whether that causes illness is for a clinician to judge.",
    "possibly_two_copies": "Two variants in a recessive gene. Testing relatives can show whether both copies are hit.",
    "one_copy_may_matter": "One copy can raise risk for at least one of this gene's conditions. It is no diagnosis.",
    "unknown": "The inheritance or the genotype is not known, so this says neither carrier nor affected.",
}


class Finding(Call):
    """`classification` is ClinVar's own wording. `standing` is given for pathogenic alleles only."""

    clinvar_id: str
    classification: str
    category: str
    stars: int
    review_status: str
    conflicts: dict[str, int]
    genes: list[str]
    conditions: list[str]
    inheritance: list[str]
    often_false: bool
    standing: Standing | None = None
    meaning: str | None = None


class ClinVarResult(Answer):
    """`structural` has large changes over ClinVar's pathogenic variants, and repeat expansions."""

    findings: list[Finding]
    structural: list[StructuralFinding]
    benign: int


class Classified(NamedTuple):
    gene: str
    entrez: str | None
    category: str
    stars: int


def screen_clinvar(genome: Genome, *, genes: Sequence[str] = (), include_benign: bool = False) -> ClinVarResult:
    sources = Sources(genome)
    table = sources.table("clinvar", "nothing was screened")
    if table is None:
        return ClinVarResult(**dict(sources.answer()), findings=[], structural=[], benign=0)
    folder = sources.folder("hpo", "inheritance is unknown and carriers cannot be told from people at risk")
    hpo = open_hpo(folder) if folder else None
    records, names = table.scan(), gene_names(sources)
    asked = {gene.upper(): names.current(gene).upper() for gene in genes}
    if genes:
        records = records.filter(in_genes([*asked, *asked.values()]))
        listed = records.select(pl.col("genes").unique().str.to_uppercase().str.extract_all(r"[^|:]+").explode())
        symbols = set(listed.collect().to_series())
        for gene in sorted(gene for gene, current in asked.items() if symbols.isdisjoint({gene, current})):
            sources.gap(f"This ClinVar file has no gene '{gene}', so it was not screened.")
    of_reference = records.filter(pl.col("alt").is_null()).with_columns(alt="ref", exact=False).collect()
    matches = pl.concat([_matches(genome, records), of_reference], how="diagonal")
    shown = matches if include_benign else matches.filter(pl.col("category") != "benign")
    findings = [_finding(genome, record, hpo, names) for record in shown.iter_rows(named=True)]
    best = {f.clinvar_id: f for f in sorted(findings, key=lambda f: f.state == "carried") if f.state != "not_carried"}
    # A near match under a deletion is no sign of that allele: the deletion is the finding.
    findings = [each for each in best.values() if each.state != "not_assayed" and each.reason != COVERED]
    harmful = records.filter(pl.col("category").is_in(HARMFUL))
    repeats = [each for each in expansions(genome, sources) if not genes or each.genes[0].upper() in asked.values()]
    structural = structural_findings(genome, sources, harmful) + repeats
    findings = _with_standing(described(sources, findings, lambda each: "".join(each.genes[:1])), structural)
    findings.sort(key=lambda f: (CATEGORIES.index(f.category), f.state != "carried", -f.stars, f.label))
    sources.gap("Only alleles in both this file and ClinVar are found. No finding does not mean no risk.")
    if genome.info.kind == "array":
        sources.gap("An array reads few of ClinVar's sites, and its insertions and deletions were not screened.")
    if genome.info.kind != "array":
        for limit in genome.info.limits:
            sources.gap(limit)
    if uncalled := _count_uncalled(genome, harmful, findings):
        sources.gap(f"Pathogenic alleles that the file lists with an uncertain call and no sign of a copy: {uncalled}.")
    benign = matches.filter(pl.col("category") == "benign", "exact")["clinvar_id"].n_unique()
    return ClinVarResult(**dict(sources.answer()), findings=findings, structural=structural, benign=benign)


def harmful_carried(genome: Genome, sources: Sources) -> dict[Variant, Classified]:
    """The carried alleles that ClinVar calls pathogenic, as the person's file spells them."""
    table = sources.table("clinvar", "known classifications did not weigh on the ranking")
    if table is None:
        return {}
    found = {}
    for record in _matches(genome, table.scan().filter(pl.col("category").is_in(HARMFUL))).iter_rows(named=True):
        variant = Variant(*(record[key] for key in Variant._fields))
        if not record["exact"]:
            call = call_variant(genome, variant)
            if call.state != "carried":
                continue
            variant = call.written_as or variant
        symbol, _, entrez = (record["genes"] or "").partition("|")[0].partition(":")
        found[variant] = Classified(symbol, entrez or None, record["category"], record["stars"])
    return found


def _count_uncalled(genome: Genome, harmful: pl.LazyFrame, findings: list[Finding]) -> int:
    if not genome.info.quality.uncertain or genome.info.kind == "array":
        return 0
    doubtful = genome.table.scan().filter(
        pl.col("copies") == 0, pl.col("doubt").is_not_null(), pl.col("alt").is_not_null()
    )
    numbers = harmful.join(doubtful, on=list(Variant._fields), how="semi").select("clinvar_id").collect().to_series()
    return len(set(numbers) - {finding.clinvar_id for finding in findings})


def in_genes(genes: Sequence[str]) -> pl.Expr:
    symbols = "|".join(map(pl.escape_regex, genes))
    return pl.col("genes").str.contains(rf"(?i)(^|\|)({symbols}):")


def _matches(genome: Genome, records: pl.LazyFrame) -> pl.DataFrame:
    """ClinVar's records for carried alleles, each with the person's `row` and whether it is spelt `exact`ly alike."""
    keys = ["chrom", "pos", "ref", "alt"]
    # A caller of tumours lists an allele with its reads and no genotype.
    ungenotyped = (pl.col("doubt") == NO_GENOTYPE) & pl.col("fraction").ne_missing(0)
    carried = genome.table.scan().filter((pl.col("copies") > 0) | ungenotyped)
    # Two whole tables meet on one integer first, which leaves few rows to compare as text.
    ours, theirs = (rows.select(_place()).collect().to_series().to_numpy() for rows in (carried, records))
    ours, theirs = np.sort(ours), np.sort(theirs)
    shared = pl.Series(theirs[ours.searchsorted(theirs) < ours.searchsorted(theirs, "right")]).implode()
    own = carried.filter(_place().is_in(shared)).select(*keys, row=pl.struct(Row._fields)).collect()
    near = records.filter(_place().is_in(shared)).collect()
    if genome.info.kind == "array":
        snvs = near.filter(pl.col("ref").str.len_bytes() == 1)
        return snvs.join(own.drop("ref"), on=["chrom", "pos", "alt"]).with_columns(exact=True)
    exact = near.join(own, on=keys).with_columns(exact=True)
    # A substitution such as AC>GT may be in the file as separate SNVs.
    size = pl.col("ref").str.len_bytes()
    split = near.filter(size > 1, size == pl.col("alt").str.len_bytes(), pl.col("category") != "benign")
    shifted = _shifted(carried, records.filter(pl.col("category") != "benign")).collect().to_series()
    others = pl.concat([split, records.filter(pl.col("clinvar_id").is_in(shifted.implode())).collect()])
    return pl.concat([exact, others.join(exact, on=keys, how="anti").with_columns(exact=False)], how="diagonal")


def _place() -> pl.Expr:
    return pl.col("chrom").hash() ^ pl.col("pos").cast(pl.UInt64)


def _shifted(carried: pl.LazyFrame, records: pl.LazyFrame) -> pl.LazyFrame:
    """ClinVar's indels that a carried one nearby could be a rewriting of. `call_variant` then decides."""

    def indels(rows: pl.LazyFrame, *extra: str) -> pl.LazyFrame:
        growth = pl.col("alt").str.len_bytes().cast(pl.Int32) - pl.col("ref").str.len_bytes().cast(pl.Int32)
        unit = pl.when(growth > 0).then("alt").otherwise("ref").str.slice(1)
        return rows.filter(growth != 0).select("chrom", "pos", *extra, growth=growth, unit=unit)

    stretch = pl.col("pos") // REPEAT_WINDOW
    theirs = pl.concat([indels(records, "clinvar_id").with_columns(stretch=stretch + step) for step in (-1, 0, 1)])
    pairs = indels(carried).with_columns(stretch=stretch).join(theirs, on=["chrom", "stretch", "growth"])
    distance = pl.col("pos_right") - pl.col("pos")
    size = pl.col("growth").abs()
    turned = (pl.col("unit") + pl.col("unit")).str.slice(distance % size, size)
    return pairs.filter(distance.abs() <= REPEAT_WINDOW, turned == pl.col("unit_right")).select("clinvar_id")


def _words(text: str | None) -> str:
    return unquote(text or "").replace("_", " ")


def _finding(genome: Genome, record: dict[str, Any], hpo: Hpo | None, names: GeneNames) -> Finding:
    variant = Variant(*(record[key] for key in Variant._fields))
    array, harmful = genome.info.kind == "array", record["category"] in HARMFUL
    if record["exact"] and not array and not harmful:
        call = call_from_row(Row(**record["row"]), variant)
    else:
        call = call_variant(genome, variant)
    named = (gene.partition(":") for gene in (record["genes"] or "").split("|") if gene)
    genes = [names.current(symbol, None, entrez) for symbol, _, entrez in named]
    diseases = (record["disease_ids"] or "").split(",")
    # ClinVar lists every tumour an allele was seen in, so the gene's own inherited diseases go first.
    own = {disease for gene in genes for disease in (hpo.gene_diseases.get(gene, {}) if hpo else {})}
    listed = zip_longest(*((record[key] or "").split("|") for key in ("conditions", "disease_ids")), fillvalue="")
    conditions = [_words(name) for name, ids in sorted(listed, key=lambda pair: own.isdisjoint(pair[1].split(",")))]
    conflicts = re.findall(r"([A-Za-z][^|()]{0,80})\((\d{1,9})\)", record["conflicts"] or "")
    disputed = any("athogenic" in name for name, _ in conflicts)
    return Finding(
        **dict(call) | {"id": call.id or record["id"], "frequency": call.frequency or record["frequency"]},
        clinvar_id=record["clinvar_id"] or "",
        classification=_words(record["classification"]).replace("|", "; "),
        category=record["category"],
        stars=record["stars"],
        review_status=_words(record["review"]),
        conflicts={_words(name).strip(): int(count) for name, count in conflicts},
        genes=genes,
        conditions=[name for name in conditions if name not in ("", ".", "not provided", "not specified")],
        inheritance=next(filter(None, (hpo.inheritance(gene, diseases) for gene in genes)), []) if hpo else [],
        often_false=bool(array or call.method)
        and (harmful or disputed)
        and (record["frequency"] or 0) < RARE_ON_ARRAYS,
    )


def _with_standing(findings: list[Finding], structural: list[StructuralFinding]) -> list[Finding]:
    hits: dict[str, list[Call]] = defaultdict(list)
    for large in structural:
        for gene in large.genes if large.state == "carried" else []:
            hits[gene].append(large)
    for finding in findings:
        if finding.category in HARMFUL and finding.state == "carried":
            hits["".join(finding.genes[:1])].append(finding)
    judged = []
    for finding in findings:
        standing = _standing(finding, hits["".join(finding.genes[:1])]) if finding.category in HARMFUL else None
        meaning = [_MEANINGS[standing]] if standing else []
        if standing == "one_copy_may_matter" and "autosomal recessive" in finding.inheritance:
            meaning.append("For its recessive conditions, one copy alone makes a person only a carrier.")
        if finding.often_false:
            source = "imputation" if finding.method == "imputed" else "an array"
            meaning.insert(0, f"A rare pathogenic call from {source} is often false: confirm it by sequencing first.")
        if finding.heteroplasmy is not None and standing:
            meaning = ["Whether a mitochondrial variant causes illness depends on its share, which differs by tissue."]
        judged.append(finding.model_copy(update={"standing": standing, "meaning": " ".join(meaning) or None}))
    return judged


def _standing(finding: Finding, in_gene: list[Call]) -> Standing:
    if finding.zygosity is None or finding.chrom == "MT":
        return "unknown"
    if finding.zygosity != "heterozygous":
        return "two_copies"
    if not finding.inheritance:
        return "unknown"
    if not is_recessive(finding.inheritance):
        return "one_copy_may_matter"
    sides = [opposite_copies(finding, other) for other in in_gene if other.label != finding.label]
    return "two_copies" if True in sides else "possibly_two_copies" if None in sides else "carrier"
