"""A brief for reading and printing: numbered sources, stale marks, and how it differs from the version before."""

from pathlib import Path
from typing import Any

from biobank_agent.desk.casefile import CaseFile
from biobank_agent.desk.citing import names_in
from biobank_agent.desk.portal import words
from biobank_agent.desk.portal.context import PAGES
from biobank_agent.desk.records import Brief, Evidence, Gap, Hypothesis, Item, Observation

_ROWS_PRINTED = 6


def brief_values(file: CaseFile, brief: Brief) -> dict[str, Any]:
    cited = {each.id: each for each in file.underlying(brief.rests_on)}
    order = (Hypothesis, Gap, Observation, Evidence)
    sources = [each for kind in order for each in cited.values() if isinstance(each, kind)]
    versions = file.all(Brief)
    earlier = [each for each in versions if each.version < brief.version]
    said = brief.text.model_dump_json()
    return {
        "file": file,
        "brief": brief,
        "versions": versions,
        "numbers": {each.id: number for number, each in enumerate(sources, 1)},
        **{
            name: [e for e in sources if isinstance(e, kind)]
            for name, kind in zip(("hypotheses", "gaps", "facts", "evidence"), order, strict=True)
        },
        "rows": {each.id: _rows(each, said) for each in sources if isinstance(each, Evidence)},
        "changes": _changes(_parts(file, earlier[-1]), _parts(file, brief)) if earlier else [],
    }


def standalone(file: CaseFile, brief: Brief) -> str:
    styles = (Path(__file__).parent / "static" / "brief.css").read_text()
    return PAGES.text("brief_file.html", styles=styles, **brief_values(file, brief))


def _rows(evidence: Evidence, said: str) -> list[Item]:
    """The first rows, and every later one that the brief names. A trial's single lines stay in the portal."""
    named = names_in(said).keys()
    rows = [each for each in evidence.items if not (evidence.modality == "trials" and each.under)]
    if evidence.modality == "patient_reported":
        return rows
    return [
        each
        for at, each in enumerate(rows)
        if at < _ROWS_PRINTED or named & names_in(f"{each.name} | {each.text}").keys()
    ]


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
