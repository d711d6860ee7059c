"""Newton's method on pooled sums.

A term is *aliased* if it is constant or follows from those before it. As in R, it is left out and the
rest are fitted. A term is *infinite* if it tells the outcomes apart perfectly. The information about
it then drains away, the fit stops moving in that direction, and the other terms still converge.
"""

from typing import Protocol

import numpy as np

from biobank_agent.cohorts.evaluation import Mask, Numbers
from biobank_agent.study.disclosure.modes import Mode
from biobank_agent.study.pooling.tasks import sum_reals

MAX_ITERATIONS = 60
SETTLED = 1e-14
"""The relative gain in log-likelihood at which a fit stops. Standard errors are then good to about seven digits."""
_ALIASED = 1e-12
_DRAINED = 1e-9
_INFINITE = 1e4
"""How many times its first variance a term's has to become."""
_RIDGE = 0.01


class Likelihood(Protocol):
    """One site's share of a model. Its columns are terms by people."""

    columns: Numbers

    def sums(self, coefficients: Numbers) -> Numbers:
        """The weighted log-likelihood, score and information, as `pack` joins them."""

    def scores(self, coefficients: Numbers) -> Numbers:
        """Each person's score, before weighting."""

    def variances(self, coefficients: Numbers) -> Numbers:
        """Each person's factor in the information, before weighting."""


def pack(log_likelihood: float, score: Numbers, information: Numbers) -> Numbers:
    return np.concatenate([[log_likelihood], score, information.ravel()])


def roots(matrix: Numbers) -> tuple[Numbers, Numbers, int]:
    """For a covariance V: L with L L' = V, the W that undoes it, and the rank.

    These roots do not depend on the units or the order of the terms, nor on a library's choice of signs.
    """
    spread = np.sqrt(np.diag(matrix).clip(0))
    scale = np.divide(1, spread, out=np.zeros(len(spread)), where=spread > 0)
    values, vectors = np.linalg.eigh(np.nan_to_num(matrix * np.outer(scale, scale)))
    vectors, values = vectors[:, values > _ALIASED], values[values > _ALIASED]
    root = spread[:, None] * ((vectors * np.sqrt(values)) @ vectors.T)
    return root, ((vectors / np.sqrt(values)) @ vectors.T) * scale, len(values)


def inverse(matrix: Numbers) -> Numbers:
    _, whitening, _ = roots(matrix)
    return whitening.T @ whitening


class Newton:
    def __init__(self, mode: Mode, key: str, likelihood: Likelihood, start: Numbers, steadied: Mask) -> None:
        """The `steadied` terms get a slight ridge, so that they stay finite however few people have them."""
        self.likelihood = likelihood
        self.coefficients = start
        self.covariance = np.zeros((len(start),) * 2)
        self.kept = np.zeros(len(start), bool)
        """Those that are not aliased."""
        self.log_likelihood = self.first_log_likelihood = -np.inf
        self._mode = mode
        self._key = key
        self._start = start
        self._steadied = steadied
        self._ridge: Numbers | None = None
        self._whitening = self._directions = np.zeros((len(start), 0))
        self._information_left = np.zeros(0)
        self._first_information = self.covariance

    async def climb(self, quadratic: bool, enough: float = 0) -> None:
        """Stop when a step gains less than `enough`, or nothing."""
        step = np.zeros(len(self._start))
        for iteration in range(MAX_ITERATIONS):
            value, score, information = await self.evaluate(self.likelihood, self.coefficients)
            fell = value < self.log_likelihood - 1e-9 * (1 + abs(self.log_likelihood))
            if not np.isfinite(value) or (fell and not quadratic):
                step = step / 2
                self.coefficients = self.coefficients - step
                continue
            step = self._step(value, score, information)
            if iteration > 0 if quadratic else step @ score < max(enough, SETTLED * (1 + abs(value))):
                return
        raise self._mode.withheld(f"the fit did not converge in {MAX_ITERATIONS} steps; try fewer covariates")

    async def step_once(self) -> Numbers:
        value, score, information = await self.evaluate(self.likelihood, self.coefficients)
        if not np.isfinite(value):
            raise self._mode.withheld("the fit did not converge")
        return self._step(value, score, information)

    async def evaluate(self, likelihood: Likelihood, at: Numbers) -> tuple[float, Numbers, Numbers]:
        """The log-likelihood is NaN if any sum is out of range."""
        size = len(at)
        sums = await sum_reals(self._key, likelihood.sums(at))
        value, score, information = sums[0], sums[1 : size + 1], sums[size + 1 :].reshape(size, size)
        is_finite = np.isfinite(sums).all()
        if self._ridge is None:
            if not is_finite:
                raise self._mode.withheld("its values are too large to fit; use larger units")
            self._first_information = information
            self._ridge = _RIDGE * np.diag(information) * self._steadied
            self._set_yardstick(information + np.diag(self._ridge))
            self.first_log_likelihood = value
        pull = self._ridge * (at - self._start)
        value = value - pull @ (at - self._start) / 2 if is_finite else np.nan
        return value, score - pull, information + np.diag(self._ridge)

    def invert(self, information: Numbers) -> Numbers:
        """Leaving out aliased terms, and directions about which no information is left."""
        left, vectors = np.linalg.eigh(self._whitening.T @ information @ self._whitening)
        self._information_left, self._directions = left, self._whitening @ vectors
        live = self._directions[:, left > _DRAINED]
        return np.asarray(live / left[left > _DRAINED] @ live.T)

    def finite(self, combinations: Numbers) -> Mask:
        """Which of these linear combinations of the coefficients have a finite estimate."""
        loadings = (combinations @ self._directions) ** 2
        variance = loadings @ (1 / self._information_left.clip(_DRAINED / 1000))
        return np.asarray(variance < _INFINITE * loadings.sum(axis=1))

    def estimable(self, combinations: Numbers) -> Mask:
        """Which of them would be the same whichever of some collinear terms were left out."""
        root, whitening, _ = roots(self._first_information)
        spread = np.sqrt(np.diag(self._first_information).clip(0))
        scale = 1 / np.where(spread > 0, spread, 1)
        unexplained = (combinations - combinations @ (root @ whitening).T) * scale
        return np.asarray(np.linalg.norm(unexplained, axis=1) < 1e-4 * np.linalg.norm(combinations * scale, axis=1))

    def _step(self, value: float, score: Numbers, information: Numbers) -> Numbers:
        self.log_likelihood = value
        self.covariance = self.invert(information)
        step: Numbers = self.covariance @ score
        self.coefficients = self.coefficients + step
        return step

    def _set_yardstick(self, information: Numbers) -> None:
        """Directions with one unit of information each, made term by term as in Gram and Schmidt's method."""
        size = len(information)
        basis = np.zeros((size, 0))
        for term in range(size):
            direction = np.zeros(size)
            direction[term] = 1
            for _ in range(2):  # the second pass removes the first one's rounding error
                direction -= basis @ (basis.T @ (information @ direction))
            left = direction @ information @ direction
            if left > _ALIASED * information[term, term] > 0:
                self.kept[term] = True
                basis = np.column_stack([basis, direction / np.sqrt(left)])
        self._whitening = basis
