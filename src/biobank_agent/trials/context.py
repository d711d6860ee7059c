"""What the lines around a line do to it: headings, alternatives and notes."""

import re
from collections import defaultdict
from collections.abc import Sequence

from biobank_agent.cohorts.predicates import AnyOf, Predicate, all_of
from biobank_agent.trials.lines import Line
from biobank_agent.trials.wording import says_only

_UNDER = "It holds only as a part of the line that it is listed under."
_QUALIFIED = "The next line qualifies it."
_CHOICE = re.compile(r"\b(one|either|any)\b", re.IGNORECASE)
_TOGETHER = re.compile(r"\b(all|each|every|both)\b|\b(with|defined \w+)\W*$", re.IGNORECASE)
_TIMED = re.compile(r"(\bwithin|≤|=<|<=) ?\d+ (days|weeks|hours)\b|\bonly if\b", re.IGNORECASE)
_QUALIFIES = re.compile(r"\W*(note|n\.?b\b|except|however|unless|but\b|this (criterion|does not))", re.IGNORECASE)
_UNSUPPORTED = re.compile(
    r"\([^()]{0,60}\b(transfus|growth factor|blood (product|component))[^()]{0,200}\)", re.IGNORECASE
)
_EXAMPLES = re.compile(r"\b(including|such as|any of)\b", re.IGNORECASE)
_EXACT = re.compile(r"[<>≤≥]|\b(within|nyha|new york heart)\b", re.IGNORECASE)


class Context:
    def __init__(self, lines: Sequence[Line]) -> None:
        self._lines = lines
        self.children: dict[int | None, list[int]] = defaultdict(list)
        for at, line in enumerate(lines):
            self.children[line.parent].append(at)
        self.hindrances: list[str | None] = [None] * len(lines)
        """What stops each line from being applied on its own."""
        for siblings in self.children.values():
            self._mark_joined([at for at in siblings if lines[at].kind == "inclusion"], "or")
            self._mark_joined([at for at in siblings if lines[at].kind == "exclusion"], "and")
        self._mark_qualified()
        self._mark_scoped()

    def can_have_rule(self, at: int) -> bool:
        """Its own, or a part in its heading's."""
        parent = self._lines[at].parent
        in_heading = parent is not None and not self.hindrances[parent] and _can_combine(self._lines[parent])
        return in_heading or not self.hindrances[at]

    def combined(self, at: int, predicates: Sequence[Predicate | None]) -> Predicate | None:
        """A heading's rule: "one of the following" among inclusions, or "all of the following" among exclusions."""
        line, parts = self._lines[at], list(filter(None, predicates))
        leaves = not any(self.children[child] or self.hindrances[child] != _UNDER for child in self.children[at])
        if not (leaves and parts and len(parts) == len(predicates) and _can_combine(line)):
            return None
        if line.kind == "inclusion":
            return AnyOf(any=parts) if _CHOICE.search(line.text) and "includ" not in line.text.lower() else None
        return all_of(parts) if re.search(r"(?i)\ball\b", line.text) else None

    def _mark_joined(self, siblings: Sequence[int], joint: str) -> None:
        """A joint binds a whole nested list, but only its neighbours among a section's own lines."""
        parent = self._lines[siblings[0]].parent if siblings else None
        nested = parent is not None and not _is_section(self._lines[parent])
        ending = r"\bor\W{0,3}$" if joint == "or" else r"\band\W{0,3}$"
        for place, at in enumerate(siblings):
            text = self._lines[at].text
            starts, ends = re.match(rf"(?i)\W{{0,3}}{joint}\b", text), re.search(ending, text[-12:], re.IGNORECASE)
            if starts or ends:
                for other in siblings if nested else siblings[max(0, place - bool(starts)) : place + 1 + bool(ends)]:
                    self.hindrances[other] = f'It is joined to another line by "{joint}".'
                if nested:
                    return

    def _mark_qualified(self) -> None:
        for at, (line, following) in enumerate(zip(self._lines, self._lines[1:], strict=False)):
            if _QUALIFIES.match(following.text) and line.kind == following.kind and following.parent != at:
                self.hindrances[at] = self.hindrances[at] or _QUALIFIED

    def _mark_scoped(self) -> None:
        lines, found = self._lines, self.hindrances
        headings = {each for line in lines for each in (line.parent, line.follows) if each is not None}
        plain = {at for at in headings if _is_plain_list(lines[at])}
        of_examples = {at for at in headings if _lists_examples(lines[at])}

        def scopes(heading: int | None, line: Line) -> bool:
            exact = heading in of_examples and _EXACT.search(line.text)
            return heading is not None and heading not in plain and not exact

        unheaded = all(line.kind == "inclusion" for line in lines)
        mentions = (at for at, line in enumerate(lines) if unheaded and re.search(r"(?i)\bexclusions?\b", line.text))
        sure_until = next(mentions, len(lines))
        for at, line in enumerate(lines):
            if at > sure_until:
                found[at] = "It may be an exclusion whose heading was not recognised."
            elif lines[-1].population:
                found[at] = "The text has criteria for more than one group of people."
            elif scopes(line.parent, line):
                found[at] = _UNDER
            elif line.parent is not None and found[line.parent] and found[line.parent] != _QUALIFIED:
                found[at] = found[line.parent]
            elif scopes(line.follows, line):
                found[at] = "It may belong to a list that an earlier line opens."


def only_introduces(heading: str) -> bool:
    """Whether a heading asks nothing beyond the lines under it."""
    return says_only(_TIMED.sub("", heading), "plain", "organs", "faults", "bars", "admits")


def _is_plain_list(line: Line) -> bool:
    """Whether each line under this one is a criterion by itself."""
    if line.kind == "inclusion":
        heading = _UNSUPPORTED.sub("", _TIMED.sub("", line.text))
        return not _CHOICE.search(heading) and says_only(heading, "plain", "organs", "admits")
    return not _binds(line.text) and says_only(line.text, "plain", "organs", "faults", "bars", "admits")


def _lists_examples(line: Line) -> bool:
    """Under "serious heart disease, including", a line with a limit of its own says what is serious enough."""
    vague = says_only(line.text, "plain", "organs", "faults", "bars", "admits", "illness")
    return line.kind == "exclusion" and vague and bool(_EXAMPLES.search(line.text)) and not _binds(line.text)


def _binds(heading: str) -> bool:
    """Whether an exclusion's heading joins or denies the lines under it."""
    together = _TOGETHER.search(heading) and not _CHOICE.search(heading)
    return bool(together or re.search(r"(?i)\bnot\b(?! (be )?eligible| limited| to be)", heading))


def _can_combine(heading: Line) -> bool:
    return says_only(heading.text, "plain", "organs", "admits")


def _is_section(line: Line) -> bool:
    return line.depth == 0 and says_only(line.text, "plain", "admits", "bars")
