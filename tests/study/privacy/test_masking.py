import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from biobank_agent.core.errors import UserError
from biobank_agent.study.privacy import blinded_test
from biobank_agent.study.privacy.masking import SUMS, Masks, add_shares, read_total


def agreed(count):
    sites = {f"s{at}": Masks(f"s{at}") for at in range(count)}
    keys = {name: masks.public for name, masks in sites.items()}
    envelopes, *_ = [masks.agree(keys, b"context") for masks in sites.values()]
    for masks in sites.values():
        masks.receive_secret(envelopes)
    return list(sites.values())


sizes = st.floats(1e-18, 1e30)


@settings(max_examples=60)
@given(st.lists(st.lists(sizes | sizes.map(lambda x: -x) | st.just(0), min_size=3, max_size=3), min_size=1, max_size=6))
def test_masks_cancel_exactly(table):
    shares = [
        masks.mask(np.array(row, float), (0, SUMS, 0)) for masks, row in zip(agreed(len(table)), table, strict=True)
    ]
    total = read_total(add_shares(shares), len(table))
    assert total.tolist() == [math.fsum(values) for values in zip(*table, strict=True)]


def test_a_share_is_fresh_each_round_and_useless_without_the_rest():
    sites, value = agreed(3), np.array([7.0])
    assert sites[0].mask(value, (0, SUMS, 0)) != sites[0].mask(value, (1, SUMS, 0))
    two = add_shares(masks.mask(value, (2, SUMS, 0)) for masks in sites[:2])
    assert not abs(read_total(two, 2)[0]) < 1e20


def test_a_sealed_total_opens_only_at_sites():
    sites = agreed(3)
    total = add_shares(masks.seal(np.array([5.0]), 0, 0) for masks in sites)
    assert [masks.unseal(total, 0, 0)[0] for masks in sites] == [15, 15, 15]
    assert not abs(read_total(total, 3)[0]) < 1e20


def test_sites_that_were_told_different_terms_do_not_agree():
    first, second = Masks("a"), Masks("b")
    keys = {"a": first.public, "b": second.public}
    envelopes = first.agree(keys, b"k = 5")
    second.agree(keys, b"k = 3")
    with pytest.raises(UserError, match="same keys and rules"):
        second.receive_secret(envelopes)


@settings(max_examples=60)
@given(st.integers(1, 5), st.integers(1, 12), st.integers(0, 2**32))
def test_the_blinded_test_tells_whether_the_pooled_count_is_small(sites, min_cell, seed):
    counts = np.random.default_rng(seed).choice([0, 0, 1, 2, 3, 5, 11, 10**9], (sites, 40))
    thresholds = np.full(40, min_cell)
    shares = [blinded_test.blind(masks, own, thresholds, 0) for masks, own in zip(agreed(sites), counts, strict=True)]
    assert (blinded_test.are_small(shares, thresholds) == (counts.sum(axis=0) < min_cell)).all()


@pytest.mark.parametrize("count", [0, 1, 4])
def test_where_the_zero_lies_says_nothing_of_the_count(count):
    cells = 5000
    own = [np.full(cells, count), np.zeros(cells, int)]
    shares = [blinded_test.blind(masks, n, np.full(cells, 5), 0) for masks, n in zip(agreed(2), own, strict=True)]
    total = sum(np.frombuffer(share, "<u4").astype(int) for share in shares).reshape(cells, 5) % blinded_test.PRIME
    assert (total == 0).mean(axis=0) == pytest.approx(0.2, abs=0.04)
    assert total[total > 0].mean() == pytest.approx(blinded_test.PRIME / 2, rel=0.03)
