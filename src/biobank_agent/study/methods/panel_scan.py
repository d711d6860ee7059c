"""One test per member of a panel. R: t.test for each, then p.adjust(method = "BH")."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from biobank_agent.cohorts.evaluation import Numbers
from biobank_agent.study.charts import Chart, Scatter
from biobank_agent.study.methods.base import Method, Names
from biobank_agent.study.methods.shared.distributions import t_p, welch
from biobank_agent.study.privacy.groups import Group, Groups, Measure
from biobank_agent.study.privacy.steps import Steps, Withheld, together
from biobank_agent.study.results import Result, Row

if TYPE_CHECKING:
    from biobank_agent.study.contract import Contract
    from biobank_agent.study.privacy.pool import Pool

LABELLED = 10


class PanelScan(Method):
    """Welch's t-test between two cohorts for every member of a panel, such as genes, with false-discovery control."""

    cohorts: Names = Field(min_length=2, max_length=2)
    panel: str = Field(description="A panel field.")
    false_discovery_rate: float = Field(0.05, gt=0, lt=1)

    def title(self, contract: Contract) -> str:
        return f"Scan of {contract.label(self.panel)}: {' against '.join(self.cohorts)}"

    def explain(self, contract: Contract) -> str:
        return (
            f"Each of the {len(contract.fields[self.panel].members):,} members of {contract.label(self.panel)} was "
            "compared by Welch's t-test, and p-values were adjusted by the Benjamini-Hochberg method."
        )

    def groups(self, contract: Contract) -> Groups:
        contract.field(self.panel, "panel")
        measure = Measure((self.panel,), lambda rows: rows.panels[self.panel], gaps=True)
        return {cohort: Group(cohort, measure) for cohort in self.cohorts}

    def run(self, pool: Pool) -> Steps[Result]:
        if (yield from pool.overlap(self.cohorts)):
            raise Withheld("the two cohorts share people")
        first, second = yield from together(map(pool.moments, self.cohorts))
        n = np.array([first.n, second.n])
        difference, error, df = welch(
            n, np.array([first.mean, second.mean]), np.array([first.variance, second.variance])
        )
        p = t_p(difference / error, df)
        q = _benjamini_hochberg(p)
        members, comparison = pool.contract.fields[self.panel].members, " − ".join(self.cohorts)
        columns = {"difference": difference, "std_error": error, "p": p, "q": q}
        values = np.column_stack(list(columns.values())).tolist()
        rows: list[Row] = [
            {"cohort": comparison, "member": members[at], **dict(zip(columns, values[at], strict=True))}
            for at in np.argsort(p, kind="stable").tolist()
        ]
        found, rate = int((q <= self.false_discovery_rate).sum()), self.false_discovery_rate
        notes = [f"{found:,} of {np.isfinite(p).sum():,} tested members differ at a false discovery rate of {rate:g}."]
        if reasons := sorted(set(filter(None, first.reasons + second.reasons))):
            notes.append(f"Members without numbers are withheld: {'; or '.join(reasons)}.")
        return Result.model_construct(rows=rows, notes=notes)  # the driver validates it; once is enough

    def charts(self, contract: Contract, result: Result) -> list[Chart]:
        rows: list[Row] = [row for row in result.rows if row["p"] is not None]
        points = [(row["difference"], -np.log10(max(row["p"], 1e-300))) for row in rows]
        found = sum(row["q"] <= self.false_discovery_rate for row in rows)
        series = {f"q ≤ {self.false_discovery_rate:g}": points[:found], "others": points[found:]}
        labels = [(row["member"], *point) for row, point in zip(rows[: min(found, LABELLED)], points, strict=False)]
        return [Scatter(series, f"Difference in means, {' − '.join(self.cohorts)}", "−log10 p", labels)]


def _benjamini_hochberg(p: Numbers) -> Numbers:
    order = np.argsort(p)[: np.isfinite(p).sum()]
    q = np.full(len(p), np.nan)
    q[order] = np.minimum.accumulate((p[order] * len(order) / np.arange(1, len(order) + 1))[::-1])[::-1].clip(max=1)
    return q
