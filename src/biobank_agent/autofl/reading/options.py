"""What an argparse parser would make of a command line."""

import argparse
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

from biobank_agent.autofl.reading.values import Made, Named, Unknown, is_known

_TYPES = {"int": int, "float": float, "str": str}


def destination(flags: Sequence[str]) -> str:
    return next((flag for flag in flags if flag.startswith("--")), flags[0]).lstrip("-").replace("-", "_")


def parse_options(
    parser: Made, made: Sequence[Made], arguments: Sequence[str]
) -> tuple[SimpleNamespace, list[tuple[int, str]]]:
    """The options, and what is wrong with the command line. A real parser is built from what is known of the job's."""
    real = argparse.ArgumentParser(add_help=False, exit_on_error=False)
    needed: dict[str, tuple[int, str]] = {}
    opaque: dict[str, Made] = {}
    for call in (call for call in made if call.receiver is parser):
        if call.kind == "set_defaults":
            real.set_defaults(**call.keywords)
        elif call.kind == "add_argument":
            _add(real, call, needed, opaque)
    try:
        options = vars(real.parse_known_args(list(arguments))[0])
    except argparse.ArgumentError as error:
        return SimpleNamespace(), [(parser.line, f"The job refuses its arguments: {error}.")]
    missing = {name: place for name, place in needed.items() if options[name] is None}
    options |= {name: Unknown(line) for name, (line, _) in missing.items()}
    options |= {name: Unknown(call.line) for name, call in opaque.items() if isinstance(options[name], str)}
    faults = [(line, f"The job needs {flag}. Give it with --job-args.") for line, flag in missing.values()]
    return SimpleNamespace(**options), faults


def _add(
    real: argparse.ArgumentParser, call: Made, needed: dict[str, tuple[int, str]], opaque: dict[str, Made]
) -> None:
    flags, given = call.positional, call.keywords
    settings: dict[str, Any] = {key: given[key] for key in ("dest", "nargs", "const") if key in given}
    settings = {key: value for key, value in settings.items() if is_known(value)}
    if "default" in given:
        settings["default"] = given["default"]
    if isinstance(action := given.get("action"), str):
        settings["action"] = action
    elif isinstance(action, Named) and action.name.endswith("BooleanOptionalAction"):
        settings["action"] = argparse.BooleanOptionalAction
    converter = given.get("type")
    if isinstance(converter, Named) and converter.name in _TYPES:
        settings["type"] = _TYPES[converter.name]
    is_positional = not flags[0].startswith("-")
    required = given.get("required") is True or (is_positional and settings.get("nargs") not in ("?", "*"))
    if is_positional and required:
        settings["nargs"] = "?"
    try:
        name = real.add_argument(*flags, **settings).dest
    except argparse.ArgumentError:  # declared on both sides of a condition
        return
    if required:
        needed[name] = call.line, flags[0]
    if converter and "type" not in settings:
        opaque[name] = call
