"""Example questions, made from what the sites hold."""

from collections.abc import Iterator, Sequence

from biobank_agent.cohorts.concepts import YES_NO
from biobank_agent.study.language.request import Request
from biobank_agent.study.model.profile import Profile
from biobank_agent.study.planning import PlannerInputs, propose
from biobank_agent.study.planning.columns.holdings import Holdings

MOST_EXAMPLES = 4


def examples(profiles: Sequence[Profile]) -> list[str]:
    """Those that need no answer from the researcher come first."""
    questions_of = {}
    for question in _candidates(Holdings([profile for profile in profiles if not profile.withheld], set())):
        proposal = propose(PlannerInputs(Request(question=question), list(profiles))).contract
        if proposal.analyses and not (proposal.unavailable or proposal.not_understood):
            questions_of[question] = bool(proposal.questions)
    return sorted(questions_of, key=lambda question: questions_of[question])[:MOST_EXAMPLES]


def _candidates(holdings: Holdings) -> Iterator[str]:
    held = [concept for name, concept in holdings.concepts.items() if holdings.sites_with(name)]
    held.sort(key=lambda concept: -len(holdings.sites_with(concept.name)))
    labels = {c.name: c.label[0].lower() + c.label[1:] if c.label[1:2].islower() else c.label for c in held}
    numbers = [labels[c.name] for c in held if c.type == "number" and c.unit != "month" and c.name in holdings.sources]
    flags = [labels[c.name] for c in held if c.levels == YES_NO and c.name in holdings.sources]
    groups = [
        labels[c.name]
        for c in held
        if 1 < len(c.levels) < 6 and c.name in holdings.sources and c.name != "vital_status"
    ]
    if "tnbc" in labels:
        yield "Compare overall survival between triple-negative and other patients"
    if numbers and groups:
        yield f"Compare {' and '.join(numbers[:2])} by {groups[0]}"
    if flags and numbers:
        yield f"Does {flags[0]} affect survival, adjusted for {numbers[0]}?"
        yield f"Is {numbers[0]} associated with {flags[0]}?"
    if groups:
        yield f"Describe overall survival by {groups[-1]}"
    if flags:
        yield f"What is the prevalence of {flags[-1]}?"
    if numbers:
        yield f"Describe {numbers[-1]}"
    yield "How many patients are there?"
