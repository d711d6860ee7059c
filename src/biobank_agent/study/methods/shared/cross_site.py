"""Whether sites agree on a model's effects, and the two-stage meta-analysis of their own estimates."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from biobank_agent.cohorts.evaluation import Mask, Numbers
from biobank_agent.study.methods.shared.distributions import Z, chi_square_test, format_p, normal_p, t_margin, t_p
from biobank_agent.study.methods.shared.newton import inverse
from biobank_agent.study.privacy.steps import Steps, together
from biobank_agent.study.results import Result, Row


@dataclass(frozen=True)
class OwnFit:
    """A site's own estimates of the effects that it can estimate, with zero precision for the rest."""

    effects: Numbers
    precision: Numbers

    @property
    def estimable(self) -> Mask:
        return np.diag(self.precision) > 0

    def agreement_sums(self, pooled: Numbers) -> Numbers:
        gap = np.where(self.estimable, self.effects - pooled, 0)
        weighted = self.precision @ gap
        return np.concatenate([[self.estimable.sum(), gap @ weighted], weighted, self.precision.ravel()])

    def estimates_and_errors(self) -> Numbers:
        kept, table = self.estimable, np.full((2, len(self.effects)), np.nan)
        if kept.any():
            table[:, kept] = self.effects[kept], np.sqrt(np.diag(inverse(self.precision[np.ix_(kept, kept)])))
        return table.ravel()


def agreement_between_sites(
    compute: Callable[[str], Steps[Any]], cohort: str, terms: Sequence[str], ratio: bool
) -> Steps[Result]:
    """Cochran's Q over all effects at once comes from sums alone, so it needs no site's own estimate."""
    (fitted,) = yield from compute("own_fits")
    if fitted < 2:
        return Result(
            notes=[f"In {cohort}, fewer than two sites can fit the model alone, so their agreement is untested."]
        )
    sums, own = yield from together([compute("agreement"), compute("own_estimates")])
    size = len(terms)
    weighted, precision = sums[2 : 2 + size], sums[2 + size :].reshape(size, size)
    kept = np.diag(precision) > 0
    q = sums[1] - weighted[kept] @ inverse(precision[np.ix_(kept, kept)]) @ weighted[kept]
    tests, notes = [], []
    if (df := int(sums[0] - kept.sum())) > 0:
        tests.append(chi_square_test("Agreement between sites (Cochran's Q)", q, df, cohort))
        verdict = (
            "differ between sites, so the pooled ones are averages"
            if (tests[0].p or 0) < 0.05
            else "are compatible across sites"
        )
        notes.append(f"In {cohort}, the effects {verdict} ({format_p(tests[0].p)}).")
    shared = {site: np.array(values, float).reshape(2, -1) for site, values in own.items() if values is not None}
    metas = [
        _meta_analysis(cohort, term, {s: v[:, at] for s, v in shared.items()}, ratio) for at, term in enumerate(terms)
    ]
    return Result.joined([Result(tests=tests, notes=notes), *metas])


def _meta_analysis(cohort: str, term: str, by_site: Mapping[str, Numbers], ratio: bool) -> Result:
    by_site = {site: pair for site, pair in by_site.items() if np.isfinite(pair).all()}
    if len(by_site) < 2:
        return Result()
    head, pairs = {"cohort": cohort, "term": term}, np.array(list(by_site.values()))
    left_out = [
        head | {"without": site} | _random_effects(np.delete(pairs, at, 0), ratio) for at, site in enumerate(by_site)
    ]
    return Result(
        tables={
            "site_estimates": [
                head | {"site": site} | coefficient_row(b, se, ratio) for site, (b, se) in by_site.items()
            ],
            "meta_analysis": [head | _random_effects(pairs, ratio)],
            "leave_one_out": left_out if len(by_site) > 2 else [],
        }
    )


def _random_effects(pairs: Numbers, ratio: bool) -> Row:
    """DerSimonian and Laird. R: metafor::rma(method = "DL")."""
    estimates, weights, df = pairs[:, 0], pairs[:, 1] ** -2, len(pairs) - 1
    q = float(weights @ (estimates - np.average(estimates, weights=weights)) ** 2)
    excess = max(q - df, 0) if df else 0
    tau_squared = excess and excess / (weights.sum() - weights @ weights / weights.sum())
    weights = 1 / (1 / weights + tau_squared)
    row = coefficient_row(np.average(estimates, weights=weights), weights.sum() ** -0.5, ratio)
    return row | {"tau_squared": float(tau_squared), "i_squared": float(excess and excess / q)}


def coefficient_row(estimate: float, error: float, ratio: bool, df: float | None = None) -> Row:
    """The estimate is on the link scale. The interval is for the ratio, where there is one."""
    margin = (Z if df is None else t_margin(df)) * error
    p = normal_p(estimate / error) if df is None else t_p(estimate / error, df)
    row = {"estimate": estimate, "std_error": error, "p": p}
    if not ratio:
        return row | {"lower": estimate - margin, "upper": estimate + margin}
    return row | dict(
        zip(("ratio", "lower", "upper"), np.exp([estimate, estimate - margin, estimate + margin]), strict=True)
    )
