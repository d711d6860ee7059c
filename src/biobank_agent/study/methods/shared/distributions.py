"""Tail probabilities and intervals. scipy loads on first use: planning a study never needs it."""

from typing import Any

import numpy as np

from biobank_agent.study.results import Test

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


def chi_square_test(
    name: str, statistic: float, df: float, cohort: str | None = None, field: str | None = None
) -> Test:
    statistic = max(statistic, 0)
    return Test(name=name, statistic=statistic, df=df, p=special().chdtrc(df, statistic), cohort=cohort, field=field)


def welch(n: Any, mean: Any, variance: Any) -> tuple[Any, Any, Any]:
    """The first group's mean less the second's, its standard error, and the degrees of freedom."""
    spread = variance / n
    return mean[0] - mean[1], np.sqrt(spread.sum(0)), spread.sum(0) ** 2 / (spread**2 / (n - 1)).sum(0)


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
