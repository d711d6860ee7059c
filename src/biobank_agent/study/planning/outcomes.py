"""Time-to-event endpoints. One never stands in for another."""

from typing import NamedTuple

from biobank_agent.cohorts.predicates import AnyOf, Comparison, Predicate, fields_of
from biobank_agent.core.text import listed
from biobank_agent.study.model.fields import Endpoint, Field, FirstEvent
from biobank_agent.study.planning.columns.site_sources import ENDPOINTS
from biobank_agent.study.planning.draft import Draft


class Outcome(NamedTuple):
    name: str
    time: str
    event: Predicate

    @property
    def fields(self) -> list[str]:
        return [self.time, *fields_of(self.event)]


def _described(draft: Draft, name: str) -> dict[str, str]:
    """`name` is a usual endpoint, or any yes/no variable."""
    if name in ENDPOINTS:
        return ENDPOINTS[name]
    return {"label": f"Time to {draft.label(name).lower()}", "time": f"time_to_{name}", "status": name, "event": "yes"}


def recorded(draft: Draft, name: str) -> Outcome | None:
    row = _described(draft, name)
    ways = [(row["time"], row["status"], row["event"])]
    if name == "dss":
        ways.append(("os_time", "cause_of_death", "died of disease"))
    for time, status, event in ways:
        if draft.holdings.sites_with(time) & draft.holdings.sites_with(status):
            return Outcome(row["label"], time, Comparison(field=status, op="eq", value=event))
    return None


def outcome(draft: Draft, names: tuple[str, ...]) -> Outcome | None:
    """The endpoint, or the first of several. One that is not recorded is listed as unavailable."""
    found = {name: recorded(draft, name) for name in names}
    for name in (name for name, part in found.items() if part is None):
        row = _described(draft, name)
        parts_lacking = {"its time": row["time"], "whether it happened": row["status"]}
        lacking = [words for words, part in parts_lacking.items() if not draft.holdings.sites_with(part)]
        others = [other.name.lower() for key in ENDPOINTS if (other := recorded(draft, key))]
        reason = f"No site records {listed(lacking, 'or') or 'both its time and its event'}."
        instead = f" The sites have {listed(others)}, which cannot stand in for it." if others else ""
        draft.findings.unavailable[row["label"]] = reason + instead
    parts = [part for part in found.values() if part]
    if len(parts) < len(found):
        return None
    if len(parts) == 1:
        return parts[0]
    label = listed(
        [draft.label(fields_of(part.event)[0]).lower().replace("vital status", "death") for part in parts], "or"
    )
    first = FirstEvent(of=[Endpoint(time=part.time, event=part.event) for part in parts])
    time = draft.derived(
        "time_to_first_event", Field(type="number", label=f"Time to {label}", unit="month", derive=first)
    )
    return Outcome(label, time, AnyOf(any=[part.event for part in parts]))
