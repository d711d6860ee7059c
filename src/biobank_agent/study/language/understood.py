"""A contract written as a script: the study as it was understood.

It is made from the contract alone, so it says what will run, whoever wrote that. Every default is
spelled out, and each variable keeps its mapping at each site, so that it runs again as it is.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from biobank_agent.cohorts.predicates import Comparison, Predicate, all_of, conjuncts, fields_of
from biobank_agent.study.language.cohort_names import cohort_name, divided, free_name
from biobank_agent.study.language.field_writer import FieldWriter
from biobank_agent.study.language.formulas import as_term
from biobank_agent.study.language.nodes import SITE, Binary, Call, Name, Node, Text, call, constant, joined
from biobank_agent.study.language.request import Request, SavedVariable
from biobank_agent.study.language.signatures import Signature, Unwritable
from biobank_agent.study.model.contract import Definitions, Privacy
from biobank_agent.study.model.dated_records import KEEP, Code
from biobank_agent.study.model.flow import shared_conditions
from biobank_agent.study.model.participation import fields_in

AS_RECORDED = "_as_recorded"
"""Ends the name of a variable whose own name has gone to one that is derived from it."""
_MOST_CROSSED = 3


def as_understood(contract: Definitions) -> Request:
    return _ScriptWriter(contract).request()


class _ScriptWriter(FieldWriter):
    def __init__(self, contract: Definitions) -> None:
        super().__init__(contract.fields)
        self.contract = contract
        self.shared = shared_conditions(contract)
        self.define: dict[str, Node] = {}
        self.saved: dict[str, str] = {}
        """The name under which each field with a mapping is saved."""
        self.referenced: list[str] = []
        """The categories whose reference level is stated."""
        self._by: list[Node] = []
        self._by_is_given = False

    def request(self) -> Request:
        contract = self.contract
        self._define_fields()
        analyses = {name: self._call(analysis) for name, analysis in contract.analyses.items()}
        used = {name for analysis in contract.analyses.values() for name in analysis.cohorts}
        if counted := [name for name in contract.cohorts if name not in used]:
            analyses[free_name("cohort_sizes", analyses)] = call("count", by=self._listed(counted, len(self.shared)))
        references = {
            name: call("relevel", call("factor", Name(name)), ref=Text(self.fields[name].levels[0]))
            for name in self.referenced
            if self.saved.get(name) == name
        }
        # A contract's texts have wider limits than a script's, and printing one must never fail.
        return Request.model_construct(
            question=contract.question,
            purpose=contract.purpose,
            ethics_reference=contract.ethics_reference,
            define=references | self.define,
            where=self.condition(all_of(self.shared), selects=True) if self.shared else None,
            analyses=analyses,
            labels={
                name: label for name in self.define if (label := self.fields[name].label) and name not in self.saved
            },
            sites=list(contract.adapters) or None,
            min_cell=contract.privacy.min_cell if contract.privacy.min_cell != Privacy().min_cell else None,
            results=contract.privacy.results,
            not_understood=contract.not_understood,
            answers={id: answer for id, answer in contract.answers.items() if answer == KEEP},
            codelists=self._codelists(),
            variables={saved_as: self._saved(name) for name, saved_as in sorted(self.saved.items())},
        )

    def covariate(self, name: str) -> Node:
        if self.fields[name].levels and name not in self.referenced:
            self.referenced.append(name)
        return self.field(name)

    def groups(self, least: int = 1) -> Node | None:
        if len(self._by) < least:
            return None
        self._by_is_given = True
        return joined("+", self._by)

    def _define_fields(self) -> None:
        contract = self.contract
        adapted = {name for adapters in contract.adapters.values() for name in adapters}
        uses = Counter(name for field in self.fields.values() if field.derive for name in set(field.derive.inputs()))
        uses.update(name for cohort in contract.cohorts.values() for name in fields_of(cohort))
        uses.update(
            name for it in contract.analyses.values() for part in it.parts(contract) for name in fields_in(part)
        )

        def is_defined(name: str) -> bool:
            field = self.fields[name]
            return (
                (name not in adapted or bool(field.records))
                and not field.optional
                and self.definition(field) is not None
            )

        for name in [*(name for name in self.fields if not self.fields[name].derive), *contract.derivation_order()]:
            definition = self.definition(self.fields[name])
            if definition and is_defined(name):
                if not self.note_if_nameless(name, definition):
                    self.define[name] = definition
                continue
            self.saved[name] = name
            heir = name.removesuffix(AS_RECORDED)
            if heir != name and heir in self.fields and is_defined(heir):
                self.saved[name] = heir
                derive = self.fields[heir].derive
                if uses[name] == 1 and derive and name in derive.inputs():
                    self.shown_as[name] = Name(heir)
                else:
                    self.define[name] = Name(heir)

    def _codelists(self) -> dict[str, list[Code]]:
        lists = {}
        for records in filter(None, (field.records for field in self.fields.values())):
            for title, codes in records.by_title().items():
                if codes[0].codelist:
                    lists[title] = [code.model_copy(update={"codelist": None}) for code in codes]
        return lists

    def _saved(self, name: str) -> SavedVariable:
        sites = {site: adapters.get(name) for site, adapters in self.contract.adapters.items()}
        return SavedVariable(**dict(self.fields[name]), sites=sites)

    def _call(self, analysis: Any) -> Call:
        people, by = self._people(analysis.cohorts)
        conditions = [self.condition(all_of(people), selects=True)] if people else []
        if analysis.sites:
            conditions.append(Binary("%in%", SITE, constant(analysis.sites)))
        subset = joined("&", conditions) if conditions else None
        for signature in analysis.calls:
            try:
                return self._written(signature, analysis, by, subset)
            except Unwritable:
                continue
        raise TypeError(f"No call of {analysis.tool} can say what this analysis does.")

    def _written(self, signature: Signature, analysis: Any, by: Node | None, subset: Node | None) -> Call:
        if any(getattr(analysis, key) != value for key, value in signature.sets.items()):
            raise Unwritable
        if signature.group_count not in (None, len(analysis.cohorts)):
            raise Unwritable
        self._by_is_given = False
        positional, named = [], {}
        for name, argument in signature.arguments.items():
            node = argument.write(analysis, self)
            if argument.named:
                named[name] = node
            elif node is not None:
                positional.append(node)
        for name in signature.further_parameters(type(analysis)):
            if getattr(analysis, name) != type(analysis).model_fields[name].default:
                named[name] = constant(getattr(analysis, name))
        named |= {"by": None if self._by_is_given else by, "subset": subset}
        outer = {name: named.pop(name) for name in signature.outer}
        inner = call(signature.function, *positional, **named)
        return call(signature.inside, inner, **outer) if signature.inside else inner

    def _people(self, names: Sequence[str]) -> tuple[list[Predicate], Node | None]:
        """What the cohorts have in common beyond the whole study, and what divides them."""
        cohorts = [all_of(conjuncts(self.contract.cohorts[name])) for name in names]
        first, self._by = conjuncts(cohorts[0]), []
        if [cohort_name(cohort, self.fields) for cohort in cohorts] != list(names):
            return [], self._listed(names, len(self.shared))
        if len(cohorts) == 1:
            return first[len(self.shared) :], None
        for depth in range(1, min(_MOST_CROSSED, len(first) - len(self.shared)) + 1):
            by = [part.field for part in first[-depth:] if isinstance(part, Comparison)]
            if divided(all_of(first[:-depth]), by, self.fields) == cohorts:
                for name in by:
                    if self.fields[name].levels != sorted(self.fields[name].levels):
                        self.covariate(name)  # a difference is that of the first group from the second
                self._by = [as_term(self.field(name)) for name in by]
                return first[len(self.shared) : -depth], joined("+", self._by)
        return [], self._listed(names, len(self.shared))

    def _listed(self, names: Sequence[str], skipped: int) -> Node:
        rest = {name: all_of(conjuncts(self.contract.cohorts[name])[skipped:]) for name in names}
        return call("list", **{name: self.condition(predicate, selects=True) for name, predicate in rest.items()})
