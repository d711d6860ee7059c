"""The built-in planner: from a question in English, and guidance on it, to a Request. No model and no network."""

from biobank_agent.study.language.request import Request
from biobank_agent.study.planning.findings import Findings
from biobank_agent.study.planning.inputs import PlannerInputs


def write_request(inputs: PlannerInputs, findings: Findings) -> Request:
    raise NotImplementedError
