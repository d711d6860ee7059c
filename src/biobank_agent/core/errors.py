"""Errors meant for the person at the keyboard."""

import mmap
import re
import traceback
from importlib.util import find_spec
from pathlib import Path


class UserError(Exception):
    """Bad input or a refusal. The message names the place and the fix, and is shown without a traceback."""

    exit_code = 1


class BusyError(UserError):
    """Another process holds the workspace."""

    exit_code = 2


TOO_LITTLE_MEMORY = (
    "There is too little memory for this. Close other programs, allow this one more memory, or use fewer rows or "
    "columns."
)
_ROOM_FOR_A_LIBRARY = 2**28
_NO_MEMORY = re.compile(
    r"failed to map segment|cannot allocate memory|can't start new thread|(could not|failed to) spawn|out of memory",
    re.IGNORECASE,
)


def is_for_want_of_memory(error: BaseException) -> bool:
    """It also shows as a library that cannot be loaded, or a thread that cannot be started."""
    return isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)) is not None or _is_memory_used_up()


def _is_memory_used_up() -> bool:
    """Some libraries hide the cause: polars carries on without its compiled part, and SQLite blames the disk."""
    try:
        mmap.mmap(-1, _ROOM_FOR_A_LIBRARY).close()
    except (OSError, MemoryError):
        return True
    return False


def without_its_text(error: BaseException) -> str:
    """An exception's text can quote a patient's value, so only its type and its last places are told."""
    places = [f"{Path(frame.filename).name}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)]
    return f"{type(error).__name__} at {' < '.join(places[:-4:-1])}"


def require_extra(module: str, extra: str, purpose: str) -> None:
    if find_spec(module) is None:
        raise UserError(
            f"{purpose} needs the '{extra}' extra. From the project's folder, run: pip install '.[{extra}]'"
        )
