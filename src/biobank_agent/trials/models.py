"""Asking a model about outside text, and screening the prose that comes back."""

import re
from collections.abc import Callable, Sequence
from typing import TypeVar

from pydantic import BaseModel

from biobank_agent.llm import ask_model

M = TypeVar("M", bound=BaseModel)
LanguageModel = str | Callable[[str], str]
"""codex, provider:model, or a function from a prompt to the answer's text."""

BOUNDARY = (
    "Evidence for discussion with a clinician and the trial's team. It is not medical advice, and no reason to start, "
    "stop or change a treatment, even to qualify for a trial."
)
_ACTS = r"start|stop|begin|take|tak|try|discontinu|switch|chang|increas|reduc|lower|doubl|skip|paus|quit|prescrib|use"
_ADVICE = re.compile(
    rf"\b(?:should|must|ought to|needs? to|advis\w+|recommend\w*|suggest\w*|consider|best to|urged? to)\b"
    rf"(?:\W+\w+){{0,3}}?\W+(?:{_ACTS})(?:e|es|ed|s|p?ing|ped|n|en)?\b"
    rf"|(?:^|[.!?:;]\s+)(?:please |do not |don't )?(?:{_ACTS})e? (?!of\b|in\b)"
    r"|\b(?:we|I) (?:recommend|advise)\b|\bis recommended\b",
    re.IGNORECASE | re.MULTILINE,
)


def ask(
    model: LanguageModel, prompt: str, schema: type[M], check: Callable[[M], Sequence[str]] = lambda answer: ()
) -> M:
    """The last answer comes back even if `check` still faults it, so the caller must screen it."""
    if isinstance(model, str):
        return ask_model(model, prompt, schema, check=check, insist=False)
    return ask_model("The model", prompt, schema, check=check, insist=False, through=model)


def advises(text: str) -> bool:
    return bool(_ADVICE.search(text))
