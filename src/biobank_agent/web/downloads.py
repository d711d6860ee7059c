"""Files from one folder, and from nowhere else."""

from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.responses import FileResponse

# A drawing needs its own styles. The sandbox keeps a file, if it is opened as a page, from acting as the user.
_FILE_POLICY = "default-src 'none'; style-src 'unsafe-inline'; sandbox"


def download(folder: Path, name: str, save_as: str | None = None) -> FileResponse:
    """No link is followed, since one could lead to a file that was never offered."""
    try:
        path = folder.resolve() / name
        found = path.resolve() == path and path.is_relative_to(folder.resolve()) and path.is_file()
    except (OSError, ValueError):
        found = False
    if not found:
        raise HTTPException(404, "There is no such file here.")
    return FileResponse(path, filename=save_as or path.name, headers={"Content-Security-Policy": _FILE_POLICY})
