"""A study's *flow*: the conditions that everyone in it meets, in the order in which they were written."""

from collections.abc import Sequence

from biobank_agent.cohorts.predicates import Predicate, all_of, conjuncts
from biobank_agent.study.model.contract import Definitions

MOST_STEPS = 20


def shared_conditions(contract: Definitions) -> list[Predicate]:
    """Each group of an analysis keeps the last of its own."""
    cohorts = [conjuncts(cohort) for cohort in contract.cohorts.values()]
    shared = []
    for parts in zip(*cohorts, strict=False):
        if any(part != parts[0] for part in parts):
            break
        shared.append(parts[0])
    return shared


def counted_steps(contract: Definitions, trusted_sources: Sequence[str]) -> list[Predicate]:
    """Those after which the people are counted. A count beside differentially private results would undo them."""
    if any(analysis.spends(trusted_sources) for analysis in contract.analyses.values()):
        return []
    shared = shared_conditions(contract)
    return shared if len(shared) <= MOST_STEPS else [*shared[: MOST_STEPS - 1], all_of(shared[MOST_STEPS - 1 :])]
