"""Pearson's correlation. R: cor.test."""

from itertools import combinations, product
from typing import Annotated

import numpy as np
from pydantic import Field

from biobank_agent.core.text import listed
from biobank_agent.study.disclosure.groups import Group
from biobank_agent.study.disclosure.pool import Pool, has_value
from biobank_agent.study.language.signatures import Only, Signature, Variables
from biobank_agent.study.methods.base import Method, number_fields, withheld_note
from biobank_agent.study.methods.shared.design import Design, Sample
from biobank_agent.study.methods.shared.distributions import (
    Z,
    is_borderline,
    t_p,
)
from biobank_agent.study.methods.shared.formula import Formula
from biobank_agent.study.methods.shared.likelihoods import glm_model
from biobank_agent.study.model.charts import Chart, Forest, forest_items
from biobank_agent.study.model.contract import Definitions, Inputs, Names
from biobank_agent.study.model.results import Result, Withheld
from biobank_agent.study.model.rows import Rows
from biobank_agent.study.model.tables import (
    BORDERLINE,
    COHORT,
    FEW,
    FIELD,
    INTERVAL,
    MAIN,
    Column,
    Layout,
    N,
    P,
    Row,
    estimate,
)
from biobank_agent.study.pooling.tasks import attempt, both, gather


class Correlation(Method):
    """Pearson's correlation between each pair of numbers, among the people who have both."""

    fields: Annotated[Names, Field(min_length=2, max_length=30)]

    examples = ("cor.test(age, size)",)
    keywords = (
        "correlation",
        "correlate",
        "correlated",
        "correlation matrix",
        "pearson",
        "scatter plot",
        "scatterplot",
        "covary",
    )
    calls = (
        Signature("cor.test", x=Variables("fields"), y=Variables("fields", required=False), method=Only(("pearson",))),
    )

    def title(self, contract: Definitions) -> str:
        return f"Correlation of {listed(map(contract.label, self.fields))}"

    def explain(self, contract: Definitions) -> str:
        return f"Pearson's correlations of {listed(map(contract.label, self.fields))} were computed on complete pairs."

    def parts(self, contract: Definitions) -> list[Inputs]:
        return list(combinations(number_fields(contract, *self.fields), 2))

    async def run(self, rows: Rows, pool: Pool) -> Result:
        parts = []
        for cohort, (at, field) in product(self.cohorts, enumerate(self.fields)):
            # A fit holds a copy of its columns, so the pairs take turns in small batches.
            parts += await gather(_row(pool, cohort, field, other) for other in self.fields[at + 1 :])
        return Result.joined(parts)

    def layout(self, result: Result) -> Layout:
        other = Column(key="other_field", kind="field", heading="With")
        return {MAIN: [COHORT, FIELD, other, N, estimate("r", "r"), INTERVAL, P]}

    def charts(self, contract: Definitions, result: Result) -> list[Chart]:
        rows = result.rows_of(MAIN)
        labels = [f"{contract.label(r['field'])} and {contract.label(r['other_field'])}, {r['cohort']}" for r in rows]
        return [Forest(forest_items(labels, rows, "r"), "Correlation", null=0)]


async def _row(pool: Pool, cohort: str, field: str, other: str) -> Result:
    group = pool.cohort(cohort, [field, other]).where(has_value(field), has_value(other))
    row: Row = {"cohort": cohort, "field": field, "other_field": other, "n": await pool.size(group) or FEW}
    found = await attempt(_correlate(pool, group, field, other))
    if isinstance(found, Withheld):
        subject = f"The correlation of {listed(map(pool.contract.label, (field, other)))} in {cohort}"
        return Result(rows=[row | dict.fromkeys(["r", "lower", "upper", "p"])], notes=[withheld_note(subject, found)])
    return Result(rows=[row | found])


async def _correlate(pool: Pool, group: Group, *fields: str) -> Row:
    """From the t statistic of a slope, so that a model's rules hold for it."""
    outcome, covariate = sorted(fields, key=lambda name: pool.identify("number", name))
    people = np.flatnonzero(pool.members(group))
    sample = Sample(group, people, [np.ones(len(people), bool)])
    design = await Design.of(pool, Formula.of(pool.contract, [covariate]), sample, intercept=True)
    columns, values = design.columns(pool.rows, people), pool.rows.numbers(outcome)[people]
    model = glm_model(pool.identify("correlation", outcome), "gaussian", design.keys, columns, values)
    unsupported, _ = await both(design.unsupported(pool, sample, pool.protected), pool.mean(group, outcome))
    fit = await pool.fit(group, model, unsupported)
    if reason := fit.reasons[1]:
        raise Withheld(reason)

    df, widening = fit.residual_df, (1 - fit.noise_share) ** -0.5
    z = np.arcsinh(fit.estimates[1] / fit.errors[1] * widening / np.sqrt(df))
    margin = Z * widening / np.sqrt(df - 1)
    p = t_p(fit.estimates[1] / fit.errors[1], df)
    row: Row = {"r": np.tanh(z), "lower": np.tanh(z - margin), "upper": np.tanh(z + margin), "p": p}
    if is_borderline(p, fit.noise_share):
        row[BORDERLINE] = True
    return row
