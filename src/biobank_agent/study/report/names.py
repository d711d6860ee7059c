"""File names from names that users chose."""

import re
from collections.abc import Iterable
from itertools import count


def file_stem(name: str) -> str:
    return re.sub(r"[^\w\-]+", "_", name)[:60].strip("-") or "_"


def file_stems(names: Iterable[str]) -> dict[str, str]:
    """Distinct even where the file system ignores case."""
    stems: dict[str, str] = {}
    taken: set[str] = set()
    for name in names:
        numbered = (file_stem(name) + (f"-{number}" if number > 1 else "") for number in count(1))
        stems[name] = next(stem for stem in numbered if stem.casefold() not in taken)
        taken.add(stems[name].casefold())
    return stems
