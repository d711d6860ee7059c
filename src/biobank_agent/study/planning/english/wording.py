"""The planner's English, read from its data files.

A *cue* is a kind of phrase, such as "adjusted for". It may lend weight to roles for the variable before
it or after it. A *stem* is what the forms of a word have in common.
"""

import re
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import NamedTuple

from biobank_agent.cohorts.tables import items
from biobank_agent.cohorts.words import Words, name_words, words_of
from biobank_agent.study.methods.registry import METHODS
from biobank_agent.study.planning.columns.naming import root, roots_of
from biobank_agent.study.planning.findings import read_table


class Weights(NamedTuple):
    before: dict[str, float]
    after: dict[str, float]


@cache
def cue_phrases() -> dict[Words, str]:
    """A method's keywords are cues, under its tool's name."""
    phrases = {words_of(phrase): row["cue"] for row in read_table("cues") for phrase in items(row["phrases"])}
    for tool, method in METHODS.items():
        phrases |= {words_of(phrase): tool for phrase in method.keywords}
    return phrases


@cache
def everyday_phrases() -> dict[Words, str]:
    """Cues that give way to any variable that the words could name."""
    return {words_of(phrase): row["cue"] for row in read_table("everyday") for phrase in items(row["phrases"])}


@cache
def cues_by_root() -> dict[str, str]:
    """For the forms of a word that no table lists."""
    phrases = everyday_phrases() | cue_phrases()
    return {root(words[0]): cue for words, cue in phrases.items() if len(words) == 1 and len(words[0]) > 4}


@cache
def cue_weights() -> dict[str, Weights]:
    def parsed(cell: str) -> dict[str, float]:
        return {role: float(weight) for role, weight in map(str.split, items(cell))}

    return {row["cue"]: Weights(parsed(row["before"]), parsed(row["after"])) for row in read_table("cues")}


@cache
def word_list(name: str) -> tuple[str, ...]:
    return next(items(row["words"]) for row in read_table("word_lists") if row["list"] == name)


@cache
def listed_stems(name: str) -> frozenset[str]:
    return frozenset(stem for phrase in word_list(name) for stem in stems_of(phrase))


def telling(found: Iterable[str]) -> set[str]:
    """Those stems that say what a name is of."""
    return set(found) - listed_stems("link") - listed_stems("silent") - listed_stems("incidental")


@cache
def comparatives() -> dict[str, tuple[str, str]]:
    """As in older: the sign of "older than", and what it measures."""
    return {word: (row["sign"], row["measure"]) for row in read_table("comparatives") for word in items(row["words"])}


@cache
def opposites() -> dict[str, str]:
    """Each word with what it denies."""
    return {word: row["denies"] for row in read_table("opposites") for word in items(row["words"])}


@cache
def synonyms() -> dict[Words, list[Words]]:
    """Each phrase, as stems, with the others that mean the same."""
    found: dict[Words, list[Words]] = {}
    for row in read_table("synonyms"):
        group = [stems_of(phrase) for phrase in items(row["phrases"])]
        for phrase in group:
            found.setdefault(phrase, []).extend(other for other in group if other != phrase)
    return found


def stems(words: Iterable[str]) -> Words:
    return tuple(stem for word in words for stem in _stems(word))


@lru_cache(maxsize=2**14)
def stems_of(text: str) -> Words:
    return stems(name_words(text))


@lru_cache(maxsize=2**14)
def _stems(word: str) -> Words:
    """Roots of roots, since "educational" is two endings from its root. "Higher" is not "high"."""
    if (
        word in comparatives()
        or word in word_list("unchanging")
        or re.fullmatch("i+[abc]?", word)
        or not word[-1].isalnum()
    ):
        return (word,)
    return tuple(root(each) if each.startswith(root(each)) else each for each in roots_of([word]))
