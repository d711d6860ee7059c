"""Calls that fit: regressions, Cox models, propensity weighting, and scans of a panel."""

from itertools import pairwise

from biobank_agent.cohorts.units import conversion
from biobank_agent.study.language.formulas import Term, as_term, right_side
from biobank_agent.study.language.nodes import (
    SITE,
    Binary,
    Call,
    Name,
    Node,
    Number,
    Text,
    Unary,
    call,
    constant,
    joined,
)
from biobank_agent.study.language.printing import printed
from biobank_agent.study.planning.english.clauses import Role
from biobank_agent.study.planning.english.design import Calls, Design
from biobank_agent.study.planning.english.lexicon import Entry
from biobank_agent.study.planning.english.outcomes import Outcome, outcomes_of, times_in
from biobank_agent.study.planning.english.sentence import Span
from biobank_agent.study.planning.english.survival import survival
from biobank_agent.study.planning.english.wording import word_list
from biobank_agent.study.planning.findings import Lacking


def model(outcome: Outcome, design: Design) -> Calls:
    if not (design.is_compared or design.covariates or design.modifiers):
        _take_usual_predictors(outcome, design)
    design.use("glm", "numeric_sufficient_statistics", "prevalence", "share", "correlation", "incidence")
    exposures, terms = _terms(design)
    event = outcome.event or _cases(outcome.entry, design)
    response = outcome.follow_up or event or design.term(outcome.span)
    horizon = next(map(constant, times_in(design, outcome.time)), None)
    formula = Binary("~", response, right_side(terms))
    if exposures and terms[1:] and design.asks("propensity_weighting"):
        yield f"{outcome.name}_weighted", _weighted(response, terms, design).with_argument("horizon", horizon)
    elif outcome.follow_up:
        yield from _cox(outcome, terms, horizon, design)
    elif event:
        design.use("logistic")
        yield f"{outcome.name}_logistic", call("glm", formula, family=Name("binomial"))
    elif design.asks("poisson"):
        yield f"{outcome.name}_poisson", call("glm", formula, family=Name("poisson"))
    else:
        design.use("linear")
        yield f"{outcome.name}_linear", call("lm", formula)


def scan(panel: Entry, design: Design) -> Calls:
    outcomes = [outcome for outcome in outcomes_of(design) if outcome.entry is not panel]
    design.variables = [span for span in design.variables if span.entry is not panel]
    design.use("association_scan", "panel_scan")
    if outcomes:
        design.use("glm", "affects", "associated_with")
        outcome, (_, terms) = outcomes[0], _terms(design)
        if outcome.span.is_timed:
            raise Lacking(f"A scan of {outcome.name}", "A scan takes a number, or a yes or no.")
        formula = Binary("~", outcome.event or outcome.entry.node, right_side(terms))
        family = Name("binomial") if outcome.event else None
        yield f"{outcome.name}_scan", call("association_scan", formula, panel=panel.node, family=family)
    elif design.is_compared:
        yield from design.grouped("genes", call("panel_scan", panel.node))


def _take_usual_predictors(outcome: Outcome, design: Design) -> None:
    usual = (design.lexicon.named.get(name) for name in word_list("usual_predictors"))
    design.variables = [Span(0, 0, entry=entry) for entry in usual if entry and entry is not outcome.entry]
    if not design.variables or not design.clause.has("predictors_of"):
        raise Lacking(f"A model of {outcome.entry.label}", "Name its predictors.")
    design.findings.assume("No predictors were named, so the usual ones that the sites record were taken.")


def _cases(entry: Entry, design: Design) -> Node | None:
    """Of an outcome with several levels."""
    if not entry.levels:
        return None
    options: dict[str, tuple[str, ...]] = {level: (level,) for level in reversed(entry.levels)}
    if entry.present:
        options = {"any": entry.present} | options
    labels = {id: " or ".join(levels) for id, levels in options.items()}
    return entry.having(
        options[design.mentions.choose(f"cases.{entry.name}", f"Which {entry.label} is a case?", labels)]
    )


def _terms(design: Design) -> tuple[list[Node], list[Term]]:
    """The exposures, and all of a model's terms."""
    exposures = [as_term(_per_step(span, design)) for span in design.variables]
    if design.groups:
        exposures.insert(0, as_term(_groups_as_a_variable(design)))
    modifiers = list(dict.fromkeys(as_term(_modifier(span, design)) for span in design.modifiers))
    covariates = [as_term(_with_reference(span, design)) for span in design.covariates]
    terms: list[Term] = [(node,) for node in (*exposures, *modifiers, *covariates)]
    if products := _products(exposures, modifiers, design):
        design.use("interaction", "modified_by", "modifies")
    if covariates:
        design.use("adjusted", "adjusted_for_these")
    return exposures, list(dict.fromkeys([*terms, *products, *_squares(terms, design)]))


def _products(exposures: list[Node], modifiers: list[Node], design: Design) -> list[Term]:
    is_named = design.clause.has("interaction")
    if modifiers[1:] and (is_named or not exposures):
        return [tuple(modifiers)]
    if is_named and not modifiers and len(exposures) == 2:
        return [tuple(exposures)]
    return [(exposures[0], modifier) for modifier in modifiers if exposures and modifier != exposures[0]]


def _squares(terms: list[Term], design: Design) -> list[Term]:
    found: list[Term] = []
    spans = design.clause.spans
    for at, cue in enumerate(spans):
        if cue.cue not in ("square", "squared"):
            continue
        nearest_first = [*(spans[at:] if cue.cue == "square" else ()), *reversed(spans[:at])]
        number = next((it for it in nearest_first if it.is_number and (it.variable.node,) in terms), None)
        if number:
            design.use(cue)
            found.append((as_term(Binary("^", number.variable.node, Number(2))),))
    return found


def _with_reference(span: Span, design: Design) -> Node:
    for part in design.clause.playing(Role.REFERENCE):
        if part.entry is span.entry and len(part.span.levels) == 1:
            design.use("reference")
            return call("relevel", part.entry.node, ref=Text(part.span.levels[0]))
    return design.term(span)


def _per_step(span: Span, design: Design) -> Node:
    """As in "per 10 years of age"."""
    node = _with_reference(span, design)
    spans = [it for it in design.clause.spans if it.cue not in ("filler", "of", "for", "in", "more", "differs")]
    for at, (per, amount) in enumerate(pairwise(spans)):
        if not (span.is_number and per.cue == "per" and amount.cue == "amount" and amount.limit):
            continue
        is_beside_it = span in spans[max(0, at - 1) : at + 3] or not design.variables[1:]
        change = conversion(amount.limit.unit or "", span.variable.unit or "")
        if is_beside_it and amount.limit.value > 0 and (change or not amount.limit.unit):
            design.use(amount)
            step = change.apply(amount.limit.value) if change else amount.limit.value
            return node if step == 1 else Binary("/", node, constant(step))
    return node


def _modifier(span: Span, design: Design) -> Node:
    """In "differ between the over- and under-60s", both sides are one variable."""
    same = [it for it in design.modifiers if it.entry is span.entry]
    return span.variable.node if same[0].levels and same[1:] else design.term(same[0])


def _groups_as_a_variable(design: Design) -> Node:
    """Its reference is the last group."""
    conditions = design.group_conditions()
    spans = [part.span for group in design.groups for part in group]
    entry = spans[0].variable
    is_by_level = len(spans) == len(design.groups) and all(it.entry is entry and len(it.levels) == 1 for it in spans)
    if is_by_level and len(entry.levels) == 2:
        (reference,) = entry.other_levels(spans[0].levels)
        return entry.node if reference == entry.levels[0] else call("relevel", entry.node, ref=Text(reference))
    if is_by_level and len(spans) == len(conditions):
        return call("factor", entry.node, levels=constant([span.levels[0] for span in reversed(spans)]))
    if len(design.groups) == 1 and not design.clause.has("neither"):
        return conditions[0]
    cases = (Binary("~", it, Text(printed(it).replace('"', "")[:80])) for it in reversed(conditions))
    return call("case_when", *cases)


def _weighted(response: Node, terms: list[Term], design: Design) -> Call:
    design.use("cox", "logistic", "linear")
    treatment = as_term(design.group_conditions()[0]) if design.groups else terms[0][0]
    if design.groups[1:]:
        design.people.append(joined("|", design.group_conditions()))
    estimand = Text("att") if design.asks("effect_on_treated") else None
    balanced = Unary("~", right_side(terms[1:]))
    return call("ipw", Binary("~", response, treatment), covariates=balanced, estimand=estimand)


def _cox(outcome: Outcome, terms: list[Term], horizon: Node | None, design: Design) -> Calls:
    assert outcome.follow_up
    design.use("cox", "strata")
    clause, id = design.clause, f"{outcome.name}_cox"
    strata = [call("strata", design.factor(part.span)) for part in clause.playing(Role.STRATUM)]
    terms = [term for term in terms if term != (SITE,)]  # Every Cox model is stratified by site.
    formula = Binary("~", outcome.follow_up, joined("+", [right_side(terms), *strata]))
    if design.asks("model_validation"):
        tested = joined("&", design.people) if design.people else None
        design.people = [Unary("!", it) if _is_a_site(it) else it for it in design.people]
        yield id, call("coxph", formula, horizon=horizon)
        yield f"{id}_validation", call("validate", outcome.follow_up, model=Name(id), subset=tested)
        return
    yield id, call("coxph", formula, horizon=horizon)
    is_one_factor = len(design.variables) + bool(design.groups) == 1 and not any(
        it.is_number for it in design.variables
    )
    wants_curves = clause.has("federated_kaplan_meier", "log_rank") or not clause.has("cox")
    if is_one_factor and wants_curves and not (horizon or design.modifiers):
        yield from survival(outcome, design)


def _is_a_site(condition: Node) -> bool:
    return isinstance(condition, Binary) and condition.left == SITE
