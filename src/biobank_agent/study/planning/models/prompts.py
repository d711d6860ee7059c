"""Prompts: fixed instructions, then everything else as JSON, so that a column's name stays data."""

import json
from pathlib import Path
from typing import Any

from biobank_agent.study.model.profile import Profile

MOST_NAMES_SHOWN = 300


def prompt(role: str, **material: Any) -> str:
    instructions = (Path(__file__).parent / f"{role}.txt").read_text(encoding="utf-8")
    given = {key: value for key, value in material.items() if value}
    return f"{instructions}\n{json.dumps(given, ensure_ascii=False)}"


def shown(profile: Profile) -> dict[str, Any]:
    plain = profile.model_dump(mode="json", exclude_defaults=True)
    if len(profile.further_columns) > MOST_NAMES_SHOWN:
        plain["further_columns"] = profile.further_columns[:MOST_NAMES_SHOWN]
        plain["further_columns_in_all"] = len(profile.further_columns)
    return plain
