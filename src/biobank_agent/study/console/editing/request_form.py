"""A whole Request as controls, and read back."""

from collections.abc import Mapping, Sequence

from biobank_agent.core.errors import UserError
from biobank_agent.study.console.editing import conditions, groups
from biobank_agent.study.console.editing.analyses import AnalysisControls
from biobank_agent.study.console.editing.mappings import Mappings
from biobank_agent.study.console.editing.variables import Variables
from biobank_agent.study.console.submissions import settings_from
from biobank_agent.study.language.nodes import Node, names_in
from biobank_agent.study.language.request import Request
from biobank_agent.study.model.contract import MAX_QUESTION
from biobank_agent.study.model.profile import Profile
from biobank_agent.web.forms import Form


class RequestForm:
    def __init__(self, request: Request, profiles: Sequence[Profile], sites: Mapping[str, str]) -> None:
        """`sites` has the name of each one that could take part."""
        self.request, self.sites = request, sites
        self.variables = variables = Variables(request, profiles)
        self.where = conditions.all_of("where", request.where, variables)
        self.definitions = {
            name: conditions.all_of(f"define.{at}", node, variables)
            for at, (name, node) in enumerate(request.define.items())
            if conditions.is_condition(node)
        }
        self.shared = groups.shared_conditions(request, variables)
        self.analyses = [
            AnalysisControls(f"analysis.{at}", *entry) for at, entry in enumerate(request.analyses.items())
        ]
        self.mappings = Mappings(request, variables)

    def read(self, form: Form) -> Request:
        edits = {(shared.role, shared.node): shared.read(form) for shared in self.shared}
        kept = [analysis for analysis in self.analyses if form.choice("remove") != analysis.key]
        request = self.request.changed(
            question=form.text("question", "The question", MAX_QUESTION),
            define=self.request.define | {name: self._definition(name, form) for name in self.definitions},
            where=self.where.read(form),
            analyses={analysis.id: groups.with_conditions(analysis.read(form), edits) for analysis in kept},
            sites=self._sites(form),
            not_understood=[] if "understood" in form else self.request.not_understood,
            variables=self.mappings.read(form),
            **settings_from(form),
        )
        gone = _names_in(self.request) - _names_in(request)
        return request.changed(labels={name: label for name, label in request.labels.items() if name not in gone})

    def _definition(self, name: str, form: Form) -> Node:
        if node := self.definitions[name].read(form):
            return node
        raise UserError(f"The definition of {name} needs at least one condition.")

    def _sites(self, form: Form) -> list[str] | None:
        ticked = [site for site in self.sites if site in form.all("site")]
        if not ticked:
            raise UserError("Keep at least one site.")
        return self.request.sites if set(ticked) == set(self.request.sites or self.sites) else ticked


def _names_in(request: Request) -> set[str]:
    return {*request.define, *(name for node in request.nodes() for name in names_in(node))}
