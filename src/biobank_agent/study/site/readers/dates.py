"""Dates as people spell them. Day and month are never told apart by a guess."""

import numpy as np
import polars as pl

from biobank_agent.cohorts.evaluation import Numbers
from biobank_agent.core.errors import UserError
from biobank_agent.study.site.readers.catalog import ColumnSpelling

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_TIME = (
    r"(?:[ t:,]+(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?"
    r" ?(?P<half>am|pm)? ?(?:z|utc|[-+]\d\d:?(?:\d\d)?)?)?"
)
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*\.?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_SHAPES = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    r"(?P<year>(?:18|19|20)\d\d)(?P<month>[01]\d)(?P<day>[0-3]\d)",
    rf"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?(?P<month>{_MONTH}),?[-/ ]?{_YEAR}",
    rf"(?P<month>{_MONTH})[-/ ](?P<day>\d\d?)(?:st|nd|rd|th)?,?[-/ ]{_YEAR}",
    rf"(?P<day>\d\d?)[-/.] ?(?P<month>\d\d?)[-/.] ?{_YEAR}",  # or month first
)
_ANY_SHAPE = "|".join(f"(?:{shape})" for shape in _SHAPES)
for _part in ("year", "month", "day"):
    _ANY_SHAPE = _ANY_SHAPE.replace(f"?P<{_part}>", "?:")


def look_like_dates(cells: pl.Series) -> pl.Series:
    return cells.str.contains(f"(?i)^(?:{_ANY_SHAPE}){_TIME}$")


def parse_days(cells: pl.Series, spelling: ColumnSpelling, place: str) -> Numbers:
    """Days since 1970, with the time of day as a fraction; NaN where a cell is no date."""
    days = np.full(len(cells), np.nan)
    cells = cells.str.to_lowercase()
    for shape in _SHAPES:
        fits = cells.str.contains(f"^{shape}{_TIME}$").arg_true()
        if fits.is_empty():
            continue
        parts = cells.gather(fits).str.extract_groups(f"^{shape}{_TIME}$").struct.unnest()
        month = pl.col("month").str.head(3).replace({name: str(i) for i, name in enumerate(_MONTHS, 1)})
        parts = parts.with_columns(month).with_columns(pl.exclude("half").cast(pl.Int32, strict=False))
        if shape == _SHAPES[-1] and _month_first(parts, cells.gather(fits), spelling, place):
            parts = parts.rename({"day": "month", "month": "day"})
        days[fits.to_numpy()] = _days(_with_centuries(parts, spelling, place))
    return days


def _month_first(parts: pl.DataFrame, cells: pl.Series, spelling: ColumnSpelling, place: str) -> bool:
    day_first, month_first = (bool(parts[part].is_between(13, 31).any()) for part in ("day", "month"))
    if day_first and month_first:
        raise UserError(f"{place} has some dates with the day first and some with the month first. Export it again.")
    if spelling.date_order:
        if day_first if spelling.date_order == "month_first" else month_first:
            raise UserError(f'{place} has dates that cannot be "{spelling.date_order}". Correct catalog.json.')
        return spelling.date_order == "month_first"
    dotted = cells.str.contains(r"^\d+\.").all()  # nobody writes 03.04.2020 for the fourth of March
    if day_first or month_first or dotted or (parts["day"] == parts["month"]).all():
        return month_first
    raise UserError(
        f"{place} has dates that could be day first or month first. "
        'In catalog.json, write "date_order": "day_first" or "date_order": "month_first".'
    )


def _with_centuries(parts: pl.DataFrame, spelling: ColumnSpelling, place: str) -> pl.DataFrame:
    if not (parts["year"] < 100).any():
        return parts
    if spelling.latest_year is None:
        raise UserError(
            f"{place} has dates with two-digit years, which do not show the century. "
            'In catalog.json, write the latest year it can hold, such as "latest_year": 2025.'
        )
    year, latest = pl.col("year"), spelling.latest_year
    return parts.with_columns(year=pl.when(year < 100).then(latest - (latest - year) % 100).otherwise(year))


def _days(parts: pl.DataFrame) -> Numbers:
    date = pl.format("{}-{}-{}", "year", "month", "day").str.to_date("%Y-%m-%d", strict=False)
    real = pl.col("year").is_between(1800, 2300)  # exports write 9999-12-31 and 0001-01-01 for "no date"
    hour = pl.coalesce(pl.col("hour") % 12 + 12 * (pl.col("half") == "pm"), "hour", 0)
    seconds = 3600 * hour + 60 * pl.col("minute").fill_null(0) + pl.col("second").fill_null(0)
    return parts.select(pl.when(real).then(date.cast(pl.Int32) + seconds / 86_400)).to_series().to_numpy()
