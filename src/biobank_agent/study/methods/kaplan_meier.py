"""Product-limit curves. R: survfit(Surv(time, event) ~ group)."""

from collections.abc import Sequence

from pydantic import Field

from biobank_agent.cohorts.predicates import EVERYONE
from biobank_agent.core.text import listed
from biobank_agent.study.disclosure.pool import Pool
from biobank_agent.study.language.signatures import Constant, Only, Signature
from biobank_agent.study.methods.shared import curves
from biobank_agent.study.methods.shared.arguments import FollowUpByArm
from biobank_agent.study.methods.shared.distributions import format_p
from biobank_agent.study.methods.shared.follow_up import AT_RISK, EVENTS, TIME, FollowUp, Horizon
from biobank_agent.study.model.charts import Chart
from biobank_agent.study.model.contract import Definitions
from biobank_agent.study.model.fields import Edges
from biobank_agent.study.model.results import Result
from biobank_agent.study.model.rows import Rows
from biobank_agent.study.model.tables import INTERVAL, MAIN, Layout, N, estimate
from biobank_agent.study.pooling.tasks import both, gather_by_key


class KaplanMeier(FollowUp):
    """Survival curves with confidence bands, numbers at risk, medians and a log-rank test."""

    edges: Edges | None = Field(
        None, description="Times to report. By default, round times with enough events between."
    )
    horizon: Horizon | None = None

    constants = ("horizon",)
    examples = (
        'survfit(Surv(months, status == "dead") ~ 1)',
        'survfit(Surv(months, status == "dead") ~ arm, horizon = 120)',
    )
    keywords = ("kaplan meier", "km", "curve")
    calls = (
        Signature("survfit", formula=FollowUpByArm(), edges=Constant("edges", is_list=True), conf_type=Only(("log",))),
    )

    def title(self, contract: Definitions) -> str:
        if [contract.cohorts[name] for name in self.cohorts] == [EVERYONE]:
            return f"Survival{self.by_words(contract)}"
        return f"Survival in {listed(self.cohorts)}{self.by_words(contract)}"

    def explain(self, contract: Definitions) -> str:
        return (
            f"Survival{self.by_words(contract)} was estimated by the Kaplan-Meier method, with Greenwood's band. "
            f"{self.time_words(contract)}"
        )

    def stated_times(self) -> Sequence[float]:
        return self.edges or ()

    async def run(self, rows: Rows, pool: Pool) -> Result:
        arms, notes = await self.followed_arms(pool)
        (tables, sizes), tested = await both(
            both(self.life_tables(pool, arms), gather_by_key({arm: self.sizes(pool, arm) for arm in arms})),
            self.log_rank(pool, arms),
        )
        notes += tables.notes
        points, medians = [], []
        for arm, table in tables.by_arm.items():
            curve, times = curves.survival(table), self.curve_times(table)
            points += [arm.row | curve.at(time, "survival") for time in times]
            medians.append(sizes[arm] | curve.median())
            if not times:
                notes.append(f"{arm} has no curve: too few of its people had an event while enough were at risk.")
            elif absent := [f"{edge:g}" for edge in self.edges or [] if edge > 0 and edge not in times]:
                notes.append(f"In {arm}, too few events or people lead up to {listed(absent)} to report survival.")
        if any(None in (row["median"], row["lower"], row["upper"]) for row in medians):
            notes.append("A median or limit that is not shown was not reached while enough people were at risk.")
        further = {"median_survival": medians, "at_risk": self.at_risk_rows(tables)}
        return Result.joined([Result(rows=points, notes=notes, tables=further), tested])

    def layout(self, result: Result) -> Layout:
        return {
            MAIN: [*self.arm_columns(), TIME, estimate("survival", "Survival"), INTERVAL, AT_RISK],
            "median_survival": [*self.arm_columns(), N, EVENTS, estimate("median", "Median"), INTERVAL],
            "at_risk": self.at_risk_columns(),
        }

    def charts(self, contract: Definitions, result: Result) -> list[Chart]:
        caption = f"Log-rank {format_p(result.tests[0].p)}" if len(result.tests) == 1 else ""
        return [self.curve_chart(contract, result, "survival", caption)]
