"""How a step, which is a process of its own, tells its result."""

import json
import os
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

result_file = Path()


def finish(**result: Any) -> NoReturn:
    """The first to finish speaks for the step. NVFlare's own way out would sleep for several seconds."""
    draft = result_file.with_suffix(f".{os.getpid()}-{threading.get_ident()}")
    draft.write_text(json.dumps(result))
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    with suppress(FileExistsError):
        os.link(draft, result_file)
    os._exit(0)


def fail_with(error: BaseException) -> NoReturn:
    traceback.print_exception(error)
    text = f"{type(error).__name__}: {error}"
    if len(text) > 500:
        text = f"{text[:200]} ... {text[-300:]}"  # NVFlare puts the cause last
    # Every module's call passes through a watcher, so this only says that one may be to blame.
    trace = "".join(traceback.format_exception(error))
    finish(error=text, in_watcher=f"{os.sep}watching{os.sep}" in trace or "FromModel" in trace)


def after(owner: Any, name: str, observe: Callable[..., None]) -> None:
    """Have `observe` called with the same arguments whenever the method has run."""
    original = getattr(owner, name)

    def observed(*arguments: Any, **options: Any) -> Any:
        result = original(*arguments, **options)
        observe(*arguments, **options)
        return result

    setattr(owner, name, observed)


def numbers(metrics: Any) -> dict[str, float]:
    found = {}
    for name, value in metrics.items() if isinstance(metrics, dict) else ():
        with suppress(TypeError, ValueError, RuntimeError):
            found[str(name)] = float(value)
    return found


def last_reports(workspace: Path) -> dict[str, Any]:
    """What sites sent in the last round, from the log that NVFlare's recipes keep at the server."""
    rounds: list[dict[str, Any]] = []
    for log in workspace.rglob("round_metrics.jsonl"):
        rounds += map(json.loads, log.read_text().splitlines())
    metrics, weights = {}, {}
    for site in rounds[-1].get("sites", []) if rounds else []:
        metrics[site["name"]] = numbers({each["name"]: each["value"] for each in site["metrics"]})
        weights[site["name"]] = site.get("weight") or 1
    return {"metrics": metrics, "weights": weights, "rounds": len(rounds)}
