"""Results beyond a limit of measurement, such as "<5" or ">90".

Such a result is an interval. A *limit* is its number, and its *sign* says on which side the value lies.
"""

import re
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from biobank_agent.cohorts.evaluation import Numbers
from biobank_agent.study.site.readers.catalog import Decimal
from biobank_agent.study.site.readers.spelling import parse_numbers

BELOW, AT_MOST, AT_LEAST, ABOVE = -2, -1, 1, 2
SIGNS = {BELOW: "<", AT_MOST: "<=", AT_LEAST: ">=", ABOVE: ">"}
_SPELLINGS = {
    **dict.fromkeys(["<=", "=<", "≤", "≦", "⩽"], AT_MOST),
    **dict.fromkeys([">=", "=>", "≥", "≧", "⩾"], AT_LEAST),
    **dict.fromkeys(["<", "&lt;", "less than", "below", "under"], BELOW),
    **dict.fromkeys([">", "&gt;", "greater than", "more than", "above", "over"], ABOVE),
}
_LIMIT = rf"(?i)^({'|'.join(_SPELLINGS)})\s*([-+−]?[.,]?\d[\d.,' ]*(?:e[-+]?\d+)?)$"
# As questionnaires word it: "Less than one a day", "Less than an hour a day".
_BELOW_ONE = r"(?i)^less than (?:one|once|an? (?:hour|day|week|month|year))\b.*"


class Limits(NamedTuple):
    signs: NDArray[np.int8]
    """0 for a cell that is no limit."""
    numbers: Numbers


def looks_like_a_limit(cell: str) -> bool:
    return bool(re.match(_LIMIT, cell) or re.match(_BELOW_ONE, cell))


def without_signs(cells: pl.Series) -> pl.Series:
    return cells.str.replace(_LIMIT, "$2")


def parse_limits(cells: pl.Series, decimal: Decimal) -> Limits:
    parts = cells.str.replace(_BELOW_ONE, "<1").str.extract_groups(_LIMIT).struct.unnest()
    numbers = parse_numbers(parts["2"], decimal).to_numpy()
    signs = parts["1"].str.to_lowercase().replace_strict(_SPELLINGS, default=0, return_dtype=pl.Int8).to_numpy()
    is_limit = np.isfinite(numbers)
    return Limits(np.where(is_limit, signs, 0).astype(np.int8), np.where(is_limit, numbers, np.nan))


def written(sign: int, number: float) -> str:
    return f"{SIGNS[sign]}{number:.13g}"
