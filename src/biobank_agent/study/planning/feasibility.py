"""From a trial's verified criteria to an ordinary contract: how many of the sites' patients could join it."""

import re
from collections.abc import Iterator
from dataclasses import replace

from biobank_agent.cohorts.concepts import Concept, concepts
from biobank_agent.cohorts.phrases import parse_phrase, spelled_out
from biobank_agent.cohorts.predicates import (
    EVERYONE,
    All,
    AnyOf,
    Comparison,
    Not,
    Predicate,
    fields_of,
    possibly,
)
from biobank_agent.cohorts.units import conversion
from biobank_agent.core.documents import parse_document
from biobank_agent.core.text import listed
from biobank_agent.study.contract import Contract
from biobank_agent.study.methods.funnel import Criterion
from biobank_agent.study.planning.columns.naming import slug
from biobank_agent.study.planning.columns.variables import SiteVariables
from biobank_agent.study.planning.compile import settings_of
from biobank_agent.study.planning.draft import Draft
from biobank_agent.study.planning.english import guidance
from biobank_agent.study.planning.findings import Findings
from biobank_agent.study.planning.inputs import PlannerInputs
from biobank_agent.trials import api as trials
from biobank_agent.trials.demo import LABEL, demo_session

_LOOSEN = re.compile(
    r"(?:(?P<wider>loosen|relax)|raise|lower|change|what if) (?:the )?(?:(?P<floor>minimum )|(?P<ceiling>maximum ))?"
    r"(?P<name>.+?)(?: limit| threshold| cut-?off)? (?:to|were) (?P<limit>.+?)[.?]?$",
    re.I,
)
_PLAIN_WORDS = frozenset(
    "how many of our the my patients people participants could can would might join enter meet match qualify be are is "
    "eligible for in to trial study criteria eligibility feasibility what at these sites do we have enrol enroll who "
    "take part check assess estimate recruitment recruit recruited enrolled enough which criterion excludes most "
    "number suitable there".split()
)
_LIMITS = ("lt", "le", "gt", "ge")


def plan_feasibility(inputs: PlannerInputs, trial: str) -> Contract:
    request, registry = inputs.request, inputs.registry
    session = demo_session() if registry.http == "demo" else trials.Session(registry.http, registry.cache)
    criteria = trials.criteria(trial, session=session)
    findings, loosenings, unread = Findings(request.answers), [], []
    rest = [word for word in re.findall(r"\w+", request.question) if word.casefold() not in _PLAIN_WORDS]
    if rest := [word for word in rest if word.upper() != trial]:
        unread.append(" ".join(rest))
    for sentence in guidance.sentences(inputs.guidance):
        if loosening := _LOOSEN.match(sentence):
            loosenings.append(loosening)
        elif changed := guidance.with_setting(request, sentence, inputs.profiles, findings):
            request = changed
        else:
            unread.append(sentence)
    profiles = [it for it in inputs.profiles if not it.withheld and it.site in (request.sites or [it.site])]
    funnel = _Funnel(criteria, Draft(SiteVariables(profiles, criteria.fields, request.answers, {}), findings))
    unread += [loosening[0] for loosening in loosenings if not funnel.loosen(loosening)]
    for words in unread:
        findings.ask_to_leave_out(words)
    read = f" on {criteria.as_of:%Y-%m-%d}" if criteria.as_of else ""
    findings.assumptions.insert(
        0,
        LABEL
        if criteria.invented
        else f"{criteria.nct_id} was {criteria.status} on ClinicalTrials.gov{read}: {criteria.title}",
    )
    stated = {
        **settings_of(request),
        **funnel.parts(),
        **findings.parts(),
    }
    return parse_document(stated, Contract, source="The plan for this trial")


class _Funnel:
    def __init__(self, criteria: trials.Criteria, draft: Draft) -> None:
        self.criteria, self.draft, self.findings = criteria, draft, draft.findings
        self.holdings = draft.variables.holdings
        for own in self.holdings.own:
            # A column such as alt_x_uln or days_since_stroke is outside the vocabulary, and goes by its exact name.
            for site, sources in self.holdings.sources[own].items():
                if (name := slug(sources[0].column.name)) in criteria.fields and name not in concepts():
                    self.holdings.concepts.setdefault(name, replace(self.holdings.concepts[own], name=name))
                    self.holdings.sources[name].setdefault(site, sources)
        for name, wanted in criteria.fields.items():
            # The criteria's numbers are in the standard units, whatever the sites share.
            if (held := self.holdings.concepts.get(name)) and held.type == wanted.type:
                levels = tuple(dict.fromkeys([*wanted.levels, *held.levels]))
                self.holdings.concepts[name] = replace(held, unit=wanted.unit, levels=levels)
        self.lines: list[Criterion] = []
        for line in criteria.criteria:
            text = f"{line.kind.capitalize()}: {line.text}"[:2000]
            if line.predicate is None:
                self.findings.unavailable[text] = f"Not checked. {line.problem or ''}".strip()
            elif lacking := [name for name in fields_of(line.predicate) if not self._sites_with(name)]:
                labels = listed([criteria.fields[name].label for name in lacking], "or")
                self.findings.unavailable[text] = f"Not checked. No site records {labels}."
            else:
                meets = line.predicate if line.kind == "inclusion" else Not(negated=line.predicate)
                self.lines.append(Criterion(text=text, meets=meets))

    def _sites_with(self, name: str) -> set[str]:
        held, wanted = self.holdings.concepts.get(name), self.criteria.fields.get(name)
        if not held or (wanted and wanted.type != held.type) or not self.holdings.sites_with(name):
            return set()
        field, contract = self.draft.name_of(self.draft.variables.concept(name)), self.draft.contract
        return {site for site in contract.adapters if field in contract.fields_at(site)}

    def loosen(self, asked: re.Match[str]) -> bool:
        """Moves the nearest limit on that variable, and keeps its direction. False if there is none."""
        parsed = parse_phrase(f"{asked['name']} >= {asked['limit']}")
        new = parsed.predicate if parsed.complete else None
        if isinstance(new, Comparison) and isinstance(value := new.value, float) and new.field in self.criteria.fields:
            change = conversion(
                parsed.fields[new.field].unit or "", self.criteria.fields[new.field].unit or "", new.field
            )
            value = change.apply(value) if change else value
            limits = [
                (abs(float(part.values[0]) - value), at, part)
                for at, line in enumerate(self.lines)
                for part, floor in _limits(line.loosened or line.meets)
                if part.field == new.field
                and not asked["ceiling" if floor else "floor"]
                and not (asked["wider"] and floor == (value > float(part.values[0])))
            ]
            if limits:
                _, _, nearest = min(limits, key=lambda limit: limit[:2])
                # The registry's age limits are often repeated in the text, and the gain needs both moved.
                repeats = {at: part for _, at, part in limits if part.values == nearest.values}
                first = min(repeats)
                moved = [
                    _with_limit(self.lines[at].loosened or self.lines[at].meets, part, value)
                    for at, part in repeats.items()
                ]
                merged = Criterion(
                    text="; ".join(self.lines[at].text for at in repeats)[:2000],
                    meets=_all([self.lines[at].meets for at in repeats]),
                    loosened=_all(moved),
                )
                self.lines = [
                    merged if at == first else line
                    for at, line in enumerate(self.lines)
                    if at == first or at not in repeats
                ]
                return True
        return False

    def parts(self) -> dict[str, object]:
        if not self.lines:
            self.findings.unavailable[f"Feasibility of {self.criteria.nct_id}"] = (
                "None of its criteria can be checked at these sites, so a count would say nothing."
            )
            return {"fields": {}, "adapters": {}, "cohorts": {}, "analyses": {}}
        alive, condition = Comparison(field="vital_status", op="eq", value="alive"), self._condition()
        start = [
            part
            for part in (self._start("who is alive", alive), self._start("the trial's condition", condition))
            if part
        ]
        sure, possible = ([part[at] for part in start] for at in (0, 1))
        cohorts = {
            "start": All(all=possible),
            "not_excluded": All(all=[*possible, *(possibly(line.meets) for line in self.lines)]),
            "eligible": All(all=[*sure, *(line.meets for line in self.lines)]),
        }
        known = [Criterion(text="Known to belong at the start", meets=All(all=sure))] if sure != possible else []
        used = [name for cohort in cohorts.values() for name in fields_of(cohort)]
        self.draft.cohorts = dict(cohorts)
        parts = self.draft.parts(self.draft.adapters, counted=cohorts)
        parts["fields"] = {
            name: field.model_copy(update={"optional": name in used}) for name, field in parts["fields"].items()
        }
        funnel = {"tool": "eligibility_funnel", "cohorts": ["start"], "criteria": [*known, *self.lines]}
        return parts | {"analyses": {"funnel": funnel}}

    def _condition(self) -> Predicate:
        """Any of the trial's conditions. If one cannot be read, the others would leave its patients out."""
        parsed = [parse_phrase(" ".join(reversed(name.split(", ")))) for name in self.criteria.conditions]
        found = [one.predicate for one in parsed if one.complete and one.predicate]
        if not found or len(found) < len(parsed):
            return EVERYONE
        # A condition that no site has a column for is written out, so that part of it can rule people out.
        either, known = AnyOf(any=found) if found[1:] else found[0], self.holdings.concepts
        recorded = {name: replace(known[name], definition=None) for name in self.holdings.sources}
        unknown = {name: Concept(name, name, "category") for name in fields_of(either) if name not in known}
        return spelled_out(either, known | recorded | unknown)

    def _start(self, what: str, predicate: Predicate) -> tuple[Predicate, Predicate] | None:
        """Who surely belongs at the start, and who possibly does."""
        held = [self._sites_with(name) for name in fields_of(predicate)]
        if not (recording := set.intersection(*held) if held else set()):
            self.findings.assume(f"No site's data shows {what}, so the funnel starts from everyone in that respect.")
            return None
        if lacking := set(self.draft.adapters) - recording:
            self.findings.assume(
                f"{listed(self.holdings.site_names(lacking))} cannot show {what}, so at every site only those "
                "known not to qualify in that respect are left out."
            )
        return possibly(predicate) if lacking else predicate, possibly(predicate)


def _limits(predicate: Predicate, denied: bool = False) -> Iterator[tuple[Comparison, bool]]:
    """Each limit, and whether people must lie above it."""
    match predicate:
        case All(all=parts) | AnyOf(any=parts):
            for part in parts:
                yield from _limits(part, denied)
        case Not(negated=part):
            yield from _limits(part, not denied)
        case Comparison(op=op) if op in _LIMITS:
            yield predicate, (op[0] == "g") != denied


def _all(parts: list[Predicate]) -> Predicate:
    return All(all=parts) if parts[1:] else parts[0]


def _with_limit(predicate: Predicate, limit: Comparison, value: float) -> Predicate:
    match predicate:
        case All(all=parts):
            return All(all=[_with_limit(part, limit, value) for part in parts])
        case AnyOf(any=parts):
            return AnyOf(any=[_with_limit(part, limit, value) for part in parts])
        case Not(negated=part):
            return Not(negated=_with_limit(part, limit, value))
    return predicate.model_copy(update={"value": value}) if predicate == limit else predicate
