"""What a clause asks about. An *outcome* is a variable, an event, or the time until an event."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from biobank_agent.cohorts.units import conversion, is_duration
from biobank_agent.study.language.nodes import Call, Node, call, joined
from biobank_agent.study.planning.columns.naming import slug
from biobank_agent.study.planning.columns.site_sources import ENDPOINTS
from biobank_agent.study.planning.english.clauses import Clause, Part, Role
from biobank_agent.study.planning.english.conditions import as_condition
from biobank_agent.study.planning.english.design import Design
from biobank_agent.study.planning.english.lexicon import Entry
from biobank_agent.study.planning.english.people import condition_of
from biobank_agent.study.planning.english.sentence import Span
from biobank_agent.study.planning.english.wording import listed_stems
from biobank_agent.study.planning.findings import Lacking

_MOST_OFFERED = 16


@dataclass
class Outcome:
    name: str
    span: Span
    event: Node | None = None
    follow_up: Call | None = None
    time: Entry | None = None

    @property
    def entry(self) -> Entry:
        return self.span.variable

    @property
    def is_number(self) -> bool:
        return self.span.is_number and not (self.event or self.follow_up)


class Duration(NamedTuple):
    cue: str
    """The one that it follows."""
    span: Span
    value: float
    unit: str


def outcomes_of(design: Design) -> list[Outcome]:
    clause = design.clause
    parts = clause.playing(Role.OUTCOME) or _asked_for(design)
    outcomes = [_outcome(run, design) for run in _runs(parts, clause)]
    if clause.is_of_kind("survival") and not design.lacks_outcome and not any(it.follow_up for it in outcomes):
        raise Lacking("Survival", "The question names no event that has a time of follow-up.")
    return outcomes


def _asked_for(design: Design) -> list[Part]:
    clause, lexicon = design.clause, design.lexicon
    if design.lacks_outcome or clause.has("cohort_sizes", "table_one") or not clause.parts:
        return []
    mentioned = {part.entry for part in clause.parts}
    entries = [it for it in lexicon.entries if it.columns and it not in mentioned and len(it.levels) != 1]
    entries = [it for it in entries if it not in lexicon.endpoints.values()]
    entries.sort(key=lambda it: (not (it.dead or it in lexicon.endpoints or it.is_one_of("result")), it.is_given))
    labels = {it.name: it.label for it in entries[:_MOST_OFFERED]}
    if len(labels) < 2:
        return []
    name = design.mentions.choose(f"outcome.{clause.spans[0].start}", "Which is the outcome?", labels)
    return [Part(Span(0, 0, entry=lexicon.named[name]), [])]


def _runs(parts: list[Part], clause: Clause) -> list[list[Part]]:
    """Each run is one outcome: "relapse or death" is, and "relapse and death" are two."""
    runs: list[list[Part]] = []
    is_one_share = clause.has("share") and any("have" in part.cues for part in parts)
    for part in parts:
        said = [it.span for run in runs for it in run if it.entry is part.entry]
        if said and (not part.span.condition or any(it.condition == part.span.condition for it in said)):
            continue
        are_events = runs and all(as_condition(it.span) or it.span.is_timed for it in (part, runs[-1][-1]))
        is_joined = part.joint & {"or", "also"} or not part.is_listed or is_one_share
        if are_events and is_joined and not clause.has("table_one", "categorical_contingency"):
            runs[-1].append(part)
        else:
            runs.append([part])
    return runs


def _outcome(run: list[Part], design: Design) -> Outcome:
    span, entry, clause, lexicon = run[0].span, run[0].entry, design.clause, design.lexicon
    is_censored = entry.is_censored and entry not in lexicon.endpoints.values()
    if entry in lexicon.clocks and not span.test and (clause.is_of_kind("survival") or is_censored):
        return _with_its_event(span, design)
    outcome = Outcome(slug(entry.name), span)
    is_counted = clause.has("share", "prevalence", "logistic", "incidence_rate", "incidence") or len(run) > 1
    is_counted = is_counted and not clause.has("poisson")
    is_yes_or_no = len(entry.levels) == 2 or entry.dead
    if span.condition or (as_condition(span) and (is_counted or is_yes_or_no)):
        events = [replace(part, span=replace(part.span, is_timed=False)) for part in run]
        outcome.event = condition_of(events, design.mentions)
    elif len(entry.levels) == 2 and clause.is_a_model:
        outcome.event = entry.having(entry.levels[1:])
    if outcome.event and lexicon.times_of(entry) and (is_asked_over_time(run, clause) or _is_implied(run, design)):
        _follow(outcome, run, design)
    return outcome


def is_asked_over_time(parts: list[Part], clause: Clause) -> bool:
    return any(part.span.is_timed for part in parts) or clause.is_of_kind("survival") or bool(durations(clause))


def _is_implied(run: list[Part], design: Design) -> bool:
    """An event that has its own time is compared over time, unless the question asks for a share."""
    is_alone = len(design.clause.playing(Role.OUTCOME)) <= len(run)
    is_an_endpoint = run[0].entry in design.lexicon.endpoints
    return is_an_endpoint and is_alone and design.is_compared and not design.clause.is_of_kind("untimed")


def _follow(outcome: Outcome, run: list[Part], design: Design) -> None:
    endpoints = []
    for part in run:
        entry = part.entry
        levels = part.span.levels if set(part.span.levels) <= {*entry.dead, *entry.present} else ()
        endpoints.append((_time_until(entry, design), entry.having(levels or entry.dead or entry.present)))
    outcome.time, outcome.event = endpoints[0][0], joined("|", dict.fromkeys(event for _, event in endpoints))
    until = outcome.time.node
    if len({time for time, _ in endpoints}) > 1:
        until = call("first_event", *(call("Surv", time.node, event) for time, event in endpoints))
    outcome.follow_up = call("Surv", until, outcome.event)
    labels = {row["status"]: row["label"] for row in ENDPOINTS.values()}
    outcome.name = slug(labels.get(outcome.entry.name, outcome.name))


def _time_until(event: Entry, design: Design) -> Entry:
    times = {time.name: time for time in design.lexicon.times_of(event)}
    if not times:
        raise Lacking(event.label, "No site records the time until it.")
    if design.lexicon.has_an_index and event not in design.lexicon.indexed_times:
        raise Lacking(event.label, "No site records the time until it from the index date.")
    labels = {name: time.label for name, time in times.items()}
    time = times[design.mentions.choose(f"time.{event.name}", f"Which is the time to {event.label}?", labels)]
    if event not in design.lexicon.endpoints:
        design.findings.assume(f"{time.label} is taken as the time until {event.label}, or else of censoring.")
    return time


def _with_its_event(span: Span, design: Design) -> Outcome:
    """For a time that is named without its event."""
    time = span.variable
    if design.lexicon.has_an_index:
        raise Lacking(time.label, "It is not counted from the index date.")
    events = [it for it in design.lexicon.entries if it.columns and 1 < len(it.levels) < 5]
    events.sort(key=lambda it: -len(it.stems & (time.stems | listed_stems("censored") | listed_stems("status"))))
    options = {f"{it.name}:{level}": (it, level) for it in events[:4] for level in reversed(it.levels)}
    if not options:
        raise Lacking(time.label, "No site records whether it ended in an event.")
    labels = {id: f"{it.label}: {level}" for id, (it, level) in options.items()}
    entry, level = options[design.mentions.choose(f"event_of.{time.name}", f"What ends {time.label}?", labels)]
    event = entry.having([level])
    return Outcome(slug(time.name), span, event, call("Surv", time.node, event), time)


def durations(clause: Clause) -> list[Duration]:
    """In "3- and 5-year", both are years."""
    found, unit = [], None
    spans = [span for span in clause.spans if span.cue not in ("filler", "in", "after", "for", "to", "of")]
    for at, span in reversed(list(enumerate(spans))):
        cue = spans[at - 1].cue if at else ""
        if span.cue == "amount" and span.limit:
            unit = span.limit.unit or unit
            if unit and is_duration(unit) and cue != "per":
                found.append(Duration(cue, span, span.limit.value, unit))
        elif span.cue not in ("and", "comma"):
            unit = None
    return found[::-1]


def times_in(design: Design, clock: Entry | None, after: str | None = None) -> list[float]:
    """The durations after that cue, or else all that are left, in the unit of the clock."""
    times = []
    for duration in durations(design.clause):
        change = conversion(duration.unit, clock.unit) if clock and clock.unit else None
        if change and duration.span not in design.used and after in (None, duration.cue):
            design.use(duration.span, duration.cue)
            times.append(float(f"{change.apply(duration.value):.6g}"))
    return times
