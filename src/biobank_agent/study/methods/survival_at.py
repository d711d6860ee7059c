"""Survival at named times. R: summary(survfit(...), times)."""

from collections.abc import Sequence

from biobank_agent.core.text import listed
from biobank_agent.study.disclosure.pool import Pool
from biobank_agent.study.language.signatures import Constant, Signature
from biobank_agent.study.methods.base import withheld_note
from biobank_agent.study.methods.shared import curves
from biobank_agent.study.methods.shared.arguments import FollowUpByArm
from biobank_agent.study.methods.shared.follow_up import (
    AT_RISK,
    TIME,
    FollowUp,
)
from biobank_agent.study.model.contract import Definitions, Inputs
from biobank_agent.study.model.fields import Edges
from biobank_agent.study.model.results import Result
from biobank_agent.study.model.rows import Rows
from biobank_agent.study.model.tables import INTERVAL, MAIN, Layout, estimate


class SurvivalAt(FollowUp):
    """Survival at named times, such as five years, with intervals."""

    times: Edges

    examples = ('summary(survfit(Surv(months, status == "dead") ~ arm), times = c(36, 60))',)
    calls = (
        Signature(
            "survfit",
            formula=FollowUpByArm(),
            times=Constant("times", required=True, is_list=True),
            inside="summary",
            outer=["times"],
        ),
    )

    def end(self) -> float:
        return self.times[-1]

    def stated_times(self) -> Sequence[float]:
        return self.times

    def title(self, contract: Definitions) -> str:
        times = listed(f"{time:g}" for time in self.times)
        return f"Survival at {times}{self.unit_words(contract)}{self.by_words(contract)}"

    def explain(self, contract: Definitions) -> str:
        return f"Survival at the stated times was read from Kaplan-Meier curves. {self.time_words(contract)}"

    def parts(self, contract: Definitions) -> list[Inputs]:
        if self.times[0] <= 0:
            raise ValueError("'times' must be above 0")
        return super().parts(contract)

    async def run(self, rows: Rows, pool: Pool) -> Result:
        arms, notes = await self.followed_arms(pool)
        tables = await self.life_tables(pool, arms)
        found = []
        for arm, table in tables.by_arm.items():
            curve, given = curves.survival(table), table.given(self.times)
            for time in self.times:
                if time in given:
                    found.append(arm.row | curve.at(time, "survival"))
                    continue
                found.append(arm.row | {"time": time} | dict.fromkeys(["survival", "lower", "upper", "at_risk"]))
                reason = pool.reason(f"fewer than {pool.min_cell} were still at risk, or had had the event")
                notes.append(withheld_note(f"Survival of {arm} at {time:g}", reason))
        return Result(rows=found, notes=notes + tables.notes)

    def layout(self, result: Result) -> Layout:
        return {MAIN: [*self.arm_columns(), TIME, estimate("survival", "Survival"), INTERVAL, AT_RISK]}
