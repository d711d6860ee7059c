"""One eligibility line read by the phrase parser, and the reasons to doubt a reading that uses every word."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise

from biobank_agent.cohorts.phrases import CONNECTIVES, Parsed, all_of, parse_phrase
from biobank_agent.cohorts.pieces import holds
from biobank_agent.cohorts.predicates import All, AnyOf, Comparison, Predicate, comparisons, fields_of
from biobank_agent.cohorts.timing import is_episode
from biobank_agent.trials.limits import limits_in
from biobank_agent.trials.lines import Kind
from biobank_agent.trials.wording import criteria_lexicon, field_concept, says_only

_STATEMENTS = re.compile(r"[;；。]|(?<!\be\.g)(?<!\bi\.e)\.\s(?=[A-Z])")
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
_MODAL = re.compile(r"\b(?:must|should|shall|needs? to|required to|will)\b", re.IGNORECASE)
_PAST = re.compile(r"\b(?:history|prior(?! to)|previous(?:ly)?|past(?! \w+ ?(?:day|week|month|year))|ever)\b", re.I)
_OF_WOMEN = {"pregnancy", "breastfeeding", "menopause"}
_MODIFIERS = {"metastasis", "adult", "child", "obesity", "overweight", "pregnancy", "breastfeeding", "tnbc", "smoker"}


@dataclass(frozen=True)
class Reading:
    predicate: Predicate | None
    """None unless it is the line's whole meaning."""
    problem: str | None = None
    limits: Sequence[Comparison] = ()
    """Every limit on a number that was found, as written: before negation, and whatever it applies to."""
    notes: Sequence[str] = field(default=())


@lru_cache(maxsize=4096)
def read_line(text: str, kind: Kind) -> Reading:
    if kind == "exclusion":
        text = _PREGNANT_AND.sub(r"\1 or", _BARRED.sub("", text))
    statements = [part.strip() for part in _STATEMENTS.split(text) if any(map(str.isalnum, part))]
    parses = [_parse(statement) for statement in statements]
    limits = [limit for parsed in parses for limit in limits_in(parsed.pieces)]
    notes = [note for parsed in parses for note in parsed.notes]
    if unread := [words for parsed in parses for words in parsed.uncaptured]:
        quoted = ", ".join(f'"{words[:60]}"' for words in unread[:3])
        return Reading(None, f"Not understood: {quoted}{' and more' * (len(unread) > 3)}.", limits, notes)
    parts = [parsed.predicate for parsed in parses if parsed.predicate]
    if not parts or len(parts) < len(parses):
        return Reading(None, "It names nothing that can be checked.", limits, notes)
    predicate = _either(parts) if kind == "exclusion" else all_of(parts)
    doubts = (doubt for pair in zip(statements, parses, strict=True) for doubt in _doubts(*pair, kind))
    problem = next(doubts, None) or next(_impossibilities(predicate), None)
    if kind == "exclusion" and not fields_of(predicate):
        problem = "As read, it would exclude everyone."
    return Reading(None if problem else predicate, problem, limits, notes)


def _either(parts: list[Predicate]) -> Predicate:
    return parts[0] if len(parts) == 1 else AnyOf(any=parts)


def _parse(statement: str) -> Parsed:
    parsed = parse_phrase(statement, criteria_lexicon())
    if not any(map(str.isdigit, statement)):
        return parsed
    for wording, side in _AGE_GROUPS:
        # A stated age overrules the usual meaning of "adult" or "child".
        if wording.search(statement) and not _SOMEONE_ELSE.search(statement):
            plainer = parse_phrase(wording.sub("patients", statement), criteria_lexicon())
            stated = comparisons(plainer.predicate) if plainer.predicate else ()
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


def _doubts(statement: str, parsed: Parsed, kind: Kind) -> Iterator[str]:
    names = set(parsed.fields)
    terms = [at for at, piece in enumerate(parsed.pieces) if piece.predicate]
    roles = [piece.role for piece in parsed.pieces]
    if set(roles[: terms[0]]) & {"or", "slash"} or roles.count("open") != roles.count("close"):
        yield "It continues another line."
    if set(roles[terms[-1] :]) & {"with", "who", "and"}:
        yield "It seems to be cut short."
    label, colon, rest = statement.partition(":")
    if colon and all(parse_phrase(part, criteria_lexicon()).fields for part in (label, rest)):
        yield "It has a label that may limit whom it applies to."
    if "age" in names and len(names - {"sex"}) > 1 and re.search(r"(?i)\b(before|after|diagnosed at)\b", statement):
        yield "Its age may be the age at an event."
    if sum(piece.concept is not None and piece.concept.name == "sex" for piece in parsed.pieces) > 1 and (
        names & _OF_WOMEN and not isinstance(parsed.predicate, AnyOf)
    ):
        yield "It is unclear which of its parts apply to which sex."
    modal = _MODAL.search(statement)
    subject = parse_phrase(statement[: modal.start()], criteria_lexicon()) if modal else None
    if subject and subject.fields:
        yield "It applies only to some people."
    if kind == "exclusion" and (modal or re.match(r"(?i)no\b", statement)):
        yield "It is worded as a requirement, but listed as an exclusion."
    if (
        kind == "inclusion"
        and "sex" in names
        and names & {"pregnancy", "breastfeeding"}
        and {"not", "non"} & set(roles)
    ):
        yield "It may apply only to women, without barring men."
    momentary = (
        name in _OF_WOMEN or name == "smoking" or name.startswith("current_") or concept.type == "number"
        for name, concept in parsed.fields.items()
        if name != "age" and not name.startswith("days_since_")
    )
    if _PAST.search(statement) and any(momentary):
        yield "It may ask about the past, and the field holds the present."
    diseases = [concept for concept in parsed.fields.values() if "condition" in concept.traits]
    cancers = [c for c in diseases if all(code.startswith("C") for code in c.codes.get("icd10", ()))]
    if ("stage" in names and len(cancers) < len(diseases)) or ("grade" in names and not cancers):
        yield "Its stage or grade may not be a tumour's."
    for first, second in pairwise(terms):
        between, pair = set(roles[first + 1 : second]), (parsed.pieces[first], parsed.pieces[second])
        concepts = [piece.concept.name if piece.concept else "" for piece in pair]
        if kind == "exclusion" and between & {"and", "comma"} and concepts != ["sex", "sex"]:
            listed_with_or = "and" not in between and "or" in roles[first:]
            if not listed_with_or:
                yield 'Its "and" or comma may list separate exclusions.'
        if concepts[1] == "age" and not between and pair[0].concept and is_episode(pair[0].concept):
            yield "Its time may be an event's, not the person's age."
        linked = between & {*CONNECTIVES, "with", "have", "who", "on", "not"}
        named_together = all(piece.role == "flag" for piece in pair) and not _MODIFIERS & set(concepts)
        if named_together and not linked and not concepts[1].startswith("current_"):
            yield "Two of its terms may name one thing."
    if kind == "exclusion" and "or" in roles and "comma" in roles and isinstance(parsed.predicate, All):
        yield "It is unclear how far its list reaches."


def _impossibilities(predicate: Predicate) -> Iterator[str]:
    for each in comparisons(predicate):
        concept = field_concept(each.field)
        if concept is None:
            yield f"{each.field} is not in the vocabulary."
        elif each.op == "eq" and concept.type == "number" and (concept.unit or float(each.values[0]) > 5):
            yield f"It asks for one exact value of {concept.label}, so a sign may have been lost."
        elif concept.possible and any(
            value and not concept.possible[0] / 2 <= float(value) <= concept.possible[1] * 2 for value in each.values
        ):
            yield f"Its limit on {concept.label} is not plausible in the unit written."
    parts = [each for each in (predicate.all if isinstance(predicate, All) else ()) if isinstance(each, Comparison)]
    for name in fields_of(predicate):
        together = All(all=[each for each in parts if each.field == name][:20])
        values = [value for each in comparisons(together) for value in each.values]
        near = [value + step for value in values if isinstance(value, float) for step in (-1e-6, 1e-6)]
        if values and not any(holds(together, value) for value in (*values, *near)):
            yield "As read, nobody could meet it."
