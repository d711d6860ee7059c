import numpy as np
import pytest

from biobank_agent.autofl.harness.pace import is_hopeless
from biobank_agent.autofl.harness.watching.row_scores import RowScores, resampled
from biobank_agent.autofl.keep_rule import LOOKS, decide, interval

NOISES = {
    "normal": lambda random, size: random.normal(size=size),
    "heavy tails": lambda random, size: random.standard_t(5, size) / (5 / 3) ** 0.5,
    "coarse steps": lambda random, size: np.round(random.normal(size=size)) / 1.04,
    "skewed": lambda random, size: 1 - random.exponential(size=size),
}


def share_kept(gain, noise, candidates=3000):
    """Each score has a standard deviation of 1, and the pairing removes none of it."""
    random = np.random.default_rng(11)
    gains = gain + NOISES[noise](random, (candidates, max(LOOKS))) - NOISES[noise](random, (candidates, max(LOOKS)))
    return np.mean([next(filter(None, (decide(row[:n]) for n in LOOKS))) == "keep" for row in gains.tolist()])


@pytest.mark.parametrize("noise", NOISES)
def test_noise_is_rarely_kept_and_a_real_gain_usually_is(noise):
    assert share_kept(0, noise) <= 0.05
    assert share_kept(2, noise) >= 0.80


def test_the_luckiest_of_a_heat_is_rarely_kept():
    random, outcomes = np.random.default_rng(5), []
    for best, *heat in random.normal(size=(3000, 8, max(LOOKS))):
        gains = (max(heat, key=lambda scores: scores[0]) - best).tolist()
        if gains[0] > 0:
            outcomes.append(next(filter(None, (decide(gains[:n], is_leader=True) for n in LOOKS))))
    assert outcomes.count("keep") / len(outcomes) < 0.05


def test_a_job_without_noise_keeps_any_gain_but_not_a_rounding_error():
    assert decide([1e-4] * 4) == "keep"
    assert decide([1e-13]) == "discard"


def test_the_interval_is_r_s():
    found = interval([0.02, 0.05, 0.01, 0.04, 0.03])  # t.test(c(0.02, 0.05, 0.01, 0.04, 0.03))$conf.int
    assert (found.low, found.high) == pytest.approx((0.01036757, 0.04963243))


def test_an_interval_over_rows_covers_the_gain_on_other_people():
    """Two fixed models, which differ on a fifth of people, so that seeds alone would give no width at all."""
    random, covered = np.random.default_rng(3), 0
    for _ in range(200):
        resamples = []
        gains = random.choice([1, 0, -1], 400, p=[0.11, 0.8, 0.09])
        for right in (gains == 1, gains == -1):
            (scores := RowScores("mean", np.mean)).add([right])
            resamples.append(resampled(scores, float))
        found = interval([gains.mean()] * 6, np.subtract(*resamples).tolist())
        covered += found.low < 0.02 < found.high
    assert 0.91 <= covered / 200 <= 0.99


@pytest.mark.parametrize(
    ("curve", "hopeless"),
    [
        ([0.1, 0.1, 0.1], True),
        ([0.1, float("nan"), float("nan")], True),
        ([0.1, 0.1], False),  # too early to say
        ([0.1, 0.3, 0.5], False),  # at half the pace
        ([0.1, 0.5, 0.7, 0.75, 0.76, 0.75, 0.76], False),  # a little below on the plateau
    ],
)
@pytest.mark.parametrize("sign", [1, -1])
def test_only_a_run_that_lags_far_behind_is_stopped(curve, hopeless, sign):
    best = [sign * score for score in (0.1, 0.5, 0.7, 0.8, 0.8, 0.8, 0.8, 0.8)]
    assert is_hopeless([sign * score for score in curve], {"curve": best, "sign": sign}) == hopeless
