"""Rounds: each site sends one share, the relay adds them, and every site gets the same total back.

A round's keys depend on its number and on the labels of all that it sums, so a share fits only the
round and the sums that it was made for.
"""

from collections import Counter
from collections.abc import Coroutine, Generator, Mapping
from hashlib import sha256
from typing import Any, Generic, TypeVar

import numpy as np
from pydantic import ConfigDict, PositiveInt

from biobank_agent.cohorts.evaluation import Mask
from biobank_agent.core.documents import Model
from biobank_agent.core.errors import UserError
from biobank_agent.core.text import listed
from biobank_agent.study.pooling import blinded_test, masked_sums
from biobank_agent.study.pooling.keys import ReleaseKeys, subkey
from biobank_agent.study.pooling.tasks import Integers, Request, Scheduler

T = TypeVar("T")
MAX_ROUNDS = 20_000
_MOST_WORDS = 2**20
"""In one round, to stay within the size of a message. What is left over waits for the next."""
_PADDED_ROUNDS = 8
_FEWEST_PADDED_WORDS = 256


class Wire(Model):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")


class Share(Wire):
    step: bytes
    """Equal at sites that are in step, so that the relay can name one that is not."""
    sums: bytes
    tests: bytes
    pairs_per_test: PositiveInt


class Total(Wire):
    sums: bytes
    tokens: bytes


def combine(shares: Mapping[str, Share]) -> Total:
    """All that the relay computes."""
    shapes = {site: (it.step, len(it.sums), len(it.tests), it.pairs_per_test) for site, it in shares.items()}
    require_in_step(shapes)
    _, sum_bytes, test_bytes, pairs = next(iter(shapes.values()))
    if sum_bytes % 8 or test_bytes % (pairs * blinded_test.BYTES_PER_PAIR):
        raise UserError("The sites sent shares of the wrong shape.")
    return Total(
        sums=masked_sums.add_shares(share.sums for share in shares.values()),
        tokens=blinded_test.find_tokens((share.tests for share in shares.values()), pairs),
    )


def require_in_step(places: Mapping[str, object]) -> None:
    ((usual, _),) = Counter(places.values()).most_common(1)
    if others := [site for site, place in places.items() if place != usual]:
        raise UserError(
            f"{listed(others)} fell out of step with the other sites, so nothing was released. "
            "Check that every site has the same version installed."
        )


class Rounds(Generic[T]):
    """One site's end of all the rounds of a release."""

    def __init__(
        self, keys: ReleaseKeys, analysis: Coroutine[Any, Any, T], largest_threshold: int, padded: bool
    ) -> None:
        """How much is summed, and for how long, depends on the rows. If `padded`, the relay sees both only coarsely."""
        self.number = 0
        self._keys = keys
        self._padded = padded
        self._pairs = blinded_test.pairs_per_test(len(keys.sites), largest_threshold)
        self._scheduler = Scheduler(analysis)
        self._exchanges = self._run()

    def next_share(self, total: Total | None) -> Share | None:
        """Takes the last round's total, if there was a last round. None when the analysis has ended."""
        if (total is None) != (self.number == 0) or self.number >= MAX_ROUNDS:
            raise UserError("A round came out of order.")
        try:
            return self._exchanges.send(total) if total else next(self._exchanges)
        except StopIteration:
            return None

    def outcome(self) -> T:
        return self._scheduler.main.result()

    def close(self) -> None:
        self._scheduler.main.coroutine.close()

    def _run(self) -> Generator[Share, Total, None]:
        answers: list[Any] = []
        while requests := self._scheduler.advance(answers):
            answers = yield from self._answer(requests)
        while self._padded and self.number % _PADDED_ROUNDS:
            yield from self._answer([])

    def _answer(self, requests: list[Request]) -> Generator[Share, Total, list[Any]]:
        nothing = np.zeros(0, np.int64)
        words, counts, thresholds = [nothing], [nothing], [nothing]
        labels = sha256()
        for request in requests:
            values = request.values
            labels.update(f"{request.label}\0{values.dtype}\0{len(values)}\0".encode())
            if request.thresholds is not None:
                counts.append(np.asarray(values, np.int64))
                thresholds.append(request.thresholds)
            elif values.dtype == np.float64:
                words.append(masked_sums.to_words(np.asarray(values, np.float64)))
            else:
                words.append(np.asarray(values, np.int64))
        totals, small = yield from self._pool(labels.digest(), *map(np.concatenate, (words, counts, thresholds)))

        answers: list[Any] = []
        for request in requests:
            size = len(request.values)
            if request.thresholds is not None:
                answers.append(small[:size])
                small = small[size:]
            elif request.values.dtype == np.float64:
                answers.append(masked_sums.to_reals(totals[: size * masked_sums.WORDS_PER_REAL]))
                totals = totals[size * masked_sums.WORDS_PER_REAL :]
            else:
                answers.append(totals[:size].copy())
                totals = totals[size:]
        return answers

    def _pool(
        self, labels: bytes, words: Integers, counts: Integers, thresholds: Integers
    ) -> Generator[Share, Total, tuple[Integers, Mask]]:
        most_tests = max(1, _MOST_WORDS // self._pairs)
        totals: list[Integers] = []
        small: list[Mask] = []
        while not totals or len(words) or len(counts):
            some = yield from self._round(labels, words[:_MOST_WORDS], counts[:most_tests], thresholds[:most_tests])
            totals.append(some[0])
            small.append(some[1])
            words, counts, thresholds = words[_MOST_WORDS:], counts[most_tests:], thresholds[most_tests:]
        return np.concatenate(totals), np.concatenate(small)

    def _round(
        self, labels: bytes, words: Integers, counts: Integers, thresholds: Integers
    ) -> Generator[Share, Total, tuple[Integers, Mask]]:
        word_count, test_count = len(words), len(counts)
        if self._padded:
            words = _filled_up(words, _FEWEST_PADDED_WORDS)
        if self._padded and test_count:
            counts = _filled_up(counts, 8)
            thresholds = _filled_up(thresholds, 8)
        self.number += 1
        key = subkey(self._keys.secret, b"round %d %b" % (self.number, labels))
        tests, tokens = blinded_test.blind(self._keys, key, self.number, counts, thresholds, self._pairs)
        sums = masked_sums.mask(self._keys, key, self.number, words)
        total = yield Share(step=subkey(key, b"step")[:8], sums=sums, tests=tests, pairs_per_test=self._pairs)
        totals = masked_sums.unmask(key, self.number, total.sums, len(words))
        return totals[:word_count], blinded_test.read_tokens(total.tokens, tokens)[:test_count]


def _filled_up(values: Integers, least: int) -> Integers:
    """With zeros, to a power of two."""
    size = max(least, 1 << (len(values) - 1).bit_length())
    return np.concatenate([values, np.zeros(size - len(values), np.int64)])
