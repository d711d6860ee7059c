"""Cut a range into the finest bins that each hold k people, asking as few small-cell tests as possible.

A range of 2k or more is tested on both sides of a middle edge. If neither is small it is cut there; otherwise the
search moves toward the full side. No other test is made, because the answers are data too.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from biobank_agent.cohorts.evaluation import Numbers
from biobank_agent.study.privacy.grids import Grid
from biobank_agent.study.privacy.requests import (
    Count,
    CountBetween,
    EarlierCuts,
    IsNearCut,
    IsSmallBetween,
    Point,
    Slice,
)
from biobank_agent.study.privacy.steps import Steps, ask, together


@dataclass(frozen=True)
class Bins:
    grid: Grid
    points: list[int]
    """The grid points that bound the bins, both open ends included."""
    counts: list[int]
    cores: list[tuple[int, int]]
    """Per bin, two points with fewer than k of its people beyond each: what the tests have already told."""
    moved: bool = False
    """Whether an earlier release's cut stood in for one of these."""

    @property
    def edges(self) -> Numbers:
        return self.grid.values[self.points]

    @property
    def total(self) -> int:
        return sum(self.counts)


@dataclass(frozen=True)
class _Range:
    low: int
    high: int
    counts: tuple[int, ...]
    search_low: int
    search_high: int


def cut_name(table: str, edge: float) -> str:
    return f"{table}@{edge!r}"


@dataclass
class _Member:
    """A slice under a plan, with the earlier cuts that stand in for edges fewer than k people away from them."""

    slice: Slice
    grid: Grid
    earlier: list[str] = field(default_factory=list)
    stand_ins: dict[int, str] = field(default_factory=dict)

    def recall(self, table: str) -> Steps[None]:
        by_site = yield from ask(EarlierCuts(slice=self.slice))
        # Asking for the same table again must retrace its plan, so only what came before it counts.
        for cuts in by_site.values():
            own = next((at for at, cut in enumerate(cuts) if cut.startswith(table)), len(cuts))
            self.earlier = list(dict.fromkeys(self.earlier + cuts[:own]))

    def find_stand_ins(self, points: list[int]) -> Steps[None]:
        by_edge = {float(cut.partition("@")[2]): cut for cut in reversed(self.earlier)}
        same = {point: by_edge[edge] for point in points if (edge := self.grid.values[point]) in by_edge}
        if same:
            near = yield from ask(IsNearCut(slice=self.slice, points=list(same), cuts=list(same.values()), paired=True))
            self.stand_ins.update(pair for pair, is_near in zip(same.items(), near, strict=True) if is_near)
        if self.earlier and (rest := [point for point in points if point not in self.stand_ins]):
            near = yield from ask(IsNearCut(slice=self.slice, points=rest, cuts=self.earlier, paired=False))
            for point, row in zip(rest, near.reshape(len(rest), -1), strict=True):
                if row.any():
                    self.stand_ins[point] = self.earlier[row.argmax()]

    def ranges(self, pairs: Sequence[tuple[int, int]]) -> list[tuple[Point, Point]]:
        return [(self.stand_ins.get(low, low), self.stand_ins.get(high, high)) for low, high in pairs]


def plan(slices: Sequence[Slice], grid: Grid, min_cell: int, table: str, recall: bool) -> Steps[list[Bins]]:
    """Bins with the same cuts for all `slices`, none of which may be small."""
    members = [_Member(part, grid) for part in slices]
    if recall:
        yield from together(member.recall(table) for member in members)
    totals = yield from ask(Count(slices=list(slices)))
    ranges = [_Range(0, grid.top, tuple(int(total) for total in totals), 0, grid.top)]
    done: list[_Range] = []
    while True:
        splittable = [min(part.counts) >= 2 * min_cell and part.search_high - part.search_low > 1 for part in ranges]
        done += [part for part, split in zip(ranges, splittable, strict=True) if not split]
        if not any(splittable):
            break
        ranges = yield from _advance([r for r, split in zip(ranges, splittable, strict=True) if split], members, table)
    done.sort(key=lambda part: part.low)
    points = [0, *(part.high for part in done)]
    # With several slices, a failed test may have been about another one, so it says nothing of where people lie.
    cores = [(part.search_low, part.search_high) if len(members) == 1 else (part.low, part.high) for part in done]
    return [
        Bins(grid, points, [part.counts[at] for part in done], cores, not member.stand_ins.keys().isdisjoint(points))
        for at, member in enumerate(members)
    ]


def _advance(ranges: list[_Range], members: list[_Member], table: str) -> Steps[list[_Range]]:
    """Try one edge in each range."""
    middles = [members[0].grid.middle(part.search_low, part.search_high) for part in ranges]
    yield from together(member.find_stand_ins(middles) for member in members)
    sides = [side for r, middle in zip(ranges, middles, strict=True) for side in ((r.low, middle), (middle, r.high))]
    answers = yield [IsSmallBetween(slice=member.slice, ranges=member.ranges(sides)) for member in members]
    following, cuts = [], []
    for part, middle, (below, above) in zip(ranges, middles, np.any(answers, axis=0).reshape(-1, 2), strict=True):
        if below or above:
            low, high = middle if below else part.search_low, middle if above else part.search_high
            following.append(replace(part, search_low=low, search_high=high))
        else:
            cuts.append((part, middle))
    if cuts:
        lower = [(part.low, middle) for part, middle in cuts]
        answers = yield [CountBetween(slice=each.slice, ranges=each.ranges(lower), table=table) for each in members]
        for (part, middle), counts in zip(cuts, np.array(answers, int).T.tolist(), strict=True):
            rest = tuple(total - count for total, count in zip(part.counts, counts, strict=True))
            following.append(_Range(part.low, middle, tuple(counts), part.search_low, middle))
            following.append(_Range(middle, part.high, rest, middle, part.search_high))
    return following
