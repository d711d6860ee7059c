"""A trial's eligibility as a checklist. A checkable line can be applied on its own, whatever the others say."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Literal

from biobank_agent.cohorts.forms import TIMES_ULN
from biobank_agent.cohorts.phrases import all_of
from biobank_agent.cohorts.predicates import AnyOf, Comparison, Operator, Predicate, fields_of, in_words
from biobank_agent.cohorts.units import conversion, is_duration
from biobank_agent.core.documents import Model
from biobank_agent.core.errors import UserError
from biobank_agent.trials.lines import Kind, Line, split_lines
from biobank_agent.trials.reading import Reading, read_line
from biobank_agent.trials.records import Trial
from biobank_agent.trials.session import Event
from biobank_agent.trials.wording import field_concept, says_only

MAX_TEXT_CHARACTERS = 2_000_000
Source = Literal["registry", "parser", "model", "reviewer"]
_UNDER = "It holds only as a part of the line that it is listed under."
_QUALIFIED = "The next line qualifies it."
_CHOICE = re.compile(r"\b(one|either|any)\b", re.IGNORECASE)
_TOGETHER = re.compile(r"\b(all|each|every|both)\b|\b(with|defined \w+)\W*$", re.IGNORECASE)
_TIMED = re.compile(r"(\bwithin|≤) \d+ (days|weeks|hours)\b( (of|before|prior to) \w+)?|\bonly if\b", re.IGNORECASE)
_QUALIFIES = re.compile(r"\W*(note|n\.?b\b|except|however|unless|but\b|this (criterion|does not))", re.IGNORECASE)
_CANCER = re.compile(r"cancer|carcinoma|tumou?r|malignan|neoplas|leuka?emia|[a-z]{3}oma\b|\b(aml|nsclc|mds)\b", re.I)


class Criterion(Model):
    kind: Kind
    text: str
    checkable: bool
    predicate: Predicate | None
    """True when the line's condition holds, so an exclusion's is true for those it excludes."""
    reading: str | None = None
    """The predicate in words."""
    source: Source = "parser"
    problem: str | None = None
    """Why it is not checkable."""
    stands_alone: bool = True
    """False for a heading, an alternative, or a line that holds only under another."""
    depth: int = 0
    parent: int | None = None
    limits: list[Comparison] = []
    """The limits on numbers in the line, as written. They are for finding lines, never for deciding."""
    notes: list[str] = []

    def read_as(self, predicate: Predicate | None, source: Source, problem: str | None = None) -> "Criterion":
        reading = _in_words(predicate) if predicate else None
        changes = {"predicate": predicate, "checkable": predicate is not None, "reading": reading}
        return self.model_copy(update=changes | {"source": source, "problem": problem})


def _in_words(predicate: Predicate) -> str:
    labels, units = {}, {}
    for concept in filter(None, map(field_concept, fields_of(predicate))):
        labels[concept.name] = concept.label.removesuffix(TIMES_ULN.label.format(""))
        units[concept.name] = f"{concept.unit}s" if is_duration(concept.unit) else concept.unit or ""
    return re.sub(r"\d+\.\d{3,}", lambda number: f"{float(number[0]):.4g}", in_words(predicate, labels, units))


class FieldType(Model):
    """The keys of a study contract's field."""

    type: Literal["number", "category"]
    label: str
    unit: str | None = None
    levels: list[str] = []


class Criteria(Model):
    nct_id: str | None = None
    title: str | None = None
    status: str | None = None
    conditions: list[str] = []
    as_of: datetime | None = None
    invented: bool = False
    criteria: list[Criterion]
    fields: dict[str, FieldType] = {}
    notes: list[str] = []
    log: list[Event] = []

    def revised(
        self, criteria: Sequence[Criterion], notes: Sequence[str] = (), log: Sequence[Event] = ()
    ) -> "Criteria":
        names = dict.fromkeys(name for each in criteria if each.predicate for name in fields_of(each.predicate))
        fields = {
            concept.name: FieldType(
                type="number" if concept.type == "number" else "category",
                label=concept.label,
                unit=concept.unit,
                levels=list(concept.levels),
            )
            for concept in filter(None, map(field_concept, names))
        }
        changes = {"criteria": list(criteria), "fields": fields, "notes": [*self.notes, *notes]}
        return self.model_copy(update=changes | {"log": [*self.log, *log]})


def criteria_of_text(text: str) -> Criteria:
    return Criteria(criteria=[]).revised(_from_text(text, None, 0))


def criteria_of_trial(trial: Trial, rules_only: bool = False) -> Criteria:
    """`rules_only` saves reading the lines that cannot have a rule, so those get no limits or notes."""
    structured = list(_from_fields(trial))
    about = trial.model_dump(include={"nct_id", "title", "status", "conditions", "as_of"})
    return Criteria(**about, criteria=[]).revised(
        structured + _from_text(trial.eligibility, trial, len(structured), rules_only)
    )


def _from_fields(trial: Trial) -> Iterator[Criterion]:
    def line(text: str, predicate: Predicate | None) -> Criterion:
        blank = Criterion(kind="inclusion", text=text, checkable=False, predicate=None)
        return blank.read_as(predicate, "registry", None if predicate else "Its value was not understood.")

    ages: tuple[tuple[str, Operator, str | None], ...] = (
        ("Minimum", "ge", trial.minimum_age),
        ("Maximum", "le", trial.maximum_age),
    )
    for end, op, written in ages:
        if written and written != "N/A":
            count, _, unit = written.partition(" ")
            count, unit = (
                (str(int(count) / 60), "hour") if unit.startswith("Minute") and count.isdecimal() else (count, unit)
            )
            change = conversion(unit, "year") if re.fullmatch(r"\d+(\.\d+)?", count) else None
            yield line(
                f"{end} age: {written}", change and Comparison(field="age", op=op, value=change.apply(float(count)))
            )
    if trial.sex in ("FEMALE", "MALE"):
        yield line(f"Sex: {trial.sex.lower()}", Comparison(field="sex", op="eq", value=trial.sex.lower()))


def _from_text(text: str, trial: Trial | None, offset: int, rules_only: bool = False) -> list[Criterion]:
    if len(text) > MAX_TEXT_CHARACTERS:
        raise UserError(f"The eligibility text is longer than the limit of {MAX_TEXT_CHARACTERS:,} characters.")
    lines = split_lines(text)
    children: dict[int | None, list[int]] = defaultdict(list)
    for at, line in enumerate(lines):
        children[line.parent].append(at)
    hindrances = _hindrances(lines, children)

    def can_have_rule(at: int) -> bool:
        parent = lines[at].parent
        return not hindrances[at] or (parent is not None and not hindrances[parent] and _can_combine(lines[parent]))

    readings = [
        read_line(_without_joint(line), line.kind) if not rules_only or can_have_rule(at) else Reading(None)
        for at, line in enumerate(lines)
    ]
    about = [*(trial.conditions if trial else ()), *(line.text for line in lines if line.kind == "inclusion")]
    of_cancer = any(map(_CANCER.search, about))
    criteria = []
    for at, (line, reading) in enumerate(zip(lines, readings, strict=True)):
        predicate, problem = reading.predicate, hindrances[at]
        if not problem and (children[at] or line.opens_list):
            leaves = not any(children[child] or hindrances[child] != _UNDER for child in children[at])
            predicate = _combined(line, [readings[child] for child in children[at]]) if leaves else None
            problem = None if predicate else "It is a heading, or the lines under it qualify it."
        stands_alone = problem is None
        problem = problem or (_misfit(line, predicate, trial, of_cancer) if predicate else reading.problem)
        blank = Criterion(
            kind=line.kind,
            text=line.text,
            checkable=False,
            predicate=None,
            stands_alone=stands_alone,
            depth=line.depth,
            parent=None if line.parent is None else line.parent + offset,
            limits=list(reading.limits),
            notes=list(reading.notes),
        )
        criteria.append(blank.read_as(None if problem else predicate, "parser", problem))
    return criteria


def _without_joint(line: Line) -> str:
    return re.sub(r"(?i)^(and|or)\b|\b(and/or|and|or)\W{0,3}$", "", line.text)


def _is_plain_list(line: Line) -> bool:
    """Whether each line under this one is a criterion by itself."""
    heading = _TIMED.sub("", line.text) if line.kind == "inclusion" else line.text
    if line.kind == "inclusion":
        return not _CHOICE.search(heading) and says_only(heading, "plain", "organs", "admits")
    together = _TOGETHER.search(heading) and not _CHOICE.search(heading)
    negated = re.search(r"(?i)\bnot\b(?! (be )?eligible| limited| to be)", heading)
    return not (together or negated) and says_only(heading, "plain", "organs", "faults", "bars", "admits")


def _can_combine(heading: Line) -> bool:
    return says_only(heading.text, "plain", "organs", "admits")


def _combined(line: Line, readings: Sequence[Reading]) -> Predicate | None:
    """ "One of the following" among inclusions, or "all of the following" among exclusions."""
    parts = [reading.predicate for reading in readings if reading.predicate]
    if not parts or len(parts) < len(readings) or not _can_combine(line):
        return None
    if line.kind == "inclusion":
        return AnyOf(any=parts) if _CHOICE.search(line.text) and not re.search(r"(?i)includ", line.text) else None
    return all_of(parts) if re.search(r"(?i)\ball\b", line.text) else None


def _hindrances(lines: Sequence[Line], children: dict[int | None, list[int]]) -> list[str | None]:
    """What, in the lines around it, stops each line from being applied on its own."""
    found: list[str | None] = [None] * len(lines)
    for siblings in list(children.values()):
        for kind, joint in (("inclusion", "or"), ("exclusion", "and")):
            listed = [at for at in siblings if lines[at].kind == kind]
            for place, at in enumerate(listed):
                ends = re.search(rf"(?i)(?<!and/)\b{joint}\W{{0,3}}$|\band/or\W{{0,3}}$", lines[at].text[-12:])
                starts = re.match(rf"(?i)\W{{0,3}}{joint}\b", lines[at].text)
                if ends and kind == "exclusion" and "/" in ends[0]:
                    continue
                nested = lines[at].parent is not None and not _is_section(lines[lines[at].parent or 0])
                reach = listed if nested else listed[max(0, place - bool(starts)) : place + 1 + bool(ends)]
                for other in reach if (starts or ends) and not (nested and found[listed[0]]) else ():
                    found[other] = f'It is joined to another line by "{joint}".'
    plain = {
        at: _is_plain_list(lines[at])
        for at in {each for line in lines for each in (line.parent, line.follows)}
        if at is not None
    }
    for at, line in enumerate(lines):
        if at and _QUALIFIES.match(line.text) and lines[at - 1].kind == line.kind and line.parent != at - 1:
            found[at - 1] = found[at - 1] or _QUALIFIED
    unheaded = all(line.kind == "inclusion" for line in lines)
    mentions = (at for at, line in enumerate(lines) if unheaded and re.search(r"(?i)\bexclusions?\b", line.text))
    sure_until = next(mentions, len(lines))
    for at, line in enumerate(lines):
        if at > sure_until:
            found[at] = "It may be an exclusion whose heading was not recognised."
        elif lines[-1].population:
            found[at] = "The text has criteria for more than one group of people."
        elif line.parent is not None and not plain[line.parent]:
            found[at] = _UNDER
        elif line.parent is not None and found[line.parent] and found[line.parent] != _QUALIFIED:
            found[at] = found[line.parent]
        elif line.follows is not None and not plain[line.follows]:
            found[at] = "It may belong to a list that an earlier line opens."
    return found


def _is_section(line: Line) -> bool:
    return line.depth == 0 and says_only(line.text, "plain", "admits", "bars")


def _misfit(line: Line, predicate: Predicate, trial: Trial | None, of_cancer: bool) -> str | None:
    names = fields_of(predicate)
    if line.kind == "exclusion" and of_cancer and {"cancer", "current_cancer"} & set(names):
        return "In a cancer trial it means another cancer, which no field holds."
    if (
        line.kind == "inclusion"
        and "sex" in names
        and trial
        and trial.sex == "ALL"
        and not isinstance(predicate, AnyOf)
    ):
        return "It names one sex, but the registry says that the trial takes both."
    return None
