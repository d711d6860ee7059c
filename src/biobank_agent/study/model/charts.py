"""What a method wants drawn. The report decides how it looks."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from biobank_agent.study.model.tables import Row


@dataclass(frozen=True)
class Histograms:
    series: dict[str, list[Row]]
    """Rows with `lower`, `upper` and `n`."""
    x_label: str


@dataclass(frozen=True)
class Bars:
    series: dict[str, dict[str, float]]
    x_label: str
    order: Sequence[str] = ()


@dataclass(frozen=True)
class Curves:
    series: dict[str, list[Row]]
    """Rows with `time`, `lower`, `upper` and the key named by `value`."""
    value: str
    start: float
    at_risk: dict[str, dict[float, int | None]]
    """By series, the number at risk at each tick of the axis. None is too few to show."""
    x_label: str
    y_label: str
    caption: str = ""


@dataclass(frozen=True)
class Forest:
    items: list[tuple[str, float, float, float]]
    """Label, estimate and interval."""
    x_label: str
    null: float | None = None
    log: bool = False


@dataclass(frozen=True)
class Scatter:
    series: dict[str, list[tuple[float, float]]]
    x_label: str
    y_label: str
    labels: list[tuple[str, float, float]] = field(default_factory=list)
    diagonal: bool = False


Chart = Histograms | Bars | Curves | Forest | Scatter


def forest_items(labels: Sequence[str], rows: Sequence[Row], value: str) -> list[tuple[str, Any, Any, Any]]:
    items = [
        (label, row.get(value), row.get("lower"), row.get("upper")) for label, row in zip(labels, rows, strict=True)
    ]
    return [item for item in items if None not in item]
