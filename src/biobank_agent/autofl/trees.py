"""Source trees: copies of a job's folder, what differs between two, and the way back into the user's own."""

import difflib
import os
import shutil
from collections.abc import Iterable, Iterator
from fnmatch import fnmatch
from pathlib import Path

from biobank_agent.core.digests import file_digest
from biobank_agent.core.files import write_atomic

ARTIFACTS = ("autofl.yaml", "results.tsv", "progress.png", "autofl_report.md")
_TOOLING = ".git .nvflare .agents .claude .codex .*_cache .DS_Store .ipynb_checkpoints __pycache__ node_modules".split()
_NOT_SOURCE = ("pyvenv.cfg", "conda-meta", "server/simulate_job")
"""What marks a folder as an environment, or as a simulator's output."""
_LARGEST_COPY, _MOST_FILES = 16 * 2**20, 500
Listing = dict[str, str]
"""Each file's digest, or where its link leads."""


def _entries(folder: Path, top: bool) -> list[Path]:
    def wanted(path: Path) -> bool:
        tooling = any(fnmatch(path.name, pattern) for pattern in _TOOLING)
        own = top and path.name.lstrip(".").startswith(ARTIFACTS)
        return not (tooling or own or any((path / marker).exists() for marker in _NOT_SOURCE))

    return sorted(filter(wanted, folder.iterdir()))


def _files(folder: Path, top: bool = True) -> Iterator[Path]:
    for path in _entries(folder, top):
        yield from _files(path, False) if path.is_dir() and not path.is_symlink() else [path]


def snapshot(folder: Path, target: Path, top: bool = True) -> None:
    """Copy the user's folder. Bulky data is linked instead, since every run gets a copy of the copy."""
    target.mkdir(parents=True, exist_ok=True)
    for path in _entries(folder, top):
        if path.is_file() and (path.suffix == ".py" or not (path.is_symlink() or _is_bulky(path))):
            shutil.copy2(path, target / path.name)
        elif path.is_dir() and not path.is_symlink() and not _is_bulky(path):
            snapshot(path, target / path.name, False)
        elif path.is_file() or path.is_dir():
            (target / path.name).symlink_to(path.resolve())


def _is_bulky(path: Path) -> bool:
    files = [it for it in _files(path, False) if it.is_file()] if path.is_dir() else [path]
    large = len(files) > _MOST_FILES or sum(file.stat().st_size for file in files) > _LARGEST_COPY
    return large and not any(file.suffix == ".py" for file in files)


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
            mode = (target if target.exists() else source).stat().st_mode
            write_atomic(target, source.read_bytes())
            target.chmod(mode)
        else:
            target.unlink(missing_ok=True)


def edited_by_user(folder: Path, files: Iterable[str], versions: list[Listing]) -> list[str]:
    """Those whose content is none that the campaign has a copy of."""

    def state(path: Path) -> str | None:
        if os.path.realpath(path) != str(path):
            return "a link, which leads to a file that is not ours to change"
        return file_digest(path) if path.is_file() else None

    return [name for name in files if state(folder / name) not in [version.get(name) for version in versions]]
