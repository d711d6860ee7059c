"""Parquet tables of genome positions, with a map of their row groups so that a look-up reads only one or two."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from biobank_agent.core.errors import UserError
from biobank_agent.core.files import write_atomic
from biobank_agent.genome.folders import write_frame

GROUP_ROWS = 8192
_PLACE_BITS = 28  # An rsID entry is its number, then 20 bits of part and 8 of row group.
_MAX_PART_ROWS = GROUP_ROWS << 8
_MOST_GROUPS_READ_SINGLY = 8


def write_part(folder: Path, part: int, rows: pl.DataFrame) -> pl.DataFrame:
    """Write rows that have chrom, pos, end and id, in any order, and return their zones for `finish_table`."""
    if rows.height > _MAX_PART_ROWS:
        raise UserError(f"One stretch of the file has more than the limit of {_MAX_PART_ROWS:,} alleles.")
    write_frame(_part_path(folder, part), rows, compression="lz4", row_group_size=GROUP_ROWS, statistics=False)
    grouped = rows.select("chrom", "pos", "end", "id", place=(part << 8) + pl.int_range(pl.len()) // GROUP_ROWS)
    named = grouped.select("id", "place").drop_nulls()
    if named["id"].str.contains(";", literal=True).any():
        named = named.with_columns(pl.col("id").str.split(";")).explode("id")
    number = pl.col("id").str.slice(2).cast(pl.UInt32, strict=False).cast(pl.Int64)
    entries = named.filter(pl.col("id").str.starts_with("rs")).select(number * 2**_PLACE_BITS + pl.col("place"))
    ordered = np.sort(entries.to_series().drop_nulls().to_numpy())
    write_atomic(_part_path(folder, part).with_suffix(".rsids"), ordered.tobytes())
    return grouped.group_by("place", "chrom").agg(pl.col("pos").min(), pl.col("end").max())


def finish_table(folder: Path, zones: list[pl.DataFrame]) -> None:
    write_frame(folder / "zones.parquet", pl.concat(zones).sort("place"))


class PositionTable:
    def __init__(self, folder: Path, view: Callable[[pl.LazyFrame], pl.LazyFrame] = lambda rows: rows) -> None:
        """Stored rows pass through `view` whenever they are read."""
        self.folder = folder
        self._view = view
        self._group = lru_cache(maxsize=64)(self._read_group)

    def scan(self) -> pl.LazyFrame:
        return self._view(pl.scan_parquet(sorted(self.folder.glob("part-*.parquet")), glob=False))

    def parts(self) -> list[pl.LazyFrame]:
        """The table in pieces, each of which fits in memory."""
        return [self._view(pl.scan_parquet(path, glob=False)) for path in sorted(self.folder.glob("part-*.parquet"))]

    def scan_chromosome(self, chrom: str) -> pl.LazyFrame:
        if chrom not in self._zones:
            return self._empty.lazy()
        parts = [_part_path(self.folder, part) for part in np.unique(self._zones[chrom][0] >> 8)]
        return self._view(pl.scan_parquet(parts, glob=False).filter(pl.col("chrom") == chrom))

    def overlapping(self, chrom: str, start: int, end: int) -> pl.DataFrame:
        found = []
        if chrom in self._zones:
            places, starts, ends = self._zones[chrom]
            wanted = (pl.col("pos") <= end) & (pl.col("end") >= start) & (pl.col("chrom") == chrom)
            found = [self._group(int(place)).filter(wanted) for place in places[(starts <= end) & (ends >= start)]]
        return self._joined(found)

    def at(self, sites: Collection[tuple[str, int]]) -> pl.DataFrame:
        """The rows that start at these chromosomes and positions."""
        found, by_chromosome = [], defaultdict(list)
        for chrom, pos in sites:
            by_chromosome[chrom].append(pos)
        for chrom in by_chromosome.keys() & self._zones.keys():
            places, starts, ends = self._zones[chrom]
            wanted = np.sort(by_chromosome[chrom])
            places = places[wanted.searchsorted(starts) < wanted.searchsorted(ends, "right")]
            listed = pl.col("pos").is_in(pl.Series(wanted, dtype=pl.Int32).implode()) & (pl.col("chrom") == chrom)
            if len(places) > _MOST_GROUPS_READ_SINGLY:
                found.append(self.scan_chromosome(chrom).filter(listed).collect(engine="streaming"))
            else:
                found += [self._group(int(place)).filter(listed) for place in places]
        return self._joined(found)

    def with_rsid(self, rsid: str) -> pl.DataFrame:
        low = min(int(rsid[2:]), 2**32) << _PLACE_BITS
        bounds = np.array([low, low + 2**_PLACE_BITS])
        places = {int(entry) - low for part in self._rsids() for entry in part[slice(*part.searchsorted(bounds))]}
        groups = (self._group(place).filter(pl.col("id").str.contains(rsid, literal=True)) for place in sorted(places))
        return self._joined([rows.filter(pl.col("id").str.split(";").list.contains(rsid)) for rows in groups])

    def _joined(self, found: list[pl.DataFrame]) -> pl.DataFrame:
        return found[0] if len(found) == 1 else pl.concat(found or [self._empty])

    @cached_property
    def _empty(self) -> pl.DataFrame:
        return self.scan().clear().collect()

    @cached_property
    def _zones(self) -> dict[str, NDArray[np.int64]]:
        zones = pl.read_parquet(self.folder / "zones.parquet", glob=False).partition_by("chrom", as_dict=True)
        return {chrom: rows.select("place", "pos", "end").to_numpy().T for (chrom,), rows in zones.items()}

    def _rsids(self) -> Iterable[NDArray[np.int64]]:
        """Each map holds a file open, so those of a very large table are not kept."""
        return map(_mapped, self._rsid_paths) if len(self._rsid_paths) > 200 else self._kept_rsids

    @cached_property
    def _rsid_paths(self) -> list[Path]:
        return [path for path in self.folder.glob("*.rsids") if path.stat().st_size]

    @cached_property
    def _kept_rsids(self) -> list[NDArray[np.int64]]:
        return list(map(_mapped, self._rsid_paths))

    def _read_group(self, place: int) -> pl.DataFrame:
        part = pl.scan_parquet(_part_path(self.folder, place >> 8), glob=False)
        return self._view(part.slice((place & 255) * GROUP_ROWS, GROUP_ROWS)).collect()


def _mapped(path: Path) -> NDArray[np.int64]:
    return np.asarray(np.memmap(path, np.int64, "r"))


def _part_path(folder: Path, part: int) -> Path:
    return folder / f"part-{part:06}.parquet"
