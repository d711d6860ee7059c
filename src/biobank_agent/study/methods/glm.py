"""Generalised linear models. R: glm(outcome ~ covariates, family)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from pydantic import Field

from biobank_agent.cohorts.evaluation import Mask, Numbers
from biobank_agent.cohorts.predicates import AnyOf, Comparison, Not, Predicate
from biobank_agent.study.charts import Chart
from biobank_agent.study.methods.base import SiteModel, indicator, numbers
from biobank_agent.study.methods.shared.cross_site import agreement_between_sites
from biobank_agent.study.methods.shared.design import SITE, Covariates, Design, Layout
from biobank_agent.study.methods.shared.distributions import chi_square_test
from biobank_agent.study.methods.shared.likelihoods import Family, GlmLikelihood
from biobank_agent.study.methods.shared.newton import Fit, Objective, inverse, maximise
from biobank_agent.study.methods.shared.regression import Prepared, Regression, term_results
from biobank_agent.study.methods.shared.site_regression import SiteRegression
from biobank_agent.study.privacy.groups import Group, Groups, Measure
from biobank_agent.study.privacy.steps import Steps, Withheld
from biobank_agent.study.results import Result, Row
from biobank_agent.study.rows import Rows, Sample

if TYPE_CHECKING:
    from biobank_agent.study.contract import Contract
    from biobank_agent.study.privacy.pool import Pool

_MODELS = {"gaussian": "Linear", "binomial": "Logistic", "poisson": "Poisson"}
_RATIOS = {"binomial": "Odds ratio", "poisson": "Rate ratio"}
_OVERDISPERSED = 1.5


class Glm(Regression):
    """Linear, logistic or Poisson regression, with a test of whether sites agree."""

    family: Family
    outcome: str | Predicate = Field(description="A number field, or a predicate that is true for cases.")
    covariates: Covariates
    exposure: str | None = Field(None, description="For Poisson: a number field whose logarithm is the offset.")
    site_term: bool = Field(False, description="Give each site its own intercept.")

    def title(self, contract: Contract) -> str:
        return f"{_MODELS[self.family]} regression of {outcome_words(contract, self.outcome)}"

    def explain(self, contract: Contract) -> str:
        offset = f", with {contract.label(self.exposure)} as exposure" if self.exposure else ""
        return f"{self.title(contract)} on {self.design(contract).words()} was fitted to complete cases{offset}."

    def design(self, contract: Contract, layout: Layout | None = None) -> Design:
        return Design.of(contract, [*self.covariates, *[SITE] * self.site_term], layout)

    def outcome_fields(self, contract: Contract) -> list[str]:
        if self.exposure and self.family != "poisson":
            raise ValueError("only the poisson family takes an 'exposure'")
        exposure = numbers(contract, self.exposure).fields if self.exposure else ()
        return [*outcome_measure(contract, self.outcome).fields, *exposure]

    def has_outcome(self, rows: Rows) -> Mask:
        known = rows.truth(self._possible()).true
        return known & (rows.numbers(self.exposure) > 0) if self.exposure else known

    def classes(self) -> dict[str, Predicate]:
        if isinstance(self.outcome, str) and self.family == "gaussian":
            return super().classes()
        case = Comparison(field=self.outcome, op="gt", value=0) if isinstance(self.outcome, str) else self.outcome
        return {"cases": case} if self.family == "poisson" else {"cases": case, "non-cases": Not(negated=case)}

    def amount(self) -> str | None:
        return self.outcome if isinstance(self.outcome, str) and self.family == "gaussian" else None

    def summed(self, design: Design) -> list[Any]:
        counts = [self.outcome] if isinstance(self.outcome, str) and self.family == "poisson" else []
        return [*super().summed(design), *counts]

    def crossings(self, design: Design) -> list[tuple[Any, ...]]:
        # Among cases, a count that is always 1 is no small cell.
        return [one for one in super().crossings(design) if self.family != "poisson" or one != (self.outcome,)]

    def groups(self, contract: Contract) -> Groups:
        groups = super().groups(contract)
        if isinstance(self.outcome, str) and self.family != "gaussian":
            impossible = Not(negated=self._possible())
            groups |= {(c, "impossible"): Group(c, where=impossible, as_asked=True) for c in self.cohorts}
        return groups

    def prepare(self, pool: Pool, cohort: str) -> Steps[Prepared]:
        if (
            isinstance(self.outcome, str)
            and self.family != "gaussian"
            and not pool.why_withheld((cohort, "impossible"))
        ):
            needed = "0 or 1; write the outcome as a predicate" if self.family == "binomial" else "a count of 0 or more"
            raise Withheld(f"{pool.contract.label(self.outcome)} must be {needed}")
        return (yield from super().prepare(pool, cohort))

    def fit(self, prepared: Prepared) -> Steps[Result]:
        terms, gaussian = prepared.design.terms, self.family == "gaussian"
        total, exposure = yield from prepared.compute("outcome_sums")
        fit = yield from fit_glm(lambda at: prepared.compute("fit", at), self.family, total / exposure, terms)
        residual_df = prepared.n - len(terms) - 1
        covariance = inverse(fit.information) * (-2 * fit.log_likelihood / residual_df if gaussian else 1)
        uncentre = np.eye(len(terms) + 1)
        uncentre[0, 1:] = -prepared.centre
        estimates, covariance = uncentre @ fit.coefficients, uncentre @ covariance @ uncentre.T
        parts = [term_results(prepared, estimates, covariance, not gaussian, residual_df if gaussian else None)]
        summary = yield from prepared.summary()
        if gaussian:
            summary["r_squared"] = 1 - fit.log_likelihood / fit.initial_log_likelihood
        elif terms:
            gain = 2 * (fit.log_likelihood - fit.initial_log_likelihood)
            parts.append(Result(tests=[chi_square_test("Likelihood ratio test", gain, len(terms), prepared.cohort)]))
        if self.family == "poisson":
            summary["dispersion"] = spread = (yield from prepared.compute("pearson", fit.coefficients))[0] / residual_df
            if spread > _OVERDISPERSED:
                prepared.notes.append("The counts vary more than Poisson counts do, so the intervals are too narrow.")
        if terms:
            parts.append((yield from agreement_between_sites(prepared.compute, prepared.cohort, terms, not gaussian)))
        return Result.joined([Result(tables={"model": [summary]}), *parts])

    def at_site(self, contract: Contract, sample: Sample, setup: Any) -> SiteModel:
        exposure = sample.rows.numbers(self.exposure) if self.exposure else None
        outcome = outcome_measure(contract, self.outcome).values(sample.rows)
        return SiteGlm(self, self.design(contract, setup), sample, self.family, outcome, exposure)

    def display(self, contract: Contract, result: Result) -> dict[str, list[Row]]:
        ratio = _RATIOS.get(self.family)
        return self.term_table(contract, result, "ratio" if ratio else "estimate", ratio or "Estimate")

    def charts(self, contract: Contract, result: Result) -> list[Chart]:
        return self.term_forest(result, _RATIOS.get(self.family))

    def _possible(self) -> Predicate:
        if not isinstance(self.outcome, str):
            return AnyOf(any=[self.outcome, Not(negated=self.outcome)])
        if self.family == "gaussian":
            return Not(negated=Comparison(field=self.outcome, op="missing"))
        if self.family == "binomial":
            return Comparison(field=self.outcome, op="in", value=[0, 1])
        return Comparison(field=self.outcome, op="ge", value=0)


def outcome_measure(contract: Contract, outcome: str | Predicate) -> Measure:
    return numbers(contract, outcome) if isinstance(outcome, str) else indicator(contract, outcome)


def outcome_words(contract: Contract, outcome: str | Predicate) -> str:
    return contract.label(outcome) if isinstance(outcome, str) else f"whether {contract.in_words(outcome)}"


def fit_glm(objective: Objective, family: Family, mean: float, terms: Sequence[str]) -> Steps[Fit]:
    """Starts from the model with only an intercept."""
    intercept = mean if family == "gaussian" else np.log(mean if family == "poisson" else mean / (1 - mean))
    start = np.concatenate([[np.nan_to_num(intercept)], np.zeros(len(terms))])
    return maximise(objective, start, ["(intercept)", *terms], quadratic=family == "gaussian")


class SiteGlm(SiteRegression):
    STEPS: ClassVar[tuple[str, ...]] = (*SiteRegression.STEPS, "outcome_sums", "pearson")
    intercepts = 1

    def __init__(
        self,
        method: Regression,
        design: Design,
        sample: Sample,
        family: Family,
        outcome: Numbers,
        exposure: Numbers | None,
    ) -> None:
        super().__init__(method, design, sample)
        with_intercept = np.vstack([np.ones(self.columns.shape[1]), self.columns])
        self.columns = with_intercept[1:]
        offset = 0 if exposure is None else np.log(exposure[self.people])
        self.model = GlmLikelihood(family, with_intercept, outcome[self.people], offset)

    def likelihood(self, kept: Mask | None = None) -> GlmLikelihood:
        if kept is None or kept.all():
            return self.model
        return replace(self.model, columns=self.model.columns[np.append(True, kept)])

    def dispersion(self, fit: Fit) -> float:
        residual_df = len(self.model.outcome) - len(fit.coefficients)
        return -2 * fit.log_likelihood / residual_df if self.model.family == "gaussian" else 1

    def outcome_sums(self, _: Numbers) -> list[float]:
        return [self.model.outcome.sum(), (np.exp(self.model.offset) * self.model.columns[0]).sum()]

    def pearson(self, coefficients: Numbers) -> list[float]:
        return [self.model.pearson(coefficients)]
