"""From a question or a script, and the sites' profiles, to a proposal. Nothing here can open a table.

A planner writes a Request, and `compile` makes the contract. A script needs no planner.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from biobank_agent.core.errors import UserError
from biobank_agent.study.contract import Contract
from biobank_agent.study.language.request import Request
from biobank_agent.study.language.understood import as_understood
from biobank_agent.study.model.contract import MAX_QUESTION, SCRIPT
from biobank_agent.study.model.profile import Profile
from biobank_agent.study.planning.inputs import PlannerInputs

__all__ = ["Plan", "PlannerInputs", "example_questions", "propose"]


class Plan(NamedTuple):
    request: Request
    """What an edit starts from."""
    contract: Contract


def propose(inputs: PlannerInputs, planner: str = "builtin") -> Plan:
    """`planner` is builtin, codex or provider:model. One that fails is reported, never replaced by another."""
    from biobank_agent.study.planning.compile import compile_request
    from biobank_agent.study.planning.dated.confirming import confirmed

    request = inputs.request
    if not (request.analyses or request.question.strip()):
        raise UserError("The question is empty. Ask, for example: Compare age between women and men.")
    if any(len(text) > MAX_QUESTION for text in inputs.guidance):
        raise UserError(f"A piece of guidance may have up to {MAX_QUESTION} characters.")
    trials = list(dict.fromkeys(re.findall(r"\bNCT\d+", request.question.upper())))

    if request.analyses and not inputs.guidance:
        planner, contract = SCRIPT, compile_request(request, inputs.profiles)
    elif trials and not request.analyses:
        from biobank_agent.study.planning.feasibility import plan_feasibility

        if trials[1:] or planner != "builtin":
            raise UserError("Ask about one trial at a time, with the built-in planner: its criteria are the plan.")
        contract = plan_feasibility(inputs, trials[0])
        request = as_understood(contract)
    elif planner == "builtin":
        from biobank_agent.study.changes import losses_between
        from biobank_agent.study.planning.english import plan_from_english

        request, contract = plan_from_english(inputs)
        if inputs.guidance and not inputs.previous:  # a later pass's review compares it with the one before
            _, unguided = plan_from_english(replace(inputs, guidance=[]))
            names = {profile.site: profile.display_name for profile in inputs.profiles}
            losses = " ".join(losses_between(unguided, contract, names))
            contract = contract.model_copy(update={"recommendation": losses or None})
    else:
        from biobank_agent.study.planning.models.server_agent import plan_with_model

        request, contract = plan_with_model(inputs, planner)
    contract = confirmed(contract, inputs)
    return Plan(request, contract.model_copy(update={"planner": planner, "guidance": list(inputs.guidance)}))


def example_questions(profiles: Sequence[Profile]) -> list[str]:
    """A few questions that the built-in planner can answer at these sites."""
    from biobank_agent.study.planning.english.examples import examples

    return examples(profiles)
