"""Years and ages, from arrays of days since 1970."""

from typing import Any

import numpy as np

from biobank_agent.cohorts.dates import FIRST_DAY, LAST_DAY


def year_of(days: Any) -> Any:
    return _calendar(days).astype("datetime64[Y]").astype(float) + 1970


def middle_of_year(years: Any) -> Any:
    """The first of July."""
    months = (np.clip(np.nan_to_num(years), 1, 9999).astype(int) - 1970) * 12 + 6
    return months.astype("datetime64[M]").astype("datetime64[D]").astype(float)


def completed_years(born: Any, at: Any) -> Any:
    """Someone born on 29 February is a year older on 1 March."""
    return (_place_in_calendar(at) - _place_in_calendar(born)) // (12 * 31)


def _place_in_calendar(days: Any) -> Any:
    """As if every month had 31 days."""
    dates = _calendar(days)
    months = dates.astype("datetime64[M]")
    return 31 * months.astype(float) + (dates - months).astype(float)


def _calendar(days: Any) -> Any:
    return np.floor(np.clip(np.nan_to_num(days), FIRST_DAY, LAST_DAY)).astype(int).astype("datetime64[D]")
