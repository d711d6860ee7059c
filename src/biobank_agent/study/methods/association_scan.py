"""One regression for each member of a panel. R: glm(outcome ~ member + covariates), for each."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from biobank_agent.cohorts.evaluation import Mask, Numbers
from biobank_agent.cohorts.predicates import Predicate
from biobank_agent.study.disclosure.models import Fit, Model
from biobank_agent.study.disclosure.pool import Pool, has_value
from biobank_agent.study.language.signatures import Signature, Variable
from biobank_agent.study.methods.glm import Glm, ModelFamily, OutcomeOnTerms, outcome_words
from biobank_agent.study.methods.shared.design import Sample
from biobank_agent.study.methods.shared.distributions import (
    normal_p,
    t_p,
)
from biobank_agent.study.methods.shared.formula import Covariates
from biobank_agent.study.methods.shared.likelihoods import glm_model
from biobank_agent.study.methods.shared.risk_sets import Indexes
from biobank_agent.study.methods.shared.scans import scan_layout, scan_result, volcano
from biobank_agent.study.model.charts import Chart
from biobank_agent.study.model.contract import Definitions, Inputs
from biobank_agent.study.model.results import Result
from biobank_agent.study.model.tables import (
    Layout,
)
from biobank_agent.study.pooling.tasks import attempt, both, gather

MAX_SUMS = 1_000_000
"""For each step of an exact scan, whose models are all fitted together."""
_ITERATIONS = 15
_SETTLED = 1e-11
_CELLS_AT_ONCE = 2**15
_PROTECTED_FITS_AT_ONCE = 100


class AssociationScan(Glm):
    """A linear or logistic model for each member of a panel, such as variants, with false-discovery control."""

    family: Literal["gaussian", "binomial"]
    covariates: Covariates = []
    panel: str = Field(description="A panel field. Each member enters a model of its own.")
    false_discovery_rate: float = Field(0.05, gt=0, lt=1)

    constants = ("false_discovery_rate",)
    examples = ('association_scan(size ~ age + sex, panel = variants("chr1:100-900"))',)
    keywords = ("scan", "association scan")
    calls = (
        Signature(
            "association_scan",
            formula=OutcomeOnTerms(),
            panel=Variable("panel", ("panel",), named=True),
            family=ModelFamily(),
            defaults={"family": "gaussian"},
        ),
    )

    def title(self, contract: Definitions) -> str:
        return f"Association of {contract.label(self.panel)} with {outcome_words(contract, self.outcome)}"

    def explain(self, contract: Definitions) -> str:
        formula, model = self.formula(contract), "linear" if self.family == "gaussian" else "logistic"
        adjusted = f", adjusted for {formula.words()}," if formula.terms else ""
        return (
            f"For each member of {contract.label(self.panel)}, a {model} model of "
            f"{outcome_words(contract, self.outcome)}{adjusted} was fitted to complete cases. "
            "P-values were adjusted by the Benjamini-Hochberg method."
        )

    def outcome_inputs(self, contract: Definitions) -> Inputs:
        members = len(contract.field(self.panel, "panel").members)
        if members * len(self.cohorts) * _sums_each(self.formula(contract).width + 2) > MAX_SUMS:
            raise ValueError("the scan is too large; split the panel over several studies, or use fewer covariates")
        return [*super().outcome_inputs(contract), self.panel]

    def has_outcome(self, pool: Pool) -> list[Predicate]:
        has_any = ~np.isnan(pool.rows.panels[self.panel]).all(axis=1)
        measured = pool.define(pool.identify("any member", self.panel), np.where(has_any, 1.0, np.nan))
        return [*super().has_outcome(pool), has_value(measured)]

    async def fit_cohort(self, pool: Pool, cohort: str) -> Result:
        complete, design, model = await self.prepare(pool, cohort)
        sample, members = complete.sample, pool.contract.fields[self.panel].members
        values = pool.rows.panels[self.panel].T
        if len(sample.people) < pool.rows.size:
            values = values[:, sample.people]
        unsupported, rare = await both(
            design.unsupported(pool, sample, pool.protected), self._too_few_differ(pool, sample, values)
        )
        if pool.protected:
            estimates, errors, df = await self._one_by_one(pool, sample, model, unsupported, rare)
        else:
            null = await pool.fit(sample.group, model, unsupported)
            estimates, errors, df = await _all_together(pool, model, null, values, rare)
        p = t_p(estimates / errors, df) if self.family == "gaussian" else normal_p(estimates / errors)
        reason = pool.reason(f"fewer than {pool.min_cell} people differ from the rest, or there is no finite estimate")
        columns = {"estimate": estimates, "std_error": errors, "p": p}
        scanned = scan_result(cohort, members, columns, self.false_discovery_rate, [reason])
        return Result.joined([scanned, Result(notes=[complete.note])])

    async def _too_few_differ(self, pool: Pool, sample: Sample, values: Numbers) -> Mask:
        """For each member, whether few people of some outcome differ from no copy, one copy or two."""
        outcomes = sample.outcomes if pool.protected else [np.ones(len(sample.people), bool)]
        by_outcome, counts = np.array(outcomes, np.float32).T, []
        step = max(1, 8 * _CELLS_AT_ONCE // max(len(sample.people), 1))
        for start in range(0, len(values), step):
            block = values[start : start + step]
            held = (~np.isnan(block)).astype(np.float32) @ by_outcome
            counts.append(np.hstack([held - (block == copies).astype(np.float32) @ by_outcome for copies in range(3)]))
        key = pool.identify("differing", sample.group, self.panel, self.outcome)
        small, _ = await pool.small_and_empty(key, np.concatenate(counts))
        return np.asarray(small.any(axis=1))

    async def _one_by_one(self, pool: Pool, sample: Sample, null: Model, unsupported: Mask, rare: Mask) -> Numbers:
        """Each member's estimate, standard error and degrees of freedom, from a protected fit of its own."""

        async def fit(at: int) -> Fit:
            name = pool.identify(f"member {pool.contract.fields[self.panel].members[at]}", self.panel)
            values = pool.rows.panels[self.panel][:, at]
            group = sample.group.where(has_value(pool.define(name, values)))
            held = ~np.isnan(values[sample.people])
            columns = np.vstack([null.columns, values[sample.people]])[:, held]
            assert null.outcome is not None
            model = glm_model(null.key, self.family, [*null.terms, name], columns, null.outcome[held])
            return await pool.fit(group, model, np.append(unsupported, False))

        found = np.full((3, len(rare)), np.nan)
        wanted = np.flatnonzero(~rare).tolist()
        for start in range(0, len(wanted), _PROTECTED_FITS_AT_ONCE):
            some = wanted[start : start + _PROTECTED_FITS_AT_ONCE]
            for at, fitted in zip(some, await gather(attempt(fit(at)) for at in some), strict=True):
                if isinstance(fitted, Fit):
                    found[:, at] = fitted.estimates[-1], fitted.errors[-1], fitted.residual_df
        return found

    def layout(self, result: Result) -> Layout:
        return scan_layout("estimate", "Estimate")

    def charts(self, contract: Definitions, result: Result) -> list[Chart]:
        effect = "Change in the outcome" if self.family == "gaussian" else "Log odds ratio"
        return [
            volcano(rows, "estimate", f"{effect}, per unit ({cohort})", self.false_discovery_rate)
            for cohort, rows in result.by("cohort").items()
        ]


async def _all_together(pool: Pool, model: Model, null: Fit, values: Numbers, rare: Mask) -> Numbers:
    """Each member's exact estimate, standard error and degrees of freedom, by Newton steps taken side by side."""
    assert model.outcome is not None
    shared = null.likelihood.columns[~null.aliased]
    size = len(shared) + 1
    coefficients = np.tile(np.append(null.centred_coefficients[~null.aliased], 0), (len(rare), 1))
    found = np.full((3, len(rare)), np.nan)
    open_ = np.flatnonzero(~rare)
    for _ in range(_ITERATIONS):
        if not len(open_):
            break
        own = _scan_sums(shared, model.outcome, model.is_linear, values, open_, coefficients[open_])
        n, squares, score, information = _unpacked(await pool.exact_total(model.key, own), size)
        scale = 1 / np.sqrt(np.einsum("vii->vi", information))
        scaled = np.nan_to_num(information * scale[:, :, None] * scale[:, None, :], posinf=0)
        usable = (np.linalg.eigvalsh(scaled)[:, 0] > 1e-11) & (n > size)
        scaled[~usable] = np.eye(size)
        covariance = np.linalg.inv(scaled) * scale[:, :, None] * scale[:, None, :]
        step = np.einsum("vij,vj->vi", covariance, score)
        gain = np.einsum("vi,vi->v", step, score)
        coefficients[open_] += step
        done = usable & ((gain < _SETTLED) | model.is_linear)
        dispersion = (squares - gain) / (n - size) if model.is_linear else 1
        errors = np.sqrt(covariance[:, -1, -1] * dispersion)
        found[:, open_[done]] = coefficients[open_[done], -1], errors[done], (n - size)[done]
        open_ = open_[usable & ~done]
    return found


def _sums_each(size: int) -> int:
    return 2 + size + size * (size + 1) // 2


def _scan_sums(
    shared: Numbers, outcome: Numbers, is_linear: bool, members: Numbers, wanted: Indexes, coefficients: Numbers
) -> Numbers:
    """For each wanted member: people, the residuals' sum of squares, the score and the information's lower half."""
    rows, columns = np.tril_indices(len(shared))
    pairs, parts = (shared[rows] * shared[columns]).T, []
    step = max(1, _CELLS_AT_ONCE // max(len(outcome), 1))
    for start in range(0, len(wanted), step):
        values, at = members[wanted[start : start + step]].astype(float), coefficients[start : start + step]
        gaps = np.flatnonzero(np.isnan(values))
        values.flat[gaps] = 0
        mean = at[:, :-1] @ shared
        mean += at[:, -1:] * values
        if is_linear:
            weight = np.ones_like(mean)
        else:
            np.exp(np.negative(mean, out=mean), out=mean)
            np.reciprocal(np.add(mean, 1, out=mean), out=mean)
            weight = mean - mean * mean
        residual = np.subtract(outcome, mean, out=mean)
        weight.flat[gaps] = residual.flat[gaps] = 0
        weighted = weight * values
        people = len(outcome) - np.bincount(gaps // max(len(outcome), 1), minlength=len(values))
        score = [residual @ shared.T, np.vecdot(residual, values)]
        information = [weight @ pairs, weighted @ shared.T, np.vecdot(weighted, values)]
        parts.append(np.column_stack([people, np.vecdot(residual, residual), *score, *information]))
    return np.concatenate(parts)


def _unpacked(sums: Numbers, size: int) -> Sequence[Numbers]:
    information, (rows, columns) = np.empty((len(sums), size, size)), np.tril_indices(size)
    information[:, rows, columns] = information[:, columns, rows] = sums[:, 2 + size :]
    return sums[:, 0], sums[:, 1], sums[:, 2 : 2 + size], information
