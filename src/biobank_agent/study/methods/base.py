"""What every method has in common."""

from pydantic import ConfigDict

from biobank_agent.core.documents import Model


class Method(Model):
    model_config = ConfigDict(extra="allow")
    tool: str
    cohorts: list[str]
    sites: list[str] | None = None
