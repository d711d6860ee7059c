"""A campaign's files. The manifests are its truth; the ledger and the state are rewritten from them."""

import csv
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from biobank_agent.autofl.records import Candidate, Record, State, best_of
from biobank_agent.core.documents import read_document
from biobank_agent.core.errors import BusyError, UserError
from biobank_agent.core.files import write_atomic, write_json


class Workspace:
    def __init__(self, job: Path) -> None:
        job = job / "job.py" if job.is_dir() else job
        if not job.is_file():
            raise UserError(f"{job} does not exist. Give the path of an NVFlare job.py.")
        if job.suffix != ".py":
            raise UserError(f"{job} is not an NVFlare job. Give the path of a job.py.")
        self.folder = job.parent.resolve()
        self.job, self.root = self.folder / job.name, self.folder / ".nvflare" / "autofl"
        self.config_file, self.runs = self.folder / "autofl.yaml", self.root / "runs"
        self.record_file, self.stop_file = self.root / "campaign.json", self.root / "STOP"
        self._lock = FileLock(self.root.with_name("autofl.lock"), thread_local=False)

    @contextmanager
    def held(self) -> Iterator[None]:
        self.root.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire(timeout=0.3)  # `status` holds it for an instant
        except Timeout:
            raise BusyError(f"Another action is running in {self.folder}. Try again when it has finished.") from None
        try:
            yield
        finally:
            self._lock.release()

    def is_busy(self) -> bool:
        try:
            with self._lock.acquire(blocking=False):
                return False
        except Timeout:
            return True

    def record(self) -> Record:
        if not self.record_file.exists():
            if self.root.exists() and not self._lock.is_locked and self.is_busy():
                raise BusyError(f"Another action is running in {self.folder}: the baseline is being scored.")
            raise UserError(f"{self.job} has no campaign yet. Start one with `biobank-agent autofl init`.")
        record = read_document(self.record_file, Record)
        if record.config.job.file != self.job.name:
            raise UserError(f"The campaign in {self.folder} is for {record.config.job.file}. A folder holds only one.")
        return record

    def place(self, name: str) -> Path:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,79}", name):
            raise UserError("A candidate's name is up to 80 letters, digits, '-', '_' and '.', as in cosine-schedule.")
        return self.root / "candidates" / name

    def draft(self, name: str) -> Path:
        """The tree that is edited."""
        return self.place(name) / "source"

    def sealed(self, name: str) -> Path:
        """The copy that was judged."""
        return self.place(name) / "sealed"

    def manifest(self, name: str) -> Path:
        return self.place(name) / "candidate_manifest.json"

    def candidates(self) -> dict[str, Candidate]:
        found = [read_document(path, Candidate) for path in self.root.glob("candidates/*/candidate_manifest.json")]
        return {each.name: each for each in sorted(found, key=lambda each: each.number)}

    def state(self, record: Record, candidates: dict[str, Candidate]) -> State:
        best, budget, stopped = best_of(candidates), record.config.budget.candidates, self.stop_file.exists()
        pending = [name for name, each in candidates.items() if each.status == "pending"]
        tried = sum(each.status in ("keep", "discard", "crash", "rejected") for each in candidates.values())
        if pending:
            action = "abandon" if stopped else "evaluate"
        else:
            action = "report" if stopped or (budget is not None and tried >= budget) else "prepare"
        return State(
            next_action=action,
            stopped=stopped,
            metric=record.config.objective.metric,
            direction=record.config.objective.direction,
            baseline_score=record.first_run.score,
            best=best.name,
            best_score=best.score or 0,
            best_dir=self.sealed(best.name),
            tried=tried,
            budget=budget,
            pending=pending,
            your_edits_in_the_way=record.withheld,
        )

    def publish(self, record: Record, candidates: dict[str, Candidate]) -> None:
        text = io.StringIO()
        rows = [self._row(record, each) for each in candidates.values() if each.status != "pending"]
        writer = csv.DictWriter(text, list(rows[0]), delimiter="\t", lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        write_atomic(self.folder / "results.tsv", text.getvalue())
        write_json(self.root / "campaign_state.json", self.state(record, candidates))

    def relative(self, path: Path) -> str:
        return os.path.relpath(path, self.folder)

    def _row(self, record: Record, candidate: Candidate) -> dict[str, Any]:
        run = self.runs / candidate.runs[-1 if candidate.status == "crash" else 0] if candidate.runs else None
        separable = record.first_run.separable
        row = {
            "status": candidate.status,
            "name": candidate.name,
            "score": candidate.score,
            "runtime_seconds": candidate.seconds,
            "changed_files": ",".join(candidate.changed_files),
            "diff_summary": candidate.hypothesis,
            "run_command": candidate.command,
            "artifacts": run and self.relative(run),
            "failure_reason": candidate.reason if candidate.status not in ("keep", "baseline") else "",
            "candidate_manifest": self.relative(self.manifest(candidate.name)),
            "base_candidate": candidate.base,
            "patch_sha256": candidate.patch_sha256,
            "metric_name": record.config.objective.metric,
            "metric_source": "baseline's evaluation of the final model" if separable else "sites' last report",
            "metric_artifact": run and self.relative(run / "run.json"),
            "seeds": len(candidate.runs),
            "mean_gain": candidate.gain,
        }
        return {name: as_cell(value) if isinstance(value, str) else value for name, value in row.items()}


def as_cell(text: str) -> str:
    """One line, which a spreadsheet does not take for a formula."""
    text = " ".join(text.split())
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text
