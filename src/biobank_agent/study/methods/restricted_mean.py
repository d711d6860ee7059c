"""Restricted mean survival time. R: print(survfit(...), rmean = horizon)."""

import numpy as np

from biobank_agent.study.disclosure.pool import Pool
from biobank_agent.study.language.signatures import Constant, Signature
from biobank_agent.study.methods.base import withheld_note
from biobank_agent.study.methods.shared import curves
from biobank_agent.study.methods.shared.arguments import FollowUpByArm
from biobank_agent.study.methods.shared.arms import OVERLAP_NOTE
from biobank_agent.study.methods.shared.coefficients import coefficient_row
from biobank_agent.study.methods.shared.distributions import (
    Z,
)
from biobank_agent.study.methods.shared.follow_up import (
    FollowUp,
    Horizon,
)
from biobank_agent.study.model.charts import Chart, Forest, forest_items
from biobank_agent.study.model.contract import Definitions
from biobank_agent.study.model.results import Result
from biobank_agent.study.model.rows import Rows
from biobank_agent.study.model.tables import (
    INTERVAL,
    MAIN,
    STD_ERROR,
    Layout,
    P,
    estimate,
    label,
)


class RestrictedMean(FollowUp):
    """The mean time lived free of the event up to a horizon, and each group's difference from the first."""

    horizon: Horizon

    examples = ('summary(survfit(Surv(months, status == "dead") ~ arm), rmean = 60)',)
    keywords = ("restricted mean", "rmst")
    calls = (
        Signature(
            "survfit",
            formula=FollowUpByArm(),
            rmean=Constant("horizon", required=True),
            inside="summary",
            outer=["rmean"],
        ),
    )

    def title(self, contract: Definitions) -> str:
        return f"Mean survival up to {self.horizon:g}{self.unit_words(contract)}{self.by_words(contract)}"

    def explain(self, contract: Definitions) -> str:
        return f"Restricted mean survival is the area under the Kaplan-Meier curve. {self.time_words(contract)}"

    async def run(self, rows: Rows, pool: Pool) -> Result:
        arms, notes = await self.followed_arms(pool)
        tables = await self.life_tables(pool, arms)
        notes += tables.notes
        means = {}
        for arm, table in tables.by_arm.items():
            if table.given([self.horizon]) or curves.survival(table).value[-1] == 0:
                means[arm] = curves.restricted_mean(table, self.horizon)
            else:
                reason = pool.reason(f"too few had the event, or were followed to {self.horizon:g}")
                notes.append(withheld_note(f"The mean in {arm}", reason))

        differences = []
        for first, *others in self.comparisons(list(means)).values():
            if await self.share_people(pool, [first, *others]):
                notes.append(OVERLAP_NOTE)
                continue
            for other in others:
                (mean, error, share), (base, base_error, base_share) = means[other], means[first]
                row = coefficient_row(mean - base, np.hypot(error, base_error), False, None, max(share, base_share))
                differences.append({"comparison": f"{other} − {first}", "difference": row.pop("estimate"), **row})
        found = [
            arm.row | {"mean": mean, "lower": mean - Z * error, "upper": mean + Z * error, "std_error": error}
            for arm, (mean, error, _) in means.items()
        ]
        return Result(rows=found, notes=notes, tables={"difference_in_means": differences})

    def layout(self, result: Result) -> Layout:
        difference = [label("comparison", "Comparison"), estimate("difference", "Difference"), INTERVAL, STD_ERROR, P]
        means = [*self.arm_columns(), estimate("mean", "Mean"), INTERVAL, STD_ERROR]
        return {MAIN: means, "difference_in_means": difference}

    def charts(self, contract: Definitions, result: Result) -> list[Chart]:
        labels = [self.series_name(contract, row) for row in result.rows]
        return [Forest(forest_items(labels, result.rows, "mean"), f"Restricted mean{self.unit_words(contract, ', ')}")]
