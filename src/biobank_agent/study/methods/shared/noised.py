"""What the differentially private methods have in common."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import AfterValidator, Field

from biobank_agent.study.disclosure.laplace import Noise, Noisy
from biobank_agent.study.methods.base import Method
from biobank_agent.study.model.tables import FEW, N, Row, count, estimate

NOISED_COUNT = [N, count("n_lower", "n at least"), estimate("n_upper", "n at most")]
Epsilon = Annotated[float, Field(ge=0.001, le=10, description="The privacy budget spent, over all its cohorts.")]


def _ordered(bounds: tuple[float, float]) -> tuple[float, float]:
    if not -1e15 <= bounds[0] < bounds[1] <= 1e15:
        raise ValueError("bounds are [lowest, highest], within ±1e15")
    return bounds


Bounds = Annotated[tuple[float, float], AfterValidator(_ordered)]


class Noised(Method):
    epsilon: Epsilon = 1

    def spends(self, trusted_sources: Sequence[str]) -> float:
        return self.epsilon

    def noise(self, *bounds: tuple[float, float], edges: Sequence[float] | None = None) -> Noise:
        # One person may be in every cohort, so the cohorts share the budget.
        return Noise(self.epsilon / len(self.cohorts), bounds, None if edges is None else tuple(edges))

    def noise_words(self) -> str:
        return f"Each site added Laplace noise (ε = {self.epsilon:g}); the 95% intervals cover that noise."


def count_row(noised: float, margin: float, min_cell: int) -> Row:
    """A noised count is safe at any size, but a small one would read as a count of people, so it is left blank."""
    n, lower, upper = (int(value) for value in (noised, noised - margin, noised + margin))
    return {
        "n": n if n >= min_cell else FEW,
        "n_lower": lower if lower >= min_cell else FEW,
        "n_upper": max(upper, min_cell),
    }


def bounded_mean(noisy: Noisy, at: int, bounds: tuple[float, float], min_cell: int) -> Row:
    """The interval covers the noise in both the count and the sum."""
    n, total = noisy.counts[0], noisy.sums[at]
    if n < min_cell or n <= noisy.count_margin:
        return dict.fromkeys(["mean", "lower", "upper"])
    sides = np.array([-1, 1])
    corners = np.divide.outer(total + sides * noisy.sum_margins[at], n + sides * noisy.count_margin)
    mean, lower, upper = np.clip(np.mean(bounds) + np.array([total / n, corners.min(), corners.max()]), *bounds)
    return {"mean": mean, "lower": lower, "upper": upper}
