"""Mending typing slips."""

from collections.abc import Collection

from rapidfuzz import process
from rapidfuzz.distance import OSA


def mended(word: str, known: Collection[str]) -> str | None:
    """The one known word that is a slip away. The start must agree, or "hypotension" would become its opposite."""
    if len(word) < 5 or not word.isalpha() or word in known:
        return None
    slips = 2 if len(word) > 9 else 1
    near = process.extract(word, known, scorer=OSA.distance, score_cutoff=slips, limit=4)
    fitting = [(distance, other) for other, distance, _ in near if other.startswith(word[: 5 if distance > 1 else 1])]
    best = [other for distance, other in fitting if distance == fitting[0][0] and len(other) > 3]
    return best[0] if len(best) == 1 else None
