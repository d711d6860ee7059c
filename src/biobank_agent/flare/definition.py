"""A job's definition, and its record in a run folder. It names two installed classes, and carries no code."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from biobank_agent.core.files import write_atomic, write_json
from biobank_agent.flare import source
from biobank_agent.flare.wire import EXECUTOR, RELAY, TASKS, Limits, Party

JOB_NAME = "biobank_study"
Definition = Mapping[str, Any]
"""The content of each file, by its path in the job's folder."""


def relay_job(clients: list[str], limits: Limits) -> Definition:
    relay = {"id": "relay", "path": RELAY, "args": {"clients": clients, "limits": limits.model_dump()}}
    executor = {"tasks": TASKS, "executor": {"path": EXECUTOR, "args": {}}}
    return {
        "meta.json": {"name": JOB_NAME, "deploy_map": {"app": ["server", *clients]}, "min_clients": 1},
        "app/config/config_fed_server.json": {"format_version": 2, "workflows": [relay]},
        "app/config/config_fed_client.json": {"format_version": 2, "executors": [executor]},
    }


def write_job(folder: Path, definition: Definition) -> Path:
    for name, content in definition.items():
        write_json(folder / name, content)
    return folder


def record_job(folder: Path, definition: Definition, job_id: str, sites: Mapping[str, Party]) -> None:
    """A study that had several jobs keeps the last, which is the one that made the release."""
    shutil.rmtree(folder, ignore_errors=True)
    write_job(folder, definition)
    write_atomic(folder / "code.zip", source.archive())
    parties = {"schema_version": 1, "job_id": job_id, "coordinator": source.this_party(), "sites": sites}
    write_json(folder / "parties.json", parties)
