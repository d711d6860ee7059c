"""The implementation benchmark bundle: how one study was done, for comparison with a person's own implementation."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile
from zlib import error as DamagedData

from pydantic_core import to_json

import biobank_agent
from biobank_agent.core.errors import UserError
from biobank_agent.core.files import new_folder
from biobank_agent.core.seals import write_manifest
from biobank_agent.study.contract import Contract
from biobank_agent.study.coordinator.run_folder import RunFolder
from biobank_agent.study.methods.dynamic import Dynamic
from biobank_agent.study.methods.registry import describe_tools
from biobank_agent.study.report.names import file_stems
from biobank_agent.study.templating import render

KIND = "benchmark bundle"
FOLDER, ARCHIVE = "server/benchmark_bundle", "server/benchmark_bundle.zip"
MAX_UNPACKED_BYTES, MAX_MEMBERS = 2**30, 20_000
_PACKAGE = Path(biobank_agent.__file__).parent
# What turns a site's columns into the released numbers.
_ANALYSIS_CODE = (
    "cohorts/evaluation.py",
    "cohorts/predicates.py",
    "study/model/rows.py",
    "study/site/analysis.py",
    "study/site/release.py",
    "study/site/harmonising/adapters.py",
    "study/site/harmonising/deriving.py",
    "study/site/readers/genotypes.py",
    "study/site/harmonising/converting.py",
    "study/methods/**/*.py",
    "study/disclosure/*.py",
    "study/pooling/*.py",
)


def write(run: RunFolder, contract: Contract, outputs: Path, facts: dict[str, str]) -> None:
    """`outputs` holds the study's results and report. Only named sources are read: never a site or a prompt."""
    contents = {
        "README.md": render("bundle.md", contract=contract, version=biobank_agent.__version__).encode(),
        "contract.json": (run.path / "contract.json").read_bytes(),
        "audit.jsonl": run.audit.path.read_bytes(),
        "feasibility.json": (run.attempt() / "review.json").read_bytes(),
        "decision.json": _json(run.decision() or _earlier_approval(contract)),
        "tool_registry.json": _json({"schema_version": 1, "tools": describe_tools()}),
        **dict(_adapter_records(run, contract)),
        **dict(_code(contract)),
        **dict(_files(run.server / "job", "**/*", "job/")),
        **dict(_files(outputs, "**/*")),
    }
    sums = [f"{sha256(content).hexdigest()}  {name}\n" for name, content in sorted(contents.items())]
    contents["SHA256SUMS"] = "".join(sums).encode()
    with new_folder(run.path / FOLDER) as folder:
        paths = {name: folder / name for name in contents}
        for parent in {path.parent for path in paths.values()}:
            parent.mkdir(parents=True, exist_ok=True)
        for name, path in paths.items():
            path.write_bytes(contents[name])
        write_manifest(folder / "manifest.json", KIND, paths, facts | {"session": run.path.resolve().name})
        contents["manifest.json"] = (folder / "manifest.json").read_bytes()
    with ZipFile(run.path / ARCHIVE, "x", ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        try:
            with ZipFile(path) as archive:
                members = archive.infolist()
                if len(members) > MAX_MEMBERS or sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
                    raise UserError(f"{path} unpacks to more than 1 GB or {MAX_MEMBERS:,} files, so it is no bundle.")
                if len({member.filename for member in members}) < len(members):
                    raise UserError(f"{path} holds two files of one name, so it was changed after it was written.")
                archive.extractall(folder)
        except (BadZipFile, DamagedData, EOFError, RuntimeError):
            raise UserError(f"{path} is not a run folder or a bundle's ZIP file, or it is damaged.") from None
        # Zipping the folder again puts everything one level down.
        manifest = next(Path(folder).glob("manifest.json"), None) or next(Path(folder).glob("*/manifest.json"), None)
        if manifest is None:
            raise UserError(f"{path} holds no manifest.json, so it is no bundle.")
        try:
            yield manifest.parent
        except UserError as error:
            raise UserError(str(error).replace(folder, str(path))) from None


def _adapter_records(run: RunFolder, contract: Contract) -> Iterator[tuple[str, bytes]]:
    review, proposed = run.review(), run.last_plan()
    for site, stem in file_stems(contract.adapters).items():
        record = {
            "schema_version": 1,
            "site": site,
            "planner": proposed.planner,
            "proposed_adapter": proposed.adapters.get(site),
            "authorised_mapping": contract.adapters[site],
            "support": {name: field.sites[site] for name, field in review.fields.items()},
        }
        yield f"adapters/{stem}.json", _json(record)


def _earlier_approval(contract: Contract) -> dict[str, object]:
    approval = contract.check_approved()
    return {"schema_version": 1, "decision": "approve", "by": approval.by, "approval": approval}


def _code(contract: Contract) -> Iterator[tuple[str, bytes]]:
    for pattern in _ANALYSIS_CODE:
        yield from _files(_PACKAGE, pattern, "code/biobank_agent/")
    for name, stem in file_stems(contract.analyses).items():
        if isinstance(method := contract.analyses[name], Dynamic):
            yield f"code/agent_generated/{stem}.row.py", method.row_source.encode()
            yield f"code/agent_generated/{stem}.server.py", method.server_source.encode()


def _files(folder: Path, pattern: str, prefix: str = "") -> Iterator[tuple[str, bytes]]:
    for path in sorted(folder.glob(pattern)):
        if path.is_file() and not path.is_symlink() and path.suffix != ".pyc":  # a link could lead to a site's table
            yield prefix + path.relative_to(folder).as_posix(), path.read_bytes()


def _json(value: object) -> bytes:
    return to_json(value, indent=2, by_alias=True) + b"\n"
