"""A result such as "<5": the number that stands in for it, and the interval that it lies in."""

import numpy as np

from biobank_agent.cohorts.evaluation import Intervals, Numbers
from biobank_agent.study.model.fields import StandIn
from biobank_agent.study.site.readers.column import Values
from biobank_agent.study.site.readers.limits import ABOVE, BELOW, Limits

_SHARE_OF_A_LOWER_LIMIT = {"half": 0.5, "root_2": 0.5**0.5}


def with_stand_ins(values: Values, limits: Limits, stand_in: StandIn | None) -> Values:
    numbers = np.full(len(limits.signs), np.nan) if stand_in == "missing" else limits.numbers
    if stand_in in _SHARE_OF_A_LOWER_LIMIT:
        numbers = np.where((limits.signs < 0) & (numbers > 0), numbers * _SHARE_OF_A_LOWER_LIMIT[stand_in], numbers)
    is_limit = limits.signs != 0
    return Values(np.where(is_limit, numbers, values.numbers), values.invalid & ~is_limit)


def intervals_of(limits: Limits, converted: Numbers, multiplier: float = 1, offset: float = 0) -> Intervals:
    """`converted` are the limits in the field's unit. An amount is never negative, so "<5" starts at 0."""
    signs = limits.signs
    outward = np.where(signs * np.sign(multiplier) < 0, -np.inf, np.inf)
    near = np.where((signs == BELOW) | (signs == ABOVE), np.nextafter(converted, outward), converted)
    far = np.where((signs < 0) & (limits.numbers > 0), offset, outward)
    return Intervals(np.minimum(near, far), np.maximum(near, far))
