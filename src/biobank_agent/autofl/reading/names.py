"""What a setting is for, judged by the words of its name."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Literal


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?:^|_)(?:{pattern})(?:_|$)")


_BUDGET = _words(
    r"epochs?|rounds?|steps?|iters?|iterations?|passes|batches|clients|sites|estimators|(train|subset)_size"
)
_NOT_BUDGET = _words(r"warmup|size|decay|log|logging|save|eval|gc|current|global|start|every|interval|lr|accum\w*|len")
_SEED = _words(r"seeds?|random_state")
_BATCH = _words(r"batch_size|batch|bs")
_HYPERPARAMETER = _words(
    r"lr|learning_rate|eta0?|momentum|decay|wd|dropout|batch_size|mu|gamma|beta[12]?|l[12]|smoothing|warmup|hidden"
    r"|step_size|max_depth|subsample|temperature|lambda|ridge|reg|regulari[sz]ation|max_grad_norm|lora_alpha"
)
_CHOICE = _words(r"optimi[sz]er|optim|scheduler|schedule|activation|algorithm|aggregator")
_PLUMBING = _words(
    r"workers?|threads?|ports?|gpus?|cuda|devices?|n?nodes?|nproc|token|ignore|timeout|interval|freq\w*|every|log\w*|verbose|gc|save"
    r"|id|idx|index|start|end|splits?|folds?|val|valid|validation|test|eval|samples?|classes|labels|features|limit"
    r"|(input|in|output|out|image|img|data|chunk|vocab)_\w+|length|len|clusters|world|local_rank|patience|memory|mb"
    r"|epsilon|delta|noise|dp|privacy|sigma"  # a search would trade privacy for the score
)
_LOWER = _words(r"loss|error|err|mse|rmse|mae|mape|nll|perplexity|ppl|brier|logloss|wer|cer|deviance")
_HIGHER = _words(r"accuracy|acc|auc|auroc|auprc|f1|dice|iou|precision|recall|r2|concordance|score|map|bleu|neg")
_HELD_OUT = _words(r"test|holdout|heldout|held_out")


@cache
def _plain(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")


def is_budget(name: str) -> bool:
    name = _plain(name)
    return bool(_BUDGET.search(name)) and (name in ("train_size", "subset_size") or not _NOT_BUDGET.search(name))


def counts_steps(budget: Iterable[str]) -> bool:
    """Whether a budget with these names fixes a site's steps, and not its passes over the data."""
    words = "_".join(map(_plain, budget))
    return bool(_words("steps?|batches").search(words)) and not _words("epochs?|passes").search(words)


def is_seed(name: str) -> bool:
    return bool(_SEED.search(_plain(name)))


def is_batch_size(name: str) -> bool:
    return bool(_BATCH.search(_plain(name)))


def is_hyperparameter(name: str) -> bool:
    return bool(_HYPERPARAMETER.search(_plain(name)))


def is_algorithm_choice(name: str) -> bool:
    return bool(_CHOICE.search(_plain(name)))


def is_plumbing(name: str) -> bool:
    return bool(_PLUMBING.search(_plain(name)))


def is_for_evaluation(name: str) -> bool:
    return bool(re.search(r"(^|_)[xy]?(val(?!ue)|test|eval|hold_?out|held_?out|dev(_|$))|_(va|te)$", _plain(name)))


def is_labels(name: str) -> bool:
    return bool(re.search(r"(^|_)(y|labels?|targets?)(_|$)|^y(val|test)", _plain(name)))


def is_held_out(metric: str) -> bool:
    return bool(_HELD_OUT.search(_plain(metric)))


def held_out_twin(metric: str, metrics: list[str]) -> str | None:
    """`test_auc` for `auc` or `val_auc`."""

    def stem(name: str) -> str:
        return _words("val|valid|validation").sub("", _HELD_OUT.sub("", _plain(name)))

    return next((it for it in metrics if it != metric and is_held_out(it) and stem(it) == stem(metric)), None)


def direction(metric: str) -> Literal["max", "min"] | None:
    name = _plain(metric)
    if _LOWER.search(name) and not name.startswith("neg"):
        return "min"
    return "max" if _HIGHER.search(name) else None
