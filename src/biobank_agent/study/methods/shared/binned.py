"""Quantiles of binned values."""

import numpy as np

from biobank_agent.study.privacy.release_plan import Bins


def bin_holding(bins: Bins, probability: float) -> tuple[int, float]:
    """The bin in which the quantile lies, and how far through its people."""
    upto, rank = np.cumsum(bins.counts), probability * bins.total
    at = int(np.searchsorted(upto, rank))
    return at, 1 - (upto[at] - rank) / bins.counts[at]


def is_tied(bins: Bins, at: int, min_cell: int) -> bool:
    """Whether most of a bin's people lie in a single step of an automatic grid."""
    return bins.grid.automatic and bins.counts[at] >= 2 * min_cell and bins.cores[at][1] - bins.cores[at][0] == 1


def occupied_span(bins: Bins, at: int, min_cell: int) -> tuple[float, float]:
    """Where a bin's people lie. One that was large enough to cut, and could not be, has most in a single step."""
    low, high = bins.cores[at] if bins.counts[at] >= 2 * min_cell else bins.points[at : at + 2]
    return float(bins.grid.values[low]), float(bins.grid.values[high])
