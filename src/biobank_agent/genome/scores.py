"""Polygenic scores from PGS Catalog scoring files."""

import re
from dataclasses import dataclass
from pathlib import Path
from statistics import NormalDist

import polars as pl

from biobank_agent.core.digests import file_digest
from biobank_agent.core.documents import Model
from biobank_agent.core.errors import UserError
from biobank_agent.genome.builds import Build, builds_named, chromosomes, parse_build
from biobank_agent.genome.delimited import read_table, whole_number
from biobank_agent.genome.index import Genome
from biobank_agent.genome.references.chain import on_new_strand, open_chain
from biobank_agent.genome.references.store import Answer, Citation, Sources
from biobank_agent.genome.sex import single_copy

MIN_OVERLAP = 0.75
_SHOWS_ORIENTATION = 20  # sites, all with the other allele as the reference's


class AssumedScore(Model):
    """The score if the sites that the file leaves open are the reference's. It is not a result.

    Which allele is the reference's can itself be unknown, and the score then lies from `lowest` to `highest`.
    """

    assumption: str
    score: float | None
    lowest: float
    highest: float
    assumed_sites: int
    used: int

    @property
    def in_words(self) -> str:
        return f"between {self.lowest:.4g} and {self.highest:.4g}" if self.score is None else f"{self.score:.6g}"


class ScoreResult(Answer):
    """`score` is the sum over the sites used. It means nothing without a population to compare it with."""

    pgs_id: str | None
    trait: str | None
    score: float | None
    percentile: float | None
    sites: int
    used: int
    overlap: float
    flipped: int
    ambiguous: int
    reason: str | None
    if_reference: AssumedScore | None = None


@dataclass(frozen=True)
class ScoringFile:
    """`weights` has site, chrom, pos, effect, other, and w0, w1 and w2: what 0, 1 and 2 copies add."""

    header: dict[str, str]
    build: Build
    weights: pl.DataFrame


def read_scoring_file(path: Path) -> ScoringFile:
    above, table = read_table(path, ["effect_allele"], "a PGS Catalog scoring file: a table with effect_allele")
    comments = (line.lstrip("#").partition("=") for line in above)
    header = {key.strip().lower(): value.strip() for key, _, value in comments if value}
    if "effect_allele" not in table.columns or table.is_empty():
        raise UserError(f"{path} lists no variants.")
    harmonised = "hm_pos" in table.columns
    named = builds_named(header.get("hmpos_build" if harmonised else "genome_build", ""))
    build = parse_build(named[0]) if named in (["GRCh37"], ["GRCh38"]) else None
    if build is None or not (harmonised or "chr_position" in table.columns):
        raise UserError(f"{path} has no positions on GRCh37 or GRCh38. Use the Catalog's harmonised (hmPOS) file.")
    if re.fullmatch("[0-9]{1,12}", stated := header.get("variants_number", "")) and int(stated) > table.height:
        raise UserError(f"{path} is cut short: it has {table.height} of its {stated} variants.")

    def column(name: str) -> pl.Expr:
        return pl.col(name) if name in table.columns else pl.lit(None, pl.String)

    def flag(name: str) -> pl.Expr:
        return (column(name).str.to_lowercase() == "true").fill_null(False)

    def number(name: str) -> pl.Expr:
        return column(name).cast(pl.Float64, strict=False)

    if table.select(pl.any_horizontal(map(flag, ("is_haplotype", "is_diplotype", "is_interaction"))).any()).item():
        raise UserError(f"{path} has haplotype or interaction terms, which cannot be scored site by site.")
    weight = number("effect_weight")
    position = column("hm_pos" if harmonised else "chr_position")
    inferred = column("hm_inferotherallele")
    weights = table.select(
        chrom=column("hm_chr" if harmonised else "chr_name").str.strip_suffix(".0"),
        pos=whole_number(position),
        effect=column("effect_allele").str.to_uppercase(),
        other=pl.coalesce(
            column("other_allele"), pl.when(~inferred.str.contains("/")).then(inferred)
        ).str.to_uppercase(),
        w0=number("dosage_0_weight").fill_null(0.0),
        w1=pl.coalesce(number("dosage_1_weight"), weight * ~flag("is_recessive")),
        w2=pl.coalesce(
            number("dosage_2_weight"), weight * (2 - (flag("is_dominant") | flag("is_recessive")).cast(pl.Int8))
        ),
    ).with_row_index("site")
    if (faulty := weights.filter(~(pl.col("w0") + pl.col("w1") + pl.col("w2")).is_finite().fill_null(False))).height:
        raise UserError(f"{path}: the weight of variant {faulty['site'][0] + 1} is not a number.")
    return ScoringFile(header, build, weights.with_columns(chrom=chromosomes(weights["chrom"])))


def orient(pairs: pl.DataFrame) -> pl.DataFrame:
    """Of weights joined to `ref` and `alt`, keep those that fit, with the `counted` allele, `flipped` and `ambiguous`.

    An A/T or C/G site reads the same on both strands, so it is trusted only if no other site needed flipping.
    """
    effect, other, ref, alt, turned = map(pl.col, ("effect", "other", "ref", "alt", "turned"))

    def opposite(bases: pl.Expr) -> pl.Expr:
        return bases.str.replace_many(list("ACGT"), list("TGCA")).str.reverse()

    def fit(one: pl.Expr, two: pl.Expr) -> pl.Expr:
        def among(base: pl.Expr) -> pl.Expr:
            return base.eq_missing(ref) | base.eq_missing(alt)

        # With no ALT, the record shows only the reference, which must be one of the two.
        both = pl.when(two.is_null()).then(among(one)).otherwise(among(one) & among(two))
        return pl.when(alt.is_null()).then((one == ref) | (two == ref)).otherwise(both).fill_null(False)

    pairs = pairs.with_columns(turned=opposite(effect))
    written = pairs.filter(fit(effect, other)).with_columns(counted=effect, flipped=False)
    rest = pairs.join(written, on="site", how="anti").filter(other.is_not_null(), effect.str.len_bytes() == 1)
    flipped = rest.filter(fit(turned, opposite(other))).with_columns(counted=turned, flipped=True)
    fitting = pl.concat([written, flipped]).with_columns(palindrome=turned.eq_missing(other))
    return _with_ambiguous(fitting.drop("turned"))


def _with_ambiguous(sites: pl.DataFrame) -> pl.DataFrame:
    return sites.with_columns(ambiguous="palindrome" if sites["flipped"].any() else False)


def score_genome(genome: Genome, path: Path, population: tuple[float, float] | None = None) -> ScoreResult:
    """`population` is the mean and standard deviation of this score in people of like ancestry."""
    if population and not (0 < population[1] < float("inf") and abs(population[0]) < float("inf")):
        raise UserError("The population needs a finite mean and a standard deviation above zero.")
    scoring, sources = read_scoring_file(path), Sources(genome)
    weights = scoring.weights if scoring.build == genome.info.build else _lifted(scoring, path, genome, sources)
    name = scoring.header.get("pgs_id")
    sources.citations.append(
        Citation(
            kind="pgs",
            version=name or "unnamed",
            sha256=file_digest(path),
            source=scoring.header.get("citation", path.name),
            build=scoring.build,
        )
    )
    # One chromosome at a time, since a score can have millions of sites.
    read, unread = [], []
    for (chrom,), own in weights.with_columns(pl.col("chrom").fill_null("")).group_by("chrom"):
        pairs, left_open = _observed(genome, sources, str(chrom), own)
        read.append(_dosages(pairs))
        unread.append(left_open)
    sites = _with_ambiguous(pl.concat(read))
    used = _usable(sites)
    total = scoring.weights.height
    overlap = used.height / total
    score = percentile = reason = None
    if overlap < MIN_OVERLAP:
        reason = f"Only {used.height} of {total} sites ({overlap:.0%}) could be used; a score needs {MIN_OVERLAP:.0%}."
    else:
        score = used.select(_weight_of(pl.col("dosage")).sum()).item()
        if population and overlap == 1:
            percentile = round(100 * NormalDist(*population).cdf(score), 1)
        elif population:
            sources.gap("No percentile: the population's scores count sites that this genome lacks.")
        else:
            sources.gap("No percentile or risk: that needs a reference population of like ancestry.")
    if overlap < 1:
        sources.gap(f"{total - used.height} sites were absent, doubtful or did not fit. None was taken as reference.")
    if_reference = _if_reference(genome, sources, sites, pl.concat(unread), total)
    return ScoreResult(
        **dict(sources.answer()),
        pgs_id=name,
        trait=scoring.header.get("trait_reported"),
        score=score,
        percentile=percentile,
        sites=total,
        used=used.height,
        overlap=round(overlap, 4),
        flipped=int(used["flipped"].sum()),
        ambiguous=int(sites["ambiguous"].sum()),
        reason=reason,
        if_reference=if_reference,
    )


def _lifted(scoring: ScoringFile, path: Path, genome: Genome, sources: Sources) -> pl.DataFrame:
    folder = sources.folder("chain")
    if folder is None:
        raise UserError(
            f"{path} is on {scoring.build} and the genome on {genome.info.build}. Use the matching file, or add a "
            "chain to lift it over. Run `biobank-agent genome reference fetch chain`."
        )
    sources.gap(f"The score's sites were lifted over from {scoring.build}.")
    lifted = open_chain(folder).lift(scoring.weights.drop_nulls(["chrom", "pos"]).with_columns(end="pos"))
    lifted = lifted.filter(~pl.col("turned") | (pl.col("effect").str.len_bytes() == 1))
    if lifted.is_empty():
        raise UserError(f"No site of {path} has a place on {genome.info.build}.")
    return lifted.with_columns(on_new_strand("effect"), on_new_strand("other")).select(scoring.weights.columns)


def _weight_of(copies: pl.Expr) -> pl.Expr:
    return pl.coalesce(pl.when(copies == count).then(f"w{count}") for count in range(3))


def _usable(sites: pl.DataFrame) -> pl.DataFrame:
    return sites.filter("agreed", ~pl.col("ambiguous"), pl.col("dosage") <= 2).sort("site")


def _dosages(pairs: pl.DataFrame) -> pl.DataFrame:
    """Each site that fits, with its copies of the effect allele and whether its records have `agreed` on that."""
    ref, alt, counted, dosage = map(pl.col, ("ref", "alt", "counted", "dosage"))
    copies = pl.when(alt == counted).then("copies").when(ref == counted).then("ref_copies").otherwise(0)
    return (
        orient(pairs)
        .with_columns(dosage=copies, effect_is_ref=ref == counted)
        .group_by("site")
        .agg(
            pl.col("w0", "w1", "w2", "flipped", "palindrome", "effect_is_ref").first(), dosage.max(), least=dosage.min()
        )
        .with_columns(agreed=dosage == pl.col("least"))
    )


def _if_reference(
    genome: Genome, sources: Sources, read: pl.DataFrame, unread: pl.DataFrame, total: int
) -> AssumedScore | None:
    """`unread` has the sites left open, with `ref` where a reference gives it."""
    if unread.is_empty():
        return None
    known = _usable(_with_ambiguous(pl.concat([read.drop("ambiguous"), _dosages(unread.drop_nulls("ref"))])))
    unknown = unread.filter(pl.col("ref").is_null())
    used = known.height + unknown.height
    if used < MIN_OVERLAP * total:
        return None
    base = known.select(_weight_of(pl.col("dosage")).sum()).item()
    without, with_all = pl.col("w0"), _weight_of(pl.col("ref_copies"))
    sums = unknown.select(
        low=pl.min_horizontal(without, with_all).sum(),
        high=pl.max_horizontal(without, with_all).sum(),
        none=without.sum(),
    )
    low, high, none = sums.row(0)
    assumptions = []
    if genome.info.kind == "vcf":
        assumptions.append(
            "This holds only if every site that the file does not list has the reference's allele, which an exome or "
            "a panel does not show."
        )
    score = None if unknown.height else base
    if unknown.height:
        if not sources.folder("frequencies"):
            sources.folder(
                "frequencies", "it is unknown which allele is the reference's where the file shows no variant"
            )
        unclear = f"At {unknown.height:,} sites it is not known which allele is the reference's"
        if known.height >= _SHOWS_ORIENTATION and not known["effect_is_ref"].any():
            score = base + none
            assumptions.append(
                f"{unclear}: it is taken not to be the effect allele, as at all {known.height:,} others."
            )
        else:
            assumptions.append(f"{unclear}, so only a range can be given.")
    assumed = used - _usable(read).height
    if not assumed:
        return None
    return AssumedScore(
        assumption=" ".join(assumptions),
        score=score,
        lowest=base + low,
        highest=base + high,
        assumed_sites=assumed,
        used=used,
    )


def _observed(genome: Genome, sources: Sources, chrom: str, weights: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Weights joined to the person's confident calls, as ref, alt, copies and ref_copies.

    Then, in the same form, the sites that are or may be the reference's but cannot be counted for certain.
    """
    alt, copies, line = map(pl.col, ("alt", "copies", "line"))
    rows = genome.table.scan_chromosome(chrom)
    sure = rows.filter(pl.col("doubt").is_null(), pl.col("missing") == 0)
    sure = sure.with_columns(ref_copies=pl.col("ploidy") - copies - pl.col("others"))
    columns = ["pos", "ref", "alt", "copies", "ref_copies"]
    at_sites = pl.col("pos").is_in(weights["pos"].drop_nulls().implode())
    seen = sure.filter(at_sites).select(*columns, line).collect()
    if genome.info.kind == "array":
        # A marker's one or two rows stand in for REF and ALT: only their counts matter here.
        second = pl.when(line == line.shift(-1)).then(pl.col("alt", "copies").shift(-1))
        markers = seen.with_columns(second, ref=alt, ref_copies=copies).filter(line.is_first_distinct())
        pairs = weights.join(markers, on="pos")
        return pairs, pairs.clear()
    # A record with none of the score's other alleles, such as 0/0 at another ALT, still shows the reference.
    seen = seen.select(columns).with_columns(alt=pl.when((copies > 0) | (pl.col("ref_copies") == 0)).then(alt))
    seen = seen.filter(alt.is_not_null() | ~pl.col("pos").is_in(seen.filter(copies > 0)["pos"].implode()))
    pairs = weights.join(seen, on="pos")
    unlisted = weights.join(seen, on="pos", how="anti").drop_nulls("pos")
    left_open = pairs.clear()
    if genome.info.kind == "gvcf":
        blocks = sure.filter(alt.is_null()).select("pos", "end", "copies", "ref_copies")
        inside = _with_reference_base(sources, chrom, _inside(unlisted, blocks))
        pairs = pl.concat([pairs, inside.drop_nulls("ref")], how="diagonal_relaxed")
        left_open = pl.concat([left_open, inside.filter(pl.col("ref").is_null())], how="diagonal_relaxed")
    elif genome.info.lists_variants_only:
        unlisted = unlisted.join(rows.filter(at_sites).select("pos").collect(), on="pos", how="anti")
        one_copy = single_copy(genome.info.build) & (genome.info.sex == "male")
        unlisted = unlisted.with_columns(copies=0, ref_copies=pl.when(one_copy).then(1).otherwise(2))
        left_open = pl.concat([left_open, _with_reference_base(sources, chrom, unlisted)], how="diagonal_relaxed")
    shorter = (alt.str.len_bytes() < pl.col("ref").str.len_bytes()) | alt.str.starts_with("<DEL")
    deletions = rows.filter(copies > 0, shorter).select("pos", "end").collect().lazy()

    def undeleted(sites: pl.DataFrame) -> pl.DataFrame:
        return sites.join(_inside(sites.filter(copies == 0), deletions), on="site", how="anti")

    return undeleted(pairs), undeleted(left_open).cast({"copies": pl.Int8, "ref_copies": pl.Int8})


def _inside(sites: pl.DataFrame, spans: pl.LazyFrame) -> pl.DataFrame:
    """The sites that lie after the first base of a span, with the columns of that span."""
    ordered = spans.sort("pos").with_columns(pl.col("end").cum_max()).collect()
    joined = sites.sort("pos").join_asof(ordered, on="pos", allow_exact_matches=False)
    return joined.filter(pl.col("end") >= pl.col("pos")).drop("end")


def _with_reference_base(sources: Sources, chrom: str, sites: pl.DataFrame) -> pl.DataFrame:
    """Add `ref`, or null. A reference block names only its first base, so the others must come from a reference.

    A lifted reference has the other build's bases. At an indel, both alleles start with the reference's base.
    """
    listed = [pl.DataFrame(schema={"pos": pl.Int32, "ref": pl.String, "alt": pl.String})]
    for kind in ("frequencies", "clinvar"):
        if sites.height and not sources.is_lifted(kind) and (table := sources.table(kind)):
            own = table.scan_chromosome(chrom).filter(pl.col("pos").is_in(sites["pos"].implode()))
            listed.append(own.select("pos", "ref", "alt").collect())
    alleles = pl.concat(listed)
    effect, other, ref, alt = map(pl.col, ("effect", "other", "ref", "alt"))
    single = (effect.str.len_bytes() == 1) & (other.str.len_bytes().fill_null(1) == 1)
    same = ((ref == effect) & (alt == other)) | ((ref == other) & (alt == effect))
    found = sites.join(alleles, on="pos").select("site", ref=pl.when(single).then(ref.str.head(1)).when(same).then(ref))
    # An indel can be listed both ways round, as an insertion and as a deletion.
    return sites.join(found.drop_nulls().unique().unique("site", keep="none"), on="site", how="left")
