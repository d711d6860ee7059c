"""Cohort sizes under differential privacy."""

from __future__ import annotations

from typing import TYPE_CHECKING

from biobank_agent.study.methods.shared.noised import Noised, count_row
from biobank_agent.study.privacy.groups import Group, Groups
from biobank_agent.study.privacy.steps import Steps, each
from biobank_agent.study.results import Result

if TYPE_CHECKING:
    from biobank_agent.study.contract import Contract
    from biobank_agent.study.privacy.pool import Pool


class NoisedCount(Noised):
    """The number of people in each cohort, with differential privacy."""

    def title(self, contract: Contract) -> str:
        return "Number of people, with noise"

    def explain(self, contract: Contract) -> str:
        return f"The people in each cohort were counted. {self.noise_words()}"

    def groups(self, contract: Contract) -> Groups:
        return {cohort: Group(cohort, noise=self.noise()) for cohort in self.cohorts}

    def run(self, pool: Pool) -> Steps[Result]:
        found = yield from each({cohort: pool.noised(cohort) for cohort in self.cohorts})
        rows = [{"cohort": c, **count_row(n.counts[0], n.count_margin, pool.min_cell)} for c, n in found.items()]
        return Result(rows=rows, notes=[self.noise_words()])
