"""Values of the pooled rows, found from masked counts alone: those at given ranks, and the distinct ones."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from biobank_agent.cohorts.evaluation import Numbers
from biobank_agent.study.pooling.tasks import sum_counts

Keys = NDArray[np.uint64]
_SIGN = np.uint64(2**63)
_MOST_PROBES = 2**19
"""In one round. A search over many columns then takes more rounds, of fewer bits each."""


def _to_keys(values: Numbers) -> Keys:
    """Whole numbers in the same order as the values."""
    bits = values.view(np.uint64)
    return np.where(bits & _SIGN, ~bits, bits | _SIGN)


_LOWEST, _HIGHEST = _to_keys(np.array([-np.inf, np.inf]))


def _to_values(keys: Keys) -> Numbers:
    keys = np.clip(keys, _LOWEST, _HIGHEST)
    return np.where(keys & _SIGN, keys & ~_SIGN, ~keys).view(np.float64) + 0.0


async def at_ranks(label: str, columns: Sequence[Numbers], ranks: ArrayLike, bits: int = 64) -> Numbers:
    """For each sorted column, the pooled values at its ranks, which count from 0. Infinity beyond the last.

    Each round settles a few more leading bits of every value. With fewer than 64 `bits`, values are
    rounded down: 14 bits keep the sign and the exponent, and leave four steps in each doubling.
    """
    wanted = np.asarray(ranks, np.int64).reshape(len(columns), -1)
    bits_a_round = int(np.clip((_MOST_PROBES // max(wanted.size, 1)).bit_length() - 1, 2, 8))
    found = np.zeros(wanted.shape, np.uint64)
    for settled in range(0, bits, bits_a_round):
        width = min(bits_a_round, bits - settled)
        shift = np.uint64(64 - settled - width)
        steps = np.arange(1, 2**width, dtype=np.uint64) << shift
        probes = _to_values(found[:, :, None] + steps)
        own = [column.searchsorted(some) for column, some in zip(columns, probes, strict=True)]
        below = await sum_counts(label, own)
        found += (below <= wanted[:, :, None]).sum(axis=2).astype(np.uint64) << shift
    values = _to_values(found)
    values[np.abs(values) < 1e-300] = 0  # rounding a negative zero down would leave a trace of a number
    return values


async def distinct_values(label: str, values: Numbers) -> Numbers:
    """Every value that some site holds, in order, without showing which site that is.

    Sites add their values into the slots of a hash table. A slot that holds one value, however many
    times, can be read back. Values that shared a slot try again, in another table.
    """
    own = np.unique(values + 0.0).view(np.uint64)
    found = [np.zeros(0, np.uint64)]
    left = int(await sum_counts(label, len(own)))
    while left:
        slots = 2 * left + 64
        salt = len(found)
        table = np.zeros((3, slots), np.int64)
        place = (_scrambled(own, salt) % np.uint64(slots)).astype(np.intp)
        for sums, part in zip(table, _parts(own), strict=True):
            np.add.at(sums, place, part)
        table = await sum_counts(label, table)

        table = table[:, table[2] > 0]
        copies = table[2] >> 48
        keys = (table[0] // copies).astype(np.uint64) << np.uint64(32) | (table[1] // copies).astype(np.uint64)
        alone = (np.array(_parts(keys)) * copies == table).all(axis=0)
        found.append(keys[alone])
        own = own[~np.isin(own, keys[alone])]
        left -= int(copies[alone].sum())
    return np.sort(np.concatenate(found).view(np.float64))


def _parts(keys: Keys) -> list[NDArray[np.int64]]:
    """The two halves of each key, and a checksum above which is a count of one."""
    checksum = _scrambled(keys, 0) >> np.uint64(26) | np.uint64(2**48)
    return [part.astype(np.int64) for part in (keys >> np.uint64(32), keys & np.uint64(2**32 - 1), checksum)]


def _scrambled(keys: Keys, salt: int) -> Keys:
    mixed = keys + np.uint64(salt)
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB, 0x9E3779B97F4A7C15):
        mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(multiplier)
    return np.asarray(mixed ^ (mixed >> np.uint64(29)))
