"""`biobank-agent serve-ui`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from biobank_agent.cli.output import command_group, say, show
from biobank_agent.core.errors import UserError

if TYPE_CHECKING:
    from biobank_agent.study.coordinator.run_folder import RunFolder
    from biobank_agent.study.engines import Engine

app = command_group("")


@app.command()
def serve_ui(
    run: Annotated[Path | None, typer.Argument(help="A run folder to follow, which another process may drive.")] = None,
    sites_root: Annotated[Path | None, typer.Option(help="A folder with one folder per site.")] = None,
    workspace: Annotated[Path | None, typer.Option(help="Run new studies in NVFlare's simulator, here.")] = None,
    admin_kit: Annotated[Path | None, typer.Option(help="Run new studies on this kit's NVFlare federation.")] = None,
    output_root: Annotated[Path | None, typer.Option(help="The folder of runs. By default, in your home.")] = None,
    planner: Annotated[str, typer.Option(help="builtin, codex, or provider:model.")] = "builtin",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8765,
    browser: Annotated[bool, typer.Option(help="At a terminal, open the link in your browser.")] = True,
) -> None:
    """Open the study console: ask, review, approve and read the report in a browser."""
    if not (run or sites_root or admin_kit):
        raise UserError("Give --sites-root DIR to start studies, or a run folder to follow. Or try `demo --ui`.")
    if output_root and output_root.exists() and not output_root.is_dir():
        raise UserError(f"{output_root} is a file. --output-root is the folder that holds the runs.")

    from biobank_agent.core.home import home
    from biobank_agent.study.console.app import create_app
    from biobank_agent.study.console.studies import Studies
    from biobank_agent.study.coordinator.run_folder import RunFolder
    from biobank_agent.web.server import LocalServer

    attached = RunFolder.open(run.resolve()) if run else None
    if attached and not (sites_root or workspace or admin_kit):
        engine = _engine_of(attached)
    else:
        engine = _engine(*(path and path.resolve() for path in (sites_root, workspace, admin_kit)))
    source = " ".join(str(getattr(engine, part, "-")) for part in ("sites_root", "workspace", "admin_kit"))
    studies = Studies((output_root or home("runs")).resolve(), engine, source, attached, _take_up)
    server = LocalServer(create_app(studies, list(dict.fromkeys([planner, "builtin"]))), port)
    say("The study console is at this private link. Stop it with Ctrl-C; studies are kept.")
    show(server.link)
    sys.stdout.flush()
    if browser and sys.stdout.isatty():
        _open_in_browser(server.link)
    server.run()


def serve_sites(sites_root: Path, port: int = 8765) -> None:
    serve_ui(sites_root=sites_root, port=port)


def _engine(sites_root: Path | None, workspace: Path | None, admin_kit: Path | None) -> Engine:
    from biobank_agent.flare.engine import FederationEngine, SimulatorEngine
    from biobank_agent.study.embedded import site_folders
    from biobank_agent.study.engines import EmbeddedEngine

    if admin_kit and (sites_root or workspace):
        raise UserError("A federation has its own sites. Give --admin-kit without --sites-root and --workspace.")
    if admin_kit:
        return FederationEngine(admin_kit)
    if sites_root is None:
        raise UserError("--workspace needs --sites-root, the sites to simulate.")
    site_folders(sites_root)
    return SimulatorEngine(workspace, sites_root) if workspace else EmbeddedEngine(sites_root)


def _engine_of(run: RunFolder) -> Engine | None:
    from biobank_agent.cli.dialogue import place_of
    from biobank_agent.study.engines import EmbeddedEngine

    place = place_of(run)
    return EmbeddedEngine(place) if isinstance(place, Path) else place


def _take_up(run: RunFolder) -> None:
    if engine := _engine_of(run):
        engine.start(run)


def _open_in_browser(link: str) -> None:
    """Through a private file, since other users of the computer can read a browser's command line."""
    import os
    import webbrowser
    from threading import Thread

    from biobank_agent.core.files import write_atomic
    from biobank_agent.core.home import home

    # Without a display, Python would take over the terminal with a text browser.
    if sys.platform != "linux" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"):
        page = home() / "console.html"
        write_atomic(page, f'<!doctype html><meta http-equiv="refresh" content="0; url={link}">')
        Thread(target=webbrowser.open, args=[page.resolve().as_uri()], daemon=True).start()
