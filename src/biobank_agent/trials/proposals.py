"""A model's readings of lines that the parser left. It may only reword a line; the parser still makes the predicate."""

import json
import re
from collections import Counter

from biobank_agent.cohorts.predicates import fields_of
from biobank_agent.cohorts.words import tokens_of, words_of
from biobank_agent.core.documents import Model
from biobank_agent.llm import ModelError
from biobank_agent.trials.criteria import Criteria, Criterion
from biobank_agent.trials.injection import signs_in, wrapped
from biobank_agent.trials.models import LanguageModel, ask
from biobank_agent.trials.reading import read_line
from biobank_agent.trials.session import Event
from biobank_agent.trials.wording import criteria_lexicon, field_concept

MAX_LINES = 200
_NEGATION = re.compile(r"\b(no|not|non|without|never|absence|free|negative)\b", re.IGNORECASE)
_PROVISO = re.compile(r"\b(if|unless|except|provided|other than|allowed|permitted)\b", re.IGNORECASE)
_TASK = """These are eligibility criteria of a clinical trial. Reword a line only if ALL of its meaning can be said
with the variables below; leave every other line out. Keep each number, unit and direction as written, and do not turn
an exclusion into its opposite. Write plain phrases such as "eGFR < 30 mL/min or dialysis",
"currently taking metformin", "stroke within 6 months", "ALT <= 2.5 x ULN" and "no diabetes"."""


class _Rewording(Model):
    line: int
    phrase: str


class _Rewordings(Model):
    rewordings: list[_Rewording]


def _numbers(text: str) -> Counter[float]:
    return Counter(token.number for token in tokens_of(text) if token.number is not None)


def _fault(criterion: Criterion, phrase: str) -> str | None:
    reading = read_line(phrase, criterion.kind)
    if reading.predicate is None or not fields_of(reading.predicate):
        return reading.problem or "It says nothing."
    if set(_numbers(phrase)) != set(_numbers(criterion.text)):
        return "It must use all the line's numbers, and no others."
    if any(limit not in reading.limits for limit in criterion.limits):
        return "It changes or drops a limit that the line states."
    if _PROVISO.search(criterion.text):
        return "The line has a condition or an exception."
    if not _numbers(phrase) and set(words_of(phrase)) < set(words_of(criterion.text)):
        return "It only leaves words out."
    if not criterion.limits and bool(_NEGATION.search(phrase)) != bool(_NEGATION.search(criterion.text)):
        return "It adds or drops a negation."
    return None


def with_proposals(found: Criteria, model: LanguageModel) -> Criteria:
    unread = [(at, each) for at, each in enumerate(found.criteria) if not each.checkable and each.stands_alone]
    flagged = {at for at, each in unread if signs_in(each.text)}
    log: list[Event] = [{"event": "injection_detected", "nct_id": found.nct_id, "line": at} for at in sorted(flagged)]
    # A line that the parser read and then doubted is ambiguous as written, and rewording would only hide that.
    unread = [(at, each) for at, each in unread if at not in flagged and (each.problem or "").startswith("Not under")]
    offered = dict([(at, each) for at, each in unread if each.source == "parser"][:MAX_LINES])
    if not offered:
        return found.revised(found.criteria, log=log)

    def fault(answer: _Rewording) -> str | None:
        return _fault(offered[answer.line], answer.phrase) if answer.line in offered else "There is no such line."

    variables = "; ".join(each.label for name, each in criteria_lexicon().concepts.items() if field_concept(name))
    lines = json.dumps([{"line": at, "kind": each.kind, "text": each.text} for at, each in offered.items()], indent=0)
    try:
        answers = ask(
            model,
            f"{_TASK}\n\nVariables: {variables}\n\n{wrapped(lines)}",
            _Rewordings,
            lambda reply: [f"Line {a.line}: {why} Mend or omit it." for a in reply.rewordings if (why := fault(a))],
        ).rewordings
    except ModelError as error:
        log.append({"event": "model_failed", "detail": str(error)})
        return found.revised(found.criteria, [f"The model proposed nothing: {error}"], log)
    criteria = list(found.criteria)
    for answer in answers:
        if why := fault(answer):
            log.append({"event": "proposal_rejected", "line": answer.line, "reason": why})
        else:
            line = offered[answer.line]
            criteria[answer.line] = line.read_as(read_line(answer.phrase, line.kind).predicate, "model")
            log.append({"event": "proposal_accepted", "line": answer.line})
    return found.revised(criteria, log=log)
