"""A quick proof that a block of delimited text is regular, so that it can go to polars as it is.

Polars fills short rows with nulls and ignores long ones unless every column is read. So separators are counted here,
on one bit per byte, which costs a fraction of the parse.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from biobank_agent.study.site.readers.blocks import MOST_WORDS, PADDING, RowNumbers, Words

Bits = NDArray[np.uint64]
_ONE, _TOP = np.uint64(1), np.uint64(63)
_BYTES_COMPARED = 24
_CACHED_BYTES = 2**19
_PADDING_AFTER = np.array([int(PADDING) >> 8 * length << 8 * length for length in range(9)], np.uint64)


@dataclass(frozen=True)
class Lines:
    """Where a regular block's rows and cells are."""

    block: bytes
    count: int
    """More than its rows, if a cell holds a line break."""
    starts: NDArray[np.intp]
    ends: NDArray[np.intp]
    separators: Bits

    def only(self, rows: RowNumbers) -> bytes:
        spans = zip(self.starts[rows].tolist(), (self.ends[rows] + 1).tolist(), strict=True)
        return b"".join([self.block[start:end] for start, end in spans])

    def words(self, position: int) -> Words | None:
        borders = self._separators_by_row
        starts = borders[:, position - 1] + 1 if position else self.starts
        lengths = (borders[:, position] if position < borders.shape[1] else self.ends) - starts
        width = max(1, -(-int(lengths.max()) // 8))
        if width > MOST_WORDS:
            return None
        # A word starts at every byte of this view, and the last cell's may reach past the block.
        text = self.block if starts[-1] + 8 * width <= len(self.block) else self.block + bytes(8 * width)
        every_word = np.ndarray(len(text) - 7, "<u8", text, strides=(1,))
        words = np.empty((width, len(starts)), np.uint64)
        for at in range(width):
            words[at] = every_word[starts + 8 * at] | _PADDING_AFTER.take(lengths - 8 * at, mode="clip")
        return words

    @cached_property
    def _separators_by_row(self) -> NDArray[np.intp]:
        found = np.flatnonzero(np.unpackbits(self.separators.view(np.uint8), bitorder="little").view(bool))
        return found.reshape(len(self.ends), -1)


def regular_lines(block: bytes, separator: bytes, width: int, headers: Sequence[bytes]) -> Lines | None:
    """None unless each row has `width` cells, and none may be empty, a comment or a header."""
    text = np.frombuffer(block, np.uint8)
    line_ends, separators = _bits(text, b"\n"), _bits(text, separator)
    ends = _positions(line_ends)
    lines = len(ends)
    if b'"' in block:
        quotes = _bits(text, b'"')
        quoted = _between(quotes)
        borders = separators | quotes | line_ends
        if (quotes & quoted & ~_moved_on(borders, first=1)).any():
            return None
        if (_moved_on(quotes & ~quoted, first=0) & ~borders).any():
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
    openings = (b"#", b'"#', *headers)
    is_suspect = np.zeros(256, bool)
    is_suspect[list(b' \t"\n' + separator + b"".join(opening[:1] for opening in openings))] = True
    suspects = starts[is_suspect.take(text.take(starts))]  # most rows are cleared by their first byte
    if _any_empty(text, suspects, separator) or any(_any_starts(text, suspects, opening) for opening in openings):
        return None
    lengths = ends - starts
    if any(_any_anagram(text, starts[lengths == len(header)], header) for header in headers):
        return None
    return Lines(block, lines, starts, ends, separators)


def _bits(text: NDArray[np.uint8], byte: bytes) -> Bits:
    starts = range(0, len(text), _CACHED_BYTES)
    packed = [np.packbits(text[start : start + _CACHED_BYTES] == ord(byte), bitorder="little") for start in starts]
    return np.concatenate((*packed, np.zeros(8 - len(packed[-1]) % 8, np.uint8))).view("<u8")


def _positions(bits: Bits) -> NDArray[np.intp]:
    octets = bits.view(np.uint8)
    used = np.flatnonzero(octets != 0)
    within = np.flatnonzero(np.unpackbits(octets[used], bitorder="little").view(bool))
    return np.asarray(used[within >> 3] * 8 + (within & 7))


def _between(quotes: Bits) -> Bits:
    """Set from each opening quote up to, but without, its closing one."""
    parity = quotes.copy()
    for shift in (1, 2, 4, 8, 16, 32):
        parity ^= parity << np.uint64(shift)
    parity[1:] ^= -np.bitwise_xor.accumulate(parity >> _TOP)[:-1]
    return parity


def _moved_on(bits: Bits, first: int) -> Bits:
    moved = bits << _ONE
    moved[0] |= np.uint64(first)
    moved[1:] |= bits[:-1] >> _TOP
    return moved


def _any_starts(text: NDArray[np.uint8], starts: NDArray[np.intp], start: bytes) -> bool:
    for offset, byte in enumerate(start[:_BYTES_COMPARED]):
        starts = starts[text.take(starts + offset, mode="clip") == byte]
        if not len(starts):
            return False
    return True


def _any_anagram(text: NDArray[np.uint8], starts: NDArray[np.intp], header: bytes) -> bool:
    """Whether one of these lines may be the header with its columns in another order."""
    if not len(starts):
        return False
    letters = np.frombuffer(header, np.uint8)
    lines = np.lib.stride_tricks.sliding_window_view(text, len(header))[starts]
    lines = lines[lines.sum(axis=1) == letters.sum()]
    return bool((np.sort(lines, axis=1) == np.sort(letters)).all(axis=1).any())


def _any_empty(text: NDArray[np.uint8], starts: NDArray[np.intp], separator: bytes) -> bool:
    blank = np.zeros(256, bool)
    blank[list(b' \t"' + separator)] = True
    for offset in range(8 * _BYTES_COMPARED):
        found = text[starts + offset]
        if (found == ord("\n")).any():
            return True
        starts = starts[blank[found]]
        if not len(starts):
            return False
    return True
