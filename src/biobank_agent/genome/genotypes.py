"""What a sample's column says about each allele, and whether to believe it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from biobank_agent.genome.alleles import split_alleles
from biobank_agent.genome.sample_fields import SampleFields
from biobank_agent.genome.vcf import VcfReader, info_value, sample_column

# Absence takes more reads to show than presence: with few, one of the two copies is easily missed.
MIN_DEPTH_CARRIED, MIN_QUALITY_CARRIED = 5, 10
MIN_DEPTH_ABSENT, MIN_QUALITY_ABSENT = 8, 20
_PASSING = ["PASS", "pass", ".", "RefCall"]
_GENOTYPE = re.compile(r"[/|]?([0-9]{1,4}|\.)([/|]([0-9]{1,4}|\.)){0,99}")
_DOT = (ord(".") - ord("0")) % 256
_COUNTS = dict.fromkeys(("copies", "others", "missing", "ploidy", "haplotype"), pl.Int8)


def sample_calls(reader: VcfReader, rows: pl.DataFrame, column: str) -> pl.DataFrame:
    """Add to split rows: values, copies, others, missing, ploidy, haplotype, depth, quality, filter and doubt."""
    fields = SampleFields(rows)
    # Some callers write neither DP nor GQ for a sample, and say the same in other fields.
    depths, qualities = [fields.number("MIN_DP", "DP", "DPI")], [fields.number("GQ", "GQX", "RGQ")]
    if fields.stands_in("AD", "DP") or fields.stands_in("LAD", "DP"):
        depths.append(fields.counts("AD", "LAD").list.sum())
    if fields.stands_in("GT", "DP", "AD") and len(reader.samples) == 1 and "info" in rows.columns:
        depths.append(info_value("DP").cast(pl.Int32, strict=False))
    if fields.stands_in("PL", "GQ") or fields.stands_in("LPL", "GQ"):
        likelihoods = fields.counts("PL", "LPL").list.sort(nulls_last=True)
        qualities.append(likelihoods.list.get(1, null_on_oob=True) - likelihoods.list.first())
    failed = pl.coalesce(pl.when(~text.is_in(_PASSING)).then(text) for text in (pl.col("filter"), fields.text("FT")))
    rows = rows.with_columns(values=pl.col(column).str.split(":")).with_columns(
        gt=fields.text("GT").fill_null("."),
        depth=pl.coalesce(depths),
        quality=pl.coalesce(qualities),
        filter=failed,
    )
    if fields.has("LEN"):  # From VCF 4.5, each sample's reference block has its own length.
        length = fields.number("LEN")
        last = (pl.col("pos").cast(pl.Int64) + length - 1).cast(pl.Int32, strict=False)
        rows = rows.with_columns(end=pl.coalesce(pl.when(pl.col("alt").is_null() & (length > 0)).then(last), "end"))
    counts = []
    for gt, allele, alleles in rows.select("gt", "allele", "alleles").unique().rows():
        called = re.findall(r"[0-9]+|\.", gt)
        if not _GENOTYPE.fullmatch(gt) or any(each != "." and int(each) > alleles for each in called):
            wrong = (pl.col("gt") == gt) & (pl.col("alleles") == alleles)
            reader.refuse_any(rows, wrong, "GT is malformed, or names an allele that ALT does not list")
        numbers = [None if each == "." else int(each) for each in called]
        copies, missing = numbers.count(allele), numbers.count(None)
        phased = "/" not in gt and len(numbers) == 2 and copies == 1
        others = len(numbers) - copies - missing - numbers.count(0)
        haplotype = numbers.index(allele) + 1 if phased else None
        counts.append((gt, allele, alleles, copies, others, missing, len(numbers), haplotype))
    keys = {"gt": pl.String, "allele": pl.Int32, "alleles": pl.UInt32}
    table = pl.DataFrame(counts, schema={**keys, **_COUNTS}, orient="row")
    rows = rows.join(table, on=list(keys), how="left", maintain_order="left")
    return rows.with_columns(doubt=_doubt(fields.declares("DP")))


def _doubt(has_depth_field: pl.Expr) -> pl.Expr:
    carried, depth, quality = pl.col("copies") > 0, pl.col("depth"), pl.col("quality")
    varies = pl.col("copies") + pl.col("others") > 0
    block = pl.col("alt").is_null() & (pl.col("end") >= pl.col("pos") + pl.col("ref").str.len_bytes())
    depth_expected = has_depth_field | (block & quality.is_null())
    return (
        pl.when(~carried & (pl.col("missing") > 0))
        .then(pl.lit("no call"))
        .when(pl.col("filter").is_not_null())
        .then(pl.lit("failed filter"))
        .when(varies & pl.col("alt").is_null())
        .then(pl.lit("unnamed allele"))
        .when(depth < pl.when(varies).then(MIN_DEPTH_CARRIED).otherwise(MIN_DEPTH_ABSENT))
        .then(pl.lit("too little depth"))
        .when(~varies & depth.is_null() & depth_expected)
        .then(pl.lit("no depth"))
        .when(quality < pl.when(varies).then(MIN_QUALITY_CARRIED).otherwise(MIN_QUALITY_ABSENT))
        .then(pl.lit("low genotype quality"))
    )


def sure_copies() -> pl.Expr:
    return pl.when(pl.col("doubt").is_null() & (pl.col("missing") == 0)).then("copies")


@dataclass(frozen=True)
class Dosages:
    """`copies[site, sample]` counts the site's ALT, and is -1 where the call is missing or doubtful."""

    sites: pl.DataFrame
    copies: NDArray[np.int8]
    ploidy: NDArray[np.int8]


def read_dosages(reader: VcfReader, keep: pl.Expr | None = None) -> Iterator[Dosages]:
    """Every sample's calls at the split, trimmed alleles that pass `keep` (on chrom, pos, id, ref and alt)."""
    numbers = range(len(reader.samples))
    columns = [sample_column(number) for number in numbers]
    for line, chunk in reader.numbered_chunks():
        reader.evidence.see_records(records := reader.parse(line, chunk))
        sites = split_alleles(records.select(pl.exclude("info", *columns[-1:]))).filter(pl.col("alt").is_not_null())
        sites = sites if keep is None else sites.filter(keep)
        if sites.is_empty() or not columns:
            continue
        places = sites.select("chrom", "pos", "id", "ref", "alt")
        if (plain := _plain_calls(sites, chunk.split(b"\n"), line, len(columns))) is not None:
            yield Dosages(places, plain, np.broadcast_to(np.int8(2), plain.shape))
            continue
        records = reader.parse(line, chunk, numbers)
        texts = records.select(pl.col(columns).gather(records["line"].search_sorted(sites["line"])))
        cells = pl.DataFrame({"text": pl.concat(texts.get_columns(), rechunk=True)})
        cells = cells.with_columns(site=pl.int_range(pl.len()) % sites.height)
        # A site has few distinct cells however many people there are, so each is judged once.
        distinct = cells.unique().join(sites.with_row_index("site").cast({"site": pl.Int64}), on="site")
        judged = sample_calls(reader, distinct, "text").select("site", "text", sure_copies().fill_null(-1), "ploidy")
        calls = cells.join(judged, on=["site", "text"], how="left", maintain_order="left")
        copies, ploidy = (calls[name].to_numpy().reshape(len(columns), -1).T for name in ("copies", "ploidy"))
        yield Dosages(places, copies, ploidy)


def _plain_calls(sites: pl.DataFrame, lines: list[bytes], first: int, samples: int) -> NDArray[np.int8] | None:
    """Most cohort files hold only passing calls such as 0|1, whose fixed width needs no parsing. None for any other."""
    if not sites.select((pl.col("format").eq("GT") & pl.col("filter").is_in(_PASSING)).all()).item():
        return None
    text = b"".join(lines[line - first][-4 * samples :] for line in sites["line"])
    if len(text) != 4 * samples * sites.height:
        return None
    cells = np.frombuffer(text, np.uint8).reshape(sites.height, samples, 4)
    tab, one, slash, two = np.ascontiguousarray(np.moveaxis(cells, 2, 0))
    allele, alleles = (sites[name].to_numpy().clip(max=10).astype(np.uint8)[:, None] for name in ("allele", "alleles"))
    one, two = one - np.uint8(ord("0")), two - np.uint8(ord("0"))
    no_call = (one == _DOT) | (two == _DOT)
    known = ((one <= alleles) | (one == _DOT)) & ((two <= alleles) | (two == _DOT))
    if not (known & (tab == ord("\t")) & ((slash == ord("/")) | (slash == ord("|")))).all():
        return None
    return np.asarray((one == allele).view(np.int8) + (two == allele).view(np.int8) | -no_call.view(np.int8))
