"""Whether a gain stands clear of noise: a sequential t test on scores paired by seed."""

from collections.abc import Sequence
from math import inf, sqrt
from statistics import fmean, stdev
from typing import Literal

from biobank_agent.core.documents import Model

# Seeds so far: the one-sided p at or below which to keep, and that above which to give up.
# Set so that under 5% of candidates with no gain are kept, and over 80% of those that gain two standard deviations.
LOOKS = {1: (-inf, 0.5), 2: (-inf, 0.45), 4: (0.012, 0.3), 6: (0.015, 0.18), 8: (0.025, 0.025)}
_ROUNDING = 1e-9
"""Sites' updates are summed in the order they arrive, so even identical runs can differ by this much."""


class Interval(Model):
    mean: float
    low: float
    high: float
    covers_rows: bool = False
    """Whether it allows for the sampling of the evaluation's rows, and not only for the seeds."""

    def __str__(self) -> str:
        over = "rows and seeds" if self.covers_rows else "seeds"
        return f"{self.mean:+.4g} (95% interval over {over} {self.low:+.4g} to {self.high:+.4g})"


def decide(gains: Sequence[float], is_leader: bool = False) -> Literal["keep", "discard"] | None:
    """None asks for the seeds of the next look. A leader was picked from several for its first gain."""
    keep_at, give_up_above = LOOKS[len(gains)]
    if is_leader:  # so that under 5% of leaders with no gain are kept too
        keep_at /= 2
    if fmean(gains) <= _ROUNDING:
        return "discard"
    p = p_value(gains) if len(gains) > 1 else 0
    if p <= keep_at:
        return "keep"
    return "discard" if p > give_up_above or len(gains) == max(LOOKS) else None


def p_value(gains: Sequence[float]) -> float:
    from scipy.special import stdtr  # slow to load, and most commands never need it

    return float(stdtr(len(gains) - 1, -fmean(gains) / max(_error(gains), _ROUNDING)))


def interval(gains: Sequence[float], resampled: Sequence[float] = ()) -> Interval:
    """`resampled` is the mean gain over the seeds, on each resample of the evaluation's rows."""
    from scipy.special import stdtrit

    mean, variance, freedom = fmean(gains), _error(gains) ** 2, float(len(gains) - 1)
    if resampled and (rows := stdev(resampled) ** 2):
        # The two variances add, with Satterthwaite's degrees of freedom.
        freedom = (variance + rows) ** 2 / (variance**2 / freedom + rows**2 / (len(resampled) - 1))
        variance += rows
    reach = float(stdtrit(freedom, 0.975)) * sqrt(variance)
    return Interval(mean=mean, low=mean - reach, high=mean + reach, covers_rows=bool(resampled))


def _error(gains: Sequence[float]) -> float:
    return stdev(gains) / sqrt(len(gains))
