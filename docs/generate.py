"""Write the pages that are generated from the code. Run it after changing a command, a tool or the contract."""

import json
from pathlib import Path

from typer.main import get_command

from biobank_agent.cli.main import app
from biobank_agent.study.contract import Contract
from biobank_agent.study.methods.registry import METHODS


def commands(group=None, path="biobank-agent"):
    """Each command that can be run, by its full name."""
    for name, command in (group or get_command(app)).commands.items():
        if hasattr(command, "commands") and not command.hidden:
            yield from commands(command, f"{path} {name}")
        elif not command.hidden:
            yield f"{path} {name}", command


def command_entry(name, command):
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    usage = [name, *(each.name.upper() if each.required else f"[{each.name.upper()}]" for each in arguments)]
    lines = [f"### `{' '.join(usage)}`", "", " ".join(command.help.split())]
    options = [
        each for each in command.params if each not in arguments and "--json" not in each.opts and not each.hidden
    ]
    items = [f"- `{each.opts[0]}`{' (required)' * each.required} {each.help or ''}".rstrip() for each in options]
    return [*lines, "", *items, *[""] * bool(items)]


def tool_entry(name, method):
    lines = [f"### `{name}`", "", f"{method.__doc__.splitlines()[0]} Version {method.version}.", ""]
    lines += ["```r", *method.examples, "```", ""]
    for key, field in method.model_fields.items():
        if key not in ("tool", "cohorts", "sites"):
            default = "required" if field.is_required() else f"default {json.dumps(field.default)}"
            default = "optional" if field.default is None else default
            lines.append(f"- `{field.alias or key}` ({default}) {field.description or ''}".rstrip())
    return [*lines, ""] if lines[-1] else lines


def pages():
    reference = ["# Reference", "", "Generated from the code by `docs/generate.py`.", "", "## Commands", ""]
    reference += [line for entry in commands() for line in command_entry(*entry)]
    reference += [
        "## Tools",
        "",
        "Each has its [calls](script.md), then its parameters in a contract, beside `cohorts` and `sites`.",
        "",
    ]
    reference += [line for entry in METHODS.items() for line in tool_entry(*entry)]
    schema = json.dumps(Contract.model_json_schema(), indent=1, ensure_ascii=False)
    return {"reference.md": "\n".join(reference), "contract.schema.json": f"{schema}\n"}


if __name__ == "__main__":
    for name, text in pages().items():
        (Path(__file__).parent / name).write_text(text, encoding="utf-8")
