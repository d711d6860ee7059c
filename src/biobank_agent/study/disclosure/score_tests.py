"""Score tests, such as the log-rank test. Under protection the score is a protected sum over people."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from biobank_agent.cohorts.evaluation import Numbers
from biobank_agent.study.disclosure.modes import Mode
from biobank_agent.study.disclosure.newton import inverse, roots
from biobank_agent.study.disclosure.sums import bound_of
from biobank_agent.study.pooling.tasks import sum_reals


@dataclass(frozen=True)
class Scores:
    """This site's sums under the null hypothesis. The first `fitted` terms were estimated, and the rest are tested."""

    tested: Sequence[str]
    """The key of each tested term."""
    score: Numbers
    information: Numbers
    by_person: Callable[[], Numbers]
    """Terms by people, adding up to `score`. No one person's may be far larger than the information allows."""
    fitted: int = 0


@dataclass(frozen=True)
class ChiSquare:
    statistic: float
    df: int
    noise_share: float = 0


async def score_tests(
    mode: Mode, key: str, scores: Scores, blocks: Mapping[str, Sequence[int]]
) -> dict[str, ChiSquare]:
    """A test for each block of the tested terms about which there is any information."""
    totals = await sum_reals(key, np.vstack([scores.score, scores.information]))
    if not np.isfinite(totals).all():
        return {}
    fitted, information = scores.fitted, totals[1:]
    explained = information[fitted:, :fitted] @ inverse(information[:fitted, :fitted])
    efficient = np.hstack([-explained, np.eye(len(information) - fitted)])
    score, variance = efficient @ totals[0], efficient @ information @ efficient.T
    # What is left of a term that the fitted ones explain is only rounding error.
    informative = np.diag(variance) > 1e-9 * np.maximum(np.diag(information)[fitted:], 1e-9)
    variance *= np.outer(informative, informative)

    bound = 0.0
    if mode.protected:
        root, whitening, _ = roots(variance)
        contributions = whitening @ efficient @ scores.by_person()
        sizes = np.linalg.norm(contributions, axis=0)
        bound = await bound_of(mode, key, sizes)
        if not bound > 0:
            return {}
        draws = np.array([mode.normal(f"{key} {term}", 1)[0] for term in scores.tested])
        score = root @ (await sum_reals(key, contributions @ np.fmin(1, bound / sizes)) + bound * draws)

    tests = {}
    for name, terms in blocks.items():
        _, whitening, df = roots(variance[np.ix_(terms, terms)])
        if df:
            statistic = float(((whitening @ score[list(terms)]) ** 2).sum())
            tests[name] = ChiSquare(statistic / (1 + bound**2), df, bound**2 / (1 + bound**2))
    return tests
