"""Put a finished study's files into its run folder, and seal them."""

import shutil
from contextlib import suppress
from importlib import import_module
from threading import Thread

from biobank_agent.core.files import new_folder, write_atomic, write_json
from biobank_agent.core.seals import write_manifest
from biobank_agent.study.contract import Contract
from biobank_agent.study.coordinator import bundle
from biobank_agent.study.coordinator.dispatch import Outcome
from biobank_agent.study.coordinator.run_folder import RunFolder
from biobank_agent.study.language.script import script_text
from biobank_agent.study.language.understood import as_understood
from biobank_agent.study.report.names import file_stems
from biobank_agent.study.report.writing import write_report

# Results come last: a folder that has them has everything.
_OUTPUTS = (
    "figures",
    "tables",
    "sites",
    "report.md",
    "report.html",
    "study.yaml",
    "signatures.json",
    "manifest.json",
    "results.json",
)


def load_drawing_early() -> None:
    """Import the drawing library while the sites compute."""

    def load() -> None:
        with suppress(Exception):  # the report imports it again, and a failure is explained there
            import_module("biobank_agent.study.report.figures")

    Thread(target=load).start()


def write(run: RunFolder, contract: Contract, outcome: Outcome) -> None:
    discard(run)
    draft = run.server / ".outputs"
    with new_folder(draft) as folder:
        write_report(folder, contract, outcome.results, outcome.sites)
        for site, stem in file_stems(outcome.sites).items():
            write_json(folder / "sites" / f"{stem}.json", outcome.sites[site])
        write_atomic(folder / "study.yaml", script_text(as_understood(contract)))
        write_json(folder / "signatures.json", outcome.signatures)
        write_json(folder / "results.json", outcome.results)
    last = run.audit.append("completed", contract=contract.digest)
    facts = {"contract": contract.digest, "audit": last.digest}
    bundle.write(run, contract, draft, facts)
    files = {path.relative_to(draft).as_posix(): path for path in draft.rglob("*")}
    for path in [run.path / "contract.json", run.audit.path, *(run.server / "attempts").rglob("*")]:
        files[path.relative_to(run.path).as_posix()] = path
    write_manifest(draft / "manifest.json", "study", files, facts)
    for name in _OUTPUTS:
        (draft / name).rename(run.path / name)
    draft.rmdir()


def discard(run: RunFolder) -> None:
    drafts = [*run.server.glob(".*outputs*"), *run.server.glob(".benchmark_bundle*")]
    for path in [*(run.path / name for name in (*reversed(_OUTPUTS), bundle.ARCHIVE, bundle.FOLDER)), *drafts]:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
