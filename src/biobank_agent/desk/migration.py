"""Bringing the records of an earlier format up to the present one."""

import re
from collections.abc import Sequence
from typing import Any

from biobank_agent.desk import redaction
from biobank_agent.desk.records import Allele, Evidence, Item, Observation, Record

_STATES = {"Carried": "carried", "Not carried": "not_carried", "Uncertain call": "uncertain"}


def from_version_1(records: Sequence[Record]) -> list[Record]:
    """The records that change. Version 1 kept what was withdrawn, and knew variants only as text."""
    changed = {each.id: each for each in records}
    facts = {each.fact_id: each for each in records if isinstance(each, Observation)}
    remaining = [each for each in facts.values() if not each.withdrawn]
    for record in records:
        if isinstance(record, Evidence) and record.modality in ("personal_genome", "reference"):
            changed[record.id] = record.model_copy(update={"items": [_with_fields(each) for each in record.items]})
    for fact in facts.values():
        if fact.withdrawn:
            revisions = [each for each in records if isinstance(each, Observation) and each.fact_id == fact.fact_id]
            # Nobody told the patient then that a withdrawal costs the agent's prose.
            erased = redaction.after_withdrawal(list(changed.values()), revisions, remaining, paraphrases=False)
            changed |= {each.id: each for each in erased}
    return [changed[each.id] for each in records if changed[each.id] != each]


def _with_fields(item: Item) -> Item:
    modes = re.findall(
        r"autosomal (?:dominant|recessive)|[XY]-linked(?: dominant| recessive)?|mitochondrial(?=[,;.])", item.text
    )
    fields: dict[str, Any] = {"inheritance": item.inheritance or modes}
    state = re.match("|".join(_STATES), item.text)
    if state and not item.allele:
        frequency = _first(r"population frequency ([\d.e-]*\d)", item.text)
        fields["allele"] = Allele.model_validate(
            {
                "state": _STATES[state[0]],
                "zygosity": _first(r"^Carried, [^;]*\((\w+zygous)\)", item.text),
                "classification": _first(r"^ClinVar: (.*?)(?: \(\d of 4 stars\))?$", item.rating or ""),
                "inherited_from": "neither" if "in neither parent" in item.text else None,
                "frequency": frequency,
            }
        )
    return item.model_copy(update=fields)


def _first(pattern: str, text: str) -> str | None:
    found = re.search(pattern, text)
    return found[1] if found else None
