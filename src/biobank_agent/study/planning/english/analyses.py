"""From a clause whose mentions have their roles to the calls that answer it."""

from dataclasses import replace
from itertools import pairwise

from biobank_agent.study.language.nodes import Call, call, joined, walk
from biobank_agent.study.methods.registry import METHODS
from biobank_agent.study.planning.english import models, summaries
from biobank_agent.study.planning.english.clauses import Clause, Role
from biobank_agent.study.planning.english.design import Calls, Design
from biobank_agent.study.planning.english.outcomes import Outcome, is_asked_over_time, outcomes_of
from biobank_agent.study.planning.english.sentence import Span
from biobank_agent.study.planning.english.survival import apply_landmark, survival
from biobank_agent.study.planning.english.wording import word_list
from biobank_agent.study.planning.findings import Lacking


def calls_for(design: Design) -> list[tuple[str, Call]]:
    """Whatever the clause asks for and they do not give is flagged, or listed as unavailable."""
    mentions, spans = design.mentions, design.clause.spans
    try:
        found = list(_calls(design))
    except Lacking as lacking:
        design.findings.unavailable[lacking.concept] = lacking.reason
        found = []
    _report_absent(design, has_calls=bool(found))
    if found:
        _flag_unanswered(design)
        _flag_timing(found, design)
    elif not (mentions.unread or design.findings.unavailable):
        mentions.flag(Span(min(span.start for span in spans), max(span.end for span in spans)))
    people = joined("&", dict.fromkeys(design.people)) if design.people else None
    return [(id, node if node.function == "validate" else node.with_argument("subset", people)) for id, node in found]


def _calls(design: Design) -> Calls:
    entries = [part.entry for part in design.clause.parts]
    if design.asks("allele_frequencies"):
        for entry in entries:
            if isinstance(entry.node, Call) and entry.node.function in ("copies", "variants"):
                variants = replace(entry.node, function="variants")
                design.variables = [span for span in design.variables if span.entry is not entry]
                yield from design.grouped("allele_frequencies", call("allele_frequencies", variants))
    elif panel := next((entry for entry in entries if entry.is_panel), None):
        yield from models.scan(panel, design)
    elif design.asks("missingness_summary"):
        yield from summaries.missingness(design)
    else:
        outcomes = outcomes_of(design)
        apply_landmark(outcomes, design)
        yield from _of_outcomes(outcomes, design)


def _of_outcomes(outcomes: list[Outcome], design: Design) -> Calls:
    clause = design.clause
    untimed = [outcome for outcome in outcomes if not outcome.follow_up]
    numbers = [outcome.span for outcome in outcomes if outcome.is_number]
    slopes = [span for span in design.variables if span.is_number]
    if design.asks("table_one") or _is_a_table_one(outcomes, design):
        yield from summaries.table_one(untimed, design)
        outcomes = [outcome for outcome in outcomes if outcome.follow_up]
    elif not outcomes and not design.lacks_outcome and clause.has("cohort_sizes", "describe", "share"):
        yield from summaries.count(design)
    elif clause.is_symmetric and numbers and len(numbers + slopes) > 1 and not _has_a_direction(design):
        design.variables = [span for span in design.variables if span not in slopes]
        yield from summaries.correlation(numbers + slopes, design)
        outcomes = [outcome for outcome in outcomes if not outcome.is_number]
    elif clause.has("categorical_contingency") and len(untimed) == 2 and not design.is_compared:
        design.variables = [outcomes.pop().span]  # As in "cross-tabulate A and B".
    for outcome in outcomes:
        yield from _of_one(outcome, design)


def _is_a_table_one(outcomes: list[Outcome], design: Design) -> bool:
    """Several variables, with no summary named."""
    clause = design.clause
    summaries = set(word_list("summary_cues")) - {"categorical_contingency"}
    if len(outcomes) < 3 or clause.has(*summaries) or clause.is_a_model or design.lacks_outcome:
        return False
    is_mixed = len({it.entry.is_number for it in outcomes}) > 1
    return not any(it.follow_up for it in outcomes) and (is_mixed or (design.is_compared and not clause.is_symmetric))


def _has_a_direction(design: Design) -> bool:
    """As "rise with age" has, where "correlated with age" has none."""
    return design.clause.has("depends", "per") and not design.clause.has("correlation")


def _of_one(outcome: Outcome, design: Design) -> Calls:
    clause = design.clause
    if _needs_a_model(outcome, design):
        yield from models.model(outcome, design)
    elif outcome.follow_up:
        yield from survival(outcome, design)
    else:
        yield from summaries.summary(outcome, design)
    if outcome.follow_up and _may_mean_how_many(outcome, design):
        yield from summaries.summary(replace(outcome, follow_up=None), design)
    elif clause.is_symmetric and not outcome.follow_up:
        yield from _the_other_way_round(outcome, design)


def _may_mean_how_many(outcome: Outcome, design: Design) -> bool:
    """As "deaths by sex" may, as well as when."""
    clause = design.clause
    if clause.is_a_model or is_asked_over_time(clause.playing(Role.OUTCOME), clause):
        return False
    return bool(outcome.entry.levels) and not any(span.is_number for span in design.variables)


def _needs_a_model(outcome: Outcome, design: Design) -> bool:
    clause = design.clause
    if clause.is_a_model:
        return True
    if clause.is_of_kind("cause") and (design.variables[1:] or outcome.follow_up):
        return True
    if outcome.entry.levels and not outcome.event:
        return False
    is_cut = clause.has("quarters", "halves", "federated_kaplan_meier") or (clause.has("by") and clause.has("compare"))
    has_a_slope = any(span.is_number and not _is_a_grade(span, clause) for span in design.variables)
    return has_a_slope and clause.is_of_kind("relation") and not is_cut


def _is_a_grade(span: Span, clause: Clause) -> bool:
    """A number of a few values, between which something is said to differ."""
    return 0 < len(span.variable.values) <= 6 and not (clause.is_of_kind("cause") or clause.has("per", "more"))


def _the_other_way_round(outcome: Outcome, design: Design) -> Calls:
    """Whether an event goes with a number is also told by the number's mean in those with and without it."""
    if not (outcome.event and len(design.variables) == 1 and design.variables[0].is_number and not design.groups):
        return
    number = design.variables[0]
    yield f"{number.variable.name}_mean", call("mean", design.term(number), by=design.term(outcome.span))


def _report_absent(design: Design, has_calls: bool) -> None:
    """An outcome that no site records is listed as unavailable. Anything else is left out only by choice."""
    for part in design.absent:
        label = part.entry.label
        if part.span.is_timed:
            design.findings.unavailable[label] = "No site records its time or whether it happened."
        elif part.role == Role.OUTCOME:
            design.findings.unavailable[label] = "No site records it."
            if not has_calls:
                design.mentions.ask_what_is_meant(part.span)
        else:
            design.findings.assume(f"No site records {label}.")
            design.mentions.ask_what_is_meant(part.span)


def _flag_timing(found: list[tuple[str, Call]], design: Design) -> None:
    """Whether something happens does not say whether it happens sooner."""
    is_timed = any(isinstance(it, Call) and it.function == "Surv" for _, node in found for it in walk(node))
    if not is_timed and not any(part.span.is_number for part in design.clause.parts):
        for span in design.clause.spans:
            if span.cue and design.mentions.sentence.word(span.start) in word_list("timing"):
                design.mentions.flag(span)


def _flag_unanswered(design: Design) -> None:
    clause = design.clause
    if design.is_compared or design.modifiers or clause.playing(Role.OUTCOME)[1:] or design.absent:
        design.use(*word_list("comparing_cues"))
    for extent, span in pairwise(clause.spans):
        # "High BMI" as an exposure is BMI itself, and in "high BMI (over 30)" the limit says how high.
        is_a_slope = span.is_number and span in design.variables and clause.is_of_kind("relation")
        if extent.cue == "extent" and (is_a_slope or span.test):
            design.use(extent)
    for span in clause.spans:
        is_a_request = span.cue in METHODS or span.cue in word_list("binding_cues")
        if is_a_request and not {span, span.cue} & design.used:
            design.mentions.flag(span)
