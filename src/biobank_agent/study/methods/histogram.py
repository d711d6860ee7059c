"""Histograms with bins [lower, upper)."""

from itertools import pairwise

from pydantic import Field

from biobank_agent.core.text import listed
from biobank_agent.study.disclosure.pool import Pool
from biobank_agent.study.language.signatures import Constant, Only, Signature, Variable
from biobank_agent.study.methods.base import Method, number_fields, withheld_note
from biobank_agent.study.model.charts import Chart, Histograms
from biobank_agent.study.model.contract import Definitions, Inputs
from biobank_agent.study.model.fields import Edges
from biobank_agent.study.model.results import Result, Withheld
from biobank_agent.study.model.rows import Rows
from biobank_agent.study.model.tables import BIN, COHORT, MAIN, Layout, N
from biobank_agent.study.pooling.tasks import attempt, gather


class _Breaks(Constant):
    needs = "right"  # R's own bins are closed on the right


class Histogram(Method):
    """The distribution of a number in each cohort, and the bin that holds its median."""

    field: str
    edges: Edges | None = Field(None, description="Without edges, there are up to about 40 bins with round edges.")

    examples = ("hist(age)", "hist(age, breaks = c(40, 60, 80), right = FALSE, by = arm)")
    keywords = ("histogram", "distribution", "distributed", "spread", "density", "box plot", "boxplot", "violin plot")
    calls = (
        Signature(
            "hist", x=Variable("field"), breaks=_Breaks("edges", is_list=True), right=Only((False,), written=True)
        ),
    )

    def title(self, contract: Definitions) -> str:
        return f"Distribution of {contract.label(self.field)}"

    def explain(self, contract: Definitions) -> str:
        bins = "the stated edges" if self.edges else "round edges"
        return f"Values of {contract.label(self.field)} were counted in bins with {bins}."

    def parts(self, contract: Definitions) -> list[Inputs]:
        return [number_fields(contract, self.field)]

    def limits(self) -> list[tuple[str, float]]:
        return [(self.field, edge) for edge in self.edges or []]

    async def run(self, rows: Rows, pool: Pool) -> Result:
        return Result.joined(await gather(self._of_cohort(pool, cohort) for cohort in self.cohorts))

    async def _of_cohort(self, pool: Pool, cohort: str) -> Result:
        bins = await attempt(pool.histogram(pool.cohort(cohort), self.field, self.edges))
        if isinstance(bins, Withheld):
            return Result(notes=[withheld_note(cohort, bins)])
        spans = [{"cohort": cohort, "lower": lower, "upper": upper} for lower, upper in pairwise(bins.edges)]
        lower, upper = bins.range_holding(0.5, pool.count_variance)
        notes = []
        if merged := [f"{edge:g}" for edge in self.edges or [] if edge not in bins.edges]:
            notes.append(f"In {cohort}, bins were merged across {listed(merged)} so that each holds enough people.")
        return Result(
            rows=[span | {"n": n} for span, n in zip(spans, bins.counts, strict=True)],
            notes=notes,
            tables={"median_bin": [{"cohort": cohort, "lower": lower, "upper": upper, "n": sum(bins.counts)}]},
        )

    def layout(self, result: Result) -> Layout:
        return {MAIN: [COHORT, BIN, N], "median_bin": [COHORT, N, BIN]}

    def charts(self, contract: Definitions, result: Result) -> list[Chart]:
        return [Histograms(result.by("cohort"), contract.label(self.field, with_unit=True))]
