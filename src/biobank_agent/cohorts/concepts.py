"""What biobanks commonly hold, read from the data files."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Literal

from biobank_agent.cohorts.tables import items, read_table
from biobank_agent.cohorts.words import Words, name_words

YES_NO = ("no", "yes")
LAB_NAME_EXTRAS = r"(?i)\[.*?\]|/hemoglobin\.total| by .*| in (serum|plasma|blood)(,? (or )?(serum|plasma|blood))*"
"""What a laboratory adds to the name of what it measures: "Glucose [Mass/volume] in Blood"."""


@dataclass(frozen=True)
class Concept:
    name: str
    label: str
    type: Literal["number", "category", "date"]
    synonyms: tuple[str, ...] = ()
    """One that starts with = names a column, but is too vague in a sentence."""
    unit: str | None = None
    other_units: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    """Other usual units. One of another dimension has the multiplier, and perhaps offset, that gives `unit`."""
    typical: tuple[float, ...] = ()
    """Where an adult cohort's median usually lies. It tells the usual units apart."""
    possible: tuple[float, ...] = ()
    """Where any cohort's median can lie."""
    cuts: tuple[float, ...] = ()
    levels: tuple[str, ...] = ()
    rare_levels: tuple[str, ...] = ()
    """Those of `levels` that a study lists only if a site holds them."""
    traits: frozenset[str] = frozenset()
    """ordered; open (it takes any further level); standalone (a level names it: "women"); complete (a column must
    hold every level); condition; drug; treatment; count."""
    definition: str | None = None
    """A phrase that is true for the last of two levels and false for the first."""
    codes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Code prefixes, by code system."""
    members: tuple[str, ...] = ()
    """The drugs of a class."""

    @cached_property
    def names(self) -> tuple[str, ...]:
        return (self.name.replace("_", " "), self.label, *(name for name in self.synonyms if name[:1] != "="))


def _numbers(cell: str) -> tuple[float, ...]:
    return tuple(map(float, cell.split()))


def _read() -> Iterator[Concept]:
    for row in read_table("measures"):
        others = (unit.partition("=") for unit in items(row["other_units"]))
        yield Concept(
            row["name"],
            row["label"],
            "number",
            items(row["synonyms"]),
            unit=row["unit"] or None,
            other_units={unit: _numbers(by.replace("+", " ")) for unit, _, by in others},
            typical=_numbers(row["typical"]),
            possible=_numbers(row["possible"]),
            cuts=_numbers(row["cuts"]),
        )
    for row in read_table("categories"):
        levels = items(row["levels"])
        yield Concept(
            row["name"],
            row["label"],
            "category",
            items(row["synonyms"]),
            levels=tuple(level.lstrip("?") for level in levels),
            rare_levels=tuple(level[1:] for level in levels if level.startswith("?")),
            traits=frozenset(row["traits"].split()),
            definition=row["definition"] or None,
        )
    for table, trait, system in (("conditions", "condition", "icd10"), ("drugs", "drug", "atc")):
        for row in read_table(table):
            yield Concept(
                row["name"],
                row["label"],
                "category",
                items(row["synonyms"]),
                levels=YES_NO,
                traits=frozenset([trait]),
                codes={system: items(row[system])},
                members=items(row.get("members", "")),
            )
    for row in read_table("dates"):
        yield Concept(row["name"], row["label"], "date", items(row["synonyms"]))


@cache
def concepts() -> dict[str, Concept]:
    return {concept.name: concept for concept in _read()}


@cache
def _by_letters() -> dict[str, list[tuple[Concept, int]]]:
    index: dict[str, list[tuple[Concept, int]]] = {}
    for concept in concepts().values():
        names = ["".join(name_words(name)) for name in (*concept.names[:2], *concept.synonyms)]
        for letters in dict.fromkeys(names):
            index.setdefault(letters, []).append((concept, max(0, names.index(letters) - 1)))
    return index


def concepts_called(words: Words) -> list[tuple[Concept, int]]:
    """Each with the name's place among its synonyms. Where the words are divided does not matter."""
    return _by_letters().get("".join(words), [])


def concept_named(name: str) -> Concept | None:
    """By its own name or by a synonym."""
    return concepts().get(name) or next((concept for concept, _ in concepts_called(name_words(name))), None)
