"""What a campaign stores about itself and about each candidate."""

from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime

from biobank_agent.autofl.config import Config
from biobank_agent.autofl.keep_rule import Interval
from biobank_agent.autofl.runs import Run
from biobank_agent.autofl.trees import Listing
from biobank_agent.core.documents import Model

BASELINE = "baseline"
Status = Literal["baseline", "pending", "keep", "discard", "crash", "rejected", "abandoned"]


class Candidate(Model):
    schema_version: Literal[1, 2] = 2
    name: str
    number: int
    hypothesis: str
    base: str | None
    at: AwareDatetime
    status: Status = "pending"
    reason: str = ""
    score: float | None = None
    """On the job's own seeds."""
    gain: float | None = None
    """Over `against`, as a mean over the paired seeds."""
    against: str | None = None
    generation: int = 0
    """How many candidates had been kept, with this one, when it was."""
    parameters: dict[str, int | float | str] = {}
    algorithms: list[str] = []
    """The ready-made ones that were added to its base."""
    changed_files: list[str] = []
    source_hashes: Listing = {}
    patch_sha256: str | None = None
    command: str | None = None
    runs: list[str] = []
    seconds: float = 0

    def __str__(self) -> str:
        return f"{self.name}: {self.status}{'' if self.score is None else f' {self.score:.6g}'}. {self.reason}"


class Scores(Model):
    """Means over the fresh seeds, at one site or over all."""

    baseline: float
    best: float
    held_out_baseline: float | None = None
    held_out_best: float | None = None


class Verdict(Model):
    """The best against the baseline, on seeds that played no part in choosing it."""

    best: str
    seeds: list[int]
    baseline_score: float
    best_score: float
    gain: Interval
    held_out_gain: Interval | None
    baseline_held_out: float | None = None
    best_held_out: float | None = None
    sites: dict[str, Scores] = {}
    objection: str | None = None
    """A check that the best failed on these seeds."""


class PlainRun(Model):
    best: str
    score: float | None
    finding: str


class Record(Model):
    schema_version: Literal[1, 2] = 2
    config: Config
    """As last accepted by `init`."""
    first_run: Run
    linked_data: dict[str, list[int]]
    amendments: list[str] = []
    applied: str = BASELINE
    """The last best that was offered to the user's folder."""
    withheld: list[str] = []
    """The user's own edits that kept it out."""
    verdict: Verdict | None = None
    plain_run: PlainRun | None = None


class State(Model):
    """`campaign_state.json`."""

    schema_version: Literal[1] = 1
    next_action: str
    stopped: bool
    metric: str
    direction: str
    baseline_score: float
    best: str
    best_score: float
    best_dir: Path
    tried: int
    budget: int | None
    pending: list[str]
    your_edits_in_the_way: list[str]

    @property
    def is_spent(self) -> bool:
        return self.budget is not None and self.tried + len(self.pending) >= self.budget

    def __str__(self) -> str:
        text = f"Best: {self.best}, {self.metric} {self.best_score:.6g} (baseline {self.baseline_score:.6g})."
        text += f" Tried {self.tried}" + ("." if self.budget is None else f" of {self.budget}.")
        text += f" Pending: {', '.join(self.pending)}." if self.pending else ""
        if edits := self.your_edits_in_the_way:
            text += f" You edited {', '.join(edits)}, so the best was left in {self.best_dir}."
        return f"{text}{' Stopped.' * self.stopped} Next: {self.next_action}."


def best_of(candidates: dict[str, Candidate]) -> Candidate:
    return max(lineage(candidates), key=lambda each: each.generation)


def lineage(candidates: dict[str, Candidate]) -> list[Candidate]:
    kept = (each for each in candidates.values() if each.status in ("baseline", "keep"))
    return sorted(kept, key=lambda each: each.generation)
