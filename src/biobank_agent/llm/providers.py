"""Any model that pydantic-ai knows, local servers included."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from biobank_agent.core.errors import require_extra
from biobank_agent.llm.errors import ModelError, quoted, too_slow

MAX_ANSWER_TOKENS = 16_000


def complete(model: str, prompt: str, schema: dict[str, Any] | None, timeout: float) -> str:
    require_extra("pydantic_ai", "models", f"The model {model}")
    request = asyncio.wait_for(_request(model, prompt, schema), timeout)
    try:
        if not _in_event_loop():
            return asyncio.run(request)
        with ThreadPoolExecutor(1) as thread:  # a notebook's loop cannot be entered twice
            return thread.submit(asyncio.run, request).result()
    except TimeoutError:
        raise too_slow(model, timeout) from None
    except Exception as error:  # each provider's library has errors of its own
        raise ModelError(f"{model} failed: {quoted(str(error) or type(error).__name__)}") from None


def _in_event_loop() -> bool:
    try:
        return asyncio.get_running_loop().is_running()
    except RuntimeError:
        return False


async def _request(name: str, prompt: str, schema: dict[str, Any] | None) -> str:
    from pydantic_ai.direct import model_request
    from pydantic_ai.messages import ModelRequest
    from pydantic_ai.models import ModelRequestParameters, infer_model
    from pydantic_ai.output import OutputObjectDefinition

    model, parameters = infer_model(name), ModelRequestParameters()
    if schema and model.profile.get("supports_json_schema_output"):
        output = OutputObjectDefinition(schema, name="answer", strict=True)
        parameters = ModelRequestParameters(output_mode="native", output_object=output)
    async with model:
        response = await model_request(
            model,
            [ModelRequest.user_text_prompt(prompt)],
            model_settings={"max_tokens": MAX_ANSWER_TOKENS},
            model_request_parameters=parameters,
        )
    return response.text or ""
