"""NumPy: the received weights become a subclass of array, and so does whatever is computed from them.

A batch is a plain table that is multiplied into such an array, as in `rows @ weights`. It is
trained on if it is then multiplied back, as in `rows.T @ residuals` or `rows * residuals[:, None]`.
"""

import sys
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
from nvflare.client.cell.api import CellClientAPI
from nvflare.client.in_process.api import InProcessClientAPI

from biobank_agent.autofl.harness.watching.notes import Batch, Notes

_notes: Notes
_recent: deque[tuple[Any, Batch]] = deque(maxlen=4)


class FromModel(np.ndarray[Any, Any]):
    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **options: Any) -> Any:
        result = getattr(ufunc, method)(*_plain(inputs), **_plain(options))
        if method == "__call__" and ufunc is np.matmul:
            _note_product(*inputs)
        elif method == "__call__" and ufunc is np.multiply:
            _note_gradient(inputs)
        elif method == "__call__" and ufunc is np.equal:
            _note_comparison(inputs, result)
        return _marked(result)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function is np.dot:
            _note_product(*arguments[:2])
        elif function is np.mean:
            _note_mean(arguments[0])
        return _marked(function(*_plain(arguments), **_plain(options)))

    def mean(self, *arguments: Any, **options: Any) -> Any:
        return np.mean(self, *arguments, **options)

    def dot(self, other: Any) -> Any:  # type: ignore[override]
        return np.dot(self, other)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.view(np.ndarray).__reduce_ex__(protocol)  # what a job pickles must load without this module


def watch(notes: Notes) -> None:
    global _notes
    _notes = notes
    for api in (InProcessClientAPI, CellClientAPI):
        api.receive, api.send = _marking(api.receive), _unmarking(api.send)
    for name in ("array", "asarray"):
        setattr(np, name, _keeping_marks(getattr(np, name)))


def _keeping_marks(convert: Callable[..., Any]) -> Callable[..., Any]:
    """For the job's own code, which NVFlare runs from a folder named custom. A library gets a plain array."""

    def converted(*arguments: Any, **options: Any) -> Any:
        array = convert(*arguments, **options)
        if arguments and type(arguments[0]) is FromModel and "/custom/" in sys._getframe(1).f_code.co_filename:
            return _marked(array)
        return array

    return converted


def _marking(receive: Callable[..., Any]) -> Callable[..., Any]:
    def marked_receive(*arguments: Any, **options: Any) -> Any:
        if model := receive(*arguments, **options):
            model.params = _marked(model.params)
        return model

    return marked_receive


def _unmarking(send: Callable[..., Any]) -> Callable[..., Any]:
    def plain_send(api: Any, model: Any, *arguments: Any, **options: Any) -> Any:
        _recent.clear()
        model.params, model.metrics, model.meta = _plain((model.params, model.metrics, model.meta))
        if received := getattr(api, "fl_model", None):  # NVFlare may subtract it
            received.params = _plain(received.params)
        return send(api, model, *arguments, **options)

    return plain_send


def _note_product(left: Any, right: Any) -> None:
    if isinstance(left, FromModel) == isinstance(right, FromModel):
        return
    # Turned so that the product runs along each row.
    rows = np.asarray(left) if isinstance(right, FromModel) else np.asarray(right).T
    if rows.ndim in (1, 2) and rows.size and not _note_gradient([rows.T] if rows.ndim == 2 else []):
        batch = _notes.batch(np.atleast_2d(rows), evaluating=bool(_notes.place_in_evaluation()))
        _recent.appendleft((rows, batch))


def _note_gradient(factors: Any) -> bool:
    for factor in factors:
        for rows, batch in _recent if type(factor) is np.ndarray else ():
            if factor.shape == rows.shape and np.array_equal(factor, rows, equal_nan=True):
                _notes.steps += not batch.trained
                _notes.train_on(batch)
                return True
    return False


def _note_comparison(sides: Any, same: Any) -> None:
    for labels in sides:
        if type(labels) is np.ndarray and labels.ndim == same.ndim == 1 and (place := _notes.place_in_evaluation()):
            _notes.score(place, same, labels)


def _note_mean(values: Any) -> None:
    if np.ndim(values) == 1 and values.dtype.kind == "f" and (place := _notes.place_in_evaluation()):
        _notes.score(place, _plain(values))


def _marked(value: Any) -> Any:
    return _converted(value, np.ndarray, FromModel)


def _plain(value: Any) -> Any:
    return _converted(value, FromModel, np.ndarray)


def _converted(value: Any, old: type, new: type) -> Any:
    if type(value) is old:
        return value.view(new)  # type: ignore[attr-defined]
    if type(value) is dict:
        return {key: _converted(part, old, new) for key, part in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_converted(part, old, new) for part in value)
    return value
