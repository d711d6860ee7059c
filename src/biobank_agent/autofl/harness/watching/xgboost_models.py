"""XGBoost: NVFlare's executors send no metric, so a round's note carries the one that XGBoost works out."""

from typing import Any
from weakref import WeakKeyDictionary

import xgboost

from biobank_agent.autofl.harness.watching.notes import Notes, as_table


def watch(notes: Notes) -> None:
    update, evaluate = xgboost.Booster.update, xgboost.Booster.eval_set
    tables: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()

    def rows_of(matrix: Any) -> Any:
        if matrix not in tables:
            tables[matrix] = as_table(matrix.get_data())
        return tables[matrix]

    def watched_update(booster: Any, dtrain: Any, *arguments: Any, **options: Any) -> Any:
        notes.train_on(notes.batch(rows_of(dtrain), evaluating=False))
        notes.steps += 1
        return update(booster, dtrain, *arguments, **options)

    def watched_evaluate(booster: Any, evals: Any, *arguments: Any, **options: Any) -> Any:
        text = evaluate(booster, evals, *arguments, **options)  # as in "[3]\teval-auc:0.8\ttrain-auc:0.9"
        for matrix, name in [pair for pair in evals if not pair[1].startswith("train")][:1]:
            notes.batch(rows_of(matrix), evaluating=True)
            own = (part.removeprefix(f"{name}-") for part in text.split() if part.startswith(f"{name}-"))
            notes.end_round("train", dict(part.rsplit(":", 1) for part in own))
        return text

    xgboost.Booster.update = watched_update
    xgboost.Booster.eval_set = watched_evaluate
