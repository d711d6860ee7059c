"""Typed JSON and YAML documents, with errors that name the file, the place and the fault."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import PydanticSerializationError, to_json

from biobank_agent.core.errors import UserError

MAX_DOCUMENT_BYTES = 64 * 2**20
MAX_NESTING = 64
M = TypeVar("M", bound=BaseModel)


class Model(BaseModel):
    """An immutable record that refuses unknown keys. Validators are built on first use, to keep start-up short."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,
        populate_by_name=True,
        serialize_by_alias=True,
        allow_inf_nan=False,
    )


def now() -> datetime:
    return datetime.now(UTC)


def read_document(path: Path, model: type[M]) -> M:
    return parse_document(read_plain(path), model, source=str(path))


def read_plain(path: Path) -> Any:
    """The JSON or YAML in `path`. Both parsers take bytes and honour a byte-order mark."""
    with _explaining_faults(path):
        if path.suffix.lower() in (".yaml", ".yml"):
            return yaml.load(_limited_bytes(path), _YamlLoader)
        return json.loads(_limited_bytes(path), object_pairs_hook=_without_repeats)


def read_text(path: Path) -> str:
    with _explaining_faults(path):
        data = _limited_bytes(path)
        return data.decode(json.detect_encoding(data))


def parse_yaml(text: str, source: str) -> Any:
    """For text in which yes, no and 2020-01-31 are words, not truth values and dates."""
    with _explaining_faults(source):
        return yaml.load(text, _WordsLoader)


def _limited_bytes(path: Path) -> bytes:
    if path.stat().st_size > MAX_DOCUMENT_BYTES:
        raise UserError(f"{path} is larger than the limit of {MAX_DOCUMENT_BYTES // 2**20} MB.")
    return path.read_bytes()


@contextmanager
def _explaining_faults(path: Path | str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except json.JSONDecodeError as error:
        raise UserError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UserError(f"{path}, line {line}: not valid YAML ({error.problem}).") from None
    except (UnicodeDecodeError, yaml.YAMLError):
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise UserError(f"{path} is nested more than {MAX_NESTING} levels deep.") from None
    except ValueError as error:
        raise UserError(f"{path}: {error}.") from None


def parse_document(plain: Any, model: type[M], *, source: str) -> M:
    _check_nesting(plain, source)
    try:
        to_json(plain, serialize_unknown=True, bytes_mode="hex")
    except PydanticSerializationError:
        raise UserError(f"{source} holds half of a character, such as \\ud800. Remove it.") from None
    version = model.model_fields.get("schema_version")
    if isinstance(plain, dict) and version and (known := get_args(version.annotation)):
        check_version(plain.get(version.alias or "schema_version"), max(known), source)
    try:
        return model.model_validate(plain)
    except ValidationError as error:
        raise UserError(f"{source}: {explain(error)}") from None


def explain(error: ValidationError) -> str:
    """The first few faults with their places. Input values are left out, since they may be private."""
    faults = []
    for fault in error.errors(include_input=False)[:3]:
        place = ".".join(str(part) for part in fault["loc"])
        reason = fault["msg"].removeprefix("Value error, ").rstrip(".")
        if fault["type"] == "extra_forbidden":
            reason = "this key is not known; check its spelling or remove it"
        faults.append(f"at {place}: {reason}" if place else reason)
    return "; ".join(faults) + "."


def with_plain_keys(entry: dict[str, Any]) -> dict[str, Any]:
    """For files that people type, where "Min cell-count" is min_cell_count."""
    return _without_repeats([("_".join(key.lower().replace("-", " ").split()), it) for key, it in entry.items()])


def check_version(found: object, supported: int, what: str) -> None:
    if isinstance(found, int) and found > supported:
        raise UserError(f"{what} has format version {found}, but this release reads up to {supported}. Upgrade.")


def _check_nesting(plain: Any, source: str) -> None:
    level = [plain]
    for _ in range(MAX_NESTING):
        children = (
            item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list)
        )
        level = [child for group in children for child in group if isinstance(child, dict | list)]
        if not level:
            return
    raise UserError(f"{source} is nested more than {MAX_NESTING} levels deep.")


def _without_repeats(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    # With a key written twice, a reader and the program could each believe a different value.
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        repeated, _ = Counter(key for key, _ in pairs).most_common(1)[0]
        raise ValueError(f"the key '{repeated}' is written twice; keep one")
    return mapping


class _YamlLoader(yaml.SafeLoader):
    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            raise ValueError("YAML aliases (*name) are not read; write the value out")
        return super().compose_node(parent, index)

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        return _without_repeats([(str(key), value) for key, value in self.construct_pairs(node, deep)])


class _WordsLoader(_YamlLoader):
    def compose_scalar_node(self, anchor: Any) -> Any:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        if event.tag or anchor:
            raise ValueError(
                f"on line {event.start_mark.line + 1}, a value starts with ! or &; put it in single quotes"
            )
        node = super().compose_scalar_node(anchor)
        # YAML would also read 007 as octal, and 1:30 as ninety.
        if not re.fullmatch(r"null|~|-?(0|[1-9]\d*)(\.\d+([eE][-+]\d+)?)?|", node.value):
            node.tag = "tag:yaml.org,2002:str"
        return node
