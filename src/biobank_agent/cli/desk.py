"""`biobank-agent desk`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from biobank_agent.cli.output import JsonOption, command_group, emit, say, show
from biobank_agent.core.errors import UserError, require_extra

app = command_group("A patient's research desk: an MCP server for their agent, and a portal for them.")
PortOption = Annotated[int, typer.Option(min=0, max=65535, help="The port on this computer; 0 takes a free one.")]


@app.command()
def mcp(
    http: Annotated[bool, typer.Option("--http", help="Serve only the public trials tools, over HTTP.")] = False,
    port: PortOption = 0,
) -> None:
    """Serve the desk's tools to an agent on standard input and output."""
    require_extra("mcp", "mcp", "The MCP server")
    import gc

    gc.disable()  # importing the SDK makes many objects and no garbage
    from biobank_agent.desk import server

    gc.freeze()
    gc.enable()
    if not http:
        return server.DeskServer().serve()
    from biobank_agent.web.server import listen

    with listen(port) as listener:
        say(f"Public tools only, at http://127.0.0.1:{listener.getsockname()[1]}/mcp")
        server.serve_public(listener)


@app.command()
def portal(port: PortOption = 0) -> None:
    """Open the patient's portal without an agent."""
    from biobank_agent.desk.portal.app import portal_app
    from biobank_agent.desk.store import Store
    from biobank_agent.web.server import LocalServer

    server = LocalServer(portal_app(Store()), port)
    say("Open this link in your browser. Ctrl-C stops the portal.")
    print(server.link, flush=True)
    server.run()


@app.command()
def demo(
    output: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the brief.")] = Path("demo-brief.html"),
    serve: Annotated[bool, typer.Option("--serve", help="Then keep its portal open, until Ctrl-C.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Play a scripted investigation of a synthetic genome. It uses no model or network, and none of your records."""
    import threading
    from contextlib import suppress

    from biobank_agent.core.files import write_atomic
    from biobank_agent.desk import demo as script

    with script.scratch_desk() as desk:
        write_atomic(output, script.play(desk, say if as_json else show))
        emit(as_json, {"brief": str(output)}, f"\nThe brief is in {output}.")
        if serve:
            entrance = f"Portal: {desk.portal.link}\nPassphrase: {script.PASSPHRASE}"
            print(entrance, file=sys.stderr if as_json else sys.stdout, flush=True)
            with suppress(KeyboardInterrupt):
                threading.Event().wait()


@app.command()
def reset(as_json: JsonOption = False) -> None:
    """Delete the facts, investigations, genomes, scores, log and passphrase, as when the passphrase is lost."""
    from biobank_agent.desk.erasure import erase_everything
    from biobank_agent.desk.store import Store

    say(
        "This deletes your facts, investigations, briefs, log, score files and every imported genome for good. "
        "The files that you imported from stay. Type DELETE to go on."
    )
    try:
        agreed = input().strip() == "DELETE"
    except EOFError:
        agreed = False
    if not agreed:
        raise UserError("Nothing was deleted.")
    erase_everything(Store())
    emit(as_json, {"deleted": True}, "Deleted. Run `biobank-agent desk portal` to choose a new passphrase.")
