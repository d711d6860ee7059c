"""scikit-learn: rows are trained on when any estimator is fitted to them, and evaluated when one predicts them."""

import inspect
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import BaseEstimator, MetaEstimatorMixin, TransformerMixin
from sklearn.pipeline import Pipeline

from biobank_agent.autofl.harness.watching.notes import Notes
from biobank_agent.autofl.harness.watching.row_scores import RowScores

_FITTING = ("fit", "partial_fit", "fit_transform")
_PREDICTING = ("predict", "predict_proba", "predict_log_proba", "decision_function")


class _Calls(threading.local):
    """The estimators whose methods are running, since one method calls another."""

    def __init__(self) -> None:
        self.open: list[Any] = []


def watch(notes: Notes) -> None:
    calls, seen = _Calls(), set[type]()

    def watch_class(estimator: Any) -> None:
        for owner in set(estimator.__mro__) - seen:
            seen.add(owner)
            for name in (*_FITTING, *_PREDICTING):
                if inspect.isfunction(method := vars(owner).get(name)):
                    setattr(owner, name, _watched_method(notes, calls, method, name))
        for child in estimator.__subclasses__():
            watch_class(child)

    def on_definition(estimator: Any, /, **options: Any) -> None:
        super(BaseEstimator, estimator).__init_subclass__(**options)
        watch_class(estimator)

    watch_class(BaseEstimator)
    BaseEstimator.__init_subclass__ = classmethod(on_definition)
    for name in metrics.__all__:
        if name.endswith(("_score", "_error", "_loss")):
            setattr(metrics, name, _watched_metric(notes, getattr(metrics, name)))


def _watched_method(notes: Notes, calls: _Calls, method: Callable[..., Any], name: str) -> Callable[..., Any]:
    @wraps(method)
    def watched(estimator: Any, *arguments: Any, **options: Any) -> Any:
        # One that wraps others leaves the rows to them, as they see them.
        if isinstance(estimator, Pipeline | MetaEstimatorMixin):
            return method(estimator, *arguments, **options)
        if not calls.open:
            with suppress(TypeError, ValueError):  # rows of words
                _note(notes, estimator, name, arguments[0] if arguments else options.get("X"))
        calls.open.append(estimator)
        try:
            return method(estimator, *arguments, **options)
        finally:
            calls.open.pop()

    return watched


def _note(notes: Notes, estimator: Any, method: str, rows: Any) -> None:
    if method in _PREDICTING:
        if notes.place_in_evaluation():
            notes.batch(rows, evaluating=True)
    elif isinstance(estimator, TransformerMixin) and not hasattr(estimator, "predict"):
        notes.train_on(notes.batch(rows, evaluating=False), passes=0)
    else:
        # The passes that it may make: how soon it converges is no part of the budget.
        allowed = getattr(estimator, "max_iter", None) if method == "fit" else None
        passes = max(allowed or 1, 1)
        notes.train_on(notes.batch(rows, evaluating=False), passes)
        notes.steps += passes


def _watched_metric(notes: Notes, metric: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(metric)
    def watched(*arguments: Any, **options: Any) -> Any:
        value = metric(*arguments, **options)
        if len(arguments) == 2 and np.ndim(arguments[0]) and (place := notes.place_in_evaluation()):
            scores = RowScores(f"{metric.__name__} {options}", lambda *columns: metric(*columns, **options))
            if "sample_weight" not in options:  # it would not follow the resampled rows
                scores.add(list(arguments), labels=arguments[0])
                notes.scores[place] = scores
        return value

    return watched
