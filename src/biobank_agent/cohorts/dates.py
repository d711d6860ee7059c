"""Dates as numbers. A date field counts whole days since 1970, as R's Date does, and has the unit `date`."""

import datetime

DATE = "date"
_EPOCH = datetime.date(1970, 1, 1)
FIRST_DAY, LAST_DAY = (datetime.date.min - _EPOCH).days, (datetime.date.max - _EPOCH).days


def day_number(date: datetime.date) -> float:
    return float((date - _EPOCH).days)


def date_of(day: float) -> datetime.date:
    return _EPOCH + datetime.timedelta(days=day)
