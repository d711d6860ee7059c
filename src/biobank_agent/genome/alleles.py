"""One spelling for each allele, and when two spellings of an indel are the same change."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

REPEAT_WINDOW = 300
BASES = "^[ACGTN]+$"
_COMPLEMENTS = str.maketrans("ACGT", "TGCA")
_PLACEHOLDERS = ["<NON_REF>", "<*>", "<X>", "."]


class Variant(NamedTuple):
    chrom: str
    pos: int
    ref: str
    alt: str

    def __str__(self) -> str:
        return f"{self.chrom}:{self.pos}:{self.ref}:{self.alt}"

    @property
    def is_snv(self) -> bool:
        return len(self.ref) == len(self.alt) == 1

    def trimmed(self) -> "Variant":
        shift, ref, alt = trim(self.ref, self.alt)
        return Variant(self.chrom, self.pos + shift, ref, alt)

    def indel_bases(self) -> str | None:
        """What a simple insertion or deletion adds or takes after its first base."""
        short, long = sorted((self.ref, self.alt), key=len)
        return long[1:] if len(short) == 1 < len(long) and long[0] == short and long.isalpha() else None


def reverse_complement(bases: str) -> str:
    return bases.translate(_COMPLEMENTS)[::-1]


def trim(ref: str, alt: str) -> tuple[int, str, str]:
    """Drop shared bases, from the right first so that an indel stays as far left as its record allows."""
    right = _shared(ref[::-1], alt[::-1])
    ref, alt = ref[: len(ref) - right], alt[: len(alt) - right]
    left = _shared(ref, alt)
    return left, ref[left:], alt[left:]


def _shared(one: str, other: str) -> int:
    """How many first bases agree, leaving at least one in each."""
    return shared_start(one[:-1], other[:-1])


def shared_start(one: str, other: str) -> int:
    """How many first letters agree."""
    count = 0
    for mine, theirs in zip(one, other, strict=False):
        if mine != theirs:
            break
        count += 1
    return count


def same_indel(one: Variant, other: Variant, reference: Mapping[int, str]) -> bool | None:
    """Whether a repeat between two indels makes them one change. None if the known bases do not settle it."""
    left, right = sorted((one, other))
    unit, moved = left.indel_bases(), right.indel_bases()
    if not unit or not moved or len(left.alt) - len(left.ref) != len(right.alt) - len(right.ref):
        return False
    turn = (right.pos - left.pos) % len(unit)
    if moved != unit[turn:] + unit[:turn]:
        return False
    known = dict(reference)
    for variant in (left, right):
        known.update(enumerate(variant.ref, variant.pos))
    between = [(known.get(left.pos + 1 + step), unit[step % len(unit)]) for step in range(right.pos - left.pos)]
    if any(base and base != wanted for base, wanted in between):
        return False
    return True if all(base for base, _ in between) else None


def split_alleles(records: pl.DataFrame) -> pl.DataFrame:
    """One trimmed row per ALT, numbered in `allele`. A record with no real ALT gives one row whose `alt` is null."""
    alt, ref = pl.col("alt"), pl.col("ref")
    rows = records.with_columns(allele=pl.lit(1, pl.Int32), alleles=alt.str.count_matches(",", literal=True) + 1)
    if (rows["alleles"] > 1).any():
        rows = rows.with_columns(alt.str.split(","), allele=pl.int_ranges(1, pl.col("alleles") + 1, dtype=pl.Int32))
        rows = rows.explode("alt", "allele")
    rows = rows.with_columns(alt=pl.when(~alt.is_in(_PLACEHOLDERS) & (alt != ref)).then(alt), written_alt=alt)
    rows = rows.filter(alt.is_not_null() | (pl.col("allele") == 1))
    padded = (
        rows.select("ref", "alt")
        .filter(ref.str.len_bytes() > 1, alt.str.len_bytes() > 1)
        .filter(alt.str.contains(BASES))
        .unique()
    )
    if padded.height:
        spellings = pl.DataFrame(
            [(*pair, *trim(*pair)) for pair in padded.rows()],
            schema={"ref": pl.String, "alt": pl.String, "shift": pl.Int32, "short_ref": pl.String, "short": pl.String},
            orient="row",
        )
        rows = (
            rows.join(spellings, on=["ref", "alt"], how="left", maintain_order="left")
            .with_columns(
                pos=pl.col("pos") + pl.col("shift").fill_null(0),
                ref=pl.coalesce("short_ref", ref),
                alt=pl.coalesce("short", alt),
            )
            .drop("shift", "short_ref", "short")
        )
    last_base = pl.col("pos") + ref.str.len_bytes().cast(pl.Int32) - 1
    spans = alt.is_null() | alt.str.starts_with("<")
    return rows.with_columns(end=pl.max_horizontal(last_base, pl.when(spans).then("end")))


def single_bases(rows: pl.DataFrame) -> pl.DataFrame:
    """The single-base changes inside multi-base substitutions such as AC>GT."""
    ref, alt, step = pl.col("ref"), pl.col("alt"), pl.col("step")
    return (
        rows.filter(ref.str.len_bytes() > 1, ref.str.len_bytes() == alt.str.len_bytes())
        .filter(alt.str.contains(BASES))
        .with_columns(step=pl.int_ranges(ref.str.len_bytes(), dtype=pl.Int32))
        .explode("step")
        .with_columns(
            ref.str.slice(step, 1), alt.str.slice(step, 1), pos=pl.col("pos") + step, end=pl.col("pos") + step
        )
        .filter(ref != alt)
        .drop("step")
    )
