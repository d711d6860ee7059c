"""The unit to which a number was rounded, such as whole years. What is interpolated has to land on it."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from biobank_agent.cohorts.evaluation import Numbers
from biobank_agent.study.disclosure.modes import Mode
from biobank_agent.study.pooling.tasks import sum_counts


async def resolution_of(mode: Mode, key: str, values: Numbers, size: int, units: Sequence[float]) -> float:
    """The largest of these units of which all but a few of the values are multiples, or 0."""
    distinct, copies = np.unique(values, return_counts=True)
    odd = [copies[np.abs(distinct - unit * np.rint(distinct / unit)) > 1e-6 * unit].sum() for unit in units]
    few = size // 100 + mode.thresholds(f"resolution {key}", len(units))
    return max(compress(units, await sum_counts(key, odd) < np.minimum(few, size // 2)), default=0)
