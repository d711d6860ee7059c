"""Readings that score well, but that a researcher would seldom mean."""

from biobank_agent.study.planning.english.clauses import Clause, Role
from biobank_agent.study.planning.english.conditions import as_condition


def is_odd(clause: Clause) -> bool:
    return _has_a_double_role(clause) or _lacks_a_side(clause) or _runs_backward(clause)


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


def _runs_backward(clause: Clause) -> bool:
    """As a model in which death explains something else does."""
    return clause.is_a_model and any(part.entry.dead for part in clause.playing(Role.EXPOSURE))
