"""Which of many stretches of the genome each of many variants overlaps."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from biobank_agent.genome.builds import CHROMOSOMES

Places = NDArray[np.int64]
_OFFSETS = {chrom: number << 32 for number, chrom in enumerate(CHROMOSOMES, 1)}


def places_of(rows: pl.DataFrame) -> tuple[Places, Places]:
    """Each row's pos and end, along all chromosomes laid end to end. Other contigs lie before them."""
    chrom = pl.col("chrom").cast(pl.Enum(CHROMOSOMES), strict=False)
    offset = (chrom.to_physical().cast(pl.Int64) + 1).fill_null(0) * 2**32
    offsets = rows.select(offset).to_series().to_numpy()
    return offsets + rows["pos"].to_numpy(), offsets + rows["end"].to_numpy()


def places_of_few(sites: Sequence[tuple[str, int, int]]) -> tuple[Places, Places]:
    """The same, without the cost of a frame."""
    offsets = np.array([_OFFSETS.get(site[0], 0) for site in sites], np.int64)
    return offsets + np.array([site[1] for site in sites], np.int64), offsets + np.array(
        [site[2] for site in sites], np.int64
    )


class Intervals:
    def __init__(self, rows: pl.DataFrame) -> None:
        """`rows` has chrom, pos and end, and the `number` by which each is to be known."""
        starts, ends = places_of(rows)
        order = np.argsort(starts, kind="stable")
        self._starts, self._ends = starts[order], ends[order]
        self._reach = np.maximum.accumulate(self._ends)
        self._numbers = rows["number"].to_numpy().astype(np.int64)[order]

    def touched(self, starts: Places, ends: Places) -> NDArray[np.bool_]:
        return np.asarray(self._reach.searchsorted(starts) < self._starts.searchsorted(ends, "right"))

    def pairs(self, starts: Places, ends: Places) -> tuple[Places, Places]:
        """For each overlap, the variant's index and the stretch's number, in the variants' order."""
        low = self._reach.searchsorted(starts)
        counts = np.maximum(self._starts.searchsorted(ends, "right") - low, 0)
        variants = np.repeat(np.arange(len(starts)), counts)
        stretches = np.arange(len(variants)) - np.repeat(np.cumsum(counts) - counts - low, counts)
        overlap = self._ends[stretches] >= starts[variants]
        return variants[overlap], self._numbers[stretches[overlap]]
