"""Cohort sizes under differential privacy."""

from biobank_agent.study.disclosure.pool import Pool
from biobank_agent.study.language.signatures import Constant, Signature
from biobank_agent.study.methods.shared.noised import NOISED_COUNT, Noised, count_row
from biobank_agent.study.model.contract import Definitions, Inputs
from biobank_agent.study.model.results import Result
from biobank_agent.study.model.rows import Rows
from biobank_agent.study.model.tables import COHORT, MAIN, Layout
from biobank_agent.study.pooling.tasks import gather_by_key


class NoisedCount(Noised):
    """The number of people in each cohort, with differential privacy."""

    examples = ("noised_count(by = arm, epsilon = 0.5)",)
    calls = (Signature("noised_count", epsilon=Constant("epsilon")),)

    def title(self, contract: Definitions) -> str:
        return "Number of people, with noise"

    def explain(self, contract: Definitions) -> str:
        return f"The people in each cohort were counted. {self.noise_words()}"

    def parts(self, contract: Definitions) -> list[Inputs]:
        return [[]]

    async def run(self, rows: Rows, pool: Pool) -> Result:
        found = await gather_by_key({it: pool.noised(pool.cohort(it), [], self.noise()) for it in self.cohorts})
        sizes = [
            {"cohort": cohort} | count_row(noisy.counts[0], noisy.count_margin, pool.min_cell)
            for cohort, noisy in found.items()
        ]
        return Result(rows=sizes, notes=[self.noise_words()])

    def layout(self, result: Result) -> Layout:
        return {MAIN: [COHORT, *NOISED_COUNT]}
