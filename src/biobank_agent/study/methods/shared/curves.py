"""Survival estimated from binned counts of events and censorings.

Each count is spread evenly over its bin. Over a stretch in which d have the event and c are censored out of n, the
product-limit estimate is then ((n - d - c) / n) ** (d / (d + c)). People known to lie in one step of the automatic
grid are tied at its end, with events before censorings, as in R's survfit. Where all such ties are at whole
times, the other people are put at whole times too.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from biobank_agent.cohorts.evaluation import Numbers
from biobank_agent.study.methods.shared.binned import is_tied, occupied_span
from biobank_agent.study.methods.shared.distributions import Z
from biobank_agent.study.privacy.release_plan import Bins
from biobank_agent.study.results import Row

_SMOOTHING_NODES = 500


@dataclass(frozen=True)
class Curve:
    """Steps in time order. Each distinct time has three: the stretch up to it, its tied events, its tied censorings."""

    time: Numbers
    before: Numbers
    """People at risk as the step begins."""
    events: Numbers
    exits: Numbers
    """Events of any kind."""
    after: Numbers
    survival: Numbers

    @classmethod
    def of(
        cls,
        events: Bins,
        competing: Bins | None,
        censored: Bins | None,
        min_cell: int,
        horizon: float | None,
        times: Sequence[float] = (),
    ) -> Self:
        kinds = [events, competing, censored]
        known = [edge for bins in kinds if bins for edge in bins.grid.values[np.ravel(bins.cores)] if np.isfinite(edge)]
        spans = [_spans(bins, min_cell, horizon, max(known, default=0)) for bins in kinds]
        if _in_whole_units(np.concatenate(spans)):
            spans = [_at_whole_times(span) for span in spans]
        ends = np.concatenate([span[:, :2].ravel() for span in spans])
        smoothing = np.linspace(0, ends.max(), _SMOOTHING_NODES)
        nodes = np.unique(np.concatenate([ends, events.edges[1:-1].clip(0), times, [horizon or 0], smoothing]))
        first, other, lost = (
            _per_step(span, nodes, tied_step) for span, tied_step in zip(spans, (1, 1, 2), strict=True)
        )
        exits, leaving = first + other, first + other + lost
        before = np.cumsum(leaving[::-1])[::-1]
        after = np.append(before[1:], 0)
        factors = _ratio(after, before) ** _ratio(exits, leaving)
        return cls(np.repeat(nodes, 3), before, first, exits, after, np.cumprod(factors, dtype=float))

    @property
    def size(self) -> int:
        return round(float(self.before[0]))

    def step_at(self, times: Sequence[float] | Numbers) -> np.ndarray:
        """The step of the tied events at each time."""
        return np.searchsorted(self.time, times) + 1

    def rows_at(self, times: Sequence[float]) -> list[Row]:
        lower, upper = self.band()
        return [
            {
                "time": time,
                "survival": self.survival[at],
                "lower": lower[at],
                "upper": upper[at],
                "at_risk": round(self.before[at]),
            }
            for time, at in zip(times, self.step_at(times), strict=True)
        ]

    def band(self) -> tuple[Numbers, Numbers]:
        """Greenwood's 95% band on the log scale, survfit's default."""
        margin = np.exp(np.minimum(Z * np.sqrt(np.cumsum(self._greenwood)), 50))
        return self.survival / margin, np.minimum(self.survival * margin, 1)

    def restricted_mean(self, horizon: float) -> tuple[float, float]:
        """The area under the curve, and its standard error."""
        widths = np.diff(self.time, prepend=0) * (self.time <= horizon)
        areas = widths * (self.survival + self._survival_before) / 2
        still_to_come = areas.sum() - np.cumsum(areas)
        return areas.sum(), np.sqrt((still_to_come**2 * self._greenwood).sum())

    def incidence(self) -> tuple[Numbers, Numbers]:
        """Aalen-Johansen cumulative incidence of the first kind of event, and its standard error."""
        alive = self._survival_before
        risk = np.cumsum((alive - self.survival) * _ratio(self.events, self.exits))
        weight, cross = self._greenwood, alive * _ratio(self.events, self.before**2)
        variance = (
            risk**2 * np.cumsum(weight)
            - 2 * risk * np.cumsum(risk * weight + cross)
            + np.cumsum(risk**2 * weight + 2 * risk * cross + cross * alive * (1 - _ratio(self.events, self.before)))
        )
        return risk, np.sqrt(variance.clip(0))

    @property
    def _survival_before(self) -> Numbers:
        return np.concatenate([[1], self.survival[:-1]])

    @property
    def _greenwood(self) -> Numbers:
        return _ratio(self.exits, self.before * self.after)


def _spans(bins: Bins | None, min_cell: int, horizon: float | None, latest_known: float) -> Numbers:
    """Each bin's start, end and count."""
    spans: list[tuple[float, float, float]] = []
    for at, count in enumerate(bins.counts if bins else ()):
        assert bins
        start, end = occupied_span(bins, at, min_cell)
        start = max(start, 0)
        if np.isinf(end) and horizon is not None:
            end = horizon
        elif np.isinf(end):
            # The open last bin is taken to be as dense as the one before it.
            width = (start - max(bins.edges[at - 1], 0)) * count / bins.counts[at - 1] if at else 0
            end = min(start + width, bins.grid.values[bins.cores[at][1]]) if width else max(latest_known, start)
        spans.append((end if is_tied(bins, at, min_cell) else min(start, end), end, count))
    return np.array(spans, float).reshape(-1, 3)


def _in_whole_units(spans: Numbers) -> bool:
    """Whether times were recorded as whole years or months. Ties at a horizon, which is the last time, do not tell."""
    tied = spans[(spans[:, 0] == spans[:, 1]) & (spans[:, 1] > 0) & (spans[:, 1] < spans[:, 1].max()), 1]
    # From 100 up the grid's own steps are whole, so crowding there is no sign of ties.
    return len(tied) > 0 and bool((tied % 1 == 0).all()) and spans[:, 1].max() < 100


def _at_whole_times(spans: Numbers) -> Numbers:
    """Each count shared among the whole times in its bin."""
    shared: list[tuple[float, float, float]] = []
    for start, end, count in spans:
        times = np.arange(np.floor(start) + 1, np.floor(end) + 1)
        shared += [(time, time, count / len(times)) for time in times] or [(start, end, count)]
    return np.array(shared, float).reshape(-1, 3)


def _per_step(spans: Numbers, nodes: Numbers, tied_step: int) -> Numbers:
    steps = np.zeros((len(nodes), 3))
    tied = spans[:, 0] == spans[:, 1]
    np.add.at(steps[:, tied_step], np.searchsorted(nodes, spans[tied, 1]), spans[tied, 2])
    if len(spread := spans[~tied]):
        upto = np.cumsum(spread[:, 2])
        reached = np.interp(nodes, spread[:, :2].ravel(), np.column_stack([upto - spread[:, 2], upto]).ravel())
        steps[:, 0] = np.diff(reached, prepend=0)
    return steps.ravel()


def _ratio(top: Numbers, bottom: Numbers) -> Numbers:
    return np.divide(top, bottom, out=np.zeros(len(top)), where=bottom > 1e-9)
