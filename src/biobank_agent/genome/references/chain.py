"""Lift-over: a chain file says where each stretch of one build lies on the other."""

import re
from functools import lru_cache
from pathlib import Path
from typing import cast

import polars as pl

from biobank_agent.core.errors import UserError
from biobank_agent.core.files import write_atomic
from biobank_agent.genome.builds import CHROMOSOMES, LENGTHS, Build, chromosome
from biobank_agent.genome.references.store import Converted
from biobank_agent.genome.source import cut_short, read_bytes

_FILE = "lift.chain"
_HEADER = re.compile(r"chain\s+\S+\s+(\S+)\s+([0-9]{1,10})\s+\+\s+[0-9]+\s+[0-9]+\s+(\S+)\s+([0-9]{1,10})\s+[+-]\s")


def other_build(build: Build) -> Build:
    return "GRCh37" if build == "GRCh38" else "GRCh38"


def convert_chain(path: Path, folder: Path, build: Build | None) -> Converted:
    """A chain's `build` is the one that it leads to, which the chromosomes' lengths show."""
    text = read_bytes(path).decode(errors="replace")
    targets, count = set(), 0
    for name, length, new_name, new_length in _HEADER.findall(text):
        count += 1
        for target in cast(list[Build], list(LENGTHS)):
            fits = LENGTHS[target].get(chromosome(new_name)) == int(new_length)
            if fits and LENGTHS[other_build(target)].get(chromosome(name)) == int(length):
                targets.add(target)
    if len(targets) != 1:
        raise UserError(f"{path} is not a chain file from GRCh37 to GRCh38, nor from GRCh38 to GRCh37.")
    (target,) = targets
    if build and build != target:
        raise UserError(f"{path} leads to {target}, not to {build}. Use the chain of the other direction.")
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if not lines[-1].isdigit():
        raise cut_short(path, "its last chain does not end")
    write_atomic(folder / _FILE, "\n".join(lines).replace("\nchain", "\n\nchain") + "\n\n")
    try:
        Chain(folder)
    except (ValueError, RuntimeError):
        raise UserError(f"{path} has a line that does not belong in a chain file.") from None
    return Converted(build=target, records=count)


class Chain:
    def __init__(self, folder: Path) -> None:
        from liftover import ChainFile

        self._targets = {chromosome(name): each for name, each in ChainFile(folder / _FILE, one_based=True).items()}

    def lift(self, rows: pl.DataFrame, *, same_length: bool = True) -> pl.DataFrame:
        """Move `pos` and `end`, and add `turned` for the other strand. Rows with no single new place are left out.

        Both builds have the same mitochondrial sequence, though UCSC's chains lead to hg19's own.
        """
        lifted = [rows.filter(pl.col("chrom") == "MT").with_columns(turned=False)]
        pos, end, first, last = map(pl.col, ("pos", "end", "first", "last"))
        for (chrom,), own in rows.filter(pl.col("chrom") != "MT").group_by("chrom", maintain_order=True):
            places = self._places(str(chrom), pl.concat([own["pos"], own["end"]]).unique())
            own = own.join(places.select("turned", pos="place", first="new"), on="pos", maintain_order="left")
            own = own.join(
                places.select("turned", end="place", last="new"), on=["end", "turned"], maintain_order="left"
            )
            length = pl.when("turned").then(first - last).otherwise(last - first)
            fits = length == end - pos if same_length else length.is_between(0, 2 * (end - pos) + 100_000)
            own = own.filter(fits).with_columns(pos=pl.min_horizontal(first, last), end=pl.max_horizontal(first, last))
            lifted.append(own.drop("first", "last"))
        return pl.concat(lifted)

    def _places(self, chrom: str, places: pl.Series) -> pl.DataFrame:
        found = []
        if target := self._targets.get(chrom):
            own_names = {chrom, f"chr{chrom}"} if chrom in CHROMOSOMES else set()
            for place in places.to_list():
                matches = target[place]
                if len(matches) == 1 and matches[0][0] in own_names:
                    found.append((place, matches[0][1], matches[0][2] == "-"))
        return pl.DataFrame(found, {"place": pl.Int32, "new": pl.Int32, "turned": pl.Boolean}, orient="row")


@lru_cache(maxsize=2)
def open_chain(folder: Path) -> Chain:
    return Chain(folder)


def on_new_strand(bases: str) -> pl.Expr:
    """A column of bases after `Chain.lift`."""
    opposite = pl.col(bases).str.replace_many(list("ACGT"), list("TGCA")).str.reverse()
    return pl.when("turned").then(opposite).otherwise(bases).alias(bases)
