"""The columns of a cubic spline, as R's rms::rcs, splines::ns and splines::bs give them."""

from collections.abc import Sequence

import numpy as np

from biobank_agent.cohorts.evaluation import Numbers
from biobank_agent.study.methods.shared.formula import Spline

_DEGREE = 3


def spline_column(spline: Spline, at: int, values: Numbers) -> Numbers:
    if spline.basis == "rcs":
        return values if at == 0 else _truncated_cubes(spline.knots, spline.knots[at - 1], values)

    from scipy.interpolate import BSpline

    first, *_, last = spline.knots
    knots = [*[first] * _DEGREE, *spline.knots, *[last] * _DEGREE]
    # Each column is a sum of B-splines. The first of them is left to the intercept.
    weights = np.eye(len(knots) - _DEGREE - 1)[:, 1:]
    if spline.basis == "bs":
        return np.asarray(BSpline(knots, weights[:, at], _DEGREE)(values))

    # A natural spline is any such sum that has no curvature at its boundaries, and goes on straight.
    curvature = BSpline(knots, weights, _DEGREE)([first, last], nu=2)
    straight_ended = np.linalg.qr(curvature.T, mode="complete").Q[:, 2:]
    curve = BSpline(knots, weights @ straight_ended[:, at], _DEGREE)
    inside = values.clip(first, last)
    return np.asarray(curve(inside) + (values - inside) * curve(inside, nu=1))


def _truncated_cubes(knots: Sequence[float], knot: float, values: Numbers) -> Numbers:
    *_, next_to_last, last = knots

    def cube(start: float) -> Numbers:
        return np.asarray(np.maximum(values - start, 0) ** 3 / (last - knots[0]) ** 2)

    gap = last - next_to_last
    return cube(knot) - cube(next_to_last) * (last - knot) / gap + cube(last) * (next_to_last - knot) / gap
