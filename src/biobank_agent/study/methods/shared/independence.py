"""Tests on tables of counts. R: chisq.test, fisher.test."""

from collections.abc import Sequence

import numpy as np

from biobank_agent.cohorts.evaluation import Numbers
from biobank_agent.study.disclosure.cells import Cells
from biobank_agent.study.methods.shared.distributions import chi_square_test, special
from biobank_agent.study.model.results import Test

MAX_TABLES_LISTED = 3_000_000
SIMULATED_TABLES = 200_000


def testable_table(groups: Sequence[Cells]) -> Numbers | None:
    """Groups by levels, without levels that nobody has or that some group cannot show. None if no test may be given."""
    if any(cells.for_tests is None for cells in groups):
        return None
    table = np.array([cells.for_tests for cells in groups], float)
    table = table[:, table.sum(axis=0) > 0]
    table = table[table.sum(axis=1) > 0]
    return table if min(table.shape) > 1 else None


def independence_tests(
    table: Numbers, count_variance: float, field: str | None = None, cohort: str | None = None
) -> list[Test]:
    """Fisher's exact test comes first where an expected count below 5 makes chi-square unreliable."""
    expected = np.outer(table.sum(1), table.sum(0)) / table.sum()
    gap = np.abs(table - expected)
    df = (table.shape[0] - 1) * (table.shape[1] - 1)
    statistic = (gap**2 / (expected + count_variance)).sum()
    if count_variance:
        noise_share = count_variance / (expected.min() + count_variance)
        return [chi_square_test("Pearson's chi-square, allowing for noise", statistic, df, noise_share, cohort, field)]

    tests = [chi_square_test("Pearson's chi-square", statistic, df, cohort=cohort, field=field)]
    if df == 1:
        corrected = (np.maximum(gap - 0.5, 0) ** 2 / expected).sum()
        tests.append(chi_square_test("Chi-square with Yates' correction", corrected, df, cohort=cohort, field=field))
    if expected.min() < 5:
        name, p = _fisher(table.astype(int))
        tests.insert(0, Test(name=name, statistic=None, df=None, p=p, cohort=cohort, field=field))
    return tests


def _fisher(table: np.ndarray) -> tuple[str, float]:
    rows, columns = np.sort(table.sum(1)), np.sort(table.sum(0))
    log_factorial = special().gammaln(np.arange(table.sum() + 1) + 1)
    observed = log_factorial[table].sum() - 1e-7  # as in R, tables this close count as equally likely
    every = _log_factorials_of_all_tables(rows, columns, log_factorial)
    if every is None:
        from scipy.stats import random_table

        drawn = random_table(rows, columns).rvs(SIMULATED_TABLES, random_state=0).astype(int)
        as_unlikely = (log_factorial[drawn].sum(axis=(1, 2)) >= observed).sum()
        return f"Fisher's test, from {SIMULATED_TABLES:,} simulated tables", (1 + as_unlikely) / (1 + SIMULATED_TABLES)
    weights = np.exp(every.min() - every)
    return "Fisher's exact test", weights[every >= observed].sum() / weights.sum()


def _log_factorials_of_all_tables(rows: np.ndarray, columns: np.ndarray, log_factorial: Numbers) -> Numbers | None:
    """Fill the free cells one at a time, in every possible way. None if there are too many."""
    left, total = rows[None, :].copy(), np.zeros(1)
    for column in columns[:-1]:
        unplaced = np.full(len(left), column)
        for row in range(len(rows)):
            least = np.maximum(0, unplaced - left[:, row + 1 :].sum(1))
            choices = np.minimum(unplaced, left[:, row]) - least + 1
            if choices.sum() > MAX_TABLES_LISTED:
                return None
            parent = np.repeat(np.arange(len(left)), choices)
            cell = least[parent] + np.arange(len(parent)) - (np.cumsum(choices) - choices)[parent]
            left, unplaced, total = left[parent], unplaced[parent] - cell, total[parent] + log_factorial[cell]
            left[:, row] -= cell
    return np.asarray(total + log_factorial[left].sum(1))
