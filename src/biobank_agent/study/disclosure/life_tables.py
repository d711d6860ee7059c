"""Life tables: who was at risk at each time, and how many then had an event.

An exact table has a row for each event time. A protected one has at most 20 intervals, whose
events and censorings are the noised cells of a partition.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from biobank_agent.cohorts.evaluation import Mask, Numbers
from biobank_agent.cohorts.predicates import Predicate
from biobank_agent.study.disclosure.counts import Counts, Size
from biobank_agent.study.disclosure.groups import Group
from biobank_agent.study.disclosure.modes import COUNT_SD, Mode
from biobank_agent.study.disclosure.resolution import resolution_of
from biobank_agent.study.disclosure.sums import bound_of
from biobank_agent.study.pooling.bins import multiples_of, round_step
from biobank_agent.study.pooling.ranks import distinct_values
from biobank_agent.study.pooling.tasks import both, gather, sum_counts, sum_reals

MAX_INTERVALS = 20
_MOST_TICKS = 7
_EVENTS_PER_INTERVAL = 8
_UNITS = (0.1, 0.25, 0.5, 1, 2, 3, 4, 5, 6, 7, 10, 12, 14, 28, 30)
"""To which times are rounded, or at which visits recur."""


@dataclass(frozen=True)
class FollowUpTimes:
    time: str
    endings: Sequence[Predicate]
    """The ways of leaving follow-up: the event, then any competing event, and last censoring."""
    horizon: float | None


@dataclass(frozen=True)
class Axis:
    """Round times, shared by the curves of one figure."""

    tick: float
    end: float

    def times(self, per_tick: int = 1) -> Numbers:
        step = float(f"{self.tick / per_tick:.3g}")
        return multiples_of(step, 1, int(self.end / step + 1e-9))


@dataclass(frozen=True)
class LifeTable:
    mode: Mode
    size: int
    time: Numbers
    round_times: Numbers
    """Those of `time` at which a curve may have a point."""
    followed: Numbers
    """The number at risk that is shown."""
    at_risk: Numbers
    """The denominator of each row's hazard. In an interval, people who were censored count in part."""
    events: Numbers
    competing: Numbers
    event_time: Numbers
    """The mean time of each row's events."""
    width: Numbers
    """Of each row's interval, or 0."""
    resolution: float = 0
    """Of the event times, if they are rounded and the rows are intervals."""
    perturbed: list["LifeTable"] = field(default_factory=list)
    """The table as drawn, and then with each source of noise moved by one SD."""

    def rows_at(self, times: Sequence[float] | Numbers) -> np.ndarray:
        return np.searchsorted(self.time, times).clip(max=len(self.time) - 1)

    def may_show(self) -> Mask:
        """For each row: k people are at risk, and the events so far are at least k or, if exact, none."""
        so_far = np.cumsum(self.events)
        enough = so_far >= self.mode.min_cell
        if not self.mode.protected:
            enough |= so_far == 0
        return np.asarray(enough & (self.followed >= self.mode.min_cell))

    def given(self, times: Sequence[float]) -> list[float]:
        """Those of some stated times at which the curve may be read."""
        shown = self.may_show()
        return [it for it, row in zip(times, self.rows_at(times), strict=True) if self.time[row] == it and shown[row]]

    def points(self) -> list[float]:
        """Round times with at least k events between them."""
        so_far = np.cumsum(self.events)
        points, reported = [], 0.0
        for time in self.given(self.round_times.tolist()):
            events = so_far[self.rows_at([time])[0]]
            if events - reported >= self.mode.min_cell:
                points.append(time)
                reported = events
        return points

    def noise_variance(self, estimate: Callable[["LifeTable"], Numbers]) -> Numbers | float:
        if not self.perturbed:
            return 0.0
        drawn, *moved = map(estimate, self.perturbed)
        return np.asarray(((np.array(moved) - drawn) ** 2).sum(axis=0))


async def axis(counts: Counts, groups: Sequence[Group], follow_up: FollowUpTimes) -> Axis:
    """It ends about where fewer than k people are still followed."""

    async def reach(group: Group) -> float:
        if (await counts.size(group)).shown is None:
            return 0
        times = counts.people.rows.numbers(follow_up.time)[counts.people.members(group)]
        return await bound_of(counts.mode, counts.people.identify("reach", group, follow_up.time), times)

    end = float(f"{max(await gather(map(reach, groups)), default=0):.12g}")
    end = min(end, follow_up.horizon or np.inf) or 1
    return Axis(round_step(end / _MOST_TICKS), end)


async def life_table(
    counts: Counts, group: Group, follow_up: FollowUpTimes, axis: Axis, stated: Sequence[float]
) -> LifeTable:
    """Everyone in the group has a time and one of the endings."""
    people = counts.people
    endings = group.split(follow_up.endings)
    (size, _), sizes = await both(counts.required(group), gather(map(counts.size, endings)))
    times = []
    for ending in endings:
        own = people.rows.numbers(follow_up.time)[people.members(ending)]
        times.append(np.sort(np.minimum(own, follow_up.horizon or np.inf)))
    key = people.identify(f"life table to {follow_up.horizon}", follow_up.time, *endings)
    if counts.mode.protected:
        return await _protected(counts.mode, key, times, size, sizes, axis, stated)

    round_times = axis.times(per_tick=10)
    time = np.union1d(await distinct_values(key, np.concatenate(times[:-1])), [0, *round_times, *stated])
    own_rows = [np.sum([len(some) - some.searchsorted(time) for some in times], axis=0)]
    own_rows += [some.searchsorted(time, "right") - some.searchsorted(time) for some in times[:-1]]
    at_risk, events, *competing = (await sum_counts(key, own_rows)).astype(float)
    others = competing[0] if competing else np.zeros(len(time))
    return LifeTable(counts.mode, size, time, round_times, at_risk, at_risk, events, others, time, np.zeros(len(time)))


def _cuts(axis: Axis, stated: Sequence[float], events: int) -> Numbers:
    """Stated times come first. Round times fill up, as finely as the events allow."""
    kept = [time for time in stated if time > 0]
    kept = kept[:: -(-len(kept) // MAX_INTERVALS) or 1]
    room = MAX_INTERVALS - len(kept)
    for per_tick in (5, 2):
        if len(axis.times(per_tick)) <= min(room, events // _EVENTS_PER_INTERVAL):
            return np.union1d(kept, axis.times(per_tick))
    return np.union1d(kept, axis.times()[:room])


async def _protected(
    mode: Mode, key: str, times: list[Numbers], size: int, sizes: list[Size], axis: Axis, stated: Sequence[float]
) -> LifeTable:
    if sizes[0].shown is None:
        raise mode.too_few()
    cuts = _cuts(axis, stated, sizes[0].shown)
    starts, cells = np.concatenate([[0], cuts]), len(cuts) + 1
    key = f"{key} {cuts.tolist()}"

    # For each ending and interval: how many, and how far through it they are, from -1/2 to 1/2. The last is open.
    own = np.zeros((2, len(times), cells))
    for at, some in enumerate(times):
        if sizes[at].shown is not None:
            is_censoring = at == len(times) - 1  # someone censored at a cut was at risk for the events at it
            interval = np.searchsorted(cuts, some, side="right" if is_censoring else "left")
            position = (some - starts[interval]) / np.append(np.diff(starts), np.inf)[interval] - 0.5
            own[:, at] = np.bincount(interval, minlength=cells), np.bincount(interval, position, cells)
    totals, (at_cuts, resolution) = await both(
        sum_reals(key, own),
        both(_events_at(mode, key, times[0], cuts), resolution_of(mode, key, times[0], sizes[0].shown, _UNITS)),
    )
    noised, positions = totals + COUNT_SD * mode.normal(key, own.size).reshape(own.shape)

    totals = np.array([it.shown or it.estimate for it in sizes], float)
    is_few = np.array([it.shown is None for it in sizes])
    noised += ((totals - noised.sum(axis=1)) / cells)[:, None]
    noised[is_few] = 0
    noised[is_few, -1] = totals[is_few]  # a few who left in some other way count as followed to the end
    # A mean position among few people is mostly noise, so it is drawn toward the middle.
    through = 0.5 + (positions * noised.clip(0) / (noised**2 + 12 * COUNT_SD**2)).clip(-0.5, 0.5)

    def table(cells: Numbers) -> LifeTable:
        leaving = cells.sum(axis=0)
        entering = np.cumsum(leaving[::-1])[::-1]
        events, competing = cells[0, :-1], cells[1:-1, :-1].sum(axis=0)
        at_risk = np.maximum((entering - cells[-1] * (1 - through[-1]))[:-1], events + competing + 0.5).clip(1)
        followed = np.minimum.accumulate(np.rint(entering[1:] + at_cuts).clip(max=size))
        event_time = starts[:-1] + through[0, :-1] * np.diff(starts)
        return LifeTable(mode, size, cuts, cuts, followed, at_risk, events, competing, event_time, np.diff(starts))

    perturbed = [table(noised)]
    for at in np.flatnonzero(~is_few).tolist():
        # Each cell's noise is spread over the others by the adjustment. The last move is the noise of their total.
        for move in np.vstack([np.eye(cells) - 1 / cells, np.full(cells, 1 / cells)]):
            moved = noised.copy()
            moved[at] += COUNT_SD * move
            perturbed.append(table(moved))
    return replace(
        table(np.array([_never_negative(row) for row in noised])), resolution=resolution, perturbed=perturbed
    )


async def _events_at(mode: Mode, key: str, times: Numbers, cuts: Numbers) -> Numbers:
    """Those whose event falls on a cut are at risk at it. Where they are few, they are lost in the noise."""
    own = times.searchsorted(cuts, "right") - times.searchsorted(cuts)
    noised = await sum_counts(key, own) + COUNT_SD * mode.normal(f"at cuts {key}", len(cuts))
    return np.where(noised >= mode.min_cell, noised, 0)


def _never_negative(cells: Numbers) -> Numbers:
    """With the same total. Clipping each cell at zero would invent people wherever there are none."""
    so_far = np.cumsum(cells).clip(0, max(cells.sum(), 0))
    rising = (np.maximum.accumulate(so_far) + np.minimum.accumulate(so_far[::-1])[::-1]) / 2
    return np.asarray(np.diff(rising, prepend=0))
