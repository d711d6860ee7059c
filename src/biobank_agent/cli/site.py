"""`biobank-agent site`: a data steward's commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from biobank_agent.cli.output import JsonOption, command_group, emit, working
from biobank_agent.core.errors import UserError

if TYPE_CHECKING:
    from biobank_agent.study.site.steward import Steward

app = command_group("A data steward's commands.")
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The site's folder.")]
Digest = Annotated[str, typer.Argument(help="As `site pending` shows it; its first 8 characters will do.")]


def _steward(folder: Path) -> "Steward":
    from biobank_agent.study.site.steward import Steward

    return Steward(folder)


@app.command()
def init(folder: Folder, as_json: JsonOption = False) -> None:
    """Write a policy that shares nothing until you list researchers and columns."""
    steward = _steward(folder)
    path = steward.init()
    text = (
        f"Wrote {path}. List your trusted researchers and exposed columns there, then run `biobank-agent site check`."
    )
    emit(as_json, {"policy": str(path), "key": steward.store.identity.public}, text)


@app.command()
def check(folder: Folder, as_json: JsonOption = False) -> None:
    """Show how the table is read, what would be shared about it, and what needs a line in the catalog."""
    steward = _steward(folder)
    with working("Reading the table"):
        found = steward.check()
    key, state = steward.store.identity.public, steward.store.folder
    text = f"{found.as_text()}\n\nIts key, for other sites' peer_keys: {key}\nIts key and ledger, to back up: {state}"
    emit(as_json, found.model_dump() | {"key": key, "state": str(state)}, text)
    if found.problems:
        raise UserError(" ".join(found.problems))


@app.command()
def pending(folder: Folder, as_json: JsonOption = False) -> None:
    """Show the studies and agent-written tools that wait for your decision."""
    found = _steward(folder).pending()
    parts = []
    for kind, waiting in (("STUDY", found.studies), ("TRAINING", found.trainings)):
        for asked in waiting:
            head = f"{kind} {asked.digest}\n  Approved by {asked.by!r} with the key of {asked.researcher}"
            signs = [f"\n  LOOKS CRAFTED: {' '.join(sign.split())}" for sign in getattr(asked, "signs", [])]
            parts.append(f"{head}{''.join(signs)}\n\n{asked.review}")
    for digest, tool in found.tools.items():
        source = "\n".join(f"  | {line}" for line in f"{tool.row_source}\n{tool.server_source}".splitlines())
        terms = f"It sees {', '.join(tool.fields)}, and is noised unless trusted."
        parts.append(f"AGENT-GENERATED TOOL {digest}\n  {terms}\n{source}")
    emit(as_json, found, "\n\n".join(parts) or "Nothing is pending.")


@app.command()
def approve(folder: Folder, digest: Digest, as_json: JsonOption = False) -> None:
    """Let a pending study run here."""
    digest = _steward(folder).decide(digest, allow=True)
    emit(as_json, {"digest": digest, "decision": "approved"}, f"Approved {digest}.")


@app.command()
def reject(
    folder: Folder,
    digest: Digest,
    reason: Annotated[str, typer.Option(help="Shown to the researcher.")] = "",
    as_json: JsonOption = False,
) -> None:
    """Refuse a pending study."""
    digest = _steward(folder).decide(digest, allow=False, reason=reason)
    emit(as_json, {"digest": digest, "decision": "rejected"}, f"Rejected {digest}.")


@app.command()
def trust_tool(
    folder: Folder,
    digest: Digest,
    withdraw: Annotated[bool, typer.Option("--withdraw", help="Take the trust back.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Let an agent-written source run here without noise."""
    digest = _steward(folder).trust_tool(digest, not withdraw)
    emit(
        as_json,
        {"digest": digest, "trusted": not withdraw},
        f"{'No longer trusted' if withdraw else 'Trusted'}: {digest}.",
    )


@app.command()
def log(
    folder: Folder,
    release: Annotated[str | None, typer.Option(help="Print, as JSON, every value that left in this release.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Show what was asked of the site, and what left."""
    steward = _steward(folder)
    if release:
        return emit(True, steward.what_left(release), "")
    entries = steward.log()
    lines = [
        f"{entry.at:%Y-%m-%d %H:%M}  {entry.event}  "
        + "; ".join(f"{key} {value!r}" for key, value in entry.details.items() if value)
        for entry in entries
    ]
    emit(as_json, {"entries": entries}, "\n".join(lines) or "Nothing has been asked of this site.")


@app.command()
def matches(
    folder: Folder,
    contract: Annotated[str, typer.Argument(help="A contract's file, or the digest of one that was asked here.")],
    as_json: JsonOption = False,
) -> None:
    """List, as CSV, your own patients in a contract's cohorts, such as those who could join a trial."""
    from biobank_agent.study.contract import read_contract
    from biobank_agent.study.report.tables import as_csv

    steward = _steward(folder)
    found = steward.members(read_contract(Path(contract)) if Path(contract).is_file() else steward.contract(contract))
    emit(as_json, {"patients": found}, "\n".join(as_csv(found).splitlines()) if found else "No patient here matches.")
