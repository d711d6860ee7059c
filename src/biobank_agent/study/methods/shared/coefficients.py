"""An estimate with its standard error, as a row."""

import numpy as np

from biobank_agent.study.methods.shared.distributions import Z, is_borderline, normal_p, t_margin, t_p
from biobank_agent.study.model.tables import BORDERLINE, INTERVAL, Column, P, Row, estimate


def coefficient_row(value: float, error: float, ratio: bool, df: float | None = None, noise_share: float = 0) -> Row:
    """The estimate is on the link scale. The interval is for the ratio, where there is one."""
    if df is None:
        margin, p = Z * error, normal_p(value / error)
    else:
        margin, p = t_margin(df) * error, t_p(value / error, df)
    row = {"estimate": value, "std_error": error, "p": p}
    if ratio:
        row |= {"ratio": np.exp(value), "lower": np.exp(value - margin), "upper": np.exp(value + margin)}
    else:
        row |= {"lower": value - margin, "upper": value + margin}
    if is_borderline(p, noise_share):
        row[BORDERLINE] = True
    return row


def coefficient_columns(ratio: str | None) -> list[Column]:
    return [estimate("ratio", ratio) if ratio else estimate("estimate", "Estimate"), INTERVAL, P]
