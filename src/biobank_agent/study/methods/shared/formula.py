"""A model's covariates, as a contract states them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag

from biobank_agent.cohorts.predicates import Comparison, Predicate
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
    """A restricted cubic spline: linear beyond its outer knots."""

    field: str
    knots: Annotated[Edges, Field(min_length=3, max_length=10)]


class Interaction(Model):
    """The product of two covariates. Their main effects are added if they are not listed."""

    interaction: list[str] = Field(min_length=2, max_length=2)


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
    return [(one.field, knot) for one in covariates if isinstance(one, Spline) for knot in one.knots]


@dataclass(frozen=True)
class Formula:
    contract: Definitions
    mains: list[Main]
    interactions: list[tuple[Main, Main]]

    @classmethod
    def of(cls, contract: Definitions, covariates: Sequence[Covariate]) -> Self:
        mains = [one for one in covariates if not isinstance(one, Interaction)]
        by_field = {field_of(one): one for one in reversed(mains)}
        interactions = []
        for one in covariates:
            if isinstance(one, Interaction):
                for name in one.interaction:
                    if name not in by_field:
                        mains.append(by_field.setdefault(name, name))
                interactions.append((by_field[one.interaction[0]], by_field[one.interaction[1]]))
        formula = cls(contract, mains, interactions)
        formula._check()
        return formula

    @property
    def fields(self) -> list[str]:
        return list(dict.fromkeys(field_of(one) for one in self.mains if one != SITE))

    @property
    def width(self) -> int:
        """The number of its terms, if every level is held."""
        return sum(map(self._width, self.mains)) + sum(self._width(a) * self._width(b) for a, b in self.interactions)

    def complete(self) -> list[Predicate]:
        """Met by those who have every covariate."""
        conditions = [has_value(name) for name in self.fields]
        for one in self.mains:
            if isinstance(one, Transformed) and one.transform != "square":
                conditions.append(Comparison(field=one.field, op="gt" if one.transform == "log" else "ge", value=0))
        return conditions

    def levels(self, covariate: Main) -> list[str]:
        """Empty for a number."""
        if covariate == SITE:
            return sorted(self.contract.adapters)
        return self.contract.fields[field_of(covariate)].levels

    def label(self, covariate: Main) -> str:
        return "site" if covariate == SITE else self.contract.label(field_of(covariate))

    def words(self) -> str:
        words = []
        for one in self.mains:
            if isinstance(one, Spline):
                knots = ", ".join(f"{knot:g}" for knot in one.knots)
                words.append(f"{self.label(one)} (restricted cubic spline, knots {knots})")
            elif isinstance(one, Transformed):
                words.append(f"the {one.transform} of {self.label(one)}")
            else:
                words.append(self.label(one))
        words += [f"the interaction of {self.label(a)} and {self.label(b)}" for a, b in self.interactions]
        return listed(words) or "nothing"

    def _check(self) -> None:
        for one in self.mains:
            if isinstance(one, Transformed | Spline):
                self.contract.field(one.field, "number")
            elif one != SITE:
                self.contract.field(one, "number", "category")
        names = [*map(name_of, self.mains), *(f"{name_of(a)}:{name_of(b)}" for a, b in self.interactions)]
        if len(set(names)) < len(names):
            raise ValueError("a covariate is listed twice")
        if self.width > MAX_TERMS:
            raise ValueError(f"a model can have at most {MAX_TERMS:,} terms; use categories with fewer levels")

    def _width(self, covariate: Main) -> int:
        if isinstance(covariate, Spline):
            return len(covariate.knots) - 1
        return max(len(self.levels(covariate)) - 1, 1)
