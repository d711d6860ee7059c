"""Whether sites agree on a model's effects, and the two-stage meta-analysis of their own estimates."""

from collections.abc import Mapping

import numpy as np

from biobank_agent.cohorts.evaluation import Numbers
from biobank_agent.study.disclosure.models import Fit, Model
from biobank_agent.study.disclosure.newton import inverse
from biobank_agent.study.disclosure.pool import Pool
from biobank_agent.study.methods.shared.coefficients import coefficient_columns, coefficient_row
from biobank_agent.study.methods.shared.design import Design, Sample
from biobank_agent.study.methods.shared.distributions import chi_square_test, format_p
from biobank_agent.study.model.results import Result
from biobank_agent.study.model.tables import COHORT, Layout, Row, estimate, label


def cross_site_layout(ratio: str | None) -> Layout:
    head, effect = [COHORT, label("term", "Term")], coefficient_columns(ratio)
    spread = [estimate("tau_squared", "τ²"), estimate("i_squared", "I²")]
    return {
        "site_estimates": [*head, label("site", "Site"), *effect],
        "meta_analysis": [*head, *effect, *spread],
        "leave_one_out": [*head, label("without", "Without"), *effect, *spread],
    }


async def agreement_between_sites(
    pool: Pool, sample: Sample, design: Design, model: Model, pooled: Fit, ratio: bool
) -> Result:
    """Cochran's Q over all effects at once comes from sums alone, so it shows no site's own estimate."""
    cohort = sample.group.cohort
    effects = [at for at in design.effects if np.isfinite(pooled.estimates[at])]
    size = len(effects)
    if not effects or len(sample.group.sites) < 2:
        return Result()
    # A protected fit starts afresh, so that nothing of the other sites' rows is in it.
    start = pooled.coefficients if pooled.testable.all() and not pool.protected else None

    async def own_fit(alone: Pool) -> Fit:
        if await alone.required_size(sample.group) < alone.min_cell * len(design.terms):
            raise alone.withheld("the site is too small")
        return await alone.fit(sample.group, model, await design.unsupported(alone, sample, strict=True), start)

    def sums(own: Fit | None) -> Numbers:
        precision, gap, shared = np.zeros((size, size)), np.zeros(size), np.zeros((2, size))
        given = np.isfinite(own.estimates[effects]) if own else np.zeros(size, bool)
        if own and given.any():
            terms = np.array(effects)[given]
            precision[np.ix_(given, given)] = inverse(own.covariance[np.ix_(terms, terms)])
            gap[given] = own.estimates[terms] - pooled.estimates[terms]
            shared[:, given] = own.estimates[terms], own.errors[terms]
        weighted = precision @ gap
        head = [given.any(), given.sum(), gap @ weighted]
        return np.concatenate([head, weighted, precision.ravel(), pool.in_own_row(shared.ravel()).ravel()])

    totals = await pool.total_of_sites(pool.identify(f"agreement on {model.key}", sample.group), own_fit, sums)
    (fitted, estimated, squares), weighted, precision, shared = np.split(totals, np.cumsum([3, size, size**2]))
    precision = precision.reshape(size, size)
    df = round(estimated) - np.count_nonzero(np.diag(precision))
    if fitted < 2 or df < 1:
        return Result(notes=[f"In {cohort}, too few sites can fit the model alone to test whether they agree."])

    q = squares - weighted @ inverse(precision) @ weighted
    test = chi_square_test("Agreement between sites (Cochran's Q)", q, df, pooled.noise_share, cohort)
    verdict = "are compatible across sites"
    if (test.p or 0) < 0.05:
        verdict = "differ between sites, so the pooled ones are averages"
    parts = [Result(tests=[test], notes=[f"In {cohort}, the effects {verdict} ({format_p(test.p)})."])]
    by_site = dict(zip(pool.terms.sharing_sites, shared.reshape(-1, 2, size), strict=True))
    for place, at in enumerate(effects):
        own = {site: pairs[:, place] for site, pairs in by_site.items() if pairs[1, place] > 0}
        parts.append(_meta_analysis({"cohort": cohort, "term": design.terms[at].name}, own, ratio))
    return Result.joined(parts)


def _meta_analysis(head: Row, by_site: Mapping[str, Numbers], ratio: bool) -> Result:
    """`by_site` has each site's estimate and standard error."""
    if len(by_site) < 2:
        return Result()
    pairs = np.array(list(by_site.values()))
    estimates, left_out = [], []
    for at, (site, (value, error)) in enumerate(by_site.items()):
        estimates.append(head | {"site": site} | coefficient_row(value, error, ratio))
        if len(by_site) > 2:
            left_out.append(head | {"without": site} | _random_effects(np.delete(pairs, at, axis=0), ratio))
    meta = [head | _random_effects(pairs, ratio)]
    return Result(tables={"site_estimates": estimates, "meta_analysis": meta, "leave_one_out": left_out})


def _random_effects(pairs: Numbers, ratio: bool) -> Row:
    """DerSimonian and Laird. R: metafor::rma(method = "DL")."""
    estimates, weights = pairs[:, 0], pairs[:, 1] ** -2
    q = float(weights @ (estimates - np.average(estimates, weights=weights)) ** 2)
    excess = max(q - (len(pairs) - 1), 0)
    tau_squared = excess / (weights.sum() - weights @ weights / weights.sum())
    weights = 1 / (1 / weights + tau_squared)
    row = coefficient_row(np.average(estimates, weights=weights), weights.sum() ** -0.5, ratio)
    return row | {"tau_squared": tau_squared, "i_squared": excess / q if excess else 0.0}
