"""Papers and trials. Each request waits for the patient to approve its exact words."""

from collections.abc import Iterator
from datetime import date
from typing import Any

from pydantic import Field

from biobank_agent.core.documents import Model
from biobank_agent.desk.arguments import Label
from biobank_agent.desk.capabilities.base import Capability
from biobank_agent.desk.records import Evidence, Item, Observation, Result
from biobank_agent.trials import api as trials
from biobank_agent.trials import pubmed, registry
from biobank_agent.trials.demo import LABEL
from biobank_agent.trials.facts import Stated, read_facts
from biobank_agent.trials.matching import VERDICTS, TrialMatch, match_condition, open_trials_query
from biobank_agent.trials.text import spoken

SOURCES = (registry.SOURCE, pubmed.SOURCE)
_LONGEST_LINE = 400


class PaperSearch(Model):
    query: Label
    limit: int = Field(8, ge=1, le=20)


class SearchPapers(Capability[PaperSearch]):
    name = "public.search_papers"
    summary = "Papers from PubMed, with retracted ones left out. The patient approves the words."
    parameters = PaperSearch
    sources = (pubmed.SOURCE,)

    def template(self) -> dict[str, Any]:
        return {"query": "<gene and disease; nothing that identifies the patient>"}

    def outgoing(self, asked: PaperSearch) -> tuple[str, str]:
        return asked.query, "Then the numbers of the papers that PubMed found, to read their titles."

    def run(self, asked: PaperSearch) -> Result:
        client = pubmed.PubMed(self.outside)
        found = list(client.papers(client.search(asked.query, asked.limit)).values())
        failures = [each for each in found if isinstance(each, trials.Unavailable)]
        papers = [each for each in found if isinstance(each, pubmed.Paper)]
        sound = [each for each in papers if not each.retracted]
        if not sound and failures:
            raise failures[0]
        if not sound:
            return self.gap(
                "nothing_found", f'PubMed has no standing paper for "{asked.query}". Other words may find one.'
            )
        limits = ["Only titles and notices were read, not the papers themselves."]
        limits += [f"Left out as retracted: {len(papers) - len(sound)}."] * (len(papers) > len(sound))
        limits += [f"Left out because they could not be checked: {len(failures)}."] * bool(failures)
        items = [
            Item(
                name=f"PMID {each.pmid}",
                text=f"{each.title[:_LONGEST_LINE]} {each.journal} {each.year or ''}".strip(),
                rating="PubMed: expression of concern"
                if each.concern
                else "PubMed: corrected"
                if each.corrected
                else None,
                url=None if self.outside.invented else each.url,
            )
            for each in sound
        ]
        statement = f'Papers for "{asked.query}": {len(items)}.'
        return Evidence(
            **self.origin,
            modality="literature",
            statement=statement,
            items=items,
            limits=limits,
            sources=[*self.sources],
        )


class TrialSearch(Model):
    condition: Label
    limit: int = Field(5, ge=1, le=10)


class _OfTrials(Capability[TrialSearch]):
    parameters = TrialSearch

    def template(self) -> dict[str, Any]:
        return {"condition": "<the condition's name only>"}

    def check(self, asked: TrialSearch) -> None:
        open_trials_query(asked.condition)

    def evidence(self, statement: str, items: list[Item], limits: list[str], **more: Any) -> Evidence:
        more |= {"limits": [LABEL] * self.outside.invented + limits, "sources": list(self.sources)}
        return Evidence(**self.origin, modality="trials", statement=statement, items=items, **more)


class SearchTrials(_OfTrials):
    name = "public.search_trials"
    summary = "A condition's trials, past and present, each verified with its papers. The patient approves the words."
    sources = SOURCES

    def outgoing(self, asked: TrialSearch) -> tuple[str, str]:
        rest = "The numbers of the trials and papers found, to verify them. The words go only to ClinicalTrials.gov."
        return registry.search_words(asked.condition), rest

    def run(self, asked: TrialSearch) -> Result:
        found = trials.search(asked.condition, limit=asked.limit, drugs_only=False, session=self.outside)
        if not found.candidates:
            if unchecked := [each for each in found.blocked if each.verdict == "unverifiable"]:
                raise trials.Unavailable(unchecked[0].reasons[0])
            return self.gap(
                "nothing_found", f'No trial was verified for "{found.condition}". Other words may find one.'
            )
        items = []
        for each in found.candidates:
            text = f"{each.title[:_LONGEST_LINE]}. Tests {each.intervention}." + " Lists another condition." * (
                not each.on_condition
            )
            items.append(
                Item(name=each.nct_id, text=text, rating=f"{spoken(each.status)}; {spoken(each.phase)}", url=each.url)
            )
            items += [
                Item(
                    name=f"PMID {paper.pmid}",
                    under=each.nct_id,
                    text=paper.title[:_LONGEST_LINE],
                    rating=paper.caveat,
                    url=paper.url,
                )
                for paper in each.papers
            ]
        return self.evidence(f'Verified trials for "{found.condition}": {len(found.candidates)}.', items, found.notes)


class MatchTrials(_OfTrials):
    name = "public.match_trials"
    summary = (
        "Open trials for a condition, each line checked on this computer against the approved facts and the ClinVar "
        "evidence. Only the condition is sent, once the patient approves it."
    )
    sources = (registry.SOURCE,)

    def outgoing(self, asked: TrialSearch) -> tuple[str, str]:
        rest = "A filter for open trials. Your facts are not sent: they are compared with the trials here."
        return registry.search_words(asked.condition), rest

    def run(self, asked: TrialSearch) -> Result:
        own = _latest([each for each in self.case.observations if each.modality != "family_history"])
        screens = [each for each in self.case.citable(Evidence) if each.pathogenic_genes]
        genes = {gene: f"pathogenic variant in {gene} (ClinVar)" for each in screens for gene in each.pathogenic_genes}
        facts = read_facts(map(_stated, own), genes)
        found = match_condition(facts, asked.condition, limit=asked.limit, session=self.outside)
        words = registry.search_words(asked.condition)
        used = {name for each in facts.known.values() for name in each.sources}
        if not found.trials:
            return self.gap(
                "nothing_found", f'The registry lists no open trial for "{words}". Other words may find one.'
            )
        items = [
            Item(
                name=each.nct_id,
                text=f"{each.title[:_LONGEST_LINE]}. {spoken(each.status)}; {spoken(each.phase)}. {each.tally}."
                + " Lists another condition." * (not each.on_condition),
                rating=VERDICTS[each.verdict],
                url=each.url,
            )
            for each in found.trials
        ]
        return self.evidence(
            f'Open trials for "{words}" checked: {found.checked}. Ruled out by a line: {found.not_eligible}.',
            items + [line for each in found.trials for line in _lines(each)],
            found.notes[-12:],
            anchors=[*(each.id for each in own if each.title in used), *(each.id for each in screens)],
            questions=found.questions,
        )


def _latest(observations: list[Observation]) -> list[Observation]:
    """Of dated values of one measure, only the last date's."""
    last: dict[str, date] = {}
    for each in observations:
        if each.value and each.label and each.observed_on:
            last[each.label.lower()] = max(each.observed_on, last.get(each.label.lower(), each.observed_on))
    return [
        each
        for each in observations
        if not (each.value and each.label and each.observed_on) or each.observed_on == last[each.label.lower()]
    ]


def _stated(each: Observation) -> Stated:
    name, absent = each.label or each.original_wording or "", each.assertion == "absent"
    if each.modality != "medication":
        return Stated(name, "no" if absent else each.value or "yes", each.title)
    # Not taking a medicine is less than never having taken it. A medicine's value is its dose.
    lately = absent and not name.lower().startswith("current")
    return Stated(f"current {name}" if lately else name, "no" if absent else "yes", each.title)


def _lines(match: TrialMatch) -> Iterator[Item]:
    for line in match.lines:
        text = line.text[:_LONGEST_LINE] + "…" * (len(line.text) > _LONGEST_LINE)
        yield Item(name=line.kind.capitalize(), under=match.nct_id, text=f"{text} [{line.why}]", rating=line.outcome)
