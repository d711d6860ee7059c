"""The distribution of a number: bins that each hold enough people, and quantiles."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from biobank_agent.cohorts.evaluation import Numbers
from biobank_agent.cohorts.predicates import NumberComparison
from biobank_agent.study.disclosure.counts import Counts
from biobank_agent.study.disclosure.groups import Group
from biobank_agent.study.disclosure.resolution import resolution_of
from biobank_agent.study.pooling import bins
from biobank_agent.study.pooling.bins import Grid
from biobank_agent.study.pooling.ranks import at_ranks
from biobank_agent.study.pooling.tasks import sum_counts

_MOST_BINS = 40
_TAIL_SHARE = 1 / 500
"""Automatic edges span all but this share at each end, so that a long tail does not make every bin wide."""
_QUANTILE_BINS = 40
_QUANTILE_GRID = 3000


@dataclass(frozen=True)
class Histogram:
    edges: Numbers
    """Both open ends included."""
    counts: list[int]
    cores: list[tuple[float, float]]
    """For each bin, two edges with few of its people beyond each."""

    def bin_holding(self, probability: float) -> tuple[int, float]:
        """The bin in which a quantile lies, and how far through its people."""
        upto = np.cumsum(self.counts)
        rank = probability * upto[-1]
        at = int(np.searchsorted(upto, rank))
        return at, 1 - (upto[at] - rank) / self.counts[at]

    def range_holding(self, probability: float, count_variance: float) -> tuple[float, float]:
        """The bins in which a quantile would lie if the counts below it were off by two SDs of their noise."""
        doubt = 2 * np.sqrt(count_variance * len(self.counts) * probability * (1 - probability)) / sum(self.counts)
        first, _ = self.bin_holding(max(probability - doubt, 0))
        last, _ = self.bin_holding(min(probability + doubt, 1))
        return self.edges[first], self.edges[last + 1]


@dataclass(frozen=True)
class Quantile:
    value: float | None
    lower: float | None = None
    upper: float | None = None
    """The range in which it lies, or under protection very probably does."""


async def histogram(counts: Counts, group: Group, field: str, edges: Sequence[float] | None) -> Histogram:
    """Everyone in the group has a value."""
    shown, _ = await counts.required(group)
    values = np.sort(counts.people.rows.numbers(field)[counts.people.members(group)])
    if edges:
        grid = Grid(np.array(edges, float))
    else:
        low, high = await _usual_range(counts, group, field, values, int(shown * _TAIL_SHARE))
        grid = bins.round_grid(low, high, bins.round_step((high - low) / _MOST_BINS or abs(high) / 10 or 1))
    return await _binned(counts, group, field, values, grid, 0)


async def quantiles(counts: Counts, group: Group, field: str, probabilities: Sequence[float]) -> list[Quantile]:
    shown, true = await counts.required(group)
    values = np.sort(counts.people.rows.numbers(field)[counts.people.members(group)])
    if counts.mode.protected:
        return await _from_bins(counts, group, field, values, probabilities, shown)

    # R's type 7. With fewer than k people on one side, it would be about the minimum or the maximum.
    places = (true - 1) * np.array(probabilities)
    below = np.floor(places + 1e-9)
    share = (places - below).clip(0)
    min_cell = counts.mode.min_cell
    ranks = [min_cell - 1, true - min_cell, *below, *(below + (share > 1e-9))]
    (found,) = await at_ranks(counts.people.identify("quantiles", group, field), [values], ranks)
    lowest, highest = found[:2]
    lower, upper = found[2:].reshape(2, -1)
    exact = np.where(lower == upper, lower, (1 - share) * lower + share * upper).tolist()
    given = (lower >= lowest) & (upper <= highest)
    return [Quantile(it, it, it) if is_given else Quantile(None) for it, is_given in zip(exact, given, strict=True)]


async def _from_bins(
    counts: Counts, group: Group, field: str, values: Numbers, probabilities: Sequence[float], size: int
) -> list[Quantile]:
    low, high = await _usual_range(counts, group, field, values, 0)
    step = bins.round_step((high - low) / _QUANTILE_GRID or abs(high) / 1000 or 1, digits=(1,))
    units = [float(f"{step * 10**power:.1g}") for power in range(4)]
    resolution = await resolution_of(counts.mode, counts.people.identify("unit", group, field), values, size, units)
    step = resolution or step
    least = max(size // _QUANTILE_BINS - counts.mode.min_cell, 0)
    # The grid ends at rounder numbers still, since its ends come from two people's values.
    margin = bins.round_step(max((high - low) / 5, step), digits=(1,))
    grid = bins.round_grid(low // margin * margin, (high // margin + 1) * margin, step)
    binned = await _binned(counts, group, field, values, grid, least)

    found = []
    for probability in probabilities:
        at, share = binned.bin_holding(probability)
        start, end = binned.cores[at]
        is_crowded = binned.counts[at] >= 3 * (least + counts.mode.min_cell)
        if not (is_crowded and end - start < 1.5 * step):
            start, end = binned.edges[at : at + 2]
        else:  # a bin that could not be cut has most of its people on one value
            end = start
        if np.isfinite([start, end]).all():
            into = share * (end - start)
            if resolution:  # a bin from 22 to 23 holds only people with 22
                into = min(into // resolution * resolution, max(end - start - resolution, 0))
            value = float(f"{start + into:.12g}")
            found.append(Quantile(value, *binned.range_holding(probability, counts.mode.count_variance)))
        else:
            found.append(Quantile(None))
    return found


async def _usual_range(counts: Counts, group: Group, field: str, values: Numbers, tail: int) -> tuple[float, float]:
    """Without the few at each end, so that no outlier becomes an edge."""
    _, true = await counts.required(group)
    key = counts.people.identify("range", group, field)
    beyond = min(max(counts.mode.threshold(key) - 1, tail), (true - 1) // 2)
    ((low, high),) = (await at_ranks(key, [values], [beyond, true - 1 - beyond])).tolist()
    return low, high


async def _binned(counts: Counts, group: Group, field: str, values: Numbers, grid: Grid, least: int) -> Histogram:
    """Each bin holds `least` more people than the small-cell threshold."""
    mode, points = counts.mode, grid.points
    key = counts.people.identify("bins", group, field)
    below = await sum_counts(key, values.searchsorted(points))
    found = bins.cut(grid, below, lambda low, high: least + mode.threshold(f"{key} {points[low]} {points[high]}"))
    edges = points[[0, *(part.high for part in found)]]
    sizes: list[int] = np.diff(below[[0, *(part.high for part in found)]]).tolist()
    cores = [(points[part.core[0]], points[part.core[1]]) for part in found]
    if not mode.protected:
        return Histogram(edges, sizes, cores)

    keys = [counts.people.definition(_between(group, field, points[part.low], points[part.high])) for part in found]
    shown, _ = await counts.required(group)
    return _merged(Histogram(edges, counts.adjusted(sizes, keys, shown), cores), mode.min_cell)


def _between(group: Group, field: str, low: float, high: float) -> Group:
    limits = [NumberComparison(field=field, op="ge", value=float(low))] if np.isfinite(low) else []
    if np.isfinite(high):
        limits.append(NumberComparison(field=field, op="lt", value=float(high)))
    return group.where(*limits)


def _merged(noised: Histogram, min_cell: int) -> Histogram:
    """A bin that noise has taken below k joins its smaller neighbour."""
    edges, sizes, cores = noised.edges.tolist(), list(noised.counts), list(noised.cores)
    while len(sizes) > 1 and min(sizes) < min_cell:
        at = sizes.index(min(sizes))
        if at == len(sizes) - 1 or (at and sizes[at - 1] < sizes[at + 1]):
            at -= 1
        cores[at : at + 2] = [cores[at] if sizes[at] > sizes[at + 1] else cores[at + 1]]
        sizes[at : at + 2] = [sizes[at] + sizes[at + 1]]
        del edges[at + 1]
    return Histogram(np.array(edges), sizes, cores)
