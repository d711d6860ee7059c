"""How many people are left after each of the conditions that the whole study meets."""

from collections.abc import Mapping, Sequence

from biobank_agent.cohorts.predicates import EVERYONE
from biobank_agent.study.disclosure.cells import funnel
from biobank_agent.study.disclosure.counts import Counts, Size
from biobank_agent.study.disclosure.groups import Group
from biobank_agent.study.model.contract import Definitions
from biobank_agent.study.model.flow import counted_steps
from biobank_agent.study.model.results import Step
from biobank_agent.study.pooling.tasks import both


async def flow(contract: Definitions, trusted_sources: Sequence[str], counts: Counts) -> list[Step]:
    conditions = counted_steps(contract, trusted_sources)
    if not (conditions and counts.cohorts):
        return []
    start = Group("", tuple(sorted({site for cohort in counts.cohorts for site in cohort.sites})), EVERYONE)
    shown, sizes = await both(funnel(counts, start.narrowed_in_turn(conditions)), counts.cohort_sizes())
    left = [count if isinstance(count, int) else None for count in shown]
    if not counts.mode.protected and left[-1] and _gives_away_a_few(left[-1], contract, sizes, counts.mode.min_cell):
        left = [None if count == left[-1] else count for count in left]
    words = ["Everyone", *map(contract.in_words, conditions)]
    return [Step(condition=condition, n=n) for condition, n in zip(words, left, strict=True)]


def _gives_away_a_few(total: int, contract: Definitions, sizes: Mapping[str, Size], min_cell: int) -> bool:
    """Whether a small count would follow from the total and the cohorts' sizes."""
    if any(size.true and size.shown != size.true for size in sizes.values()):
        return True
    divisions = [*([name] for name in sizes), *(analysis.cohorts for analysis in contract.analyses.values())]
    return any(0 < total - sum(sizes[name].true or 0 for name in names) < min_cell for names in divisions)
