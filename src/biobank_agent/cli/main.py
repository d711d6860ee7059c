"""The `biobank-agent` command."""

import atexit
import gc
import io
import os
import signal
import sys
from typing import Annotated

import typer

from biobank_agent import __version__
from biobank_agent.cli import autofl, console, desk, federation, genome, site, study, trials
from biobank_agent.cli.output import command_group, say, show
from biobank_agent.core.errors import TOO_LITTLE_MEMORY, UserError, is_for_want_of_memory, without_its_text

app = command_group("Research on patient data that never leaves its owner.")
app.add_typer(study.app)
app.add_typer(console.app)
app.add_typer(site.app, name="site")
app.add_typer(federation.app, name="federation")
app.add_typer(genome.app, name="genome")
app.add_typer(desk.app, name="desk")
app.add_typer(trials.app, name="trials")
app.add_typer(autofl.app, name="autofl")


def _print_version(wanted: bool) -> None:
    if wanted:
        show(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that being stopped tidies up as Ctrl-C does
    # Sites already work in parallel; a thread pool under each small matrix product would only contend with them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Most objects are made by imports and never freed, so frequent collections, and a last one at exit, only cost time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows cannot hold a sign such as ≥
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="biobank-agent")
    except UserError as error:
        say(f"Error: {error}")
        sys.exit(error.exit_code)
    except OSError as error:
        say(f"Error: {error.strerror or error}" + (f": {error.filename}" if error.filename else "."))
        sys.exit(1)
    except BaseException as error:  # a library written in Rust may panic, which is no Exception
        if not isinstance(error, SystemExit) and is_for_want_of_memory(error):
            say(f"Error: {TOO_LITTLE_MEMORY}")
            sys.exit(1)
        if sys.flags.dev_mode or not isinstance(error, Exception):
            raise
        say(
            f"Error: an unexpected fault ({without_its_text(error)}). A stored file may be damaged; if not, please "
            "report it. PYTHONDEVMODE=1 shows the details, which can quote private data."
        )
        sys.exit(1)
