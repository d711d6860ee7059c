"""Events per person-time, with exact intervals. R: poisson.test."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from biobank_agent.study.charts import Chart, Forest, forest_items
from biobank_agent.study.methods.shared.distributions import special
from biobank_agent.study.methods.shared.follow_up import FollowUp, Horizon
from biobank_agent.study.privacy.steps import Steps, Withheld, attempt, each
from biobank_agent.study.results import Result

if TYPE_CHECKING:
    from biobank_agent.study.contract import Contract
    from biobank_agent.study.privacy.pool import Pool


class IncidenceRate(FollowUp):
    """Events per unit of follow-up time in each cohort."""

    per: float = Field(1000, gt=0, description="The rate is for this many units of the time field.")
    horizon: Horizon | None = None

    def title(self, contract: Contract) -> str:
        return f"Incidence {self._per_words(contract)}{self.by_words(contract)}"

    def explain(self, contract: Contract) -> str:
        return f"Incidence rates are given with exact Poisson intervals. {self.time_words(contract)}"

    def run(self, pool: Pool) -> Steps[Result]:
        notes: list[str] = []
        usable = yield from self.usable_parts(pool, notes)
        times = yield from each({one: attempt(pool.single_moments(one.key("all"))) for one in usable})
        counts = yield from each({one: pool.count(parts["event"]) for one, parts in usable.items()})
        rows = []
        for subgroup, moments in times.items():
            if isinstance(moments, Withheld):
                notes.append(f"The follow-up time of {subgroup} is withheld: {moments}.")
                continue
            events, exposure = counts[subgroup], moments[0] * moments[1]
            lower, upper = special().gammaincinv([events, events + 1], [0.025, 0.975]) * self.per / exposure
            rate = {"rate": events * self.per / exposure, "lower": lower, "upper": upper}
            rows.append(subgroup.row | {"events": events, "person_time": exposure, **rate})
        return Result(rows=rows, notes=notes)

    def charts(self, contract: Contract, result: Result) -> list[Chart]:
        labels = [self.series_name(contract, row) for row in result.rows]
        return [Forest(forest_items(labels, result.rows, "rate"), f"Events {self._per_words(contract)}")]

    def _per_words(self, contract: Contract) -> str:
        unit = (contract.fields[self.time].unit or "time unit").removesuffix("s")
        if unit == "month" and self.per % 12 == 0:
            return f"per {self.per / 12:,g} person-years"
        return f"per {self.per:,g} person-{unit}s"
