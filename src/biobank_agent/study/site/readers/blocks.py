"""A stretch of a table's rows, from which a few can be picked before the rest are parsed."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

RowNumbers = NDArray[np.intp]
Words = NDArray[np.uint64]
"""Cells as they are spelt in a file, eight bytes to a word. It has a row for each word and a column for each cell."""
MOST_WORDS = 4
PADDING = np.uint64(2**64 - 1)
"""No UTF-8 text holds this byte, so a short cell cannot be taken for a longer one."""


class Block(ABC):
    height: int

    @abstractmethod
    def cells(self, positions: Sequence[int], rows: RowNumbers | None = None) -> pl.DataFrame:
        """These columns, of some rows in ascending order or of all."""

    def words(self, position: int) -> Words | None:
        """One column, if that is quicker than parsing it and no cell is too long."""
        return None


class ParsedBlock(Block):
    def __init__(self, frame: pl.DataFrame, positions: Sequence[int]) -> None:
        self._frame, self._positions, self.height = frame, positions, frame.height

    def cells(self, positions: Sequence[int], rows: RowNumbers | None = None) -> pl.DataFrame:
        columns = self._frame[:, [self._positions.index(at) for at in positions]]
        return columns if rows is None else columns[rows]
