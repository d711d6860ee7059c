"""Readings that score well, but that a researcher would seldom mean."""

from biobank_agent.study.methods.registry import METHODS
from biobank_agent.study.planning.english.clauses import LISTS, Clause, Role
from biobank_agent.study.planning.english.conditions import as_condition


def is_odd(clause: Clause) -> bool:
    return any(test(clause) for test in _TESTS)


def _defies_a_cue(clause: Clause) -> bool:
    weights = (part.weights for part in clause.playing(Role.OUTCOME))
    return any(it.get(Role.EXPOSURE, 0) - it.get(Role.OUTCOME, 0) > 2.5 for it in weights)


def _divides_unasked(clause: Clause) -> bool:
    if clause.is_of_kind("relation") or clause.is_a_model or clause.has("categorical_contingency"):
        return False
    bare = [part for part in clause.playing(Role.EXPOSURE)[:1] if not part.span.condition]
    return any(part.joint <= {*LISTS, *METHODS, "of"} for part in bare) and not clause.has("on", "colon")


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


def _averages_a_category(clause: Clause) -> bool:
    if not clause.has("numeric_sufficient_statistics", "quantiles") or clause.has("table_one", "prevalence", "share"):
        return False
    return any(part.entry.levels and not part.span.is_timed for part in clause.playing(Role.OUTCOME))


def _steps_through_a_category(clause: Clause) -> bool:
    """As in "for each extra node", read as having any."""
    return clause.is_a_model and any("per" in part.cues and part.entry.levels for part in clause.parts)


def _runs_backward(clause: Clause) -> bool:
    """As a model in which death explains something else does."""
    return clause.is_a_model and any(part.entry.dead for part in clause.playing(Role.EXPOSURE))


_TESTS = (
    _defies_a_cue,
    _divides_unasked,
    _has_a_double_role,
    _lacks_a_side,
    _averages_a_category,
    _steps_through_a_category,
    _runs_backward,
)
