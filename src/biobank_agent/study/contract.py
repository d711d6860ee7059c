"""The contract: everything that decides a study's result, in one typed document."""

from typing import Literal

from pydantic import Field as Key

from biobank_agent.cohorts.predicates import Predicate
from biobank_agent.core.approvals import Approval
from biobank_agent.core.documents import Model
from biobank_agent.study.fields import Adapter, Field
from biobank_agent.study.methods.base import Method


class Privacy(Model):
    min_cell: int = Key(5, ge=3, le=1000)


class Unavailable(Model):
    concept: str
    reason: str


class Choice(Model):
    id: str
    label: str


class OpenQuestion(Model):
    """Something the sites' metadata does not settle. A proposal that has one cannot be approved."""

    id: str
    text: str
    choices: list[Choice] = Key(min_length=2)


class Revision(Model):
    """A point that the planner would change. Its guidance is what the next pass is told."""

    point: str
    guidance: str


class Contract(Model):
    schema_version: Literal[2] = 2
    status: Literal["proposed", "approved", "rejected"] = "proposed"
    question: str
    purpose: str | None = None
    ethics_reference: str | None = None
    fields: dict[str, Field]
    adapters: dict[str, dict[str, Adapter]]
    cohorts: dict[str, Predicate]
    analyses: dict[str, Method]
    privacy: Privacy = Privacy()
    tool_versions: dict[str, int] = {}
    planner: str | None = None
    guidance: list[str] = []
    answers: dict[str, str] = {}
    assumptions: list[str] = []
    unavailable: list[Unavailable] = []
    not_understood: list[str] = []
    questions: list[OpenQuestion] = []
    recommendation: str | None = None
    revisions: list[Revision] = []
    approval: Approval | None = None
