"""Bounded means under differential privacy."""

from __future__ import annotations

from typing import TYPE_CHECKING

from biobank_agent.study.methods.base import numbers
from biobank_agent.study.methods.shared.noised import Bounds, Noised, bounded_mean, count_row
from biobank_agent.study.privacy.groups import Group, Groups
from biobank_agent.study.privacy.steps import Steps, each
from biobank_agent.study.results import Result

if TYPE_CHECKING:
    from biobank_agent.study.contract import Contract
    from biobank_agent.study.privacy.pool import Pool


class NoisedMean(Noised):
    """The mean of a number clipped to stated bounds, with differential privacy."""

    field: str
    bounds: Bounds

    def title(self, contract: Contract) -> str:
        return f"Mean {contract.label(self.field)}, with noise"

    def explain(self, contract: Contract) -> str:
        low, high = self.bounds
        label = contract.label(self.field)
        return f"Values of {label} were clipped to {low:g} to {high:g} and averaged. {self.noise_words()}"

    def groups(self, contract: Contract) -> Groups:
        return {c: Group(c, numbers(contract, self.field), noise=self.noise(self.bounds)) for c in self.cohorts}

    def run(self, pool: Pool) -> Steps[Result]:
        found = yield from each({cohort: pool.noised(cohort) for cohort in self.cohorts})
        rows = [
            {"cohort": cohort, "field": self.field, "n": count_row(noisy.counts[0], 0, pool.min_cell)["n"]}
            | bounded_mean(noisy, 0, self.bounds, pool.min_cell)
            for cohort, noisy in found.items()
        ]
        return Result(rows=rows, notes=[self.noise_words()])
