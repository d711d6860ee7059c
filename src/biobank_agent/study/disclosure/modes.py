"""The two modes of a study. *Exact* results equal R's, and *protected* ones carry keyed noise.

A *key* names a quantity by its definition. Under protection, a key includes secrets of all the
sites and a digest of the columns read. So the same question on the same data draws the same noise,
which cannot be averaged away, and any change to either draws noise that is unrelated.
"""

import math
from dataclasses import dataclass
from hashlib import shake_256

import numpy as np

from biobank_agent.cohorts.evaluation import Numbers
from biobank_agent.study.model.results import Withheld
from biobank_agent.study.pooling.tasks import Integers

COUNT_SD = 1.5
THRESHOLD_SPREAD = 3
PROTECTED_REASON = "too few people stand behind it, or the data do not support it"
"""The one wording of every refusal that depends on the rows: a choice of wordings could tell on one person."""
MODE_WORDS = {
    "exact": "Results are exact: each number is what R would give on the pooled rows, or is withheld. "
    "They are for someone who may see those rows.",
    "protected": "Results are protected: counts are off by a person or two, extreme values are pulled in, and "
    "estimates carry a little noise, which hides any one person's part in them. "
    "Intervals and p values allow for this.",
}


@dataclass(frozen=True)
class Mode:
    min_cell: int
    secret: bytes | None = None
    """None for exact results."""

    @property
    def protected(self) -> bool:
        return self.secret is not None

    @property
    def count_variance(self) -> float:
        """Of a count's noise. Rounding to whole people adds a twelfth."""
        return COUNT_SD**2 + 1 / 12 if self.protected else 0

    def reason(self, exact_reason: str) -> str:
        return PROTECTED_REASON if self.protected else exact_reason

    def withheld(self, exact_reason: str) -> Withheld:
        return Withheld(self.reason(exact_reason))

    def too_few(self) -> Withheld:
        return self.withheld(f"it has fewer than {self.min_cell} people")

    def threshold(self, key: str) -> int:
        """A count below this is small."""
        return int(self.thresholds(key, 1)[0])

    def thresholds(self, key: str, size: int) -> Integers:
        if not self.protected:
            return np.full(size, self.min_cell)
        draws = self._uniform(f"threshold {key}", size) * (THRESHOLD_SPREAD + 1)
        return self.min_cell + draws.astype(np.int64)

    def count_noise(self, key: str) -> int:
        return round(COUNT_SD * float(self.normal(f"count {key}", 1)[0]))

    def normal(self, key: str, size: int) -> Numbers:
        """Standard normal draws, by Box and Muller's method."""
        radius, angle = self._uniform(f"normal {key}", 2 * size).reshape(-1, 2).T
        return np.asarray(np.sqrt(-2 * np.log(radius)) * np.cos(2 * math.pi * angle))

    def _uniform(self, key: str, size: int) -> Numbers:
        assert self.secret is not None
        words = np.frombuffer(shake_256(self.secret + key.encode()).digest(8 * size), "<u8")
        return np.asarray(((words >> np.uint64(12)) + 0.5) / 2**52)
