"""The columns of a model.

Each covariate gives one or more *factors*: a number, one curve of a spline, or one level against the
reference. A *term* is a factor, or the product of several. Terms are named `field`, `field=level`,
`log(field)`, `field'` for a spline's curves, and `a:b`.

A term *rests on* cells of people, such as those of its level. If one is small, the term is withheld.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from biobank_agent.cohorts.evaluation import UNNAMED, Categories, Mask, Numbers
from biobank_agent.study.disclosure.groups import Group, key_of
from biobank_agent.study.disclosure.pool import Pool
from biobank_agent.study.methods.shared.arms import possible_levels
from biobank_agent.study.methods.shared.formula import SITE, Formula, Main, Spline, Transformed, field_of, name_of
from biobank_agent.study.methods.shared.risk_sets import Indexes
from biobank_agent.study.methods.shared.splines import spline_column
from biobank_agent.study.model.rows import Rows
from biobank_agent.study.pooling.tasks import gather

INTERCEPT = "(intercept)"
_TRANSFORMS: dict[str, Callable[[Numbers], Numbers]] = {"log": np.log, "sqrt": np.sqrt, "square": np.square}
_USUAL_CODES = (0, 1, 2)
"""A number may be a yes or no in disguise. Enough people must differ from each of these."""


@dataclass(frozen=True)
class Sample:
    """The people of one model."""

    group: Group
    people: Indexes
    """Their rows at this site, in the order of the model's columns."""
    outcomes: list[Mask]
    """The kinds of outcome, such as cases and non-cases, of which a protected term needs enough in each cell."""


@dataclass(frozen=True)
class Factor:
    name: str
    label: str
    key: str
    field: str
    of_values: Callable[[Numbers], Numbers] | None = None
    level: int | None = None
    reference: int | None = None
    is_named: bool = True
    """False for the unnamed level, unless it is known to hold somebody."""

    def column(self, rows: Rows, people: Indexes) -> Numbers:
        if self.level is not None:
            return self._has_level(rows, people, self.level).astype(float)
        values = rows.numbers(self.field)[people]
        return self.of_values(values) if self.of_values else values

    def own_cells(self, rows: Rows, people: Indexes) -> list[Mask]:
        if self.level is not None:
            return [self._has_level(rows, people, self.level)]
        column = self.column(rows, people)
        return [column != code for code in _USUAL_CODES]

    def reference_cells(self, rows: Rows, people: Indexes) -> list[Mask]:
        return [] if self.reference is None else [self._has_level(rows, people, self.reference)]

    def _has_level(self, rows: Rows, people: Indexes, level: int) -> Mask:
        return np.asarray(rows.categories(self.field).codes[people] == level)


class Coding(NamedTuple):
    contrasts: list[Factor]
    every_level: list[Factor]
    """For a category in an interaction whose other main effect is not in the model."""


@dataclass(frozen=True)
class Term:
    covariate: str
    factors: tuple[Factor, ...]
    """None for the intercept."""

    @property
    def name(self) -> str:
        return ":".join(factor.name for factor in self.factors) or INTERCEPT

    @property
    def label(self) -> str:
        return " × ".join(factor.label for factor in self.factors) or "Intercept"

    @property
    def key(self) -> str:
        return key_of(*sorted(factor.key for factor in self.factors))

    @property
    def is_named(self) -> bool:
        return all(factor.is_named for factor in self.factors)


@dataclass(frozen=True)
class Design:
    terms: list[Term]

    @classmethod
    async def of(cls, pool: Pool, formula: Formula, sample: Sample, intercept: bool) -> Self:
        """Levels that nobody has are dropped, as in R, and the first that is left is the reference."""
        codings = await gather(_coding(pool, formula, one, sample) for one in formula.variables)
        by_name = dict(zip(map(name_of, formula.variables), codings, strict=True))
        terms = [Term(INTERCEPT, ())] if intercept else []
        for term in formula.terms:
            sides = []
            for one in term:
                coding = by_name[name_of(one)]
                sides.append(coding.every_level if formula.has_every_level(term, one) else coding.contrasts)
            terms += [Term(":".join(map(name_of, term)), factors) for factors in product(*sides)]
        return cls(terms)

    @property
    def keys(self) -> list[str]:
        return [term.key for term in self.terms]

    @property
    def effects(self) -> list[int]:
        """The positions of all terms but the intercept."""
        return [at for at, term in enumerate(self.terms) if term.factors]

    def blocks(self) -> dict[str, list[int]]:
        """The positions of each covariate's terms."""
        blocks: dict[str, list[int]] = {}
        for at in self.effects:
            blocks.setdefault(self.terms[at].covariate, []).append(at)
        return blocks

    def columns(self, rows: Rows, people: Indexes) -> Numbers:
        """Terms by people, so that each term is contiguous in memory."""
        columns = np.empty((len(self.terms), len(people)))
        for column, term in zip(columns, self.terms, strict=True):
            parts = [factor.column(rows, people) for factor in term.factors]
            column[:] = reduce(np.multiply, parts) if parts else 1
        return columns

    async def unsupported(self, pool: Pool, sample: Sample, strict: bool) -> Mask:
        """The terms that rest on a small cell. If `strict`, so do reference levels, and each outcome within a cell."""
        everyone = [np.ones(len(sample.people), bool)]
        counts, owners = [], []
        for at, term in enumerate(self.terms):
            for cell in self._cells(term, pool.rows, sample.people, strict):
                for outcome in sample.outcomes if strict else everyone:
                    counts.append(np.count_nonzero(cell & outcome))
                    owners.append(at)
        order = np.argsort([self.terms[at].key for at in owners], kind="stable")
        key = key_of("cells", pool.identify("model", sample.group), *sorted(self.keys))
        small, _ = await pool.small_and_empty(key, np.array(counts, int)[order])
        return np.bincount(np.array(owners, int)[order], small, len(self.terms)) > 0

    def _cells(self, term: Term, rows: Rows, people: Indexes, strict: bool) -> list[Mask]:
        if not term.factors:
            # The intercept is about the people at every reference level.
            references = {other.covariate: other.factors for other in self.terms if other.factors}
            cells = []
            for factors in references.values():
                cells += _crossed([factor.reference_cells(rows, people) for factor in factors])
            return cells
        sides = [factor.own_cells(rows, people) for factor in term.factors]
        if not strict:
            return _crossed(sides)
        for side, factor in zip(sides, term.factors, strict=True):
            side += factor.reference_cells(rows, people)
        cells = _crossed(sides)
        # Beside an interaction, a main effect is the effect at the other covariate's reference level.
        partners = {
            other.covariate: [factor for factor in other.factors if factor not in term.factors]
            for other in self.terms
            if set(term.factors) < set(other.factors)
        }
        for others in partners.values():
            cells += _crossed([*sides, *(factor.reference_cells(rows, people) for factor in others)])
        return cells


def _crossed(sides: Sequence[Sequence[Mask]]) -> list[Mask]:
    return [np.logical_and.reduce(masks) for masks in product(*sides)]


async def _coding(pool: Pool, formula: Formula, main: Main, sample: Sample) -> Coding:
    if formula.levels(main):
        return await _level_coding(pool, formula, main, sample)
    return Coding(_number_factors(pool, formula, main), [])


def _number_factors(pool: Pool, formula: Formula, main: Main) -> list[Factor]:
    name, label = field_of(main), formula.label(main)
    if isinstance(main, Transformed):
        key = pool.identify(main.transform, name)
        return [Factor(name_of(main), f"{main.transform} of {label}", key, name, _TRANSFORMS[main.transform])]
    unit = formula.contract.fields[name].unit or "unit"
    if not isinstance(main, Spline):
        return [Factor(name, f"{label}, per {unit}", pool.identify("number", name), name)]
    factors = []
    for at in range(main.width):
        key = pool.identify(f"curve {at} of {main.basis} {main.knots}", name)
        curve = partial(spline_column, main, at)
        factors.append(Factor(name + "'" * at, f"{label}, spline term {at + 1}", key, name, curve))
    return factors


async def _level_coding(pool: Pool, formula: Formula, main: Main, sample: Sample) -> Coding:
    every = [*formula.levels(main), UNNAMED]
    if main == SITE:
        own_site = np.full(pool.rows.size, every.index(pool.rows.site), np.int16)
        field = pool.define(pool.identify("site"), Categories(own_site, every[:-1]))
        levels = list(sample.group.sites)
    else:
        field = field_of(main)
        levels = possible_levels(pool.contract, sample.group.cohort, field)
    codes = pool.rows.categories(field).codes[sample.people]
    outcomes = sample.outcomes if pool.protected else [np.ones(len(codes), bool)]
    counts = np.array([np.bincount(codes[outcome], minlength=len(every)) for outcome in outcomes])
    small, empty = await pool.small_and_empty(
        pool.identify("levels", sample.group, field), counts[:, [every.index(level) for level in levels]]
    )
    is_small = dict(zip(levels, np.any(small, axis=0).tolist(), strict=True))
    held = [level for level, is_empty in zip(levels, np.all(empty, axis=0).tolist(), strict=True) if not is_empty]
    if not held:
        return Coding([], [])

    # A protected contrast with a small reference level could never be given, so the next level stands in.
    reference = next((level for level in held if not (pool.protected and is_small[level])), held[0])
    against = "" if reference == held[0] else f" vs {reference}"
    coding = Coding([], [])
    for level in held:
        alone = Factor(
            name=f"{name_of(main)}={level}",
            label=f"{formula.label(main)}: {level}",
            key=pool.identify(repr(level), field),
            field=field,
            level=every.index(level),
            is_named=level != UNNAMED or not (pool.protected and is_small[level]),
        )
        coding.every_level.append(alone)
        if level != reference:
            key = pool.identify(f"{level!r} against {reference!r}", field)
            label = f"{alone.label} vs {reference}"
            contrast = replace(alone, name=alone.name + against, label=label, key=key, reference=every.index(reference))
            coding.contrasts.append(contrast)
    return coding
