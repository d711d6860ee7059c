"""What the names in a Request stand for at the sites, and which further ones are on offer."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from biobank_agent.core.errors import UserError
from biobank_agent.study.language.nodes import EXPRESSION_FUNCTIONS, SITE, Name, Node, Text
from biobank_agent.study.language.printing import printed
from biobank_agent.study.language.request import Request
from biobank_agent.study.methods.registry import METHODS, signatures
from biobank_agent.study.model.profile import Profile
from biobank_agent.study.planning.columns.variables import Variable
from biobank_agent.study.planning.compile import site_variables
from biobank_agent.study.planning.draft import Draft
from biobank_agent.study.planning.expressions import Expressions
from biobank_agent.study.planning.findings import Findings, Lacking
from biobank_agent.study.report.tables import sentence_case

_IN_FORMULAS = {"Surv": "time, event", "strata": "site", "offset": "x", "rcs": "x, knots", "list": "name = condition"}


class Variables:
    def __init__(self, request: Request, profiles: Sequence[Profile]) -> None:
        self.request = request
        # Without profiles, only the request's own saved variables are known.
        self.at_sites = site_variables(request if profiles else request.changed(sites=None), profiles)
        self.scope = self.new_scope()
        for name, node in request.define.items():
            with suppress(UserError):
                self.scope.define(name, node)

    def new_scope(self) -> Expressions:
        return Expressions(Draft(self.at_sites, Findings(self.request.answers)), set(), self.request.codelists)

    def find(self, node: Node, scope: Expressions | None = None) -> Variable | None:
        """None for a fault, which the compiler reports when the edit is submitted."""
        with suppress(UserError, Lacking):
            return (scope or self.scope).variable(node)
        return None

    def label(self, node: Node) -> str:
        variable = self.find(node) if isinstance(node, Name) else None
        if node == SITE:
            return "Site"
        return sentence_case(self.request.labels.get(variable.name, variable.label)) if variable else printed(node)

    @cached_property
    def offered(self) -> dict[str, str]:
        """The label of each variable, by its name. A site's own name for a harmonised one is not offered."""
        holdings = self.at_sites.holdings
        labels = {name: it.label for name, it in holdings.concepts.items() if holdings.sites_with(name)}
        labels |= {name: self.label(Name(name)) for name in [*self.request.variables, *self.request.define]}
        return dict(sorted(labels.items(), key=lambda pair: pair[1].casefold()))

    def completions(self) -> Iterator[dict[str, object]]:
        """For the text box: what may be typed, a hint, and the levels that a variable may be compared with."""
        for name in dict.fromkeys([*self.request.define, *self.at_sites.names()]):
            if variable := self.find(Name(name)):
                levels = [printed(Text(level)) for level in variable.field.levels]
                hint = ", ".join(filter(None, [self.offered.get(name), variable.field.unit_in_words]))
                yield {"text": printed(Name(name)), "hint": hint or "a column", "levels": levels}
        calls = dict.fromkeys(EXPRESSION_FUNCTIONS, "") | _IN_FORMULAS
        for tool, signature in reversed(list(signatures())):
            arguments = [*signature.arguments, *signature.further_parameters(METHODS[tool]), "subset", "by"]
            calls[signature.function] = ", ".join(arguments)
        for function, hint in calls.items():
            yield {"text": f"{function}(", "hint": hint, "levels": []}
