"""Whether a pooled count is below a threshold, and nothing else about it.

Each site clamps its count to the threshold, so that the clamped total T is small exactly when the
count is. For every value j that T can have, the sites send masked shares of the pair

    r × (T − j),  s × (T − j) + token(j)

modulo a prime, with secret random r and s, and the pairs in a secret order. The relay finds the
one pair that starts with zero, and returns its token. There are two secret tokens for each test,
"small" and "not small". The relay cannot tell which it holds, or make the other. Sites never see
the pairs, and so learn only which token came back.
"""

from collections.abc import Iterable

import numpy as np

from biobank_agent.cohorts.evaluation import Mask
from biobank_agent.core.errors import UserError
from biobank_agent.study.pooling.keys import ReleaseKeys, Use, stream
from biobank_agent.study.pooling.tasks import Integers

PRIME = 2**31 - 1
BYTES_PER_PAIR = 8


def pairs_per_test(sites: int, largest_threshold: int) -> int:
    return sites * largest_threshold + 1


def blind(
    keys: ReleaseKeys, round_key: bytes, round_: int, counts: Integers, thresholds: Integers, pairs: int
) -> tuple[bytes, Integers]:
    """This site's share, and the tokens: for each test, that for "not small" and that for "small"."""
    tests = len(counts)
    random = stream(round_key, round_, Use.TEST_BLINDING, 4 * tests * (2 * pairs + 3))
    draws = np.frombuffer(random, "<u4").reshape(tests, 2 * pairs + 3).astype(np.int64)
    tokens = draws[:, :2] % PRIME
    factors = draws[:, 3:].reshape(tests, pairs, 2) % (PRIME - 1) + 1

    share = factors * np.clip(counts, 0, thresholds)[:, None, None]
    if keys.leads:
        # Exactly one pair starts with zero, so a rotation hides its place as well as a shuffle would.
        totals = (np.arange(pairs) + draws[:, 2:3]) % pairs
        share -= factors * totals[:, :, None]
        share[:, :, 1] += np.where(totals < thresholds[:, None], tokens[:, 1:], tokens[:, :1])
    for adds, pad in keys.masks(round_, Use.TEST_MASK, 4 * share.size):
        mask = (np.frombuffer(pad, "<i4") & PRIME).reshape(share.shape)
        if adds:
            share += mask
        else:
            share -= mask
    return (share % PRIME).astype("<u4").tobytes(), tokens


def find_tokens(shares: Iterable[bytes], pairs: int) -> bytes:
    """The relay's part."""
    first, *others = shares
    total = np.frombuffer(first, "<u4").astype(np.int64)
    for share in others:
        total += np.frombuffer(share, "<u4")
    by_test = (total % PRIME).reshape(-1, pairs, 2)
    zero_at = by_test[:, :, 0].argmin(axis=1)
    return bytes(by_test[np.arange(len(by_test)), zero_at, 1].astype("<u4").tobytes())


def read_tokens(returned: bytes, tokens: Integers) -> Mask:
    if len(returned) == 4 * len(tokens):
        matches = np.frombuffer(returned, "<u4")[:, None] == tokens
        if matches.any(axis=1).all():
            return np.asarray(matches[:, 1])
    raise UserError("The answer to a small-cell test was changed on its way.")
