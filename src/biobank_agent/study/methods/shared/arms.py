"""Arms: the groups into which a category divides a cohort."""

from dataclasses import dataclass

from pydantic import Field

from biobank_agent.cohorts.evaluation import UNNAMED
from biobank_agent.cohorts.predicates import Comparison, Not, Predicate, rules_out
from biobank_agent.study.disclosure.groups import Group
from biobank_agent.study.disclosure.pool import Pool
from biobank_agent.study.methods.base import Method
from biobank_agent.study.model.contract import Definitions
from biobank_agent.study.model.tables import COHORT, Column, Row, label
from biobank_agent.study.pooling.tasks import gather

UNDIVIDED = "all"
OVERLAP_NOTE = "The cohorts share people, so no test compares them."


def possible_levels(contract: Definitions, cohort: str, field: str) -> list[str]:
    """Those that the cohort's own definition does not exclude, and last the unnamed one."""
    levels = [*contract.fields[field].levels, UNNAMED]
    return [level for level in levels if not rules_out(contract.cohorts[cohort], field, level)]


def by_level(contract: Definitions, group: Group, field: str) -> dict[str, Group]:
    levels = possible_levels(contract, group.cohort, field)
    conditions: list[Predicate] = []
    for level in levels:
        if level == UNNAMED:
            conditions.append(Not(negated=Comparison(field=field, op="in", value=[*contract.fields[field].levels])))
        else:
            conditions.append(Comparison(field=field, op="eq", value=level))
    return dict(zip(levels, group.split(conditions, UNNAMED in levels), strict=True))


def goes_unmentioned(pool: Pool, level: str, is_empty: bool) -> bool:
    """A level that nobody has is left out, as in R. Under protection, that it is empty is not known."""
    return is_empty and (level == UNNAMED or not pool.protected)


@dataclass(frozen=True)
class Arm:
    name: str
    group: Group

    @property
    def row(self) -> Row:
        return {"cohort": self.group.cohort, "group": self.name}

    def __str__(self) -> str:
        return self.group.cohort if self.name == UNDIVIDED else f"{self.group.cohort}, {self.name}"


class Divided(Method):
    by: str | None = Field(None, description="A category field that divides each cohort.")

    def divider(self, contract: Definitions) -> list[str]:
        if self.by is None:
            return []
        contract.field(self.by, "category")
        return [self.by]

    def group_count(self, contract: Definitions) -> int:
        return len(self.cohorts) * (len(contract.fields[self.by].levels) if self.by else 1)

    async def arms(self, pool: Pool, usable: Predicate) -> list[Arm]:
        """Each holds those of its people who are `usable`."""
        if not self.by:
            return [Arm(UNDIVIDED, pool.cohort(cohort).where(usable)) for cohort in self.cohorts]
        arms = []
        for cohort in self.cohorts:
            for level, group in by_level(pool.contract, pool.cohort(cohort), self.by).items():
                arms.append(Arm(level, group.where(usable)))
        empty = await gather(pool.is_empty(arm.group) for arm in arms)
        return [arm for arm, it in zip(arms, empty, strict=True) if not goes_unmentioned(pool, arm.name, it)]

    def comparisons(self, arms: list[Arm]) -> dict[str | None, list[Arm]]:
        """What a test compares: the levels within each cohort or, without `by`, the cohorts."""
        compared: dict[str | None, list[Arm]] = {}
        for arm in arms:
            compared.setdefault(arm.group.cohort if self.by else None, []).append(arm)
        return {cohort: some for cohort, some in compared.items() if len(some) > 1}

    async def share_people(self, pool: Pool, arms: list[Arm]) -> bool:
        return not self.by and await pool.overlap([arm.group for arm in arms])

    def arm_columns(self) -> list[Column]:
        return [COHORT, label("group", "Group")] if self.by else [COHORT]

    def by_words(self, contract: Definitions) -> str:
        return f" by {contract.label(self.by)}" if self.by else ""

    def series_name(self, contract: Definitions, row: Row) -> str:
        if not self.by:
            return str(row["cohort"])
        level = f"{contract.label(self.by)}: {row['group']}"
        return f"{row['cohort']}, {level}" if len(self.cohorts) > 1 else level
