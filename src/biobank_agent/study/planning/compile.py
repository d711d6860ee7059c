"""From a Request and the sites' profiles to a contract. Nothing here sees a question's English."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from biobank_agent.cohorts.predicates import Predicate, all_of, holds
from biobank_agent.core.documents import explain, parse_document
from biobank_agent.core.errors import UserError
from biobank_agent.core.text import listed
from biobank_agent.study.contract import Contract
from biobank_agent.study.language import binding
from biobank_agent.study.language.cohort_names import contradicts_itself, divided
from biobank_agent.study.language.formulas import sides, terms_of
from biobank_agent.study.language.nodes import (
    SITE,
    Call,
    Name,
    Node,
    ScriptError,
    Text,
    Unary,
    children,
    names_in,
    operands,
    walk,
)
from biobank_agent.study.language.printing import printed
from biobank_agent.study.language.request import Request
from biobank_agent.study.language.shorthand import written_out
from biobank_agent.study.language.signatures import GROUPS, Constant, Only, Signature, plain_terms
from biobank_agent.study.methods.base import Method
from biobank_agent.study.methods.registry import METHODS, signatures
from biobank_agent.study.methods.shared.arguments import WITHIN_SITES
from biobank_agent.study.model.contract import Privacy, Revision
from biobank_agent.study.model.fields import Recode
from biobank_agent.study.model.participation import Participation
from biobank_agent.study.model.profile import Profile
from biobank_agent.study.planning.columns.variables import SiteVariables
from biobank_agent.study.planning.draft import Draft
from biobank_agent.study.planning.expressions import Expressions
from biobank_agent.study.planning.findings import Findings, Lacking

MOST_GROUPS = 50
_EVERY_CALL_TAKES = ("subset", "by", "data")
_MAKE_FACTORS = ("factor", "as.factor", "relevel")


def compile_request(request: Request, profiles: Sequence[Profile], findings: Findings | None = None) -> Contract:
    """`findings` are those of the planner that wrote the request. A fault in the script is a ScriptError."""
    found = Findings(request.answers)
    found.add(findings)
    variables = site_variables(request, profiles)
    for profile in variables.profiles.values():
        if profile.withheld and not any(saved.sites.get(profile.site) for saved in request.variables.values()):
            found.unavailable[profile.display_name] = (
                "It keeps its profile at home, so only a model planner can use it."
            )
    parts = _Compiler(written_out(request), Draft(variables, found)).parts()
    for words in request.not_understood:
        found.ask_to_leave_out(words)
    return parse_document(settings_of(request) | parts | found.parts(), Contract, source="The plan")


def settings_of(request: Request) -> dict[str, Any]:
    """The parts of a contract that need no site's profile."""
    return {
        "question": request.question or "; ".join(map(printed, request.analyses.values()))[:500],
        "purpose": request.purpose,
        "ethics_reference": request.ethics_reference,
        "privacy": Privacy(min_cell=request.min_cell or Privacy().min_cell, results=request.results),
        "answers": request.answers,
    }


def site_variables(request: Request, profiles: Sequence[Profile], text: str = "") -> SiteVariables:
    """Those of the sites that the request lets take part. `text` may name further ones, as guidance does."""
    known = [profile.site for profile in profiles]
    for site in request.sites or []:
        if site not in known:
            raise ScriptError(f"In sites: there is no site {site}. The sites are {listed(known)}.")
    names = [name for node in request.nodes() for name in names_in(node)]
    words = [*names, *request.variables, *re.findall(r"[\w.-]*\w", f"{request.question} {text}")]
    taking_part = [profile for profile in profiles if profile.site in (request.sites or known)]
    return SiteVariables(taking_part, words, request.answers, request.variables)


class _Compiler:
    def __init__(self, request: Request, draft: Draft) -> None:
        self.request, self.draft, self.findings = request, draft, draft.findings
        self.scope = Expressions(draft, _only_as_factors(request), request.codelists)

    def parts(self) -> dict[str, Any]:
        request, draft = self.request, self.draft
        draft.kept_names = dict.fromkeys(request.define)
        self._check_meaning_of_site()
        for name, node in request.define.items():
            self.scope.define(name, node)
        for id, node in request.analyses.items():
            try:
                draft.analyses[id] = self._analysis(node)
            except Lacking as lacking:
                self.findings.unavailable[lacking.concept] = lacking.reason
        self._label_fields()
        sites, revisions = self._settle_sites()
        return draft.parts(sites) | {"revisions": revisions}

    def _check_meaning_of_site(self) -> None:
        """The built-in `site` hides a definition or a column of that name."""
        parts = [part for node in self.request.nodes() for part in walk(node)]
        if parts.count(SITE) == parts.count(WITHIN_SITES) or Name("site") in parts:
            return
        if "site" in self.request.define:
            raise ScriptError("site is built in. Give this variable another name.", self.request.define["site"])
        variables = self.draft.variables
        if any(variables.column(site, "site") for site in variables.profiles):
            self.findings.assume("site is the site that holds a person's data. For the column, write `site`.")

    def _label_fields(self) -> None:
        fields = self.draft.fields
        for name, label in self.request.labels.items():
            if name in fields:
                # A factor that was made from it goes by its label too.
                old = (self.draft.contract.label(name), self.draft.contract.label(name, with_unit=True))
                for other, field in fields.items():
                    is_named_after_it = field.derive and field.derive.inputs() == [name] and field.label in old
                    if other == name or (is_named_after_it and other not in self.request.labels):
                        fields[other] = field.model_copy(update={"label": label})
            elif name not in self.request.define and not any(name in names_in(it) for it in self.request.nodes()):
                raise UserError(f"In labels: the script uses no {name}.{binding.suggestion(name, self.draft.fields)}")

    def _analysis(self, node: Call) -> Method:
        node = self._with_model_chosen(node)
        tool, signature, given = _matching_signature(node)
        if not isinstance(given.get("data"), Name | None):
            raise ScriptError("data is only a name, and is ignored. To choose people, write subset = …", given["data"])
        _check_outcome_is_no_term(given.get("formula"))
        parameters: dict[str, Any] = {"tool": tool, **signature.defaults, **signature.sets}
        groups = [given["by"]] if "by" in given else []
        # Options come first, since a model's family decides how its outcome is read.
        for name, argument in sorted(signature.arguments.items(), key=lambda pair: not pair[1].named):
            if name in given:
                if argument.needs and argument.needs not in given:
                    raise ScriptError(f"with {name}, also write {argument.needs} = FALSE.", given[name])
                parameters |= argument.read(given[name], self.scope, parameters)
                groups += filter(None, [parameters.pop(GROUPS, None)])
        for name in signature.further_parameters(METHODS[tool]):
            if name in given:
                parameters[name] = binding.literal(given[name])

        people, sites = self._people([*filter(None, [self.request.where, given.get("subset")])])
        cohorts = self._cohorts(people, groups)
        if signature.group_count not in (None, len(cohorts)):
            advice = _example_of(tool, node) if len(cohorts) < 2 else " Choose two with subset = …"
            raise ScriptError(f"{node.function}() compares two groups, not {len(cohorts)}.{advice}", node)
        parameters |= {"cohorts": cohorts, "sites": sites}
        try:
            method = METHODS[tool].from_call(parameters)
            method.check(self.draft.contract)
        except ValidationError as error:
            raise ScriptError(explain(error), node) from None
        except ValueError as error:
            raise ScriptError(f"{error}.", node) from None
        return method

    def _with_model_chosen(self, node: Call) -> Call:
        """For a bare formula."""
        if node.function != "regression" or not node.positional:
            return node
        response, _ = sides(node.positional[0]) or (None, None)
        if isinstance(response, Call) and response.function == "Surv":
            return replace(node, function="coxph")
        if response is None or (self.scope.variable(response).field.type == "number" and not self._is_0_1(response)):
            return replace(node, function="lm")
        return replace(node, function="glm").with_argument("family", Text("binomial"))

    def _is_0_1(self, node: Node) -> bool:
        return self.scope.few_values(self.scope.variable(node)) == [0, 1]

    def _people(self, conditions: list[Node]) -> tuple[Predicate, list[str] | None]:
        """A condition on the site alone says which sites take part."""
        met, every_site = [], list(self.draft.adapters)
        sites = every_site
        for node in (part for condition in conditions for part in operands("&", condition)):
            condition = self.scope.condition(node)
            if SITE in walk(node) and not names_in(node):
                sites = [site for site in sites if holds(condition, site)]
                if not sites:
                    raise ScriptError("this leaves no site.", node)
            else:
                met.append(condition)
        people = all_of(met)
        if contradicts_itself(people):
            raise Lacking(self.draft.contract.in_words(people), "Nobody can meet all of these.")
        return people, None if sites == every_site else sites

    def _cohorts(self, people: Predicate, groups: list[Node]) -> list[str]:
        named: list[tuple[str | None, Predicate]] = [(None, people)]
        for node in groups:
            if isinstance(node, Call) and node.function == "list":
                entries = [*((None, part) for part in node.positional), *node.named]
                named = [
                    (name if len(groups) == 1 else None, all_of([cohort, self.scope.condition(part)]))
                    for _, cohort in named
                    for name, part in entries
                ]
            else:
                right = node.operand if isinstance(node, Unary) and node.operator == "~" else node
                by = [self.scope.field(term, "category") for term in plain_terms(right)]
                self._note_unlisted_values(by)
                named = [(None, part) for _, cohort in named for part in divided(cohort, by, self.draft.fields)]
            if not 0 < len(named) <= MOST_GROUPS:
                raise ScriptError(f"this makes {len(named)} groups, and an analysis takes 1 to {MOST_GROUPS}.", node)
        return list(dict.fromkeys(self.draft.cohort(cohort, name) for name, cohort in named))

    def _note_unlisted_values(self, by: list[str]) -> None:
        """A group is made for each level, and a column's levels are only those that the profiles list."""
        for name in by:
            variable = self.draft.variable_of[name]
            derive = variable.field.derive
            is_as_listed = any(not adapter.values for adapter in variable.adapters.values())
            if is_as_listed or (isinstance(derive, Recode) and not derive.only):
                self.findings.assume(
                    f"The groups of {self.draft.contract.label(name)} are its common values. "
                    "Anyone with a value too rare for every site's profile is in none of them."
                )

    def _settle_sites(self) -> tuple[list[str], list[Revision]]:
        """Drops what no site can do, and says which sites each variable keeps out."""
        draft, contract = self.draft, self.draft.contract
        participation = Participation(contract, {})
        taking_part: set[str] = set()
        revisions: dict[str, Revision] = {}
        for id, analysis in list(draft.analyses.items()):
            lacking = [participation.lacking(analysis, part) for part in analysis.parts(contract)]
            able = {site for by_site in lacking for site, fields in by_site.items() if not fields}
            if not able or getattr(analysis, "fitted_by", None) not in (None, *draft.analyses):
                absent = dict.fromkeys(name for by_site in lacking for fields in by_site.values() for name in fields)
                subject = listed(map(contract.label, absent)) or analysis.title(contract)
                self.findings.unavailable[subject] = "No site that takes part records all that this analysis needs."
                del draft.analyses[id]
                continue
            taking_part |= able
            for by_site in lacking:
                for site, fields in by_site.items():
                    for name in fields:
                        self._note_exclusion(site, name)
            revisions |= dict(self._costly_covariates(analysis, lacking[0]))
        for id, analysis in draft.analyses.items():
            if analysis.sites:
                sites = [site for site in analysis.sites if site in taking_part]
                draft.analyses[id] = analysis.model_copy(update={"sites": None if {*sites} == taking_part else sites})
        return [site for site in draft.adapters if site in taking_part], list(revisions.values())

    def _note_exclusion(self, site: str, name: str) -> None:
        contract = self.draft.contract
        derive = contract.fields[name].derive
        if derive and not self.draft.variable_of[name].adapters:
            for source in set(derive.inputs()) - contract.fields_at(site):
                self._note_exclusion(site, source)
            return
        place = self.draft.variables.profiles[site].display_name
        self.findings.assume(f"{place} does not record {contract.label(name)}, and is excluded where that is needed.")

    def _costly_covariates(self, analysis: Any, lacking: dict[str, list[str]]) -> Iterator[tuple[str, Revision]]:
        """Those for which alone a model loses a site, or many of a site's people."""
        draft, contract = self.draft, self.draft.contract
        covariates = analysis.formula(contract).fields if getattr(analysis, "covariates", None) else []
        for name in covariates if len(covariates) > 1 else ():
            label, profiles = contract.label(name), draft.variables.profiles
            lost = [profiles[site].display_name for site, fields in lacking.items() if fields == [name]]
            thinned = dict.fromkeys(
                profiles[site].display_name
                for source in contract.sources_of([name])
                for site, column in draft.variables.columns_of(draft.variable_of[source]).items()
                if column.filled != "most" and column.kind != "empty" and column.filled and not lacking.get(site, True)
            )
            costs = [f"excludes {listed(lost)}"] if lost else []
            if thinned:
                costs.append(f"excludes many people at {listed(thinned)}, who have no value of it")
            if costs:
                yield name, Revision(point=f"Adjusting for {label} {listed(costs)}.", guidance=f"leave out {name}")


def _only_as_factors(request: Request) -> set[str]:
    in_analyses = {name for node in request.analyses.values() for name in names_in(node)}
    defining = {name for node in request.define.values() for name in names_in(node)}
    return in_analyses - defining - {name for node in request.nodes() for name in _bare_names(node)}


def _bare_names(node: Node) -> Iterator[str]:
    parts = children(node)
    if isinstance(node, Name):
        yield node.name
    elif isinstance(node, Call) and node.function in _MAKE_FACTORS and parts and isinstance(parts[0], Name):
        parts = parts[1:]
    for part in parts:
        yield from _bare_names(part)


def _matching_signature(node: Call) -> tuple[str, Signature, dict[str, Node]]:
    """The first signature of this function that takes these arguments."""
    errors = []
    for tool, signature in signatures():
        if signature.function != node.function:
            continue
        in_order = _positional_parameters(signature, node)
        every = [*signature.arguments, *signature.further_parameters(METHODS[tool]), *_EVERY_CALL_TAKES]
        try:
            if len(node.positional) > len(in_order):
                reason = f"{node.function}() has too many arguments without a name.{_example_of(tool, node)}"
                raise ScriptError(reason, node.positional[len(in_order)])
            given = binding.bind(node, in_order, by_name=[name for name in every if name not in in_order])
            for name, argument in signature.arguments.items():
                if argument.required and name not in given:
                    raise ScriptError(f"{node.function}() needs the argument {name}.{_example_of(tool, node)}", node)
        except ScriptError as error:
            errors.append(error)
        else:
            return tool, signature, given
    if errors:
        raise errors[0]
    known = sorted({signature.function for _, signature in signatures()})
    # Another test is no misspelling of ours, however alike their names end.
    stem = node.function.removesuffix(".test")
    is_near = stem == node.function or binding.suggestion(stem, [name.removesuffix(".test") for name in known])
    advice = binding.suggestion(node.function, known) if is_near else ""
    raise ScriptError(f"{node.function}() is not a supported analysis.{advice} The calls are {', '.join(known)}.", node)


def _positional_parameters(signature: Signature, node: Call) -> list[str]:
    """R's options need their names, since ours are not in R's order. A formula may be followed by its data."""
    arguments = {name: it for name, it in signature.arguments.items() if not isinstance(it, Only)}
    if node.positional and sides(node.positional[0]) and isinstance(node.positional[-1], Name):
        return [*(name for name, it in arguments.items() if not isinstance(it, Constant)), "data"]
    return list(arguments)


def _example_of(tool: str, node: Call) -> str:
    examples = [text for text in METHODS[tool].examples if text.startswith(f"{node.function}(")]
    return f" An example is {examples[-1]}." if examples else ""


def _check_outcome_is_no_term(formula: Node | None) -> None:
    match formula and sides(formula):
        case (response, right) if response:
            for term, *others in terms_of(right):
                if term == response and not others:
                    raise ScriptError("the outcome cannot also be a covariate.", term)
