"""What a researcher asks for."""

from typing import Literal

from pydantic import Field

from biobank_agent.core.documents import Model
from biobank_agent.core.errors import UserError
from biobank_agent.study.language.request import Request
from biobank_agent.study.language.script import MAX_SCRIPT_CHARACTERS, is_script, parse_script
from biobank_agent.study.model.contract import MAX_QUESTION
from biobank_agent.study.planning.inputs import Registry


class Brief(Model):
    schema_version: Literal[1] = 1
    question: str = Field("", max_length=MAX_SCRIPT_CHARACTERS)
    """In English, or as R calls."""
    script: str | None = Field(None, max_length=MAX_SCRIPT_CHARACTERS)
    """A study script, or only the saved variables for a question. What is stated beside it has the last word."""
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

    def request(self) -> Request:
        request = parse_script(self.script) if self.script else Request()
        if is_script(self.question):
            calls = parse_script(self.question)
            request = calls.changed(variables=request.variables | calls.variables)
        elif len(self.question) > MAX_QUESTION:
            raise UserError(f"A question may have up to {MAX_QUESTION} characters.")
        elif self.question:
            request = request.changed(question=self.question)
        return request.changed(
            purpose=self.purpose or request.purpose,
            ethics_reference=self.ethics_reference or request.ethics_reference,
            min_cell=self.min_cell or request.min_cell,
            results="protected" if self.protected else request.results,
            answers=request.answers | self.answers,
        )

    def rewritten_as(self, script: str) -> "Brief":
        """The script says it all, so nothing that was stated before can undo an edit."""
        kept = self.model_dump(include={"researcher", "planner", "consent", "agent", "registry"})
        return Brief(script=script, **kept)
