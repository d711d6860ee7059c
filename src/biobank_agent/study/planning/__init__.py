"""From a question and the sites' profiles to a proposal. Nothing here can open a table."""

import re
from collections.abc import Sequence

from biobank_agent.core.errors import UserError
from biobank_agent.study.contract import Contract
from biobank_agent.study.model.profile import Profile
from biobank_agent.study.planning.request import PlanRequest

MAX_QUESTION_CHARACTERS = 4000

__all__ = ["PlanRequest", "example_questions", "propose"]


def propose(request: PlanRequest, planner: str = "builtin") -> Contract:
    """`planner` is builtin, codex or provider:model. One that fails is reported, never replaced by another."""
    if not request.question.strip():
        raise UserError("The question is empty. Ask, for example: Compare age between women and men.")
    if max(map(len, [request.question, *request.guidance])) > MAX_QUESTION_CHARACTERS:
        raise UserError(f"A question, or a piece of guidance, may have up to {MAX_QUESTION_CHARACTERS} characters.")
    if named := list(dict.fromkeys(re.findall(r"\bNCT\d+", request.question.upper()))):
        from biobank_agent.study.planning.feasibility import plan_feasibility

        if named[1:] or planner != "builtin":
            raise UserError("Ask about one trial at a time, with the built-in planner: its criteria are the plan.")
        proposal = plan_feasibility(request, named[0])
    elif any(profile.genotypes for profile in request.profiles):
        from biobank_agent.study.planning.genetics.stand_ins import plan_with_genotypes

        proposal = plan_with_genotypes(request, lambda reworded: _plan(reworded, planner))
    else:
        proposal = _plan(request, planner)
    return proposal.model_copy(
        update={"planner": planner, "guidance": list(request.guidance), "answers": dict(request.answers)}
    )


def _plan(request: PlanRequest, planner: str) -> Contract:
    if planner == "builtin":
        from biobank_agent.study.planning.builtin import plan

        return plan(request)
    from biobank_agent.study.planning.agents.server_agent import plan_with_model

    return plan_with_model(request, planner)


def example_questions(profiles: Sequence[Profile]) -> list[str]:
    """A few questions that the built-in planner can answer at these sites."""
    from biobank_agent.study.planning.examples import examples

    return examples(profiles)
