"""A person's edits to one proposal, carried over to the planner's next."""

from typing import Any

from biobank_agent.core.errors import UserError
from biobank_agent.study.contract import Contract, parse_contract

_EDITABLE = ("fields", "adapters", "cohorts", "analyses", "privacy", "purpose", "ethics_reference")


def with_edits(planned: Contract, edited: Contract, replanned: Contract) -> Contract:
    """Where the guidance and an edit change the same thing, the guidance wins, and the review says so."""
    before, mine, new = (contract.as_document() for contract in (planned, edited, replanned))
    if all(before.get(key) == mine.get(key) for key in _EDITABLE):
        return replanned
    lost: list[str] = []
    merged = {key: _merged(before.get(key), mine.get(key), new.get(key), key, lost) for key in _EDITABLE}
    kept = {key: value for key, value in (new | merged).items() if value is not None}
    try:
        contract = parse_contract(kept, "The edited proposal").stamped()
        note = f"The guidance replaced your edit of {', '.join(lost)}." if lost else "Your edits are kept."
    except UserError:
        contract, note = replanned, "Your edits do not fit this new plan, and are left out. Make them again."
    return contract.model_copy(update={"assumptions": [note, *contract.assumptions]})


def _merged(before: Any, mine: Any, new: Any, place: str, lost: list[str]) -> Any:
    if mine in (before, new):
        return new
    if new == before:
        return mine
    parts = (before, mine, new)
    if all(isinstance(part, dict) for part in parts) and not ("." in place and any(map(_is_predicate, parts))):
        merged = {
            key: _merged(before.get(key), mine.get(key), new.get(key), f"{place}.{key}", lost) for key in new | mine
        }
        return {key: value for key, value in merged.items() if value is not None or new.get(key, 0) is None}
    lost.append(place)
    return new


def _is_predicate(part: dict[str, Any]) -> bool:
    """These are never mixed: half of each would be what nobody asked for."""
    return bool(part.keys() & {"op", "all", "any", "not"})
