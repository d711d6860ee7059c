"""Variables that are one measure at two *moments*, as ALT before treatment and ALT at follow-up are."""

from collections.abc import Iterable, Mapping
from itertools import combinations
from typing import NamedTuple, TypeVar

from biobank_agent.cohorts.words import Words
from biobank_agent.study.planning.english.wording import listed_stems, stems_of, telling, word_list

T = TypeVar("T")
_MOMENTS = ("moment_before", "moment_after")


class Twin(NamedTuple):
    moment: str
    measure: Words
    """The stems that its name shares with its twin's."""

    @property
    def ways_to_say_when(self) -> list[Words]:
        return list(map(stems_of, word_list(self.moment)))


def twins_among(descriptions: Mapping[T, Iterable[str]]) -> dict[T, Twin]:
    dated = {}
    for key, texts in descriptions.items():
        for name in map(stems_of, texts):
            if len(moments := says_when(name)) == 1:
                dated[key] = Twin(moments[0], _measure(name))
    found: dict[T, Twin] = {}
    for (one, first), (other, second) in combinations(dated.items(), 2):
        if first.measure and first.measure == second.measure and first.moment != second.moment:
            found |= {one: first, other: second}
    return found


def says_when(name: Words) -> list[str]:
    return [it for it in _MOMENTS if any(_holds(name, stems_of(phrase)) for phrase in word_list(it))]


def _holds(name: Words, phrase: Words) -> bool:
    return any(name[at : at + len(phrase)] == phrase for at in range(len(name)))


def _measure(name: Words) -> Words:
    kept = telling(name).difference(*map(listed_stems, _MOMENTS))
    return tuple(stem for stem in name if stem in kept and stem.isalnum())
