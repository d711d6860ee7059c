"""Eligibility text split into inclusion and exclusion lines, with their nesting."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from biobank_agent.trials.wording import says_only

Kind = Literal["inclusion", "exclusion"]
MAX_DEPTH = 12
_ESCAPE = re.compile(r"\\([^\w\s]|_)")
_MARKER = re.compile(
    r"(?P<bullet>[*+o–-]\s|[•·●▪◦○■➢►✓\uf0b7]|-(?=[A-Za-z]))|(?P<number>\(?\d{1,2}[.)）、](?!\d)|\d{1,2}\.\d{1,2}\.\s)"
    r"|(?P<letter>\(?(?:[a-z]|[ivx]{2,4})[.)]\s|\(?[A-Z][.)]\s|\([a-z]\))"
)
_SECTION = re.compile(r"\b(?:(?P<out>exclusions?|non[- ]?inclusion)|inclusions?)\b", re.IGNORECASE)
_RUN_IN = re.compile(
    r" (?<=[.;] )(?=(?:(?:Key|Main) )?(?:In|Ex)clusion Criteria\b)| (?<=[\w.;)] )(?=Exclusion [Cc]riteria:\s*\S)"
)
_ENDS_HEADING = re.compile(r"：|(?<=clusion criteria)(\.| [-–—])(?= \w)", re.IGNORECASE)
_BARRING = re.compile(r"\b(excluded?|ineligible|not (be )?eligible|not (to )?be (enrolled|included))\b", re.IGNORECASE)
_REFERS = re.compile(r"\b(meet|meets|meeting|fulfil\w*|appl\w+|before|prior|period|age|time)\b", re.IGNORECASE)
_GROUP = re.compile(r"\b(cohort|arm|part|group|phase|donor|control|sub-?study|only)s?\b", re.IGNORECASE)


@dataclass
class Line:
    kind: Kind
    text: str
    depth: int = 0
    parent: int | None = None
    """The position of the line that this one is listed under."""
    follows: int | None = None
    """An earlier line that opens a list without indenting it, so that this line may belong to it."""
    population: int = 0
    """Rises when the text starts its inclusion criteria afresh."""

    @property
    def opens_list(self) -> bool:
        return self.text.endswith((":", "："))


class _Row(NamedTuple):
    indent: int
    marker: str
    text: str


def _rows(text: str) -> Iterator[_Row]:
    """With Markdown undone, and wrapped lines joined."""
    parts: list[str] = []
    indent, marker = 0, ""
    for raw in (part for line in text.expandtabs(4).splitlines() for part in _RUN_IN.split(line)):
        body = " ".join(_ESCAPE.sub(r"\1", raw).replace("**", "").split())
        style = ""
        for _ in range(2):
            if found := _MARKER.match(body):
                style, body = style or found.lastgroup or "", body[found.end() :].strip()
        margin = len(raw) - len(raw.lstrip())
        unfinished = bool(parts) and not parts[-1].endswith((":", ";"))
        wrapped = margin > indent if marker else body[:1].islower() and not (parts and parts[-1].endswith("."))
        if body and unfinished and not style and wrapped and not _section(_Row(margin, style, body)):
            parts.append(body)
            continue
        if parts:
            yield _Row(indent, marker, " ".join(parts))
        parts, indent, marker = [body] if body else [], margin, style
    if parts:
        yield _Row(indent, marker, " ".join(parts))


def _is_general(heading: str) -> bool:
    return says_only(re.sub(r"(?i)\bnon\b", "", heading), "plain", "admits", "bars")


def _section(row: _Row) -> tuple[Kind, str, str] | None:
    """The kind that a heading starts, the heading, and any text after its colon."""
    heading, colon, rest = _ENDS_HEADING.sub(":", row.text, count=1).partition(":")
    heading = heading.lstrip("# ")
    found = list(_SECTION.finditer(heading))
    if not (found or colon):
        return None
    general = _is_general(heading)
    if len({bool(each["out"]) for each in found}) == 1:
        titled = not row.marker and len(heading) < 100 and not _REFERS.search(heading) and heading[-1] != "."
        bare = general and not _REFERS.search(heading) and not _BARRING.search(heading)
        announces = colon and not rest.strip() and "criteri" in heading.lower()
        if bare or announces or (titled and (colon or "criteri" in heading.lower() or len(heading) < 40)):
            return "exclusion" if found[0]["out"] else "inclusion", heading, rest.strip()
    if not row.marker and colon and not rest.strip() and general and _BARRING.search(heading):
        return "exclusion", heading, ""
    return None


def split_lines(text: str) -> list[Line]:
    lines: list[Line] = []
    kind: Kind = "inclusion"
    population, scope = 0, None
    above: list[tuple[_Row, int]] = []
    for row in _rows(text):
        if section := _section(row):
            general = _is_general(section[1])
            general &= not re.search(r"(?i)\b(one|either|any)\b", section[1]) or section[0] == "exclusion"
            population += general and (kind, section[0]) == ("exclusion", "inclusion") and _has_inclusions(lines)
            kind, above, scope = section[0], [], None
            if not general:
                scope = len(lines)
                lines.append(Line(kind, f"{section[1]}:", population=population))
            if not section[2]:
                continue
            row = next(_rows(section[2]), row)._replace(indent=row.indent, marker="bullet")
        if not row.marker and not row.indent and len(row.text) < 80 and _names_group(row.text):
            above, scope = [], len(lines)
            lines.append(Line(kind, row.text, population=population))
            continue
        follows = None
        while above and (len(above) >= MAX_DEPTH or not _is_under(row, above[-1][0], lines[above[-1][1]])):
            sibling, at = above.pop()
            if (sibling.indent, sibling.marker) == (row.indent, row.marker):
                childless = lines[at].opens_list and at == len(lines) - 1
                follows = at if childless else lines[at].follows
                break
        parent = above[-1][1] if above else scope
        depth = 0 if parent is None else lines[parent].depth + 1
        above.append((row, len(lines)))
        lines.append(Line(kind, row.text, depth, parent, follows, population))
    return lines


def _has_inclusions(lines: list[Line]) -> bool:
    return bool(lines) and (lines[0].kind == "inclusion" or lines[-1].population > 0)


def _names_group(text: str) -> bool:
    """As in "Cohort B:". It holds until the next such heading or section."""
    if re.match(r"(?i)(for )?(all|both) (cohorts|arms|parts|groups|phases)\W*$", text):
        return True
    return bool(_GROUP.search(text)) and (text.endswith(":") or len(text.split()) < 4)


def _is_under(row: _Row, upper: _Row, line: Line) -> bool:
    if row.indent != upper.indent:
        return row.indent > upper.indent + 1 or (row.indent > upper.indent and row.marker != upper.marker)
    if not upper.marker:
        if upper.text.endswith(".") and not re.search(r"(?i)\b(follow\w+|below|these)\b", upper.text):
            return False
        return bool(row.marker) or (line.opens_list and not row.text.endswith(":"))
    return row.marker != upper.marker and bool(row.marker) and (line.opens_list or row.marker == "letter")
