"""What a method works with: its groups as if their rows were pooled, and only what may be said of them.

Every answer is the same at every site. It is exact, protected or withheld, and a method treats the
first two alike: whatever protection adds to an error comes with the answer.
"""

from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from biobank_agent.cohorts.evaluation import Categories, Column, Mask, Numbers, recorded
from biobank_agent.cohorts.predicates import Not, NumberComparison, Predicate
from biobank_agent.study.disclosure import cells, histograms, laplace, life_tables, models, score_tests, sums
from biobank_agent.study.disclosure.conditions import exclusive
from biobank_agent.study.disclosure.counts import Counts
from biobank_agent.study.disclosure.groups import Group, key_of
from biobank_agent.study.disclosure.modes import Mode
from biobank_agent.study.model.contract import Analysis, Definitions, Inputs
from biobank_agent.study.model.participation import Participation
from biobank_agent.study.model.results import Withheld
from biobank_agent.study.model.rows import Rows
from biobank_agent.study.model.tables import Count
from biobank_agent.study.pooling.tasks import attempt, gather, run_alone, sum_reals

T = TypeVar("T")


def has_value(field: str) -> Predicate:
    return Not(negated=NumberComparison(field=field, op="missing"))


@dataclass(frozen=True)
class Terms:
    """What the sites of a release have settled on. The strictest of them wins."""

    min_cell: int
    protected: bool
    trusted_sources: Sequence[str]
    """The digests of the agent-written sources that every site runs without Laplace noise."""
    sharing_sites: Sequence[str]
    """Those whose own estimates may be shown."""
    participation: Participation


@dataclass(frozen=True)
class Pool:
    contract: Definitions
    analysis: Analysis
    terms: Terms
    _counts: Counts
    _draw_once: Callable[[str, Callable[[], Numbers]], Numbers]
    """Keeps a site's Laplace noise, so that an interrupted release cannot draw it afresh."""

    @property
    def min_cell(self) -> int:
        return self.terms.min_cell

    @property
    def protected(self) -> bool:
        return self.terms.protected

    @property
    def count_variance(self) -> float:
        return self._counts.mode.count_variance

    @property
    def rows(self) -> Rows:
        return self._counts.people.rows

    def reason(self, exact_reason: str) -> str:
        """For any reason that depends on the rows. Under protection all have one wording."""
        return self._counts.mode.reason(exact_reason)

    def withheld(self, exact_reason: str) -> Withheld:
        return self._counts.mode.withheld(exact_reason)

    # Groups and fields

    def cohort(self, name: str, part: Inputs | None = None) -> Group:
        """At the sites that take part in one part of the analysis, by default its first."""
        if part is None:
            part = self.analysis.parts(self.contract)[0]
        return Group(name, self.terms.participation.in_part(self.analysis, part), self.contract.cohorts[name])

    def members(self, group: Group) -> Mask:
        return self._counts.people.members(group)

    def identify(self, kind: str, *inputs: str | Predicate | Group) -> str:
        """A key for noise. `kind` must tell the quantity from any other on the same inputs, and name no field."""
        return self._counts.people.identify(kind, *inputs)

    def define(self, key: str, values: Column) -> str:
        """Make a field of values that were worked out for everyone at this site, and return its name."""
        return self._counts.people.define(key, values)

    def of(self, analysis: Analysis) -> Self:
        return replace(self, analysis=analysis)

    async def once(self, key: str, start: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """For work that several analyses share."""
        return await self._counts.once(key, start)

    # Counts

    async def size(self, group: Group) -> int | None:
        """None is too few to show."""
        return (await self._counts.size(group)).shown

    async def required_size(self, group: Group) -> int:
        return (await self._counts.required(group))[0]

    async def is_empty(self, group: Group) -> bool:
        """Under protection, few look like none."""
        return (await self._counts.size(group)).is_empty

    async def overlap(self, groups: Sequence[Group]) -> bool:
        shared = []
        for first, second in combinations(groups, 2):
            conditions = first.whole_condition(), second.whole_condition()
            if not exclusive(*conditions):
                shared.append(first.where(conditions[1]).as_cohort())
        return not all(await gather(map(self.is_empty, shared)))

    async def small_and_empty(self, key: str, own_counts: ArrayLike) -> tuple[Mask, Mask]:
        """For cells that are never shown, such as those that a model's terms rest on."""
        return await self._counts.small_and_empty(key, np.asarray(own_counts, np.int64))

    async def table(self, parts: Sequence[Group]) -> cells.Cells:
        return await cells.table(self._counts, parts)

    async def funnel(self, steps: Sequence[Group]) -> list[Count]:
        return await cells.funnel(self._counts, steps)

    # Numbers

    async def mean(self, group: Group, field: str) -> sums.Moments:
        """Of those with a value. Raises Withheld in place of a NaN."""
        group = group.where(has_value(field))
        key = self.identify("moments", group, field)
        found = await self.once(
            key, lambda: self.moments(group, key, self.rows.numbers(field)[self.members(group)][None, :])
        )
        if reason := found.reasons[0]:
            raise Withheld(reason)
        return found

    async def moments(self, group: Group, key: str, values: Numbers) -> sums.Moments:
        """`values` is variables by the group's people at this site."""
        return await sums.moments(self._counts, group, key, values)

    async def histogram(self, group: Group, field: str, edges: Sequence[float] | None) -> histograms.Histogram:
        return await histograms.histogram(self._counts, group.where(has_value(field)), field, edges)

    async def quantiles(self, group: Group, field: str, probabilities: Sequence[float]) -> list[histograms.Quantile]:
        return await histograms.quantiles(self._counts, group.where(has_value(field)), field, probabilities)

    # Follow-up and models

    async def axis(self, groups: Sequence[Group], follow_up: life_tables.FollowUpTimes) -> life_tables.Axis:
        return await life_tables.axis(self._counts, groups, follow_up)

    async def life_table(
        self, group: Group, follow_up: life_tables.FollowUpTimes, axis: life_tables.Axis, stated: Sequence[float]
    ) -> life_tables.LifeTable:
        return await life_tables.life_table(self._counts, group, follow_up, axis, stated)

    async def fit(
        self, group: Group, model: models.Model, unsupported: Mask | None = None, start: Numbers | None = None
    ) -> models.Fit:
        if unsupported is None:
            unsupported = np.zeros(len(model.terms), bool)
        return await models.fit(self._counts, group, model, unsupported, start)

    async def score_tests(
        self, key: str, scores: score_tests.Scores, blocks: Mapping[str, Sequence[int]]
    ) -> dict[str, score_tests.ChiSquare]:
        return await score_tests.score_tests(self._counts.mode, key, scores, blocks)

    async def exact_total(self, key: str, own: ArrayLike) -> Numbers:
        """Any sum at all, which only an exact study may pool."""
        if self.protected:
            raise AssertionError("a protected study asked for an exact total")
        return await sum_reals(key, own)

    # Single sites

    async def total_of_sites(
        self, key: str, analysis: Callable[["Pool"], Coroutine[Any, Any, T]], sums: Callable[[T | None], Numbers]
    ) -> Numbers:
        """Each site runs an analysis alone, under the same rules, and sums made of what it could give are pooled."""
        mode = self._counts.mode
        secret = mode.secret and mode.secret + self.rows.site.encode()
        alone = replace(self, _counts=Counts(self._counts.people, Mode(mode.min_cell, secret)))
        found = run_alone(attempt(analysis(alone)))
        return await sum_reals(key, sums(None if isinstance(found, Withheld) else found))

    def in_own_row(self, values: Numbers) -> Numbers:
        """For `total_of_sites`: a row for each site that shares its estimates, with only this site's filled in."""
        table = np.zeros((len(self.terms.sharing_sites), len(values)))
        if self.rows.site in self.terms.sharing_sites:
            table[self.terms.sharing_sites.index(self.rows.site)] = values
        return table

    # Differential privacy

    async def noised(self, group: Group, fields: Sequence[str], noise: laplace.Noise) -> laplace.Noisy:
        """Among those with a value of every field. A category's values are its positions."""
        if not group.sites:
            raise Withheld("no site collects all that it needs")
        columns = [self.rows.column(name) for name in fields]
        members = np.logical_and.reduce([self.members(group), *map(recorded, columns)])
        values = np.zeros((np.count_nonzero(members), len(columns)))
        for at, column in enumerate(columns):
            values[:, at] = (column.codes if isinstance(column, Categories) else column)[members]
        key = key_of(self.analysis.model_dump_json(), group.cohort, group.whole_condition().model_dump_json())
        own = self._draw_once(key, lambda: laplace.add_noise(noise, values))
        if self.rows.site not in group.sites:
            own = np.zeros(len(own))
        return laplace.read_noised(noise, await sum_reals(key, own), len(group.sites))
