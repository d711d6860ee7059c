"""PyTorch: a batch is what enters the outermost module, and it is trained on if a gradient comes back through it."""

import copy
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from biobank_agent.autofl.harness.watching.notes import Batch, Notes
from biobank_agent.autofl.harness.watching.torch_datasets import watch_loaders


def watch(notes: Notes) -> None:
    watcher = _Watcher(notes)
    call = torch.nn.Module._call_impl

    def watched_call(module: Any, *arguments: Any, **options: Any) -> Any:
        if torch.compiler.is_compiling() or watcher.inside_module:
            return call(module, *arguments, **options)
        watcher.inside_module = True
        try:
            return watcher.forward(call, module, arguments, options)
        finally:
            watcher.inside_module = False

    torch.nn.Module._call_impl = watched_call
    watch_loaders(watcher.served)
    register_optimizer_step_post_hook(watcher.stepped)
    for name in ("__eq__", "eq"):
        _watch_comparison(notes, name)


class _Watcher(threading.local):
    def __init__(self, notes: Notes) -> None:
        self.notes, self.inside_module = notes, False
        self.loaded: Any = None
        self.stored: Any = None
        self._last: Batch | None = None

    def served(self, batch: Any, stored: Any) -> None:
        self.loaded, self.stored = next(_tensors(batch), None), stored

    def stepped(self, *_: Any) -> None:
        self.notes.steps += 1
        self._last = None

    def forward(self, call: Any, module: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        place = self.notes.place_in_evaluation()
        if isinstance(module, torch.nn.modules.loss._Loss):
            if place and not torch.is_grad_enabled():
                self._note_losses(place, module, arguments, options)
            return call(module, *arguments, **options)
        rows = next(_tensors([arguments, options]), None)
        # What has a gradient of its own is another module's output, whose rows have been noted.
        if rows is None or rows.grad_fn or next(module.parameters(), None) is None:
            return call(module, *arguments, **options)
        # A script need not call eval() for a model with no dropout, but a candidate's model may have some.
        scored = self.notes.scoring and place and not torch.is_grad_enabled()
        with _for_inference(module) if scored else nullcontext():
            output = call(module, *arguments, **options)
        learning = [tensor for tensor in _tensors(output) if tensor.requires_grad]
        if place or learning:
            self._note_rows(rows, bool(place), learning)
        return output

    def _note_rows(self, rows: Any, evaluating: bool, learning: list[Any]) -> None:
        notes, batch = self.notes, self.notes.batch(_as_array(rows), evaluating)
        # A loader's batch stands behind one pass only, since a script may leave a loader half read.
        loaded, self.loaded = self.loaded, None
        if loaded is not None and len(loaded) != len(rows):
            loaded = None
        is_stored = loaded is not None and self.stored is not None and len(self.stored)
        batch.stored = self.stored if is_stored else batch.hashes
        if not learning:
            return
        if self._last and not self._last.trained and np.array_equal(self._last.hashes, batch.hashes):
            passes = 0  # the same rows through a second module, for one gradient
        else:
            passes, self._last = 1, batch
        # Rows that were mixed or noised after loading are still known by what the loader gave.
        as_loaded = None
        if loaded is not None and loaded is not rows:
            as_loaded = notes.batch(_as_array(loaded), False)

        def reached(_: Any) -> None:
            notes.train_on(batch, passes)
            if as_loaded:
                notes.train_on(as_loaded, 0)

        for tensor in learning:
            if tensor.grad_fn:  # a hook on a parameter would stay there
                tensor.register_hook(reached)

    def _note_losses(self, place: Any, loss: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
        unreduced = copy.copy(loss)
        unreduced.reduction = "none"
        losses = unreduced.forward(*arguments, **options)
        if torch.is_tensor(losses) and losses.ndim and len(losses):
            self.notes.score(place, _as_array(losses).reshape(len(losses), -1).mean(axis=1))


def _watch_comparison(notes: Notes, name: str) -> None:
    """Accuracy is counted from `predicted == labels`, however it is then added up."""
    compare = getattr(torch.Tensor, name)

    def watched(tensor: Any, other: Any) -> Any:
        same = compare(tensor, other)
        if torch.compiler.is_compiling() or not (torch.is_tensor(other) and other.ndim):
            return same
        if 0 < same.numel() == other.numel() == len(other) and (place := notes.place_in_evaluation()):
            notes.score(place, _as_array(same).ravel(), _as_array(other).ravel())
        return same

    setattr(torch.Tensor, name, watched)


@contextmanager
def _for_inference(module: Any) -> Iterator[None]:
    were_training = [part for part in module.modules() if part.training]
    for part in were_training:
        part.training = False
    try:
        yield
    finally:
        for part in were_training:
            part.training = True


def _tensors(value: Any) -> Iterator[Any]:
    if torch.is_tensor(value):
        if value.numel() and value.layout == torch.strided and not value.is_meta and not value.is_complex():
            yield value if value.ndim or value.requires_grad else value[None]
    elif isinstance(value, Mapping | list | tuple):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _tensors(part)


def _as_array(tensor: Any) -> Any:
    return np.atleast_1d(tensor.detach().to("cpu", torch.float32).numpy())
