"""Mending typing slips. Most words that lie one letter from a known word are other words: fever, wrist, injection."""

import re
from collections.abc import Collection

from rapidfuzz import process
from rapidfuzz.distance import OSA

_ENDING = re.compile(r"(?:e|ed|en|ing|ly|al|ally|n)$")
_DOUBLED = re.compile(r"(.)\1")
_VOWEL = re.compile("[aeiouy]")


def mended(word: str, known: Collection[str]) -> str | None:
    """The one known word that is a slip away. The start must agree, or "hypotension" would become its opposite."""
    if len(word) < 5 or not word.isalpha() or word in known:
        return None
    slips = 2 if len(word) > 9 else 1
    near = process.extract(word, known, scorer=OSA.distance, score_cutoff=slips, limit=4)
    fitting = [(distance, other) for other, distance, _ in near if other.startswith(word[: 5 if distance > 1 else 1])]
    best = [other for distance, other in fitting if distance == fitting[0][0] and len(other) > 3]
    return best[0] if len(best) == 1 and _is_a_slip(word, best[0], fitting[0][0]) else None


def _is_a_slip(typed: str, meant: str, distance: float) -> bool:
    stems = [{word, _ENDING.sub("", word)} for word in (typed, meant)]
    if stems[0] & stems[1] or sorted(_DOUBLED.sub(r"\1", typed)) == sorted(_DOUBLED.sub(r"\1", meant)):
        return True
    dropped = distance == 1 and len(typed) < len(meant)
    vowels = _VOWEL.sub("", typed) == _VOWEL.sub("", meant)
    return (len(meant) > 5 and dropped) or (len(meant) > 6 and vowels) or (distance == 1 and len(meant) > 10)
