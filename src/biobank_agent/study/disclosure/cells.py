"""Counts that are shown side by side, so that one could follow from the others: tables and funnels."""

from collections.abc import Sequence
from dataclasses import dataclass

from biobank_agent.study.disclosure.counts import Counts
from biobank_agent.study.disclosure.groups import Group, key_of
from biobank_agent.study.model.tables import FEW, Count
from biobank_agent.study.pooling.tasks import both, gather, sum_counts


@dataclass(frozen=True)
class Cells:
    shown: list[Count]
    total: int | None
    """Of the people in any of the cells."""
    empty: list[bool]
    """Nobody or, under protection, few."""
    for_tests: list[int | None] | None
    """None if a test would give a withheld cell away. A cell that is None has to be left out of the test."""


async def table(counts: Counts, parts: Sequence[Group]) -> Cells:
    """For all the parts of one split."""
    parent = parts[0].parent
    assert parent
    whole, sizes = await both(counts.size(parent), gather(map(counts.size, parts)))
    shown: list[Count] = [size.shown or FEW for size in sizes]
    empty = [size.is_empty for size in sizes]
    min_cell = counts.mode.min_cell
    if counts.mode.protected:
        total = round(sum(size.shown or size.estimate for size in sizes))
        if not any(size.shown for size in sizes):
            return Cells(shown, None, empty, None)
        return Cells(shown, total, empty, [size.shown for size in sizes])

    true = [size.true or 0 for size in sizes]
    small = [count for count in true if 0 < count < min_cell]
    if small and (sum(small) < min_cell or min(small) == min_cell - 1):
        _withhold_a_complement(shown, true, sum(small), min_cell)
    total = sum(true)
    return Cells(shown, total if whole.shown and total >= min_cell else None, empty, None if small else list(true))


def _withhold_a_complement(shown: list[Count], true: list[int], in_small_cells: int, min_cell: int) -> None:
    """The smallest cell, and the next too if that would leave the small ones only one possible value."""
    large = sorted((count, at) for at, count in enumerate(true) if count >= min_cell)
    for place, (count, at) in enumerate(large):
        shown[at] = None
        together = count + in_small_cells
        ceiling = large[place + 1][0] if place + 1 < len(large) else together
        if place or min(min_cell - 1, together - min_cell) > max(1, together - ceiling):
            return


async def funnel(counts: Counts, steps: Sequence[Group]) -> list[Count]:
    """The sizes of groups of which each lies within the one before."""
    first, last = await gather([counts.size(steps[0]), counts.size(steps[-1].as_cohort())])
    if first.shown is None:
        return [FEW] * len(steps)
    keys = [counts.people.definition(step) for step in steps]
    true: list[int] = (await sum_counts(key_of(*keys), [counts.people.count(step) for step in steps])).tolist()
    if counts.mode.protected:
        return _protected_funnel(counts, keys, true, first.shown, last.shown)

    min_cell = counts.mode.min_cell
    shown: list[Count] = []
    before = true[0]
    for count in true:
        beside_a_neighbour = 0 < before - count < min_cell or (last.shown and 0 < count - last.shown < min_cell)
        if count < min_cell:
            shown.append(FEW)
        elif beside_a_neighbour and count not in (first.shown, last.shown):
            shown.append(None)
        else:
            shown.append(count)
            before = count
    return shown


def _protected_funnel(counts: Counts, keys: list[str], true: list[int], first: int, last: int | None) -> list[Count]:
    """The people lost at each step are noised, and not those left: a person then bears on one count, not on all."""
    mode = counts.mode
    losses: dict[int, tuple[int, str]] = {}
    before = 0
    for at in range(1, len(true)):
        key = key_of("lost between", keys[before], keys[at])
        if true[before] - true[at] >= mode.threshold(key):
            losses[at] = true[before] - true[at], key
            before = at
    noised = [max(lost + mode.count_noise(key), 1) for lost, key in losses.values()]
    if last is not None and losses:
        lost, loss_keys = zip(*losses.values(), strict=True)
        noised = counts.adjusted(lost, loss_keys, max(first - last, 0))
    lost_at = dict(zip(losses, noised, strict=True))

    shown: list[Count] = [first]
    left = first
    for at in range(1, len(true)):
        left -= lost_at.get(at, 0)
        if last is None and (left < mode.min_cell or true[at] < mode.threshold(keys[-1])):
            left = 0
        shown.append(left or FEW)
    shown[-1] = min(last, first) if last else FEW
    return shown
