"""Discrimination and calibration of a survival risk model."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from biobank_agent.cohorts.evaluation import Mask, Numbers
from biobank_agent.study.charts import Chart, Scatter
from biobank_agent.study.methods.base import SiteModel, unknown
from biobank_agent.study.methods.cox import Cox, FittedCox, TimeToEventRegression
from biobank_agent.study.methods.shared.concordance import pair_counts
from biobank_agent.study.methods.shared.design import Design, Layout
from biobank_agent.study.methods.shared.distributions import Z
from biobank_agent.study.methods.shared.follow_up import follow_up_words
from biobank_agent.study.methods.shared.likelihoods import CoxLikelihood
from biobank_agent.study.methods.shared.newton import maximise
from biobank_agent.study.methods.shared.regression import Prepared
from biobank_agent.study.methods.shared.risk_sets import RiskSets
from biobank_agent.study.methods.shared.site_regression import SiteRegression
from biobank_agent.study.privacy.steps import Steps, Withheld
from biobank_agent.study.results import Result, Row
from biobank_agent.study.rows import Sample

if TYPE_CHECKING:
    from biobank_agent.study.contract import Contract
    from biobank_agent.study.privacy.pool import Pool

# Risk groups are cut at these SDs from the mean score: the quartiles of a normal one, and nobody's own value.
_GROUP_EDGES = np.array([-0.6745, 0, 0.6745])


class ModelValidation(TimeToEventRegression):
    """How well a Cox-type risk score predicts survival: concordance within sites, and calibration."""

    coefficients: dict[str, float] | None = Field(None, description="Log hazard ratios by `field` or `field=level`.")
    fitted_by: str | None = Field(None, description="Or: the id of a `cox` analysis on one cohort in this contract.")
    baseline_survival: float | None = Field(None, gt=0, lt=1, description="At the horizon, for a score of zero.")

    def title(self, contract: Contract) -> str:
        return f"Validation of the {self.fitted_by or 'stated'} risk model"

    def explain(self, contract: Contract) -> str:
        score = (
            f"the score from {self.fitted_by}"
            if self.fitted_by
            else "the score " + " + ".join(f"{weight:g} × {term}" for term, weight in (self.coefficients or {}).items())
        )
        return (
            f"Harrell's concordance within sites and the calibration slope were computed for {score}. "
            f"{follow_up_words(contract, self.time, self.event, self.horizon)}"
        )

    def design(self, contract: Contract, layout: Layout | None = None) -> Design:
        if (self.coefficients is None) == (self.fitted_by is None):
            raise ValueError("give either 'coefficients' or 'fitted_by'")
        if self.baseline_survival and not (self.horizon and self.coefficients):
            raise ValueError("'baseline_survival' needs 'coefficients' and a 'horizon'")
        if self.fitted_by:
            source = contract.analyses.get(self.fitted_by)
            if not isinstance(source, Cox) or len(source.cohorts) > 1:
                raise ValueError("'fitted_by' must be the id of a cox analysis on one cohort")
            return source.design(contract, layout)
        stated = self.coefficients or {}
        design = Design.of(
            contract, list(dict.fromkeys(t if t in contract.fields else t.partition("=")[0] for t in stated))
        )
        for term in stated.keys() - design.terms:
            raise ValueError(unknown("term", term, design.terms))
        return design

    def prepare(self, pool: Pool, cohort: str) -> Steps[Prepared]:
        source = (yield from pool.published_by(self.fitted_by)) if self.fitted_by else None
        if self.fitted_by and not source:
            raise Withheld(f"{self.fitted_by} gave no model")
        return (
            yield from self.count_people(pool, cohort, source.prepared.design if source else self.design(pool.contract))
        )

    def fit(self, prepared: Prepared) -> Steps[Result]:
        source: FittedCox | None = (yield from prepared.pool.published_by(self.fitted_by)) if self.fitted_by else None
        weights = (
            source.coefficients if source else [(self.coefficients or {}).get(t, 0) for t in prepared.design.terms]
        )
        mean = (yield from prepared.compute("score", weights))[0] / prepared.n
        spread = np.sqrt((yield from prepared.compute("centre", [mean]))[0] / (prepared.n - 1))
        small = (yield from prepared.compute("cells", [0])).reshape(2, 2)
        if small[0].any() or not spread > 0:
            raise Withheld(f"the score sets fewer than {prepared.pool.min_cell} events apart from the rest")
        agreement, pairs = yield from prepared.compute("pairs")
        variance = (yield from prepared.compute("influence", [agreement / pairs]))[0] / pairs**2
        slope = yield from maximise(lambda at: prepared.compute("fit", at), np.zeros(1), ["the score"])
        measures = {
            "concordance": ((1 + agreement / pairs) / 2, np.sqrt(variance)),
            "calibration_slope": (slope.coefficients[0], slope.information[0, 0] ** -0.5),
        }
        rows = [
            {"cohort": prepared.cohort, "measure": name, "estimate": value, "std_error": error}
            | {"lower": value - Z * error, "upper": value + Z * error}
            for name, (value, error) in measures.items()
        ]
        tables = {"model": [(yield from prepared.summary())]}
        if self.horizon:
            tables["calibration"] = yield from self._calibration(prepared, source, mean, spread)
        return Result(rows=rows, tables=tables)

    def _calibration(
        self, prepared: Prepared, source: FittedCox | None, mean: float, spread: float
    ) -> Steps[list[Row]]:
        hazard = -np.log(self.baseline_survival) * np.exp(mean) if self.baseline_survival else None
        if source and not getattr(prepared.pool.contract.analyses[self.fitted_by or ""], "strata", None):
            total, events = yield from source.prepared.compute(
                "baseline_hazard", [self.horizon or 0, *source.coefficients]
            )
            hazard = total / events * np.exp(mean - source.coefficients @ source.prepared.centre)
        for edges in (_GROUP_EDGES * spread, np.zeros(1)):
            if not (yield from prepared.compute("cells", edges)).any():
                sums = (yield from prepared.compute("risk_groups", [hazard or 0, *edges])).reshape(-1, 3)
                return [
                    {"cohort": prepared.cohort, "risk_group": f"{at} of {len(sums)}", "n": int(n)}
                    | {"predicted_risk": hazard and predicted / n, "observed_risk": observed / n}
                    for at, (n, predicted, observed) in enumerate(sums, 1)
                ]
        prepared.notes.append("There are too few people on one side of the outcome to compare risk groups.")
        return []

    def at_site(self, contract: Contract, sample: Sample, setup: Any) -> SiteModel:
        return _SiteValidation(self, self.design(contract, setup), sample)

    def charts(self, contract: Contract, result: Result) -> list[Chart]:
        series = {
            cohort: [(row["predicted_risk"], row["observed_risk"]) for row in rows if row["predicted_risk"]]
            for cohort, rows in result.by("cohort", "calibration").items()
        }
        return [Scatter(series, f"Predicted risk by {self.horizon or 0:g}", "Observed risk", diagonal=True)]


class _SiteValidation(SiteRegression):
    STEPS = ("score", "centre", "cells", "pairs", "influence", "fit", "risk_groups")

    def __init__(self, method: ModelValidation, design: Design, sample: Sample) -> None:
        super().__init__(method, design, sample)
        self._time, self._event = method.follow_up(sample)

    def score(self, weights: Numbers) -> list[float]:
        # Summed term by term, so that people with equal covariates get exactly equal scores.
        self.columns = (weights[:, None] * self.columns).sum(axis=0, keepdims=True)
        return [self.columns.sum()]

    def centre(self, means: Numbers) -> list[float]:
        super().centre(means)
        return [(self.columns**2).sum()]

    def cells(self, edges: Numbers) -> list[int]:
        group = np.searchsorted(edges, self.columns[0])
        return [n for side in (self._event, ~self._event) for n in np.bincount(group[side], minlength=len(edges) + 1)]

    def pairs(self, _: Numbers) -> list[float]:
        self._agreement, self._pairs = pair_counts(self._time, self._event, self.columns[0])
        return [self._agreement.sum(), self._pairs.sum()]

    def influence(self, somers_d: Numbers) -> list[float]:
        return [((self._agreement - somers_d[0] * self._pairs) ** 2).sum()]

    @cached_property
    def _slope(self) -> CoxLikelihood:
        return CoxLikelihood(self.columns, RiskSets.of(self._time, self._event))

    def likelihood(self, kept: Mask | None = None) -> CoxLikelihood:
        return self._slope

    def risk_groups(self, at: Numbers) -> list[list[float]]:
        """Per group: its size, and that times its mean predicted risk and its Kaplan-Meier risk at this site."""
        group, sums = np.searchsorted(at[1:], self.columns[0]), []
        for members in (group == each for each in range(len(at))):
            sets, n = RiskSets.of(self._time[members], self._event[members]), members.sum()
            survival = np.prod(1 - sets.at_events(np.ones(len(sets.events))) / sets.at_risk(np.ones(n)))
            sums.append([n, -np.expm1(-at[0] * np.exp(self.columns[0][members])).sum(), n * (1 - survival)])
        return sums
