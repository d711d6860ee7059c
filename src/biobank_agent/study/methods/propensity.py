"""A treatment comparison weighted by the inverse of the propensity score, with sandwich errors."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import Field

from biobank_agent.cohorts.evaluation import Numbers
from biobank_agent.cohorts.predicates import Not, NumberComparison, Predicate
from biobank_agent.core.text import listed
from biobank_agent.study.disclosure.groups import Group, key_of
from biobank_agent.study.disclosure.pool import Pool, has_value
from biobank_agent.study.language.formulas import as_term, sides, terms_of
from biobank_agent.study.language.nodes import Binary, Call, Node, ScriptError, Unary
from biobank_agent.study.language.signatures import (
    Argument,
    Constant,
    Parameters,
    Scope,
    Signature,
    Writer,
    formula_sides,
    plain_terms,
)
from biobank_agent.study.methods.base import is_known, number_fields
from biobank_agent.study.methods.glm import checked_outcome, outcome_values, outcome_words, written_outcome
from biobank_agent.study.methods.shared.arguments import (
    read_covariates,
    read_follow_up,
    written_covariates,
    written_follow_up,
)
from biobank_agent.study.methods.shared.coefficients import coefficient_columns, coefficient_row
from biobank_agent.study.methods.shared.design import INTERCEPT, Design, Sample
from biobank_agent.study.methods.shared.follow_up import (
    Event,
    Horizon,
    Time,
    by_horizon,
    follow_up_words,
)
from biobank_agent.study.methods.shared.formula import Covariates, Formula, knots_of
from biobank_agent.study.methods.shared.likelihoods import Family, cox_model, glm_model
from biobank_agent.study.methods.shared.regression import Cases, Regression
from biobank_agent.study.methods.shared.risk_sets import RiskSets
from biobank_agent.study.model.charts import Bars, Chart
from biobank_agent.study.model.contract import Definitions, Inputs
from biobank_agent.study.model.results import Result, Withheld
from biobank_agent.study.model.tables import (
    COHORT,
    MAIN,
    Layout,
    N,
    Row,
    estimate,
    label,
)
from biobank_agent.study.pooling.tasks import both, gather

_IMBALANCED = 0.1
_LARGEST_LOG_ODDS = 30


class _OutcomeOnTreatment(Argument):
    """outcome ~ treatment, or Surv(time, event) ~ treatment"""

    def read(self, node: Node, scope: Scope, earlier: Parameters) -> Parameters:
        response, right = formula_sides(node, "outcome ~ treatment")
        variables = plain_terms(right)
        if len(variables) != 1:
            raise ScriptError("name the treatment alone here, and the rest as covariates = ~ age + sex.", right)
        treatment = {"treatment": scope.event(variables[0], as_in_glm=True)}
        if isinstance(response, Call) and response.function == "Surv":
            return treatment | read_follow_up(response, scope)
        return treatment | {"outcome": scope.outcome(response)}

    def write(self, analysis: Any, writer: Writer) -> Node:
        response = written_follow_up(analysis, writer) if analysis.time else written_outcome(analysis, writer)
        return Binary("~", response, as_term(writer.condition(analysis.treatment)))


class _Balanced(Argument):
    """~ terms"""

    named = True

    def read(self, node: Node, scope: Scope, earlier: Parameters) -> Parameters:
        match sides(node):
            case (None, right):
                return {"covariates": read_covariates(terms_of(right), scope)}
        raise ScriptError("a formula with no left side is expected here, as in ~ age + sex.", node)

    def write(self, analysis: Any, writer: Writer) -> Node:
        return Unary("~", written_covariates(analysis.covariates, writer))


class PropensityWeighting(Regression):
    """The effect of a treatment on an outcome or on survival, after weighting the arms to have like covariates."""

    treatment: Predicate
    covariates: Covariates = Field(min_length=1)
    outcome: str | Predicate | None = Field(None, description="A number field, or a predicate; or give time and event.")
    time: Time | None = None
    event: Event | None = None
    horizon: Horizon | None = None
    estimand: Literal["ate", "att"] = Field("ate", description="The effect in everyone, or in the treated.")

    constants = ("horizon",)
    examples = (
        "ipw(size ~ arm, covariates = ~ age + sex)",
        'ipw(Surv(months, status == "dead") ~ arm, covariates = ~ age + sex, estimand = "att")',
    )
    keywords = (
        "propensity",
        "propensity score",
        "propensity weighting",
        "propensity score weighting",
        "propensity weighted",
        "propensity weights",
        "propensity model",
        "propensity score weights",
        "propensity score weighted",
        "inverse probability",
        "inverse probability weighting",
        "inverse probability weighted",
        "inverse probability weights",
        "inverse probability of treatment weighting",
        "weighting by the propensity",
        "iptw",
        "ipw",
    )
    calls = (Signature("ipw", formula=_OutcomeOnTreatment(), covariates=_Balanced(), estimand=Constant("estimand")),)

    def title(self, contract: Definitions) -> str:
        return f"Weighted comparison of those for whom {contract.in_words(self.treatment)}"

    def explain(self, contract: Definitions) -> str:
        if self.time and self.event:
            outcome = follow_up_words(contract, self.time, self.event, self.horizon)
        else:
            outcome = f"The outcome is {outcome_words(contract, self._result())}."
        return (
            f"The chance that {contract.in_words(self.treatment)} was modelled by logistic regression on "
            f"{self.formula(contract).words()}. People were weighted by its inverse to estimate the effect in "
            f"{'everyone' if self.estimand == 'ate' else 'the treated'}, with robust errors that treat the weights as "
            f"known. {outcome}"
        )

    def formula(self, contract: Definitions) -> Formula:
        return Formula.of(contract, self.covariates)

    def limits(self) -> list[tuple[str, float]]:
        horizon = [(self.time, self.horizon)] if self.time and self.horizon else []
        return horizon + knots_of(self.covariates)

    def outcome_inputs(self, contract: Definitions) -> Inputs:
        time = number_fields(contract, self.time) if self.time else []
        return [self.treatment, checked_outcome(contract, self._result()), *time]

    def has_outcome(self, pool: Pool) -> list[Predicate]:
        result = self._result()
        conditions = [is_known(self.treatment), has_value(result) if isinstance(result, str) else is_known(result)]
        if self.time:
            conditions.append(NumberComparison(field=self.time, op="ge", value=0))
        return conditions

    def cases(self) -> Cases:
        return Cases("treated people", self.treatment, needs_others=True)

    async def fit_cohort(self, pool: Pool, cohort: str) -> Result:
        complete = await self.complete_cases(pool, cohort)
        sample = complete.sample
        design = await Design.of(pool, self.formula(pool.contract), sample, intercept=True)
        columns, treated = design.columns(pool.rows, sample.people), sample.outcomes[0]
        model = glm_model(
            pool.identify("outcome", self.treatment), "binomial", design.keys, columns, treated.astype(float)
        )
        score = await pool.fit(sample.group, model, await design.unsupported(pool, sample, pool.protected))

        # Protected weights come from the noised score, so that a person's part in making them is already hidden.
        odds = np.exp((score.coefficients @ columns).clip(-_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS))
        weights = np.where(treated, 1, odds)
        if self.estimand == "ate":
            weights *= 1 + 1 / odds
        key = key_of("weights", self.estimand, model.key, *sorted(design.keys))
        effect, balance = await both(
            self._effect(pool, sample, weights, key), self._balance(pool, sample, design, weights, key)
        )
        head = {"cohort": cohort, "term": "treatment", "label": pool.contract.in_words(self.treatment)}
        return Result.joined([Result(rows=[head | effect], notes=[complete.note]), balance])

    async def _effect(self, pool: Pool, sample: Sample, weights: Numbers, weights_key: str) -> Row:
        result, treated = self._result(), sample.outcomes[0].astype(float)
        outcome = outcome_values(pool.rows, result)[sample.people]
        key = pool.identify(f"effect to {self.horizon} with {weights_key}", result, *filter(None, [self.time]))
        if pool.protected:
            sides = [outcome != 0] if self.time else [outcome != 0, outcome != 1]
            cells = [np.count_nonzero(arm & side) for arm in sample.outcomes for side in sides]
            small, _ = await pool.small_and_empty(pool.identify(key, sample.group), cells)
            if small.any():
                raise pool.withheld("an arm has too few people with one of the outcomes")
        if self.time:
            time = np.minimum(pool.rows.numbers(self.time)[sample.people], self.horizon or np.inf)
            model = cox_model(key, ["treatment"], treated[None, :], RiskSets.of(time, outcome > 0), weights)
        else:
            family: Family = "gaussian" if isinstance(result, str) else "binomial"
            columns = np.vstack([np.ones(len(treated)), treated])
            model = glm_model(key, family, [INTERCEPT, "treatment"], columns, outcome, weights=weights)
        fit = await pool.fit(sample.group, model)
        if reason := fit.reasons[-1]:
            raise Withheld(reason)
        return coefficient_row(fit.estimates[-1], fit.errors[-1], self._ratio() is not None, None, fit.noise_share)

    async def _balance(self, pool: Pool, sample: Sample, design: Design, weights: Numbers, key: str) -> Result:
        terms = [design.terms[at] for at in design.effects if design.terms[at].is_named]
        columns = Design(terms).columns(pool.rows, sample.people)
        groups = sample.group.split([self.treatment, Not(negated=self.treatment)])
        arms = await gather(
            _weighted_arm(pool, group, pool.identify(key, group), columns[:, members], weights[members])
            for group, members in zip(groups, sample.outcomes, strict=True)
        )
        treated, untreated = arms
        if not min(treated.effective_n, untreated.effective_n) >= 2 * pool.min_cell:
            raise pool.withheld("a few people carry nearly all the weight, because the arms hardly overlap")
        spread = np.sqrt((treated.variances + untreated.variances) / 2)
        before = (treated.means - untreated.means) / spread
        after = (treated.weighted_means - untreated.weighted_means) / spread

        head, notes = {"cohort": sample.group.cohort}, []
        if off := [term.label for term, gap in zip(terms, after, strict=True) if abs(gap) > _IMBALANCED]:
            notes.append(f"After weighting, the arms still differ by more than {_IMBALANCED} SD in {listed(off)}.")
        balance = [
            head | {"term": term.name, "label": term.label, "smd_before": before[at], "smd_after": after[at]}
            for at, term in enumerate(terms)
        ]
        sizes = [
            head | {"arm": name, "n": arm.n, "effective_n": arm.effective_n}
            for name, arm in zip(("treated", "untreated"), arms, strict=True)
        ]
        return Result(notes=notes, tables={"balance": balance, "arms": sizes})

    def layout(self, result: Result) -> Layout:
        term = label("label", "Term")
        return {
            MAIN: [COHORT, term, *coefficient_columns(self._ratio())],
            "balance": [COHORT, term, estimate("smd_before", "SMD before"), estimate("smd_after", "SMD after")],
            "arms": [COHORT, label("arm", "Arm"), N, estimate("effective_n", "Effective n")],
        }

    def charts(self, contract: Definitions, result: Result) -> list[Chart]:
        series: dict[str, dict[str, float]] = {"before weighting": {}, "after weighting": {}}
        for row in result.rows_of("balance"):
            name = f"{row['label']} ({row['cohort']})" if len(self.cohorts) > 1 else row["label"]
            for when in ("before", "after"):
                if row[f"smd_{when}"] is not None:
                    series[f"{when} weighting"][name] = abs(row[f"smd_{when}"])
        return [Bars(series, "Absolute standardised difference")]

    def _ratio(self) -> str | None:
        if self.time:
            return "Hazard ratio"
        return None if isinstance(self.outcome, str) else "Odds ratio"

    def _result(self) -> str | Predicate:
        if self.outcome is None and self.time and self.event:
            return by_horizon(self.time, self.event, self.horizon)
        if self.outcome is None or self.time or self.event or self.horizon:
            raise ValueError("give either 'outcome', or 'time' and 'event'")
        return self.outcome


@dataclass(frozen=True)
class _WeightedArm:
    n: int
    effective_n: float
    means: Numbers
    variances: Numbers
    weighted_means: Numbers


async def _weighted_arm(pool: Pool, group: Group, key: str, columns: Numbers, weights: Numbers) -> _WeightedArm:
    plain = await pool.moments(group, key, np.vstack([weights, columns]))
    n, means = int(plain.n[0]), plain.mean[1:]
    # For the effect in the treated, all their weights are 1.
    mean_weight, weight_variance = np.fmax(plain.mean[0], plain.shared_value[0]), np.nan_to_num(plain.variance[0])
    shifts = await pool.moments(group, f"weighted {key}", weights * (columns - np.nan_to_num(means)[:, None]))
    effective_n = n / (1 + weight_variance * (n - 1) / n / mean_weight**2)
    return _WeightedArm(n, effective_n, means, plain.variance[1:], means + shifts.mean / mean_weight)
