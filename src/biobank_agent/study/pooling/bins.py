"""Bins that each hold enough people, cut on a grid that does not depend on the data.

A range is cut at its middle edge if neither side is small. Otherwise the search moves toward the
full side. Cutting wherever enough people have gathered would put every edge at somebody's value.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from biobank_agent.cohorts.evaluation import Numbers
from biobank_agent.study.pooling.tasks import Integers


@dataclass(frozen=True)
class Grid:
    """Point 0 is the open lower end, point i is `edges[i - 1]`, and the last point is the open upper end."""

    edges: Numbers
    first_multiple: int | None = None
    """On a grid of round numbers: how many steps the first edge is from zero."""

    @property
    def points(self) -> Numbers:
        return np.concatenate([[-np.inf], self.edges, [np.inf]])

    def middle(self, low: int, high: int) -> int:
        """A point strictly between two others. On a grid of round numbers it is the roundest."""
        if self.first_multiple is None:
            return (low + high) // 2
        first, last = low + self.first_multiple, high - 2 + self.first_multiple
        for power in range(len(str(max(abs(first), abs(last)))), -1, -1):
            for unit in (5 * 10**power, 10**power):
                multiples = range(-(-first // unit) * unit, last + 1, unit)
                if multiples:
                    return multiples[len(multiples) // 2] - self.first_multiple + 1
        raise AssertionError("every whole number is a multiple of one")


@dataclass(frozen=True)
class Bin:
    low: int
    high: int
    core: tuple[int, int]
    """Two points with few of the bin's people beyond each: what the search has found out."""


def round_step(least: float, digits: tuple[float, ...] = (1, 2, 5)) -> float:
    """The smallest round number that is not below `least`. Written out and read, it is the same on any processor."""
    power = int(f"{least:e}".partition("e")[2])
    return next(step for digit in (*digits, 10) if (step := float(f"{digit}e{power}")) >= least * (1 - 1e-9))


def multiples_of(step: float, first: int, last: int) -> Numbers:
    """As they would be written: 0.3, and not three times 0.1."""
    decimals = max(0, -int(f"{step:e}".partition("e")[2])) + 1
    return np.round(np.arange(first, last + 1) * step, decimals)


def round_grid(low: float, high: float, step: float) -> Grid:
    first, last = math.floor(low / step), math.floor(high / step) + 1
    return Grid(multiples_of(step, first, last), first)


def cut(grid: Grid, below: Integers, threshold: Callable[[int, int], int]) -> list[Bin]:
    """`below` has the pooled count below each point. `threshold` is that of the range between two points."""

    def is_small(low: int, high: int) -> bool:
        return bool(below[high] - below[low] < threshold(low, high))

    bins = []
    top = len(grid.edges) + 1
    waiting = [Bin(0, top, (0, top))]
    while waiting:
        part = waiting.pop()
        start, end = part.core
        if end - start < 2:
            bins.append(part)
            continue
        middle = grid.middle(start, end)
        few_below, few_above = is_small(part.low, middle), is_small(middle, part.high)
        if few_below and few_above:
            bins.append(part)
        elif few_below:
            waiting.append(Bin(part.low, part.high, (middle, end)))
        elif few_above:
            waiting.append(Bin(part.low, part.high, (start, middle)))
        else:
            waiting.append(Bin(middle, part.high, (middle, end)))
            waiting.append(Bin(part.low, middle, (start, middle)))
    return bins
