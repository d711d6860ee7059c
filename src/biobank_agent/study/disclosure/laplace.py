"""Differential privacy. Each site adds the whole noise itself, so its guarantee rests on nobody else."""

import math
from dataclasses import dataclass

import numpy as np

from biobank_agent.cohorts.evaluation import Numbers
from biobank_agent.core.errors import require_extra

# Values are summed as whole numbers of this many steps on each side of the bounds' middle: sums of floats have
# rounding errors that can break the guarantee.
STEPS = 2**20


@dataclass(frozen=True)
class Noise:
    """Laplace noise on a count and on each value's sum or, given edges, on the count in each bin."""

    epsilon: float
    bounds: tuple[tuple[float, float], ...] = ()
    edges: tuple[float, ...] | None = None


@dataclass(frozen=True)
class Noisy:
    counts: Numbers
    """One per bin, or a single count."""
    sums: Numbers
    """Of each bounded value, less its bounds' middle."""
    count_margin: float
    sum_margins: Numbers
    """Each margin holds the noise with 97.5% probability or more, so that two together hold it with 95%."""


def add_noise(noise: Noise, values: Numbers) -> Numbers:
    """The site's answer. Adding or removing one person changes its distribution by a factor of e^epsilon at most."""
    if noise.bounds:
        low, high = np.array(noise.bounds).T
        steps = np.rint((np.clip(values, low, high) - (low + high) / 2) / (high - low) * 2 * STEPS).astype(np.int64)
        sums = np.clip(steps, -STEPS, STEPS).sum(axis=0).tolist()
        return np.array(_laplace([len(values)], _scale(noise)) + _laplace(sums, _scale(noise) * STEPS), float)
    counts = [len(values)]
    if noise.edges is not None:
        bins = np.searchsorted(noise.edges, values[:, 0], side="right")
        counts = np.bincount(bins, minlength=len(noise.edges) + 1).tolist()
    return np.array(_laplace(counts, _scale(noise)), float)


def read_noised(noise: Noise, totals: Numbers, sites: int) -> Noisy:
    half_widths = np.array([(high - low) / 2 for low, high in noise.bounds])
    margin = _scale(noise) * _laplace_sum_quantile(sites)
    counts, sums = np.split(totals, [len(totals) - len(half_widths)])
    return Noisy(counts, sums * half_widths / STEPS, math.ceil(margin), margin * half_widths)


def _scale(noise: Noise) -> float:
    """The budget is split evenly between the count and each sum."""
    return (1 + len(noise.bounds)) / noise.epsilon


def _laplace(numbers: list[int], scale: float) -> list[int]:
    require_extra("opendp", "noise", "A noised analysis")
    from opendp import domains, measurements, metrics, mod

    mod.enable_features("contrib")
    space = domains.vector_domain(domains.atom_domain(T="i64")), metrics.l1_distance(T="i64")
    return list(measurements.make_laplace(*space, scale=scale)(numbers))


def _laplace_sum_quantile(terms: int) -> float:
    """The size that a sum of standard Laplace variables exceeds with probability 2.5%."""
    from scipy.special import gammaincc, gammaincinv

    # The sum is the difference of two gamma variables: average the tail of one over quantiles of the other.
    other = gammaincinv(max(terms, 1), (np.arange(2000) + 0.5) / 2000)
    sizes = np.linspace(0, 4 + 4 * math.sqrt(terms), 200)
    tails = 2 * gammaincc(max(terms, 1), sizes[:, None] + other).mean(axis=1)
    return float(sizes[np.argmax(tails <= 0.025)])
