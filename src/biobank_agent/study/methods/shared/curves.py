"""Estimates from a life table. R: survfit, with its default band."""

from dataclasses import dataclass

import numpy as np

from biobank_agent.cohorts.evaluation import Numbers
from biobank_agent.study.disclosure.life_tables import LifeTable
from biobank_agent.study.methods.shared.distributions import Z
from biobank_agent.study.model.tables import Row

_SAME = 1.5e-8
"""R's tolerance for a curve that lies exactly on one half."""


@dataclass(frozen=True)
class Curve:
    """An estimate and its 95% band, for each row of a life table."""

    table: LifeTable
    value: Numbers
    lower: Numbers
    upper: Numbers

    def at(self, time: float, name: str) -> Row:
        (row,) = self.table.rows_at([time])
        estimate = {name: self.value[row], "lower": self.lower[row], "upper": self.upper[row]}
        return {"time": time, **estimate, "at_risk": int(self.table.followed[row])}

    def median(self) -> Row:
        lines = {"median": self.value, "lower": self.lower, "upper": self.upper}
        return {name: self._time_at_one_half(line) for name, line in lines.items()}

    def _time_at_one_half(self, line: Numbers) -> float | None:
        table = self.table
        reached = np.flatnonzero(line < 0.5 + _SAME)
        if not len(reached) or not table.may_show()[reached[0]]:
            return None
        row = reached[0]
        if table.width[row]:
            before = line[row - 1] if row else 1
            time = float(table.time[row] - table.width[row] * (0.5 - line[row]) / (before - line[row]))
            unit = table.resolution  # a curve of rounded times falls only at those times
            return round(float(np.ceil(time / unit - _SAME)) * unit, 9) if unit else time
        lower_still = np.flatnonzero(line < line[row])
        if line[row] > 0.5 - _SAME and len(lower_still):
            return float(table.time[row] + table.time[lower_still[0]]) / 2
        return float(table.time[row])


def survival(table: LifeTable) -> Curve:
    value = _survival(table)
    variance = value**2 * np.cumsum(_greenwood(table)) + table.noise_variance(_survival)
    return _with_band(table, value, variance)


def incidence(table: LifeTable) -> Curve:
    """Aalen and Johansen's cumulative incidence of the event, when another can prevent it."""
    risk, weight = _incidence(table), _greenwood(table)
    alive = _before(_survival(table))
    cross = alive * _ratio(table.events, table.at_risk**2)
    own = cross * alive * (1 - _ratio(table.events, table.at_risk))
    variance = (
        risk**2 * np.cumsum(weight)
        - 2 * risk * np.cumsum(risk * weight + cross)
        + np.cumsum(risk**2 * weight + 2 * risk * cross + own)
    )
    return _with_band(table, risk, variance.clip(0) + table.noise_variance(_incidence))


def restricted_mean(table: LifeTable, horizon: float) -> tuple[float, float, float]:
    """The area under the curve up to the horizon, its standard error, and the share of its variance that is noise."""

    def time_lost(table: LifeTable) -> Numbers:
        value = _survival(table)
        return np.asarray((_before(value) - value) * (horizon - table.event_time).clip(0))

    lost, value = time_lost(table), _survival(table)
    lost_later = lost.sum() - np.cumsum(lost)
    area_after = value * (horizon - table.event_time).clip(0) - lost_later
    # Where within an interval its events fall is uncertain too.
    within = _ratio(((_before(value) - value) * table.width) ** 2 / 12, table.events.clip(1))
    noise = float(np.sum(table.noise_variance(lambda table: time_lost(table).sum(keepdims=True))))
    variance = (area_after**2 * _greenwood(table) + within).sum() + noise
    return horizon - lost.sum(), np.sqrt(variance), noise / variance


def _with_band(table: LifeTable, value: Numbers, variance: Numbers) -> Curve:
    """On the log scale."""
    margin = np.exp(np.minimum(Z * _ratio(np.sqrt(variance), value), 50))
    return Curve(table, value, value / margin, np.minimum(value * margin, 1))


def _survival(table: LifeTable) -> Numbers:
    return np.cumprod(1 - _ratio(table.events + table.competing, table.at_risk), dtype=np.float64)


def _incidence(table: LifeTable) -> Numbers:
    return np.cumsum(_before(_survival(table)) * _ratio(table.events, table.at_risk))


def _greenwood(table: LifeTable) -> Numbers:
    exits = table.events + table.competing
    return _ratio(exits, table.at_risk * (table.at_risk - exits))


def _before(value: Numbers) -> Numbers:
    return np.concatenate([[1], value[:-1]])


def _ratio(top: Numbers, bottom: Numbers) -> Numbers:
    return np.divide(top, bottom, out=np.zeros(len(top)), where=bottom > 1e-9)
