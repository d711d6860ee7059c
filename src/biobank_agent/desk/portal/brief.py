"""A brief for reading and printing.

The agent wrote its prose. The desk adds whose it is, the features, the variants, the searches that
were declined, the numbered sources, the stale marks, and how it differs from the version before.
"""

import re
from pathlib import Path
from typing import Any

from biobank_agent.desk.authority import Authority
from biobank_agent.desk.capabilities.phenotypes import RankGenes
from biobank_agent.desk.casefile import CaseFile
from biobank_agent.desk.portal import words
from biobank_agent.desk.portal.context import PAGES
from biobank_agent.desk.profile import FEATURES
from biobank_agent.desk.records import (
    Brief,
    Decision,
    Disclosure,
    Evidence,
    Gap,
    Hypothesis,
    Investigation,
    Item,
    Observation,
    Patient,
)
from biobank_agent.desk.redaction import REMOVED
from biobank_agent.desk.spellings import names_in, names_of
from biobank_agent.desk.store import Store
from biobank_agent.genome import api as genomes

_ROWS_PRINTED = 6


def brief_values(store: Store, brief: Brief) -> dict[str, Any]:
    investigation, decision = store.find(Investigation, brief.investigation_id), store.find(Decision, brief.decision_id)
    assert investigation and decision and decision.granted
    file, granted = CaseFile(store, investigation), decision.granted
    cited = {each.id: each for each in file.underlying(brief.rests_on)}
    shared = [each for each in granted.observations if each.fact_id not in file.profile.withdrawn]
    # A fact is printed only if it is a feature or is cited: the reader may not be meant to see all.
    features = [each for each in shared if each.modality in (*FEATURES, "demographic") or each.id in cited]
    hypotheses = [each for each in file.all(Hypothesis) if each.id in cited and each.statement != REMOVED]
    gaps = [each for each in file.all(Gap) if each.id in cited and each.statement != REMOVED]
    evidence = [each for each in cited.values() if isinstance(each, Evidence)]
    facts = [each for each in file.all(Observation) if each.id in cited and each.label != REMOVED]
    features += [each for each in facts if each not in features]
    versions = file.all(Brief)
    earlier = [each for each in versions if each.version < brief.version]
    said = " | ".join([brief.text.model_dump_json(), *(each.statement for each in hypotheses)])
    variants = _variants(evidence, said)
    genome = next((each for each in genomes.list_genomes() if each.id == granted.genome_id), None)
    return {
        "file": file,
        "brief": brief,
        "versions": versions,
        "patient": store.last(Patient),
        "granted": granted,
        "genome": genome,
        "limits": _limits_once(evidence, genome.limits if genome else []),
        "read_clinvar": {each.id for each in evidence if any(name.startswith("clinvar") for name in each.sources)},
        "has_withdrawals": len(shared) < len(granted.observations) or REMOVED in said,
        "has_corrections": any(each.id in file.stale for each in shared) and brief.id in file.stale,
        "numbers": {each.id: at for at, each in enumerate([*features, *hypotheses, *gaps, *evidence], 1)},
        "features": features,
        "variants": variants,
        "named": lambda sentence: _with_standard_names(sentence, variants),
        "hypotheses": hypotheses,
        "gaps": gaps,
        "declined": _declined_searches(store, brief),
        "evidence": evidence,
        "rows": {each.id: _rows(each, said) for each in evidence},
        "changes": _changes(_parts(file, earlier[-1]), _parts(file, brief)) if earlier else [],
        "removed": REMOVED,
    }


def standalone(store: Store, brief: Brief) -> str:
    styles = (Path(__file__).parent / "static" / "brief.css").read_text()
    return PAGES.text("brief_file.html", styles=styles, **brief_values(store, brief))


def _limits_once(evidence: list[Evidence], in_heading: list[str]) -> dict[str, list[str]]:
    stated, limits = set(in_heading), {}
    for record in evidence:
        limits[record.id] = [each for each in record.limits if each not in stated]
        stated.update(record.limits)
    return limits


def _variants(evidence: list[Evidence], said: str) -> list[tuple[Item, list[str]]]:
    """Each variant that the brief names, as its fullest row gives it, with the records that hold it."""
    named = names_in(said).keys()
    rows: dict[str, list[tuple[Item, str]]] = {}
    for record in evidence:
        for item in record.items:
            if item.allele and named & names_of(item):
                rows.setdefault(item.name, []).append((item, record.id))
    return [
        (max((item for item, _ in found), key=_detail), [record_id for _, record_id in found])
        for found in rows.values()
    ]


def _detail(item: Item) -> int:
    return len(item.allele.model_dump(exclude_none=True)) if item.allele else 0


def _with_standard_names(sentence: str, variants: list[tuple[Item, list[str]]]) -> str:
    """A variant that is named only by its position gains the name that a clinician knows."""
    written = names_in(sentence)
    for item, _ in variants:
        if item.name in written and item.standard_name and not written.keys() & names_in(item.standard_name).keys():
            spelling = written[item.name]
            sentence = sentence.replace(spelling, f"{item.standard_name} at {spelling}", 1)
    return sentence


def _declined_searches(store: Store, brief: Brief) -> list[Disclosure]:
    """Those declined before the brief was written, unless the same words were sent after all."""
    declined: dict[tuple[str, ...], Disclosure] = {}
    sent = set()
    for candidate, decision in Authority(store).decided(brief.investigation_id):
        if isinstance(candidate.asks, Disclosure) and decision.at < brief.at:
            search = (candidate.asks.words, *candidate.asks.sources)
            if decision.approval:
                sent.add(search)
            else:
                declined[search] = candidate.asks
    return [asks for search, asks in declined.items() if search not in sent]


def _rows(evidence: Evidence, said: str) -> list[Item]:
    """The first rows, and every later one that the brief names. A trial's single lines stay in the portal."""
    named = names_in(said).keys()
    rows = [each for each in evidence.items if not (evidence.modality == "trials" and each.under)]
    if evidence.modality == "patient_reported":
        return rows
    if evidence.capability == RankGenes.name:  # its statement names the runners-up, and their diseases would alarm
        genes = set(re.findall(r"[\w-]+", said))
        rows = [each for each in rows if (each.under or each.name) in genes or named & names_of(each)] or rows
    later = [each for each in rows[_ROWS_PRINTED:] if named & names_of(each) or each.name.lower() in said.lower()]
    return rows[:_ROWS_PRINTED] + later


def _parts(file: CaseFile, brief: Brief) -> dict[str, list[str]]:
    text = brief.text
    hypotheses = [each for each in file.all(Hypothesis) if each.id in text.hypothesis_ids]
    return {
        "Title": [text.title],
        "Summary": [text.summary],
        "Stage": [words.STAGES[text.clinical_stage]],
        "Timeline": [f"{each.when}: {each.event}" for each in text.timeline],
        "Findings": [each.statement for each in text.claims],
        "Possible explanations": [f"{words.HYPOTHESES[each.status]}: {each.statement}" for each in hypotheses],
        "Not known": [each.statement for each in file.all(Gap) if each.id in text.gap_ids],
        "To confirm": text.confirmation_needs,
        "Questions": [*(each.question for each in text.clinician_questions), *brief.trial_questions],
    }


def _changes(old: dict[str, list[str]], new: dict[str, list[str]]) -> list[tuple[str, list[str], list[str]]]:
    """Each part that differs, with what it lost and what it gained."""
    differences = (
        (part, [each for each in old[part] if each not in lines], [each for each in lines if each not in old[part]])
        for part, lines in new.items()
    )
    return [each for each in differences if each[1] or each[2]]
