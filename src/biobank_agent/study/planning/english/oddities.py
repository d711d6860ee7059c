"""Readings that score well, but that a researcher would seldom mean."""

from itertools import pairwise

from biobank_agent.study.language.nodes import SITE
from biobank_agent.study.planning.english.clauses import Clause, Role
from biobank_agent.study.planning.english.conditions import as_condition
from biobank_agent.study.planning.english.people import exposures_of
from biobank_agent.study.planning.english.wording import word_list


def is_odd(clause: Clause) -> bool:
    return any(test(clause) for test in _TESTS)


def _defies_a_cue(clause: Clause) -> bool:
    if any("among" in part.joint and not clause.has("versus", "rest") for part in clause.playing(Role.EXPOSURE)[:1]):
        return len(clause.playing(Role.EXPOSURE)) == 1
    weights = (part.weights for part in clause.playing(Role.OUTCOME))
    return any(it.get(Role.EXPOSURE, 0) - it.get(Role.OUTCOME, 0) > 2.5 for it in weights)


def _divides_unasked(clause: Clause) -> bool:
    if clause.is_of_kind("relation") or clause.is_a_model or clause.has("categorical_contingency"):
        return False
    bare = [part.entry for part in clause.playing(Role.EXPOSURE)[:1] if not part.span.condition]
    joints = {cue for part in clause.parts if part.entry in bare for cue in part.joint}
    return bool(bare) and joints.isdisjoint(word_list("dividing_cues")) and not clause.has("on", "colon")


def _has_a_double_role(clause: Clause) -> bool:
    roles = [{part.entry for part in clause.playing(role)} for role in (Role.OUTCOME, Role.EXPOSURE, Role.COVARIATE)]
    return sum(map(len, roles)) > len(set.union(*roles))


def _lacks_a_side(clause: Clause) -> bool:
    """A group after "versus" is set against another group."""
    for at, part in enumerate(clause.parts):
        if "versus" in part.joint and part.span.condition and part.role != Role.MODIFIER:
            sides = [it for it in clause.parts[:at] if it.role == part.role == Role.EXPOSURE]
            if not any(as_condition(it.span) for it in sides):
                return True
    return False


def _lacks_half_a_pair(clause: Clause) -> bool:
    """As in "the relationship between it and age"."""
    return any({"pair", "associated_with"} <= part.joint for part in clause.parts)


def _sets_unlike_limits_against_each_other(clause: Clause) -> bool:
    return any(
        "versus" in second.joint and first.span.test and second.span.test and first.entry is not second.entry
        for first, second in pairwise(clause.parts)
    )


def _breaks_a_list(clause: Clause) -> bool:
    """In "age, race, schooling and poverty", all have one role."""
    return any(
        second.joint == {"comma"} and third.is_listed and first.role != second.role and not first.span.condition
        for first, second, third in zip(clause.parts, clause.parts[1:], clause.parts[2:], strict=False)
        if Role.OUTCOME in (first.role, second.role) and (clause.is_a_model or not second.span.condition)
    )


def _sets_alternatives_against_each_other(clause: Clause) -> bool:
    return any(
        second.joint == {"or"} and {first.role, second.role} == {Role.OUTCOME, Role.EXPOSURE}
        for first, second in pairwise(clause.parts)
    )


def _takes_its_outcome_from_the_predictors(clause: Clause) -> bool:
    return clause.is_a_model and any(
        (first.role, second.role) == (Role.EXPOSURE, Role.OUTCOME) and second.joint == {"and"}
        for first, second in pairwise(clause.parts)
    )


def _crosses_one_variable(clause: Clause) -> bool:
    crossed = [*clause.playing(Role.OUTCOME), *clause.playing(Role.EXPOSURE)]
    left_over = any(not part.span.condition for part in clause.playing(Role.FILTER))
    return clause.has("categorical_contingency") and len(crossed) == 1 and left_over


def _ranks_levels(clause: Clause) -> bool:
    """Which are "the higher dose groups"?"""
    ranked = (part for part in clause.playing(Role.EXPOSURE) if "more" in part.cues and not part.span.condition)
    return not clause.is_of_kind("cause") and any(part.entry.levels[2:] for part in ranked)


def _has_uneven_groups(clause: Clause) -> bool:
    """Levels of one variable that overlap, or that stand beside a group made from another variable."""
    groups = [[part.span for part in group] for group in exposures_of(clause).groups]
    levels = [(span.entry, level) for span, *more in groups if not more for level in span.levels]
    variables = [frozenset(span.entry for span in group) for group in groups]
    return len(set(levels)) < len(levels) or 1 < len(set(variables)) < len(variables)


def _explains_the_site(clause: Clause) -> bool:
    """As "time in hospital" would, if "hospital" were the site."""
    return any(part.entry.node == SITE for part in clause.playing(Role.OUTCOME))


def _averages_a_category(clause: Clause) -> bool:
    if not clause.has("numeric_sufficient_statistics", "quantiles", "federated_histogram") or clause.has(
        "table_one", "prevalence", "share"
    ):
        return False
    return any(part.entry.levels and not part.span.is_timed for part in clause.playing(Role.OUTCOME))


def _steps_through_a_category(clause: Clause) -> bool:
    """As in "for each extra node", read as having any."""
    return clause.is_a_model and any("per" in part.cues and part.entry.levels for part in clause.parts)


def _runs_backward(clause: Clause) -> bool:
    """As a model does in which death explains something else, or something explains sex or age."""
    is_given = any(part.entry.name in ("age", "sex") for part in clause.playing(Role.OUTCOME))
    return clause.is_a_model and (is_given or any(part.entry.dead for part in clause.playing(Role.EXPOSURE)))


_TESTS = (
    _defies_a_cue,
    _divides_unasked,
    _has_a_double_role,
    _lacks_a_side,
    _lacks_half_a_pair,
    _has_uneven_groups,
    _explains_the_site,
    _sets_unlike_limits_against_each_other,
    _breaks_a_list,
    _takes_its_outcome_from_the_predictors,
    _sets_alternatives_against_each_other,
    _crosses_one_variable,
    _ranks_levels,
    _averages_a_category,
    _steps_through_a_category,
    _runs_backward,
)
