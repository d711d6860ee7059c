"""A metric as a function of the evaluation's rows, so that those rows can be resampled at the site."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

RESAMPLES = 200
_MOST_DRAWN = 20_000


class RowScores:
    """`function` gives the metric from columns that each have one entry for a row."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.name, self.function = name, function
        self._batches: list[list[Any]] = []
        self._labels: list[Any] = []

    def add(self, columns: list[Any], labels: Any = None) -> None:
        self._batches.append([np.array(column) for column in columns])
        if labels is not None:
            self._labels.append(np.array(labels))

    def columns(self) -> list[Any]:
        return [np.concatenate(column) for column in zip(*self._batches, strict=True)]

    def labels(self) -> Any:
        return np.concatenate(self._labels) if self._labels else None

    def way_to(self, reported: float) -> Callable[[float], float] | None:
        """How the script got from this function's value to the metric, if it did."""
        with suppress(TypeError, ValueError):  # batches that do not join up are no metric's rows
            value = float(self.function(*self.columns()))
            for way in (float, _percent, _complement, math.sqrt):
                if math.isclose(way(value), reported, rel_tol=1e-5, abs_tol=1e-9):
                    return way
            if reported > 1 and reported == math.floor(_percent(value) + 1e-9):
                return _percent
        return None


def resampled(scores: RowScores, value_of: Callable[[float], float]) -> list[float] | None:
    """The draws depend on the number of rows alone, so they pair up across runs, and across sites that share rows."""
    columns = scores.columns()
    size = len(columns[0])
    drawn, random = min(size, _MOST_DRAWN), np.random.default_rng(size)
    whole, values = value_of(float(scores.function(*columns))), []
    for _ in range(RESAMPLES):
        rows = random.integers(size, size=drawn)
        try:
            value = value_of(float(scores.function(*(column[rows] for column in columns))))
        except ValueError:
            return None
        values.append(whole + (value - whole) * math.sqrt(drawn / size))
    # As when a draw holds only one class. Leaving such draws out would understate the spread.
    return values if all(map(math.isfinite, values)) else None


def _percent(value: float) -> float:
    return 100 * value


def _complement(value: float) -> float:
    return 1 - value
