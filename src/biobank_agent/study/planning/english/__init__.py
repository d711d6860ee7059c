"""The built-in planner: from a question in English, and guidance on it, to a Request. No model and no network.

A question passes through `spans` (which words name what), `mentions` (doubts and negations), `roles`
(outcome, exposure and so on) and `analyses` (the calls), and `choosing` weighs the ways through.
`guidance` then changes the Request itself.
"""

from biobank_agent.study.contract import Contract
from biobank_agent.study.language.request import Request
from biobank_agent.study.planning.compile import compile_request, site_variables
from biobank_agent.study.planning.english import guidance
from biobank_agent.study.planning.english.lexicon import Lexicon
from biobank_agent.study.planning.english.question import with_analyses, with_definitions
from biobank_agent.study.planning.english.settling import settled_at_once
from biobank_agent.study.planning.findings import Findings
from biobank_agent.study.planning.inputs import PlannerInputs


def plan_from_english(inputs: PlannerInputs) -> tuple[Request, Contract]:
    def plan(request: Request) -> tuple[Request, Contract]:
        findings = Findings(request.answers)
        request = _written(request, inputs, findings)
        return request, compile_request(request, inputs.profiles, findings)

    return settled_at_once(inputs.request, plan)


def _written(request: Request, inputs: PlannerInputs, findings: Findings) -> Request:
    if not request.analyses:
        lexicon = Lexicon(site_variables(request, inputs.profiles))
        request = with_definitions(
            with_analyses(request.changed(not_understood=[]), request.question, lexicon, findings)
        )
    for sentence in guidance.sentences(inputs.guidance):
        request = guidance.followed(request, sentence, inputs.profiles, findings)
    return request
