"""Bounded means under differential privacy."""

from biobank_agent.study.disclosure.pool import Pool
from biobank_agent.study.language.signatures import Constant, Signature, Variable
from biobank_agent.study.methods.base import number_fields
from biobank_agent.study.methods.shared.noised import Bounds, Noised, bounded_mean, count_row
from biobank_agent.study.model.contract import Definitions, Inputs
from biobank_agent.study.model.results import Result
from biobank_agent.study.model.rows import Rows
from biobank_agent.study.model.tables import COHORT, FIELD, INTERVAL, MAIN, Layout, N, estimate
from biobank_agent.study.pooling.tasks import gather_by_key


class NoisedMean(Noised):
    """The mean of a number clipped to stated bounds, with differential privacy."""

    field: str
    bounds: Bounds

    examples = ("noised_mean(age, bounds = c(18, 100))",)
    calls = (
        Signature(
            "noised_mean", x=Variable("field"), bounds=Constant("bounds", required=True), epsilon=Constant("epsilon")
        ),
    )

    def title(self, contract: Definitions) -> str:
        return f"Mean {contract.label(self.field)}, with noise"

    def explain(self, contract: Definitions) -> str:
        low, high = self.bounds
        name = contract.label(self.field)
        return f"Values of {name} were clipped to {low:g} to {high:g} and averaged. {self.noise_words()}"

    def parts(self, contract: Definitions) -> list[Inputs]:
        return [number_fields(contract, self.field)]

    async def run(self, rows: Rows, pool: Pool) -> Result:
        noise = self.noise(self.bounds)
        found = await gather_by_key({it: pool.noised(pool.cohort(it), [self.field], noise) for it in self.cohorts})
        means = [
            {"cohort": cohort, "field": self.field, "n": count_row(noisy.counts[0], 0, pool.min_cell)["n"]}
            | bounded_mean(noisy, 0, self.bounds, pool.min_cell)
            for cohort, noisy in found.items()
        ]
        return Result(rows=means, notes=[self.noise_words()])

    def layout(self, result: Result) -> Layout:
        return {MAIN: [COHORT, FIELD, N, estimate("mean", "Mean"), INTERVAL]}
