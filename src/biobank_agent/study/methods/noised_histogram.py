"""Histograms under differential privacy."""

from itertools import pairwise

from pydantic import Field

from biobank_agent.cohorts.evaluation import UNNAMED
from biobank_agent.study.disclosure.pool import Pool
from biobank_agent.study.language.signatures import Constant, Signature, Variable
from biobank_agent.study.methods.shared.noised import NOISED_COUNT, Noised, count_row
from biobank_agent.study.model.charts import Bars, Chart, Histograms
from biobank_agent.study.model.contract import Definitions, Inputs
from biobank_agent.study.model.fields import Edges
from biobank_agent.study.model.results import Result
from biobank_agent.study.model.rows import Rows
from biobank_agent.study.model.tables import BIN, COHORT, FEW, MAIN, Layout, Row, label
from biobank_agent.study.pooling.tasks import gather_by_key


class NoisedHistogram(Noised):
    """Counts of a category's levels, or of a number in stated bins, with differential privacy."""

    field: str
    edges: Edges | None = Field(None, description="Needed for a number. Bins are [lower, upper), with open ends.")

    examples = ("noised_histogram(age, edges = c(40, 60))",)
    calls = (
        Signature(
            "noised_histogram",
            x=Variable("field", ("number", "category")),
            edges=Constant("edges", is_list=True),
            epsilon=Constant("epsilon"),
        ),
    )

    def title(self, contract: Definitions) -> str:
        return f"Distribution of {contract.label(self.field)}, with noise"

    def explain(self, contract: Definitions) -> str:
        return f"Values of {contract.label(self.field)} were counted. {self.noise_words()}"

    def parts(self, contract: Definitions) -> list[Inputs]:
        if not self.edges and contract.field(self.field).type == "number":
            raise ValueError("a noised histogram of a number needs 'edges'")
        contract.field(self.field, "number" if self.edges else "category")
        return [[self.field]]

    async def run(self, rows: Rows, pool: Pool) -> Result:
        levels = pool.contract.fields[self.field].levels
        if self.edges:
            cells: list[Row] = [{"lower": low, "upper": high} for low, high in pairwise([None, *self.edges, None])]
        else:
            cells = [{"level": level} for level in [*levels, UNNAMED]]
        noise = self.noise(edges=self.edges or range(1, len(levels) + 1))
        found = await gather_by_key({it: pool.noised(pool.cohort(it), [self.field], noise) for it in self.cohorts})
        bins = []
        for cohort, noisy in found.items():
            for cell, noised in zip(cells, noisy.counts, strict=True):
                row = {"cohort": cohort, **cell, **count_row(noised, noisy.count_margin, pool.min_cell)}
                if cell.get("level") != UNNAMED or row["n_lower"] is not FEW:
                    bins.append(row)
        return Result(rows=bins, notes=[self.noise_words()])

    def layout(self, result: Result) -> Layout:
        return {MAIN: [COHORT, BIN if self.edges else label("level", "Level"), *NOISED_COUNT]}

    def charts(self, contract: Definitions, result: Result) -> list[Chart]:
        series = {name: [row | {"n": row["n"] or 0} for row in rows] for name, rows in result.by("cohort").items()}
        if self.edges:
            return [Histograms(series, contract.label(self.field, with_unit=True))]
        return [Bars({name: {str(row["level"]): row["n"] for row in rows} for name, rows in series.items()}, "People")]
