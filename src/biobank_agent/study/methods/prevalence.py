"""Proportions with exact intervals. R: binom.test."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from biobank_agent.cohorts.predicates import AnyOf, Not, Predicate
from biobank_agent.study.charts import Chart, Forest, forest_items
from biobank_agent.study.methods.shared.arms import OVERLAP_NOTE, Divided
from biobank_agent.study.methods.shared.distributions import special
from biobank_agent.study.methods.shared.tables import independence_tests
from biobank_agent.study.privacy.groups import Groups
from biobank_agent.study.privacy.steps import Steps, together
from biobank_agent.study.results import Result, Row

if TYPE_CHECKING:
    from biobank_agent.study.contract import Contract
    from biobank_agent.study.privacy.pool import Pool


class Prevalence(Divided):
    """The share of each cohort for whom a condition holds, among those for whom it is known."""

    condition: Predicate

    def title(self, contract: Contract) -> str:
        return f"Share for whom {contract.in_words(self.condition)}{self.by_words(contract)}"

    def explain(self, contract: Contract) -> str:
        return f"The share for whom {contract.in_words(self.condition)} is given with its Clopper-Pearson interval."

    def groups(self, contract: Contract) -> Groups:
        parts: dict[str, Predicate] = {"cases": self.condition, "others": Not(negated=self.condition)}
        return self.divided_groups(contract, AnyOf(any=list(parts.values())), parts, None)

    def run(self, pool: Pool) -> Steps[Result]:
        notes: list[str] = []
        rows: list[Row] = []
        tests, counts = [], {}
        for subgroup in self.subgroups(pool, notes):
            keys = [subgroup.key("cases"), subgroup.key("others")]
            if reason := next(filter(None, map(pool.why_withheld, keys)), None):
                few = f"fewer than {pool.min_cell} people have the condition, or fewer than that do not"
                notes.append(f"{subgroup} is withheld: {few if any(map(pool.is_small, keys)) else reason}.")
                rows.append(subgroup.row | dict.fromkeys(["cases", "n", "prevalence", "lower", "upper"]))
                continue
            counts[subgroup] = cases, others = yield from together(map(pool.count, keys))
            lower, upper = special().betaincinv([cases, cases + 1], [others + 1, others], [0.025, 0.975])
            n = cases + others
            rows.append(
                subgroup.row | {"cases": cases, "n": n, "prevalence": cases / n, "lower": lower, "upper": upper}
            )
        for cohort, compared in self.comparisons(list(counts)).items():
            if (yield from pool.overlap(one.key(part) for one in compared for part in ("cases", "others"))):
                notes.append(OVERLAP_NOTE)
            else:
                tests += independence_tests(np.array([counts[one] for one in compared], float), cohort=cohort)
        return Result(rows=rows, tests=tests, notes=notes)

    def charts(self, contract: Contract, result: Result) -> list[Chart]:
        labels = [self.series_name(contract, row) for row in result.rows]
        return [Forest(forest_items(labels, result.rows, "prevalence"), "Proportion")]
