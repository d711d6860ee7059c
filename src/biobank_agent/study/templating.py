"""The study's documents from their templates. HTML and Markdown escape every value."""

import re
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from biobank_agent.core.text import inert

_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|#~&$]|(?<![^\W_])_|_(?![^\W_])|(?<=:)/(?=/)")


class _Verbatim(str):
    """A line of an indented code block, where Markdown reads no syntax."""


def markdown_text(value: object) -> str:
    if isinstance(value, _Verbatim):
        return value
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", inert(" ".join(str(value).split())))


def one_line(value: object) -> str:
    """A value cannot start a line of its own, where it could pass for part of the review."""
    return inert(" ".join(str(value).splitlines()))


@cache
def _environment(suffix: str) -> Environment:
    return Environment(
        loader=PackageLoader(__package__),
        autoescape=select_autoescape(),
        finalize={"md": markdown_text, "txt": one_line}.get(suffix),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )


def render(template: str, **values: Any) -> str:
    return _environment(template.rpartition(".")[2]).get_template(template).render(values, verbatim=_Verbatim)
