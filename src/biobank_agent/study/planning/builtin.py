"""The built-in planner: the vocabulary, the sites' own words and the phrase parser. No model and no network."""

import re
from dataclasses import replace

from biobank_agent.cohorts.predicates import fields_of
from biobank_agent.core.documents import parse_document
from biobank_agent.core.text import listed
from biobank_agent.study.contract import Contract
from biobank_agent.study.model.contract import Privacy, Revision
from biobank_agent.study.planning.columns.holdings import Holdings
from biobank_agent.study.planning.draft import Draft
from biobank_agent.study.planning.findings import Findings
from biobank_agent.study.planning.question import guidance
from biobank_agent.study.planning.question.ask_reader import AskReader
from biobank_agent.study.planning.question.asks import Ask, Item
from biobank_agent.study.planning.question.definitions import with_definitions
from biobank_agent.study.planning.question.everyone import with_everyone
from biobank_agent.study.planning.question.levels import as_descriptions
from biobank_agent.study.planning.question.limits import with_limits
from biobank_agent.study.planning.question.mismatches import with_mismatches_unknown
from biobank_agent.study.planning.question.sentences import clauses_of
from biobank_agent.study.planning.question.terms import Terms
from biobank_agent.study.planning.regressions import answer
from biobank_agent.study.planning.request import PlanRequest

# "By treatment", where the sites have no column of that name.
_TREATMENTS = ("surgery_type", "surgery", "chemotherapy", "hormone_therapy", "radiotherapy", "immunotherapy")
_GROUPS = ("group", "study_group", "treatment")


def plan(request: PlanRequest) -> Contract:
    findings, privacy = Findings(request.answers), Privacy()
    for profile in (profile for profile in request.profiles if profile.withheld):
        findings.unavailable[profile.display_name] = "It keeps its profile at home, so only a model planner can use it."
    words = set(re.findall(r"[\w.-]*\w", " ".join([request.question, *request.guidance]).casefold()))
    holdings = Holdings([profile for profile in request.profiles if not profile.withheld], words)
    question, references = guidance.references(request.question)
    changes: list[str] = []
    for sentence in guidance.sentences(request.guidance):
        sentence, more = guidance.references(sentence)
        references += more
        if ignored := guidance.ignored_words(sentence):
            question, *changes = (_without(ignored, text) for text in (question, *changes))
        elif minimum := guidance.minimum_cell(sentence):
            privacy = Privacy(min_cell=minimum)
        elif sentence and not guidance.prefer_column(sentence, holdings, findings):
            changes.append(sentence)
    reading = _Reading(holdings, findings)
    reading.take(question)
    for sentence in changes:
        reading.revise(sentence)
    draft = Draft(holdings, findings)
    for ask in reading.asks:
        answer(ask, draft)
    findings.not_understood += [f"{level} as the reference" for level in references if not draft.put_first(level)]
    if not (draft.analyses or findings.unavailable or findings.not_understood or findings.questions):
        findings.not_understood.append(request.question)
    unread = list(dict.fromkeys(findings.not_understood))
    return parse_document(
        {
            **draft.parts(),
            "question": request.question,
            "privacy": privacy,
            "assumptions": findings.assumptions,
            "unavailable": findings.gaps,
            "not_understood": unread,
            "questions": list(findings.questions.values()),
            "revisions": [
                Revision(
                    point=f'"{words}" was not understood. Reword it, or leave it out.',
                    guidance=f'ignore the words "{words}"',
                )
                for words in unread
                if words != request.question
            ]
            + _covariates_that_cost_sites(draft),
        },
        Contract,
        source="The plan for this question",
    )


def _without(words: str, text: str) -> str:
    return re.sub(rf"(?<!\w){re.escape(words)}(?!\w)", " ", text)


class _Reading:
    def __init__(self, holdings: Holdings, findings: Findings) -> None:
        self.holdings, self.findings, self.terms = holdings, findings, Terms(holdings, findings)
        self.asks: list[Ask] = []

    def _read(self, written: str) -> list[Ask]:
        scanned = self.terms.read(written)
        text = scanned.text
        self.holdings.concepts |= scanned.made
        for note in scanned.notes:
            self.findings.assume(note)
        asks = []
        pieces = as_descriptions(scanned.pieces, text)
        for settled in (with_definitions, with_limits, with_everyone):
            pieces = settled(pieces, text, self.holdings, self.findings)
        for clause in clauses_of(with_mismatches_unknown(pieces, text, self.holdings), text):
            reader = AskReader(clause, text, self.holdings.concepts)
            self.findings.not_understood += reader.not_understood
            for items in reader.ask.item_lists:
                items[:] = [each for item in items for each in self._spread(item)]
            asks += [reader.ask] if clause.chunks or set(clause.actions) - {"describe", "ask"} else []
        return asks

    def _spread(self, item: Item) -> list[Item]:
        held = [name for name in _TREATMENTS if self.holdings.sites_with(name)]
        if item.name == "treatment" and held and not self.holdings.sites_with("treatment"):
            return [replace(item, name=name) for name in held]
        return [item]

    def take(self, question: str) -> None:
        waiting = None
        for ask in self._read(question):
            last = self.asks[-1] if self.asks else None
            if ask.refers_back and not (last or ask.groups or ask.by) and "group" in question.casefold():
                # "Are the groups balanced?", in a trial.
                ask.by = [Item(name, name) for name in _GROUPS if self.holdings.sites_with(name)][:1]
            if ask.only_modifies and last and not (ask.groups and last.groups):
                last.absorb(ask)
                continue
            if last and last.lacks_predictors and not (ask.actions or ask.groups or ask.by):
                # "What predicts it? Use age and sex."
                ask.exposures, ask.subjects = ask.subjects, []
                last.absorb(ask)
                continue
            if ask.only_modifies and not (ask.actions or ask.groups or ask.by):
                waiting = ask
                continue
            if last and (
                ask.refers_back or last.sets_scene or not (ask.population or ask.groups or ask.by or ask.exposures)
            ):
                self._carry_over(last, ask)
            elif last and last.population and not ask.population:
                self.findings.assume("A later part of the question is not limited to the people of an earlier one.")
            self.asks.append(ask)
        for ask in self.asks if waiting else ():
            ask.absorb(waiting or ask)
        self.asks = self.asks or ([waiting] if waiting and waiting.population else [])

    def _carry_over(self, last: Ask, ask: Ask) -> None:
        """A clause that names nobody is about the people of the one before."""
        restated = {name for part in (*ask.population, *ask.groups) for name in fields_of(part)} | {
            item.name for item in ask.by
        }
        kept = [part for part in last.population if not restated.intersection(fields_of(part))]
        ask.population, ask.sets_scene = kept + ask.population, last.sets_scene
        ask.unclear |= last.unclear
        ask.sites, ask.dropped_sites = ask.sites or last.sites, ask.dropped_sites + last.dropped_sites
        if not ask.groups and (ask.refers_back or not (ask.by or ask.exposures or ask.population != kept)):
            ask.groups, ask.subgroups = last.groups, last.subgroups

    def revise(self, sentence: str) -> None:
        if found := guidance.LEAVE_OUT.match(sentence):
            return self._leave_out(sentence, sentence[found.end() :])
        for change in self._read(sentence):
            if change.only_modifies and self.asks:
                for ask in self.asks:
                    ask.absorb(change)
            elif change.subjects and "instead" in sentence and self.asks:
                self._instead(change, sentence)
            else:
                if self.asks:
                    self._carry_over(self.asks[0], change)
                self.asks.append(change)

    def _instead(self, change: Ask, sentence: str) -> None:
        """As in "use relapse-free survival instead of overall survival"."""
        new, *old = change.subjects
        lists = [items for ask in self.asks for items in ask.item_lists]
        old = old or [item for items in lists for item in items if item.endpoints and new.endpoints]
        if not any(item in items for item in old for items in lists):
            self.findings.not_understood.append(sentence)
        for items in lists:
            items[:] = [new if item in old else item for item in items]

    def _leave_out(self, sentence: str, what: str) -> None:
        for change in self._read(f"describe {what}"):
            for ask in self.asks:
                ask.dropped_sites += change.sites
            absent = guidance.leave_out(change.subjects, self.asks)
            if change.population or change.groups or any(item.predicate for item in absent):
                for people in self._read(f"excluding {what}"):
                    for ask in self.asks:
                        ask.absorb(people)
            elif absent:
                self.findings.not_understood.append(sentence)


def _covariates_that_cost_sites(draft: Draft) -> list[Revision]:
    revisions = {}
    for id, analysis in draft.analyses.items():
        names = [term for term in analysis.get("covariates", [])[1:] if isinstance(term, str)]
        for name in names if "sites" not in analysis else ():
            lost = set(draft.adapters) - draft.sites_with([name]) - draft.taking_part[id]
            if lost:
                point = f"Adjusting for {draft.label(name)} keeps out {listed(draft.holdings.site_names(lost))}."
                revisions[name] = Revision(point=point, guidance=f"leave out {draft.label(name)}")
    return list(revisions.values())
