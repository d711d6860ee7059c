"""A quick proof that a block of delimited text is regular, so that it can go to polars as it is.

Polars fills short rows with nulls and ignores long ones unless every column is read. So separators are counted here,
on one bit per byte, which costs a fraction of the parse.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

Bits = NDArray[np.uint64]
_ONE, _TOP = np.uint64(1), np.uint64(63)
_BYTES_COMPARED = 24


def regular_lines(block: bytes, separator: bytes, width: int, odd_starts: Iterable[bytes]) -> int | None:
    """How many lines the block has, if each row has `width` cells, is not empty and has none of the odd starts."""
    text = np.frombuffer(block, np.uint8)
    is_end = text == ord("\n")
    ends, separators = np.flatnonzero(is_end), _bits(text == ord(separator))
    lines = len(ends)
    if b'"' in block:
        quotes = _bits(text == ord('"'))
        quoted = _between(quotes)
        borders = separators | quotes | _bits(is_end)
        if (quotes & quoted & ~_moved_on(borders, first=1)).any():
            return None
        if (_moved_on(quotes & ~quoted, first=0) & ~(borders | _bits(text == ord("\r")))).any():
            return None
        separators &= ~quoted
        ends = ends[(quoted[ends >> 6] >> (ends & 63).astype(np.uint64)) & _ONE == 0]
    if not len(ends) or ends[-1] != len(text) - 1:
        return None

    after = np.bitwise_count(separators[ends >> 6] >> (ends & 63).astype(np.uint64))
    before = np.cumsum(np.bitwise_count(separators), dtype=np.int64)[ends >> 6] - after
    if (np.diff(before, prepend=0) != width - 1).any():
        return None

    starts = np.concatenate(([0], ends[:-1] + 1))
    if _any_empty(text, starts, separator) or any(_any_starts(text, starts, start) for start in odd_starts):
        return None
    return lines


def _bits(marks: NDArray[np.bool_]) -> Bits:
    packed = np.packbits(marks, bitorder="little")
    return np.concatenate((packed, np.zeros(8 - len(packed) % 8, np.uint8))).view("<u8")


def _between(quotes: Bits) -> Bits:
    """Set from each opening quote up to, but without, its closing one."""
    parity = quotes.copy()
    for shift in (1, 2, 4, 8, 16, 32):
        parity ^= parity << np.uint64(shift)
    parity[1:] ^= -np.bitwise_xor.accumulate(parity >> _TOP)[:-1]
    return parity


def _moved_on(bits: Bits, first: int) -> Bits:
    return (bits << _ONE) | np.concatenate((np.array([first], np.uint64), bits[:-1] >> _TOP))


def _any_starts(text: NDArray[np.uint8], starts: NDArray[np.intp], start: bytes) -> bool:
    for offset, byte in enumerate(start[:_BYTES_COMPARED]):
        starts = starts[text.take(starts + offset, mode="clip") == byte]
        if not len(starts):
            return False
    return True


def _any_empty(text: NDArray[np.uint8], starts: NDArray[np.intp], separator: bytes) -> bool:
    blank = np.zeros(256, bool)
    blank[list(b' \t\r"' + separator)] = True
    for offset in range(8 * _BYTES_COMPARED):
        found = text[starts + offset]
        if (found == ord("\n")).any():
            return True
        starts = starts[blank[found]]
        if not len(starts):
            return False
    return True
