"""Cox regression. R: coxph(Surv(entry, time, event) ~ covariates + strata(site)), cox.zph(transform = "identity")."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field

from biobank_agent.cohorts.evaluation import Mask, Numbers
from biobank_agent.cohorts.predicates import NumberComparison, Predicate
from biobank_agent.core.text import listed
from biobank_agent.study.disclosure.life_tables import FollowUpTimes
from biobank_agent.study.disclosure.models import Fit, Model
from biobank_agent.study.disclosure.pool import Pool, has_value
from biobank_agent.study.disclosure.score_tests import Scores
from biobank_agent.study.language.nodes import SITE as SITE_NODE
from biobank_agent.study.language.nodes import Binary, Node, ScriptError, call
from biobank_agent.study.language.signatures import Argument, Only, Parameters, Scope, Signature, Writer, formula_sides
from biobank_agent.study.methods.base import is_known, number_fields, withheld_note
from biobank_agent.study.methods.shared.arguments import (
    WITHIN_SITES,
    read_covariates,
    read_follow_up,
    specials,
    written_covariates,
    written_follow_up,
)
from biobank_agent.study.methods.shared.cross_site import agreement_between_sites
from biobank_agent.study.methods.shared.design import Design, Sample
from biobank_agent.study.methods.shared.distributions import (
    chi_square_test,
    format_p,
)
from biobank_agent.study.methods.shared.follow_up import (
    Event,
    Horizon,
    Time,
    by_horizon,
    follow_up_words,
)
from biobank_agent.study.methods.shared.formula import Covariates, Formula, knots_of
from biobank_agent.study.methods.shared.likelihoods import CoxLikelihood, cox_model
from biobank_agent.study.methods.shared.regression import Cases, CompleteCases, Regression, overall_test, term_results
from biobank_agent.study.methods.shared.risk_sets import RiskSets
from biobank_agent.study.model.charts import Chart
from biobank_agent.study.model.contract import Definitions, Inputs
from biobank_agent.study.model.results import Result, Test
from biobank_agent.study.model.rows import Rows
from biobank_agent.study.model.tables import (
    Layout,
)
from biobank_agent.study.pooling.tasks import gather


class TimeToEventRegression(Regression):
    """Such a model compares people only with others at their own site."""

    time: Time
    event: Event
    horizon: Horizon | None = None

    @property
    def counted_event(self) -> Predicate:
        return by_horizon(self.time, self.event, self.horizon)

    def outcome_inputs(self, contract: Definitions) -> Inputs:
        return [*number_fields(contract, self.time), self.counted_event]

    def limits(self) -> list[tuple[str, float]]:
        return [(self.time, self.horizon)] if self.horizon else []

    def has_outcome(self, pool: Pool) -> list[Predicate]:
        return [NumberComparison(field=self.time, op="ge", value=0), is_known(self.event)]

    def cases(self) -> Cases:
        return Cases("events", self.counted_event)

    def sorted_by(self) -> str:
        return self.time  # sums over risk sets then walk through memory in order

    def follow_up(self, rows: Rows, sample: Sample) -> tuple[Numbers, Mask]:
        return np.minimum(rows.numbers(self.time)[sample.people], self.horizon or np.inf), sample.outcomes[0]

    def outcome_key(self, pool: Pool, *further: str) -> str:
        return pool.identify(f"time to {self.horizon}", self.time, self.event, *further)


@dataclass(frozen=True)
class FittedCox:
    complete: CompleteCases
    design: Design
    model: Model
    fit: Fit


class _FollowUpOnTerms(Argument):
    """Surv(time, event) ~ terms + strata(variables)"""

    def read(self, node: Node, scope: Scope, earlier: Parameters) -> Parameters:
        response, right = formula_sides(node, "Surv(time, event) ~ age + sex")
        strata, terms = specials(right, "strata")
        if not terms:
            raise ScriptError("a Cox model needs a covariate.", right)
        return read_follow_up(response, scope, takes_entry=True) | {
            "covariates": read_covariates(terms, scope),
            "strata": [scope.field(variable, "category") for variable in strata if variable != SITE_NODE],
        }

    def write(self, analysis: Any, writer: Writer) -> Node:
        strata = [*(call("strata", writer.field(name)) for name in analysis.strata), WITHIN_SITES]
        return Binary(
            "~", written_follow_up(analysis, writer), written_covariates(analysis.covariates, writer, *strata)
        )


class Cox(TimeToEventRegression):
    """Hazard ratios from a Cox model stratified by site, with tests of proportional hazards and of site agreement."""

    covariates: Covariates = Field(min_length=1)
    strata: list[str] = Field([], max_length=5, description="Category fields with their own baseline hazards.")
    entry: str | None = Field(None, description="A number field: the time at which a person comes under observation.")

    constants = ("horizon",)
    examples = ('coxph(Surv(months, status == "dead") ~ arm + age + strata(stage))',)
    keywords = ("cox", "hazard", "hazard ratio", "proportional hazards", "hr for", "hr of", "prognostic")
    calls = (Signature("coxph", formula=_FollowUpOnTerms(), ties=Only(("efron",))),)

    def title(self, contract: Definitions) -> str:
        return f"Cox regression of {contract.label(self.time)}"

    def explain(self, contract: Definitions) -> str:
        strata = listed(["site", *map(contract.label, self.strata)])
        entry = f" People entered at {contract.label(self.entry)}." if self.entry else ""
        return (
            f"A Cox model on {self.formula(contract).words()}, stratified by {strata}, was fitted to complete cases "
            f"with Efron's ties. {follow_up_words(contract, self.time, self.event, self.horizon)}{entry} "
            "Proportional hazards were checked by a score test for a linear trend in time."
        )

    def formula(self, contract: Definitions) -> Formula:
        return Formula.of(contract, self.covariates)

    def limits(self) -> list[tuple[str, float]]:
        return super().limits() + knots_of(self.covariates)

    def outcome_inputs(self, contract: Definitions) -> Inputs:
        for name in self.strata:
            contract.field(name, "category")
        entry = number_fields(contract, self.entry) if self.entry else []
        return [*super().outcome_inputs(contract), *entry, *self.strata]

    def has_outcome(self, pool: Pool) -> list[Predicate]:
        conditions = [*super().has_outcome(pool), *map(has_value, self.strata)]
        if self.entry:
            end = np.minimum(pool.rows.numbers(self.time), self.horizon or np.inf)
            key = pool.identify(f"time observed up to {self.horizon}", self.time, self.entry)
            observed = pool.define(key, end - pool.rows.numbers(self.entry))
            conditions.append(NumberComparison(field=observed, op="gt", value=0))
        return conditions

    async def fitted(self, pool: Pool, cohort: str) -> FittedCox:
        """A validation of this model shares its fit."""
        return await pool.once(f"{self.model_dump_json()} {cohort}", lambda: self._fit(pool, cohort))

    async def _fit(self, pool: Pool, cohort: str) -> FittedCox:
        complete = await self.complete_cases(pool, cohort)
        sample, rows = complete.sample, pool.rows
        design = await Design.of(pool, self.formula(pool.contract), sample, intercept=False)
        if not design.terms:
            raise pool.withheld("every covariate is constant")
        entry = rows.numbers(self.entry)[sample.people] if self.entry else None
        codes = [rows.categories(name).codes[sample.people] for name in self.strata]
        stratum = np.unique(codes, axis=1, return_inverse=True)[1].ravel() if codes else None
        sets = RiskSets.of(*self.follow_up(rows, sample), entry, stratum)
        strata = sorted(self.strata, key=lambda name: pool.identify("stratum", name))
        key = self.outcome_key(pool, *strata, *filter(None, [self.entry]))
        model = cox_model(key, design.keys, design.columns(rows, sample.people), sets, stratum=stratum)
        fit = await pool.fit(sample.group, model, await design.unsupported(pool, sample, pool.protected))
        return FittedCox(complete, design, model, fit)

    async def fit_cohort(self, pool: Pool, cohort: str) -> Result:
        fitted = await self.fitted(pool, cohort)
        complete, design, fit = fitted.complete, fitted.design, fitted.fit
        checks = await gather(
            [
                self._proportional_hazards(pool, fitted),
                agreement_between_sites(pool, complete.sample, design, fitted.model, fit, ratio=True),
            ]
        )
        overall = Result(
            tests=overall_test(cohort, design, fit), notes=[complete.note], tables={"model": [complete.summary]}
        )
        return Result.joined([overall, term_results(cohort, design, fit, ratio=True), *checks])

    async def _proportional_hazards(self, pool: Pool, fitted: FittedCox) -> Result:
        fit, group = fitted.fit, fitted.complete.sample.group
        likelihood, at = fit.likelihood, fit.centred_coefficients
        assert isinstance(likelihood, CoxLikelihood)
        time = likelihood.sets.times[likelihood.sets.event_time]
        if pool.protected:  # one very late event must not outweigh the rest
            time = time.clip(max=(await pool.axis([group], FollowUpTimes(self.time, [], self.horizon))).end)

        terms = np.flatnonzero(fit.testable & ~fit.aliased)
        score, information = likelihood.derivatives(at, np.ones(len(time)))
        trend, by_time = likelihood.derivatives(at, time)
        _, by_square = likelihood.derivatives(at, time**2)
        chosen = np.concatenate([terms, terms + len(at)])

        def by_person() -> Numbers:
            return np.asarray(
                np.vstack([likelihood.scores(at), likelihood.scores(at, time)])[chosen] * likelihood.weights
            )

        scores = Scores(
            tested=[fitted.design.keys[term] for term in terms],
            score=np.concatenate([score, trend])[chosen],
            information=np.block([[information, by_time], [by_time, by_square]])[np.ix_(chosen, chosen)],
            by_person=by_person,
            fitted=len(terms),
        )
        blocks = {name: np.flatnonzero(np.isin(terms, some)).tolist() for name, some in fitted.design.blocks().items()}
        blocks = {name: some for name, some in blocks.items() if some} | {_ALL: list(range(len(terms)))}
        key = pool.identify(f"trend in {fitted.model.key} {sorted(fitted.design.keys)}", group)
        found = await pool.score_tests(key, scores, blocks) if len(terms) else {}
        if _ALL not in found:
            reason = pool.reason("events happened at too few distinct times")
            return Result(notes=[withheld_note(f"In {group.cohort}, the test of proportional hazards", reason)])
        tests = {}
        for name, test in found.items():
            title = f"Proportional hazards, {'global' if name == _ALL else name}"
            tests[name] = chi_square_test(title, test.statistic, test.df, test.noise_share, group.cohort)
        return Result(tests=list(tests.values()), notes=[_verdict(pool.contract, group.cohort, tests)])

    def layout(self, result: Result) -> Layout:
        return self.term_layout("Hazard ratio")

    def charts(self, contract: Definitions, result: Result) -> list[Chart]:
        return self.term_forest(result, "Hazard ratio")


_ALL = "(all)"


def _verdict(contract: Definitions, cohort: str, tests: dict[str, Test]) -> str:
    failing = [name for name, test in tests.items() if name != _ALL and (test.p or 0) < 0.05]
    culprits = listed(contract.label(name) if name in contract.fields else name.replace("_", " ") for name in failing)
    p = tests[_ALL].p
    if (p or 0) >= 0.05:
        doubt = f", though the effect of {culprits} may change over time" if failing else ""
        return f"In {cohort}, the data are compatible with proportional hazards ({format_p(p)}){doubt}."
    effect = f"the effect of {culprits}" if failing else "the effect"
    return (
        f"In {cohort}, hazards are not proportional ({format_p(p)}): {effect} changes over time, so each hazard "
        "ratio is an average over follow-up. Consider a horizon, strata, or restricted mean survival."
    )
