"""Generalised linear models. R: glm(outcome ~ covariates, family)."""

from collections.abc import Sequence
from typing import Any, ClassVar

from pydantic import Field

from biobank_agent.cohorts.evaluation import Numbers
from biobank_agent.cohorts.predicates import Not, NumberComparison, Predicate
from biobank_agent.study.disclosure.models import Fit, Model
from biobank_agent.study.disclosure.pool import Pool, has_value
from biobank_agent.study.language import binding
from biobank_agent.study.language.nodes import SITE as SITE_NODE
from biobank_agent.study.language.nodes import Binary, Call, Name, Node, ScriptError, Text, call
from biobank_agent.study.language.signatures import Argument, Parameters, Scope, Signature, Writer, formula_sides
from biobank_agent.study.methods.base import is_known, number_fields
from biobank_agent.study.methods.shared.arguments import read_covariates, specials, written_covariates
from biobank_agent.study.methods.shared.cross_site import agreement_between_sites
from biobank_agent.study.methods.shared.design import Design
from biobank_agent.study.methods.shared.formula import SITE, Covariates, Formula, knots_of
from biobank_agent.study.methods.shared.likelihoods import Family, glm_model
from biobank_agent.study.methods.shared.regression import Cases, CompleteCases, Regression, overall_test, term_results
from biobank_agent.study.model.charts import Chart
from biobank_agent.study.model.contract import Definitions, Inputs
from biobank_agent.study.model.results import Result, Withheld
from biobank_agent.study.model.rows import Rows
from biobank_agent.study.model.tables import Layout
from biobank_agent.study.pooling.tasks import attempt, both

_MODELS = {"gaussian": "Linear", "binomial": "Logistic", "poisson": "Poisson"}
_RATIOS = {"binomial": "Odds ratio", "poisson": "Rate ratio"}
_LINKS = {"gaussian": "identity", "binomial": "logit", "poisson": "log"}
_OVERDISPERSED = 1.5


class OutcomeOnTerms(Argument):
    """outcome ~ terms + offset(log(time))"""

    def read(self, node: Node, scope: Scope, earlier: Parameters) -> Parameters:
        response, right = formula_sides(node, "outcome ~ age + sex")
        offsets, terms = specials(right, "offset")
        if earlier["family"] == "binomial":
            outcome: str | Predicate = scope.event(response, as_in_glm=True)
        else:
            outcome = scope.outcome(response)
        parameters = {"outcome": outcome, "covariates": read_covariates(terms, scope)}
        match offsets:
            case []:
                return parameters
            case [Call(function="log", positional=(exposure,), named=())]:
                return parameters | {"exposure": scope.field(exposure, "number")}
        raise ScriptError("the one offset that is supported is a logarithm, as in offset(log(time)).", offsets[-1])

    def write(self, analysis: Any, writer: Writer) -> Node:
        further: list[Node] = []
        if analysis.site_term:
            further.append(SITE_NODE)
        if analysis.exposure:
            further.append(call("offset", call("log", writer.field(analysis.exposure))))
        return Binary("~", written_outcome(analysis, writer), written_covariates(analysis.covariates, writer, *further))


class ModelFamily(Argument):
    """binomial, "binomial" or binomial(link = "logit")"""

    required = False
    named = True

    def read(self, node: Node, scope: Scope, earlier: Parameters) -> Parameters:
        match node:
            case Name(name=family) | Text(value=family) | Call(function=family) if family in _LINKS:
                link = binding.bind(node, ["link"]).get("link") if isinstance(node, Call) else None
                if link not in (None, Name(_LINKS[family]), Text(_LINKS[family])):
                    raise ScriptError(f"only the {_LINKS[family]} link of this family is supported.", link)
                return {"family": family}
        raise ScriptError("this family is not supported. Use gaussian, binomial or poisson.", node)

    def write(self, analysis: Any, writer: Writer) -> Node:
        return Name(analysis.family)


def written_outcome(analysis: Any, writer: Writer) -> Node:
    outcome = analysis.outcome
    return writer.field(outcome) if isinstance(outcome, str) else writer.condition(outcome)


class Glm(Regression):
    """Linear, logistic or Poisson regression, with a test of whether sites agree."""

    family: Family
    outcome: str | Predicate = Field(description="A number field, or a predicate that is true for cases.")
    covariates: Covariates
    exposure: str | None = Field(None, description="For Poisson: a number field whose logarithm is the offset.")
    site_term: bool = Field(False, description="Give each site its own intercept.")

    examples: ClassVar[Sequence[str]] = (
        "lm(log(size) ~ arm * sex + age + I(age^2))",
        "glm(size > 20 ~ arm + rcs(age, c(40, 55, 70)), family = binomial)",
        "glm(visits ~ arm + offset(log(months)), family = poisson)",
    )
    keywords: ClassVar[tuple[str, ...]] = ("model", "regression", "regress", "multivariable", "multivariate", "glm")
    calls: ClassVar[Sequence[Signature]] = (
        Signature("lm", formula=OutcomeOnTerms(), sets={"family": "gaussian"}),
        Signature("glm", formula=OutcomeOnTerms(), family=ModelFamily(), defaults={"family": "gaussian"}),
    )

    def title(self, contract: Definitions) -> str:
        return f"{_MODELS[self.family]} regression of {outcome_words(contract, self.outcome)}"

    def explain(self, contract: Definitions) -> str:
        offset = f", with {contract.label(self.exposure)} as exposure" if self.exposure else ""
        return f"{self.title(contract)} on {self.formula(contract).words()} was fitted to complete cases{offset}."

    def formula(self, contract: Definitions) -> Formula:
        return Formula.of(contract, [*self.covariates, SITE] if self.site_term else self.covariates)

    def limits(self) -> list[tuple[str, float]]:
        return knots_of(self.covariates)

    def singles_out_sites(self) -> bool:
        return self.site_term or SITE in self.covariates or super().singles_out_sites()

    def outcome_inputs(self, contract: Definitions) -> Inputs:
        inputs = [checked_outcome(contract, self.outcome)]
        if self.exposure:
            if self.family != "poisson":
                raise ValueError("only the poisson family takes an 'exposure'")
            inputs += number_fields(contract, self.exposure)
        return inputs

    def has_outcome(self, pool: Pool) -> list[Predicate]:
        conditions = [self._possible()]
        if self.exposure:
            conditions.append(NumberComparison(field=self.exposure, op="gt", value=0))
        return conditions

    def cases(self) -> Cases | None:
        if not isinstance(self.outcome, str):
            return Cases("cases", self.outcome, needs_others=self.family != "poisson")
        if self.family == "gaussian":
            return None
        return Cases("cases", NumberComparison(field=self.outcome, op="gt", value=0), self.family == "binomial")

    async def prepare(self, pool: Pool, cohort: str) -> tuple[CompleteCases, Design, Model]:
        impossible = pool.cohort(cohort).where(Not(negated=self._possible()))
        miscoded, complete = await both(pool.size(impossible), attempt(self.complete_cases(pool, cohort)))
        if miscoded and isinstance(self.outcome, str) and self.family != "gaussian":
            needed = "0 or 1; write the outcome as a predicate" if self.family == "binomial" else "a count of 0 or more"
            raise pool.withheld(f"{pool.contract.label(self.outcome)} must be {needed}")
        if isinstance(complete, Withheld):
            raise complete

        people = complete.sample.people
        design = await Design.of(pool, self.formula(pool.contract), complete.sample, intercept=True)
        key = pool.identify("outcome", self.outcome, *filter(None, [self.exposure]))
        outcome = outcome_values(pool.rows, self.outcome)[people]
        exposure = pool.rows.numbers(self.exposure)[people] if self.exposure else None
        model = glm_model(key, self.family, design.keys, design.columns(pool.rows, people), outcome, exposure)
        return complete, design, model

    async def fit_cohort(self, pool: Pool, cohort: str) -> Result:
        complete, design, model = await self.prepare(pool, cohort)
        sample, is_linear = complete.sample, self.family == "gaussian"
        fit = await pool.fit(sample.group, model, await design.unsupported(pool, sample, pool.protected))

        summary, notes = dict(complete.summary), [complete.note]
        if is_linear:
            summary["r_squared"] = _r_squared(design, fit)
        if self.family == "poisson":
            summary["dispersion"] = fit.dispersion
            if isinstance(self.outcome, str):  # people with any were counted, which is not the number of events
                summary["events"] = None
            if (fit.dispersion or 0) > _OVERDISPERSED:
                notes.append("The counts vary more than Poisson counts do, so the intervals are too narrow.")
        return Result.joined(
            [
                Result(notes=notes, tables={"model": [summary]}),
                term_results(cohort, design, fit, not is_linear, fit.residual_df if is_linear else None),
                Result(tests=[] if is_linear else overall_test(cohort, design, fit)),
                await agreement_between_sites(pool, sample, design, model, fit, not is_linear),
            ]
        )

    def layout(self, result: Result) -> Layout:
        return self.term_layout(_RATIOS.get(self.family))

    def charts(self, contract: Definitions, result: Result) -> list[Chart]:
        return self.term_forest(result, _RATIOS.get(self.family))

    def _possible(self) -> Predicate:
        if not isinstance(self.outcome, str):
            return is_known(self.outcome)
        if self.family == "gaussian":
            return has_value(self.outcome)
        if self.family == "binomial":
            return NumberComparison(field=self.outcome, op="in", value=[0, 1])
        return NumberComparison(field=self.outcome, op="ge", value=0)


def checked_outcome(contract: Definitions, outcome: str | Predicate) -> str | Predicate:
    if isinstance(outcome, str):
        contract.field(outcome, "number")
    return outcome


def outcome_values(rows: Rows, outcome: str | Predicate) -> Numbers:
    return rows.numbers(outcome) if isinstance(outcome, str) else rows.truth(outcome).true.astype(float)


def outcome_words(contract: Definitions, outcome: str | Predicate) -> str:
    return contract.label(outcome) if isinstance(outcome, str) else f"whether {contract.in_words(outcome)}"


def _r_squared(design: Design, fit: Fit) -> float | None:
    if fit.log_likelihoods:
        first, last = fit.log_likelihoods
        return 1 - last / first
    wald = fit.wald([at for at in design.effects if design.terms[at].is_named])
    if wald is None:
        return None
    explained = wald[0] / (1 - fit.noise_share)
    return explained / (explained + fit.residual_df)
