"""One site's share of a model's log-likelihood, score and information. Columns are terms by people."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from biobank_agent.cohorts.evaluation import Numbers
from biobank_agent.study.methods.shared.newton import pack
from biobank_agent.study.methods.shared.risk_sets import RiskSets

Family = Literal["gaussian", "binomial", "poisson"]
_BLOCK = 16_384
"""People at a time in a cross-product, so that the weighted copy stays in the processor's cache."""


def cross_product(columns: Numbers, weights: Numbers) -> Numbers:
    total = np.zeros((len(columns),) * 2)
    for start in range(0, len(weights), _BLOCK):
        block = columns[:, start : start + _BLOCK]
        total += (block * weights[start : start + _BLOCK]) @ block.T
    return total


@dataclass(frozen=True)
class GlmLikelihood:
    """With the canonical link. The Gaussian variance is taken as 1, so its log-likelihood is minus half the RSS."""

    family: Family
    columns: Numbers
    outcome: Numbers
    offset: Numbers | float = 0
    weights: Numbers | float = 1

    def __call__(self, coefficients: Numbers) -> Numbers:
        terms, mean, variance = self._fitted(coefficients)
        score = self.columns @ (self.weights * (self.outcome - mean))
        return pack((self.weights * terms).sum(), score, cross_product(self.columns, self.weights * variance))

    def score_products(self, coefficients: Numbers) -> Numbers:
        """The middle of the sandwich estimator."""
        return cross_product(self.columns, (self.weights * (self.outcome - self._fitted(coefficients)[1])) ** 2)

    def pearson(self, coefficients: Numbers) -> float:
        _, mean, variance = self._fitted(coefficients)
        return float(((self.outcome - mean) ** 2 / variance).sum())

    def _fitted(self, coefficients: Numbers) -> tuple[Numbers, Numbers, Numbers]:
        linear = coefficients @ self.columns + self.offset
        if self.family == "gaussian":
            return -((self.outcome - linear) ** 2) / 2, linear, np.ones(len(linear))
        if self.family == "poisson":
            mean = np.exp(linear)
            return self.outcome * linear - mean, mean, mean
        odds = np.exp(-np.abs(linear))
        likelier = 1 / (1 + odds)
        terms = self.outcome * linear - np.maximum(linear, 0) + np.log(likelier)
        return terms, np.where(linear > 0, likelier, odds * likelier), odds * likelier**2


@dataclass(frozen=True)
class _Hazards:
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
        self.columns, self.sets = columns, sets
        self._weights = np.ones(columns.shape[1]) if weights is None else weights
        self._when = sets.event_time
        self._ties = sets.at_events(np.ones(len(self._when)))
        earlier = (np.cumsum(self._ties) - self._ties)[self._when]
        self._gone = (np.arange(len(self._when)) - earlier) / self._ties[self._when]
        self._mean_weight = (sets.at_events(self._weights[sets.events]) / self._ties)[self._when]
        self._at_events = columns[:, sets.events]

    def __call__(self, coefficients: Numbers) -> Numbers:
        hazards = self._hazards(coefficients)
        return pack(hazards.log_likelihood, *self._derivatives(hazards, np.ones(len(self._when))))

    def time_trend(self, coefficients: Numbers, origin: float) -> Numbers:
        """The score for effects that change linearly with time, and the information weighted by time and its square."""
        hazards, time = self._hazards(coefficients), self.sets.times[self._when] - origin
        score, by_time = self._derivatives(hazards, time)
        return np.concatenate([score, by_time.ravel(), self._derivatives(hazards, time**2)[1].ravel()])

    def score_products(self, coefficients: Numbers) -> Numbers:
        """The middle of the sandwich estimator, from each person's score residual."""
        hazards, sets = self._hazards(coefficients), self.sets
        exposure = self._exposure(hazards.step)
        residuals = np.empty_like(self.columns)
        for term, (residual, column) in enumerate(zip(residuals, self.columns, strict=True)):
            mean = self._still_at_risk(hazards.at_risk[term], hazards.failing[term]) / hazards.total
            residual[:] = hazards.risk * (self._exposure(hazards.step * mean) - column * exposure)
            residual[sets.events] += column[sets.events] - (sets.at_events(mean) / self._ties)[self._when]
        return cross_product(residuals, self._weights**2)

    def baseline_hazard(self, coefficients: Numbers, until: float) -> float:
        return float(self._hazards(coefficients).step[self.sets.times[self._when] <= until].sum())

    def _hazards(self, coefficients: Numbers) -> _Hazards:
        sets, linear = self.sets, coefficients @ self.columns
        risk = np.exp(linear)
        weighted = risk * self._weights
        of_events = weighted[sets.events]
        total = self._still_at_risk(sets.at_risk(weighted), sets.at_events(of_events))
        at_risk = np.array([sets.at_risk(weighted * column) for column in self.columns])
        failing = np.array([sets.at_events(of_events * column) for column in self._at_events])
        log_likelihood = self._weights[sets.events] @ linear[sets.events] - self._mean_weight @ np.log(total)
        return _Hazards(risk, self._mean_weight / total, total, at_risk, failing, float(log_likelihood))

    def _derivatives(self, hazards: _Hazards, per_event: Numbers) -> tuple[Numbers, Numbers]:
        sets, step = self.sets, hazards.step * per_event
        expected = self._weights * hazards.risk * self._exposure(step)
        score = self._at_events @ (self._weights[sets.events] * per_event) - self.columns @ expected
        second_moments = cross_product(self.columns, expected)
        # The products of each event's means, expanded so that tied events share one product of their time's sums.
        share, tied = step / hazards.total, self._ties > 1
        failing = hazards.failing[:, tied]
        mixed = (hazards.at_risk[:, tied] * sets.at_events(share * self._gone)[tied]) @ failing.T
        information = second_moments - cross_product(hazards.at_risk, sets.at_events(share)) + mixed + mixed.T
        information -= cross_product(failing, sets.at_events(share * self._gone**2)[tied])
        # What does not vary within a risk set leaves only rounding error here, which must read as no information.
        varies = np.abs(np.diag(information)) > 1e-11 * np.abs(np.diag(second_moments))
        return score, information * np.outer(varies, varies) if (per_event >= 0).all() else information

    def _still_at_risk(self, at_risk: Numbers, failing: Numbers) -> Numbers:
        """From sums by event time to sums by event."""
        return at_risk[self._when] - self._gone * failing[self._when]

    def _exposure(self, per_event: Numbers) -> Numbers:
        """For each person, the sum over the events at which they were at risk, in full or in part."""
        total = self.sets.while_at_risk(self.sets.at_events(per_event))
        total[self.sets.events] -= self.sets.at_events(per_event * self._gone)[self._when]
        return total
