"""Wordings that say one thing for two, or say it out of order, put as the parser expects them."""

import re

from biobank_agent.cohorts.units import unit_named

_SIDE = r"(above|over|below|under|(?:older|younger|more|less) than)"
_BOTH_SIDES = re.compile(rf"\b{_SIDE} (?:and|vs\.?|versus) {_SIDE} (\d+(?:\.\d+)?)( ?[\w%/]+)?", re.I)
_PEOPLE = r"(?:(?!(?:are|were|have|had)\b)[\w+-]+ ){0,2}[\w-]*(?:men|males|patients|people|ers|ics)"
_REWORDINGS = {
    r"(?<=\w)(?: \(yes(?: ?/ ?| or | vs\.? | versus )no\)| yes ?/ ?no\b)": "",
    rf"(how many|what \w+ of) ({_PEOPLE}),? and \1 ": r"\1 \2 versus ",
    r"(?:once|when|after|with) ([\w ,+-]{1,80}?) (?:is |are )?(?:taken into account|accounted for|held constant)": (
        r"adjusted for \1"
    ),
    r"(?:after )?taking ([\w ,+-]{1,80}?) into account": r"adjusted for \1",
    r"(?:chance|probability) that ([\w +-]{1,80}?) (?:is|are|will be) (?:still )?alive (?:after|at) ": (
        r"survival of \1 at "
    ),
    r"(?:treating|with) death as (?:a|the) (?=competing)": "",
    r"with (?:versus|vs\.?|compared (?:with|to)) without\b": "with and without",
    r"(?<=\w), ([^,.;?]{1,80}) only(?=[.;?]|$)": r", only \1",
    r"help ([\w +-]{1,80}?) (?:to )?(?:live|survive) longer": r"affect survival in \1",
    r"outlives?\b": "live longer than",
}


def spelled_in_full(written: str) -> str:
    for pattern, plain in _REWORDINGS.items():
        written = re.sub(rf"\b{pattern}", plain, written, flags=re.I)
    return _BOTH_SIDES.sub(_both_sides, written)


def _both_sides(found: re.Match[str]) -> str:
    """ "Above and below 65" names its limit once."""
    first, second, limit, following = found.groups("")
    return f"{first} {limit}{following if unit_named(following) else ''} versus {second} {limit}{following}"
