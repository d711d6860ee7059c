"""A finished study's report inside the console, and the files that may be downloaded."""

from base64 import b64encode
from dataclasses import dataclass
from urllib.parse import quote

from markupsafe import Markup

from biobank_agent.core.digests import file_digest
from biobank_agent.core.documents import read_document
from biobank_agent.core.errors import UserError
from biobank_agent.core.seals import Manifest
from biobank_agent.study.coordinator import bundle
from biobank_agent.study.coordinator.run_folder import RunFolder

_DOCUMENTS = {
    "report.html": "Report (HTML)",
    "report.md": "Report (Markdown)",
    "results.json": "Results (JSON)",
    "signatures.json": "Sites' signatures (JSON)",
    "study.yaml": "Study script (study.yaml)",
    "contract.json": "Approved contract (JSON)",
    "audit.jsonl": "Audit log",
}


@dataclass(frozen=True)
class Downloads:
    """Each maps a path in the run folder to its label."""

    documents: dict[str, str]
    figures: dict[str, str]
    tables: dict[str, str]
    bundle: str | None

    def __contains__(self, name: str) -> bool:
        return name in (*self.documents, *self.figures, *self.tables, self.bundle)


def downloads(run: RunFolder) -> Downloads:
    sealed = _sealed_files(run)

    def under(folder: str) -> dict[str, str]:
        stems = {name: name.removeprefix(folder).rpartition(".")[0] for name in sealed if name.startswith(folder)}
        return {name: stem.replace("_", " ").replace(".", ": ") for name, stem in sorted(stems.items(), key=_second)}

    return Downloads(
        documents={name: label for name, label in _DOCUMENTS.items() if name in sealed},
        figures=under("figures/"),
        tables=under("tables/"),
        bundle=bundle.ARCHIVE if sealed and (run.path / bundle.ARCHIVE).exists() else None,
    )


def report_body(run: RunFolder, files_url: str) -> Markup:
    """The sealed report itself, below its title. Its figures become files, as the content policy asks."""
    path = run.path / "report.html"
    if not path.is_file() or file_digest(path) != _sealed_files(run).get(path.name):
        raise UserError(f"{path} was changed or removed after the study wrote it, so it is not shown.")
    body = path.read_text("utf-8").partition("</h1>")[2].rpartition("</main>")[0]
    for name in downloads(run).figures:
        if not (run.path / name).is_file():
            raise UserError(f"{run.path / name} was removed after the study wrote it.")
        embedded = f"data:image/svg+xml;base64,{b64encode((run.path / name).read_bytes()).decode()}"
        body = body.replace(embedded, f"{files_url}/{quote(name)}")
    return Markup(body)


def _sealed_files(run: RunFolder) -> dict[str, str]:
    path = run.path / "manifest.json"
    return read_document(path, Manifest).files if path.exists() else {}


def _second(pair: tuple[str, str]) -> str:
    return pair[1]
