"""Look up rsIDs, alleles, regions and genes."""

import re
from collections import Counter
from collections.abc import Sequence

import polars as pl

from biobank_agent.core.documents import Model
from biobank_agent.core.errors import UserError
from biobank_agent.genome.alleles import Variant
from biobank_agent.genome.builds import CHROMOSOMES, LENGTHS, chromosome
from biobank_agent.genome.calls import COVERED, Call, call_from_row, call_variant
from biobank_agent.genome.clinvar import HARMFUL
from biobank_agent.genome.consequences.effect import ALTERING, term_rank
from biobank_agent.genome.describe import described
from biobank_agent.genome.gene_lookup import gene_spans
from biobank_agent.genome.index import Genome, Row, as_rows
from biobank_agent.genome.population import COMMON
from biobank_agent.genome.references.store import Answer, Sources

DEFAULT_LIMIT = 10_000
_ALLELE = re.compile(r"([\w.]+)[:-]([0-9]{1,9})[:-]([ACGTN]+)[:>-]([ACGTN]+|<[\w:]+>)", re.IGNORECASE)
_REGION = re.compile(r"([\w.]+):([0-9]{1,9})(?:-([0-9]{1,9}))?")
_Span = tuple[str | None, str, int, int]  # gene, chrom, start, end
_MOST_ORDERED = 50_000


class Region(Model):
    """Only the `read_bases` were shown by a confident record. Of the other bases the file says nothing.

    `calls` counts all its records and `carried` those with a copy, unless they are an array's.
     `next_offset` is None on the last page.
    """

    target: str
    chrom: str
    start: int
    end: int
    read_bases: int
    calls: int
    carried: int | None
    next_offset: int | None


class QueryResult(Answer):
    calls: list[Call]
    regions: list[Region]


def query(genome: Genome, targets: Sequence[str], *, limit: int = DEFAULT_LIMIT, offset: int = 0) -> QueryResult:
    """Each region or gene lists `limit` calls from `offset` on, carried alleles first and a gene's worst first."""
    if limit < 1 or offset < 0:
        raise UserError("The limit must be at least 1, and the offset at least 0.")
    sources = Sources(genome)
    calls: list[Call] = []
    regions: list[Region] = []
    for target in map(str.strip, targets):
        found: list[Call] = []
        if re.fullmatch("rs[0-9]{1,12}", target, re.IGNORECASE):
            found = described(sources, _by_rsid(genome, sources, target.lower()))
        elif re.fullmatch("i[0-9]{1,12}", target, re.IGNORECASE):
            found = described(sources, _by_marker(genome, sources, target.lower()))
        elif allele := _ALLELE.fullmatch(target):
            variant = Variant(
                _chromosome(genome, allele[1], int(allele[2])), int(allele[2]), *map(str.upper, allele.groups()[2:])
            )
            if variant.ref == variant.alt:
                raise UserError(f"'{target}' has the same reference and alternate allele.")
            found = described(sources, [call_variant(genome, variant)])
        else:
            for span in _spans(genome, sources, target):
                region, listed = _by_region(genome, sources, target, span, slice(offset, offset + limit))
                regions.append(region)
                found += listed
        calls += [call if call.target else call.model_copy(update={"target": target}) for call in found]
    return QueryResult(**dict(sources.answer()), calls=calls, regions=regions)


def _chromosome(genome: Genome, name: str, pos: int) -> str:
    chrom = chromosome(name)
    if chrom not in CHROMOSOMES and genome.table.overlapping(chrom, pos, pos).is_empty() and len(name) < 7:
        raise UserError(f"'{name}' is not a human chromosome.")
    if pos > LENGTHS[genome.info.build].get(chrom, pos):
        raise UserError(f"{name}:{pos} lies past the end of that chromosome in {genome.info.build}.")
    return chrom


def _spans(genome: Genome, sources: Sources, target: str) -> Sequence[_Span]:
    if region := _REGION.fullmatch(target.replace(",", "")):
        start, end = int(region[2]), int(region[3] or region[2])
        if end < start:
            raise UserError(f"The region '{target}' ends before it starts.")
        return [(None, _chromosome(genome, region[1], start), start, end)]
    if not re.fullmatch(r"[A-Za-z][\w.@-]{0,40}", target):
        raise UserError(f"'{target}' is not a target. Write rs123, chr1:300:A:T, chr1:100-200 or a gene symbol.")
    return gene_spans(sources, target)


def _by_rsid(genome: Genome, sources: Sources, rsid: str) -> list[Call]:
    rows = [row for row in as_rows(genome.table.with_rsid(rsid)) if not row.derived]
    variants = [Variant(row.chrom, row.pos, row.ref, row.alt) for row in rows if row.ref and row.alt]
    clinvar = sources.table("clinvar")
    classified = _variants(clinvar.with_rsid(rsid)) if clinvar else []
    variants = variants or classified or _known_alleles(genome, sources, rsid)
    variants = [*variants, *(each for each in classified if each.ref == each.alt)]
    calls = [call_variant(genome, variant) for variant in dict.fromkeys(variants)]
    if calls and not (rows and all(call.state == "not_assayed" for call in calls)):
        return sorted(calls, key=lambda call: call.state != "carried")
    if rows:
        return _calls(genome, sources, rows, rsid)
    reason = "the file has no record with this rsID, and no added reference gives its position"
    return [Call(chrom=None, pos=None, ref=None, alt=None, state="not_assayed", reason=reason, id=rsid)]


def _by_marker(genome: Genome, sources: Sources, name: str) -> list[Call]:
    """23andMe gives its own markers ids such as i3003137."""
    named = pl.col("id").str.contains(f"(?i)(^|;){name}(;|$)")
    rows = as_rows(genome.table.scan().filter(named, pl.col("derived").is_null()).collect())
    reason = "the file has no marker with this id"
    absent = Call(chrom=None, pos=None, ref=None, alt=None, state="not_assayed", reason=reason, id=name)
    return [call.model_copy(update={"id": name}) for call in _calls(genome, sources, rows, name)] or [absent]


def _variants(records: pl.DataFrame) -> list[Variant]:
    return [Variant(chrom, pos, ref, alt or ref) for chrom, pos, ref, alt in records.select(Variant._fields).rows()]


def _known_alleles(genome: Genome, sources: Sources, rsid: str) -> list[Variant]:
    if (table := sources.table("frequencies")) and (listed := _variants(table.with_rsid(rsid))):
        return listed
    if folder := sources.folder("pgx"):
        from biobank_agent.genome.pgx import variants_by_rsid

        return variants_by_rsid(folder, genome.info.build).get(rsid, [])
    return []


def _by_region(genome: Genome, sources: Sources, target: str, span: _Span, page: slice) -> tuple[Region, list[Call]]:
    gene, chrom, start, end = span
    frame = genome.table.overlapping(chrom, start, end)
    read = _read_bases(frame, start, end)
    if read <= end - start:
        sources.gap(f"The file shows {read} of the {end - start + 1} bases of {target}. The rest were not assayed.")
    for limit in genome.info.limits:
        sources.gap(limit)
    if frame["derived"].count():
        whole = frame.filter(pl.col("derived").is_null())["line"].implode()
        frame = frame.filter(pl.col("derived").is_null() | ~pl.col("line").is_in(whole))
    if genome.info.kind == "array":
        total = frame["line"].n_unique()
        frame = frame.filter(
            pl.col("line").is_in(frame.sort("pos")["line"].unique(maintain_order=True)[page].implode())
        )
        calls = described(sources, _calls(genome, sources, as_rows(frame.sort("pos", "line")), target), lambda _: gene)
        carried = None
    else:
        total, carried = frame.height, int((frame["copies"] > 0).sum())
        calls = _page_of_calls(genome, sources, frame, target, gene, page)
    if page.stop < total or page.start:
        shown = (
            f"Those from {page.start + 1} to {min(page.stop, total)} are listed" if calls else "This page is past them"
        )
        sources.gap(f"{target} has {total} records. {shown}, carried alleles first.")
    if not total:
        calls = [
            Call(chrom=chrom, pos=start, end=end, ref=None, alt=None, state="not_assayed", reason="no record here")
        ]
    following = page.stop if page.stop < total else None
    counts = {"read_bases": read, "calls": total, "carried": carried, "next_offset": following}
    return Region(target=target, chrom=chrom, start=start, end=end, **counts), calls


def _read_bases(frame: pl.DataFrame, start: int, end: int) -> int:
    """A copy-number segment or an inversion spans bases without reading them."""
    sure = frame.filter(pl.col("doubt").is_null(), ~pl.col("alt").str.starts_with("<").fill_null(False))
    read, reached = 0, start - 1
    for first, last in sorted(zip(sure["pos"].to_list(), sure["end"].to_list(), strict=True)):
        read += max(0, min(last, end) - max(first - 1, reached))
        reached = max(reached, min(last, end))
    return read


def _page_of_calls(
    genome: Genome, sources: Sources, frame: pl.DataFrame, target: str, gene: str | None, page: slice
) -> list[Call]:
    """Carried alleles fill the first pages. A gene's are in order of concern, and a region's page by position."""
    frame = frame.sort(pl.col("copies") == 0, "pos", maintain_order=True)
    carried = int((frame["copies"] > 0).sum())
    if gene is None or carried > _MOST_ORDERED:
        rows = sorted(as_rows(frame[page]), key=lambda row: row.pos)
        return described(sources, _calls(genome, sources, rows, target, frame), lambda _: gene)
    calls = described(
        sources, _calls(genome, sources, as_rows(frame[: max(carried, page.stop)]), target, frame), lambda _: gene
    )
    return [*sorted(calls[:carried], key=_concern), *calls[carried:]][page]


def _concern(call: Call) -> tuple[int, ...]:
    """ClinVar's pathogenic alleles, then those that change the protein and are not known to be harmless."""
    rank = term_rank(call.consequence)
    harmless = call.clinvar == "benign" or (call.frequency or 0) > COMMON
    suspect = rank < len(ALTERING) or call.clinvar in ("conflicting", "risk")
    length_kept = len(call.ref or "") == len(call.alt or "")
    return call.clinvar not in HARMFUL, harmless or not suspect, call.state != "carried", harmless, rank, length_kept


def _calls(
    genome: Genome, sources: Sources, rows: list[Row], target: str, around: pl.DataFrame | None = None
) -> list[Call]:
    """`around` has the rows of other pages too, which can put these in doubt."""
    if genome.info.kind != "array":
        context = rows
        if around is not None and around.height > len(rows):
            deleting = (pl.col("copies") > 0) & (pl.col("end") > pl.col("pos"))
            context = as_rows(around.filter(deleting | pl.col("pos").is_in([row.pos for row in rows])))
        hidden = _under_deletions(context)
        sure = {(row.pos, row.ref, row.alt, row.copies) for row in context if row.alt and not row.doubt}
        readings = Counter(each[:3] for each in sure)

        def doubt(row: Row) -> str | None:
            if row.alt and readings[row.pos, row.ref, row.alt] > 1:
                return "records of this site disagree"
            return COVERED if hidden and row in hidden else None

        return [call_from_row(row, target=target, doubt=doubt(row)) for row in rows]
    markers: dict[int, list[Row]] = {}
    for row in rows:
        markers.setdefault(row.line, []).append(row)
    return [call for marker in markers.values() for call in _marker_calls(genome, sources, marker)]


def _under_deletions(rows: list[Row]) -> set[Row]:
    """The rows that show no copy, but start inside another record's carried change."""
    hidden, reaching = set(), list[Row]()
    for row in sorted(rows, key=lambda row: row.pos):
        reaching = [other for other in reaching if other.end >= row.pos]
        if row.copies and row.alt and row.end > row.pos and not row.alt.startswith(("<DUP", "<INV", "<STR")):
            reaching.append(row)
        elif not row.copies and any(other.pos < row.pos and other.line != row.line for other in reaching):
            hidden.add(row)
    return hidden


def _marker_calls(genome: Genome, sources: Sources, marker: list[Row]) -> list[Call]:
    row = marker[0]
    bases = "".join(sorted((each.alt or "") * each.copies for each in marker))
    clinvar = sources.table("clinvar")
    if clinvar and bases:
        known = _variants(clinvar.overlapping(row.chrom, row.pos, row.pos))
        if snvs := [variant for variant in known if variant.is_snv]:
            ref, classified = snvs[0].ref, [variant.alt for variant in snvs]
            alts = dict.fromkeys(base for base in bases if base != ref or base in classified) or classified
            return [call_variant(genome, snvs[0]._replace(alt=alt)) for alt in alts]
    doubt = None if len(marker) > 1 or row.doubt else "the array does not say whether this base is the reference's"
    call = call_from_row(row, doubt=doubt, note="two different bases, so one is not the reference's")
    return [call.model_copy(update={"alt": None, "bases": bases or None, "copies": None})]
