"""The contract: everything that decides a study's result, in one typed document.

A *field* is a variable of the study, and a site's *adapter* says where that site keeps it. A
*cohort* is a named condition on fields. An *analysis* applies one method to some cohorts.

`Definitions` is the whole contract, with analyses known only by what all have in common.
`study.contract.Contract` adds the registered methods, which themselves need these definitions.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, model_validator
from pydantic import Field as Key

from biobank_agent.cohorts.dates import FIRST_DAY, LAST_DAY
from biobank_agent.cohorts.predicates import Predicate, comparisons, fields_of, in_words
from biobank_agent.core.approvals import Approval
from biobank_agent.core.digests import digest
from biobank_agent.core.documents import Model
from biobank_agent.core.errors import UserError
from biobank_agent.study.model.dated_records import PERIOD_TAKES, PERIODS
from biobank_agent.study.model.expressions import is_date
from biobank_agent.study.model.field_words import from_records_words, operand_words, records_words
from biobank_agent.study.model.fields import (
    NUMERAL,
    Adapter,
    Computed,
    Cut,
    Field,
    FirstEvent,
    FromRecords,
    Product,
    Recode,
    Sum,
)

SCHEMA_VERSION = 2
MAX_QUESTION = 4000
SCRIPT = "script"
"""As a contract's planner: it was compiled from a script that no planner wrote."""


def _one_line(name: str) -> str:
    if not re.fullmatch(r"[^\x00-\x1f]{1,200}", name):
        raise ValueError("a name is one line of 1 to 200 characters")
    return name


Name = Annotated[str, AfterValidator(_one_line)]


def _without_repeats(names: list[str]) -> list[str]:
    if len(set(names)) < len(names):
        raise ValueError("a name is listed twice")
    return names


Names = Annotated[list[str], Key(min_length=1, max_length=500), AfterValidator(_without_repeats)]
Inputs = Sequence[str | Predicate]
"""What one part of an analysis reads: fields that need a value, and conditions that must be known."""


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    known = list(known)
    if close := get_close_matches(name, known, 1):
        return f"there is no {kind} '{name}'; did you mean '{close[0]}'?"
    return f"there is no {kind} '{name}'; use one of: {', '.join(known[:30]) or '(none is defined)'}"


class Analysis(Model):
    """What a review, a policy or a steward needs to know of any method."""

    tool: str
    cohorts: Names
    sites: Names | None = Key(None, description="Only these sites take part. By default, all that can.")

    version: ClassVar[int] = 1
    """Raise it when the same parameters come to ask for something else."""

    def title(self, contract: "Definitions") -> str:
        raise NotImplementedError

    def explain(self, contract: "Definitions") -> str:
        """What is done, in the words of a paper's methods section."""
        raise NotImplementedError

    def parts(self, contract: "Definitions") -> list[Inputs]:
        """A site takes part in each part whose inputs it has. A ValueError says what is wrong."""
        raise NotImplementedError

    def limits(self) -> list[tuple[str, float]]:
        """The values, outside its conditions, at which it cuts a number field: edges, knots, times."""
        return []

    def group_count(self, contract: "Definitions") -> int:
        return len(self.cohorts)

    def singles_out_sites(self) -> bool:
        """Whether it filters by site, or reports terms by site."""
        return self.sites is not None

    def spends(self, trusted_sources: Sequence[str]) -> float:
        """The ε of a differentially private analysis, and 0 for any other."""
        return 0

    def runs_untrusted_code(self, trusted_sources: Sequence[str]) -> bool:
        return False

    def check(self, contract: "Definitions") -> None:
        for name in self.cohorts:
            if name not in contract.cohorts:
                raise ValueError(unknown("cohort", name, contract.cohorts))
        for name in self.sites or []:
            if name not in contract.adapters:
                raise ValueError(unknown("site", name, contract.adapters))
        for part in self.parts(contract):
            for item in part:
                if isinstance(item, str):
                    contract.field(item, "number", "category", "panel")
                else:
                    contract.check_predicate(item)


class Privacy(Model):
    min_cell: int = Key(5, ge=3, le=1000, description="No count below this is released. A site may demand more.")
    results: Literal["protected"] | None = Key(
        None, description="Asks for protected results even where the sites would give exact ones."
    )


class Unavailable(Model):
    concept: str
    reason: str


class Choice(Model):
    id: str
    label: str


class OpenQuestion(Model):
    """Something the sites' metadata does not settle. A proposal that has one cannot be approved."""

    id: str
    text: str
    choices: list[Choice] = Key(min_length=2)


def at_any_site(question: str) -> str:
    """Ids are kind.site.subject, and an answer with * for the site holds at all of them."""
    return re.sub(r"\.[^.]+\.", ".*.", question, count=1)


class Revision(Model):
    """A point that the planner would change. Its guidance is what the next pass is told."""

    point: str
    guidance: str


class Definitions(Model):
    schema_version: Literal[2] = 2
    status: Literal["proposed", "approved", "rejected"] = "proposed"
    question: str = Key(max_length=MAX_QUESTION)
    purpose: str | None = None
    ethics_reference: str | None = None
    fields: dict[Name, Field] = Key(max_length=2000)
    adapters: dict[Name, dict[str, Adapter]] = Key(max_length=1000)
    cohorts: dict[Name, Predicate] = Key(max_length=200)
    analyses: Mapping[Name, Analysis] = Key(max_length=200)
    privacy: Privacy = Privacy()
    tool_versions: dict[str, int] = Key({}, description="Filled in from the installed tools when left out.")
    planner: str | None = None
    guidance: list[str] = []
    answers: dict[str, str] = {}
    assumptions: list[str] = []
    unavailable: list[Unavailable] = []
    not_understood: list[str] = []
    questions: list[OpenQuestion] = []
    recommendation: str | None = None
    revisions: list[Revision] = []
    approval: Approval | None = None
    order: dict[Literal["cohorts", "analyses"], list[str]] | None = Key(
        None, description="Written on approval, so that a tool that sorts the keys does not change the contract."
    )

    @property
    def digest(self) -> str:
        # Order is meaning here: a difference is that of the first cohort from the second.
        order = [list(self.cohorts), list(self.analyses)]
        return digest([self.stamped().model_dump(exclude={"status", "approval"}, exclude_defaults=True), order])

    def stamped(self) -> Self:
        """With the version of each tool written out."""
        installed = {method.tool: method.version for method in self.analyses.values()}
        return self.model_copy(
            update={"tool_versions": {t: self.tool_versions.get(t, v) for t, v in installed.items()}}
        )

    def as_document(self) -> dict[str, Any]:
        stated = self.stamped().model_dump(mode="json", exclude_defaults=True)
        if self.approval:
            stated["order"] = {"cohorts": list(self.cohorts), "analyses": list(self.analyses)}
        privacy = self.privacy.model_dump(exclude_none=True)
        return {"schema_version": SCHEMA_VERSION, "status": self.status, **stated, "privacy": privacy}

    def protected(self) -> Self:
        return self.model_copy(update={"privacy": self.privacy.model_copy(update={"results": "protected"})})

    def check_approved(self) -> Approval:
        if self.status == "rejected":
            raise UserError("This contract was rejected, so it does not run. Plan the study again.")
        if self.status != "approved" or self.approval is None:
            raise UserError("This contract is only proposed. Approve it first, with `biobank-agent approve`.")
        self.approval.check(self.digest)
        return self.approval

    def outdated_tools(self) -> list[str]:
        installed = {method.tool: method.version for method in self.analyses.values()}
        return [
            f"The contract names version {version} of {tool}, but {installed[tool]} is installed. Plan it again."
            for tool, version in self.stamped().tool_versions.items()
            if version != installed[tool]
        ]

    def field(self, name: str, *types: str) -> Field:
        if name not in self.fields:
            raise ValueError(unknown("field", name, self.fields))
        if types and self.fields[name].type not in types:
            raise ValueError(f"the field '{name}' is a {self.fields[name].type}, but a {' or '.join(types)} is needed")
        return self.fields[name]

    def fields_at(self, site: str) -> set[str]:
        """Those the site has an adapter for, and those it can derive from them."""
        found = set(self.adapters[site])
        for name in self.derivation_order():
            if (derive := self.fields[name].derive) and found.issuperset(derive.inputs()):
                found.add(name)
        return found

    def sources_of(self, names: Iterable[str]) -> list[str]:
        """These fields, and all that they are derived from."""
        found = list(dict.fromkeys(names))
        for name in found:
            derive = self.fields[name].derive
            found += [each for each in (derive.inputs() if derive else ()) if each not in found]
        return found

    def label(self, name: str, with_unit: bool = False) -> str:
        field = self.fields[name]
        unit = "" if field.is_date else field.unit_in_words
        plain = name.replace("_", " ").removesuffix(" as recorded")
        if plain.endswith(")"):  # it has no name of its own
            plain = self._dated_words(field) or (plain[2:-1] if plain.startswith("I(") else plain)
        return (field.label or plain) + (f" ({unit})" if with_unit and unit else "")

    def _dated_words(self, field: Field) -> str | None:
        if field.records:
            return records_words(field.records, most=3)
        if isinstance(field.derive, FromRecords):
            return from_records_words(self, field.derive)
        if isinstance(field.derive, Computed) and any(is_date(it, self.fields) for it in field.derive.parts()):
            return operand_words(self, field.derive.value)
        return None

    def in_words(self, predicate: Predicate) -> str:
        units = {name: self.fields[name].unit_in_words for name in fields_of(predicate)}
        return in_words(predicate, {name: self.label(name) for name in units}, units)

    def check_predicate(self, predicate: Predicate) -> None:
        for comparison in comparisons(predicate):
            field = self.field(comparison.field, "number", "category")
            for value in comparison.values:
                if field.type == "number" and isinstance(value, str):
                    raise ValueError(f"'{comparison.field}' is a number, so it cannot be compared with '{value}'")
                if field.is_date and not (FIRST_DAY <= float(value) <= LAST_DAY and float(value).is_integer()):
                    raise ValueError(f"'{comparison.field}' is a date, so it is compared with whole days since 1970")
                if field.type == "category" and value not in field.levels:
                    levels = ", ".join(f'"{level}"' for level in field.levels[:20])
                    raise ValueError(f"'{value}' is not a level of '{comparison.field}'; use one of {levels}")

    @model_validator(mode="after")
    def _in_its_stated_order(self) -> Self:
        for part, names in (self.order or {}).items():
            entries = getattr(self, part)
            self.__dict__[part] = {name: entries[name] for name in names if name in entries} | entries
        self.__dict__["order"] = None
        return self

    @model_validator(mode="after")
    def _refers_only_to_what_it_defines(self) -> Self:
        place = "fields"
        try:
            self.derivation_order()
            for name, field in self.fields.items():
                place = f"fields.{name}"
                self._check_derivation(field)
            for site, adapters in self.adapters.items():
                for name, adapter in adapters.items():
                    place = f"adapters.{site}.{name}"
                    self._check_adapter(self.field(name), adapter)
            for name, predicate in self.cohorts.items():
                place = f"cohorts.{name}"
                self.check_predicate(predicate)
            for name, method in self.analyses.items():
                place = f"analyses.{name}"
                method.check(self)
        except CycleError as error:
            raise ValueError(f"at fields: '{error.args[1][0]}' is derived from itself") from None
        except ValueError as error:
            raise ValueError(f"at {place}: {error}") from None
        return self

    def derivation_order(self) -> list[str]:
        inputs = {name: field.derive.inputs() for name, field in self.fields.items() if field.derive}
        return [name for name in TopologicalSorter(inputs).static_order() if name in inputs]

    def _check_derivation(self, field: Field) -> None:
        match field.derive:
            case None:
                return
            case Recode(field=name, values=values):
                source = self.field(name, "number", "category")
                for value in values:
                    if value not in source.levels and (source.levels or not re.fullmatch(NUMERAL, value)):
                        raise ValueError(f"'{value}' is not a value of '{name}'")
                return
            case FirstEvent(of=parts):
                for part in parts:
                    if self.field(part.time, "number").unit != field.unit:
                        raise ValueError(f"'{part.time}' must have the same unit as the composite time")
            case Computed() | FromRecords():
                for name in (part for part in field.derive.parts() if isinstance(part, str)):
                    self.field(name, "number")
            case Cut() | Sum() | Product():
                for name in field.derive.inputs():
                    self.field(name, "number")
        if isinstance(field.derive, FromRecords):
            records = self.field(field.derive.records, "records").records
            if records and (records.source == PERIODS) != (field.derive.take in PERIOD_TAKES):
                raise ValueError(f"observed_from and observed_to, and nothing else, are taken from {PERIODS}")
        for predicate in field.derive.conditions():
            self.check_predicate(predicate)

    @staticmethod
    def _check_adapter(field: Field, adapter: Adapter) -> None:
        if adapter.vcf and not field.genotype:
            raise ValueError("'vcf' needs the field to have a 'genotype'")
        if adapter.records != (field.type == "records"):
            raise ValueError("""a field of type 'records', and no other, has the adapter {"records": true}""")
        if field.type == "category":
            for level in (adapter.values or {}).values():
                if level is not None and level not in field.levels:
                    raise ValueError(unknown("level", level, field.levels))
