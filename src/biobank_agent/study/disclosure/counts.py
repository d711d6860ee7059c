"""The sizes of groups. A group is counted once, and that count serves every analysis.

Under protection a cohort's size gets its own noise. The parts of a split get theirs, and are then
adjusted to add up to their parent. Otherwise a long Table 1 would give many noisy copies of one
size, whose average is the true one.
"""

from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from biobank_agent.cohorts.evaluation import Mask
from biobank_agent.study.disclosure.conditions import contains
from biobank_agent.study.disclosure.groups import Group, People, Split, key_of
from biobank_agent.study.disclosure.modes import Mode
from biobank_agent.study.pooling.tasks import Integers, Task, are_small, both, gather, gather_by_key, sum_counts

T = TypeVar("T")


@dataclass(frozen=True)
class Size:
    shown: int | None
    """None is too few to show."""
    true: int | None
    """For use within this package. Under protection a small count is never pooled, and is None."""
    estimate: float = 0
    """Under protection, a noised guess at a count that is too few to show."""

    @property
    def is_empty(self) -> bool:
        """Nobody or, under protection, few."""
        return not self.true


_FEW = Size(None, None)


class Counts:
    def __init__(self, people: People, mode: Mode, cohorts: Sequence[Group] = ()) -> None:
        """`cohorts` are those whose sizes the results give."""
        self.people = people
        self.mode = mode
        self.cohorts = cohorts
        self._tasks: dict[str, Task[Any]] = {}
        self._splits: dict[Split, Task[list[Size]]] = {}

    def once(self, key: str, start: Callable[[], Coroutine[Any, Any, T]]) -> Task[T]:
        if key not in self._tasks:
            self._tasks[key] = Task(start())
        return self._tasks[key]

    async def size(self, group: Group) -> Size:
        if group.split_of is None:
            return await self._cohort_size(group)
        if group.split_of not in self._splits:
            self._splits[group.split_of] = Task(self._split(group.split_of))
        return (await self._splits[group.split_of])[group.place]

    async def cohort_sizes(self) -> dict[str, Size]:
        return await gather_by_key({group.cohort: self.size(group) for group in self.cohorts})

    async def required(self, group: Group) -> tuple[int, int]:
        """The shown and the true size of a group that is about to be measured."""
        size = await self.size(group)
        if size.shown is None or size.true is None:
            raise self.mode.too_few()
        return size.shown, size.true

    async def small_and_empty(self, key: str, own: Integers) -> tuple[Mask, Mask]:
        """Which of these cells are small, and which are known to be empty."""
        if self.mode.protected:
            thresholds = self.mode.thresholds(key, own.size).reshape(own.shape)
            return await are_small(key, own, thresholds), np.zeros(own.shape, bool)
        totals = await sum_counts(key, own)
        return totals < self.mode.min_cell, totals == 0

    async def unless_small(self, label: str, own: Integers, thresholds: Integers) -> Integers:
        """Pooled counts. Under protection the blinded test comes first, and a small count is -1."""
        if not self.mode.protected:
            return await sum_counts(label, own)
        small = await are_small(label, own, thresholds)
        return np.where(small, -1, await sum_counts(label, np.where(small, 0, own)))

    def _exact(self, count: int) -> Size:
        return Size(count if count >= self.mode.min_cell else None, count)

    async def _pooled(self, keys: list[str], own: list[int]) -> list[int]:
        thresholds = np.array([self.mode.threshold(key) for key in keys])
        totals: list[int] = (await self.unless_small(key_of(*keys), np.array(own), thresholds)).tolist()
        return totals

    async def on_its_own(self, group: Group) -> Size:
        key = self.people.definition(group)

        async def count() -> Size:
            (true,) = await self._pooled([key], [self.people.count(group)])
            if not self.mode.protected:
                return self._exact(true)
            noised = true + self.mode.count_noise(key)
            return _FEW if true < 0 or noised < self.mode.min_cell else Size(noised, true)

        return await self.once(key, count)

    async def _cohort_size(self, group: Group) -> Size:
        if not self.mode.protected:
            return await self.on_its_own(group)
        return await self.once(f"cohort {self.people.definition(group)}", lambda: self._within_others(group))

    async def _within_others(self, group: Group) -> Size:
        """Noise must not make a cohort larger than one that contains it."""
        others = [other for other in self.cohorts if other.sites == group.sites]
        own, *sizes = await gather(map(self.on_its_own, [group, *others]))
        for other, size in zip(others, sizes, strict=True):
            if not (own.true and own.shown and size.true and size.shown):
                continue
            if size.shown < own.shown and size.true >= own.true and contains(other.condition, group.condition):
                own = Size(size.shown, own.true)
        return own

    async def _split(self, split: Split) -> list[Size]:
        parent = split.parent
        parts = parent.split(split.conditions)
        keys = [self.people.definition(part) for part in parts]
        own = [self.people.count(part) for part in parts]
        if not self.mode.protected:
            return [self._exact(true) for true in await self._pooled(keys, own)]

        # Those in none of the parts, such as people without a value, are one more cell.
        keys.append(key_of("the rest of", self.people.definition(parent), *sorted(keys)))
        own.append(self.people.count(parent) - sum(own))
        whole, true = await both(self.size(parent), self._pooled(keys, own))
        large = [at for at, count in enumerate(true) if count >= 0]
        if whole.shown is None or whole.true is None or not large:
            return [_FEW] * len(parts)

        # Parts shown as "few" keep a noised share of the whole. Few that go unmentioned count with the parts.
        listed = len(parts) - split.last_is_other
        few_parts = sum(count < 0 for count in true[:listed])
        set_aside = 0
        if few_parts:
            in_small_cells = whole.true - sum(true[at] for at in large)
            set_aside = min(max(in_small_cells + self.mode.count_noise(f"few {keys[-1]}"), 0), whole.shown)
        shown = self.adjusted([true[at] for at in large], [keys[at] for at in large], whole.shown - set_aside)
        sizes = [Size(None, None, set_aside / max(few_parts, 1))] * listed + [_FEW] * (len(keys) - listed)
        for at, count in zip(large, shown, strict=True):
            sizes[at] = Size(count, true[at]) if count >= self.mode.min_cell else Size(None, None, count)
        return sizes[:-1]

    def adjusted(self, true: Sequence[int], keys: Sequence[str], total: int) -> list[int]:
        """Noised counts, scaled to add up to `total`. Whole-number arithmetic gives every site the same."""
        noised = [max(count + self.mode.count_noise(key), 1) for count, key in zip(true, keys, strict=True)]
        noised_total = sum(noised)
        shares = [divmod(count * total, noised_total) for count in noised]
        counts = [whole for whole, _ in shares]
        by_remainder = sorted(range(len(keys)), key=lambda at: (-shares[at][1], keys[at]))
        for at in by_remainder[: total - sum(counts)]:
            counts[at] += 1
        return counts
