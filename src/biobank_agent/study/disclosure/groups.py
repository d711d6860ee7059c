"""Groups of people, and who is in them at this site.

A *group* is a cohort at some sites, or one part of a split of another group. Its *definition* is a
key made from its conditions and sites. It never depends on who turns out to be in it.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Self

import numpy as np
from numpy.typing import NDArray

from biobank_agent.cohorts.evaluation import Categories, Column, Mask
from biobank_agent.cohorts.predicates import All, Predicate
from biobank_agent.study.disclosure.conditions import Requirement, Speller, joint_spelling
from biobank_agent.study.model.rows import Rows

Bits = NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class Split:
    parent: "Group"
    conditions: Sequence[Predicate]
    last_is_other: bool = False
    """The last part is a catch-all, which results leave out if it holds few."""


@dataclass(frozen=True, eq=False)
class Group:
    cohort: str
    sites: tuple[str, ...]
    condition: Predicate
    """Beyond those of its parent."""
    split_of: Split | None = None
    place: int = 0
    """Among the parts of the split."""

    @property
    def parent(self) -> "Group | None":
        return self.split_of.parent if self.split_of else None

    def split(self, conditions: Sequence[Predicate], last_is_other: bool = False) -> list["Group"]:
        """Nobody may meet two of the conditions. Their counts never add up to more than this group's."""
        split = Split(self, conditions, last_is_other)
        return [Group(self.cohort, self.sites, condition, split, at) for at, condition in enumerate(conditions)]

    def where(self, *conditions: Predicate) -> "Group":
        (part,) = self.split([All(all=list(conditions))])
        return part

    def narrowed_in_turn(self, conditions: Sequence[Predicate]) -> list["Group"]:
        """The steps of a funnel: this group, and then those left after each condition."""
        return [self, *(self.where(*conditions[: at + 1]) for at in range(len(conditions)))]

    def whole_condition(self) -> Predicate:
        if self.parent is None:
            return self.condition
        return All(all=[self.parent.whole_condition(), self.condition])

    def as_cohort(self) -> Self:
        """The same people, counted as a cohort with this definition would be."""
        return replace(self, condition=self.whole_condition(), split_of=None, place=0)


def key_of(*parts: object) -> str:
    return sha256(repr(parts).encode()).hexdigest()[:32]


class People:
    def __init__(self, rows: Rows, field_keys: Mapping[str, str], without_numbers: Collection[str] = ()) -> None:
        self.rows = replace(rows, columns=dict(rows.columns))
        self._field_keys = dict(field_keys)
        self._speller = Speller(self._field_keys.__getitem__, self._levels_of, without_numbers)
        self._requirements: dict[int, tuple[Predicate, list[Requirement]]] = {}
        self._meeting: dict[str, Bits] = {}
        self._everyone = np.packbits(np.ones(rows.size, bool))

    def identify(self, kind: str, *inputs: str | Predicate | Group) -> str:
        """The key of a quantity: its kind, with the fields, conditions and groups that it is about."""
        parts = []
        for item in inputs:
            if isinstance(item, str):
                parts.append(self._field_keys[item])
            elif isinstance(item, Group):
                parts.append(self.definition(item))
            else:
                parts.append(joint_spelling(self._requirements_of(item)))
        return key_of(kind, *parts)

    def define(self, key: str, values: Column) -> str:
        """Add a column that a method has worked out, as a field whose name is its key."""
        self.rows.columns[key] = values
        self._field_keys[key] = key
        return key

    def definition(self, group: Group) -> str:
        return key_of(group.sites, joint_spelling(self._all_requirements(group)))

    def members(self, group: Group) -> Mask:
        return np.unpackbits(self._bits(group), count=self.rows.size).view(bool)

    def count(self, group: Group) -> int:
        return int(np.bitwise_count(self._bits(group)).sum())

    def _bits(self, group: Group) -> Bits:
        if self.rows.site not in group.sites:
            return np.zeros_like(self._everyone)
        bits = self._everyone
        for requirement in self._all_requirements(group):
            # Each condition is worked out once, however many groups share it.
            if requirement.spelling not in self._meeting:
                self._meeting[requirement.spelling] = np.packbits(self.rows.truth(requirement.predicate).true)
            bits = bits & self._meeting[requirement.spelling]
        return bits

    def _all_requirements(self, group: Group) -> list[Requirement]:
        inherited = self._all_requirements(group.parent) if group.parent else []
        return inherited + self._requirements_of(group.condition)

    def _requirements_of(self, predicate: Predicate) -> list[Requirement]:
        if isinstance(predicate, All):
            return [requirement for part in predicate.all for requirement in self._requirements_of(part)]
        if id(predicate) not in self._requirements:  # the predicate is kept too, so that its id stays its own
            self._requirements[id(predicate)] = predicate, self._speller.requirements(predicate)
        return self._requirements[id(predicate)][1]

    def _levels_of(self, name: str) -> Sequence[str]:
        column = self.rows.column(name)
        return column.levels if isinstance(column, Categories) else ()
