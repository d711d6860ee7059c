"""Events per person-time, with exact intervals. R: poisson.test."""

import numpy as np
from pydantic import Field

from biobank_agent.study.disclosure.pool import Pool
from biobank_agent.study.language.signatures import Constant, Signature
from biobank_agent.study.methods.base import withheld_note
from biobank_agent.study.methods.shared.arguments import FollowUpByArm
from biobank_agent.study.methods.shared.arms import Arm
from biobank_agent.study.methods.shared.distributions import (
    special,
)
from biobank_agent.study.methods.shared.follow_up import (
    EVENTS,
    FollowUp,
    Horizon,
)
from biobank_agent.study.model.charts import Chart, Forest, forest_items
from biobank_agent.study.model.contract import Definitions
from biobank_agent.study.model.results import Result, Withheld
from biobank_agent.study.model.rows import Rows
from biobank_agent.study.model.tables import (
    INTERVAL,
    MAIN,
    Layout,
    Row,
    estimate,
)
from biobank_agent.study.pooling.tasks import attempt, both, gather


class IncidenceRate(FollowUp):
    """Events per unit of follow-up time in each cohort."""

    per: float = Field(1000, gt=0, description="The rate is for this many units of the time field.")
    horizon: Horizon | None = None

    constants = ("horizon",)
    examples = ('incidence_rate(Surv(months, status == "dead") ~ arm, per = 1200)',)
    keywords = (
        "incidence rate",
        "incidence density",
        "incidence rate ratio",
        "person time",
        "yearly rate",
        "annual rate",
        *(f"{who} {unit}" for who in ("person", "patient") for unit in ("year", "month", "week", "day")),
        "rate ratio",
    )
    calls = (Signature("incidence_rate", formula=FollowUpByArm(), per=Constant("per")),)

    def title(self, contract: Definitions) -> str:
        return f"Incidence {self._per_words(contract)}{self.by_words(contract)}"

    def explain(self, contract: Definitions) -> str:
        return f"Incidence rates are given with Poisson intervals. {self.time_words(contract)}"

    async def run(self, rows: Rows, pool: Pool) -> Result:
        arms, notes = await self.followed_arms(pool)
        followed = np.minimum(rows.numbers(self.time), self.horizon or np.inf)
        time = pool.define(pool.identify(f"time up to {self.horizon}", self.time), followed)
        found = await gather(attempt(self._rate(pool, arm, time)) for arm in arms)
        rates = []
        for arm, rate in zip(arms, found, strict=True):
            if isinstance(rate, Withheld):
                notes.append(withheld_note(f"The rate in {arm}", rate))
            else:
                rates.append(arm.row | rate)
        return Result(rows=rates, notes=notes)

    async def _rate(self, pool: Pool, arm: Arm, time: str) -> Row:
        events, moments = await both(pool.size(arm.group.split(self.endings())[0]), pool.mean(arm.group, time))
        if events is None:
            raise pool.withheld(f"it has fewer than {pool.min_cell} events")
        (mean,), (n,) = moments.mean, moments.n
        rate = events * self.per / (mean * n)
        # With noise, the interval is that of as many events as would give the same relative error.
        noise = pool.count_variance * (1 / events**2 + 1 / n**2) + moments.added_variance[0] / mean**2
        effective = 1 / (1 / events + noise)
        lower, upper = special().gammaincinv([effective, effective + 1], [0.025, 0.975]) * rate / effective
        return {"events": events, "person_time": mean * n, "rate": rate, "lower": lower, "upper": upper}

    def layout(self, result: Result) -> Layout:
        rate = [estimate("person_time", "Person-time"), estimate("rate", "Rate"), INTERVAL]
        return {MAIN: [*self.arm_columns(), EVENTS, *rate]}

    def charts(self, contract: Definitions, result: Result) -> list[Chart]:
        labels = [self.series_name(contract, row) for row in result.rows]
        return [Forest(forest_items(labels, result.rows, "rate"), f"Events {self._per_words(contract)}")]

    def _per_words(self, contract: Definitions) -> str:
        unit = (contract.fields[self.time].unit or "time unit").removesuffix("s")
        if unit == "month" and self.per % 12 == 0:
            return f"per {self.per / 12:,g} person-years"
        return f"per {self.per:,g} person-{unit}s"
