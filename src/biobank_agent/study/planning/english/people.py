"""From mentions to conditions on people: who is included, and which groups are compared."""

from dataclasses import dataclass, field, replace

from biobank_agent.study.language.nodes import Node, joined
from biobank_agent.study.planning.english.clauses import Clause, Part, Role
from biobank_agent.study.planning.english.conditions import as_condition, negated, opposite
from biobank_agent.study.planning.english.mentions import Mentions
from biobank_agent.study.planning.english.sentence import Span


@dataclass
class Exposures:
    variables: list[Span] = field(default_factory=list)
    groups: list[list[Part]] = field(default_factory=list)
    """Those that the question sets against each other. A single one is compared with everyone else."""
    shared: list[Part] = field(default_factory=list)
    """Conditions that hold in every group."""


def condition_of(parts: list[Part], mentions: Mentions) -> Node:
    """All of them, but that "or" joins neighbours, and so does "and" between values of one variable."""
    runs: list[list[Span]] = []
    for at, part in enumerate(parts):
        span = _as_people(part.span, mentions)
        is_same = runs and runs[-1][-1].entry is span.entry and part.is_listed and "also" not in part.joint
        # A comma means what the end of its list does: "A, B or C".
        ending = next((it for it in parts[at:] if it.joint != {"comma"}), part)
        if runs and (is_same or "or" in ending.joint):
            runs[-1].append(span)
        else:
            runs.append([span])
    mixed = next((run for run in runs if len({span.entry for span in run}) > 1), None)
    if mixed and runs[1:] and any("and" in part.joint for part in parts[1:]):
        words = mentions.sentence.written(Span(mixed[0].start, mixed[-1].end))
        mentions.findings.assume(f'"{words}" is taken as one condition, which is joined to the others by "and".')
    return joined("&", dict.fromkeys(map(_any_of, runs)))


def _any_of(run: list[Span]) -> Node:
    entry = run[0].variable
    if all(span.entry is entry and span.levels for span in run):
        return entry.having([level for span in run for level in span.levels])
    return joined("|", filter(None, (span.condition for span in run)))


def _as_people(span: Span, mentions: Mentions) -> Span:
    entry = span.variable
    if condition := as_condition(span):
        if not span.condition and (entry.is_number or len(entry.levels) > 2):
            mentions.findings.assume(f"Having {entry.label} is taken to mean having any.")
        return condition
    levels = {level: level for level in entry.levels}
    return replace(span, levels=(mentions.choose(f"level.{entry.name}", f"Which {entry.label} is meant?", levels),))


def included(parts: list[Part], mentions: Mentions) -> list[Node]:
    """What follows "excluding" is turned round, as far as the next preposition."""
    runs: list[list[Part]] = []
    for part in parts:
        if not runs or part.joint & {"exclude", "among"} or (part.joint & {"in", "stop"} and not part.is_listed):
            runs.append([])
        runs[-1].append(part)
    conditions = []
    for run in runs:
        if "exclude" not in run[0].joint:
            conditions.append(condition_of(run, mentions))
            continue
        kinds: list[list[Part]] = []
        for part in run:
            if not kinds or part.is_listed:
                kinds.append([])
            kinds[-1].append(part)
        conditions += [everyone_but(kind, mentions) for kind in kinds]
    return conditions


def everyone_but(parts: list[Part], mentions: Mentions) -> Node:
    if len(parts) == 1 and (condition := negated(_as_people(parts[0].span, mentions)).condition):
        return condition
    return opposite(condition_of(parts, mentions))


def exposures_of(clause: Clause) -> Exposures:
    found, parts = Exposures(), clause.playing(Role.EXPOSURE)
    repeated = {part.entry for part in parts if _is_repeated(part, parts)}
    has_several_contrasts = len(repeated) > 1 and sum("versus" in part.joint for part in parts) > 1
    for at, part in enumerate(parts):
        if has_several_contrasts and part.entry in repeated and part.span.levels:
            _add_variable(found, replace(part.span, levels=()))
        elif _names_a_group(parts, at, clause):
            _add_to_groups(found, replace(part, span=as_condition(part.span) or part.span), clause)
        elif part.entry not in repeated or not _is_repeated(part, parts):
            _add_variable(found, part.span)
    _move_shared(found)
    return found


def _is_repeated(part: Part, parts: list[Part]) -> bool:
    return any(it is not part and it.entry is part.entry and it.span.condition for it in parts)


def _names_a_group(parts: list[Part], at: int, clause: Clause) -> bool:
    part, following = parts[at], parts[at + 1 : at + 2]
    if not as_condition(part.span):
        return False
    if _is_repeated(part, parts):
        is_a_heading = not part.span.condition and (len(part.entry.levels) > 2 or part.entry.is_number)
        return not (is_a_heading and sum(it.entry is part.entry for it in parts) > 2)
    if clause.has("versus", "rest", "neither") and not part.joint & {"by", "using"} and not part.span.is_number:
        return True
    is_in_a_list = part.is_listed or any(it.is_listed for it in following)
    if is_in_a_list and (clause.is_of_kind("model") or clause.has("affects", "by", "using", "effect_of")):
        return False
    neighbours = [*following, part] if at else following
    is_qualified = any(it.joint <= {"who", "with", "have"} for it in neighbours)
    return bool(part.span.condition) or is_qualified


def _add_variable(found: Exposures, span: Span) -> None:
    if all(it.entry is not span.entry for it in found.variables):
        found.variables.append(span)


def _add_to_groups(found: Exposures, part: Part, clause: Clause) -> None:
    last = found.groups[-1] if found.groups else []
    is_opposed = "versus" in part.joint
    if not (is_opposed or part.is_listed) and any(it.span.condition == part.span.condition for it in last):
        return
    is_another_value = any(it.entry is part.entry for it in last)
    is_next_in_a_list = part.is_listed and ("comma" in part.joint or not clause.has("versus", "rest", "neither"))
    if not last or ("or" not in part.joint and (is_opposed or is_another_value or is_next_in_a_list)):
        found.groups.append([])
    found.groups[-1].append(part)


def _move_shared(found: Exposures) -> None:
    """In "women with and without diabetes", and in "Do women with diabetes die sooner?", all are women."""
    entries = [{part.entry for part in group} for group in found.groups]
    if len(entries) == 1:
        shared = {entry for entry in entries[0] if entry.name in ("sex", "child", "adult")}
        if shared == entries[0]:
            return
    else:
        compared = set.intersection(*entries) if entries else set()
        values = {part.span.condition for group in found.groups for part in group if part.entry in compared}
        if len(values) < 2:
            return
        shared = {entry for each in entries for entry in each if sum(entry in it for it in entries) == 1}
    found.shared = [part for group in found.groups for part in group if part.entry in shared]
    found.groups = [[part for part in group if part.entry not in shared] for group in found.groups]
