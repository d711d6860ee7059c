"""One site's part of a log-rank test."""

from collections.abc import Sequence

import numpy as np

from biobank_agent.cohorts.evaluation import Numbers
from biobank_agent.study.disclosure.score_tests import Scores


def log_rank_scores(keys: Sequence[str], arms: Sequence[Sequence[Numbers]]) -> Scores:
    """Each arm is the sorted times of its events, and those of its censorings."""
    times, deaths = np.unique(np.concatenate([events for events, _ in arms]), return_counts=True)
    at_risk = np.array([sum(len(ended) - ended.searchsorted(times) for ended in arm) for arm in arms], float)
    everyone = at_risk.sum(axis=0)
    share = at_risk / everyone
    spread = deaths * (everyone - deaths) / np.maximum(everyone - 1, 1)
    excess = np.array([len(events) for events, _ in arms]) - share @ deaths

    def by_person() -> Numbers:
        residuals = []
        for own, (events, censorings) in zip(np.eye(len(arms)), arms, strict=True):
            jump = own[:, None] - share
            expected = np.pad(np.cumsum(jump * deaths / everyone, axis=1), ((0, 0), (1, 0)))
            residuals.append((jump - expected[:, 1:]).take(times.searchsorted(events), axis=1))
            residuals.append(-expected.take(times.searchsorted(censorings, "right"), axis=1))
        return np.hstack(residuals)

    return Scores(keys, excess, np.diag(share @ spread) - (share * spread) @ share.T, by_person)
