"""What a study measures (fields), and where each site keeps it (adapters)."""

import re
from itertools import filterfalse, pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, SerializerFunctionWrapHandler, model_serializer, model_validator
from pydantic import Field as Key

from biobank_agent.cohorts.dates import DATE
from biobank_agent.cohorts.predicates import All, Comparison, Predicate, fields_of
from biobank_agent.core.documents import Model
from biobank_agent.study.model.dated_records import DATE_TAKES, PERIOD_TAKES, VALUE_TAKES, Records, Take
from biobank_agent.study.model.expressions import IfElse, Operand, levels_of, parts_of

MAX_LEVELS = 500
MAX_PANEL_MEMBERS = 30_000
MAX_VARIANTS = 100_000
LOGICAL_LEVELS = ["FALSE", "TRUE"]
NUMERAL = r"-?[0-9]+(\.[0-9]+)?(e[-+]?[0-9]+)?"


def _increasing(edges: list[float]) -> list[float]:
    if any(low >= high for low, high in pairwise(edges)):
        raise ValueError("these must be in increasing order, without repeats")
    return edges


Edges = Annotated[list[float], Key(min_length=1, max_length=5000), AfterValidator(_increasing)]


class _Derivation(Model):
    def conditions(self) -> list[Predicate]:
        """The tests that it makes of other fields."""
        return []

    @model_serializer(mode="wrap")
    def _with_its_kind(self, plain: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """The kind is a default, and must be written even where defaults are left out."""
        return {"kind": self.__dict__["kind"], **plain(self)}


class Cut(_Derivation):
    """Groups cut from a number: level i is [edge i-1, edge i), so there is one more level than edges."""

    kind: Literal["cut"] = "cut"
    field: str
    edges: Edges
    right: bool = Key(False, description="Level i is (edge i-1, edge i] instead.")
    lowest: float | None = Key(None, description="Where the first level starts. Values beyond it are missing.")
    highest: float | None = Key(None, description="Where the last level ends. Values beyond it are missing.")
    closed: bool = Key(False, description="Both `lowest` and `highest` are inside.")

    def inputs(self) -> list[str]:
        return [self.field]

    def conditions(self) -> list[Predicate]:
        """That of each level."""
        conditions: list[Predicate] = []
        ends = [self.lowest, *self.edges, self.highest]
        for at, (low, high) in enumerate(pairwise(ends)):
            holds_low = not self.right or (self.closed and at == 0)
            holds_high = self.right or (self.closed and at == len(self.edges))
            limits: list[Predicate] = []
            if low is not None:
                limits.append(Comparison(field=self.field, op="ge" if holds_low else "gt", value=low))
            if high is not None:
                limits.append(Comparison(field=self.field, op="le" if holds_high else "lt", value=high))
            conditions.append(All(all=limits))
        return conditions


class Recode(_Derivation):
    """A category from another's levels, or from a number's values, as R's factor() makes one."""

    kind: Literal["recode"] = "recode"
    field: str
    values: dict[str, str] = Key(min_length=1, max_length=MAX_LEVELS, description="Old level, or number, to new level.")
    only: bool = Key(False, description="Any other value is missing. Otherwise it is the unnamed level.")

    def inputs(self) -> list[str]:
        return [self.field]

    def conditions(self) -> list[Predicate]:
        numbers = [float(value) for value in self.values if re.fullmatch(NUMERAL, value)]
        return [Comparison(field=self.field, op="in", value=[*numbers])] if numbers else []


class _FromOperands(_Derivation):
    def operands(self) -> list[Operand]:
        raise NotImplementedError

    def parts(self) -> list[Operand]:
        return [part for operand in self.operands() for part in parts_of(operand)]

    def inputs(self) -> list[str]:
        names = [part for part in self.parts() if isinstance(part, str)]
        return names + [name for condition in self.conditions() for name in fields_of(condition)]

    def conditions(self) -> list[Predicate]:
        return [part.when for part in self.parts() if isinstance(part, IfElse)]


class Computed(_FromOperands):
    """The value of an expression: a number or, if its results are levels, a category."""

    kind: Literal["computed"] = "computed"
    value: Operand

    def operands(self) -> list[Operand]:
        return [self.value]


class FromRecords(_FromOperands):
    """One value for each person from their records. It is missing if a date that it is given is missing."""

    kind: Literal["from_records"] = "from_records"
    records: str
    take: Take
    start: Operand = Key(None, description="The first date whose records count.")
    end: Operand = Key(None, description="The last date whose records count.")
    at: Operand = Key(None, description="For observed_from and observed_to: the date that the period must hold.")

    def operands(self) -> list[Operand]:
        return [date for date in (self.start, self.end, self.at) if date is not None]

    def inputs(self) -> list[str]:
        return [self.records, *super().inputs()]

    @property
    def roles(self) -> list[str]:
        """The columns of a long table that it reads, beside the code."""
        if self.take in ("has", "count"):
            return ["date"] if self.operands() else []
        return ["date", *["end"] * (self.take in PERIOD_TAKES), *["value"] * (self.take in VALUE_TAKES)]

    @model_validator(mode="after")
    def _has_its_dates(self) -> Self:
        is_period = self.take in PERIOD_TAKES
        if is_period != (self.at is not None) or (is_period and len(self.operands()) > 1):
            raise ValueError("observed_from and observed_to take 'at', and all others 'start' and 'end'")
        if any(map(levels_of, self.operands())):
            raise ValueError("a date is expected, not a level")
        return self


class OwnSite(_Derivation):
    """The site that holds the person. The field's levels are the sites' ids."""

    kind: Literal["site"] = "site"

    def inputs(self) -> list[str]:
        return []


class Product(_Derivation):
    """A product of powers. BMI is {"weight": 1, "height": -2}."""

    kind: Literal["product"] = "product"
    powers: dict[str, float] = Key(min_length=1)
    multiplier: float = 1

    def inputs(self) -> list[str]:
        return list(self.powers)


class Sum(_Derivation):
    """A weighted sum. Pulse pressure is {"systolic": 1, "diastolic": -1}."""

    kind: Literal["sum"] = "sum"
    weights: dict[str, float] = Key(min_length=1)
    offset: float = 0

    def inputs(self) -> list[str]:
        return list(self.weights)


class Cases(_Derivation):
    """The first level whose predicate is true, in the order of the field's levels; missing if none is."""

    kind: Literal["cases"] = "cases"
    when: dict[str, Predicate] = Key(min_length=1)

    def inputs(self) -> list[str]:
        return [name for predicate in self.when.values() for name in fields_of(predicate)]

    def conditions(self) -> list[Predicate]:
        return list(self.when.values())


class Endpoint(Model):
    time: str
    event: Predicate


class FirstEvent(_Derivation):
    """The time of a composite endpoint: the earliest event among its parts or, with none, the shortest follow-up."""

    kind: Literal["first_event"] = "first_event"
    of: list[Endpoint] = Key(min_length=2)

    def inputs(self) -> list[str]:
        return [name for part in self.of for name in (part.time, *fields_of(part.event))]

    def conditions(self) -> list[Predicate]:
        return [part.event for part in self.of]


Derivation = Annotated[
    Cut | Recode | Computed | Product | Sum | Cases | FirstEvent | OwnSite | FromRecords, Key(discriminator="kind")
]


VARIANT = r"[0-9A-Za-z_.]+:[0-9]{1,9}:[ACGTN]+:[ACGTN]+"


class Genotype(Model):
    """How a site reads a field from its VCF. Variants are written chrom:pos:ref:alt.

    A category of two levels says whether a person carries any of `variants`. A number is the copies of its one
    variant or, with `weights`, a polygenic score. A panel's members are themselves the variants.
    """

    build: Literal["GRCh37", "GRCh38"]
    variants: list[str] = Key([], max_length=MAX_VARIANTS)
    weights: list[tuple[float, float, float]] = Key(
        [], description="For each variant, what 0, 1 and 2 copies of its last allele add. Either may be the REF."
    )
    source: str | None = Key(None, description="Where the variants came from, for the review.")

    def check(self, field: "Field") -> None:
        if odd := next(filterfalse(re.compile(VARIANT).fullmatch, (*self.variants, *field.members)), None):
            raise ValueError(f"write the variant '{odd[:40]}' as chrom:pos:ref:alt")
        fits = {
            "category": len(field.levels) == 2 and self.variants and not self.weights,
            "number": len(self.variants) == (len(self.weights) or 1),
            "panel": not self.variants and not self.weights,
        }
        if field.derive or not fits[field.type]:
            raise ValueError(
                "a genotype is a category of two levels with 'variants', a number with one variant or with 'weights' "
                "for each, or a panel whose members are variants"
            )


class Field(Model):
    type: Literal["number", "category", "panel", "records"]
    label: str | None = Key(None, description="The field's name in reviews and reports.")
    unit: str | None = Key(None, description="A number with the unit 'date' is a date, in days since 1970.")
    levels: list[str] = Key([], max_length=MAX_LEVELS, description="A category's levels. The first is the reference.")
    members: list[str] = Key([], max_length=MAX_PANEL_MEMBERS, description="A panel's numbers, such as genes.")
    derive: Derivation | None = Key(None, description="How sites without an adapter compute it from other fields.")
    genotype: Genotype | None = None
    records: Records | None = Key(None, description="Which dated records a field of type 'records' holds.")
    optional: bool = Key(False, description="A site without it still takes part, with it missing for everyone.")

    @property
    def is_date(self) -> bool:
        return self.unit == DATE

    @property
    def unit_in_words(self) -> str:
        return f"{self.unit}s" if self.unit in ("day", "week", "month", "year") else self.unit or ""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for kind, key, names in (("category", "levels", self.levels), ("panel", "members", self.members)):
            if (self.type == kind) != bool(names):
                raise ValueError(f"a {kind} needs '{key}', and no other type takes them")
            if len({name.strip().casefold() for name in names}) < len(names):
                raise ValueError(f"'{key}' must differ from each other, and by more than case")
        if (self.type == "records") != bool(self.records) or (self.records and (self.genotype or self.optional)):
            raise ValueError("a field of type 'records' needs 'records', and is neither a genotype nor optional")
        if isinstance(self.derive, FromRecords):
            if self.derive.take == "has" and self.levels != LOGICAL_LEVELS:
                raise ValueError("'has' makes a category with the levels FALSE and TRUE")
            if self.is_date != (self.derive.take in DATE_TAKES):
                raise ValueError("what takes a date from records, and nothing else, has the unit 'date'")
        if self.derive:
            is_category = isinstance(self.derive, Cut | Recode | Cases | OwnSite) or bool(self._levels_given())
            if self.type != (makes := "category" if is_category else "number"):
                raise ValueError(f"this '{self.derive.kind}' derivation makes a {makes}")
        if stray := self._levels_given() - set(self.levels):
            raise ValueError(f"'{min(stray)}' is not one of 'levels'")
        if isinstance(self.derive, Cut) and len(self.levels) != len(self.derive.edges) + 1:
            raise ValueError("a cut needs one more level than it has edges")
        if isinstance(self.derive, Cases) and set(self.derive.when) != set(self.levels):
            raise ValueError("'when' needs one predicate for each level")
        if self.genotype:
            self.genotype.check(self)
        return self

    def _levels_given(self) -> set[str]:
        if isinstance(self.derive, Computed):
            return levels_of(self.derive.value)
        if isinstance(self.derive, FromRecords) and self.derive.take == "has":
            return set(LOGICAL_LEVELS)
        return set(self.derive.values.values()) if isinstance(self.derive, Recode) else set()


def is_usual_missing_code(code: str | float) -> bool:
    """A word, a small or negative whole number, or one such as 99, 888 or 9998. Any other may be somebody's value."""
    written = code.strip().replace(",", ".") if isinstance(code, str) else f"{code:.12g}"
    if not re.fullmatch(r"[-+]?[\d.]*\d[\d.]*([eE][-+]?\d+)?", written):
        return True
    return bool(re.fullmatch(r"(-\d+|\d|([5-9])\2*[5-9])(\.0*|\.9+)?", written))


class Lookup(Model):
    """One value per person from a long table, such as diagnoses, prescriptions or laboratory results."""

    table: str
    codes: list[str] = Key([], description="Keep rows whose code starts with one of these; numeric ids match whole.")
    code_column: str | None = Key(None, description="Where to look for the codes, if not in the table's usual column.")
    take: Literal["ever", "first", "last", "nearest"] = Key(description="'ever' gives the codes yes and no.")
    near: str | None = Key(None, description="For 'nearest': a date column of the main table.")
    within_days: float | None = Key(None, gt=0)


StandIn = Literal["at_limit", "half", "root_2", "missing"]


class Adapter(Model):
    column: str | list[str] | None = Key(None, description="With a list, the first value that is not missing wins.")
    values: dict[str, str | None] | None = Key(None, description="Code to level, or to null for missing.")
    missing: list[str | float] = []
    multiplier: float = 1
    offset: float = 0
    limits: StandIn | None = Key(None, description="The number for a result such as <5, where a number is needed.")
    since: str | None = Key(None, description="A date column: the value is the days from it to the date in 'column'.")
    lookup: Lookup | None = Key(None, description="Read 'column' from a long table.")
    panel: dict[str, str] | None = Key(None, description="Members are read from columns of their name, except these.")
    vcf: bool = Key(False, description="Read the field's 'genotype' from the site's VCF.")
    records: bool = Key(False, description="Read the field's 'records' from the site's long tables.")

    @model_validator(mode="after")
    def _names_a_source(self) -> Self:
        if self.vcf or self.records:
            if len(self.model_dump(exclude_defaults=True, exclude={"limits"} if self.records else None)) > 1:
                raise ValueError("an adapter with 'vcf' takes nothing else, and one with 'records' only 'limits'")
        elif not self.columns and self.panel is None and not (self.lookup and self.lookup.take == "ever"):
            raise ValueError("an adapter needs a 'column'")
        if self.multiplier == 0:
            raise ValueError("'multiplier' cannot be 0")
        return self

    def converted(self, multiplier: float, offset: float) -> Self:
        """Followed by this change of unit."""
        change = {"multiplier": self.multiplier * multiplier, "offset": self.offset * multiplier + offset}
        return self.model_copy(update={key: float(f"{value:.15g}") for key, value in change.items()})

    @property
    def columns(self) -> list[str]:
        return [self.column] if isinstance(self.column, str) else self.column or []
