"""Before any approval: ask sites for their profiles, have a planner propose, and have sites check the proposal."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from biobank_agent.core.errors import UserError
from biobank_agent.study import planning
from biobank_agent.study.contract import Contract
from biobank_agent.study.coordinator.brief import Brief
from biobank_agent.study.coordinator.link import Link, expect
from biobank_agent.study.language.request import Request
from biobank_agent.study.messages import Adapt, Adapted, Check, Checked, Discover, Discovered, Refused
from biobank_agent.study.model.profile import Profile
from biobank_agent.study.planning.genetics.mentions import loci_in
from biobank_agent.study.review import Review, build_review


@dataclass(frozen=True)
class Discovery:
    profiles: list[Profile]
    declined: dict[str, str]
    """The reason of each site whose policy keeps it out."""
    variables: list[str] | None = None
    """Those of the script for which the profiles are enough. With None, they are enough for anything."""


def discover(link: Link, text: str = "", planner: str = "builtin", variables: list[str] | None = None) -> Discovery:
    words = list(dict.fromkeys(re.findall(r"\w[\w.\-]*\w|\w", text)))[:2000]
    answers = link.send(Discover(words=words, planner=planner, loci=loci_in(text), variables=variables), link.sites)
    declined = {site: one.reason for site, one in answers.items() if isinstance(one, Refused) and one.by_policy}
    if len(declined) < len(answers):
        answers = {site: answer for site, answer in answers.items() if site not in declined}
    return Discovery([found.profile for found in expect(answers, Discovered).values()], declined, variables)


def discover_for(link: Link, brief: Brief, earlier: Discovery | None = None) -> Discovery:
    if brief.planner != "builtin" and not brief.consent:
        raise UserError(
            f"Planning with {brief.planner} sends it the sites' profiles, which needs your consent (--consent)."
        )
    request = brief.request()
    variables = request.variable_names() if request.analyses and not brief.guidance else None
    if earlier and earlier.variables in (None, variables):
        return earlier
    text = " ".join([brief.question, *brief.guidance, brief.script or ""])
    return discover(link, text, brief.agent or brief.planner, variables)


def propose(
    link: Link,
    brief: Brief,
    discovery: Discovery,
    keep_prompt: Callable[[str, str], None],
    previous: Request | None = None,
) -> planning.Plan:
    inputs = planning.PlannerInputs(
        request=brief.request(),
        profiles=discovery.profiles,
        verify=lambda draft: {site: reply.fields for site, reply in _check(link, draft).items()},
        keep_prompt=keep_prompt,
        guidance=brief.guidance,
        previous=previous,
        registry=brief.registry,
        adapt_at_home=lambda site, fields: link.ask(Adapt(fields=dict(fields)), [site], Adapted)[site].adapters,
    )
    request, contract = planning.propose(inputs, brief.planner)
    # An agent reads the results, and may not see the rows.
    return planning.Plan(request, (contract.protected() if brief.agent else contract).stamped())


def review(
    link: Link, contract: Contract, declined: dict[str, str] | None = None, previous: Contract | None = None
) -> Review:
    return build_review(contract, _check(link, contract), declined, previous)


def _check(link: Link, contract: Contract) -> dict[str, Checked]:
    return link.ask(Check(contract=contract), contract.adapters, Checked)
