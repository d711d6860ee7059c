"""Stored folders that appear whole and go whole, however their writer ends."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import polars as pl

from biobank_agent.core.documents import read_plain
from biobank_agent.core.errors import BusyError
from biobank_agent.core.files import write_atomic

MANIFEST = "manifest.json"
_DRAFT = ".draft-"
_REPLACED = ".replaced-"


@contextmanager
def draft_folder(parent: Path, wait_seconds: float = 0) -> Iterator[Path]:
    """A private folder for the one writer allowed at a time. Clears what a killed writer left."""
    from filelock import FileLock, Timeout

    try:
        with FileLock(parent / ".lock", timeout=wait_seconds, mode=0o600):
            for older in parent.glob(f"{_REPLACED}*"):
                _restore(older)
            for stale in parent.glob(f"{_DRAFT}*"):
                shutil.rmtree(stale)
            draft = Path(mkdtemp(dir=parent, prefix=_DRAFT))
            try:
                yield draft
            finally:
                shutil.rmtree(draft, ignore_errors=True)
    except Timeout:
        raise BusyError("Another process is changing the stored genomes or references. Try again after it.") from None


def _restore(older: Path) -> None:
    folder = older.with_name(older.name.removeprefix(_REPLACED))
    if folder.exists():
        discard(older)
    else:
        older.rename(folder)


def write_frame(path: Path, frame: pl.DataFrame, **options: Any) -> None:
    """Not written by Polars, which would report a full disk as a fault in the data."""
    frame.write_parquet(content := BytesIO(), **options)
    write_atomic(path, content.getvalue())


def publish(draft: Path, folder: Path) -> None:
    """Freeze the draft as `folder`. A folder of that name has the same source, and stays unless its format is older."""
    if folder.exists() and _format_version(folder) >= _format_version(draft):
        return
    for path in draft.iterdir():
        path.chmod(0o400)
    if folder.exists():
        # Not under a draft's name until its successor is in place, so that no kill can lose both.
        older = folder.rename(folder.with_name(f"{_REPLACED}{folder.name}"))
        draft.rename(folder)
        discard(older)
    else:
        draft.rename(folder)


def _format_version(folder: Path) -> int:
    return int(read_plain(folder / MANIFEST)["format_version"])


def discard(folder: Path) -> None:
    """For use inside `draft_folder`. Renamed first, so that half a folder can never pass for a whole one."""
    shutil.rmtree(folder.rename(folder.with_name(_DRAFT + folder.name)))
