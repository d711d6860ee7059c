"""Named constants in a job's source: options' defaults, assignments, keywords, and numbers in argument strings."""

import ast
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

from biobank_agent.autofl.reading.options import destination
from biobank_agent.autofl.reading.sources import Edit, Function, Sources, calls_named, keyword, last_name, literal
from biobank_agent.autofl.reading.values import HOLE

Value = int | float | str
_LARGEST = 1e100
_NUMBER = r"-?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_FLAG_AND_NUMBER = re.compile(rf"(?<![\w-])--([A-Za-z][\w-]*)(?:[ =]+|['\"], ?['\"])({_NUMBER})(?=[\s'\"]|$)".encode())


@dataclass(frozen=True)
class Setting:
    name: str
    value: Value
    kind: Literal["option", "argument", "constant", "keyword"]
    place: Edit
    choices: tuple[Value, ...] = ()

    def set_to(self, value: Value) -> Edit:
        text = json.dumps(value, ensure_ascii=False)
        return Edit(self.place.file, self.place.line, self.place.start, self.place.end, text)


def settings_in(sources: Sources, file: str) -> list[Setting]:
    return _settings(sources.syntax(file), sources.text(file), file)


@lru_cache(maxsize=1024)
def _settings(tree: ast.Module, text: str, file: str) -> list[Setting]:
    found = [*_written_as_code(tree, file), *_written_in_strings(text, file)]
    return sorted({setting.place: setting for setting in found}.values(), key=lambda setting: setting.place)


def _written_as_code(tree: ast.Module, file: str) -> Iterator[Setting]:
    for node in ast.walk(tree):
        named: list[tuple[str, ast.expr | None]] = []
        kind: Literal["option", "constant", "keyword"] = "keyword"
        choices: Any = ()
        match node:
            case ast.Call() if flags := _flags(node):
                kind, choices = "option", literal(keyword(node, "choices"))
                choices = choices if isinstance(choices, list | tuple) else ()
                named = [(_option_name(node, flags), keyword(node, "default"))]
            case ast.Call():
                named = [(each.arg, each.value) for each in node.keywords if each.arg]
            case ast.Assign(targets=[target]) | ast.AnnAssign(target=target):
                kind, named = "constant", [(last_name(target), node.value)]
                if isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple):
                    named = list(zip(map(last_name, target.elts), node.value.elts, strict=False))
            case ast.Dict():
                keys = map(literal, node.keys)
                named = [(key, it) for key, it in zip(keys, node.values, strict=True) if isinstance(key, str)]
            case ast.FunctionDef() if node.args.defaults and not _may_be_overridden(tree, node):
                named = list(zip((it.arg for it in node.args.args[::-1]), node.args.defaults[::-1], strict=False))
        for name, source in named:
            value = literal(source)
            if not name or source is None or source.lineno != source.end_lineno or isinstance(value, bool):
                continue
            is_number = isinstance(value, int | float) and abs(value) < _LARGEST
            if isinstance(value, Value) and (is_number or value in choices):
                if is_number and isinstance(node, ast.Call) and _is_float_option(node):
                    value = float(value)
                place = Edit(file, source.lineno, source.col_offset, source.end_col_offset or 0, "")
                yield Setting(name, value, kind, place, tuple(it for it in choices if _is_like(it, value)))


def _is_like(choice: object, value: Value) -> bool:
    return type(choice) in ((str,) if isinstance(value, str) else (int, float))


def _may_be_overridden(tree: ast.Module, function: Function) -> bool:
    """A parameter's default counts only if the function is called here, and always with its defaults."""
    own = calls_named(tree, function.name)
    required = len(function.args.args) - len(function.args.defaults)
    return not own or any(len(call.args) + len(call.keywords) > required for call in own)


def _written_in_strings(text: str, file: str) -> Iterator[Setting]:
    for number, line in enumerate(text.encode().splitlines(), 1):
        for match in _FLAG_AND_NUMBER.finditer(line):
            name, value = match[1].decode().replace("-", "_"), typed(match[2].decode())
            if not isinstance(value, str):
                yield Setting(name, value, "argument", Edit(file, number, *match.span(2), ""))


def _flags(call: ast.Call) -> list[str]:
    flags = map(literal, call.args) if last_name(call) == "add_argument" else ()
    return [flag for flag in flags if isinstance(flag, str)]


def _option_name(call: ast.Call, flags: list[str]) -> str:
    return str(literal(keyword(call, "dest")) or destination(flags))


def _is_float_option(call: ast.Call) -> bool:
    return last_name(keyword(call, "type") or call) == "float"


def typed(text: str) -> Value:
    if not re.fullmatch(_NUMBER, text) or abs(float(text)) >= _LARGEST:
        return text
    return int(text) if text.lstrip("-").isdigit() else float(text)


@dataclass(frozen=True)
class Option:
    """One of the train script's options, as the sites receive it."""

    flags: tuple[str, ...]
    value: Any
    passed: bool
    is_float: bool = False


def script_options(sources: Sources, files: list[str], arguments: list[str]) -> dict[str, Option]:
    """`arguments` has one string for each way that sites are configured."""
    per_site = [flags_in(text.split()) for text in arguments or [""]]
    options, unclaimed = {}, {flag for given in per_site for flag in given}
    unreadable = HOLE in unclaimed
    for file in files:
        constants = {it.name: it.value for it in settings_in(sources, file) if it.kind == "constant"}
        for call in calls_named(sources.syntax(file), "add_argument"):
            if not (flags := _flags(call)):
                continue
            source = keyword(call, "default")
            default = literal(source) if not isinstance(source, ast.Name) else constants.get(source.id, source.id)
            values = [next((given[flag] for flag in flags if flag in given), default) for given in per_site]
            value = values[0] if len(set(map(repr, values))) == 1 else values
            passed = unreadable or any(flag in given for flag in flags for given in per_site)
            options[_option_name(call, flags)] = Option(tuple(flags), value, passed, _is_float_option(call))
            unclaimed -= {*flags}
    for flag in sorted(unclaimed - {HOLE}):  # shortened, as argparse allows, or read by another kind of parser
        longer = [name for name, option in options.items() if any(it.startswith(flag) for it in option.flags)]
        value = next(given[flag] for given in per_site if flag in given)
        options[longer[0] if len(longer) == 1 else destination([flag])] = Option((flag,), value, True)
    return options


def flags_in(words: list[str]) -> dict[str, Any]:
    """`HOLE` is among the keys if some words could be any flags at all."""
    given: dict[str, list[str]] = {}
    values: list[str] | None = None
    for word in words:
        if word.startswith("-") and not re.fullmatch(_NUMBER, word):
            flag, equals, value = word.partition("=")
            values = given[flag] = [value] if equals else []
        elif word == HOLE and values != []:
            given[HOLE] = []
        elif values is not None:
            values.append(word)
    return {flag: typed(" ".join(values)) if values else True for flag, values in given.items()}
