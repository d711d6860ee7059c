"""One eligibility line read by the phrase parser."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from biobank_agent.cohorts.phrases import Parsed, parse_phrase
from biobank_agent.cohorts.predicates import AnyOf, Comparison, Predicate, all_of, comparisons, fields_of
from biobank_agent.trials.doubts import doubts, impossibilities
from biobank_agent.trials.limits import limits_in
from biobank_agent.trials.lines import Kind
from biobank_agent.trials.paraphrase import not_checked, paraphrased
from biobank_agent.trials.wording import criteria_lexicon, field_concept, says_only

_STATEMENTS = re.compile(r"[;；。]|\.(?<!\be\.g\.)(?<!\bi\.e\.)\s(?=[A-Z])|(?:(?<=\d)|(?<=[a-z]{5}))\.\s(?=[a-z])")
_DEFINES = re.compile(
    r"\(|:|,| [-–] |\b(?:defined|evidenced|shown|indicated|demonstrated|measured) (?:as|by)\b|\bi\.e\.?|\bwith\b",
    re.IGNORECASE,
)
_DEFINING = re.compile(r"^[\s,:]*(?:(?:as )?defined (?:as|by)|i\.e\.?)[\s,:]*", re.IGNORECASE)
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
_SEX = r"[ ,]*\(?(?:in|for|if) (men|women|(?:fe)?males?)(?: patients| subjects| participants)?\)?"
_BY_SEX = re.compile(rf"([^<>≤≥]{{2,80}})([<>≤≥].{{1,40}}?){_SEX}[ ,;]*(?:and|or)? *([<>≤≥].{{1,40}}?){_SEX}\W*", re.I)
_RECENT = re.compile(r"[ ,]+\(?within \d\d? (?:hour|day|week)s? before screening[) .;,]*$", re.IGNORECASE)
_LIMIT = r"(?:[<>≤≥]|=<)[^()<>≤≥;]{1,40}?"
_IN_DISEASE = (
    r"(?:in (?:the )?(?:case|presence) of|if|for|in|with)(?: (?:patients|subjects|participants|those) with)? "
    r"(?P<disease>[a-z'’ ]{5,50}?)(?: (?:is|are) present| present)?"
)
_BY_DISEASE = [
    re.compile(
        rf"(?P<name>[^<>≤≥=;]{{2,160}})(?P<usual>{_LIMIT})(?: ?\((?:or )?|[,;]? or |; ){order}[) .;,]{{0,4}}", re.I
    )
    for order in (rf"(?P<wider>{_LIMIT}),? {_IN_DISEASE}", rf"{_IN_DISEASE}[,:]? (?P<wider>{_LIMIT})")
]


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
    plainer, remarks = paraphrased(text, kind)
    reading = _by_sex(plainer, kind) or _by_disease(plainer, kind) or _fresh(plainer, kind) or _read(plainer, kind)
    return replace(reading, notes=[*reading.notes, *remarks]) if remarks else reading


def _read(text: str, kind: Kind) -> Reading:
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
    if kind == "inclusion" and sum(map(_is_diagnosis, parses)) > 1:
        problem = "Its list of diagnoses may mean any one of them."
    if kind == "exclusion" and not fields_of(predicate):
        problem = "As read, it would exclude everyone."
    return Reading(None if problem else predicate, problem, limits, notes)


def _by_sex(text: str, kind: Kind) -> Reading | None:
    """As in "QTc > 450 ms in men or > 470 ms in women"."""
    found = _BY_SEX.fullmatch(text)
    if found is None:
        return None
    sexes = ["female" if word[0] in "wWfF" else "male" for word in (found[3], found[5])]
    first, second = (_read(found[1] + limit, kind) for limit in (found[2], found[4]))
    if not (first.predicate and second.predicate and len(fields_of(first.predicate)) == 1 and sexes[0] != sexes[1]):
        return None
    pairs = zip(sexes, (first.predicate, second.predicate), strict=True)
    either = AnyOf(any=[all_of([Comparison(field="sex", op="eq", value=sex), limit]) for sex, limit in pairs])
    return Reading(either, None, [*first.limits, *second.limits], [*first.notes, *second.notes])


def _by_disease(text: str, kind: Kind) -> Reading | None:
    """As in "ALT ≤ 2.5 x ULN (≤ 5 x ULN with liver metastases)": a disease raises the ceiling."""
    patterns = _BY_DISEASE if sum(map(text.count, "<>≤≥")) == 2 else ()
    found = next(filter(None, (pattern.fullmatch(text) for pattern in patterns)), None)
    if found is None:
        return None
    usual, wider = (_read(found["name"] + found[limit], kind) for limit in ("usual", "wider"))
    disease = _read(found["disease"], "inclusion").predicate
    if not (usual.predicate and wider.predicate and isinstance(disease, Comparison) and disease.value == "yes"):
        return None
    side = "l" if kind == "inclusion" else "g"
    pairs = list(zip(comparisons(usual.predicate), comparisons(wider.predicate), strict=False))
    if not all(a.field == b.field and a.op[0] == b.op[0] == side and a.values < b.values for a, b in pairs):
        return None
    predicate = (
        AnyOf(any=[usual.predicate, all_of([disease, wider.predicate])])
        if kind == "inclusion"
        else AnyOf(any=[wider.predicate, all_of([disease.model_copy(update={"value": "no"}), usual.predicate])])
    )
    return Reading(predicate, None, [*usual.limits, *wider.limits], [*usual.notes, *wider.notes])


def _fresh(text: str, kind: Kind) -> Reading | None:
    """In "platelets ≥ 100 within 14 days of screening", the time only says that the result must be a recent one."""
    found = _RECENT.search(text[-60:]) if kind == "inclusion" else None
    if found is None:
        return None
    reading = _read(text.removesuffix(found[0]), kind)
    concepts = [field_concept(name) for name in fields_of(reading.predicate)] if reading.predicate else []
    measured = concepts and all(each and each.type == "number" and each.name != "age" for each in concepts)
    return replace(reading, notes=[*reading.notes, not_checked(found[0])]) if measured else None


def _is_diagnosis(parsed: Parsed) -> bool:
    had = (each.field for each in comparisons(parsed.predicate) if each.value == "yes") if parsed.predicate else ()
    return any("condition" in parsed.fields[name].traits for name in had)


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
