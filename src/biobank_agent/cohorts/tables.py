"""The vocabulary's data files: columns are separated by |, and a list's items by ;."""

import csv
from pathlib import Path


def read_table(name: str, folder: Path = Path(__file__).parent / "data") -> list[dict[str, str]]:
    with (folder / f"{name}.psv").open(encoding="utf-8", newline="") as lines:
        return list(csv.DictReader(lines, delimiter="|", quoting=csv.QUOTE_NONE, restval=""))


def items(cell: str) -> tuple[str, ...]:
    return tuple(cell.split(";")) if cell else ()
