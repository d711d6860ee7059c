"""SHA-256 digests of meaning: key order, spacing and `1` against `1.0` make no difference."""

import hashlib
import json
from pathlib import Path
from typing import Any

from pydantic_core import to_json


def canonical(value: Any) -> bytes:
    plain = json.loads(to_json(value, by_alias=True), parse_float=_whole_as_integer)
    return json.dumps(plain, sort_keys=True, separators=(",", ":"), allow_nan=False).encode()


def digest(value: Any) -> str:
    return hashlib.sha256(canonical(value)).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _whole_as_integer(written: str) -> float:
    return int(number) if (number := float(written)).is_integer() else number
