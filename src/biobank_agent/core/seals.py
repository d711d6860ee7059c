"""A signed manifest of a folder's checksums."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal

from biobank_agent.core.approvals import is_signed, own_key
from biobank_agent.core.digests import file_digest
from biobank_agent.core.documents import Model, read_document
from biobank_agent.core.errors import UserError
from biobank_agent.core.files import write_json


class Manifest(Model):
    schema_version: Literal[1]
    kind: str
    files: dict[str, str]
    facts: dict[str, str]
    key: str
    signature: str


def write_manifest(path: Path, kind: str, files: Mapping[str, Path], facts: dict[str, str]) -> None:
    """`files` gives, for each name in the finished folder, where that file is now."""
    key = own_key()
    checksums = {name: file_digest(file) for name, file in sorted(files.items()) if file.is_file()}
    body = {"schema_version": 1, "kind": kind, "files": checksums, "facts": facts, "key": key.public}
    write_json(path, body | {"signature": key.sign("manifest", body)})


def check_manifest(folder: Path, closed: Iterable[str] = ()) -> Manifest:
    """The subfolders named in `closed` may hold nothing that the manifest does not list."""
    manifest = read_document(folder / "manifest.json", Manifest)
    if not is_signed(manifest.key, manifest.signature, "manifest", manifest.model_dump(exclude={"signature"})):
        raise UserError(f"{folder / 'manifest.json'} was changed after it was signed.")
    for name, checksum in manifest.files.items():
        path = folder / name
        if not path.resolve().is_relative_to(folder.resolve()) or not path.is_file():
            raise UserError(f"{path} is missing.")
        if file_digest(path) != checksum:
            raise UserError(f"{path} was changed after it was written.")
    for path in (path for name in closed for path in (folder / name).rglob("[!.]*") if path.is_file()):
        if (name := path.relative_to(folder).as_posix()) not in manifest.files and name != "manifest.json":
            raise UserError(f"{path} was added afterwards.")
    return manifest
