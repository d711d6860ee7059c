"""Cumulative incidence with competing risks. R: survfit(Surv(time, factor(cause)) ~ group)."""

from pydantic import Field

from biobank_agent.cohorts.predicates import All, Not, Predicate
from biobank_agent.core.text import listed
from biobank_agent.study.disclosure.pool import Pool
from biobank_agent.study.language.signatures import Condition, Signature
from biobank_agent.study.methods.shared import curves
from biobank_agent.study.methods.shared.arguments import FollowUpByArm
from biobank_agent.study.methods.shared.follow_up import AT_RISK, EVENTS, TIME, FollowUp, Horizon, by_horizon
from biobank_agent.study.model.charts import Chart
from biobank_agent.study.model.contract import Definitions
from biobank_agent.study.model.results import Result
from biobank_agent.study.model.rows import Rows
from biobank_agent.study.model.tables import INTERVAL, MAIN, Layout, N, estimate
from biobank_agent.study.pooling.tasks import both, gather


class CumulativeIncidence(FollowUp):
    """The probability of an event over time, when another event can prevent it."""

    competing: Predicate = Field(description="True for those whose time ended in a competing event.")
    horizon: Horizon | None = None

    constants = ("horizon",)
    examples = ('cumulative_incidence(Surv(months, cause == "cancer") ~ arm, competing = cause == "other")',)
    keywords = (
        "cumulative incidence",
        "cumulative risk",
        "cumulative probability",
        "competing risk",
        "competing event",
        "competing",
    )
    calls = (Signature("cumulative_incidence", formula=FollowUpByArm(), competing=Condition("competing", named=True)),)

    def title(self, contract: Definitions) -> str:
        return f"Cumulative incidence in {listed(self.cohorts)}{self.by_words(contract)}"

    def explain(self, contract: Definitions) -> str:
        return (
            f"Cumulative incidence was estimated by the Aalen-Johansen method. {self.time_words(contract)} "
            f"The competing event is that {contract.in_words(self.competing)}."
        )

    def endings(self) -> list[Predicate]:
        event, spared = super().endings()
        other = by_horizon(self.time, self.competing, self.horizon)
        return [event, All(all=[spared, other]), All(all=[spared, Not(negated=other)])]

    async def run(self, rows: Rows, pool: Pool) -> Result:
        arms, notes = await self.followed_arms(pool)
        tables, sizes = await both(self.life_tables(pool, arms), gather(self.sizes(pool, arm) for arm in arms))
        points = []
        for arm, table in tables.by_arm.items():
            curve = curves.incidence(table)
            points += [arm.row | curve.at(time, "incidence") for time in self.curve_times(table)]
        further = {"events": sizes, "at_risk": self.at_risk_rows(tables)}
        return Result(rows=points, notes=notes + tables.notes, tables=further)

    def layout(self, result: Result) -> Layout:
        return {
            MAIN: [*self.arm_columns(), TIME, estimate("incidence", "Incidence"), INTERVAL, AT_RISK],
            "events": [*self.arm_columns(), N, EVENTS],
            "at_risk": self.at_risk_columns(),
        }

    def charts(self, contract: Definitions, result: Result) -> list[Chart]:
        return [self.curve_chart(contract, result, "incidence")]
