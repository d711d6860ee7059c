"""One site's share of a model's log-likelihood, score and information. Columns are terms by people."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from biobank_agent.cohorts.evaluation import Numbers
from biobank_agent.study.disclosure.models import Model, cross_product
from biobank_agent.study.disclosure.newton import Likelihood, pack
from biobank_agent.study.methods.shared.risk_sets import Indexes, RiskSets

Family = Literal["gaussian", "binomial", "poisson"]
_OUTLIERS = 5
_BLOCK = 8192
"""People at a time, so that all the steps on them stay in the processor's cache."""


def glm_model(
    key: str,
    family: Family,
    terms: list[str],
    columns: Numbers,
    outcome: Numbers,
    exposure: Numbers | None = None,
    weights: Numbers | None = None,
) -> Model:
    """The first column is the intercept's."""
    offset = None if exposure is None else np.log(exposure)

    def link(mean: float) -> float:
        if family == "gaussian":
            return mean
        return float(np.log(mean if family == "poisson" else mean / (1 - mean)))

    def squared_residuals(likelihood: Likelihood, coefficients: Numbers) -> Numbers:
        assert isinstance(likelihood, GlmLikelihood)
        _, mean, variance = likelihood.fitted(coefficients)
        return (outcome - mean) ** 2 / variance

    return Model(
        key=f"{family} {key}",
        terms=terms,
        columns=columns,
        likelihood=lambda centred, each: GlmLikelihood(family, centred, outcome, offset, each),
        intercept=link,
        outcome=outcome,
        exposure=exposure,
        squared_residuals=None if family == "binomial" else squared_residuals,
        is_linear=family == "gaussian",
        weights=weights,
    )


def cox_model(
    key: str,
    terms: list[str],
    columns: Numbers,
    sets: RiskSets,
    weights: Numbers | None = None,
    stratum: Indexes | None = None,
) -> Model:
    """Columns are centred in each stratum. The fit is the same, but a person's leverage is then their true one."""
    if stratum is None:
        columns = _about_the_middle(columns)
    else:
        columns = columns.copy()
        for people in np.split(np.argsort(stratum), np.cumsum(np.bincount(stratum))[:-1]):
            columns[:, people] = _about_the_middle(columns[:, people])
    return Model(
        f"cox {key}", terms, columns, lambda centred, each: CoxLikelihood(centred, sets, each), weights=weights
    )


def _about_the_middle(columns: Numbers) -> Numbers:
    """Less a mean that a few outliers cannot move."""
    size = columns.shape[1]
    if not size:
        return columns
    trimmed = min(_OUTLIERS, (size - 1) // 2)
    middles = [np.sort(column)[trimmed : size - trimmed].mean() for column in columns]
    return np.asarray(columns - np.array(middles)[:, None])


@dataclass
class GlmLikelihood:
    """With the canonical link. The Gaussian variance is taken as 1, so its log-likelihood is minus half the RSS."""

    family: Family
    columns: Numbers
    outcome: Numbers
    offset: Numbers | None
    weights: Numbers | None

    def sums(self, coefficients: Numbers) -> Numbers:
        size = len(coefficients)
        value, score, information = 0.0, np.zeros(size), np.zeros((size, size))
        for start in range(0, len(self.outcome), _BLOCK):
            some = slice(start, start + _BLOCK)
            terms, mean, variance = self.fitted(coefficients, some)
            residual = self.outcome[some] - mean
            if self.weights is not None:
                terms, residual, variance = (part * self.weights[some] for part in (terms, residual, variance))
            block = self.columns[:, some]
            value += terms.sum()
            score += block @ residual
            information += (block * variance) @ block.T
        return pack(value, score, information)

    def scores(self, coefficients: Numbers) -> Numbers:
        return self.columns * (self.outcome - self.fitted(coefficients)[1])

    def variances(self, coefficients: Numbers) -> Numbers:
        return self.fitted(coefficients)[2]

    def fitted(self, coefficients: Numbers, people: slice = slice(None)) -> tuple[Numbers, Numbers, Numbers]:
        """Each person's term of the log-likelihood, mean and variance."""
        outcome, linear = self.outcome[people], coefficients @ self.columns[:, people]
        if self.offset is not None:
            linear += self.offset[people]
        if self.family == "gaussian":
            return -((outcome - linear) ** 2) / 2, linear, np.ones(len(linear))
        if self.family == "poisson":
            mean = np.exp(linear)
            return outcome * linear - mean, mean, mean
        linear = linear.clip(-700)  # or the odds overflow
        odds_against = np.exp(-linear)
        mean = 1 / (1 + odds_against)
        return (outcome - 1) * linear + np.log(mean), mean, mean * (mean * odds_against)


@dataclass(frozen=True)
class _Hazards:
    coefficients: Numbers
    risk: Numbers
    """Per person."""
    step: Numbers
    """Per event: the rise of the baseline hazard."""
    total: Numbers
    """Per event: the risk of those still at risk."""
    at_risk: Numbers
    failing: Numbers
    """Terms by event times: risk-weighted sums over those at risk, and over those who have their event then."""
    log_likelihood: float


class CoxLikelihood:
    """The partial likelihood with Efron's handling of ties: the j-th of d tied events sees j/d of them gone."""

    def __init__(self, columns: Numbers, sets: RiskSets, weights: Numbers | None = None) -> None:
        self.columns = columns
        self.sets = sets
        self.weights = np.ones(columns.shape[1]) if weights is None else weights
        self._when = sets.event_time
        self._mean_weight = (sets.at_events(self.weights[sets.events]) / sets.ties)[self._when]
        self._at_events = columns[:, sets.events]
        self._last: _Hazards | None = None

    def sums(self, coefficients: Numbers) -> Numbers:
        hazards = self._hazards(coefficients)
        return pack(hazards.log_likelihood, *self.derivatives(coefficients, np.ones(len(self._when))))

    def scores(self, coefficients: Numbers, per_event: Numbers | float = 1) -> Numbers:
        """The score residuals of covariates that are multiplied by `per_event` at each event."""
        hazards, sets = self._hazards(coefficients), self.sets
        step = hazards.step * per_event
        exposure = self._exposure(step)
        residuals = np.empty_like(self.columns)
        for term, (residual, column) in enumerate(zip(residuals, self.columns, strict=True)):
            mean = self._still_at_risk(hazards.at_risk[term], hazards.failing[term]) / hazards.total
            residual[:] = hazards.risk * (self._exposure(step * mean) - column * exposure)
            mean_of_ties = (sets.at_events(mean) / sets.ties)[self._when]
            residual[sets.events] += (column[sets.events] - mean_of_ties) * per_event
        return residuals

    def variances(self, coefficients: Numbers) -> Numbers:
        """Each person's expected number of events."""
        hazards = self._hazards(coefficients)
        return hazards.risk * self._exposure(hazards.step)

    def baseline_steps(self, coefficients: Numbers) -> Numbers:
        return self._hazards(coefficients).step

    def derivatives(self, coefficients: Numbers, per_event: Numbers) -> tuple[Numbers, Numbers]:
        """The score and the information, with each event's part multiplied by `per_event`, which is not negative."""
        hazards, sets = self._hazards(coefficients), self.sets
        step = hazards.step * per_event
        expected = self.weights * hazards.risk * self._exposure(step)
        score = self._at_events @ (self.weights[sets.events] * per_event) - self.columns @ expected
        second_moments = cross_product(self.columns, expected)
        # The products of each event's means, expanded so that tied events share one product of their time's sums.
        share, tied = step / hazards.total, sets.ties > 1
        failing = hazards.failing[:, tied]
        mixed = (hazards.at_risk[:, tied] * sets.at_events(share * sets.gone)[tied]) @ failing.T
        information = second_moments - cross_product(hazards.at_risk, sets.at_events(share)) + mixed + mixed.T
        information -= cross_product(failing, sets.at_events(share * sets.gone**2)[tied])
        # What does not vary within a risk set leaves only rounding error here, which must read as no information.
        varies = np.abs(np.diag(information)) > 1e-11 * np.abs(np.diag(second_moments))
        return score, information * np.outer(varies, varies)

    def _hazards(self, coefficients: Numbers) -> _Hazards:
        if self._last and np.array_equal(self._last.coefficients, coefficients):
            return self._last
        sets, linear = self.sets, coefficients @ self.columns
        risk = np.exp(linear)
        weighted = risk * self.weights
        of_events = weighted[sets.events]
        total = self._still_at_risk(sets.at_risk(weighted), sets.at_events(of_events))
        at_risk = np.array([sets.at_risk(weighted * column) for column in self.columns])
        failing = np.array([sets.at_events(of_events * column) for column in self._at_events])
        log_likelihood = self.weights[sets.events] @ linear[sets.events] - self._mean_weight @ np.log(total)
        step = self._mean_weight / total
        self._last = _Hazards(coefficients, risk, step, total, at_risk, failing, float(log_likelihood))
        return self._last

    def _still_at_risk(self, at_risk: Numbers, failing: Numbers) -> Numbers:
        """From sums by event time to sums by event."""
        return at_risk[self._when] - self.sets.gone * failing[self._when]

    def _exposure(self, per_event: Numbers) -> Numbers:
        """For each person, the sum over the events at which they were at risk, in full or in part."""
        total = self.sets.while_at_risk(self.sets.at_events(per_event))
        total[self.sets.events] -= self.sets.at_events(per_event * self.sets.gone)[self._when]
        return total
