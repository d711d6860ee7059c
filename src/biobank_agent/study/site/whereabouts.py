"""Which folder of records is a site's. It follows the site when that is moved or renamed, since a fresh ledger would
forget the budgets that were spent, and a fresh key would draw fresh noise.
"""

from contextlib import suppress
from pathlib import Path
from typing import Literal

from biobank_agent.core.digests import digest
from biobank_agent.core.documents import Model, read_document
from biobank_agent.core.files import write_json
from biobank_agent.core.home import home

_LAST_SEEN = "site.json"


class _Seen(Model):
    schema_version: Literal[1] = 1
    folder: Path
    files: str


def file_stamps(site_folder: Path) -> str:
    """A digest that changes with any of the site's files but its policy."""
    files = (path for path in sorted(site_folder.rglob("*")) if path.stem.lower() != "policy" and path.is_file())
    files = (path for path in files if not path.name.endswith("-shm"))  # SQLite's readers touch it too
    return digest([(path.name, (stat := path.stat()).st_size, stat.st_mtime_ns) for path in files])


def records_folder(site_folder: Path) -> Path:
    here = _Seen(folder=site_folder.resolve(), files=file_stamps(site_folder))
    records = home("sites") / digest(str(here.folder))[:24]
    if not records.exists() and (earlier := _before_a_move(here)):
        with suppress(FileNotFoundError):  # another process got there first
            earlier.rename(records)
    note = home("sites", records.name) / _LAST_SEEN
    if not note.exists() or read_document(note, _Seen) != here:
        write_json(note, here)
    return records


def _before_a_move(here: _Seen) -> Path | None:
    """The records of a site that is gone from its place, and had these very files when it was last used."""
    seen = {note.parent: read_document(note, _Seen) for note in home("sites").glob(f"*/{_LAST_SEEN}")}
    gone = [records for records, site in seen.items() if site.files == here.files and not site.folder.exists()]
    return min(gone, key=lambda records: seen[records].folder.name != here.folder.name, default=None)
