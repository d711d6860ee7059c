"""Source trees: copies of a job's folder, what differs between two, and the way back into the user's own."""

import difflib
import math
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from biobank_agent.core.digests import file_digest

ARTIFACTS = ("autofl.yaml", "results.tsv", "progress.png", "autofl_report.md", "autofl_model.json")
_TOOLING = re.compile(
    r"\.(git|nvflare|agents|claude|codex|.*_cache|DS_Store|ipynb_checkpoints)|__pycache__|node_modules"
)
_NOT_SOURCE = ("pyvenv.cfg", "conda-meta", "server/simulate_job")
"""What marks a folder as an environment, or as a simulator's output."""
_LARGEST_COPY: float = 16 * 2**20
_LEAST_COST = 32 * 2**10
Listing = dict[str, str]
"""Each file's digest, or where its link leads."""


def _entries(folder: Path, top: bool) -> list[Path]:
    def wanted(path: Path) -> bool:
        if _TOOLING.fullmatch(path.name) or (top and path.name.lstrip(".").startswith(ARTIFACTS)):
            return False
        return not (path.is_dir() and any((path / marker).exists() for marker in _NOT_SOURCE))

    return sorted(filter(wanted, folder.iterdir()))


def _files(folder: Path, top: bool = True) -> Iterator[Path]:
    for path in _entries(folder, top):
        yield from _files(path, False) if path.is_dir() and not path.is_symlink() else [path]


def snapshot(folder: Path, target: Path, top: bool = True) -> None:
    """Copy the user's folder. Bulky data is linked instead, since every run gets a copy of the copy."""
    target.mkdir(parents=True, exist_ok=True)
    room = _LARGEST_COPY
    entries = {path: _data_size(path) for path in _entries(folder, top) if path.is_file() or path.is_dir()}
    for path, size in sorted(entries.items(), key=lambda entry: entry[1]):
        if size > room:
            (target / path.name).symlink_to(path.resolve())
            continue
        room -= size
        if path.is_dir():
            snapshot(path, target / path.name, False)
        else:
            shutil.copy2(path, target / path.name)


def _data_size(path: Path) -> float:
    """What it costs to copy. Source is always copied, and other links never are."""
    if path.is_symlink() and not (path.suffix == ".py" and path.is_file()):
        return math.inf
    files = [it for it in _files(path, False) if it.is_file()] if path.is_dir() else [path]
    if any(file.suffix == ".py" for file in files):
        return 0
    return sum(max(file.stat().st_size, _LEAST_COST) for file in files)


def copy(tree: Path, target: Path) -> Path:
    shutil.rmtree(target, ignore_errors=True)

    def unwanted(folder: str, names: list[str]) -> set[str]:
        kept = [it for it in _entries(Path(folder), False) if it.is_symlink() or it.is_file() or it.is_dir()]
        return {*names} - {path.name for path in kept}

    return Path(shutil.copytree(tree, target, symlinks=True, ignore=unwanted))


def listing(tree: Path) -> Listing:
    return {
        path.relative_to(tree).as_posix(): f"-> {path.readlink()}" if path.is_symlink() else file_digest(path)
        for path in _files(tree, False)
    }


def is_link(entry: str) -> bool:
    return entry.startswith("->")


def linked_data(tree: Path) -> dict[str, list[int]]:
    """The count, size and latest change of the files behind each link."""
    stamps = {}
    for link in (path for path in _files(tree, False) if path.is_symlink()):
        stats = [it.stat() for it in (_files(link, False) if link.is_dir() else [link]) if it.is_file()]
        sizes, times = [it.st_size for it in stats], [it.st_mtime_ns for it in stats]
        stamps[str(link.readlink())] = [len(stats), sum(sizes), max(times, default=0)]
    return stamps


def changed(before: Listing, after: Listing) -> list[str]:
    return sorted(name for name in {*before, *after} if before.get(name) != after.get(name))


def patch(before: Path, after: Path, files: Iterable[str]) -> str:
    def lines(path: Path) -> list[str]:
        text = path.read_text(errors="replace") if path.is_file() and not path.is_symlink() else ""
        return [f"{line}\n" for line in text.splitlines()]

    diffs = (difflib.unified_diff(lines(before / it), lines(after / it), f"a/{it}", f"b/{it}") for it in files)
    return "".join(line for diff in diffs for line in diff)


def carry(tree: Path, folder: Path, files: Iterable[str]) -> None:
    """Make these files in `folder` as they are in `tree`."""
    for name in files:
        source, target = tree / name, folder / name
        if source.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            # Always the same draft, so that one left by a kill goes when the work is repeated.
            draft = shutil.copyfile(source, target.with_name(f".{target.name}.autofl"))
            shutil.copymode(target if target.exists() else source, draft)
            draft.replace(target)
        else:
            target.unlink(missing_ok=True)


def edited_by_user(folder: Path, files: Iterable[str], versions: list[Listing]) -> list[str]:
    """Those whose content is none that the campaign has a copy of."""

    def state(path: Path) -> str | None:
        if os.path.realpath(path) != str(path):
            return "a link, which leads to a file that is not ours to change"
        return file_digest(path) if path.is_file() else None

    return [name for name in files if state(folder / name) not in [version.get(name) for version in versions]]
