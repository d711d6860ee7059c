"""Planning with a model: a server agent writes the study, and each site's agent maps its columns to it."""

import json
from collections.abc import Callable, Iterable, Mapping
from itertools import count
from typing import Any

from biobank_agent.cohorts.bounds import Text
from biobank_agent.cohorts.concepts import concepts
from biobank_agent.cohorts.lexicon import standard_lexicon
from biobank_agent.cohorts.phrases import definition_of
from biobank_agent.cohorts.predicates import Predicate, fields_of
from biobank_agent.cohorts.scanner import Scanner
from biobank_agent.cohorts.words import name_words
from biobank_agent.core.documents import Model, parse_document
from biobank_agent.core.errors import UserError
from biobank_agent.core.text import listed
from biobank_agent.llm import ask_model, check_model_name
from biobank_agent.study.contract import Contract
from biobank_agent.study.methods.registry import METHODS
from biobank_agent.study.model.contract import OpenQuestion, Privacy, Revision, Unavailable
from biobank_agent.study.model.fields import Adapter, Field
from biobank_agent.study.model.participation import fields_in
from biobank_agent.study.model.profile import FieldCheck, Profile
from biobank_agent.study.planning.findings import Findings
from biobank_agent.study.planning.models.prompts import prompt, shown
from biobank_agent.study.planning.models.site_agent import propose_adapters
from biobank_agent.study.planning.question.guidance import minimum_cell, sentences
from biobank_agent.study.planning.request import PlanRequest


class StudyAnswer(Model):
    """A model can set no adapter, privacy rule, status or approval here."""

    fields: dict[str, Field]
    cohorts: dict[str, Predicate]
    analyses: dict[str, dict[str, Any]]
    excluded_sites: list[str] = []
    assumptions: list[str] = []
    unavailable: list[Unavailable] = []
    not_understood: list[str] = []
    questions: list[OpenQuestion] = []
    recommendation: str | None = None


def plan_with_model(request: PlanRequest, model: str) -> Contract:
    check_model_name(model)
    findings, numbers = Findings(request.answers), count(1)

    def keeper(who: str) -> Callable[[str], None]:
        return lambda text: request.keep_prompt(f"{next(numbers):02d}-{who}", text)

    study = ask_model(
        model, _prompt(request), StudyAnswer, check=lambda s: _faults(s, request), keep_prompt=keeper("server")
    )
    draft = _draft(study, request)
    adapters = {
        profile.site: _site_adapters(profile, draft, request, model, keeper(f"site-{profile.site}"), findings)
        for profile in request.profiles
        if draft.analyses and profile.site not in study.excluded_sites
    }
    sites_of = {id: _able_sites(draft, id, adapters, findings) for id in draft.analyses}
    taking_part = {site for sites in sites_of.values() for site in sites}
    revisions = [
        Revision(point=f"{concept}: {reason}", guidance=f"Look again for {concept}. {reason}")
        for concept, reason in findings.unavailable.items()
    ]
    kept = {id: dict(study.analyses[id]) for id, sites in sites_of.items() if sites}
    kept = {id: analysis for id, analysis in kept.items() if analysis.get("fitted_by", id) in kept}
    for id in (id for id, analysis in kept.items() if analysis.get("sites")):
        kept[id]["sites"] = sites_of[id]
    whole = len(kept) == len(study.analyses) and not revisions
    contract = _contract(
        study.model_copy(update={"analyses": kept}), request, {s: adapters[s] for s in adapters if s in taking_part}
    )
    return contract.model_copy(
        update={
            "assumptions": study.assumptions + findings.assumptions,
            "unavailable": study.unavailable + findings.gaps,
            "not_understood": study.not_understood + _passed_over(study, request),
            "questions": [q for q in study.questions if q.id not in request.answers]
            + list(findings.questions.values()),
            # It was written before the sites answered.
            "recommendation": study.recommendation if whole else None,
            "revisions": revisions,
        }
    )


def _prompt(request: PlanRequest) -> str:
    previous = request.previous
    asked = {question.id: question for question in previous.questions} if previous else {}
    return prompt(
        "server_agent",
        question=request.question,
        guidance=request.guidance,
        answers=[
            {"id": id, "chosen": choice, "question": asked[id].model_dump() if id in asked else None}
            for id, choice in request.answers.items()
        ],
        previous_plan=previous
        and previous.model_dump(mode="json", include={"fields", "cohorts", "analyses"}, exclude_none=True),
        tools=_tools(),
        profiles=[shown(profile) for profile in request.profiles],
    )


def _tools() -> dict[str, Any]:
    tools: dict[str, Any] = {"$defs": {}}
    for name, method in METHODS.items():
        schema = method.model_json_schema()
        tools["$defs"] |= schema.pop("$defs", {})
        tools[name] = {key: schema[key] for key in ("description", "properties", "required") if key in schema}
    return tools


def _contract(study: StudyAnswer, request: PlanRequest, adapters: Mapping[str, Mapping[str, Adapter]]) -> Contract:
    cells = [cell for cell in map(minimum_cell, sentences(request.guidance)) if cell]
    plain: dict[str, Any] = {
        "question": request.question,
        "fields": study.fields,
        "cohorts": study.cohorts,
        "analyses": study.analyses,
    }
    plain |= {"adapters": adapters, "privacy": Privacy(min_cell=cells[-1]) if cells else Privacy()}
    return parse_document(plain, Contract, source="The plan")


def _draft(study: StudyAnswer, request: PlanRequest) -> Contract:
    return _contract(study, request, {profile.site: {} for profile in request.profiles})


def _faults(study: StudyAnswer, request: PlanRequest) -> list[str]:
    sites = [profile.site for profile in request.profiles]
    _draft(study, request)
    faults = [
        f"There is no site '{site}'. The sites are {listed(sites)}."
        for site in study.excluded_sites
        if site not in sites
    ]
    if not (study.analyses or study.unavailable or study.not_understood or study.questions):
        faults.append("The plan has no analysis, and gives no reason.")
    return faults


def _site_adapters(
    profile: Profile, draft: Contract, request: PlanRequest, model: str, keep: Callable[[str], None], findings: Findings
) -> dict[str, Adapter]:
    def verify(adapters: dict[str, Adapter]) -> Mapping[str, FieldCheck]:
        trial = draft.model_copy(update={"adapters": {profile.site: adapters}, "analyses": {}})
        return request.verify(trial).get(profile.site, {}) if adapters else {}

    if not profile.withheld:
        return propose_adapters(
            draft.fields, profile, model, verify=verify, keep_prompt=keep, guidance=request.guidance, findings=findings
        )
    if request.adapt_at_home is None:
        raise UserError(
            f"{profile.display_name} keeps its profile at home, and cannot be asked for its adapters from here."
        )
    findings.assume(f"{profile.display_name} keeps its profile at home; its own model proposed its adapters.")
    return request.adapt_at_home(profile.site, draft.fields)


def _able_sites(
    draft: Contract, id: str, adapters: Mapping[str, Mapping[str, Adapter]], findings: Findings
) -> list[str]:
    def has(site: str, name: str) -> bool:
        derive = draft.fields[name].derive
        return name in adapters[site] or (derive is not None and all(has(site, part) for part in derive.inputs()))

    method = draft.analyses[id]
    needed = [name for part in method.parts(draft) for name in fields_in(part)]
    needed += [name for cohort in method.cohorts for name in fields_of(draft.cohorts[cohort])]
    able = [site for site in adapters if site in (method.sites or adapters) and all(has(site, name) for name in needed)]
    if not able:
        lacking = [name for name in dict.fromkeys(needed) if not any(has(site, name) for site in adapters)] or needed
        findings.unavailable[method.title(draft)] = f"No site has {listed(list(map(draft.label, lacking)))}."
    return able


def _passed_over(study: StudyAnswer, request: PlanRequest) -> list[str]:
    """Things that the question names and the vocabulary knows, of which the model's answer says nothing."""
    said = " ".join(
        name_words(json.dumps(study.model_dump(mode="json", exclude={"recommendation"}), ensure_ascii=False))
    )
    guided = " ".join(name_words(" ".join(request.guidance)))

    def mentioned(names: Iterable[str]) -> bool:
        return any(f" {' '.join(name_words(name))} " in f" {said} {guided} " for name in names)

    text, silent = Text(request.question), []
    for piece in Scanner(text, standard_lexicon()).pieces:
        concept, written = piece.concept, text.written(piece.start, piece.end)
        if concept is None or "cancer" in concept.name:
            continue
        parts = fields_of(definition_of(concept, concepts())) if concept.definition else []
        if not mentioned([written, *concept.names, *(name for part in parts for name in concepts()[part].names)]):
            silent.append(written)
    return list(dict.fromkeys(silent))
