"""Histograms under differential privacy."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING

from pydantic import Field

from biobank_agent.study.charts import Bars, Chart, Histograms
from biobank_agent.study.fields import Edges
from biobank_agent.study.methods.base import levels, numbers
from biobank_agent.study.methods.shared.noised import Noised, count_row
from biobank_agent.study.privacy.grids import stated_grid
from biobank_agent.study.privacy.groups import Group, Groups
from biobank_agent.study.privacy.steps import Steps, each
from biobank_agent.study.results import Result, Row

if TYPE_CHECKING:
    from biobank_agent.study.contract import Contract
    from biobank_agent.study.privacy.pool import Pool


class NoisedHistogram(Noised):
    """Counts of a category's levels, or of a number in stated bins, with differential privacy."""

    field: str
    edges: Edges | None = Field(None, description="Needed for a number. Bins are [lower, upper), with open ends.")

    def title(self, contract: Contract) -> str:
        return f"Distribution of {contract.label(self.field)}, with noise"

    def explain(self, contract: Contract) -> str:
        return f"Values of {contract.label(self.field)} were counted. {self.noise_words()}"

    def groups(self, contract: Contract) -> Groups:
        if not self.edges and contract.field(self.field).type == "number":
            raise ValueError("a noised histogram of a number needs 'edges'")
        measure = (
            numbers(contract, self.field, grid=stated_grid(self.edges)) if self.edges else levels(contract, self.field)
        )
        return {cohort: Group(cohort, measure, noise=self.noise()) for cohort in self.cohorts}

    def run(self, pool: Pool) -> Steps[Result]:
        cells: list[Row] = [{"level": level} for level in pool.contract.fields[self.field].levels]
        if self.edges:
            cells = [{"lower": lower, "upper": upper} for lower, upper in pairwise([None, *self.edges, None])]
        found = yield from each({cohort: pool.noised(cohort) for cohort in self.cohorts})
        rows = [
            {"cohort": cohort, **cell, **count_row(count, noisy.count_margin, pool.min_cell)}
            for cohort, noisy in found.items()
            for cell, count in zip(cells, noisy.counts, strict=True)
        ]
        return Result(rows=rows, notes=[self.noise_words()])

    def charts(self, contract: Contract, result: Result) -> list[Chart]:
        series = {name: [row | {"n": row["n"] or 0} for row in rows] for name, rows in result.by("cohort").items()}
        if self.edges:
            return [Histograms(series, contract.label(self.field, with_unit=True))]
        return [Bars({name: {str(row["level"]): row["n"] for row in rows} for name, rows in series.items()}, "People")]
