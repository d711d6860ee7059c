"""One prompt, one schema, and a bounded number of chances to mend the answer."""

import json
import os
from collections.abc import Callable, Sequence
from typing import TypeVar

from pydantic import BaseModel

from biobank_agent.core.documents import parse_document
from biobank_agent.core.errors import UserError
from biobank_agent.llm.errors import ModelError, quoted
from biobank_agent.llm.schemas import strict

M = TypeVar("M", bound=BaseModel)
ATTEMPTS = 3
DEFAULT_TIMEOUT_SECONDS = 300
MAX_ANSWER_CHARACTERS = 1_000_000
_ECHOED_CHARACTERS = 30_000


def check_model_name(model: str) -> None:
    provider, _, name = model.partition(":")
    if model != "codex" and not (provider and name):
        raise ModelError(f"'{quoted(model)}' names no model. Use codex, or provider:model, such as ollama:qwen3.")


def ask_model(
    model: str,
    prompt: str,
    schema: type[M],
    *,
    check: Callable[[M], Sequence[str]] = lambda answer: (),
    insist: bool = True,
    keep_prompt: Callable[[str], None] = lambda text: None,
    attempts: int = ATTEMPTS,
    timeout: float | None = None,
    through: Callable[[str], str] | None = None,
) -> M:
    """`model` is codex, codex:MODEL or provider:model. It is offered no tool.

    `check` lists an answer's faults, which go back to the model. Without `insist`, the last answer that fits the schema
    is returned despite them. `keep_prompt` gets each prompt, exactly, before it is sent. With `through`, a host's own
    function answers each prompt, and `model` only names it in errors.
    """
    if through is None:
        check_model_name(model)
    if model.partition(":")[0] == "codex":
        from biobank_agent.llm.codex import complete
    else:
        from biobank_agent.llm.providers import complete
    json_schema = schema.model_json_schema()
    first = (
        f"{prompt}\n\nAnswer with one JSON object that fits this schema, and nothing else:\n{json.dumps(json_schema)}"
    )
    text, answer, faults = first, None, [""]
    for _ in range(attempts):
        keep_prompt(text)
        reply = through(text) if through else complete(model, text, strict(json_schema), timeout or _timeout())
        if len(reply) > MAX_ANSWER_CHARACTERS:
            raise ModelError(f"{model} rambled: its answer passed {MAX_ANSWER_CHARACTERS:,} characters.")
        try:
            answer = parse_document(_json_in(reply), schema, source="The answer")
            faults = list(check(answer))
        except UserError as error:
            faults = [str(error)]
        if answer is not None and not faults:
            return answer
        listed = "\n".join(f"- {fault}" for fault in faults)
        echo = reply[:_ECHOED_CHARACTERS]
        text = f"{first}\n\nYour last answer was:\n{echo}\n\nAnswer again, without its faults:\n{listed}"
    if answer is not None and not insist:
        return answer
    raise ModelError(f"{model} gave no usable answer in {attempts} attempts. The last fault: {quoted(faults[0])}")


def _json_in(reply: str) -> object:
    """Models often put a code fence, or their thoughts, around the object."""
    text = reply.rpartition("</think>")[2]
    try:
        return json.JSONDecoder().raw_decode(text, text.index("{"))[0]
    except (ValueError, RecursionError):
        raise UserError("The answer is not a JSON object.") from None


def _timeout() -> float:
    setting = os.environ.get("BIOBANK_AGENT_MODEL_TIMEOUT", str(DEFAULT_TIMEOUT_SECONDS))
    if not setting.replace(".", "", 1).isdecimal() or not float(setting):
        raise ModelError("BIOBANK_AGENT_MODEL_TIMEOUT must be a number of seconds, such as 600.")
    return float(setting)
