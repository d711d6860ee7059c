"""The formulas that several methods take in a script: follow-up, groups and a model's terms."""

from collections.abc import Sequence
from typing import Any

from biobank_agent.study.language import binding
from biobank_agent.study.language.formulas import Term, as_term, right_side, terms_of
from biobank_agent.study.language.nodes import SITE as SITE_NODE
from biobank_agent.study.language.nodes import Binary, Call, Node, Number, ScriptError, call, constant, joined
from biobank_agent.study.language.signatures import (
    GROUPS,
    Argument,
    Parameters,
    Scope,
    Writer,
    formula_sides,
    plain_terms,
)
from biobank_agent.study.methods.shared.formula import (
    SITE,
    Covariate,
    Interaction,
    Main,
    Spline,
    Transformed,
    terms_in,
)

WITHIN_SITES = call("strata", SITE_NODE)


def read_follow_up(node: Node, scope: Scope, takes_entry: bool = False) -> Parameters:
    """Surv(time, event), or Surv(entry, time, event)."""
    if not (isinstance(node, Call) and node.function == "Surv"):
        raise ScriptError("follow-up is expected here, as in Surv(time, event).", node)
    given = binding.bind(node, ["time", "time2", "event"], required=1)
    times = [given[name] for name in ("time", "time2", "event") if name in given]
    if len(times) == 1:
        raise ScriptError('Surv() needs the event too, as in Surv(time, status == "dead").', node)
    *entry, time, event = times
    if entry and not takes_entry:
        raise ScriptError("only coxph() takes a time of entry.", entry[0])
    follow_up = {"time": scope.field(time, "number"), "event": scope.event(event)}
    return follow_up | {"entry": scope.field(entry[0], "number")} if entry else follow_up


def written_follow_up(analysis: Any, writer: Writer) -> Node:
    times = filter(None, [getattr(analysis, "entry", None), analysis.time])
    return call("Surv", *map(writer.field, times), writer.condition(analysis.event))


def read_arms(variables: Sequence[Node], scope: Scope) -> Parameters:
    """One variable divides each cohort. Several are crossed into cohorts, so that one test covers them all."""
    if len(variables) == 1:
        return {"by": scope.field(variables[0], "category")}
    return {GROUPS: joined("+", variables)} if variables else {}


def written_arms(analysis: Any, writer: Writer) -> list[Node]:
    if analysis.by:
        return [as_term(writer.field(analysis.by))]
    groups = writer.groups(least=2)
    return [] if groups is None else [groups]


class FollowUpByArm(Argument):
    """Surv(time, event) ~ group"""

    def __init__(self, within_sites: bool = False) -> None:
        self.within_sites = within_sites

    def read(self, node: Node, scope: Scope, earlier: Parameters) -> Parameters:
        response, right = formula_sides(node, "Surv(time, event) ~ group, or Surv(time, event) ~ 1")
        variables = [term for term in plain_terms(right) if not (self.within_sites and term == WITHIN_SITES)]
        return read_follow_up(response, scope) | read_arms(variables, scope)

    def write(self, analysis: Any, writer: Writer) -> Node:
        terms = written_arms(analysis, writer)
        if self.within_sites:
            terms.append(WITHIN_SITES)
        return Binary("~", written_follow_up(analysis, writer), joined("+", terms or [Number(1)]))


def specials(right: Node, function: str) -> tuple[list[Node], list[Term]]:
    """The arguments of strata() or offset() in a formula, and its other terms."""
    inside: list[Node] = []
    others = []
    for term in terms_of(right):
        found = [part for part in term if isinstance(part, Call) and part.function == function]
        if not found:
            others.append(term)
        elif len(term) > 1 or found[0].named:
            raise ScriptError(f"{function}() must be a term of its own, with only variables in it.", found[0])
        else:
            inside += found[0].positional
    return inside, others


def read_covariates(terms: Sequence[Term], scope: Scope) -> list[Covariate]:
    mains = [_main(term[0], scope) for term in terms if len(term) == 1]
    covariates: list[Covariate] = list(mains)
    for term in (term for term in terms if len(term) > 1):
        parts = [_main(part, scope) for part in term]
        if len(parts) > 4:
            raise ScriptError("an interaction can have at most four variables.", term[4])
        if any(isinstance(main, Spline) and main.field in parts for main in mains):
            raise ScriptError("a variable cannot be both a spline and a plain number in one model.", term[0])
        covariates.append(Interaction(interaction=parts, main_effects=all(part in mains for part in parts)))
    return covariates


def written_covariates(covariates: Sequence[Covariate], writer: Writer, *further: Node) -> Node:
    terms = [tuple(_written_main(part, writer) for part in term) for term in terms_in(covariates)]
    return right_side([*terms, *((node,) for node in further)])


def _main(node: Node, scope: Scope) -> str | Spline:
    if not (isinstance(node, Call) and node.function in ("rcs", "ns", "bs")):
        return scope.field(node, "number", "category")
    if node.function == "rcs":
        given = binding.bind(node, ["x", "parms"], required=1)
        knots = binding.numbers(given["parms"]) if "parms" in given else []
        example = "rcs(age, c(40, 55, 70))"
    else:
        given = binding.bind(node, ["x", "df", "knots"], required=1, by_name=["Boundary.knots"])
        stated = "df" not in given and {"knots", "Boundary.knots"} <= set(given)
        ends = binding.numbers(given["Boundary.knots"]) if stated else []
        knots = [ends[0], *binding.numbers(given["knots"]), ends[1]] if len(ends) == 2 else []
        example = f"{node.function}(age, knots = c(50, 60), Boundary.knots = c(30, 80))"
    if not 3 <= len(knots) <= 10 or knots != sorted(set(knots)):
        raise ScriptError(f"a spline needs 3 to 10 knots stated in rising order, as in {example}.", node)
    return Spline.model_validate({"field": scope.field(given["x"], "number"), "knots": knots, "basis": node.function})


def _written_main(main: Main, writer: Writer) -> Node:
    match main:
        case Spline(basis="rcs"):
            return call("rcs", writer.field(main.field), constant(main.knots))
        case Spline(knots=[first, *inner, last]):
            knots = {"knots": constant(inner), "Boundary.knots": constant([first, last])}
            return call(main.basis, writer.field(main.field), **knots)
        case Transformed(transform="square"):
            return as_term(Binary("^", writer.field(main.field), Number(2)))
        case Transformed():
            return call(main.transform, writer.field(main.field))
    assert isinstance(main, str)
    return SITE_NODE if main == SITE else as_term(writer.covariate(main))
