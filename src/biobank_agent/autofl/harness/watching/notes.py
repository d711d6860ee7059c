"""One site's notes on a round.

A *batch* is rows that go through a model together. It is *trained on* if a gradient or a fit
takes it in, and *evaluated* if not, and the evaluation's own lines sent it through. Rows are known
by a 64-bit hash of their values, so the same row is recognised however it was fetched.
"""

import hashlib
import json
import sys
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from biobank_agent.autofl.harness.steps import numbers
from biobank_agent.autofl.harness.watching.row_scores import RowScores, resampled

_VALUES_AT_ONCE = 2**22
_ROWS_COMPARED_WITH_LABELS = 500


@dataclass(eq=False)
class Batch:
    hashes: Any
    sample: Any = None
    """The first rows' values, if the evaluation sent it."""
    stored: Any = None
    """The hashes of the same rows before their dataset transformed them, where those can be had."""
    after_training: bool = False
    trained: bool = False


class Notes:
    def __init__(self, site: str, orders: dict[str, Any], scoring: bool) -> None:
        self.scoring, self._orders = scoring, orders
        self._path = Path(orders["folder"], site)
        self._lines = {(Path(file).name, line) for file, line in orders["evaluation_lines"]}
        self._line_numbers = {line for _, line in self._lines}
        self._written: set[str] = set()
        self._start_round()

    def _start_round(self) -> None:
        self.examples = self.steps = 0
        self.scores: dict[Hashable, RowScores] = {}
        self._trained: list[Batch] = []
        self._evaluating: list[Batch] = []
        self._room = _ROWS_COMPARED_WITH_LABELS

    def place_in_evaluation(self) -> Hashable | None:
        """The chain of calls from the evaluation's lines to here. None if they did not lead here."""
        chain = []
        frame: Any = sys._getframe(1)
        while frame:
            code = frame.f_code
            chain.append((id(code), frame.f_lasti))
            if frame.f_lineno in self._line_numbers and (Path(code.co_filename).name, frame.f_lineno) in self._lines:
                return tuple(chain)
            frame = frame.f_back
        # Where a framework owns the evaluation, no line of the job's stands for it.
        return None if self._lines else tuple(chain)

    def batch(self, rows: Any, evaluating: bool) -> Batch:
        """`rows` is anything that NumPy can read as numbers, with one row for each example."""
        table = as_table(rows)
        batch = Batch(row_hashes(table))
        if evaluating:
            batch.sample, batch.after_training = table[: self._room].copy(), self.examples > 0
            self._room -= len(batch.sample)
            self._evaluating.append(batch)
        return batch

    def train_on(self, batch: Batch, passes: int = 1) -> None:
        """With no passes, the rows shape the model but cost no budget, as when a scaler is fitted."""
        if not batch.trained:
            batch.trained = True
            self.examples += passes * len(batch.hashes)
            self._trained.append(batch)
            if batch in self._evaluating[-1:]:
                self._room += len(self._evaluating.pop().sample)
                batch.sample = None  # or every training batch of the round would stay in memory

    def score(self, place: Hashable, row_scores: Any, labels: Any = None) -> None:
        """Each row's own score, whose mean may be the metric."""
        self.scores.setdefault(place, RowScores("mean", np.mean)).add([row_scores], labels)

    def end_round(self, task: str, metrics: Any, is_last: bool = True) -> None:
        evaluated = [batch for batch in self._evaluating if not batch.trained]
        if not (self._trained or evaluated or self.scores):
            return
        note: dict[str, Any] = {"task": task, "examples": self.examples, "steps": self.steps}
        note["metrics"] = metrics = numbers(metrics)
        self._write_rows("trained", self._trained)
        if evaluated:
            note["rows"] = self._write_rows("evaluated", evaluated)
            note["evaluates_first"] = not any(batch.after_training for batch in evaluated)
        behind = self._behind_metrics(metrics)
        if self._orders["metrics"][0] in behind:
            note |= _about_labels([scores for scores, _ in behind.values()], evaluated)
        if self._orders["resample"] and is_last:
            note["resamples"] = {metric: resampled(*found) for metric, found in behind.items()}
        with open(f"{self._path}.jsonl", "a") as file:  # noqa: PTH123
            print(json.dumps(note), file=file)
        self._start_round()

    def _behind_metrics(self, metrics: dict[str, float]) -> dict[str, tuple[RowScores, Callable[[float], float]]]:
        """Row scores count only if they give the very number that the site reported."""
        found, unclaimed = {}, list(self.scores.values())
        for metric in (name for name in metrics if name in self._orders["metrics"]):
            for scores in unclaimed:
                if value_of := scores.way_to(metrics[metric]):
                    found[metric] = scores, value_of
                    unclaimed.remove(scores)
                    break
        return found

    def _write_rows(self, kind: str, batches: list[Batch]) -> str:
        self._write_hashes(f"{kind}_stored", [batch.stored for batch in batches if batch.stored is not None])
        return self._write_hashes(kind, [batch.hashes for batch in batches])

    def _write_hashes(self, kind: str, hashes: list[Any]) -> str:
        content = np.unique(np.concatenate([np.empty(0, np.uint64), *hashes])).tobytes()
        digest = _digest(content)
        if kind + digest not in self._written:
            self._written.add(kind + digest)
            with open(f"{self._path}.{kind}", "ab") as file:  # noqa: PTH123
                file.write(content)
        return digest


def as_table(rows: Any) -> Any:
    if hasattr(rows, "tocsr"):  # a sparse table is too wide to spell out
        rows = rows @ np.random.default_rng(0).normal(size=(rows.shape[1], 4))
    table = np.ascontiguousarray(rows, np.float32)
    return table.reshape(len(table), -1)


def row_hashes(table: Any) -> Any:
    words, factors = table.view(np.uint32), _factors(table.shape[1])
    step = max(1, _VALUES_AT_ONCE // max(table.shape[1], 1))
    hashes = np.empty(len(table), np.uint64)
    for start in range(0, len(table), step):
        hashes[start : start + step] = words[start : start + step] @ factors
    return hashes


@cache
def _factors(width: int) -> Any:
    return np.random.default_rng(0).integers(2**64, size=width, dtype=np.uint64) | np.uint64(1)


def _about_labels(scored: list[RowScores], evaluated: list[Batch]) -> dict[str, Any]:
    """The labels' digest, and how closely the likest input follows them."""
    all_labels = [scores.labels() for scores in scored]
    if any(labels is None for labels in all_labels):
        return {}
    described = [(scores.name, labels.tolist()) for scores, labels in zip(scored, all_labels, strict=True)]
    found: dict[str, Any] = {"labels": _digest(repr(described).encode())}
    labels = all_labels[0]
    with suppress(ValueError), np.errstate(all="ignore"):  # labels that are words, or tables of unlike widths
        inputs = np.concatenate([batch.sample for batch in evaluated])[: len(labels)].astype(float)
        wanted = labels[: len(inputs)].astype(float).reshape(len(inputs))
        inputs, wanted = inputs - inputs.mean(axis=0), wanted - wanted.mean()
        correlations = wanted @ inputs / np.linalg.norm(inputs, axis=0) / np.linalg.norm(wanted)
        found["label_correlation"] = float(np.abs(np.nan_to_num(correlations, posinf=0, neginf=0)).max())
    return found


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
