"""A contract whose analyses are the registered methods, and how one is read from a file."""

from pathlib import Path
from typing import Any

from pydantic import Field

from biobank_agent.core.documents import parse_document, read_plain
from biobank_agent.study.methods.registry import RegisteredMethod
from biobank_agent.study.model.contract import Definitions, Name


class Contract(Definitions):
    analyses: dict[Name, RegisteredMethod] = Field(max_length=200)


def parse_contract(plain: Any, source: str) -> Contract:
    return parse_document(plain, Contract, source=source)


def read_contract(path: Path) -> Contract:
    return parse_contract(read_plain(path), str(path))
