"""The statistics of a scaffolded job: the likelihoods that it maximises, and what a site says of a fit."""

from dataclasses import dataclass

import numpy as np

from biobank_agent.cohorts.evaluation import Mask, Numbers

_MOST_TIMES = 24
GROUPS = 3


@dataclass(frozen=True)
class Outcomes:
    kind: str
    number: Numbers
    """The outcome, or the time to its event."""
    event: Mask


def derivatives(outcomes: Outcomes, inputs: Numbers, weights: Numbers) -> tuple[float, Numbers, Numbers]:
    """The negative log likelihood, its gradient and its Hessian."""
    linear = inputs @ weights
    if outcomes.kind == "survival":
        return _cox(outcomes, inputs, linear)
    if outcomes.kind == "event":
        chance = 0.5 + 0.5 * np.tanh(linear / 2)
        loss = np.logaddexp(0, linear).sum() - linear[outcomes.event].sum()
        residual, curvature = chance - outcomes.event, chance * (1 - chance)
    else:
        residual, curvature = linear - outcomes.number, np.ones(len(linear))
        loss = residual @ residual / 2
    return float(loss), inputs.T @ residual, (inputs.T * np.asarray(curvature)) @ inputs


def _cox(outcomes: Outcomes, inputs: Numbers, linear: Numbers) -> tuple[float, Numbers, Numbers]:
    """The partial likelihood, with Efron's handling of ties as in the study's own Cox model."""
    event, linear = outcomes.event, linear - linear.max()
    risk = np.exp(linear)
    times, moment = np.unique(outcomes.number, return_inverse=True)
    # A column for the risk, and one for each input weighted by it.
    weighted = np.asarray(risk)[:, None] * np.column_stack([np.ones(len(risk)), inputs])
    leaving, dying = np.zeros((2, len(times), weighted.shape[1]))
    np.add.at(leaving, moment, weighted)
    np.add.at(dying, moment[event], weighted[event])
    at_risk = np.cumsum(leaving[::-1], axis=0)[::-1]
    # One entry for each death: its moment, and the share of the tied deaths that has left by its turn.
    deaths = np.sort(moment[event])
    share = (np.arange(len(deaths)) - np.searchsorted(deaths, deaths)) / np.bincount(deaths)[deaths]
    totals = at_risk[deaths] - share[:, None] * dying[deaths]
    hazard = np.cumsum(np.bincount(deaths, 1 / totals[:, 0], len(times)))
    spared = np.bincount(deaths, share / totals[:, 0], len(times))
    expected = risk * (hazard[moment] - event * spared[moment])
    means = totals[:, 1:] / totals[:, :1]
    loss = np.log(totals[:, 0]).sum() - linear[event].sum()
    return float(loss), inputs.T @ (expected - event), (inputs.T * np.asarray(expected)) @ inputs - means.T @ means


def cumulative_hazard(outcomes: Outcomes, linear: Numbers, times: Numbers) -> Numbers:
    """Breslow's, at these times."""
    moments, moment = np.unique(outcomes.number, return_inverse=True)
    at_risk = np.cumsum(np.bincount(moment, np.exp(linear))[::-1])[::-1]
    hazard = np.cumsum(np.bincount(moment, outcomes.event) / at_risk)
    return np.concatenate([[0.0], hazard])[np.searchsorted(moments, times, side="right")]


def round_times(outcomes: Outcomes, min_cell: int) -> list[float]:
    """With at least `min_cell` events since the one before, and as many people still at risk."""
    longest = np.quantile(outcomes.number, 0.9)
    if longest <= 0:
        return []
    unit = 10.0 ** np.floor(np.log10(longest / _MOST_TIMES))
    step = next(unit * size for size in (1, 2, 5, 10) if longest / (unit * size) <= _MOST_TIMES)
    times, events_so_far = [], 0
    for time in (float(f"{step * number:.6g}") for number in range(1, 2 * _MOST_TIMES)):
        events = int(outcomes.event[outcomes.number <= time].sum())
        if events - events_so_far >= min_cell and (outcomes.number > time).sum() >= min_cell:
            times.append(time)
            events_so_far = events
    return times


def calibration(outcomes: Outcomes, linear: Numbers, expected: Numbers, min_cell: int) -> list[tuple[float, float]]:
    """Mean observed and expected outcomes in thirds by prediction, or in fewer groups if a third is too small."""
    observed = outcomes.number if outcomes.kind == "number" else outcomes.event
    for count in range(GROUPS, 0, -1):
        groups = np.array_split(np.argsort(linear, kind="stable"), count)
        cells = [len(group) for group in groups]
        if outcomes.kind != "number":
            cells = [int(side[group].sum()) for side in (outcomes.event, ~outcomes.event) for group in groups]
        if min(cells) >= min_cell:
            return [(float(observed[group].mean()), float(expected[group].mean())) for group in groups]
    return []


def calibration_slope(outcomes: Outcomes, linear: Numbers) -> tuple[float, float] | None:
    """The coefficient of the linear predictor when the model is fitted again on it alone, and its standard error."""
    inputs = np.column_stack([linear] if outcomes.kind == "survival" else [linear, np.ones(len(linear))])
    weights = np.zeros(inputs.shape[1])
    for _ in range(25 if np.ptp(linear) > 0 else 0):
        loss, gradient, hessian = derivatives(outcomes, inputs, weights)
        inverse = np.linalg.pinv(hessian)
        weights = weights - inverse @ gradient
        if gradient @ inverse @ gradient < 1e-10 and np.abs(inverse @ gradient).max() < 1e-4:
            dispersion = 2 * loss / (len(linear) - 2) if outcomes.kind == "number" else 1
            return float(weights[0]), float(np.sqrt(dispersion * inverse[0, 0]))
    return None
