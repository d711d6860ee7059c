"""Runs: each is one tree on one seed, made once and then read from the store."""

import math
import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Lock
from typing import Literal

from biobank_agent.autofl import trees
from biobank_agent.autofl.attempt import Attempt, Purpose
from biobank_agent.autofl.bench import Bench, looks_outside
from biobank_agent.autofl.config import Config
from biobank_agent.autofl.evidence import Evidence
from biobank_agent.autofl.failures import StepFailed, Stopped
from biobank_agent.autofl.reading.reading import Reading
from biobank_agent.autofl.reading.sources import Sources, meaning
from biobank_agent.autofl.shape import Shape, shape_of
from biobank_agent.autofl.workers import Workers
from biobank_agent.core.digests import digest
from biobank_agent.core.documents import Model, read_document
from biobank_agent.core.errors import UserError
from biobank_agent.core.files import write_json


class Run(Model):
    schema_version: Literal[1, 2] = 2
    id: str
    seed: int
    error: str | None = None
    hopeless: bool = False
    """Whether it was stopped, after `rounds`, for lagging far behind the best."""
    score: float = 0
    held_out: float | None = None
    sites: dict[str, float] = {}
    metrics: dict[str, dict[str, float]] = {}
    """All that each site sent with its score."""
    resamples: dict[str, list[float]] = {}
    """The score and the held-out score on resamples of the evaluation's rows. Only a report asks for them."""
    curve: list[float] = []
    """The mean of what the sites reported in each round."""
    own_score: float | None = None
    """What the tree's own script makes of the same model. It is asked on one seed, as a cross-check."""
    cross_checked: bool = False
    """Whether candidates can be asked that. Only the baseline's first run says."""
    separable: bool = False
    """Whether the final model was scored by itself. If not, the score is what sites reported as they trained."""
    why_not_separable: str | None = None
    own_script: bool = False
    """Whether the tree's own script scored it, since the baseline's has another model or other features."""
    inputs_changed: bool = False
    evidence: Evidence | None = None
    why_not_watched: str | None = None
    rounds: int = 0
    seconds: float = 0
    memory: int = 0
    model: str | None = None

    @property
    def scores_disagree(self) -> bool:
        return self.own_score is not None and not math.isclose(self.own_score, self.score, rel_tol=1e-4, abs_tol=1e-9)


def fingerprint(tree: Path) -> str:
    """The same for two trees that differ only in comments and layout."""
    sources, files = Sources(tree), trees.listing(tree)
    for name in (name for name in files if name.endswith(".py")):
        try:
            files[name] = meaning(sources.syntax(name))
        except UserError:
            continue
    # With the format's version, so that an earlier release's runs, which were not watched, stay as they are.
    return digest([Run.model_fields["schema_version"].default, files])[:16]


class Runner:
    def __init__(
        self, config: Config, baseline: Path, home: Path, store: Path, first: Run | None, stop: Callable[[], bool]
    ) -> None:
        """`home` is the user's folder, and `first` the baseline's first run, once there has been one."""
        self.config, self.baseline_tree, self.store, self.first = config, baseline, store, first
        self.closing = Event()
        self._must_stop: Callable[[], bool] = lambda: self.closing.is_set() or stop()
        preview = config.preview(baseline)
        self._surroundings = home if looks_outside(preview) else None
        # Arguments that job.py works out as it runs are often the paths of files that it has just written.
        alone = any(each.field == "train_args" for each in preview.job.unresolved) or config.job.picks_gpus
        memory = first.memory if first else 0
        self.workers = Workers(config.environment, preview.libraries, memory, alone, self._must_stop)
        self._threads = ThreadPoolExecutor(self.workers.count)
        self._locks: defaultdict[str, Lock] = defaultdict(Lock)

    def shape(self, tree: Path) -> Shape:
        """Runs the tree's job.py as far as NVFlare's export, the first time that it is asked."""
        file = self.store.with_name("exports") / f"{fingerprint(tree)}.json"
        with self._locks[file.name]:
            if not file.exists():
                file.parent.mkdir(exist_ok=True)
                with self._bench(log := file.with_suffix(".txt")) as bench:
                    staged = bench.stage(tree, "export")
                    try:
                        exported = bench.export(staged)
                    except StepFailed as failure:
                        text = str(failure).replace(f"{staged}/", "").rstrip(".")
                        raise StepFailed(f"{self.config.job.file} failed: {text}. Its log is {log}.") from None
                    write_json(file, shape_of(exported, staged, self.config.job.file, bench.scratch))
            return read_document(file, Shape)

    def reading(self, tree: Path) -> Reading:
        return Reading(Sources(tree), self.shape(tree).as_job(self.config.job.file), self.config.objective.metrics)

    def run_all(self, wanted: Sequence[tuple[Path, int]], purpose: Purpose = Purpose.JUDGING) -> list[Run]:
        return list(self._threads.map(lambda each: self._run(each[0], each[1], purpose), wanted))

    def screen(self, tree: Path, best: Run) -> Run:
        """On the first seed, given up early if it lags far behind `best`."""
        return self._threads.submit(self._run, tree, 0, Purpose.JUDGING, best.curve).result()

    def close(self) -> None:
        self.closing.set()
        self._threads.shutdown(cancel_futures=True)
        self.workers.close()

    def _run(self, tree: Path, seed: int, purpose: Purpose, pace: Sequence[float] = ()) -> Run:
        name = f"{fingerprint(tree)}-{'plain' if purpose is Purpose.REPRODUCING else seed}"
        folder = self.store / name
        with self._locks[name]:
            if (folder / "run.json").exists():
                run = read_document(folder / "run.json", Run)
                if not (run.error or run.hopeless):
                    return run
            if self._must_stop():
                raise Stopped("The campaign was stopped.")
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            readings = self.reading(tree), self.reading(self.baseline_tree)
            imports = {*self.shape(tree).imports}
            with self._bench(folder / "log.txt") as bench:
                started = time.monotonic()
                if purpose is Purpose.REPRODUCING:  # NVFlare's own pauses take longer than a small job
                    bench.seconds = None
                try:
                    found = Attempt(bench, *readings, imports, self.first, folder, seed, purpose, pace).make()
                except StepFailed as failure:
                    found = {"error": str(failure).replace(f"{bench.scratch}/", ""), "metrics": failure.metrics}
                run = Run(id=name, seed=seed, seconds=round(time.monotonic() - started, 2), **found)
            write_json(folder / "run.json", run)
            return run

    @contextmanager
    def _bench(self, log: Path) -> Iterator[Bench]:
        seconds = self.config.budget.run_seconds
        if seconds is None and self.first and self.config.environment.kind != "prod":  # there a job may wait its turn
            seconds = max(30, 10 * self.first.seconds)
        with self.workers.one() as worker, worker.scratch() as scratch:
            yield Bench(self.config, worker, scratch, log, seconds, self._surroundings)
