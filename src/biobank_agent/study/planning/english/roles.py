"""Which part each mention plays.

A *reading* gives each mention of a clause a role. Cues, the kinds of variable and the way mentions are joined all
add to its score.
"""

from dataclasses import dataclass, replace
from functools import cached_property

from biobank_agent.study.methods.registry import METHODS
from biobank_agent.study.planning.english.clauses import LISTS, QUALIFIES, Clause, Part, Role
from biobank_agent.study.planning.english.conditions import as_condition
from biobank_agent.study.planning.english.cues import with_their_senses
from biobank_agent.study.planning.english.lexicon import Lexicon
from biobank_agent.study.planning.english.oddities import is_odd
from biobank_agent.study.planning.english.sentence import Sentence, Span
from biobank_agent.study.planning.english.wording import comparatives, cue_weights, word_list

_ONLY_WHEN_CUED = (Role.COVARIATE, Role.MODIFIER, Role.STRATUM, Role.REFERENCE)
_BEAM = 60
_UNJOINED = -2.0
"""For a second outcome or exposure that nothing joins to the first."""

Roles = tuple[Role, ...]


@dataclass
class Reading:
    score: float
    clause: Clause

    @cached_property
    def is_odd(self) -> bool:
        """It does not hang together, so it is never taken unasked. Only the best few are ever asked this."""
        parts = self.clause.parts
        roles = tuple(part.role for part in parts)
        is_unjoined = any(_agreement(parts, roles[: at + 1]) <= _UNJOINED for at in range(len(roles)))
        return is_unjoined or is_odd(self.clause)


def readings_of(clause: Clause, sentence: Sentence) -> list[Reading]:
    """The best first."""
    clause = _weighed(with_their_senses(clause.spans), sentence)
    parts = clause.parts
    beam: list[tuple[float, Roles]] = [(0, ())]
    for part in parts:
        longer = []
        for score, roles in beam:
            for role in _possible_roles(part, clause, roles):
                gain = part.weights.get(role, 0) + _agreement(parts, (*roles, role))
                longer.append((score + gain, (*roles, role)))
        beam = sorted(longer, key=lambda it: -it[0])[:_BEAM]
    readings = []
    for score, roles in beam:
        read = Clause(clause.spans, [replace(part, role=role) for part, role in zip(parts, roles, strict=True)])
        readings.append(Reading(score + _wholeness(read), read))
    return sorted(readings, key=lambda reading: -reading.score)


def _weighed(spans: list[Span], sentence: Sentence) -> Clause:
    clause = Clause(spans)
    cues: list[str] = []
    for at, span in enumerate(spans):
        if span.entry:
            clause.parts.append(_part(span, cues, clause.parts))
            cues = []
        elif span.cue in word_list("summary_cues") and at and _is_its_subject(spans[at - 1]):
            clause.parts[-1].favour({Role.OUTCOME: 2.5})  # As in "age distribution".
        else:
            cues.append(span.cue)
            if span.cue in cue_weights() and clause.parts:
                subject = _subject(clause.parts, span.cue)
                subject.favour(cue_weights()[span.cue].before)
                subject.is_measured |= span.cue == "differs"
                subject.starts_anew |= span.cue == "only"
    _weigh_comparatives(clause, sentence)
    for part in clause.parts:
        _weigh_its_kind(part, clause, sentence.lexicon)
        _weigh_its_people(part, clause)
    if clause.parts:
        clause.parts[0].favour({Role.OUTCOME: 0.4})
        _weigh_the_opening(clause)
    if clause.has("share") and (counted := _counted(clause.parts)):
        counted.favour({Role.OUTCOME: 4})
    return clause


def _is_its_subject(span: Span) -> bool:
    return bool(span.entry) and not span.test


def _part(span: Span, cues: list[str], earlier: list[Part]) -> Part:
    part = Part(span, cues, is_measured="more" in cues)
    for cue in dict.fromkeys(cues):
        if cue in cue_weights():
            part.favour(cue_weights()[cue].after)
        elif cue in METHODS:
            part.favour({Role.OUTCOME: 1.5})
    # In "adjusting for age and sex, smoking …", the "and" has closed the list.
    is_closed = len(earlier) > 1 and earlier[-1].is_listed and "and" in earlier[-1].joint
    part.starts_anew = part.joint == {"comma"} and is_closed and not as_condition(earlier[-1].span)
    return part


def _subject(parts: list[Part], cue: str) -> Part:
    """The mention that a cue looks back to. In "Does chemotherapy in women affect", it is not the nearest."""
    last = parts[-1]
    if cue in ("versus", "rest", "neither"):  # In "Do smokers weigh more than others?", it is not weight.
        return next((part for part in reversed(parts) if not part.is_measured), last)
    is_an_aside = last.joint and last.joint <= {"in", "among", "of"} and as_condition(last.span)
    if cue in ("affects", "differs", "depends", "associated_with") and parts[1:] and is_an_aside:
        return parts[-2]
    return last


def _is_of_people(span: Span, clause: Clause) -> bool:
    """Whether a word such as "patients" follows it."""
    following = clause.spans[clause.spans.index(span) + 1 :]
    return bool(following) and following[0].cue in ("person", "people")


def _weigh_comparatives(clause: Clause, sentence: Sentence) -> None:
    """In "older patients" it marks a group, and in "Are they older?" what is asked about."""
    for part in clause.parts:
        span = part.span
        if span.condition and not span.is_timed:
            continue
        if any(word in comparatives() for word in sentence.words[span.start : span.end]):
            part.is_measured = not _is_of_people(span, clause) and not clause.is_of_kind("cause")
            part.favour({Role.OUTCOME: 3} if part.is_measured else {Role.EXPOSURE: 1})
            clause.spans.append(Span(span.start, span.end, cue="compare"))


def _weigh_its_kind(part: Part, clause: Clause, lexicon: Lexicon) -> None:
    """What a variable tends to be, whatever is said around it."""
    entry, span = part.entry, part.span
    goes_with_a_number = clause.has("associated_with", "pair") and any(it.span.is_number for it in clause.parts)
    if entry.is_panel and clause.has("associated_with", "affects", "adjusted"):
        part.favour({Role.OUTCOME: -4})
    elif entry.dead or entry in lexicon.endpoints or entry.is_one_of("result"):
        part.favour({Role.OUTCOME: 2})
    elif entry.is_given:
        part.favour({Role.OUTCOME: -0.7 if span.is_number else -1.2, Role.EXPOSURE: 0.3})
    elif (entry.concept and "condition" in entry.concept.traits) or (len(entry.levels) == 2 and goes_with_a_number):
        part.favour({Role.OUTCOME: 0.7})
    if span.is_number and not clause.has("adjusted") and not clause.is_of_kind("model"):
        part.favour({Role.OUTCOME: 0.5})
    if span.is_number:
        part.favour({Role.FILTER: -1})


def _weigh_its_people(part: Part, clause: Clause) -> None:
    """A condition says who is included, unless something is compared."""
    span = part.span
    if not as_condition(span):
        return
    if span.condition:
        part.favour({Role.FILTER: 0.4})
    if _is_of_people(span, clause) and not clause.has("share"):
        part.favour({Role.OUTCOME: -3 if span.is_number or clause.has("prevalence", "logistic") else -8})
    others = [it.span for it in clause.parts if it.entry is span.entry and it.span.condition != span.condition]
    if others and all(map(as_condition, others)):
        part.favour({Role.EXPOSURE: 1.6})
    elif not (clause.is_of_kind("relation") or clause.is_of_kind("model") or _is_said_to_divide(part, clause)):
        part.favour({Role.EXPOSURE: -1.2 if clause.has(*_DIVIDES, "categorical_contingency", "table_one") else -2.5})


_DIVIDES = {"by", "between", "both_ways", "also_overall", "log_rank"}


def _is_said_to_divide(part: Part, clause: Clause) -> bool:
    """Itself, or the list that it is in."""
    head = next((it for it in clause.parts[clause.parts.index(part) :: -1] if not it.is_listed), part)
    return not _DIVIDES.isdisjoint([*part.cues, *head.cues])


def _weigh_the_opening(clause: Clause) -> None:
    """In "Among women over 50, does …", all before the comma says who is included."""
    if not clause.parts[0].joint & {"among", "in", "for"} or clause.parts[0].joint - _IN_AN_OPENING - {"stop"}:
        return
    for at, part in enumerate(clause.parts[1:], 1):
        before, comma, _ = " ".join(part.cues).replace("colon", "comma").partition("comma")
        if set(before.split()) & {"versus", "by"} or not as_condition(clause.parts[at - 1].span):
            return
        if comma and not (part.joint == {"comma"} and part.span.levels and part.entry is clause.parts[at - 1].entry):
            part.starts_anew = True
            for opening in clause.parts[:at]:
                opening.favour({Role.FILTER: 4})
            return


_IN_AN_OPENING = {"among", "in", "for", "of", *QUALIFIES}


def _counted(parts: list[Part]) -> Part | None:
    """In "the share of A who have B", what is counted comes last, or after the main verb."""
    run: list[Part] = []
    for part in parts:
        if run and not part.joint <= LISTS | QUALIFIES | {"of", "does", "describe"}:
            break
        if run or "share" in part.cues:
            run.append(part)
    after_the_verb = [part for part in run if "have" in part.cues and "who" not in part.cues]
    heads = after_the_verb or [part for part in run if not part.is_listed]
    return heads[-1] if heads else None


def _possible_roles(part: Part, clause: Clause, earlier: Roles) -> list[Role]:
    span = part.span
    if span.is_timed:
        return [Role.OUTCOME]
    roles = [Role.EXPOSURE]
    if not _is_only_counted(span, clause):
        roles.append(Role.OUTCOME)
    if as_condition(span) or (len(part.entry.levels) == 2 and part.weights.get(Role.FILTER, 0) > 3):
        roles.append(Role.FILTER)
    later = clause.parts[len(earlier) + 1 :]
    for role in _ONLY_WHEN_CUED:
        is_in_a_list = earlier[-1:] == (role,) or any(it.weights.get(role) and it.is_listed for it in later)
        if part.weights.get(role) or is_in_a_list:
            roles.append(role)
    return roles


def _is_only_counted(span: Span, clause: Clause) -> bool:
    """Those whom "how many" asks about are people, and no outcome."""
    if not clause.has("cohort_sizes") or clause.is_of_kind("summary") or clause.is_of_kind("model"):
        return False
    has_a_time = clause.has("amount") and span.variable.dead
    return not has_a_time and bool(span.variable.levels or as_condition(span))


def _agreement(parts: list[Part], roles: Roles) -> float:
    """How well the last role goes with those before it."""
    at = len(roles) - 1
    part, role = parts[at], roles[at]
    twins = [it for other, it in zip(parts[:at], roles, strict=False) if other.entry is part.entry]
    is_as_before = at > 0 and roles[at - 1] == role
    if role in twins and role != Role.FILTER:
        return 3 if is_as_before and part.is_listed else 1.5
    score = -3.0 if {role, *twins} >= {Role.OUTCOME, Role.EXPOSURE} else 0.0
    if is_as_before:
        if part.is_listed and not part.joint >= {"comma", "in"}:
            return score + 3
        if "versus" in part.joint:
            return score + (role == Role.EXPOSURE)
        are_conditions = as_condition(part.span) and as_condition(parts[at - 1].span)
        is_the_verb = "have" in part.joint and "who" not in part.joint
        if are_conditions and part.joint <= QUALIFIES and not is_the_verb and not part.starts_anew:
            return score + {Role.FILTER: 1.5, Role.OUTCOME: -1}.get(role, 0.5)
    if role in (Role.OUTCOME, Role.EXPOSURE) and role in roles[:-1]:
        return score + _UNJOINED
    return score


def _wholeness(clause: Clause) -> float:
    """A reading should have what the clause's cues call for."""
    outcomes, score = clause.playing(Role.OUTCOME), 0.0
    if not outcomes and not clause.has("cohort_sizes"):
        score -= 2 if clause.has("table_one") else 7
    is_a_pair = len(outcomes) > 1 and clause.has("correlation", "categorical_contingency")
    has_exposure = clause.playing(Role.EXPOSURE) or clause.playing(Role.MODIFIER)[1:]
    if (clause.is_of_kind("relation") or clause.is_a_model) and not (has_exposure or is_a_pair):
        score -= 6
    if clause.has("logistic") and any(part.span.is_number for part in outcomes):
        score -= 3
    if clause.has("linear", "numeric_sufficient_statistics", "quantiles") and not clause.has("table_one", "prevalence"):
        score -= 2 * any(not (part.span.is_number or part.span.is_timed) for part in outcomes)
    return score
