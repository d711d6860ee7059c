"""Sums over the people at risk at each event time, within one site."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from biobank_agent.cohorts.evaluation import Mask, Numbers

Indexes = NDArray[np.intp]


@dataclass(frozen=True)
class RiskSets:
    """Event times are numbered in order, stratum after stratum. A person is at risk at times [first, last)."""

    times: Numbers
    last: Indexes
    first: Indexes | None
    events: Indexes
    """Who had an event, in the order of their times."""

    @classmethod
    def of(cls, time: Numbers, event: Mask, entry: Numbers | None = None, stratum: Indexes | None = None) -> Self:
        distinct = np.unique(time[event])
        last = np.searchsorted(distinct, time, side="right")
        first = np.zeros_like(last) if entry is None else np.searchsorted(distinct, entry, side="right")
        if stratum is not None and len(distinct):
            start = stratum * len(distinct)
            keys = np.unique((start + last - 1)[event])
            first, last = np.searchsorted(keys, start + first), np.searchsorted(keys, start + last)
            distinct = distinct[keys % len(distinct)]
        events = np.flatnonzero(event)
        events = events[np.argsort(last[events], kind="stable")]
        return cls(distinct, last, first if first.any() else None, events)

    @cached_property
    def event_time(self) -> Indexes:
        return self.last[self.events] - 1

    @cached_property
    def ties(self) -> Numbers:
        """The number of events at each event time."""
        return self.at_events(np.ones(len(self.events)))

    @cached_property
    def gone(self) -> Numbers:
        """For each event, the share of those tied with it that came before it."""
        earlier = (np.cumsum(self.ties) - self.ties)[self.event_time]
        return np.asarray((np.arange(len(self.events)) - earlier) / self.ties[self.event_time])

    def at_risk(self, values: Numbers) -> Numbers:
        """At each event time, the sum of `values` over those at risk."""
        leaving = self._by_last_time(values)
        if self.first is not None:
            leaving -= np.bincount(self.first, values, len(self.times) + 1)
        return np.cumsum(leaving[:0:-1], dtype=float)[::-1]

    def at_events(self, values: Numbers) -> Numbers:
        """At each event time, the sum of `values`, which has one entry per event."""
        return self._by_event_time(values)

    def while_at_risk(self, per_time: Numbers) -> Numbers:
        """For each person, the sum of `per_time` over the event times at which they were at risk."""
        upto = np.concatenate([[0], np.cumsum(per_time)])
        return upto[self.last] if self.first is None else upto[self.last] - upto[self.first]

    @cached_property
    def _by_last_time(self) -> Callable[[Numbers], Numbers]:
        return _summing_by(self.last, len(self.times) + 1)

    @cached_property
    def _by_event_time(self) -> Callable[[Numbers], Numbers]:
        return _summing_by(self.event_time, len(self.times))


def _summing_by(keys: Indexes, size: int) -> Callable[[Numbers], Numbers]:
    """Summing runs of sorted keys is several times as fast as scattering."""
    steps = np.diff(keys, prepend=-1)
    starts = np.flatnonzero(steps)
    if (steps < 0).any() or 4 * len(starts) >= len(keys):
        return lambda values: np.bincount(keys, values, size).astype(float, copy=False)
    present = keys[starts]

    def summed(values: Numbers) -> Numbers:
        sums = np.zeros(size)
        sums[present] = np.add.reduceat(values, starts)
        return sums

    return summed
