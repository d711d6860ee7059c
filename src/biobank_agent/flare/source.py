"""The installed code that a study runs."""

import hashlib
import zipfile
from functools import cache
from importlib.metadata import version
from io import BytesIO
from pathlib import Path

import biobank_agent
from biobank_agent.core.digests import digest
from biobank_agent.flare.wire import Party

_PACKAGE = Path(biobank_agent.__file__).parent
_PARTS = ("cohorts", "core", "flare", "llm", "study")


@cache
def _files() -> dict[str, bytes]:
    paths = [_PACKAGE / "__init__.py", *(path for part in _PARTS for path in (_PACKAGE / part).rglob("[!.]*"))]
    kept = (path for path in paths if "__pycache__" not in path.parts and path.is_file())
    return {path.relative_to(_PACKAGE.parent).as_posix(): path.read_bytes() for path in sorted(kept)}


def this_party() -> Party:
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in _files().items()}
    return Party(version=biobank_agent.__version__, nvflare=version("nvflare"), code_digest=digest(checksums))


def archive() -> bytes:
    buffer = BytesIO()
    with zipfile.ZipFile(buffer, "w") as zipped:
        for name, content in _files().items():
            zipped.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
