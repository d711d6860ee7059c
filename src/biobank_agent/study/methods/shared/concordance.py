"""Harrell's concordance within one site, in n log n. R: concordance(Surv(time, event) ~ risk, reverse = TRUE)."""

from __future__ import annotations

import numpy as np

from biobank_agent.cohorts.evaluation import Mask, Numbers
from biobank_agent.study.methods.shared.risk_sets import Indexes


def pair_counts(time: Numbers, event: Mask, risk: Numbers) -> tuple[Numbers, Numbers]:
    """For each person: concordant less discordant pairs, and comparable pairs. Every pair counts for both people."""
    # A censoring at the time of an event outlives it; two events at one time are not comparable.
    moment = 2 * np.unique(time, return_inverse=True)[1] + ~event
    rank = np.unique(risk, return_inverse=True)[1]
    outlived, later = _earlier_pairs(-moment, rank, np.ones(len(time), np.int32))
    preceded, earlier = _earlier_pairs(moment, rank, event.astype(np.int32))
    return (outlived * event - preceded).astype(float), (later * event + earlier).astype(float)


def _earlier_pairs(moment: Indexes, rank: Indexes, counted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Among the counted people of a strictly earlier moment: those of lower rank less those of higher, and all."""
    order = np.argsort(moment)
    moment, rank, counted = moment[order], rank[order].astype(np.int32), counted[order]
    # People are queried over the prefix before their moment. Each pass splits everyone by one bit of the rank,
    # keeping their order, and narrows each query to those who share its bits so far (a wavelet matrix).
    start, end = np.zeros(len(rank), np.int32), np.searchsorted(moment, moment).astype(np.int32)
    everyone, lower, arranged = _running(counted)[end], np.zeros(len(rank), np.int64), rank
    for bit in reversed(range(int(rank.max(initial=0)).bit_length())):
        is_zero, asks_one = (arranged >> bit) & 1 == 0, (rank >> bit) & 1 == 1
        zeros, weight = _running(is_zero), _running(counted * is_zero)
        lower += asks_one * (weight[end] - weight[start])
        start, end = (np.where(asks_one, zeros[-1] + at - zeros[at], zeros[at]) for at in (start, end))
        arranged, counted = (np.concatenate([values[is_zero], values[~is_zero]]) for values in (arranged, counted))
    equal = _running(counted)[end] - _running(counted)[start]
    back = np.argsort(order)
    return (2 * lower + equal - everyone)[back], everyone[back]


def _running(values: np.ndarray) -> np.ndarray:
    return np.concatenate([np.zeros(1, np.int32), np.cumsum(values, dtype=np.int32)])
