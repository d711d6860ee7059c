"""What the time-to-event methods have in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from biobank_agent.cohorts.predicates import All, AnyOf, Not, NumberComparison, Predicate
from biobank_agent.study.disclosure.life_tables import Axis, FollowUpTimes, LifeTable
from biobank_agent.study.disclosure.pool import Pool, has_value
from biobank_agent.study.methods.base import is_known, number_fields, withheld_note
from biobank_agent.study.methods.shared.arms import OVERLAP_NOTE, Arm, Divided
from biobank_agent.study.methods.shared.distributions import chi_square_test
from biobank_agent.study.methods.shared.log_rank_scores import log_rank_scores
from biobank_agent.study.model.charts import Curves
from biobank_agent.study.model.contract import Definitions, Inputs
from biobank_agent.study.model.results import Result, Withheld
from biobank_agent.study.model.tables import FEW, Column, Row, count, estimate
from biobank_agent.study.pooling.tasks import attempt, both, gather

Time = Annotated[str, Field(description="A number field: the time to the event or to censoring.")]
Event = Annotated[Predicate, Field(description="True for those whose time ended in the event.")]
Horizon = Annotated[float, Field(gt=0, description="Follow-up is censored at this time.")]
TIME = estimate("time", "Time")
AT_RISK = count("at_risk", "At risk")
EVENTS = count("events", "Events")


def by_horizon(time: str, event: Predicate, horizon: float | None) -> Predicate:
    return event if horizon is None else All(all=[event, NumberComparison(field=time, op="le", value=horizon)])


def follow_up_words(contract: Definitions, time: str, event: Predicate, horizon: float | None) -> str:
    censored = f", censored at {horizon:g}" if horizon else ""
    return f"Time is {contract.label(time, True)}{censored}, and the event is that {contract.in_words(event)}."


@dataclass(frozen=True)
class LifeTables:
    by_arm: dict[Arm, LifeTable]
    axis: Axis
    notes: list[str]


class FollowUp(Divided):
    time: Time
    event: Event

    def end(self) -> float | None:
        """The time at which follow-up is censored."""
        return getattr(self, "horizon", None)

    def stated_times(self) -> Sequence[float]:
        return ()

    def endings(self) -> list[Predicate]:
        """The event first, and censoring last."""
        event = by_horizon(self.time, self.event, self.end())
        return [event, Not(negated=event)]

    def parts(self, contract: Definitions) -> list[Inputs]:
        return [[*number_fields(contract, self.time), *self.endings(), *self.divider(contract)]]

    def limits(self) -> list[tuple[str, float]]:
        return [(self.time, time) for time in self._times_asked()]

    def time_words(self, contract: Definitions) -> str:
        return follow_up_words(contract, self.time, self.event, self.end())

    def unit_words(self, contract: Definitions, before: str = " ") -> str:
        unit = contract.fields[self.time].unit
        return before + unit.removesuffix("s") + "s" if unit else ""

    async def followed_arms(self, pool: Pool) -> tuple[list[Arm], list[str]]:
        """The arms, and notes on who is in none of them."""
        # As in R, an unknown outcome leaves a person out even if they were followed past the horizon.
        usable = All(
            all=[NumberComparison(field=self.time, op="ge", value=0), is_known(self.event), AnyOf(any=self.endings())]
        )

        # An event that is read from a cause of death is unknown for the living, and a curve without them looks sound.
        async def left_out(cohort: str) -> int:
            whole = pool.cohort(cohort)
            needed = [usable, *map(has_value, self.divider(pool.contract))]
            everyone, used = await gather([pool.size(whole), pool.size(whole.where(*needed))])
            return everyone - used if everyone and used else 0

        arms, counts = await both(self.arms(pool, usable), gather(map(left_out, self.cohorts)))
        needs = f"time, outcome or {pool.contract.label(self.by)}" if self.by else "time or outcome"
        notes = [
            f"{n:,} people of {cohort} are left out for lack of a valid {needs}."
            for cohort, n in zip(self.cohorts, counts, strict=True)
            if n >= pool.min_cell
        ]
        return arms, notes

    async def life_tables(self, pool: Pool, arms: list[Arm]) -> LifeTables:
        follow_up = FollowUpTimes(self.time, self.endings(), self.end())
        axis = await pool.axis([arm.group for arm in arms], follow_up)
        found = await gather(attempt(pool.life_table(arm.group, follow_up, axis, self._times_asked())) for arm in arms)
        tables = LifeTables({}, axis, [])
        for arm, table in zip(arms, found, strict=True):
            if isinstance(table, Withheld):
                tables.notes.append(withheld_note(str(arm), table))
            else:
                tables.by_arm[arm] = table
        return tables

    def curve_times(self, table: LifeTable) -> list[float]:
        if self.stated_times():
            return table.given(self._times_asked())
        return sorted({*table.points(), *table.given(self._times_asked())})

    async def sizes(self, pool: Pool, arm: Arm) -> Row:
        """Events are not given where the few without one would follow from them."""
        n, endings = await both(pool.size(arm.group), pool.table(arm.group.split(self.endings())))
        events = endings.shown[0]
        if pool.protected and endings.empty[-1] and events is not FEW:
            events = None
        return arm.row | {"n": n or FEW, "events": events}

    def at_risk_rows(self, tables: LifeTables) -> list[Row]:
        rows: list[Row] = []
        ticks = tables.axis.times().tolist()
        for arm, table in tables.by_arm.items():
            rows.append(arm.row | {"time": 0, "at_risk": table.size})
            for tick, row in zip(ticks, table.rows_at(ticks), strict=True):
                if table.time[row] == tick:
                    followed = int(table.followed[row])
                    rows.append(
                        arm.row | {"time": tick, "at_risk": followed if followed >= table.mode.min_cell else FEW}
                    )
        return rows

    def at_risk_columns(self) -> list[Column]:
        return [*self.arm_columns(), TIME, AT_RISK]

    def curve_chart(self, contract: Definitions, result: Result, value: str, caption: str = "") -> Curves:
        series: dict[str, list[Row]] = {}
        for row in result.rows:
            series.setdefault(self.series_name(contract, row), []).append(row)
        at_risk: dict[str, dict[Any, Any]] = {}
        for row in result.rows_of("at_risk"):
            at_risk.setdefault(self.series_name(contract, row), {})[row["time"]] = row["at_risk"]
        start, y_label = (1, "Survival") if value == "survival" else (0, "Cumulative incidence")
        return Curves(series, value, start, at_risk, f"Time{self.unit_words(contract, ' in ')}", y_label, caption)

    async def log_rank(self, pool: Pool, arms: list[Arm]) -> Result:
        """R: survdiff(Surv(time, event) ~ group + strata(site))."""
        if pool.protected:
            events = await gather(pool.size(arm.group.split(self.endings())[0]) for arm in arms)
            left_out = [str(arm) for arm, n in zip(arms, events, strict=True) if n is None]
            arms = [arm for arm, n in zip(arms, events, strict=True) if n]
        else:
            left_out = []
        comparisons = self.comparisons(arms)
        tests = await gather(self._log_rank(pool, cohort, compared) for cohort, compared in comparisons.items())
        notes = [f"The log-rank test leaves out {arm}, which has too few events." for arm in left_out if comparisons]
        return Result.joined([*tests, Result(notes=notes)])

    async def _log_rank(self, pool: Pool, cohort: str | None, arms: list[Arm]) -> Result:
        if await self.share_people(pool, arms):
            return Result(notes=[OVERLAP_NOTE])
        event = self.endings()[0]
        time, had_event = pool.rows.numbers(self.time), pool.rows.truth(event).true
        followed = []
        for arm in arms:
            members = pool.members(arm.group)
            ended = [np.sort(time[members & had_event]), np.sort(time[members & ~had_event])]
            followed.append([np.minimum(times, self.end() or np.inf) for times in ended])
        keys = [pool.identify("arm", arm.group) for arm in arms]
        scores = log_rank_scores(keys, followed)
        key = pool.identify(f"log-rank to {self.end()} of {sorted(keys)}", self.time, event)
        test = (await pool.score_tests(key, scores, {"arms": range(len(arms))})).get("arms")
        if test is None:
            reason = pool.reason("no site holds events and more than one of the groups")
            return Result(notes=[withheld_note("The log-rank test", reason)])
        name = "Log-rank test, stratified by site"
        return Result(tests=[chi_square_test(name, test.statistic, test.df, test.noise_share, cohort)])

    def _times_asked(self) -> list[float]:
        end = self.end()
        times = [time for time in self.stated_times() if 0 <= time < (end or np.inf)]
        return [*times, end] if end else times
