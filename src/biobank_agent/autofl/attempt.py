"""The making of one run: train a tree on a seed with NVFlare, and score it.

To *replay* a model is to hand it to a script at each site, in a new process, and take the metric
that the script sends. The baseline's first run settles whether that gives a true score. If it does
not, every run is scored by what its sites *reported* in their last round.
"""

import math
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import TYPE_CHECKING, Any

from biobank_agent.autofl import evidence, trees
from biobank_agent.autofl.bench import Bench
from biobank_agent.autofl.evidence import SiteNotes
from biobank_agent.autofl.exported import Exported, saved_model
from biobank_agent.autofl.failures import StepFailed
from biobank_agent.autofl.reading.reading import Reading

if TYPE_CHECKING:
    from biobank_agent.autofl.runs import Run

CROSS_CHECKED_SEED = 1
"""The first that only a promising candidate is run on."""
LAST_TASK = "last_task.pickle"
Reports = dict[str, Any]
"""Each site's `metrics`, and its weight in `weights`."""


class Purpose(Enum):
    JUDGING = auto()
    REPORTING = auto()
    """The evaluation's rows are resampled too."""
    REPRODUCING = auto()
    """As plain `python job.py`."""


@dataclass
class Attempt:
    bench: Bench
    tree: Reading
    baseline: Reading
    imports: set[str]
    first: "Run | None"
    folder: Path
    seed: int
    purpose: Purpose
    pace: Sequence[float]

    def __post_init__(self) -> None:
        self.config, self.scratch = self.bench.config, self.bench.scratch
        self.simulated = self.config.environment.kind == "sim"
        self.why_not_watched = self.first.why_not_watched if self.first else None
        if not self.simulated:
            self.why_not_watched = "A federation's sites cannot be watched from here."
        unfrozen = self.config.trust_contract.unfrozen
        self.inputs_changed = bool(self.tree.evaluation_changes(self.baseline, unfrozen))
        self.own_script = self.inputs_changed or self.tree.model_building != self.baseline.model_building
        self.last_task = self.scratch / LAST_TASK

    def make(self) -> dict[str, Any]:
        """The fields of a `Run`."""
        if self.purpose is Purpose.REPRODUCING:
            return self._reproduce()
        job, reading = self._export(self.tree, "training")
        reported, model = self._train(job, reading)
        found = {"rounds": reported["rounds"], "memory": reported["memory"], "why_not_watched": self.why_not_watched}
        if reported.get("hopeless"):
            return found | {"hopeless": True}
        training = scoring = SiteNotes(self.scratch / "notes" / "training")
        reported["metrics"] = reported["metrics"] or training.last("metrics")
        scores = reported
        if self.first is None:
            try:
                self._check_replay(job, reading, reported)
                scores = self._score(job, reading, model, "scoring")
            except StepFailed as failure:
                found["why_not_separable"] = str(failure)
        elif self.first.separable:
            scores = self._examine(job, reading, model)
        if scores is not reported:
            scoring = SiteNotes(self.scratch / "notes" / "scoring")
            found |= {
                "separable": True,
                "own_script": self.own_script,
                "own_score": self._own_score(job, reading, model),
            }
        found |= self._pooled(scores) | self._evidence(training, scoring)
        curve = reported.get("curves", {}).get(self.config.objective.metric, [])
        found["curve"] = curve if all(map(math.isfinite, curve)) else []
        found["resamples"] = self._resamples(scoring, scores)
        return found | {"inputs_changed": self.inputs_changed, "model": self._keep_model()}

    def _export(self, tree: Reading, purpose: str) -> tuple[Exported, Reading]:
        return self.bench.export_seeded(self.bench.stage(tree.sources.folder, purpose), tree, self.seed)

    def _train(self, job: Exported, reading: Reading) -> tuple[Reports, Path | None]:
        """What the sites reported, and the final model."""
        workspace, model = self.scratch / "workspace", self.scratch / "final.pickle"
        if not self.simulated:
            return self.bench.submit(job, workspace), saved_model(workspace)
        keep = {"final": model, "task": self.last_task}
        if self.first is None:
            keep["sent"] = self.scratch / "sent.pickle"
        objective, pace = self.config.objective, None
        if self.pace:
            pace = {"metric": objective.metric, "curve": self.pace, "sign": objective.gain(1, over=0)}

        def simulate() -> Reports:
            orders = self._orders(reading, "training", resample=not (self.first and self.first.separable))
            return self.bench.ask(
                "simulate", workspace=workspace, keep=keep, orders=orders, pace=pace, **job.model_dump()
            )

        try:
            reported = simulate()
        except StepFailed as failure:
            if self.first or not failure.in_watcher:
                raise
            self.why_not_watched = f"The baseline fails when it is watched. {failure}"
            shutil.rmtree(self.scratch / "notes")
            reported = simulate()
        return reported, model if model.exists() else None

    def _reproduce(self) -> dict[str, Any]:
        staged, workspace = self.bench.stage(self.tree.sources.folder, "plain"), self.scratch / "workspace"
        job = self.config.job
        reported = self.bench.ask("plain", job=staged / job.file, arguments=job.arguments, workspace=workspace)
        model = saved_model(workspace)
        # What came with the model, such as SCAFFOLD's controls, steers only the training that a replay throws away.
        self.last_task = self.folder.with_name(self.folder.name.replace("-plain", "-0")) / LAST_TASK
        if self.first and self.first.separable and model and model.suffix in (".pt", ".npy"):
            return self._pooled(self._examine(*self._export(self.tree, "training"), model)) | {"separable": True}
        return self._pooled(reported) if reported["metrics"] else {}

    def _check_replay(self, job: Exported, reading: Reading, reported: Reports) -> None:
        """Given the model of the last round, a new process must send what the site itself sent."""
        if self.simulated:
            sent: Path | None = self.scratch / "sent.pickle"
        elif reported["rounds"] > 1:
            shorter, _ = self._export(self.tree, "shorter")
            shorter.set_rounds(reported["rounds"] - 1)
            self.bench.submit(shorter, self.scratch / "before-last")
            sent = saved_model(self.scratch / "before-last")
        else:
            return  # the only round was itself a new process
        metric = self.config.objective.metric
        try:
            replayed = self._score(job, reading, sent, "checking")["metrics"]
        except StepFailed as failure:
            cause = str(failure).rstrip(".")
            raise StepFailed(
                f"The job itself runs well; only its last round cannot be repeated in a new process ({cause})."
            ) from None
        for site, metrics in reported["metrics"].items():
            theirs, ours = metrics.get(metric, math.nan), replayed.get(site, {}).get(metric, math.nan)
            if metric in metrics and not math.isclose(theirs, ours, rel_tol=1e-4, abs_tol=1e-9):
                raise StepFailed(
                    f"{site} reported {theirs:.4g} in its last round, and a new process gives {ours:.4g} for the "
                    "same model, so the score rests on something that the site keeps or draws."
                )

    def _examine(self, job: Exported, reading: Reading, model: Path | None) -> Reports:
        try:
            if not self.own_script:
                # Staged only now, when nothing of the candidate's is running. Only the model's definition is its own.
                sources, baseline = self.tree.sources, self.baseline.job
                staged = self.bench.stage(self.baseline.sources.folder, "baseline")
                present = [file for file in self.config.job.model_files if (sources.folder / file).exists()]
                borrowed = {*sources.reachable(*present)} - {baseline.file, baseline.script}
                trees.carry(sources.folder, staged, map(str, borrowed))
                job, reading = self.bench.export_seeded(staged, self.baseline, self.seed)
            return self._score(job, reading, model, "scoring")
        except StepFailed as failure:
            whose = "Its own" if self.own_script else "The baseline's"
            raise StepFailed(f"{whose} evaluation could not score its model. {failure}") from None

    def _own_score(self, job: Exported, reading: Reading, model: Path | None) -> float | None:
        if self.seed == CROSS_CHECKED_SEED and self.first and self.first.cross_checked and not self.own_script:
            with suppress(StepFailed):  # a new algorithm's script may need more from its server than the last task
                return float(self._pooled(self._score(job, reading, model, "cross-checking"))["score"])
        return None

    def _score(self, job: Exported, reading: Reading, model: Path | None, purpose: str) -> Reports:
        if model is None or not model.exists():
            raise StepFailed("The server saved no global model.")
        if not self.simulated:
            copy = Path(shutil.copytree(job.folder, self.scratch / "submitted" / purpose / job.folder.name))
            (job := job.model_copy(update={"folder": copy})).start_from(model)
            return self.bench.submit(job, self.scratch / purpose)
        reports: Reports = {"metrics": {}, "weights": {}}
        given = {"model_file": model, "task_file": self.last_task, "orders": self._orders(reading, purpose, True)}
        # A cross-check is of what a script reports as it trains, which may not be what it answers on request.
        given["task"] = "validate" if self.baseline.evaluation.on_request and purpose != "cross-checking" else "train"
        for site in job.clients:
            if not (call := job.script_call(site)):
                raise StepFailed("Its sites run no Client API script.")
            reply = self.bench.ask("replay", site=site, folder=self.scratch / purpose / site, **given, **call)
            reports["metrics"][site], reports["weights"][site] = reply["metrics"], reply["weights"]
        return reports

    def _orders(self, reading: Reading, purpose: str, resample: bool) -> dict[str, Any]:
        """For `harness.watching`."""
        (folder := self.scratch / "notes" / purpose).mkdir(parents=True, exist_ok=True)
        return {
            "folder": folder,
            "libraries": [] if self.why_not_watched else evidence.watched_libraries(self.imports),
            "evaluation_lines": sorted(reading.evaluation.lines),
            "metrics": self.config.objective.metrics,
            "resample": resample and self.purpose is Purpose.REPORTING,
        }

    def _evidence(self, training: SiteNotes, scoring: SiteNotes) -> dict[str, Any]:
        earlier_rows = None
        if scoring is training and self.first is None:
            # No replay will show them again, and a candidate with other features could train on these.
            for path in (self.scratch / "notes" / "training").glob("*.evaluated"):
                shutil.copy(path, self.folder)
        elif scoring is training and self.first and self.seed == 0:
            earlier_rows = self.folder.with_name(self.first.id)
        seen = evidence.gather(training, scoring, self.own_script or self.first is None, earlier_rows)
        first_of_all = self.baseline.evaluation.surely_first if seen.evaluates_first is None else seen.evaluates_first
        comparable = self.first is None and self.simulated and scoring is not training and first_of_all
        return {"evidence": seen, "cross_checked": comparable}

    def _keep_model(self) -> str | None:
        saved = saved_model(self.scratch / "workspace" / "server") or saved_model(self.scratch / "workspace")
        if self.seed != 0 or not saved:
            return None
        if self.last_task.exists():
            shutil.copy(self.last_task, self.folder)
        return Path(shutil.copy(saved, self.folder)).name

    def _sites(self, reports: Reports) -> list[str]:
        metric, sent = self.config.objective.metric, reports["metrics"]
        sites = sorted(self.first.sites if self.first else [site for site in sent if metric in sent[site]])
        if not sites or any(metric not in sent.get(site, {}) for site in sites):
            others = ", ".join(sorted({name for metrics in sent.values() for name in metrics})) or "none"
            reason = f"Not every site reported '{metric}'. The metrics reported were: {others}."
            raise StepFailed(reason, metrics=_finite(sent))
        return sites

    def _pooled(self, reports: Reports) -> dict[str, Any]:
        objective, sites, sent = self.config.objective, self._sites(reports), reports["metrics"]
        weights = [reports["weights"].get(site, 1) for site in sites]
        score = objective.pool([sent[site][objective.metric] for site in sites], weights)
        if score is None:
            raise StepFailed(f"A site reported NaN or infinity for '{objective.metric}'.")
        held_out = objective.pool([sent[site].get(objective.held_out_metric, math.nan) for site in sites], weights)
        own = {site: sent[site][objective.metric] for site in sites}
        return {"score": score, "held_out": held_out, "sites": own, "metrics": _finite(sent)}

    def _resamples(self, scoring: SiteNotes, reports: Reports) -> dict[str, list[float | None]]:
        objective, sites, drawn = self.config.objective, self._sites(reports), scoring.last("resamples")
        weights, found = [reports["weights"].get(site, 1) for site in sites], {}
        for metric in objective.metrics:
            at_sites = [drawn.get(site, {}).get(metric) for site in sites]
            if all(at_sites):
                found[metric] = [objective.pool(draw, weights) for draw in zip(*at_sites, strict=True)]
        return found


def _finite(sent: dict[str, dict[str, float]]) -> dict[str, dict[str, float]]:
    return {site: {name: it for name, it in metrics.items() if math.isfinite(it)} for site, metrics in sent.items()}
