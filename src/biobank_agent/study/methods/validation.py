"""Discrimination and calibration of a survival risk model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pydantic import Field

from biobank_agent.cohorts.evaluation import Categories
from biobank_agent.cohorts.predicates import Comparison, Not
from biobank_agent.study.disclosure.groups import Group, key_of
from biobank_agent.study.disclosure.life_tables import FollowUpTimes
from biobank_agent.study.disclosure.pool import Pool
from biobank_agent.study.disclosure.sums import Moments
from biobank_agent.study.language import binding
from biobank_agent.study.language.nodes import Call, Name, Node, ScriptError, call, constant
from biobank_agent.study.language.signatures import Argument, Parameters, Scope, Signature, Unwritable, Writer
from biobank_agent.study.methods.base import withheld_note
from biobank_agent.study.methods.cox import Cox, FittedCox, TimeToEventRegression
from biobank_agent.study.methods.shared import curves
from biobank_agent.study.methods.shared.arguments import read_follow_up, written_follow_up
from biobank_agent.study.methods.shared.concordance import pair_counts
from biobank_agent.study.methods.shared.design import INTERCEPT
from biobank_agent.study.methods.shared.distributions import (
    Z,
)
from biobank_agent.study.methods.shared.follow_up import (
    follow_up_words,
)
from biobank_agent.study.methods.shared.formula import Formula
from biobank_agent.study.methods.shared.likelihoods import CoxLikelihood, cox_model, glm_model
from biobank_agent.study.methods.shared.risk_sets import RiskSets
from biobank_agent.study.model.charts import Chart, Scatter
from biobank_agent.study.model.contract import Definitions, unknown
from biobank_agent.study.model.results import Result, Withheld
from biobank_agent.study.model.tables import (
    COHORT,
    INTERVAL,
    MAIN,
    STD_ERROR,
    Layout,
    N,
    Row,
    estimate,
    label,
)
from biobank_agent.study.pooling.tasks import attempt, both, gather

# Risk groups are cut at these SDs from the mean score: the quartiles of a normal one, and nobody's own value.
_GROUP_EDGES = ([-0.6745, 0, 0.6745], [0])
_LARGEST_SCORE = 30


@dataclass(frozen=True)
class _Score:
    field: str
    """Defined for everyone at this site."""
    source: FittedCox | None


class _FollowUp(Argument):
    def read(self, node: Node, scope: Scope, earlier: Parameters) -> Parameters:
        return read_follow_up(node, scope)

    def write(self, analysis: Any, writer: Writer) -> Node:
        return written_follow_up(analysis, writer)


class _FittedModel(Argument):
    """The id of a coxph() call in the same script."""

    named = True

    def read(self, node: Node, scope: Scope, earlier: Parameters) -> Parameters:
        return {"fitted_by": scope.analysis(node)}

    def write(self, analysis: Any, writer: Writer) -> Node:
        if analysis.fitted_by is None:
            raise Unwritable
        return Name(analysis.fitted_by)


class _Coefficients(Argument):
    """c(age = 0.03, "grade=3" = 0.5)"""

    named = True

    def read(self, node: Node, scope: Scope, earlier: Parameters) -> Parameters:
        if not (isinstance(node, Call) and isinstance(binding.literal(node), dict)):
            raise ScriptError('name each coefficient, as in c(age = 0.03, "grade=3" = 0.5).', node)
        coefficients = {}
        for term, weight in node.named:
            variable, equals, level = term.partition("=")
            field = scope.field(Name(variable, place=weight.place), "category" if equals else "number")
            coefficients[field + equals + level] = binding.number(weight)
        return {"coefficients": coefficients}

    def write(self, analysis: Any, writer: Writer) -> Node:
        return call("c", **{term: constant(weight) for term, weight in analysis.coefficients.items()})


class ModelValidation(TimeToEventRegression):
    """How well a Cox-type risk score predicts survival: concordance within sites, and calibration."""

    coefficients: dict[str, float] | None = Field(None, description="Log hazard ratios by `field` or `field=level`.")
    fitted_by: str | None = Field(None, description="Or: the id of a `cox` analysis on one cohort in this contract.")
    baseline_survival: float | None = Field(None, gt=0, lt=1, description="At the horizon, for a score of zero.")

    constants = ("horizon", "baseline_survival")
    examples = ('validate(Surv(months, status == "dead"), coefficients = c(age = 0.03, "sex=male" = 0.2))',)
    keywords = (
        "validate",
        "validated",
        "validation",
        "external validation",
        "externally validate",
        "c index",
        "calibration",
    )
    calls = (
        Signature("validate", formula=_FollowUp(), model=_FittedModel()),
        Signature("validate", formula=_FollowUp(), coefficients=_Coefficients()),
    )

    def title(self, contract: Definitions) -> str:
        return f"Validation of the {self.fitted_by or 'stated'} risk model"

    def explain(self, contract: Definitions) -> str:
        score = f"the score from {self.fitted_by}"
        if self.coefficients:
            score = "the score " + " + ".join(f"{weight:g} × {term}" for term, weight in self.coefficients.items())
        return (
            f"Harrell's concordance within sites and the calibration slope were computed for {score}. "
            f"{follow_up_words(contract, self.time, self.event, self.horizon)}"
        )

    def formula(self, contract: Definitions) -> Formula:
        if bool(self.coefficients) == bool(self.fitted_by):
            raise ValueError("give either 'coefficients' or 'fitted_by'")
        if self.baseline_survival and not (self.horizon and self.coefficients):
            raise ValueError("'baseline_survival' needs 'coefficients' and a 'horizon'")
        if self.fitted_by:
            return self._source(contract).formula(contract)
        return Formula.of(contract, list(dict.fromkeys(field for field, _, _ in self._stated_terms(contract))))

    def _source(self, contract: Definitions) -> Cox:
        source = contract.analyses.get(self.fitted_by or "")
        if not isinstance(source, Cox) or len(source.cohorts) > 1:
            raise ValueError("'fitted_by' must be the id of a cox analysis on one cohort")
        return source

    def _stated_terms(self, contract: Definitions) -> list[tuple[str, str | None, float]]:
        """Each one's field, level and coefficient."""
        terms = []
        for term, weight in (self.coefficients or {}).items():
            field = term if term in contract.fields else term.partition("=")[0]
            levels = contract.field(field, "number", "category").levels
            names = [f"{field}={level}" for level in levels] or [field]
            if term not in names:
                raise ValueError(unknown("term", term, names))
            terms.append((field, levels[names.index(term)] if levels else None, weight))
        return terms

    async def _score(self, pool: Pool) -> _Score:
        """Summed term by term, so that people with equal covariates get exactly equal scores."""
        rows, values = pool.rows, np.zeros(pool.rows.size)
        if not self.fitted_by:
            keys = []
            for field, level, weight in self._stated_terms(pool.contract):
                has_level = level and rows.truth(Comparison(field=field, op="eq", value=level)).true
                values += weight * (rows.numbers(field) if level is None else np.asarray(has_level))
                keys.append(pool.identify(f"{weight} for {level!r}", field))
            return _Score(pool.define(key_of("score", *sorted(keys)), values), None)

        cox = self._source(pool.contract)
        source = await attempt(cox.fitted(pool.of(cox), cox.cohorts[0]))
        if isinstance(source, Withheld):
            raise Withheld(f"{self.fitted_by} gave no model")
        # A protected model is validated as it was published, without its withheld terms.
        weights = np.nan_to_num(source.fit.estimates) if pool.protected else source.fit.coefficients
        for weight, column in zip(weights, source.design.columns(rows, np.arange(rows.size)), strict=True):
            values += weight * column
        key = pool.identify(f"score of {source.model.key} {sorted(source.design.keys)}", source.complete.sample.group)
        return _Score(pool.define(key, values), source)

    async def fit_cohort(self, pool: Pool, cohort: str) -> Result:
        complete, score = await both(self.complete_cases(pool, cohort), self._score(pool))
        sample, moments = complete.sample, await pool.mean(complete.sample.group, score.field)
        values = pool.rows.numbers(score.field)[sample.people]
        time, event = self.follow_up(pool.rows, sample)
        key = self.outcome_key(pool, score.field)

        # Somers' D is the mean of each person's own, weighted by their pairs. Each pair counts for two people.
        lead, pairs = pair_counts(time, event, values)
        ones = np.ones((1, len(pairs)))
        somers = glm_model(f"concordance {key}", "gaussian", [INTERCEPT], ones, lead / pairs.clip(1), weights=pairs)
        slope = cox_model(key, [score.field], values[None, :], RiskSets.of(time, event))
        fits = await gather([pool.fit(sample.group, replace(somers, reach=2)), pool.fit(sample.group, slope)])
        measures = {
            "concordance": ((1 + fits[0].estimates[0]) / 2, fits[0].errors[0]),
            "calibration_slope": (fits[1].estimates[0], fits[1].errors[0]),
        }
        rows = [
            {"cohort": cohort, "measure": name, "label": name.replace("_", " "), "estimate": value, "std_error": error}
            | {"lower": value - Z * error, "upper": value + Z * error}
            for name, (value, error) in measures.items()
        ]
        notes = [complete.note]
        notes += [
            withheld_note(f"The {row['label']}", it.reasons[0])
            for row, it in zip(rows, fits, strict=True)
            if it.reasons[0]
        ]
        validated = Result(rows=rows, notes=notes, tables={"model": [complete.summary]})
        if not self.horizon:
            return validated
        return Result.joined([validated, await self._calibration(pool, sample.group, score, moments, self.horizon)])

    async def _calibration(self, pool: Pool, group: Group, score: _Score, moments: Moments, horizon: float) -> Result:
        mean, sd = moments.mean[0], np.sqrt(moments.variance[0])
        centred = pool.rows.numbers(score.field) - mean
        hazard = await attempt(self._hazard_at_mean(pool, score, mean, horizon))
        predicted = None
        if isinstance(hazard, float):
            key = pool.identify(f"risk by {horizon} from {self.baseline_survival}", score.field, group)
            predicted = pool.define(key, -np.expm1(-hazard * np.exp(centred)))

        rows: list[Row] = []
        for edges in _GROUP_EDGES:  # ever coarser, until every group has an observed risk
            levels = [f"{at + 1} of {len(edges) + 1}" for at in range(len(edges) + 1)]
            codes = np.searchsorted(np.array(edges) * sd, centred).astype(np.int16)
            field = pool.define(pool.identify(f"groups at {edges}", score.field, group), Categories(codes, levels))
            parts = group.split([Comparison(field=field, op="eq", value=level) for level in levels])
            found = await attempt(gather(self._risk_group(pool, part, predicted, horizon) for part in parts))
            if not isinstance(found, Withheld):
                rows = [
                    {"cohort": group.cohort, "risk_group": it, **row} for it, row in zip(levels, found, strict=True)
                ]
                if all(row["observed_risk"] is not None for row in rows):
                    return Result(tables={"calibration": rows})
        reason = pool.reason("too few had the event, or were followed to the horizon")
        return Result(tables={"calibration": rows}, notes=[withheld_note("A risk group's observed risk", reason)])

    async def _hazard_at_mean(self, pool: Pool, score: _Score, mean: float, horizon: float) -> float | None:
        """The cumulative hazard by the horizon of someone with the mean score."""
        if self.baseline_survival:
            return float(-np.log(self.baseline_survival) * np.exp(mean))
        if score.source is None or self._source(pool.contract).strata:
            return None
        sample, fitted = score.source.complete.sample, score.source.fit.likelihood
        assert isinstance(fitted, CoxLikelihood)
        centred = (pool.rows.numbers(score.field)[sample.people] - mean).clip(-_LARGEST_SCORE, _LARGEST_SCORE)
        steps = CoxLikelihood(centred[None, :], fitted.sets, fitted.weights).baseline_steps(np.ones(1))
        steps = np.where(fitted.sets.times[fitted.sets.event_time] <= horizon, steps, 0)
        # The sites' hazards, weighted by their events, are a mean over all events.
        events = sample.group.where(self._source(pool.contract).counted_event)
        key = pool.identify(f"hazard by {horizon}", score.field, events)
        return float((await pool.moments(events, key, len(steps) * steps[None, :])).mean[0])

    async def _risk_group(self, pool: Pool, group: Group, predicted: str | None, horizon: float) -> Row:
        follow_up = FollowUpTimes(self.time, [self.counted_event, Not(negated=self.counted_event)], horizon)
        table = await pool.life_table(group, follow_up, await pool.axis([group], follow_up), [horizon])
        observed = 1 - curves.survival(table).at(horizon, "survival")["survival"] if table.given([horizon]) else None
        risk = await attempt(pool.mean(group, predicted)) if predicted else None
        return {
            "n": table.size,
            "predicted_risk": risk.mean[0] if isinstance(risk, Moments) else None,
            "observed_risk": observed,
        }

    def layout(self, result: Result) -> Layout:
        risks = [estimate("predicted_risk", "Predicted risk"), estimate("observed_risk", "Observed risk")]
        return self.term_layout(None) | {
            MAIN: [COHORT, label("label", "Measure"), estimate("estimate", "Estimate"), STD_ERROR, INTERVAL],
            "calibration": [COHORT, label("risk_group", "Risk group"), N, *risks],
        }

    def charts(self, contract: Definitions, result: Result) -> list[Chart]:
        series = {
            cohort: [pair for row in rows if None not in (pair := (row["predicted_risk"], row["observed_risk"]))]
            for cohort, rows in result.by("cohort", "calibration").items()
        }
        return [Scatter(series, f"Predicted risk by {self.horizon or 0:g}", "Observed risk", diagonal=True)]
