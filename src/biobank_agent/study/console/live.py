"""Tell a page, by server-sent events, whenever its run folder changes."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from pathlib import Path

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import StreamingResponse

from biobank_agent.study.coordinator.run_folder import RunFolder
from biobank_agent.web.server import is_stopping

_POLL_SECONDS = 0.025


def changes(request: Request, run: RunFolder, describe: Callable[[], dict[str, object]]) -> StreamingResponse:
    async def stream() -> AsyncIterator[str]:
        yield "retry: 1000\n\n"
        seen = None
        while not is_stopping(request) and run.server.is_dir():
            if (version := _version(run.server)) != seen:
                seen = version
                yield f"data: {json.dumps(await run_in_threadpool(describe))}\n\n"
            await asyncio.sleep(_POLL_SECONDS)

    return StreamingResponse(stream(), media_type="text/event-stream")


def _version(server: Path) -> list[tuple[int, ...]]:
    """Each write makes a new file, so the inode tells two writes apart even within one tick of the clock."""
    watched = [server / "state.json", server / "workflow_events.json", *server.glob("attempts/*")]
    version: list[tuple[int, ...]] = []
    for path in watched:
        with suppress(FileNotFoundError):
            stat = path.stat()
            version.append((stat.st_ino, stat.st_mtime_ns, stat.st_size))
    return version
