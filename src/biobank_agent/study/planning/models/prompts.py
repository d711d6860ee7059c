"""Prompts: fixed instructions, then everything else as JSON, so that a column's name stays data."""

import inspect
import json
from pathlib import Path
from typing import Any

from biobank_agent.core.errors import UserError
from biobank_agent.study.language.nodes import Name
from biobank_agent.study.language.printing import printed
from biobank_agent.study.methods.registry import DYNAMIC_PREFIX, METHODS
from biobank_agent.study.model.profile import Profile
from biobank_agent.study.planning.columns.variables import SiteVariables
from biobank_agent.study.planning.findings import Lacking

MOST_NAMES_SHOWN = 300
_SHOWN = {"type", "label", "unit", "levels"}


def prompt(role: str, *further: str, **material: Any) -> str:
    given = {key: value for key, value in material.items() if value}
    return "\n".join([_text(role), *further, json.dumps(given, ensure_ascii=False)])


def script_guide() -> str:
    """How to write a study script, with examples of every method's calls."""
    lines = [_text("script_guide")]
    for tool, method in METHODS.items():
        about = inspect.cleandoc(method.__doc__ or "")
        lines += [about if tool.startswith(DYNAMIC_PREFIX) else about.partition("\n")[0]]
        lines += [f"    {example}" for example in method.examples]
    return "\n".join([*lines, ""])


def named_variables(variables: SiteVariables) -> list[dict[str, Any]]:
    """What a script can name: each variable once, as the compiler would read it."""
    described: dict[str, dict[str, Any]] = {}
    read: set[tuple[str, ...]] = set()
    for name in variables.names():
        try:
            variable = variables.find(name)
        except (Lacking, UserError):
            continue
        if variable is None:
            continue
        columns = tuple(f"{site} {it.columns} {it.lookup} {it.since}" for site, it in variable.adapters.items())
        if columns in read:
            continue
        read |= {columns} - {()}
        entry = {"name": printed(Name(name))} | variable.field.model_dump(include=_SHOWN, exclude_defaults=True)
        if not variable.field.levels and (values := variables.few_values(variable)):
            entry["values"] = values
        if not variable.derivation and len(variable.adapters) < len(variables.profiles):
            entry["only_at"] = list(variable.adapters)
        described[name] = entry
    return list(described.values())


def _text(name: str) -> str:
    return (Path(__file__).parent / f"{name}.txt").read_text(encoding="utf-8")


def shown(profile: Profile) -> dict[str, Any]:
    plain = profile.model_dump(mode="json", exclude_defaults=True)
    if len(profile.further_columns) > MOST_NAMES_SHOWN:
        plain["further_columns"] = profile.further_columns[:MOST_NAMES_SHOWN]
        plain["further_columns_in_all"] = len(profile.further_columns)
    return plain
