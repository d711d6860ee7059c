"""What a planner is given."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from biobank_agent.core.documents import Model
from biobank_agent.study.contract import Contract
from biobank_agent.study.language.request import Request
from biobank_agent.study.model.fields import Adapter, Field
from biobank_agent.study.model.profile import FieldCheck, Profile

Checks = dict[str, dict[str, FieldCheck]]
"""By site, then field."""


class Registry(Model):
    """How a trial that a question names is looked up."""

    http: Literal["live", "record", "replay", "demo"] = "live"
    cache: Path | None = None


@dataclass(frozen=True)
class PlannerInputs:
    request: Request
    """A script or, if it has no analyses yet, a question with its settings and the answers so far."""
    profiles: list[Profile]
    verify: Callable[[Contract], Checks] = lambda draft: {}
    """Has each site try a draft's adapters on its real columns. One round trip."""
    keep_prompt: Callable[[str, str], None] = lambda name, text: None
    """Stores a prompt under a name, before it is sent."""
    guidance: list[str] = field(default_factory=list)
    """Every revision of that request, oldest first."""
    previous: Request | None = None
    """What the last pass came to."""
    registry: Registry = field(default_factory=Registry)
    adapt_at_home: Callable[[str, Mapping[str, Field]], dict[str, Adapter]] | None = None
    """Asks a site whose profile is withheld for its adapters to these fields."""
