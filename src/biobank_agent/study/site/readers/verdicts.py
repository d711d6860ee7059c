"""A *test* says which texts of one column are wanted. Each distinct text is tested once, and its verdict kept."""

from collections.abc import Callable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from biobank_agent.cohorts.evaluation import Mask
from biobank_agent.study.site.readers.blocks import MOST_WORDS, PADDING, Block, Words

Test = Callable[[pl.Series], Mask]

_SHARE_LET_THROUGH = 0.003  # keeping so few rows costs less than one more call of the parser
_SLOT_BITS = 18
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Dictionary:
    """Numbers each distinct text as it is first met. 0 is an empty cell."""

    def __init__(self) -> None:
        self._kind = pl.Categorical(pl.Categories.random())
        self._empty = pl.Series([""], dtype=self._kind)  # takes code 0, and keeps the dictionary alive

    def codes(self, cells: pl.Series) -> NDArray[np.uint32]:
        return cells.cast(pl.String).cast(self._kind).to_physical().fill_null(0).to_numpy()


class Verdicts:
    def __init__(self, position: int, test: Test) -> None:
        self._position, self._test = position, test
        self._dictionary, self._passes = Dictionary(), np.zeros(1, bool)
        self._spellings = _Spellings()

    def of(self, block: Block) -> Mask:
        """The rows that pass, and perhaps a few more. A cell is parsed only if its very bytes have no verdict yet."""
        words = block.words(self._position)
        if words is None:
            return self._of_texts(block.cells([self._position]).to_series())
        passes, is_known = self._spellings.look_up(words)
        new = np.flatnonzero(~is_known)
        if len(new) < _SHARE_LET_THROUGH * block.height:
            passes[new] = True
        elif len(new):
            passes[new] = self._of_texts(block.cells([self._position], new).to_series())
            self._spellings.keep(words[:, new], passes[new])
        return passes

    def _of_texts(self, cells: pl.Series) -> Mask:
        codes = self._dictionary.codes(cells)
        if codes.max() >= len(self._passes):
            rows = np.flatnonzero(codes >= len(self._passes))
            new, first = np.unique(codes[rows], return_index=True)
            self._passes = np.pad(self._passes, (0, new[-1] + 1 - len(self._passes)))
            self._passes[new] = self._test(cells.gather(rows[first]).cast(pl.String).str.strip_chars())
        return np.asarray(self._passes[codes])


class _Spellings:
    """A hash table in which a slot goes to the first spelling that asks for it. Any other stays unknown."""

    def __init__(self) -> None:
        self._words = np.full((MOST_WORDS, 2**_SLOT_BITS), PADDING)
        self._is_taken, self._passes = np.zeros(2**_SLOT_BITS, bool), np.zeros(2**_SLOT_BITS, bool)
        self._widest = 1

    def look_up(self, words: Words) -> tuple[Mask, Mask]:
        """Each cell's verdict, and whether it has one."""
        slots = _slots(words)
        is_known = self._is_taken.take(slots)
        for at in range(max(self._widest, len(words))):
            is_known &= self._words[at].take(slots) == (words[at] if at < len(words) else PADDING)
        return self._passes.take(slots), is_known

    def keep(self, words: Words, passes: Mask) -> None:
        slots, cells = np.unique(_slots(words), return_index=True)
        is_free = ~self._is_taken[slots]
        slots, cells = slots[is_free], cells[is_free]
        self._words[: len(words), slots], self._passes[slots] = words[:, cells], passes[cells]
        self._is_taken[slots] = True
        self._widest = max(self._widest, len(words))


def _slots(words: Words) -> NDArray[np.intp]:
    """Padding adds nothing, so a cell's slot does not depend on the longest cell beside it."""
    mixed = np.zeros(words.shape[1], np.uint64)
    for word in words[::-1]:
        mixed = (mixed ^ ~word) * _MIXER
    mixed = (mixed ^ (mixed >> np.uint64(32))) * _MIXER
    return (mixed >> np.uint64(64 - _SLOT_BITS)).astype(np.intp)
