"""Writes that either happen whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from biobank_agent.core.errors import UserError


def write_atomic(path: Path, content: str | bytes, *, overwrite: bool = True) -> None:
    """Write a file private to the user. Without `overwrite`, only the first writer wins: others get FileExistsError."""
    path.parent.mkdir(parents=True, exist_ok=True)
    handle, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        (os.replace if overwrite else os.link)(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


def write_json(path: Path, value: Any, *, overwrite: bool = True) -> None:
    write_atomic(path, to_json(value, indent=2, by_alias=True, inf_nan_mode="null") + b"\n", overwrite=overwrite)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a hidden draft folder that becomes `path` only if the block finishes."""
    if path.exists():
        raise UserError(f"{path} already exists and will not be overwritten. Choose another name.")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(dir=path.parent, prefix=f".{path.name}."))
    try:
        yield draft
        draft.rename(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
