"""The log-rank test on its own. R: survdiff(Surv(time, event) ~ group + strata(site))."""

from biobank_agent.study.disclosure.pool import Pool
from biobank_agent.study.language.signatures import Only, Signature
from biobank_agent.study.methods.shared.arguments import FollowUpByArm
from biobank_agent.study.methods.shared.follow_up import EVENTS, FollowUp, Horizon
from biobank_agent.study.model.contract import Definitions, Inputs
from biobank_agent.study.model.results import Result
from biobank_agent.study.model.rows import Rows
from biobank_agent.study.model.tables import MAIN, Layout, N
from biobank_agent.study.pooling.tasks import both, gather


class LogRank(FollowUp):
    """A test of whether survival differs between cohorts, or between the levels of `by`, stratified by site."""

    horizon: Horizon | None = None

    constants = ("horizon",)
    examples = ('survdiff(Surv(months, status == "dead") ~ arm)',)
    keywords = ("log rank", "logrank")
    calls = (Signature("survdiff", formula=FollowUpByArm(within_sites=True), rho=Only((0,))),)

    def title(self, contract: Definitions) -> str:
        return f"Log-rank test{self.by_words(contract)}"

    def explain(self, contract: Definitions) -> str:
        return f"Survival was compared by the log-rank test, stratified by site. {self.time_words(contract)}"

    def parts(self, contract: Definitions) -> list[Inputs]:
        if not self.by and len(self.cohorts) < 2:
            raise ValueError("a log-rank test needs two cohorts, or 'by'")
        return super().parts(contract)

    async def run(self, rows: Rows, pool: Pool) -> Result:
        arms, notes = await self.followed_arms(pool)
        sizes, tested = await both(gather(self.sizes(pool, arm) for arm in arms), self.log_rank(pool, arms))
        return Result.joined([Result(rows=sizes, notes=notes), tested])

    def layout(self, result: Result) -> Layout:
        return {MAIN: [*self.arm_columns(), N, EVENTS]}
