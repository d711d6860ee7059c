"""Calls that describe the time until an event: curves, survival at given times, rates and competing risks."""

from biobank_agent.cohorts.units import conversion, unit_named
from biobank_agent.study.language.nodes import Binary, Node, call, constant
from biobank_agent.study.planning.english.design import Calls, Design
from biobank_agent.study.planning.english.outcomes import Outcome, times_in
from biobank_agent.study.planning.findings import Lacking

_PERSON_YEARS = (100, 1000, 10_000, 100_000)


def apply_landmark(outcomes: list[Outcome], design: Design) -> None:
    clocks = [time for event, time in design.lexicon.endpoints.items() if event.dead]
    clocks += [outcome.time for outcome in outcomes if outcome.time]
    if design.lexicon.has_an_index:
        clocks = [clock for clock in clocks if clock in design.lexicon.indexed_times.values()]
    for clock in clocks[:1]:
        for landmark in times_in(design, clock, after="landmark"):
            design.people.append(Binary(">", clock.node, constant(landmark)))
            design.findings.assume(
                f"A landmark analysis: only those still followed after {landmark:g} {clock.unit}s are included. "
                "Time is still counted from the start of follow-up."
            )


def survival(outcome: Outcome, design: Design) -> Calls:
    follow_up = outcome.follow_up
    assert follow_up
    design.use("quantiles", "numeric_sufficient_statistics", "prevalence", "share", "federated_histogram")
    horizon = next(map(constant, times_in(design, outcome.time, after="horizon")), None)
    times = sorted(times_in(design, outcome.time))
    until = horizon or (constant(times[-1]) if times else None)

    def curves(ending: str, function: str, **options: Node | None) -> Calls:
        return design.grouped(outcome.name + ending, call(function, follow_up, **options), in_formula=True)

    wants_curves = design.asks("federated_kaplan_meier")
    competing = _competing(outcome, design) if design.asks("cumulative_incidence") else None
    if design.asks("restricted_mean_survival"):
        if not until:
            raise Lacking("Restricted mean survival", "Say up to when, as in: at 5 years.")
        yield from curves("_restricted_mean", "survfit", rmean=until)
    elif competing:
        yield from curves("_incidence", "cumulative_incidence", competing=competing, horizon=until)
    elif design.asks("incidence_rate") or (design.asks("incidence") and not times):
        design.use("incidence", "cohort_sizes")
        yield from curves("_rate", "incidence_rate", per=_person_time(outcome, design), horizon=until)
    elif times:
        design.use("cohort_sizes")
        yield from curves("_at", "survfit", times=constant(times))
    else:
        wants_curves = True
    if wants_curves:
        yield from curves("", "survfit", horizon=horizon)
    if design.is_compared and design.asks("log_rank"):
        yield from curves("_log_rank", "survdiff", horizon=horizon)


def _person_time(outcome: Outcome, design: Design) -> Node | None:
    """In the unit of follow-up."""
    words = design.mentions.sentence.words
    said = (unit_named(words[span.end - 1]) for span in design.clause.spans if span.cue == "incidence_rate")
    unit = next(filter(None, said), "year")
    change = conversion(unit, outcome.time.unit) if outcome.time and outcome.time.unit else None
    for span in design.clause.spans:
        if change and span.cue == "amount" and span.limit and span.limit.value in _PERSON_YEARS:
            design.use(span)
            return constant(change.apply(span.limit.value))
    return None


def _competing(outcome: Outcome, design: Design) -> Node | None:
    """Any other end that the event's variable records, or else death."""
    entry, levels = outcome.entry, outcome.span.levels or outcome.entry.present
    if others := [level for level in entry.present or entry.dead if level not in levels]:
        return entry.having(others)
    death = next((it for it in design.lexicon.endpoints if it.dead and it is not entry), None)
    if death and not entry.dead:
        design.findings.assume(f"Death without {entry.label} is the competing event.")
        return death.having(death.dead)
    return None
