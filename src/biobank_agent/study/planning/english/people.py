"""From mentions to conditions on people: who is included, and which groups are compared."""

from dataclasses import dataclass, field, replace

from biobank_agent.study.language.nodes import Node, joined
from biobank_agent.study.planning.english.mentions import Mentions, as_condition, negated, opposite
from biobank_agent.study.planning.english.roles import Clause, Part, Role
from biobank_agent.study.planning.english.spans import Span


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
        listed = [it for it in parts[at:] if it.joint != {"comma"}][:1] if part.joint == {"comma"} else [part]
        if runs and (is_same or any("or" in it.joint for it in listed)):
            runs[-1].append(span)
        else:
            runs.append([span])
    if any("and" in part.joint for part in parts[1:]) and len(runs) > 1:
        if mixed := next((run for run in runs if len({span.entry for span in run}) > 1), None):
            words = mentions.sentence.written(Span(mixed[0].start, mixed[-1].end))
            mentions.findings.assume(f'"{words}" is taken as one condition, which is joined to the others by "and".')
    return joined("&", dict.fromkeys(map(_any_of, runs)))


def _any_of(run: list[Span]) -> Node:
    entry = run[0].entry
    if entry and all(span.entry is entry and span.levels for span in run):
        return entry.having([level for span in run for level in span.levels])
    return joined("|", filter(None, (span.condition for span in run)))


def _as_people(span: Span, mentions: Mentions) -> Span:
    entry = span.entry
    assert entry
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
        if not runs or part.joint & {"exclude", "among"} or (part.joint & {"in"} and not part.is_listed):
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
    is_contrast = clause.has("versus", "rest", "neither")
    for at, part in enumerate(parts):
        span, following = part.span, parts[at + 1 : at + 2]
        is_repeated = any(it is not part and it.span.entry is span.entry and it.span.condition for it in parts)
        is_qualified = any(not it.joint - {"who", "with", "have"} for it in [*following, *([part] if at else [])])
        is_set_against = is_contrast and not part.joint & {"by", "using"}
        is_a_group = span.condition or (as_condition(span) and (is_repeated or is_qualified or is_set_against))
        is_a_term = (part.is_listed or any(it.is_listed for it in following)) and not (is_repeated or is_set_against)
        if not is_a_group or (is_a_term and (clause.is_of_kind("model") or clause.has("affects", "by"))):
            if not is_repeated and all(it.entry is not span.entry for it in found.variables):
                found.variables.append(span)
            continue
        part = replace(part, span=as_condition(span) or span)
        last = found.groups[-1] if found.groups else []
        if any(it.span.condition == part.span.condition for it in last) and "versus" not in part.joint:
            continue
        is_next = "versus" in part.joint or any(it.span.entry is span.entry for it in last)
        is_another = part.is_listed and "or" not in part.joint and not is_contrast and not found.shared
        if not last or (is_next and "or" not in part.joint) or is_another:
            found.groups.append([])
        found.groups[-1].append(part)
    _move_shared(found)
    return found


def _move_shared(found: Exposures) -> None:
    """In "women with and without diabetes", and in "Do women with diabetes die sooner?", all are women."""
    entries = [{part.span.entry for part in group} for group in found.groups]
    if len(entries) > 1:
        compared = set.intersection(*entries)
        alone = {entry for each in entries for entry in each if sum(entry in it for it in entries) == 1}
        shared = alone if compared else set()
    else:
        shared = {entry for each in entries for entry in each if entry and entry.name in ("sex", "child", "adult")}
        shared = set() if entries and shared == entries[0] else shared
    found.shared = [part for group in found.groups for part in group if part.span.entry in shared]
    found.groups = [[part for part in group if part.span.entry not in shared] for group in found.groups]
