"""Sums that the relay adds without reading them.

A site's *share* is a vector of 64-bit *words* under masks. The neighbours' masks cancel in the sum,
and the leader's stays, so that only sites can read the total. A share ends in a *check*: secret
random combinations of its words. The checks add up as the words do, so a changed total fails.
"""

from collections.abc import Iterable

import numpy as np

from biobank_agent.cohorts.evaluation import Numbers
from biobank_agent.core.errors import UserError
from biobank_agent.study.pooling.keys import ReleaseKeys, Use, stream
from biobank_agent.study.pooling.tasks import Integers

WORDS_PER_REAL = 6
_BITS_PER_WORD = 48
"""The rest of a word is room for the sum over 2^14 sites."""
_UNITS = np.ldexp(1.0, np.arange(WORDS_PER_REAL)[::-1] * _BITS_PER_WORD - 150)
_LARGEST = 2.0**123
"""From 2^-150 to this, sums of squares of values from 1e-14 to 1e15 keep their full precision."""
_OVERFLOW = 2 ** (_BITS_PER_WORD + 1)
_CHECKS = 4
"""Each has 16-bit coefficients, so a forgery passes all of them once in 2^64 tries."""
_WORDS_PER_CHECK = 3
CHECK_WORDS = _CHECKS * _WORDS_PER_CHECK
_BLOCK = 2**15


def to_words(reals: Numbers) -> Integers:
    """Fixed point, most significant word first. What does not fit is read back as NaN."""
    fits = np.abs(reals) < _LARGEST
    rest = np.where(fits, reals, 0)
    words = np.empty((WORDS_PER_REAL, len(reals)), np.int64)
    for place, unit in enumerate(_UNITS):
        digits = np.trunc(rest / unit)
        rest -= digits * unit  # exact, since the units are powers of two
        words[place] = digits
    words[0, ~fits] = _OVERFLOW
    return words.ravel()


def to_reals(words: Integers) -> Numbers:
    """Plain additions in a fixed order, so that every processor reads the same total."""
    digits = words.reshape(WORDS_PER_REAL, -1)
    reals = np.zeros(digits.shape[1])
    for place, unit in enumerate(_UNITS):
        reals += digits[place] * unit
    reals[np.abs(digits[0]) > _OVERFLOW // 2] = np.nan
    return reals


def mask(keys: ReleaseKeys, round_key: bytes, round_: int, words: Integers) -> bytes:
    checks = []
    for check in _checks(round_key, round_, words):
        checks += [check & (2**40 - 1), (check >> 40) & (2**40 - 1), check >> 80]
    share = np.concatenate([words, np.array(checks, np.int64)])
    for adds, pad in keys.masks(round_, Use.SUM_MASK, share.nbytes):
        if adds:
            share += np.frombuffer(pad, "<i8")
        else:
            share -= np.frombuffer(pad, "<i8")
    if keys.leads:
        share += np.frombuffer(stream(round_key, round_, Use.SUM_MASK, share.nbytes), "<i8")
    return share.astype("<i8", copy=False).tobytes()


def add_shares(shares: Iterable[bytes]) -> bytes:
    """The relay's part. Words wrap around, as the masks need."""
    first, *others = shares
    total = np.frombuffer(first, "<i8").copy()
    for share in others:
        total += np.frombuffer(share, "<i8")
    return total.tobytes()


def unmask(round_key: bytes, round_: int, total: bytes, size: int) -> Integers:
    if len(total) == 8 * (size + CHECK_WORDS):
        pad = stream(round_key, round_, Use.SUM_MASK, len(total))
        opened = np.frombuffer(total, "<i8") - np.frombuffer(pad, "<i8")
        words: Integers = opened[:size]
        stated = opened[size:].reshape(_CHECKS, _WORDS_PER_CHECK).tolist()
        if [low + (middle << 40) + (high << 80) for low, middle, high in stated] == _checks(round_key, round_, words):
            return words
    raise UserError("A total was changed on its way, or is not the sum of every site's share.")


def _checks(round_key: bytes, round_: int, words: Integers) -> list[int]:
    """Exact integer combinations: each word is taken as two halves, whose sums cannot overflow in a block."""
    random = np.frombuffer(stream(round_key, round_, Use.CHECK, 2 * _CHECKS * len(words)), "<u2")
    random = random.reshape(_CHECKS, -1)
    checks = [0] * _CHECKS
    for start in range(0, len(words), _BLOCK):
        block = words[start : start + _BLOCK]
        coefficients = random[:, start : start + _BLOCK].astype(np.int64)
        lows = (coefficients @ (block & 0xFFFFFFFF)).tolist()
        highs = (coefficients @ (block >> 32)).tolist()
        for at in range(_CHECKS):
            checks[at] += lows[at] + (highs[at] << 32)
    return checks
