"""What a study found: `results.json`."""

import math
from collections.abc import Iterable
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator

from biobank_agent.core.documents import Model


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


Cell = Annotated[bool | int | float | str | None, BeforeValidator(_plain)]
Number = Annotated[int | float | None, BeforeValidator(_plain)]
Row = dict[str, Any]


class Test(Model):
    name: str
    statistic: Number
    df: Number
    p: Number
    df2: Number = None
    """An F test's denominator degrees of freedom."""
    cohort: str | None = None
    field: str | None = None


class Result(Model):
    rows: list[dict[str, Cell]] = []
    tests: list[Test] = []
    sites: list[str] = []
    notes: list[str] = []
    tables: dict[str, list[dict[str, Cell]]] = {}
    """Further tables by name, such as medians."""

    @classmethod
    def joined(cls, parts: Iterable["Result"]) -> "Result":
        parts = list(parts)
        names = dict.fromkeys(name for part in parts for name in part.tables)
        return cls.model_construct(
            rows=[row for part in parts for row in part.rows],
            tests=[test for part in parts for test in part.tests],
            notes=[note for part in parts for note in part.notes],
            tables={name: [row for part in parts for row in part.tables.get(name, [])] for name in names},
        )

    def by(self, key: str, table: str | None = None) -> dict[str, list[Row]]:
        grouped: dict[str, list[Row]] = {}
        for row in self.tables.get(table, []) if table else self.rows:
            grouped.setdefault(str(row[key]), []).append(row)
        return grouped


class CohortSize(Model):
    n: int | None
    note: str | None = None


class SiteSummary(Model):
    """Counts are rounded, and None stands for "Minimal"."""

    schema_version: Literal[1] = 1
    site: str
    display_name: str
    rows: int | None
    usable_rows: dict[str, int | None]
    """By analysis. Those it sat out, and noised ones, are absent."""
    not_collected: list[str]
    unusable_values: dict[str, int | None]
    """By field, where enough values to be counted could not be read."""


class Results(Model):
    schema_version: Literal[1] = 1
    contract_digest: str
    min_cell: int
    cohorts: dict[str, CohortSize]
    analyses: dict[str, Result]
