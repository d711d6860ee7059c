"""How many people are in each cohort."""

from biobank_agent.study.disclosure.pool import Pool
from biobank_agent.study.language.signatures import Signature
from biobank_agent.study.methods.base import Method
from biobank_agent.study.model.contract import Definitions, Inputs
from biobank_agent.study.model.results import Result
from biobank_agent.study.model.rows import Rows
from biobank_agent.study.model.tables import COHORT, FEW, MAIN, Layout, N
from biobank_agent.study.pooling.tasks import gather_by_key


class CohortSizes(Method):
    """The number of people in each cohort."""

    examples = ("count(by = arm, subset = age >= 65)",)
    keywords = ("how many", "number of", "count", "count of", "sample size", "cohort size", "headcount")
    calls = (Signature("count"),)

    def title(self, contract: Definitions) -> str:
        return "Number of people"

    def explain(self, contract: Definitions) -> str:
        return "The people in each cohort were counted."

    def parts(self, contract: Definitions) -> list[Inputs]:
        return [[]]

    async def run(self, rows: Rows, pool: Pool) -> Result:
        sizes = await gather_by_key({cohort: pool.size(pool.cohort(cohort)) for cohort in self.cohorts})
        return Result(rows=[{"cohort": cohort, "n": n or FEW} for cohort, n in sizes.items()])

    def layout(self, result: Result) -> Layout:
        return {MAIN: [COHORT, N]}
