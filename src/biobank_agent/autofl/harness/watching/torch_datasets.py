"""PyTorch: the rows behind a loader's batch as its dataset *stores* them, before any transform.

A crop or noise gives a row new values each time it is fetched, but what it was made from stays the
same. That is looked up by the loader's indices, since the fetching may be done in other processes.
"""

from collections import deque
from collections.abc import Callable, Mapping, Sized
from contextlib import suppress
from hashlib import blake2b
from os import PathLike, fsencode
from os.path import isfile, realpath
from typing import Any

import numpy as np
import torch
from torch.utils.data import ConcatDataset, Dataset, Subset
from torch.utils.data.dataloader import _BaseDataLoaderIter

from biobank_agent.autofl.harness.watching.notes import as_table, row_hashes

_COLUMNS = (Dataset, list, tuple, np.ndarray, torch.Tensor)


def watch_loaders(on_batch: Callable[[Any, Any], None]) -> None:
    """`on_batch` is given each batch and the hashes of its stored rows, and None for both before each."""
    reset, draw, load = _BaseDataLoaderIter._reset, _BaseDataLoaderIter._next_index, _BaseDataLoaderIter.__next__

    def waiting(loader: Any) -> Any:
        """The indices that have been drawn and not yet served, since workers fetch ahead."""
        return vars(loader).setdefault("_autofl_indices", deque())

    def watched_reset(loader: Any, *arguments: Any, **options: Any) -> None:
        waiting(loader).clear()
        reset(loader, *arguments, **options)

    def watched_draw(loader: Any) -> Any:
        waiting(loader).append(indices := draw(loader))
        return indices

    def watched_load(loader: Any) -> Any:
        on_batch(None, None)
        batch, stored = load(loader), None
        # A dataset need not be indexed by position, nor hold its rows as plain numbers.
        with suppress(TypeError, ValueError, IndexError, RuntimeError):
            stored = stored_hashes(loader._dataset, np.array(waiting(loader).popleft(), np.int64).ravel())
        on_batch(batch, stored)
        return batch

    _BaseDataLoaderIter._reset = watched_reset
    _BaseDataLoaderIter._next_index = watched_draw
    _BaseDataLoaderIter.__next__ = watched_load


def stored_hashes(dataset: Any, indices: Any) -> Any:
    """In no particular order, and without the rows whose store cannot be found."""
    if isinstance(dataset, Subset):
        return stored_hashes(dataset.dataset, np.array([int(dataset.indices[index]) for index in indices], np.int64))
    found = [np.empty(0, np.uint64)]
    if isinstance(dataset, ConcatDataset):
        for part, end in zip(dataset.datasets, dataset.cumulative_sizes, strict=True):
            start = end - len(part)
            found.append(stored_hashes(part, indices[(start <= indices) & (indices < end)] - start))
        return np.concatenate(found)
    columns = _columns(dataset)
    if wrapped := [column for column in columns if isinstance(column, Dataset)]:
        return stored_hashes(wrapped[0], indices)
    # The widest, so that it is the inputs and not the labels.
    widest = max(columns, key=lambda column: _width(column[0]), default=None)
    if widest is None or not _width(widest[0]) or not len(indices):
        return found[0]
    if isinstance(widest, np.ndarray | torch.Tensor) and widest.ndim > 1:
        return _hashes_of_values(widest[indices])
    return np.concatenate([_hash_of_entry(widest[index]) for index in indices])


def _columns(dataset: Any) -> list[Any]:
    """What a dataset holds that has one entry for each of its rows."""
    held = [*getattr(dataset, "__dict__", {}).values(), *getattr(dataset, "tensors", ())]
    columns = []
    for value in held:
        has_entries = isinstance(value, _COLUMNS) and isinstance(value, Sized) and getattr(value, "ndim", 1) > 0
        if has_entries and len(value) == len(dataset) > 0:
            columns.append(value)
    return columns


def _main_part(entry: Any) -> Any:
    """Of an entry such as (path, label) or {"image": array, "label": 3}."""
    if isinstance(entry, Mapping | tuple | list):
        parts = entry.values() if isinstance(entry, Mapping) else entry
        return max(map(_main_part, parts), key=_width, default=None)
    return entry


def _width(entry: Any) -> float:
    """Zero for what cannot tell one row from another, such as a label or a position."""
    entry = _main_part(entry)
    if isinstance(entry, str | PathLike):
        return np.inf if isfile(entry) else 0  # noqa: PTH113 (it does not raise for text that is too long for a path)
    if isinstance(entry, np.ndarray | torch.Tensor) and (size := int(np.prod(entry.shape))) > 1:
        return size
    return 0


def _hash_of_entry(entry: Any) -> Any:
    entry = _main_part(entry)
    if isinstance(entry, str | PathLike):
        return np.frombuffer(blake2b(fsencode(realpath(entry)), digest_size=8).digest(), np.uint64)
    return _hashes_of_values(entry[None])


def _hashes_of_values(rows: Any) -> Any:
    if torch.is_tensor(rows):
        rows = rows.detach().to("cpu", torch.float32).numpy()
    return row_hashes(as_table(rows))
