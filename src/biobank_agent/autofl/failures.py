"""The two ways in which a run ends without a score."""

from typing import Any

from biobank_agent.core.errors import UserError


class Stopped(UserError):
    """The user stopped the campaign."""


class StepFailed(Exception):
    """The job's own code failed."""

    def __init__(self, reason: str, in_watcher: bool = False, metrics: dict[str, Any] | None = None) -> None:
        """`metrics` is what each site sent, if the fault is that the objective's was not among them."""
        super().__init__(reason)
        self.in_watcher, self.metrics = in_watcher, metrics or {}
