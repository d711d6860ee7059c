"""What a run was seen to do, summed up from the notes that `harness.watching` kept at each site.

Only counts and digests are stored with a run. The notes themselves go with its scratch folder.
"""

import json
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from biobank_agent.core.digests import digest
from biobank_agent.core.documents import Model

if TYPE_CHECKING:
    from numpy import uint64
    from numpy.typing import NDArray

_OWN_ARITHMETIC = ("torch", "tensorflow", "keras", "jax", "xgboost", "lightning", "pytorch_lightning")
_NO_MODELS = ("datasets", "metrics", "model_selection", "preprocessing", "utils")


class Evidence(Model):
    examples: float = 0
    """Trained on in an average round, over all sites. Zero if training could not be seen."""
    steps: float = 0
    evaluated: int = 0
    """The distinct rows that gave the score, counted at each site."""
    trained_at_own_site: int = 0
    """How many of those their own site trained on."""
    trained_at_any_site: int = 0
    stored_at_own_site: int = 0
    """The same two counts, with rows known as their dataset stores them, before it crops or noises them."""
    stored_at_any_site: int = 0
    rows: str | None = None
    """A digest of the evaluated rows, if they were the same each time."""
    labels: str | None = None
    """The same for their labels, if the metric could be worked out again from these."""
    label_correlation: float = 0
    """The highest of any one input with the labels."""
    evaluates_first: bool | None = None
    """Whether the evaluation came before any training, both in the last round and in a replay."""


class SiteNotes:
    """The notes of one simulation, or of one replay at every site."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.rounds: dict[str, list[dict[str, Any]]] = {}
        for path in sorted(folder.glob("*.jsonl")):
            notes = [json.loads(line) for line in path.read_text().split("\n")[:-1]]  # the last may be cut short
            self.rounds[path.stem] = [note for note in notes if note["task"] == "train"] or notes

    def last(self, key: str) -> dict[str, Any]:
        return {site: notes[-1][key] for site, notes in self.rounds.items() if notes and key in notes[-1]}

    def hashes(self, kind: str) -> dict[str, "NDArray[uint64]"]:
        import numpy as np  # slow to load, and most commands never need it

        return {path.stem: np.unique(np.fromfile(path, np.uint64)) for path in self._folder.glob(f"*.{kind}")}


def watched_libraries(imports: set[str]) -> list[str]:
    """Those of `harness.watching` that suit a job with these imports."""
    packages = {name.partition(".")[0] for name in imports}
    watched: list[str] = [library for library in ("torch", "sklearn", "xgboost") if library in packages]
    parts = {f"{name}.".split(".")[1] for name in imports if name.partition(".")[0] == "sklearn"}
    if not packages.intersection(_OWN_ARITHMETIC) and parts <= {*_NO_MODELS}:
        watched.append("numpy")
    if any(name.startswith("biobank_agent.autofl.study_model") for name in imports):
        watched.append("biobank_agent")
    return watched


def gather(training: SiteNotes, scoring: SiteNotes, own_script: bool, earlier_rows: Path | None) -> Evidence:
    """`own_script` says that one script made both sets of notes. `earlier_rows` has the baseline's evaluated rows."""
    import numpy as np

    found: dict[str, Any] = {"examples": 0, "steps": 0}
    for notes in training.rounds.values():
        for work in ("examples", "steps"):
            found[work] += fmean([note[work] for note in notes if note["examples"]] or [0])
    evaluated = scoring.hashes("evaluated")
    found["evaluated"] = sum(map(len, evaluated.values()))
    earlier = SiteNotes(earlier_rows).hashes("evaluated") if earlier_rows else {}
    for site in evaluated.keys() & earlier.keys():
        evaluated[site] = np.union1d(evaluated[site], earlier[site])
    found["trained_at_own_site"], found["trained_at_any_site"] = _overlap(evaluated, training.hashes("trained"))
    found["stored_at_own_site"], found["stored_at_any_site"] = _overlap(
        scoring.hashes("evaluated_stored"), training.hashes("trained_stored")
    )
    for key in ("rows", "labels"):
        found[key] = _steady_digest([scoring, training] if own_script else [scoring], key)
    found["label_correlation"] = max(scoring.last("label_correlation").values(), default=0)
    if order := [*scoring.last("evaluates_first").values(), *training.last("evaluates_first").values()]:
        found["evaluates_first"] = all(order)
    return Evidence(**found)


def _overlap(evaluated: dict[str, "NDArray[uint64]"], trained: dict[str, "NDArray[uint64]"]) -> tuple[int, int]:
    """How many of the sites' evaluated rows were trained on at their own site, and how many at any."""
    import numpy as np

    nothing = np.empty(0, np.uint64)
    everywhere = np.concatenate([nothing, *trained.values()])
    at_own_site = at_any_site = 0
    for site, rows in evaluated.items():
        at_own_site += int(np.isin(rows, trained.get(site, nothing)).sum())
        at_any_site += int(np.isin(rows, everywhere).sum())
    return at_own_site, at_any_site


def _steady_digest(all_notes: list[SiteNotes], key: str) -> str | None:
    last = all_notes[0].last(key)
    if not last or last.keys() != all_notes[0].rounds.keys():
        return None
    for notes in all_notes:
        for site, rounds in notes.rounds.items():
            # Sites may use the first round to agree on their features' scales.
            if any(note.get(key, last.get(site)) != last.get(site) for note in rounds[1:]):
                return None
    return digest(last)[:16]
