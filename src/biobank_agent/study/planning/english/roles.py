"""Which part each mention plays.

A *clause* asks for one thing. A *reading* gives each of its mentions a role. Cues, the kinds of variable and
the way mentions are joined all add to a reading's score, and if two come close the researcher is asked.
"""

from dataclasses import dataclass, field, replace
from enum import StrEnum

from biobank_agent.study.methods.registry import METHODS
from biobank_agent.study.planning.columns.naming import slug
from biobank_agent.study.planning.english.mentions import Mentions, as_condition, described
from biobank_agent.study.planning.english.spans import Span
from biobank_agent.study.planning.english.wording import cue_weights, word_list


class Role(StrEnum):
    OUTCOME = "outcome"
    EXPOSURE = "exposure"
    FILTER = "filter"
    COVARIATE = "covariate"
    MODIFIER = "modifier"
    STRATUM = "stratum"
    REFERENCE = "reference"


_ONLY_WHEN_CUED = (Role.COVARIATE, Role.MODIFIER, Role.STRATUM, Role.REFERENCE)
_SAY_NOTHING = {"filler", "person", "people", "unread", "amount", "log", "square", "squared", "trailing"}
_LISTS = {"and", "or", "comma", "also", "plus"}
_QUALIFIES = {"who", "with", "have", "on"}
_BEAM, _CLOSE = 60, 0.35


@dataclass(eq=False)
class Part:
    """A mention, with the cues since the last one."""

    span: Span
    cues: list[str]
    weights: dict[str, float] = field(default_factory=dict)
    role: Role = Role.OUTCOME
    is_measured: bool = False
    """A comparative is about it."""
    is_of_people: bool = False
    """A word such as "patients" follows it."""

    @property
    def joint(self) -> set[str]:
        return set(self.cues) - _SAY_NOTHING

    @property
    def is_listed(self) -> bool:
        if self.joint & _LISTS == {"comma"} and self.joint != {"comma"}:
            return False
        return bool(self.joint & _LISTS) and self.joint <= _LISTS | _QUALIFIES | {"of", "for", "in", "rest", *METHODS}


@dataclass
class Clause:
    spans: list[Span]
    parts: list[Part] = field(default_factory=list)

    def has(self, *cues: str) -> bool:
        return any(span.cue in cues for span in self.spans)

    def is_of_kind(self, kind: str) -> bool:
        return self.has(*word_list(f"{kind}_cues"))

    def playing(self, role: Role) -> list[Part]:
        return [part for part in self.parts if part.role == role]


def clauses_of(spans: list[Span]) -> list[Clause]:
    """A new sentence, or ", and", starts a new clause if it asks about something new."""
    pieces: list[list[Span]] = [[]]
    for at, span in enumerate(spans):
        later = [it.cue for it in spans[at + 1 :] if it.cue not in ("filler", "also")]
        earlier = {it.cue for it in pieces[-1]}
        is_new_request = span.cue in ("and", "plus") and later[:1] and later[0] in word_list("opening_cues")
        is_regrouped = span.cue == "and" and at and spans[at - 1].cue == "comma" and "by" in later[1:2]
        if span.cue == "stop" or is_new_request or (is_regrouped and earlier & {"by", "between", "versus"}):
            pieces.append([])
        pieces[-1].append(span)
    clauses: list[Clause] = []
    for piece in pieces:
        known = {span.entry for span in clauses[-1].spans if span.entry} if clauses else set()
        first = next((at for at, span in enumerate(piece) if span.entry), 0)
        leads = {span.cue for span in piece[:first]}
        is_new = any(span.entry and span.entry not in known for span in piece) and not leads & {
            *word_list("adding_cues")
        }
        if not clauses or (known and is_new):
            clauses.append(Clause(piece))
        else:
            clauses[-1].spans += piece
    return clauses


def give_roles(clause: Clause, mentions: Mentions) -> None:
    clause.spans = _in_context(clause.spans)
    _weigh(clause, mentions)
    readings: list[tuple[float, tuple[Role, ...]]] = [(0, ())]
    for at, part in enumerate(clause.parts):
        longer = [
            (score + part.weights.get(role, 0) + _agreement(clause.parts[: at + 1], (*roles, role)), (*roles, role))
            for score, roles in readings
            for role in _possible_roles(part, clause, roles)
        ]
        readings = sorted(longer, key=lambda reading: -reading[0])[:_BEAM]
    readings = sorted(((score + _wholeness(clause, roles), roles) for score, roles in readings), key=lambda it: -it[0])
    close = [roles for score, roles in readings[:4] if readings[0][0] - score < _CLOSE]
    options = {slug(" ".join(role[0] for role in roles)): roles for roles in close}
    labels = {id: _in_words(clause, roles) for id, roles in options.items()}
    outcomes = {tuple(role == Role.OUTCOME for role in roles) for roles in close}
    text = "Which is the outcome?" if len(outcomes) > 1 else "Who is compared, and who is included?"
    chosen = options[mentions.choose(f"roles.{clause.spans[0].start}", text, labels)]
    for part, role in zip(clause.parts, chosen, strict=True):
        part.role = role


def _in_context(spans: list[Span]) -> list[Span]:
    """Some cues mean one thing or another, by the cues around them."""
    found: list[Span] = []
    for at, span in enumerate(spans):
        earlier = [it.cue or "mention" for it in found if it.cue not in ("filler", "unread")]
        later = [it.cue or "mention" for it in spans[at + 1 :] if it.cue not in ("filler", "unread", "prevalence")]
        frames = [cue for cue in earlier if cue in ("effect_of", "effect", "compare", *word_list("model_cues"))]
        effects = {"effect", "effect_of", "associated"} if span.cue == "depends" else {*word_list("effect_cues")}
        is_of_an_effect = earlier.count("mention") >= 2 - ("effect_of" in earlier) and effects & {*earlier}
        cue = span.cue
        if cue == "differ":
            is_before_its_noun = later[:1] in (["mention"], ["have"], ["of"], ["share"], ["logistic"], ["cox"], ["incidence"], ["quantiles"], ["log"], ["any"], ["numeric_sufficient_statistics"])
            cue = "more" if is_before_its_noun else "differs"
        if cue in ("differs", "depends") and is_of_an_effect and "mention" in later:
            cue = "modified_by"
        elif cue == "on" and earlier[-1:] in (["person"], ["people"], ["have"], ["who"]) and "effect_of" not in frames:
            cue = "on" if "compare" in frames and "mention" in earlier else "with"
        elif cue in ("on", "from", "depends") and frames and frames[-1] in word_list("model_cues"):
            cue = "using"
        elif cue == "between" and {*earlier[-2:]} & {"associated", "correlation", "interaction"}:
            cue = "filler" if "interaction" in earlier[-2:] else "pair"
        elif (
            cue in ("with", "to")
            and "correlation" in earlier
            and "pair" not in earlier
            and "person" not in earlier[-1:]
        ):
            cue = "and"
        elif cue in ("with", "to") and "compare" in earlier and not {"versus", "between"} & {*earlier, *later}:
            named = [it for it in found if it.entry]
            following = next((it for it in spans[at + 1 :] if it.entry), None)
            if named and following and all(map(as_condition, [named[-1], following])):
                cue = "versus" if named[-1].entry is following.entry or all(map(as_condition, named)) else cue
        elif cue == "colon" and {*earlier} & {"table_one", "compare"} and "mention" in earlier:
            cue = "on"
        elif cue == "by" and {*earlier} >= {"compare", "versus"} and all(as_condition(it) for it in found if it.entry):
            cue = "on"
        elif cue == "strata" and not any(it.cue == "cox" for it in spans):
            cue = "by"
        elif cue == "affects" and earlier[-1:] and earlier[-1] in word_list("model_cues"):
            cue = "model"
        found.append(replace(span, cue=cue) if cue != span.cue else span)
    return found


def _weigh(clause: Clause, mentions: Mentions) -> None:
    def add(part: Part, weights: dict[str, float]) -> None:
        for role, weight in weights.items():
            part.weights[role] = part.weights.get(role, 0) + weight

    cues: list[str] = []
    for at, span in enumerate(clause.spans):
        weights = cue_weights().get(span.cue)
        if weights and clause.parts:
            subject = _subject(clause.parts, span.cue)
            add(subject, weights.before)
            subject.is_measured |= span.cue == "differs"
        if not span.entry:
            cues.append(span.cue)
            continue
        part = Part(span, cues)
        for cue in dict.fromkeys(cues):
            add(
                part,
                cue_weights()[cue].after if cue in cue_weights() else {Role.OUTCOME: 1.5} if cue in METHODS else {},
            )
        add(part, _leanings(span, clause, mentions))
        part.is_of_people = [it.cue for it in clause.spans[at + 1 : at + 2]] == ["person"]
        part.is_measured = "more" in cues
        if mentions.is_comparative(span):  # "Older patients" are a group, and "Are they older?" asks about age.
            part.is_measured = not part.is_of_people and not clause.is_of_kind("cause")
            add(part, {Role.OUTCOME if part.is_measured else Role.EXPOSURE: 3 if part.is_measured else 1})
        clause.parts.append(part)
        cues = []
    if clause.parts:
        add(clause.parts[0], {Role.OUTCOME: 0.4})
    if clause.has("share") and (counted := _counted(clause.parts)):
        add(counted, {Role.OUTCOME: 4})
    if any(mentions.is_comparative(part.span) for part in clause.parts):
        clause.spans.append(replace(clause.spans[-1], cue="compare", entry=None))


def _subject(parts: list[Part], cue: str) -> Part:
    """The mention that a cue looks back to. In "Does chemotherapy in women affect", it is not the nearest."""
    if cue in ("versus", "rest", "neither"):  # In "Do smokers weigh more than others?", it is not weight.
        return next((part for part in reversed(parts) if not part.is_measured), parts[-1])
    if cue in ("affects", "differs", "depends", "associated_with") and len(parts) > 1:
        if parts[-1].joint and parts[-1].joint <= {"in", "among", "of"} and as_condition(parts[-1].span):
            return parts[-2]
    return parts[-1]


def _counted(parts: list[Part]) -> Part | None:
    """In "the share of A who have B", what is counted comes last, or after the main verb."""
    run: list[Part] = []
    for part in parts:
        if run and not part.joint <= _LISTS | _QUALIFIES | {"of"}:
            break
        if run or "share" in part.cues:
            run.append(part)
    verbs = [part for part in run if "have" in part.cues and "who" not in part.cues]
    heads = [part for part in run if not part.is_listed]
    return (verbs or heads or [None])[-1]  # type: ignore[list-item]


def _leanings(span: Span, clause: Clause, mentions: Mentions) -> dict[str, float]:
    """What a variable tends to be, whatever is said around it."""
    entry = span.entry
    assert entry
    leanings: dict[str, float] = {Role.OUTCOME: 0, Role.EXPOSURE: 0, Role.FILTER: 0.4 if span.condition else 0}
    if entry.dead or entry in mentions.lexicon.endpoints or entry.is_one_of("result"):
        leanings[Role.OUTCOME] += 1.5
    elif entry.is_one_of("demographic") or entry.is_one_of("allocation"):
        leanings[Role.OUTCOME] -= 0.5 if entry.is_number else 1
        leanings[Role.EXPOSURE] += 0.5 * entry.is_one_of("allocation")
    elif entry.is_number and not span.condition:
        leanings[Role.OUTCOME] += 0.5
    others = [it for it in clause.spans if it.entry is entry and it is not span and it.condition != span.condition]
    if others and all(as_condition(it) for it in (span, *others)):
        leanings[Role.EXPOSURE] += 1.6
    return leanings


def _possible_roles(part: Part, clause: Clause, earlier: tuple[Role, ...]) -> list[Role]:
    span = part.span
    assert span.entry
    if span.is_timed:
        return [Role.OUTCOME]
    roles = [Role.EXPOSURE]
    is_counted = clause.has("cohort_sizes") and (span.entry.levels or span.test)
    is_a_group = part.is_of_people and span.condition and not clause.has("compare", "describe")
    if not (is_counted or is_a_group) or clause.has("share", "prevalence") or (is_counted and clause.is_of_kind("summary")):
        roles.append(Role.OUTCOME)
    if as_condition(span) or (len(span.entry.levels) == 2 and part.weights.get(Role.FILTER, 0) > 3):
        roles.append(Role.FILTER)
    later = clause.parts[len(earlier) + 1 :]
    for role in _ONLY_WHEN_CUED:
        is_in_a_list = earlier[-1:] == (role,) or any(it.weights.get(role) and it.is_listed for it in later)
        if part.weights.get(role) or is_in_a_list:
            roles.append(role)
    return roles


def _agreement(parts: list[Part], roles: tuple[Role, ...]) -> float:
    """How well the last mention's role goes with those before it."""
    part, role = parts[-1], roles[-1]
    twins = [it for other, it in zip(parts[:-1], roles, strict=False) if other.span.entry is part.span.entry]
    if role in twins and role != Role.FILTER:
        return 3 if roles[-2] == role and part.is_listed else 1.5
    score = -3.0 if {role, *twins} >= {Role.OUTCOME, Role.EXPOSURE} else 0.0
    if roles[-2:-1] == (role,):
        ends_an_opening = role == Role.FILTER and "comma" in part.joint and not part.joint & {"and", "or"}
        if part.is_listed and not (ends_an_opening or part.joint >= {"comma", "in"}):
            return score + 3
        if "versus" in part.joint:
            return score + (role == Role.EXPOSURE)
        are_conditions = as_condition(part.span) and as_condition(parts[-2].span)
        if are_conditions and part.joint <= _QUALIFIES and ("have" not in part.joint or "who" in part.joint):
            return score + (1.5 if role == Role.FILTER else 0.8)
    return score - 2 * (role in (Role.OUTCOME, Role.EXPOSURE) and role in roles[:-1])


def _wholeness(clause: Clause, roles: tuple[Role, ...]) -> float:
    """A reading should have what the clause's cues call for."""
    score = 0.0
    if Role.OUTCOME not in roles and not clause.has("cohort_sizes", "table_one"):
        score -= 7
    is_a_pair = roles.count(Role.OUTCOME) > 1 and clause.is_of_kind("mutual")
    has_exposure = Role.EXPOSURE in roles or roles.count(Role.MODIFIER) > 1
    if (clause.is_of_kind("relation") or clause.is_of_kind("model")) and not (has_exposure or is_a_pair):
        score -= 6
    return score


def _in_words(clause: Clause, roles: tuple[Role, ...]) -> str:
    headings = {Role.OUTCOME: "Outcome", Role.EXPOSURE: "by", Role.FILTER: "among"}
    sections = []
    for role, heading in headings.items():
        if named := [described(part.span) for part, it in zip(clause.parts, roles, strict=True) if it == role]:
            sections.append(f"{heading} {' and '.join(named)}")
    return "; ".join(sections)
