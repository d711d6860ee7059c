"""What a site does in each round, seen from inside its process.

One module for each library tells `notes` of the rows that go through a model. The runner reads
the notes afterwards, in `autofl.evidence`.
"""

import json
import os
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from biobank_agent.autofl.harness import WATCHERS
from biobank_agent.autofl.harness.watching.notes import Notes

ORDERS = "AUTOFL_WATCHING"
"""The variable that hands the orders on to a script which NVFlare starts as a process of its own."""


def watch(site: str, orders: dict[str, Any], scoring: bool = False) -> Notes:
    """`scoring` is for a replay, whose only purpose is the score."""
    notes = Notes(site, orders, scoring)
    for library in filter(find_spec, orders["libraries"]):  # a file that never runs may import anything
        import_module(WATCHERS[library]).watch(notes)
    os.environ[ORDERS] = json.dumps([site, orders])
    return notes


def watch_own_process() -> None:
    from nvflare.client.cell.api import CellClientAPI

    notes = watch(*json.loads(os.environ[ORDERS]))
    send = CellClientAPI.send

    def noted_send(api: Any, model: Any, *arguments: Any, **options: Any) -> None:
        notes.end_round(api.get_task_name(), model.metrics)
        send(api, model, *arguments, **options)

    CellClientAPI.send = noted_send
