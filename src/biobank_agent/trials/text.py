"""Results as text for a terminal."""

import textwrap
from collections.abc import Iterator, Sequence
from datetime import datetime

from biobank_agent.trials.candidates import Candidate, Search
from biobank_agent.trials.criteria import Criteria
from biobank_agent.trials.demo import LABEL
from biobank_agent.trials.grounding import Blocked, Claim, Verification
from biobank_agent.trials.models import BOUNDARY
from biobank_agent.trials.pages import Page


def spoken(code: str | None) -> str:
    """PHASE1/PHASE2 as "Phase 1/2"."""
    if code in (None, "NA"):
        return "No phase"
    return str(code).replace("/PHASE", "/").replace("PHASE", "PHASE ").replace("_", " ").capitalize()


def wrapped(text: str, indent: str = "", hanging: int = 0) -> str:
    return textwrap.fill(text, 110, initial_indent=indent, subsequent_indent=" " * (len(indent) + hanging))


def _dated(as_of: datetime | None) -> list[str]:
    return [f"Facts as read on {as_of:%Y-%m-%d at %H:%M} UTC."] if as_of else []


def _blocked(claims: Sequence[Blocked]) -> Iterator[str]:
    for claim in claims:
        verdict = "false" if claim.verdict == "false" else "could not check"
        yield f"BLOCKED ({verdict}): {_claim(claim)}"
        yield from (wrapped(reason, "    ") for reason in claim.reasons)


def _claim(claim: Claim) -> str:
    return " ".join(" ".join(filter(None, [claim.nct_id, claim.intervention])).split())


def _details(place: int, candidate: Candidate) -> Iterator[str]:
    yield wrapped(f"{candidate.nct_id}: {candidate.title}", f"\n{place}. ")
    lines = [f"Score: {'; '.join(candidate.reasons)}"]
    lines += [f"Also tests: {'; '.join(candidate.also_tested)}"] if candidate.also_tested else []
    lines += [f"Stopped: {candidate.why_stopped}"] if candidate.why_stopped else []
    lines += [f"PMID {paper.pmid}: {paper.title} {paper.caveat or ''}" for paper in candidate.papers]
    lines += [f"Mechanism: {candidate.mechanism.text} ({candidate.mechanism.label})"] if candidate.mechanism else []
    yield from (wrapped(line, "   ", 2) for line in (*lines, *filter(None, [candidate.url])))


def of_search(search: Search) -> str:
    rows = [("#", "Trial", "Intervention", "Phase", "Status", "Papers", "Score", "")]
    for place, each in enumerate(search.candidates, 1):
        name, flag = " ".join(each.intervention.split()), "" if each.on_condition else "off-condition"
        cells = (spoken(each.phase), spoken(each.status), str(len(each.papers)), f"{each.score:g}", flag)
        rows.append((str(place), each.nct_id, name if len(name) <= 32 else f"{name[:31]}…", *cells))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    lines = [LABEL, ""] if search.invented else []
    lines += table if search.candidates else [f"No verified candidate for '{search.condition}'."]
    lines += [line for place, each in enumerate(search.candidates, 1) for line in _details(place, each)]
    dates = _dated(min((each.as_of for each in search.candidates), default=None))
    return "\n".join([*lines, "", *_blocked(search.blocked), *search.notes, *dates, wrapped(BOUNDARY)])


def of_verification(result: Verification) -> str:
    passed = [f"passed: {_claim(claim)}" for claim in result.passed]
    total = f"{len(result.passed)} passed, {len(result.blocked)} blocked."
    return "\n".join([*passed, *_blocked(result.blocked), *result.notes, total, *_dated(result.as_of)])


def of_criteria(found: Criteria) -> str:
    lines = [LABEL] if found.invented else []
    lines += [wrapped(f"{found.nct_id}: {found.title} ({spoken(found.status)})")] if found.nct_id else []
    kind = None
    for each in found.criteria:
        if kind != (kind := each.kind):
            lines.append(f"\n{each.kind.capitalize()}")
        indent = "  " * (each.depth + 1)
        lines.append(wrapped(each.text, f"{indent}{'[rule]' if each.checkable else '[text]'} "))
        by = {"model": " (proposed by a model)", "reviewer": " (corrected by a reviewer)"}.get(each.source, "")
        if each.checkable:
            lines += [wrapped(said, f"{indent}       ", 2) for said in (f"= {each.reading}{by}", *each.notes)]
    count = sum(each.checkable for each in found.criteria)
    total = f"\n{count} of {len(found.criteria)} lines are checkable rules. A person must read the others."
    return "\n".join([*lines, total, *found.notes, *_dated(found.as_of)]).lstrip()


def of_page(page: Page) -> str:
    signs = [sign for event in page.log for sign in event.get("signs", ())]
    warning = [f"INJECTION DETECTED. The page has text that {', '.join(signs)}."] if signs else []
    by = ["Summary, written by a model from untrusted text:"] if page.summary_source == "model" else []
    return "\n".join([page.url, *warning, *by, page.summary, *_dated(page.as_of)])
