"""How many people are in each cohort."""

from __future__ import annotations

from typing import TYPE_CHECKING

from biobank_agent.study.methods.base import Method
from biobank_agent.study.privacy.groups import Group, Groups
from biobank_agent.study.privacy.steps import Steps, Withheld, attempt, each
from biobank_agent.study.results import Result

if TYPE_CHECKING:
    from biobank_agent.study.contract import Contract
    from biobank_agent.study.privacy.pool import Pool


class CohortSizes(Method):
    """The number of people in each cohort."""

    def title(self, contract: Contract) -> str:
        return "Number of people"

    def explain(self, contract: Contract) -> str:
        return "The people in each cohort were counted."

    def groups(self, contract: Contract) -> Groups:
        return {cohort: Group(cohort, as_asked=self.sites is None) for cohort in self.cohorts}

    def run(self, pool: Pool) -> Steps[Result]:
        counts = yield from each({cohort: attempt(pool.count(cohort)) for cohort in self.cohorts})
        return Result(
            rows=[{"cohort": cohort, "n": None if isinstance(n, Withheld) else n} for cohort, n in counts.items()],
            notes=pool.withheld_notes(self.cohorts),
        )
