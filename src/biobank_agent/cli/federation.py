"""`biobank-agent federation`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from biobank_agent.cli.output import JsonOption, command_group, emit, working
from biobank_agent.core.errors import require_extra

if TYPE_CHECKING:
    from biobank_agent.flare.parties import Standing

app = command_group("Set up and run an NVIDIA FLARE federation.")
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The federation's folder.")]
_TRIAL_RESEARCHER = "researcher@example.org"


def _require_nvflare() -> None:
    require_extra("nvflare", "nvflare", "A federation")


@app.command()
def init(
    folder: Folder,
    sites: Annotated[list[str] | None, typer.Option("--site", help="A site's name. Repeat it for each.")] = None,
    sites_root: Annotated[Path | None, typer.Option(help="Name the sites after the folders here.")] = None,
    researchers: Annotated[
        list[str] | None, typer.Option("--researcher", help="A researcher's email address. Repeat it for each.")
    ] = None,
    host: Annotated[str | None, typer.Option(help="The server's name [default: localhost, for a trial].")] = None,
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="The server's port [default: 8002; any free one for a trial].")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Make a kit for the server, each site and each researcher. Run it again to add more."""
    _require_nvflare()
    from biobank_agent.flare.provisioning import LOOPBACK, provision
    from biobank_agent.study.embedded import site_folders

    if not researchers and host in (None, LOOPBACK) and not (folder / "project.yml").exists():
        researchers = [_TRIAL_RESEARCHER]
    names = [*(sites or []), *(site_folders(sites_root) if sites_root else [])]
    with working("Making keys"):
        kits = provision(folder, names, researchers or [], host, port)
    listing = [{"name": kit.name, "role": kit.role, "kit": kit.folder, "server": kit.address} for kit in kits]
    text = "\n".join(f"{kit.role:<11}{kit.folder}" for kit in kits) or "Every party already has its kit."
    emit(as_json, {"kits": listing}, text)


@app.command()
def serve(
    kit: Annotated[Path, typer.Argument(help="The server's kit, or a site's.")],
    data: Annotated[Path | None, typer.Option(help="The site's folder. The kit remembers it.")] = None,
) -> None:
    """Run the server or one site, in the foreground."""
    _require_nvflare()
    from biobank_agent.flare import parties

    parties.serve(kit, data)


@app.command()
def up(
    folder: Folder,
    sites_root: Annotated[
        Path | None, typer.Option(help="A folder with one folder per site. It is remembered.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Start a trial: the server and all sites on this machine, on loopback."""
    _require_nvflare()
    from biobank_agent.flare import parties

    with working("Starting the federation"):
        standing = parties.up(folder, sites_root)
    emit(as_json, standing, f"{_in_words(standing)}\nUse it with: --admin-kit '{standing.admin_kit}'")


@app.command()
def status(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The federation's folder, or a researcher's kit.")],
    as_json: JsonOption = False,
) -> None:
    """Show whether the server answers, and which sites are connected."""
    _require_nvflare()
    from biobank_agent.flare import parties

    standing = parties.standing(folder)
    emit(as_json, standing, _in_words(standing))


@app.command()
def down(folder: Folder, as_json: JsonOption = False) -> None:
    """Stop a trial."""
    _require_nvflare()
    from biobank_agent.flare import parties

    stopped = parties.down(folder)
    emit(as_json, {"stopped": stopped}, f"Stopped {', '.join(stopped)}." if stopped else "Nothing was running.")


def _in_words(standing: "Standing") -> str:
    server = f"running, with {standing.jobs} job(s)" if standing.server else "not answering"
    sites = [f"{site}: {'connected' if there else 'not connected'}" for site, there in standing.sites.items()]
    return "\n".join([f"Server at {standing.address}: {server}", *sites])
