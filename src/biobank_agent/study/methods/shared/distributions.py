"""Tail probabilities and intervals. scipy loads on first use: planning a study never needs it."""

from math import sqrt
from statistics import NormalDist
from typing import Any

import numpy as np

from biobank_agent.study.disclosure.sums import Moments
from biobank_agent.study.model.results import Test

Z = 1.959963984540054


def special() -> Any:
    import scipy.special

    return scipy.special


def normal_p(z: Any) -> Any:
    return 2 * special().ndtr(-np.abs(z))


def t_p(t: Any, df: Any) -> Any:
    return 2 * special().stdtr(df, -np.abs(t))


def t_margin(df: Any) -> Any:
    return special().stdtrit(df, 0.975)


def is_borderline(p: float, noise_share: float) -> bool:
    """Whether noise that makes up this share of a statistic's variance could have carried p across 0.05."""
    if not (noise_share > 0 and 0 < p < 1):
        return False
    return abs(-NormalDist().inv_cdf(p / 2) - Z) < Z * sqrt(noise_share)


def chi_square_test(
    name: str, statistic: float, df: float, noise_share: float = 0, cohort: str | None = None, field: str | None = None
) -> Test:
    statistic = max(statistic, 0)
    p = special().chdtrc(df, statistic)
    borderline = is_borderline(p, noise_share)
    return Test(name=name, statistic=statistic, df=df, p=p, cohort=cohort, field=field, borderline=borderline)


def welch(first: Moments, second: Moments) -> tuple[Any, Any, Any]:
    """The first group's mean less the second's, its standard error, and the degrees of freedom."""
    squared_error = first.squared_error + second.squared_error
    df = squared_error**2 / sum((group.variance / group.n) ** 2 / (group.n - 1) for group in (first, second))
    return first.mean - second.mean, np.sqrt(squared_error), df


def format_p(p: float | None) -> str:
    return "p not available" if p is None else "p < 0.001" if p < 0.001 else f"p = {p:.2g}"


def format_number(value: float) -> str:
    """Three or four significant digits, and no exponent for everyday sizes."""
    size = abs(value)
    if size and not 1e-4 <= size < 1e15:
        return f"{value:.3g}"
    return (
        f"{value:,.0f}"
        if size >= 1000 or round(value, 9) == round(value)
        else f"{value:.1f}"
        if size >= 100
        else f"{value:#.3g}"
    )
