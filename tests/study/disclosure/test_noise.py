import numpy as np
import pytest
from pytest import approx
from studies import analysis, column, people, release

from biobank_agent.core.errors import UserError
from biobank_agent.study import api
from biobank_agent.study.disclosure.laplace import Noise, add_noise, read_noised

MEAN = analysis("noised_mean", field="marker", bounds=[40, 160])


def test_noise_has_the_stated_size_and_margins_cover_it():
    noise = Noise(0.5, edges=tuple(range(3999)))
    by_site = [add_noise(noise, np.zeros((0, 1))) for _ in range(3)]
    # The discrete Laplace distribution with ratio q has mean size 2q / (1 - q²).
    q = np.exp(-0.5)
    assert np.abs(by_site).mean() == approx(2 * q / (1 - q**2), rel=0.06)
    noisy = read_noised(noise, np.sum(by_site, axis=0), 3)
    assert 0.96 < (np.abs(noisy.counts) <= noisy.count_margin).mean() < 0.999


def test_results_are_near_the_truth_and_no_size_is_given_beside_them(sites):
    table = people(3000)
    federation = sites(table)
    analyses = {"mean": MEAN, "n": analysis("noised_count"), "bins": analysis("noised_histogram", field="arm")}
    results = release(federation.contract(analyses), federation.root)
    (mean,) = results.analyses["mean"].rows
    assert mean["lower"] < mean["mean"] < mean["upper"] < mean["lower"] + 3
    assert mean["mean"] == approx(table.marker.mean(), abs=2.5)
    assert column(results.analyses["n"], "n") == approx([3000], abs=40)
    assert column(results.analyses["bins"], "n") == approx(table.arm.value_counts().sort_index().tolist(), abs=40)
    assert results.cohorts["all"].n is None


def test_a_replay_draws_no_new_noise_and_a_new_approval_spends_budget(sites):
    federation = sites(people())
    federation.policy("s0", epsilon_budget=2)
    approved = api.approve(federation.contract(MEAN), by="tester")
    first = release(approved, federation.root)
    assert release(approved, federation.root) == first
    assert federation.study(MEAN).analyses != first.analyses
    assert "0 of its privacy budget is left" in api.review(federation.contract(MEAN), federation.root).blockers[0]
    with pytest.raises(UserError, match="privacy budget"):
        federation.study(MEAN)


def test_a_site_can_require_noise(sites):
    federation = sites(people())
    federation.policy("s1", noise="required")
    assert federation.study(MEAN).analyses["it"].rows
    with pytest.raises(UserError, match="only noised results"):
        federation.one("numeric_sufficient_statistics", fields=["marker"])
