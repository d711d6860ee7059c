"""A model's covariates, as a contract states them."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag

from biobank_agent.cohorts.predicates import NumberComparison, Predicate
from biobank_agent.core.documents import Model
from biobank_agent.core.text import listed
from biobank_agent.study.disclosure.pool import has_value
from biobank_agent.study.model.contract import Definitions
from biobank_agent.study.model.fields import Edges

SITE = "(site)"
MAX_TERMS = 1000


class Transformed(Model):
    field: str
    transform: Literal["log", "sqrt", "square"]


class Spline(Model):
    """A cubic spline. The first and last knots are its boundaries, beyond which `rcs` and `ns` are linear."""

    field: str
    knots: Annotated[Edges, Field(min_length=3, max_length=10)]
    basis: Literal["rcs", "ns", "bs"] = Field("rcs", description="The R function whose columns it has.")

    @property
    def width(self) -> int:
        return len(self.knots) + (1 if self.basis == "bs" else -1)


class Interaction(Model):
    """The product of covariates. A name stands for the spline or transform of that field that is listed, if any."""

    interaction: list[str | Spline] = Field(min_length=2, max_length=4)
    main_effects: bool = Field(True, description="Add those that are not listed.")


Main = str | Transformed | Spline
Covariate = Main | Interaction


def _kind(covariate: Any) -> str:
    """Told by its keys, so that an error speaks of the one kind that was meant."""
    keys = getattr(covariate, "__dict__", covariate)
    if isinstance(keys, dict):
        for kind in ("interaction", "knots", "transform"):
            if kind in keys:
                return kind
    return "name"


Covariates = Annotated[
    list[
        Annotated[
            Annotated[str, Tag("name")]
            | Annotated[Transformed, Tag("transform")]
            | Annotated[Spline, Tag("knots")]
            | Annotated[Interaction, Tag("interaction")],
            Discriminator(_kind),
        ]
    ],
    Field(max_length=100),
]


def field_of(covariate: Main) -> str:
    return covariate if isinstance(covariate, str) else covariate.field


def name_of(covariate: Main) -> str:
    if isinstance(covariate, Transformed):
        return f"{covariate.transform}({covariate.field})"
    return "site" if covariate == SITE else field_of(covariate)


def knots_of(covariates: Sequence[Covariate]) -> list[tuple[str, float]]:
    parts = [part for one in covariates for part in (one.interaction if isinstance(one, Interaction) else [one])]
    return [(part.field, knot) for part in parts if isinstance(part, Spline) for knot in part.knots]


def terms_in(covariates: Sequence[Covariate]) -> list[tuple[Main, ...]]:
    """Main effects first, as in R."""
    mains = [one for one in covariates if not isinstance(one, Interaction)]
    by_field = {field_of(one): one for one in reversed(mains)}
    interactions: list[tuple[Main, ...]] = []
    for one in covariates:
        if isinstance(one, Interaction):
            parts = [by_field.get(part, part) if isinstance(part, str) else part for part in one.interaction]
            if one.main_effects:
                mains += [part for part in parts if part not in mains]
            interactions.append(tuple(parts))
    return [*((one,) for one in mains), *sorted(interactions, key=len)]


@dataclass(frozen=True)
class Formula:
    contract: Definitions
    terms: list[tuple[Main, ...]]

    @classmethod
    def of(cls, contract: Definitions, covariates: Sequence[Covariate]) -> Self:
        formula = cls(contract, terms_in(covariates))
        formula._check()
        return formula

    @property
    def variables(self) -> list[Main]:
        return list({name_of(one): one for term in self.terms for one in term}.values())

    @property
    def fields(self) -> list[str]:
        return list(dict.fromkeys(field_of(one) for one in self.variables if one != SITE))

    def has_every_level(self, term: tuple[Main, ...], one: Main) -> bool:
        """R's rule: a category drops its reference level only if an earlier term covers the rest of this one."""
        rest = {name_of(other) for other in term if other != one}
        earlier = self.terms[: self.terms.index(term)]
        return bool(rest and self.levels(one)) and not any(rest <= set(map(name_of, other)) for other in earlier)

    @property
    def width(self) -> int:
        """The number of its terms, if every level is held."""
        return sum(prod(self._width(one) + self.has_every_level(term, one) for one in term) for term in self.terms)

    def complete(self) -> list[Predicate]:
        """Met by those who have every covariate."""
        conditions = [has_value(name) for name in self.fields]
        for one in self.variables:
            if isinstance(one, Transformed) and one.transform != "square":
                conditions.append(
                    NumberComparison(field=one.field, op="gt" if one.transform == "log" else "ge", value=0)
                )
        return conditions

    def levels(self, covariate: Main) -> list[str]:
        """Empty for a number."""
        if covariate == SITE:
            return sorted(self.contract.adapters)
        return self.contract.fields[field_of(covariate)].levels

    def label(self, covariate: Main) -> str:
        return "site" if covariate == SITE else self.contract.label(field_of(covariate))

    def words(self) -> str:
        return listed(self.term_words()) or "nothing"

    def term_words(self) -> list[str]:
        words = []
        for one, *others in self.terms:
            if others:
                words.append(f"the interaction of {listed(map(self.label, [one, *others]))}")
            elif isinstance(one, Spline):
                knots = ", ".join(f"{knot:g}" for knot in one.knots)
                kind = "cubic spline" if one.basis == "bs" else "restricted cubic spline"
                words.append(f"{self.label(one)} ({kind}, knots {knots})")
            elif isinstance(one, Transformed):
                words.append(f"the {one.transform} of {self.label(one)}")
            else:
                words.append(self.label(one))
        return words

    def _check(self) -> None:
        for one in self.variables:
            if isinstance(one, Transformed | Spline):
                self.contract.field(one.field, "number")
            elif one != SITE:
                self.contract.field(one, "number", "category")
        names = [frozenset(map(name_of, term)) for term in self.terms]
        if len(set(names)) < len(names) or list(map(len, names)) != list(map(len, self.terms)):
            raise ValueError("a covariate is listed twice")
        if self.width > MAX_TERMS:
            raise ValueError(f"a model can have at most {MAX_TERMS:,} terms; use categories with fewer levels")

    def _width(self, covariate: Main) -> int:
        if isinstance(covariate, Spline):
            return covariate.width
        return max(len(self.levels(covariate)) - 1, 1)
