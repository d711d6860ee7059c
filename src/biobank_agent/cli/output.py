"""Options and printing shared by every command: results on standard output, messages on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from biobank_agent.core.text import inert

JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
YesOption = Annotated[bool, typer.Option("--yes", help="Approve without being asked to type APPROVE.")]


def command_group(summary: str) -> typer.Typer:
    # Plain help: rich's takes longer to import than the rest of the command line together.
    return typer.Typer(
        help=summary, no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
    )


def say(message: str) -> None:
    print(inert(message), file=sys.stderr)


def show(text: str) -> None:
    print(inert(text))


def show_json(value: Any) -> None:
    from pydantic_core import to_json

    sys.stdout.buffer.write(to_json(value, indent=2, by_alias=True, inf_nan_mode="null") + b"\n")
    sys.stdout.flush()


def emit(as_json: bool, value: Any, text: str) -> None:
    if as_json:
        show_json(value)
    else:
        show(text)


@contextmanager
def working(label: str) -> Iterator[None]:
    """A spinner on a terminal, and nothing in a pipe."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status(Text(inert(label))):
        yield
