"""Fitting a model, and what may be given of it.

A person's *leverage* is their share of the information, and their *influence* is how far they move
the estimates, in standard errors. Protection treats influence as it does the contributions to a
sum: the largest are pulled in, by giving those people less weight, and the estimates get noise of
that size. The information and the dispersion are protected in the same way, since exact standard
errors would give back the cells of a table.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from biobank_agent.cohorts.evaluation import Mask, Numbers
from biobank_agent.study.disclosure.counts import Counts
from biobank_agent.study.disclosure.groups import Group, key_of
from biobank_agent.study.disclosure.modes import Mode
from biobank_agent.study.disclosure.newton import MAX_ITERATIONS, Likelihood, Newton, inverse, roots
from biobank_agent.study.disclosure.sums import bound_of
from biobank_agent.study.pooling.tasks import both, sum_reals

MAX_LEVERAGE = 0.5 + 1e-6
_LEFT_OUT = 1e-20
"""The weight of someone who is left out. With none at all, a risk set could be empty."""
_ROUGHLY_SETTLED = 1e-5
_WEIGHTS_SETTLED = 0.1
"""Reweighting stops when a step is this small beside the noise."""
_ONE_PERSON = 1.25
"""The effective number of people behind a term when one of them holds nine tenths of it."""
_BLOCK = 16_384


@dataclass(frozen=True)
class Model:
    """A model on this site's people."""

    key: str
    """Of its kind, outcome and weights."""
    terms: Sequence[str]
    """Each term's key. An intercept comes first."""
    columns: Numbers
    """Terms by people."""
    likelihood: Callable[[Numbers, Numbers | None], Likelihood]
    """From the columns, once centred, and each person's weight."""
    intercept: Callable[[float], float] | None = None
    """If it has one: from the mean outcome to its first guess."""
    outcome: Numbers | None = None
    exposure: Numbers | None = None
    squared_residuals: Callable[[Likelihood, Numbers], Numbers] | None = None
    """If it has a dispersion."""
    is_linear: bool = False
    weights: Numbers | None = None
    """Such a model gets sandwich errors."""
    reach: float = 1
    """How many times their own score a person can move the estimates, as when pairs of people are compared."""


@dataclass(frozen=True)
class Fit:
    estimates: Numbers
    """NaN is withheld."""
    reasons: list[str | None]
    covariance: Numbers
    """Protection's noise included."""
    noise_share: float
    """Of each variance."""
    testable: Mask
    """The terms that may enter a joint test."""
    aliased: Mask
    residual_df: int
    dispersion: float | None
    log_likelihoods: tuple[float, float] | None
    """At the start and at the fit. Only exact results have them."""
    coefficients: Numbers
    """Withheld ones included: for further sums over this site's people, and never for a result."""
    likelihood: Likelihood
    centred_coefficients: Numbers
    """Those that `likelihood` takes."""

    @property
    def errors(self) -> Numbers:
        return np.where(np.isnan(self.estimates), np.nan, np.sqrt(np.diag(self.covariance)))

    def wald(self, terms: Sequence[int]) -> tuple[float, int] | None:
        """The joint test's statistic and degrees of freedom."""
        tested = [term for term in terms if not self.aliased[term]]
        if not tested or not self.testable[tested].all():
            return None
        estimates = self.coefficients[tested]
        return float(estimates @ inverse(self.covariance[np.ix_(tested, tested)]) @ estimates), len(tested)


def cross_product(columns: Numbers, weights: Numbers) -> Numbers:
    """Block by block, so that the weighted copy stays in the processor's cache."""
    total = np.zeros((len(columns),) * 2)
    for start in range(0, len(weights), _BLOCK):
        block = columns[:, start : start + _BLOCK]
        total += (block * weights[start : start + _BLOCK]) @ block.T
    return total


async def fit(counts: Counts, group: Group, model: Model, unsupported: Mask, start: Numbers | None = None) -> Fit:
    """`unsupported` terms rest on a small cell. They stay in the model, so that the others are as asked."""
    shown, _ = await counts.required(group)
    key = key_of(model.key, counts.people.definition(group), *sorted(model.terms))
    fitting = (_Protected if counts.mode.protected else _Exact)(counts.mode, key, model, unsupported, shown)
    return await fitting.run(start)


class _Fitting:
    def __init__(self, mode: Mode, key: str, model: Model, unsupported: Mask, size: int) -> None:
        self.mode = mode
        self.key = key
        self.model = model
        self.unsupported = unsupported
        self.size = size
        self.uncentre = np.eye(len(model.terms))
        """From the coefficients of the centred columns to those of the model's own."""

    async def run(self, start: Numbers | None) -> Fit:
        raise NotImplementedError

    async def means(self, kept: Numbers | None = None) -> tuple[Numbers, float, int]:
        """The mean of each column and of the outcome, and the number of people."""
        model = self.model
        weights = np.ones(model.columns.shape[1]) if kept is None else kept
        outcome = 0 if model.outcome is None else float(weights @ model.outcome)
        exposure = float(weights.sum() if model.exposure is None else weights @ model.exposure)
        *sums, outcome, exposure, n = await sum_reals(
            self.key, [*(model.columns @ weights), outcome, exposure, weights.sum()]
        )
        centre = np.array(sums) / n
        if model.intercept:
            centre[0] = 0
        return centre, outcome / exposure, round(n)

    def newton(self, likelihood: Likelihood, centre: Numbers, mean: float, start: Numbers | None) -> Newton:
        first = np.zeros(len(centre))
        if self.model.intercept:
            self.uncentre[0] -= centre
            first[0] = np.nan_to_num(self.model.intercept(mean))
        if start is not None:
            first[:] = np.linalg.solve(self.uncentre, start)
        return Newton(self.mode, self.key, likelihood, first, self.unsupported & self.mode.protected)

    async def people_behind(self, newton: Newton, weights: Numbers | None) -> Numbers:
        """For each term, the effective number of people who make up its variance."""
        variances = newton.likelihood.variances(newton.coefficients)
        if weights is not None:
            variances = variances * weights
        spread = np.sqrt(np.diag(self.uncentre @ newton.covariance @ self.uncentre.T))
        to_terms = np.nan_to_num(self.uncentre @ newton.covariance / spread[:, None])
        own = np.zeros((2, len(spread)))
        for start in range(0, len(variances), _BLOCK):
            shares = to_terms @ newton.likelihood.columns[:, start : start + _BLOCK]
            shares *= shares * variances[start : start + _BLOCK]
            own += shares.sum(axis=1), np.vecdot(shares, shares)
        total, squares = await sum_reals(self.key, own)
        return np.asarray(total**2 / squares)


class _Exact(_Fitting):
    async def run(self, start: Numbers | None) -> Fit:
        model = self.model
        centre, mean, _ = await self.means()
        likelihood = model.likelihood(model.columns - centre[:, None], model.weights)
        newton = self.newton(likelihood, centre, mean, start)
        await newton.climb(model.is_linear)
        residual_df = self.size - int(newton.kept.sum())
        if residual_df < 1:
            raise self.mode.withheld(f"{self.size} people are too few for {len(model.terms)} terms")

        people_behind, (covariance, dispersion) = await both(
            self.people_behind(newton, model.weights), self._errors(newton, residual_df)
        )
        finite = newton.finite(self.uncentre)
        reasons = np.select(
            [self.unsupported, ~newton.kept, ~finite, people_behind < _ONE_PERSON],
            [
                f"fewer than {self.mode.min_cell} people have it, or differ in it",
                "it is constant, or collinear with the terms before it, so it was left out",
                "it tells the outcomes apart perfectly (separation), so its estimate would be infinite",
                "one person determines it",
            ],
            "",
        )
        coefficients = self.uncentre @ newton.coefficients
        return Fit(
            estimates=np.where(reasons == "", coefficients, np.nan),
            reasons=[reason or None for reason in reasons.tolist()],
            covariance=self.uncentre @ covariance @ self.uncentre.T,
            noise_share=0,
            testable=finite,
            aliased=~newton.kept,
            residual_df=residual_df,
            dispersion=dispersion,
            log_likelihoods=(newton.first_log_likelihood, newton.log_likelihood),
            coefficients=coefficients,
            likelihood=likelihood,
            centred_coefficients=newton.coefficients,
        )

    async def _errors(self, newton: Newton, residual_df: int) -> tuple[Numbers, float | None]:
        model = self.model
        if model.weights is not None:
            own = cross_product(newton.likelihood.scores(newton.coefficients), model.weights**2)
            return newton.covariance @ await sum_reals(self.key, own) @ newton.covariance, None
        if model.squared_residuals is None:
            return newton.covariance, None
        own_squares = model.squared_residuals(newton.likelihood, newton.coefficients).sum()
        dispersion = float(await sum_reals(self.key, own_squares)) / residual_df
        return newton.covariance * (dispersion if model.is_linear else 1), dispersion


class _Protected(_Fitting):
    async def run(self, start: Numbers | None) -> Fit:
        model = self.model
        if self.size < self.mode.min_cell * np.count_nonzero(~self.unsupported):
            raise self.mode.too_few()
        self.kept, centre, mean, self.people = await self._without_high_leverage()
        centre[self.unsupported] = 0  # or the centred intercept would depend on their coefficients
        self.columns = np.where(self.kept > 0, model.columns - centre[:, None], 0)
        self.own_weights = np.maximum(self.kept, _LEFT_OUT) * (1 if model.weights is None else model.weights)
        newton = self.newton(model.likelihood(self.columns, self.own_weights), centre, mean, start)
        await newton.climb(model.is_linear, _ROUGHLY_SETTLED)
        weights, bound = await self._reweigh(newton)

        # Each term's draw has its own key, so the order of the covariates changes nothing.
        noised = self._to_noise(newton)
        _, whitening, _ = roots(newton.covariance[np.ix_(noised, noised)])
        draws = np.array([self.mode.normal(f"{self.key} {term}", 1)[0] for term in np.array(model.terms)[noised]])
        noise = model.reach * bound
        at = newton.coefficients + noise * newton.covariance[:, noised] @ whitening.T @ draws

        # Two terms that differ in a few people are both withheld, and so must be two that differ in none.
        finite = newton.finite(self.uncentre) & newton.estimable(self.uncentre)
        people_behind, (unit_covariance, covariance, dispersion) = await both(
            self.people_behind(newton, weights), self._errors(newton, at, weights, bound)
        )
        given = noised & finite & (people_behind >= self.mode.threshold(self.key))
        added = noise**2 * unit_covariance
        shares = np.diag(added)[noised] / np.diag(covariance + added)[noised]
        return Fit(
            estimates=np.where(given, self.uncentre @ at, np.nan),
            reasons=[None if is_given else self.mode.reason("") for is_given in given],
            covariance=self.uncentre @ (covariance + added) @ self.uncentre.T,
            noise_share=float(shares.max()),
            testable=given,
            aliased=np.zeros(len(given), bool),
            residual_df=max(self.size - len(given), 1),
            dispersion=dispersion,
            log_likelihoods=None,
            coefficients=self.uncentre @ at,
            likelihood=newton.likelihood,
            centred_coefficients=at,
        )

    def _to_noise(self, newton: Newton) -> Mask:
        terms = newton.kept & ~self.unsupported & newton.finite(np.eye(len(newton.kept)))
        if not terms.any():
            raise self.mode.too_few()
        return terms

    async def _without_high_leverage(self) -> tuple[Numbers, Numbers, float, int]:
        """Judged on the covariates alone, before any fit, so that a lone person's outcome steers nothing."""
        kept = np.ones(self.model.columns.shape[1])
        centre, mean, n = await self.means(kept)
        for _ in range(MAX_ITERATIONS):
            covariates = (self.model.columns - centre[:, None])[bool(self.model.intercept) :]
            if not len(covariates):
                return kept, centre, mean, n
            _, whitening, _ = roots(await sum_reals(self.key, cross_product(covariates, kept)))
            kept = kept * (1 / max(n, 1) + _squared_lengths(whitening, covariates) <= MAX_LEVERAGE)
            before = n
            centre, mean, n = await self.means(kept)
            if n == before >= self.mode.min_cell:
                return kept, centre, mean, n
            if n < self.mode.min_cell:
                break
        raise self.mode.too_few()

    async def _reweigh(self, newton: Newton) -> tuple[Numbers, float]:
        """Each person's weight once the fit has settled, and the bound on their influence."""
        weights, bound = self.own_weights, np.inf
        for _ in range(MAX_ITERATIONS):
            noised = self._to_noise(newton)
            _, whitening, _ = roots(newton.covariance[np.ix_(noised, noised)])
            scores = newton.likelihood.scores(newton.coefficients)
            influence = self.own_weights * np.sqrt(_squared_lengths(whitening @ newton.covariance[noised], scores))
            # Leaving a person out moves the fit by more than their score, the more so the higher their leverage.
            influence /= 1 - self._leverage(newton, newton.coefficients, weights).clip(max=MAX_LEVERAGE)
            bound = min(bound, await bound_of(self.mode, self.key, influence))  # never rising, it cannot cycle
            if not 0 < bound < np.inf:
                break
            weights = self.own_weights * np.fmin(1, bound / influence)
            newton.likelihood = self.model.likelihood(self.columns, weights)
            step = await newton.step_once()
            if np.linalg.norm(whitening @ step[noised]) < _WEIGHTS_SETTLED * bound:
                return weights, bound
        raise self.mode.too_few()

    def _leverage(self, newton: Newton, at: Numbers, weights: Numbers) -> Numbers:
        """In the terms that may be given."""
        noised = self._to_noise(newton)
        _, whitening, _ = roots(newton.covariance[np.ix_(noised, noised)])
        lengths = _squared_lengths(whitening @ newton.covariance[noised], self.columns)
        return np.asarray(weights * newton.likelihood.variances(at) * lengths)

    async def _errors(
        self, newton: Newton, at: Numbers, weights: Numbers, bound: float
    ) -> tuple[Numbers, Numbers, float | None]:
        """The inverse information, the estimates' covariance without noise, and the dispersion.

        All are worked out at the noised estimates. At the true ones they would tell what the noise hides.
        """
        leverage = self._leverage(newton, at, weights)
        limit, dispersion = await both(
            bound_of(self.mode, f"leverage {self.key}", leverage), self._dispersion(newton, at)
        )
        pulled_in = self.model.likelihood(self.columns, weights * np.fmin(1, limit / leverage))
        value, _, information = await newton.evaluate(pulled_in, at)
        if not np.isfinite(value):
            raise self.mode.too_few()
        unit = self._perturbed("information", newton.invert(information), limit)
        if self.model.weights is None:
            scale = dispersion if dispersion and self.model.is_linear else 1
            return unit, unit * scale, dispersion

        middle = await sum_reals(self.key, cross_product(newton.likelihood.scores(at), weights**2))
        share = bound**2 * np.count_nonzero(newton.kept) / np.trace(newton.covariance @ middle)
        sandwich = newton.covariance @ middle @ newton.covariance
        return unit, self._perturbed("sandwich", sandwich, max(share, limit)), None

    async def _dispersion(self, newton: Newton, at: Numbers) -> float | None:
        if self.model.squared_residuals is None or self.model.weights is not None:
            return None
        squares = self.model.squared_residuals(newton.likelihood, at) * self.kept
        key = f"dispersion {self.key}"
        limit = 2 * await bound_of(self.mode, key, squares)
        total = await sum_reals(key, np.minimum(squares, limit).sum()) + limit * self.mode.normal(key, 1)[0]
        return float(max(total / max(self.people - np.count_nonzero(newton.kept), 1), limit / self.size))

    def _perturbed(self, name: str, covariance: Numbers, size: float) -> Numbers:
        """With relative noise of this size in every direction, and still a covariance."""
        order = np.argsort(np.argsort(self.model.terms))
        draws = self.mode.normal(f"{name} {self.key}", len(order) ** 2).reshape(len(order), -1)[np.ix_(order, order)]
        values, vectors = np.linalg.eigh(size * (draws + draws.T) / 2)
        root, _, _ = roots(covariance)
        turned = root @ vectors
        return np.asarray(turned * np.exp(values) @ turned.T)


def _squared_lengths(matrix: Numbers, columns: Numbers) -> Numbers:
    """Of the matrix times each person's column."""
    lengths = np.empty(columns.shape[1])
    for start in range(0, len(lengths), _BLOCK):
        block = matrix @ columns[:, start : start + _BLOCK]
        lengths[start : start + _BLOCK] = np.einsum("ij,ij->j", block, block)
    return lengths
