"""A review's words, arranged for the page."""

import re
from dataclasses import dataclass
from difflib import SequenceMatcher

from biobank_agent.study.review import FieldReview, Support


@dataclass(frozen=True)
class Supply:
    support: Support
    sites: list[str]

    @property
    def lines(self) -> list[str]:
        """The column, and then each recoding on a line of its own."""
        column, bracket, recodings = self.support.how.partition('" (')
        if not (bracket and recodings.endswith(")")):
            return [self.support.how]
        return [f'{column}"', *recodings[:-1].split("; ")]


def supplies(field: FieldReview) -> list[Supply]:
    """Sites that supply it in the same way are shown once."""
    alike: dict[tuple[str, ...], Supply] = {}
    for site, support in field.sites.items():
        alike.setdefault((support.status, support.how, *support.remarks), Supply(support, [])).sites.append(site)
    return list(alike.values())


def sorted_changes(changes: list[str]) -> tuple[list[str], list[str]]:
    """The changes that matter most, and then the fields and mappings that merely came or went with them."""
    minor = [line for line in changes if re.match("(Added|Removed) (?!cohort |analysis |site )", line)]
    major = [line for line in changes if line not in minor]
    return (major, minor) if major else (minor, [])


def marked_change(line: str) -> list[tuple[str, str]]:
    """A "Changed ... (was: ...)" line as runs of words, each tagged span, del or ins."""
    found = re.fullmatch(r"(Changed .*?:) (.*) \(was: (.*)\)", line)
    if not found or line.count(" (was: ") > 1:
        return [("span", line)]
    new, old = found[2].split(), found[3].split()
    runs = [("span", found[1])]
    for kind, old_start, old_end, start, end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        gone, come = " ".join(old[old_start:old_end]), " ".join(new[start:end])
        runs += [("span", come)] if kind == "equal" else [("del", gone), ("ins", come)]
    return [(tag, words) for tag, words in runs if words]
