"""Calls that describe: counts, shares, tables, means, quantiles and correlations."""

from biobank_agent.study.language.nodes import Node, call, constant
from biobank_agent.study.planning.english.clauses import Role
from biobank_agent.study.planning.english.design import Calls, Design, summed
from biobank_agent.study.planning.english.outcomes import Outcome
from biobank_agent.study.planning.english.sentence import Span

_MOST_IN_A_TABLE, _MOST_LEVELS_IN_A_TABLE = 12, 7
_COUNTS = ("cohort_sizes", "prevalence", "share")


def count(design: Design) -> Calls:
    design.use(*_COUNTS, "categorical_contingency")
    return design.grouped("count", call("count"))


def missingness(design: Design) -> Calls:
    design.use(*_COUNTS)
    nodes = [part.entry.node for part in design.clause.playing(Role.OUTCOME)]
    return design.grouped("missing", call("missingness", summed(nodes or _every_variable(design))))


def table_one(outcomes: list[Outcome], design: Design) -> Calls:
    design.use(*_COUNTS, "numeric_sufficient_statistics", "categorical_contingency")
    nodes = [design.term(outcome.span) for outcome in outcomes]
    return design.grouped("table_one", call("table1", summed(nodes or _every_variable(design))))


def _every_variable(design: Design) -> list[Node]:
    left_out = {*(part.entry for part in design.clause.parts), *design.lexicon.clocks}
    entries = [it for it in design.lexicon.entries if it.columns and it not in left_out and not it.dead]
    entries = [it for it in entries if len(it.levels) != 1 and len(it.levels) <= _MOST_LEVELS_IN_A_TABLE]
    entries.sort(key=lambda entry: -len(entry.columns))
    design.findings.assume("No variables were named, so those that most sites record were taken.")
    return [entry.node for entry in entries[:_MOST_IN_A_TABLE]]


def correlation(numbers: list[Span], design: Design) -> Calls:
    design.use("correlation", "associated_with", "depends", "versus")
    nodes = [design.term(span) for span in sorted(numbers, key=lambda span: span.start)]
    arguments = nodes if len(nodes) == 2 else [summed(nodes)]
    return design.grouped("correlation", call("cor.test", *arguments))


def summary(outcome: Outcome, design: Design) -> Calls:
    if outcome.event or outcome.entry.levels:
        return _of_a_category(outcome, design)
    return _of_a_number(outcome, design)


def _of_a_category(outcome: Outcome, design: Design) -> Calls:
    design.use(*_COUNTS, "categorical_contingency", "federated_histogram", "incidence")
    clause = design.clause
    wants_table = clause.has("categorical_contingency", "federated_histogram")
    if outcome.event and not (wants_table and design.is_compared):
        yield from design.grouped(f"{outcome.name}_prevalence", call("prevalence", outcome.event), in_formula=True)
    if not outcome.event or wants_table or (design.is_compared and not clause.has("prevalence", "share")):
        yield from design.grouped(outcome.name, call("table", design.term(outcome.span)))


def _of_a_number(outcome: Outcome, design: Design) -> Calls:
    design.use("cohort_sizes")
    name, node = outcome.name, design.term(outcome.span)
    wants_quantiles, wants_mean = design.asks("quantiles", "quarters"), design.asks("numeric_sufficient_statistics")
    wants_shape = design.asks("federated_histogram", "categorical_contingency")
    if wants_shape and outcome.entry.values:
        design.use(*_COUNTS)
        yield from design.grouped(f"{name}_table", call("table", call("factor", node)))
    if wants_shape or not (wants_quantiles or wants_mean):
        yield from design.grouped(name, call("hist", node))
    if wants_quantiles:
        yield from design.grouped(f"{name}_quantiles", call("quantile", node, probs=_probabilities(design)))
    if wants_mean or not (wants_quantiles or (wants_shape and not design.clause.is_of_kind("relation"))):
        yield from design.grouped(f"{name}_mean", call("mean", node))


def _probabilities(design: Design) -> Node:
    wanted = set()
    for span in design.clause.spans if design.clause.has("ordinal") else ():
        if span.cue == "amount" and span.limit and not span.limit.unit and 0 < span.limit.value < 100:
            design.use(span)
            wanted.add(span.limit.value / 100)
    if wanted and "median" in design.mentions.sentence.words:
        wanted.add(0.5)
    return constant(sorted(wanted or {0.25, 0.5, 0.75}))
