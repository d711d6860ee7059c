"""A contract in words, with what the sites said of it. An approval binds this document's digest."""

import json
from collections.abc import Iterator, Mapping
from typing import Literal

from biobank_agent.cohorts.predicates import all_of
from biobank_agent.core.digests import digest
from biobank_agent.core.documents import Model
from biobank_agent.core.text import listed
from biobank_agent.study.changes import changes_between, losses_between
from biobank_agent.study.contract import Contract
from biobank_agent.study.disclosure.modes import MODE_WORDS
from biobank_agent.study.disclosure.pool import Terms
from biobank_agent.study.language.printing import printed
from biobank_agent.study.language.understood import as_understood
from biobank_agent.study.messages import Checked
from biobank_agent.study.methods.dynamic import Dynamic
from biobank_agent.study.model.contract import OpenQuestion, Unavailable
from biobank_agent.study.model.flow import counted_steps, shared_conditions
from biobank_agent.study.templating import render
from biobank_agent.study.terms import objections, settle
from biobank_agent.study.wording import adapter_words, analysis_words, definition_words, derivation_words, said_once

_UNITS_APART = 5
"""Typical values this many times apart, at two sites, suggest different units."""


class Support(Model):
    status: Literal["ok", "unchecked", "derived", "not_collected", "problem"]
    how: str
    remarks: list[str] = []


class FieldReview(Model):
    label: str
    definition: str
    sites: dict[str, Support]


class AnalysisReview(Model):
    tool: str
    version: int
    title: str
    explanation: str
    parameters: str
    sites: list[str]
    source_digest: str | None = None
    source: str | None = None
    """Present for an AGENT-GENERATED tool."""


class ScriptLine(Model):
    section: Literal["define", "where", "analyses"]
    text: str
    """As in `study.yaml`."""
    words: str


class Review(Model):
    schema_version: Literal[1, 2] = 2
    contract_digest: str
    mode: Literal["exact", "protected"] | None = None
    """None until the sites have been asked."""
    site_keys: dict[str, str] = {}
    """The keys with which the sites will sign the results."""
    script: list[ScriptLine] = []
    """The study as it was understood."""
    question: str
    purpose: str | None
    ethics_reference: str | None
    planner: str | None
    recommendation: str
    blockers: list[str]
    """While there is one, the proposal cannot be approved."""
    revision_points: list[str]
    warnings: list[str]
    changes: list[str]
    sites: dict[str, str]
    """Each site's display name."""
    cohorts: dict[str, str]
    fields: dict[str, FieldReview]
    analyses: dict[str, AnalysisReview]
    privacy: list[str]
    assumptions: list[str]
    unavailable: list[Unavailable]
    not_understood: list[str]
    questions: list[OpenQuestion]

    @property
    def digest(self) -> str:
        added = {"mode", "site_keys", "script"} if self.schema_version == 1 else set()
        return digest(self.model_dump(exclude=added))

    @property
    def mode_words(self) -> str:
        undecided = "Each site decides whether results are exact or protected, and the strictest wins."
        return MODE_WORDS[self.mode] if self.mode else undecided

    @property
    def approvable(self) -> bool:
        return not self.blockers

    def as_text(self) -> str:
        return render("review.txt", review=self)

    def script_as_text(self) -> str:
        return render("script.txt", review=self) if self.script else ""

    def _repr_html_(self) -> str:
        return render("review.html", review=self)

    __str__ = as_text


def build_review(
    contract: Contract,
    checked: Mapping[str, Checked] | None = None,
    declined: Mapping[str, str] | None = None,
    previous: Contract | None = None,
) -> Review:
    """Without `checked`, the sites have not been asked. `declined` has the reasons of sites that sent no profile."""
    checked = checked or {}
    fields = {name: _field_review(contract, name, checked) for name in contract.fields}
    standings = {site: reply.standing for site, reply in checked.items()}
    terms = settle(contract, standings)
    sites = {name: terms.participation.contributing_to_any_part(it) for name, it in contract.analyses.items()}
    mode: Literal["exact", "protected"] | None = "exact" if checked else None
    if terms.protected:
        mode = "protected"

    blockers = list(_blockers(contract, checked, sites))
    for site in standings:
        blockers += [f"{site} refuses. {reason}" for reason in objections(site, contract, terms, standings)]
    warnings = [f"{site} does not take part. {reason}" for site, reason in (declined or {}).items()]
    warnings += _warnings(contract, checked, sites)
    signs = dict.fromkeys(sign for reply in checked.values() for sign in reply.signs)
    warnings += [f"The study will wait for the stewards. {sign}" for sign in signs]
    names = {site: checked[site].display_name if site in checked else site for site in contract.adapters}
    losses = list(losses_between(previous, contract, names)) if previous else []
    return Review(
        contract_digest=contract.digest,
        mode=mode,
        site_keys={site: standing.key for site, standing in standings.items()},
        **contract.model_dump(include={"question", "purpose", "ethics_reference", "planner"}),
        script=list(_script_lines(contract)),
        assumptions=said_once(contract.assumptions, names.values()),
        recommendation=" ".join([*losses, _recommendation(contract, blockers, warnings, bool(checked))]),
        blockers=blockers,
        revision_points=[revision.point for revision in contract.revisions],
        warnings=said_once(warnings, names),
        changes=changes_between(previous, contract, names) if previous else [],
        sites=names,
        cohorts={name: contract.in_words(predicate) for name, predicate in contract.cohorts.items()},
        fields=fields,
        analyses={name: _analysis_review(contract, name, sites[name]) for name in contract.analyses},
        privacy=list(_privacy(contract, checked, terms)),
        unavailable=contract.unavailable,
        not_understood=contract.not_understood,
        questions=contract.questions,
    )


def _script_lines(contract: Contract) -> Iterator[ScriptLine]:
    request, shared = as_understood(contract), shared_conditions(contract)
    for name, node in request.define.items():
        yield ScriptLine(section="define", text=f"{name}: {printed(node)}", words=definition_words(contract, name))
    if request.where:
        words = f"The study is of those for whom {contract.in_words(all_of(shared))}."
        yield ScriptLine(section="where", text=printed(request.where), words=words)
    for name, node in request.analyses.items():
        words = analysis_words(contract, name) if name in contract.analyses else "These groups are counted."
        yield ScriptLine(section="analyses", text=f"{name}: {printed(node)}", words=words)


def _field_review(contract: Contract, name: str, checked: Mapping[str, Checked]) -> FieldReview:
    def support(site: str) -> Support:
        adapter = contract.adapters[site].get(name)
        if adapter is None:
            derived = name in contract.fields_at(site)
            return (
                Support(status="derived", how="derived")
                if derived
                else Support(status="not_collected", how="not collected")
            )
        check = checked[site].fields.get(name) if site in checked else None
        if check is None:
            return Support(status="unchecked", how=adapter_words(adapter))
        how = adapter_words(adapter) + ": not collected" * (check.status == "not_collected")
        return Support(status=check.status, how=how, remarks=check.problems + check.warnings)

    sites = {site: support(site) for site in contract.adapters}
    if contract.fields[name].optional:
        lacking = Support(status="not_collected", how="not collected, so unknown for its patients")
        sites = {site: lacking if one.status == "not_collected" else one for site, one in sites.items()}
    return FieldReview(label=contract.label(name, True), definition=derivation_words(contract, name), sites=sites)


def _analysis_review(contract: Contract, name: str, sites: list[str]) -> AnalysisReview:
    method = contract.analyses[name]
    parameters = method.model_dump(mode="json", exclude_defaults=True, exclude={"tool", "row_source", "server_source"})
    return AnalysisReview(
        tool=method.tool,
        version=contract.stamped().tool_versions[method.tool],
        title=method.title(contract),
        explanation=method.explain(contract),
        parameters="; ".join(
            f"{key}: {_plainly(value)}"
            for key, value in parameters.items()
            if key != "criteria"
            and not hasattr(getattr(method, key, None), "model_dump")  # a predicate is in the explanation
        ),
        sites=sites,
        source_digest=method.source_digest if isinstance(method, Dynamic) else None,
        source=method.source if isinstance(method, Dynamic) else None,
    )


def _plainly(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_plainly, value))
    return value if isinstance(value, str) else f"{value:.12g}" if isinstance(value, float) else json.dumps(value)


def _blockers(contract: Contract, checked: Mapping[str, Checked], sites: Mapping[str, list[str]]) -> Iterator[str]:
    yield from (f"Answer this first: {question.text}" for question in contract.questions)
    if contract.status == "proposed":
        asked = " ".join(question.text for question in contract.questions)
        unsettled = (words for words in contract.not_understood if f'"{words}"' not in asked)
        yield from (f'"{words}" was not understood. Reword the question, or edit the script.' for words in unsettled)
    if contract.questions:
        checked = {site: reply.model_copy(update={"fields": {}}) for site, reply in checked.items()}  # not settled yet
    yield from contract.outdated_tools()
    for site, reply in checked.items():
        yield from (f"{site} refuses. {reason}" for reason in reply.refusals if reason not in contract.outdated_tools())
        for name, check in reply.fields.items():
            yield from (f"At {site}, the adapter for '{name}' does not fit. {problem}" for problem in check.problems)
    if not contract.analyses and not contract.questions:
        reasons = [f"{gap.concept}: {gap.reason}" for gap in contract.unavailable]
        yield " ".join(["Nothing in the question can be answered at these sites.", *reasons])
    elif contract.analyses and not any(sites.values()):
        yield "No site collects all the fields of any analysis."


def _warnings(contract: Contract, checked: Mapping[str, Checked], sites: Mapping[str, list[str]]) -> Iterator[str]:
    for name in contract.fields:
        checks = {site: reply.fields[name] for site, reply in checked.items() if name in reply.fields}
        for site, check in checks.items():
            yield from (f"{contract.label(name)} at {site}: {warning}" for warning in check.warnings)
        typical = {site: check.typical for site, check in checks.items() if check.typical and check.typical > 0}
        if typical and contract.fields[name].unit and max(typical.values()) >= _UNITS_APART * min(typical.values()):
            values = listed(f"about {value:g} at {site}" for site, value in typical.items())
            yield f"Check the units of {contract.label(name)}: it is typically {values}."
    yield from (f"No site collects all the fields of '{name}'." for name, found in sites.items() if not found)


def _recommendation(contract: Contract, blockers: list[str], warnings: list[str], sites_asked: bool) -> str:
    if blockers:
        return "Revise: this proposal cannot be approved as it stands."
    if contract.revisions:
        return "Revise, or approve if the points below do not matter to you."
    count = f"{len(contract.analyses)} {'analysis' if len(contract.analyses) == 1 else 'analyses'}"
    named = listed(gap.concept for gap in contract.unavailable)
    gaps = f" It leaves out {named if len(named) < 80 else 'what is listed as unavailable'}." * bool(
        contract.unavailable
    )
    support = f"The sites support the {count} below." if sites_asked else f"The sites will check the {count} when run."
    lead = "Approve after reading the warnings." if warnings else "Approve."
    return f"{lead} {support}{gaps} {contract.recommendation or ''}".strip()


def _privacy(contract: Contract, checked: Mapping[str, Checked], terms: Terms) -> Iterator[str]:
    strictest = "the strictest of this contract and the sites" if checked else "or more if a site demands it"
    yield f"No count below {terms.min_cell} is released ({strictest})."
    if counted_steps(contract, terms.trusted_sources):
        yield "The report's flow chart counts everyone, and those left after each condition that the whole study meets."
    if len(contract.adapters) == 1:
        yield "Rows stay at the site. With one site, the results are that site's own."
    else:
        yield "Rows stay at their sites, which run the analyses together. Only results that all have signed leave."
    if stewards := [site for site, reply in checked.items() if reply.steward_approval or reply.signs]:
        yield f"After your approval, the study waits for the steward of {listed(stewards)}."
    for name, method in contract.analyses.items():
        if method.runs_untrusted_code(terms.trusted_sources):
            yield f"'{name}' is clipped and noised, unless every steward trusts its source."
        elif isinstance(method, Dynamic):
            yield f"'{name}' gets no Laplace noise: every steward trusts its source."
