"""Asking a language model for a typed object. Its answer is data to validate, never authority."""

from biobank_agent.llm.asking import ask_model, check_model_name
from biobank_agent.llm.errors import ModelError

__all__ = ["ModelError", "ask_model", "check_model_name"]
