"""A contract in the making. A variable becomes a field, with its adapters, when something first needs it."""

from collections.abc import Iterable
from typing import Any

from biobank_agent.cohorts.predicates import Predicate, fields_of
from biobank_agent.study.language.cohort_names import cohort_name, free_name
from biobank_agent.study.language.field_writer import FieldWriter
from biobank_agent.study.language.formulas import as_term
from biobank_agent.study.language.printing import printed
from biobank_agent.study.language.understood import AS_RECORDED
from biobank_agent.study.model.contract import Analysis, Definitions
from biobank_agent.study.model.fields import Adapter, Field
from biobank_agent.study.model.participation import fields_in
from biobank_agent.study.planning.columns.variables import SiteVariables, Variable
from biobank_agent.study.planning.findings import Findings
from biobank_agent.study.planning.limits import with_stand_ins

_LONGEST_NAME = 100


class Draft:
    def __init__(self, variables: SiteVariables, findings: Findings) -> None:
        self.variables, self.findings = variables, findings
        self.fields: dict[str, Field] = {}
        self.adapters: dict[str, dict[str, Adapter]] = {site: {} for site in variables.profiles}
        self.cohorts: dict[str, Predicate] = {}
        self.analyses: dict[str, Analysis] = {}
        self.variable_of: dict[str, Variable] = {}
        self.kept_names: dict[str, Variable | None] = {}
        """Each is for one variable, such as the one that the script defines by it. None keeps it for a derived one."""
        self._names: dict[str, str] = {}
        self._writer = FieldWriter(self.fields)

    @property
    def contract(self) -> Definitions:
        """As it stands, and unchecked."""
        parts = {"fields": self.fields, "adapters": self.adapters, "cohorts": self.cohorts, "analyses": self.analyses}
        return Definitions.model_construct(question="", **parts)  # type: ignore[arg-type]

    def name_of(self, variable: Variable) -> str:
        identity = _identity(variable)
        if identity not in self._names:
            field = variable.field
            if variable.derivation:
                field = field.model_copy(update={"derive": variable.derivation(self.name_of)})
            name = self._names[identity] = self._new_name(variable)
            self.fields[name], self.variable_of[name] = field, variable
            for site, adapter in variable.adapters.items():
                self.adapters[site][name] = adapter
        return self._names[identity]

    def has(self, variable: Variable) -> bool:
        return _identity(variable) in self._names

    def cohort(self, people: Predicate, name: str | None = None) -> str:
        name = name or cohort_name(people, self.fields)
        others = (taken for taken, predicate in self.cohorts.items() if predicate != people)
        name = free_name(name, others) if self.cohorts.get(name, people) != people else name
        self.cohorts[name] = people
        return name

    def parts(self, sites: Iterable[str], counted: Iterable[str] = ()) -> dict[str, Any]:
        """The contract's fields, adapters, cohorts and analyses, without what no analysis or `counted` cohort needs."""
        contract = self.contract
        wanted = {*counted, *(name for analysis in self.analyses.values() for name in analysis.cohorts)}
        cohorts = {name: people for name, people in self.cohorts.items() if name in wanted}
        read = [name for people in cohorts.values() for name in fields_of(people)]
        read += [name for it in self.analyses.values() for part in it.parts(contract) for name in fields_in(part)]
        used = set(contract.sources_of(read))
        fields = {name: field for name, field in self.fields.items() if name in used}
        for name in fields:
            self.findings.add(self.variable_of[name].findings)
        adapters = {site: {name: it for name, it in self.adapters[site].items() if name in used} for site in sites}
        needed = contract.model_copy(update={"fields": fields, "adapters": adapters})
        adapters = with_stand_ins(needed, self.variables.profiles, self.findings)
        return {"fields": fields, "adapters": adapters, "cohorts": cohorts, "analyses": self.analyses}

    def _new_name(self, variable: Variable) -> str:
        name = variable.name
        if not name:
            definition = self._writer.definition(variable.field)
            assert definition
            name = printed(as_term(definition))
            if len(name) <= _LONGEST_NAME and name not in self.fields and name not in self.kept_names:
                self._writer.note_if_nameless(name, definition)
                return name
            name = "expression"
        if name in self.kept_names:
            owner = self.kept_names[name]
            is_owner = _identity(owner) == _identity(variable) if owner else not variable.identity
            if is_owner and name not in self.fields:
                return name
            if variable.identity:
                name += AS_RECORDED
        return free_name(name, [*self.fields, *self.kept_names])


def _identity(variable: Variable) -> str:
    return variable.identity or f"{variable.name} = {variable.field.model_dump_json()}"
