"""A model's note on how each candidate is thought to work. It is labelled, and never scored."""

import json
import re

from biobank_agent.core.documents import Model
from biobank_agent.llm import ModelError
from biobank_agent.trials.candidates import Mechanism, Search
from biobank_agent.trials.injection import signs_in, wrapped
from biobank_agent.trials.models import LanguageModel, advises, ask

MAX_NOTE_CHARACTERS = 500
_CITATION = re.compile(r"NCT\s?\d|PMID|\bdoi\b|https?:|www\.|\d{7}", re.IGNORECASE)


class _Note(Model):
    number: int
    mechanism: str


class _Notes(Model):
    notes: list[_Note]


def _fault(note: str) -> str | None:
    if _CITATION.search(note):
        return "it cites a source that was not verified"
    if advises(note) or signs_in(note):
        return "it gives advice or instructions"
    return "it is too long" if len(note) > MAX_NOTE_CHARACTERS else None


def with_mechanisms(search: Search, model: LanguageModel) -> Search:
    if not search.candidates:
        return search
    drugs = [{"number": at, "drug": each.intervention} for at, each in enumerate(search.candidates)]
    task = (
        "For each drug, say in one sentence how it is thought to work. Leave out a drug that you do not know. "
        "Cite nothing, claim no benefit, and give no advice."
    )
    log, notes, candidates = list(search.log), list(search.notes), list(search.candidates)
    try:
        written = ask(model, f"{task}\n\n{wrapped(json.dumps(drugs))}", _Notes).notes
    except ModelError as error:
        written = []
        notes.append(f"There are no mechanism notes: {error}")
        log.append({"event": "model_failed", "detail": str(error)})
    for note in written:
        if 0 <= note.number < len(candidates) and note.mechanism.strip():
            candidate = candidates[note.number]
            if fault := _fault(note.mechanism):
                log.append({"event": "mechanism_withheld", "nct_id": candidate.nct_id, "reason": fault})
            else:
                candidates[note.number] = candidate.model_copy(update={"mechanism": Mechanism(text=note.mechanism)})
    return search.model_copy(update={"candidates": candidates, "notes": notes, "log": log})
