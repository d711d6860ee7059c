"""What a researcher asks for."""

from typing import Literal

from pydantic import Field

from biobank_agent.core.documents import Model
from biobank_agent.study.model.contract import MAX_QUESTION
from biobank_agent.study.planning.request import Registry


class Brief(Model):
    schema_version: Literal[1] = 1
    question: str = Field(min_length=1, max_length=MAX_QUESTION)
    researcher: str = Field("researcher", min_length=1, max_length=200)
    planner: str = Field("builtin", max_length=200)
    consent: bool = False
    """To sites' profiles going to the planner, when that is a model."""
    agent: str | None = Field(None, max_length=200)
    """A model that reads the proposals over MCP. Sites treat it as they would a model planner."""
    purpose: str | None = Field(None, max_length=2000)
    ethics_reference: str | None = Field(None, max_length=200)
    min_cell: int | None = Field(None, ge=3, le=1000)
    protected: bool = False
    """Ask for protected results even where the sites would give exact ones."""
    guidance: list[str] = []
    answers: dict[str, str] = {}
    registry: Registry = Field(default_factory=Registry)
