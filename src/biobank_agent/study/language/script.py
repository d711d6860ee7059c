"""A Request as text: a YAML study script, or bare R calls."""

import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from biobank_agent.core.documents import parse_document, parse_yaml, read_text, with_plain_keys
from biobank_agent.core.errors import UserError
from biobank_agent.study.language.codelists import read_codelist
from biobank_agent.study.language.nodes import (
    Binary,
    Call,
    Name,
    Node,
    ScriptError,
    Text,
    call,
    is_an_analysis,
    names_in,
    walk,
)
from biobank_agent.study.language.parsing import NAME, parse_statements
from biobank_agent.study.language.printing import printed
from biobank_agent.study.language.request import Request, SavedVariable

MAX_SCRIPT_CHARACTERS = 8 * 2**20
_KEYS = "|".join(field.alias or name for name, field in Request.model_fields.items())
_STARTS_AS_YAML = re.compile(rf"(?i)(?:---\s*)?(?:{_KEYS})\s*:(?:\s|$)")
_STARTS_AS_CALL = re.compile(
    rf"(?:(?:{NAME}(?:\${NAME})?|`[^`]+`)\s*<-|(?:{NAME}\s*=\s*)?(?:\w+::)?(?P<function>{NAME})\()"
)
_COMMENT = re.compile(r"#[^\n\"]*$", re.M)
_COMMENTS = re.compile(r"\A(?:\s|#[^\n]*+)*+")
# YAML would take a leading ! for a tag and drop it, and refuses a leading backtick.
_NEEDS_QUOTES = re.compile(r"(?m)^([ \t]*[\w.][^:\n]*:[ \t]+)([!`][^\r\n]*)")


def is_script(text: str) -> bool:
    """Whether it is R or YAML, rather than English."""
    text = _COMMENTS.sub("", text)
    if _STARTS_AS_YAML.match(text):
        return bool(re.search(r"(?im)^analyses\s*:", text))
    if found := _STARTS_AS_CALL.match(text):
        # "Survival(months) by grade" is English, but a misspelt call is still a call.
        ends_as_a_call = _COMMENT.sub("", text).rstrip("; \r\n").endswith(")")
        if found["function"] is None or "~" in text or ends_as_a_call:
            return True
    return _parses_as_r(text)


def parse_script(text: str, source: str = "The script", folder: Path | None = None) -> Request:
    """A file of variables or of codes that it names is looked for in `folder`. Without one, no file is opened."""
    if len(text) > MAX_SCRIPT_CHARACTERS:
        raise UserError(f"{source} is longer than the limit of {MAX_SCRIPT_CHARACTERS:,} characters.")
    text = re.sub(r"\r\n?", "\n", text)
    start = _COMMENTS.sub("", text)
    if not _STARTS_AS_YAML.match(start) and (_STARTS_AS_CALL.match(start) or _parses_as_r(start)):
        return _with_codelists(_from_calls(text, source), folder)
    plain = _plain_script(text, source)
    if isinstance(file := plain.get("variables"), str):
        if folder is None:
            raise UserError(f"{source} names a file of variables, which only a script that is itself a file can do.")
        plain["variables"] = read_variables(folder / file)
    return _with_codelists(parse_document(plain, Request, source=source), folder)


def _with_codelists(request: Request, folder: Path | None) -> Request:
    """Each list is written into the script, so that an approval binds its codes and not a file's name."""
    calls = (node for each in request.nodes() for node in walk(each) if isinstance(node, Call))
    arguments = (part for node in calls if node.function == "codelist" for part in walk(node))
    files = {part.value for part in arguments if isinstance(part, Text)} - request.codelists.keys()
    if folder is None or not files:
        return request
    return request.changed(codelists=request.codelists | {name: read_codelist(folder / name) for name in sorted(files)})


def read_script(path: Path) -> Request:
    return parse_script(read_text(path), str(path), path.parent)


def read_variables(path: Path) -> dict[str, SavedVariable]:
    """From a file of variables, or from a whole script such as a run's `study.yaml`."""
    variables = _plain_script(read_text(path), str(path)).get("variables")
    if not isinstance(variables, dict):
        raise UserError(f"{path} holds no variables. `biobank-agent variables` saves those of a study.")
    return parse_document({"variables": variables}, Request, source=str(path)).variables


def script_text(request: Request, version: bool = True) -> str:
    plain = request.model_dump(mode="json", exclude_defaults=True)
    listings: dict[str, Any] = {key: plain.pop(key) for key in ("codelists", "variables") if key in plain}
    text = _dumped({"version": request.schema_version} | plain if version else plain, flow=False)
    return text + _dumped(listings, flow=None) if listings else text


def analysis_id(analysis: Call, taken: Iterable[str]) -> str:
    """For a call that was given no name."""
    while analysis.function in ("summary", "chisq.test") and analysis.positional:
        if not isinstance(inner := analysis.positional[0], Call):
            break
        analysis = inner
    stem, taken = analysis.function.replace(".", "_"), set(taken)
    candidates = (stem if number == 1 else f"{stem}_{number}" for number in range(1, len(taken) + 2))
    return next(candidate for candidate in candidates if candidate not in taken)


def _dumped(plain: dict[str, Any], flow: bool | None) -> str:
    return yaml.safe_dump(plain, sort_keys=False, allow_unicode=True, width=sys.maxsize, default_flow_style=flow)


def _plain_script(text: str, source: str) -> dict[str, Any]:
    def quoted(found: re.Match[str]) -> str:
        return found[1] + "'" + found[2].replace("'", "''") + "'"

    plain = parse_yaml(_NEEDS_QUOTES.sub(quoted, text), source)
    if not isinstance(plain, dict):
        raise UserError(
            f"{source} is no study script. One has `analyses:`, and under it lines such as `main: count()`."
        )
    try:
        return with_plain_keys(plain)
    except ValueError as error:
        raise UserError(f"{source}: {error}.") from None


def _parses_as_r(text: str) -> bool:
    """A formula, or a call among other statements."""
    try:
        statements = parse_statements(text, "")
    except ScriptError:
        return False
    has_formula = any(isinstance(node, Binary) and node.operator == "~" for _, node in statements)
    return has_formula or (len(statements) > 1 and any(isinstance(node, Call) for _, node in statements))


def _from_calls(text: str, source: str) -> Request:
    """`name <- call` names an analysis, and `name <- expression` defines a variable."""
    define: dict[str, Node] = {}
    analyses: dict[str, Call] = {}
    for name, node in parse_statements(text, source[0].lower() + source[1:]):
        if isinstance(node, Binary) and node.operator == "~":
            node = call("regression", node)
        if name in define or name in analyses:
            raise ScriptError(f"{name} is assigned twice.", node)
        if name and not is_an_analysis(node):
            if any(name in names_in(earlier) for earlier in analyses.values()):
                raise ScriptError(f"an earlier analysis uses {name}. Define it first, or by another name.", node)
            define[name] = node
        elif not isinstance(node, Call):
            raise ScriptError("this is no call. To define a variable, write name <- expression.", node)
        elif name or not _adds_nothing(node, analyses):
            analyses[name or analysis_id(node, analyses)] = node
    question = "; ".join(map(printed, analyses.values()))[:500]
    return parse_document({"question": question, "define": define, "analyses": analyses}, Request, source=source)


def _adds_nothing(node: Call, analyses: Iterable[str]) -> bool:
    """No package is needed, and every analysis is reported in full."""
    return node.function == "library" or any(node == call("summary", Name(id)) for id in analyses)
