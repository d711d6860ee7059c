"""One eligibility line read by the phrase parser."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from biobank_agent.cohorts.phrases import Parsed, all_of, parse_phrase
from biobank_agent.cohorts.predicates import AnyOf, Comparison, Predicate, comparisons, fields_of
from biobank_agent.trials.doubts import doubts, impossibilities
from biobank_agent.trials.limits import limits_in
from biobank_agent.trials.lines import Kind
from biobank_agent.trials.wording import criteria_lexicon, says_only

_STATEMENTS = re.compile(r"[;；。]|\.(?<!\be\.g\.)(?<!\bi\.e\.)\s(?=[A-Z])")
_DEFINES = re.compile(
    r"\(|:|,|\b(?:defined|evidenced|shown|indicated|demonstrated|measured) (?:as|by)\b|\bi\.e\.?|\bwith\b",
    re.IGNORECASE,
)
_DEFINING = re.compile(r"^[\s,:]*(?:(?:as )?defined (?:as|by)|i\.e\.?)[\s,:]*", re.IGNORECASE)
_BARRED = re.compile(
    r"\b(?:is|are|will be|should be) (?:excluded|ineligible|not eligible)(?: from (?:the|this) (?:study|trial))?\W*$",
    re.IGNORECASE,
)
_PREGNANT_AND = re.compile(r"\b(pregnan\w+(?: women)?)(?:,| and)(?= (?:lactat|breast|nursing))", re.IGNORECASE)
_AGE_GROUPS = (
    (re.compile(r"\b(?:older adults?|adults?|elderly)\b", re.IGNORECASE), "g"),
    (
        re.compile(
            r"\b(?:young adults?|child(?:ren)?|pa?ediatric|adolescents?|teenagers?|youths?|infants?|neonates?"
            r"|minors?)\b",
            re.IGNORECASE,
        ),
        "l",
    ),
)
_SOMEONE_ELSE = re.compile(r"\b(?:ha(?:ve|s|ving)|with|of) (?:\w+ ){0,3}(?:child|infant|adolescent|adult|teen)", re.I)
_UNCONTROLLED = re.compile(
    r"(?:uncontrolled|poorly controlled) (diabetes(?: mellitus)?) ?\((?:defined as )?([^()]+)\)", re.I
)
_BOTH_TYPES = re.compile(r"\btype (?:1|I) or (?:type )?(?:2|II) diabetes", re.IGNORECASE)
_BOTH_VIRUSES = re.compile(r"\bhepatitis B (?:and/)?or C\b", re.IGNORECASE)
_SEX = r"[ ,]*\(?(?:in|for|if) (men|women|(?:fe)?males?)(?: patients| subjects| participants)?\)?"
_BY_SEX = re.compile(rf"([^<>≤≥]{{2,80}})([<>≤≥].{{1,40}}?){_SEX}[ ,;]*(?:and|or)? *([<>≤≥].{{1,40}}?){_SEX}\W*", re.I)


@dataclass(frozen=True)
class Reading:
    predicate: Predicate | None
    """None unless it is the line's whole meaning."""
    problem: str | None = None
    limits: Sequence[Comparison] = ()
    """Every limit on a number that was found, as written: before negation, and whatever it applies to."""
    notes: Sequence[str] = ()


@lru_cache(maxsize=4096)
def read_line(text: str, kind: Kind) -> Reading:
    if by_sex := _by_sex(text, kind):
        return by_sex
    lowered = text.lower()
    if "diabetes" in lowered:
        text = _BOTH_TYPES.sub("type 1 diabetes or type 2 diabetes", _UNCONTROLLED.sub(r"\1 with \2", text))
    if "hepatitis" in lowered:
        text = _BOTH_VIRUSES.sub("hepatitis B or hepatitis C", text)
    if kind == "exclusion":
        text = _PREGNANT_AND.sub(r"\1 or", _BARRED.sub("", text))
    statements = [part.strip() for part in _STATEMENTS.split(text) if any(map(str.isalnum, part))]
    parses = [_parse(statement) for statement in statements]
    limits = [limit for parsed in parses for limit in limits_in(parsed.pieces)]
    notes = [note for parsed in parses for note in parsed.notes]
    if unread := [words for parsed in parses for words in parsed.uncaptured]:
        quoted = ", ".join(f'"{words[:60]}"' for words in unread[:3])
        return Reading(None, f"Not understood, starting with {quoted}.", limits, notes)
    parts = [parsed.predicate for parsed in parses if parsed.predicate]
    if not parts or len(parts) < len(parses):
        return Reading(None, "It names nothing that can be checked.", limits, notes)
    predicate = _either(parts) if kind == "exclusion" else all_of(parts)
    unsure = (doubt for pair in zip(statements, parses, strict=True) for doubt in doubts(*pair, kind))
    problem = next(unsure, None) or next(impossibilities(predicate), None)
    if kind == "exclusion" and not fields_of(predicate):
        problem = "As read, it would exclude everyone."
    return Reading(None if problem else predicate, problem, limits, notes)


def _by_sex(text: str, kind: Kind) -> Reading | None:
    """As in "QTc > 450 ms in men or > 470 ms in women"."""
    found = _BY_SEX.fullmatch(text)
    if found is None:
        return None
    sexes = ["female" if word[0] in "wWfF" else "male" for word in (found[3], found[5])]
    first, second = (read_line(found[1] + limit, kind) for limit in (found[2], found[4]))
    if not (first.predicate and second.predicate and len(fields_of(first.predicate)) == 1 and sexes[0] != sexes[1]):
        return None
    pairs = zip(sexes, (first.predicate, second.predicate), strict=True)
    either = AnyOf(any=[all_of([Comparison(field="sex", op="eq", value=sex), limit]) for sex, limit in pairs])
    return Reading(either, None, [*first.limits, *second.limits], [*first.notes, *second.notes])


def _either(parts: list[Predicate]) -> Predicate:
    return parts[0] if len(parts) == 1 else AnyOf(any=parts)


def _parse(statement: str) -> Parsed:
    parsed = parse_phrase(statement, criteria_lexicon(), partial=False)
    if not any(piece.bound or (piece.predicate and not piece.concept) for piece in parsed.pieces):
        return parsed
    for wording, side in _AGE_GROUPS:
        # A stated age overrules the usual meaning of "adult" or "child".
        if wording.search(statement) and not _SOMEONE_ELSE.search(statement):
            plainer = parse_phrase(wording.sub("patients", statement), criteria_lexicon(), partial=False)
            stated = comparisons(plainer.predicate) if plainer.predicate else limits_in(plainer.pieces)
            if any(each.field == "age" and each.op[0] == side for each in stated):
                statement, parsed = wording.sub("patients", statement), plainer
    return _definition(statement) or parsed


def _definition(statement: str) -> Parsed | None:
    """In "renal impairment (eGFR < 30)" the numbers say all that the label means."""
    for found in list(_DEFINES.finditer(statement[:150]))[:3]:
        label, rest = statement[: found.start()], statement[found.end() :].rstrip(". ")
        if not says_only(label, "plain", "organs", "faults", "definable") or re.search(r"(?i)\bone\b|\bany\b", label):
            return None
        # "Hypertension with a BMI over 30" and "anaemia, BMI over 30" are two things, not a definition.
        loose = found[0].lower() in (",", "with")
        if says_only(label, "plain") or (loose and not says_only(label, "plain", "organs")):
            continue
        if re.search(r"(?i)\b(or|and)\b", label) and not says_only(label, "plain", "organs"):
            return None
        if found[0] == "(" and not rest.endswith(")"):
            return None
        parsed = parse_phrase(_DEFINING.sub("", rest[:-1] if found[0] == "(" else rest), criteria_lexicon())
        if (
            parsed.complete
            and parsed.fields
            and all(c.type == "number" and n != "age" for n, c in parsed.fields.items())
        ):
            return parsed
    return None
