"""The columns of a model.

Each covariate gives one or more *factors*: a number, one curve of a spline, or one level against the
reference. A *term* is a factor, or the product of two. Terms are named `field`, `field=level`,
`log(field)`, `field'` for a spline's curves, and `a:b`.

A term *rests on* cells of people, such as those of its level. If one is small, the term is withheld.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import product
from typing import Self

import numpy as np

from biobank_agent.cohorts.evaluation import UNNAMED, Categories, Mask, Numbers
from biobank_agent.study.disclosure.groups import Group, key_of
from biobank_agent.study.disclosure.pool import Pool
from biobank_agent.study.methods.shared.arms import possible_levels
from biobank_agent.study.methods.shared.formula import SITE, Formula, Main, Spline, Transformed, field_of, name_of
from biobank_agent.study.methods.shared.risk_sets import Indexes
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
        factors = await gather(_factors(pool, formula, main, sample) for main in formula.mains)
        by_name = dict(zip(map(name_of, formula.mains), factors, strict=True))
        terms = [Term(INTERCEPT, ())] if intercept else []
        for name, some in by_name.items():
            terms += [Term(name, (factor,)) for factor in some]
        for first, second in formula.interactions:
            pairs = product(by_name[name_of(first)], by_name[name_of(second)])
            terms += [Term(f"{name_of(first)}:{name_of(second)}", pair) for pair in pairs]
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
            other.covariate: other.factors[1 - other.factors.index(term.factors[0])]
            for other in self.terms
            if len(term.factors) == 1 and len(other.factors) == 2 and term.factors[0] in other.factors
        }
        for partner in partners.values():
            cells += _crossed([*sides, partner.reference_cells(rows, people)])
        return cells


def _crossed(sides: Sequence[Sequence[Mask]]) -> list[Mask]:
    return [np.logical_and.reduce(masks) for masks in product(*sides)]


async def _factors(pool: Pool, formula: Formula, main: Main, sample: Sample) -> list[Factor]:
    if formula.levels(main):
        return await _level_factors(pool, formula, main, sample)
    name, label = field_of(main), formula.label(main)
    if isinstance(main, Transformed):
        key = pool.identify(main.transform, name)
        return [Factor(name_of(main), f"{main.transform} of {label}", key, name, _TRANSFORMS[main.transform])]
    unit = formula.contract.fields[name].unit or "unit"
    linear = Factor(name, f"{label}, per {unit}", pool.identify("number", name), name)
    if not isinstance(main, Spline):
        return [linear]
    factors = [replace(linear, label=f"{label}, spline term 1")]
    for at in range(1, len(main.knots) - 1):
        key = pool.identify(f"curve {at} of {main.knots}", name)
        curve = partial(_spline_curve, main.knots, main.knots[at - 1])
        factors.append(Factor(name + "'" * at, f"{label}, spline term {at + 1}", key, name, curve))
    return factors


async def _level_factors(pool: Pool, formula: Formula, main: Main, sample: Sample) -> list[Factor]:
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
        return []

    # A protected contrast with a small reference level could never be given, so the next level stands in.
    reference = next((level for level in held if not (pool.protected and is_small[level])), held[0])
    against = "" if reference == held[0] else f" vs {reference}"
    return [
        Factor(
            name=f"{name_of(main)}={level}{against}",
            label=f"{formula.label(main)}: {level} vs {reference}",
            key=pool.identify(f"{level!r} against {reference!r}", field),
            field=field,
            level=every.index(level),
            reference=every.index(reference),
            is_named=level != UNNAMED or not (pool.protected and is_small[level]),
        )
        for level in held
        if level != reference
    ]


def _spline_curve(knots: Sequence[float], knot: float, values: Numbers) -> Numbers:
    """Harrell's basis, as in rms::rcs."""
    *_, next_to_last, last = knots

    def cube(start: float) -> Numbers:
        return np.asarray(np.maximum(values - start, 0) ** 3 / (last - knots[0]) ** 2)

    gap = last - next_to_last
    return cube(knot) - cube(next_to_last) * (last - knot) / gap + cube(last) * (next_to_last - knot) / gap
