"""Labels that fit a figure."""

import textwrap
from collections.abc import Sequence
from itertools import groupby
from os.path import commonprefix

_HEAD = 10


def short(label: str, width: int = 42) -> str:
    line = "".join(character if character.isprintable() else " " for character in label)
    return line if len(line) <= width else line[: width - 1] + "…"


def short_but_distinct(labels: Sequence[str], width: int = 42) -> list[str]:
    """Labels that would be cut to the same text lose the words that they share instead."""
    shown = {label: short(label, width) for label in labels}
    if len(set(shown.values())) < len(shown) and width >= _HEAD:
        room = min(_HEAD, width // 3)
        for _, alike in groupby(sorted(shown), key=lambda label: label[:room]):
            some = list(alike)
            shared = commonprefix(some)  # noqa: RUF071  these are not paths
            cut = max(shared.rfind(" "), shared.rfind("_"), len(shared) - _HEAD) + 1
            if len(some) > 1 and cut > room:
                head = short(shared, room)
                tails = short_but_distinct([label[cut:] for label in some], width - room)
                shown |= {label: head + tail for label, tail in zip(some, tails, strict=True)}
    return [shown[label] for label in labels]


def two_lines(labels: Sequence[str], width: int) -> list[str]:
    """As far as the words allow. A third line would run into the next label."""
    wrapped = (textwrap.wrap(label, width) or [""] for label in short_but_distinct(labels, 2 * width - 8))
    return [f"{first}\n{' '.join(rest)}".rstrip() for first, *rest in wrapped]
