"""The shape of a capability."""

from typing import Any, ClassVar, Generic, TypeVar

from biobank_agent.core.documents import Model
from biobank_agent.desk.casefile import Case
from biobank_agent.desk.plain import without_commands
from biobank_agent.desk.records import Gap, Result
from biobank_agent.trials.session import Session

P = TypeVar("P", bound=Model)


class Capability(Generic[P]):
    """One is made for each request. `origin` holds the keys that every result of that request has."""

    name: ClassVar[str]
    summary: ClassVar[str]
    parameters: type[P]
    sources: ClassVar[tuple[str, ...]] = ()
    """The outside services that it asks."""

    def __init__(self, case: Case, outside: Session, round_id: str = "", request_id: str = "") -> None:
        self.case, self.outside = case, outside
        self.origin: dict[str, Any] = case.stamp | {"round_id": round_id, "request_id": request_id}
        self.origin["capability"] = self.name

    def lacking(self) -> str | None:
        """Why it cannot be used now."""
        off = [each for each in self.sources if each in self.case.sources_off]
        return f"The patient has turned {off[0]} off in the portal." if off else None

    def template(self) -> dict[str, Any]:
        """Parameters as they would be written now. <Angle brackets> mark what the agent must choose."""
        return {}

    def check(self, asked: P) -> None:
        """Refuses a request that is outside the approval. It runs when a plan is submitted, and again on execution."""

    def outgoing(self, asked: P) -> tuple[str, str] | None:
        """The exact words that would leave this computer, and what else goes with them."""
        return None

    def run(self, asked: P) -> Result:
        raise NotImplementedError

    def gap(self, cause: str, statement: str, anchors: list[str] | None = None) -> Gap:
        return Gap(**self.origin | {"cause": cause, "statement": without_commands(statement), "anchors": anchors or []})
