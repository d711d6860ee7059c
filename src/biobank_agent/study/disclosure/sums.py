"""Means and spreads.

Under protection, a person's *contribution* is their distance from the median. The *bound* is the
contribution whose rank from the top is the small-cell threshold. Larger ones are pulled in to it,
and the sum gets noise of that size: as much as any one person can now add.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from biobank_agent.cohorts.evaluation import Mask, Numbers
from biobank_agent.study.disclosure.counts import Counts
from biobank_agent.study.disclosure.groups import Group
from biobank_agent.study.disclosure.modes import COUNT_SD, THRESHOLD_SPREAD, Mode
from biobank_agent.study.pooling.ranks import at_ranks
from biobank_agent.study.pooling.tasks import Integers, sum_counts, sum_reals

_GRID_BITS = 14
_FEWEST_HOLDERS = 2.2
"""An exact total that, in effect, two people or fewer make up would show their values."""
_SQUARES_BOUND = 2
"""Squares are pulled in further out than values, and noised more. At the same bound an SD would be too small."""
_TAIL_RANKS = 4
_CELLS_AT_ONCE = 2**18


@dataclass(frozen=True)
class Moments:
    """One entry for each variable. NaN is withheld."""

    n: Numbers
    mean: Numbers
    variance: Numbers
    added_variance: Numbers
    """What protection adds to the squared error of the mean."""
    understated: Mask
    """Where a long tail was pulled in, so that the mean is probably off by over half a standard error."""
    shared_value: Numbers
    """Under protection, where a mean is withheld because all but a few have the same value: that value."""
    reasons: list[str | None]

    @property
    def squared_error(self) -> Numbers:
        return self.variance / self.n + self.added_variance


async def largest(key: str, sizes: Numbers, ranks: ArrayLike) -> Numbers:
    """For each row of `sizes`, the pooled ones at these ranks from the top, rounded up on a logarithmic grid."""
    wanted = np.asarray(ranks, np.int64).reshape(len(sizes), -1)
    most = int(wanted.max())
    own = -sizes
    if own.shape[1] > most:
        own.partition(most - 1, axis=1)
    # A size that lies on the grid, as 1 does, must not be rounded up a whole step.
    own = np.sort(own[:, :most], axis=1) * (1 - 1e-9)
    return np.maximum(-await at_ranks(key, list(own), wanted - 1, _GRID_BITS), 0)


async def bound_of(mode: Mode, key: str, sizes: Numbers) -> float:
    return float((await largest(key, sizes[None, :], [mode.threshold(key)]))[0, 0])


async def moments(counts: Counts, group: Group, key: str, values: Numbers) -> Moments:
    """`values` is variables by the group's people at this site, with NaN for a gap."""
    shown, true = await counts.required(group)
    held = np.array([len(row) - np.count_nonzero(np.isnan(row)) for row in values])
    if counts.mode.protected:
        return await _protected(counts, key, values, held, shown, true)
    return await _exact(counts.mode.min_cell, key, values, held)


def _blocks(values: Numbers) -> Iterator[tuple[slice, Numbers]]:
    """A few variables at a time, so that a panel of thousands is never copied whole."""
    step = max(1, _CELLS_AT_ONCE // max(values.shape[1], 1))
    for start in range(0, len(values), step):
        some = slice(start, start + step)
        yield some, values[some].astype(np.float64, copy=False)


def _without_gaps(values: Numbers) -> Numbers:
    gaps = np.isnan(values)
    return np.where(gaps, 0, values) if gaps.any() else values


async def _exact(min_cell: int, key: str, values: Numbers, held: Integers) -> Moments:
    first = np.zeros((4, len(values)))
    for some, block in _blocks(values):
        block = _without_gaps(block)
        first[:, some] = held[some], block.sum(axis=1), np.abs(block).sum(axis=1), (block != 0).sum(axis=1)
    n, total, magnitude, nonzero = await sum_reals(key, first)

    # A second pass about the mean keeps the spread exact when it is tiny beside the values.
    centre = np.nan_to_num(total / n)
    second = np.zeros((3, len(values)))
    for some, block in _blocks(values):
        usual = (block == np.round(centre[some, None])).sum(axis=1)
        block = _without_gaps(block - centre[some, None])
        second[:, some] = block.sum(axis=1), np.vecdot(block, block), held[some] - usual
    drift, squares, unusual = await sum_reals(key, second)
    mean = centre + drift / n
    squares = np.maximum(squares - drift**2 / n, 0)

    differing = np.minimum(nonzero, unusual)
    reasons = np.select(
        [
            n < min_cell,
            ~np.isfinite(mean + squares) | ((magnitude > 0) & (magnitude < 1e-150)),
            (differing > 0) & (differing < min_cell),
            magnitude**2 < _FEWEST_HOLDERS * (squares + n * mean**2),
        ],
        [
            f"fewer than {min_cell} people have a value",
            "the values are too large or too small to sum exactly; use another unit",
            f"fewer than {min_cell} people differ from the rest, and the mean would count them",
            "one or two people make up most of the total",
        ],
        "",
    )
    given = reasons == ""
    return Moments(
        n=np.where(n >= min_cell, n, np.nan),
        mean=np.where(given, mean, np.nan),
        variance=np.where(given, squares / (n - 1), np.nan),
        added_variance=np.zeros(len(n)),
        understated=np.zeros(len(n), bool),
        shared_value=np.full(len(n), np.nan),
        reasons=[reason or None for reason in reasons.tolist()],
    )


async def _protected(counts: Counts, key: str, values: Numbers, held: Integers, shown: int, true: int) -> Moments:
    mode, variables = counts.mode, len(values)
    thresholds = mode.thresholds(key, variables)
    n = await sum_counts(key, held)
    gaps = true - n
    noised_gaps = gaps + np.rint(COUNT_SD * mode.normal(f"gaps {key}", variables))
    shown_n = shown - np.where(gaps < mode.thresholds(f"gaps {key}", variables), 0, noised_gaps.clip(0))
    enough = (shown_n >= mode.min_cell) & ((n >= thresholds) | (gaps == 0))
    if not enough.all():  # no value is pooled over a small group
        values = np.where(enough[:, None], values, np.nan)

    values = np.sort(values.astype(np.float64, copy=False), axis=1)
    centre = (await at_ranks(key, list(values), n // 2))[:, 0]
    values -= centre[:, None]
    values = _without_gaps(values)
    tail_ranks = np.maximum(np.minimum(_TAIL_RANKS * thresholds, shown_n // 3), thresholds + 1)
    bound, inner_bound = (await largest(key, np.abs(values), np.column_stack([thresholds, tail_ranks]))).T

    own = np.zeros((3, variables))
    for some, block in _blocks(values):
        limit, inner = bound[some, None], inner_bound[some, None]
        lean = (block > inner).sum(axis=1) - (block < -inner).sum(axis=1)
        squares = np.minimum(block**2, _SQUARES_BOUND * limit**2).sum(axis=1)
        own[:, some] = block.clip(-limit, limit).sum(axis=1), squares, lean
    scales = np.array([bound, _SQUARES_BOUND * bound**2, np.full(variables, 2 * COUNT_SD)])
    total, squares, lean = await sum_reals(key, own) + scales * mode.normal(key, 3 * variables).reshape(3, -1)

    # The true n divides only sums that carry noise. Anywhere else it could be worked back out.
    variance = np.maximum((squares - total**2 / n) / (n - 1), bound**2 / shown_n)
    pulled_in = _pulled_in(mode, bound, inner_bound, lean, shown_n)
    given = enough & (variance > 0) & (bound > 0) & np.isfinite(total + squares)
    return Moments(
        n=np.where(enough, shown_n, np.nan),
        mean=np.where(given, centre + total / n, np.nan),
        variance=np.where(given, variance, np.nan),
        added_variance=np.where(given, (bound**2 + pulled_in**2) / shown_n**2, np.nan),
        understated=given & (pulled_in**2 > shown_n * variance / 4),
        shared_value=np.where(enough & (bound == 0) & (n >= 2 * thresholds), centre, np.nan),
        reasons=[None if is_given else mode.reason("") for is_given in given],
    )


def _pulled_in(mode: Mode, bound: Numbers, inner_bound: Numbers, lean: Numbers, n: Numbers) -> Numbers:
    """A guess at how far pulling values in has moved the sum, by which intervals are widened.

    The two bounds tell how heavy the tail is (Hill's estimator), and `lean` whether it is on one side.
    """
    rank = mode.min_cell + THRESHOLD_SPREAD / 2
    tail_rank = np.maximum(np.minimum(_TAIL_RANKS * rank, n // 3), rank + 1)
    heaviness = np.where(inner_bound > 0, np.log(bound / inner_bound) / np.log(tail_rank / rank), 0).clip(0, 0.7)
    one_sided = (np.abs(lean) / tail_rank / 0.6 - 0.5).clip(0, 1)
    return np.asarray((mode.min_cell - 1) * bound * heaviness / (1 - heaviness) * one_sided)
