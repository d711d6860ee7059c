"""How a model's failure is reported."""

from biobank_agent.core.errors import UserError


class ModelError(UserError):
    """The model is missing, logged out, slow or will not answer in the form asked for."""


def too_slow(model: str, seconds: float) -> ModelError:
    return ModelError(f"{model} gave no answer in {seconds:g} s. To wait longer, set BIOBANK_AGENT_MODEL_TIMEOUT.")


def quoted(text: str) -> str:
    """Another program's words, short and with no control characters, for a message."""
    return "".join(filter(str.isprintable, " ".join(text.split())))[:300]
