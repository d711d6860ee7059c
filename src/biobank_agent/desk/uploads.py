"""Files that the patient picks in the browser.

A browser gives no path, so it sends each file in pieces. A *batch* holds the files of one form,
and lasts until that form has been answered.
"""

import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from biobank_agent.core.errors import UserError
from biobank_agent.core.home import home

_ABANDONED_SECONDS = 6 * 3600


def receive(batch: str, name: str, offset: int, piece: bytes) -> None:
    if not re.fullmatch(r"[^./\\\0][^/\\\0]{0,199}", name):
        raise UserError("A file of that name cannot be added. Rename it, and choose it again.")
    path = _folder(batch) / name
    if offset == 0:
        clear(older_than=_ABANDONED_SECONDS)
        path.parent.mkdir(mode=0o700, exist_ok=True)
    if offset != (path.stat().st_size if path.exists() else 0):
        raise UserError(f"{name} did not arrive whole, or was chosen twice. Choose it again.")
    with path.open("ab") as file:
        file.write(piece)


@contextmanager
def received(batch: str) -> Iterator[list[Path]]:
    """Messages about the files name them as the patient knows them, without the folder."""
    folder = _folder(batch)
    try:
        if not folder.is_dir():
            raise UserError("The file did not arrive. Choose it again.")
        yield sorted(folder.iterdir())
    except UserError as error:
        raise UserError(str(error).replace(f"{folder}/", "").replace(str(folder), "What you chose")) from None
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def clear(older_than: float = 0) -> None:
    for folder in home("desk", "uploads").iterdir():
        if folder.stat().st_mtime <= time.time() - older_than:
            shutil.rmtree(folder)


def _folder(batch: str) -> Path:
    if not re.fullmatch(r"[0-9a-f-]{36}", batch):
        raise UserError("The file did not arrive. Choose it again.")
    return home("desk", "uploads") / batch
