"""From the sites, through each condition with those whom it leaves out, to the cohorts."""

import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from biobank_agent.study.model.results import Step
from biobank_agent.study.report.labels import short, two_lines
from biobank_agent.study.report.tables import sentence_case

_LINE: dict[str, Any] = {"color": "#8a949c", "linewidth": 0.9}
_LINE_HEIGHT, _PADDING, _GAP = 0.16, 0.16, 0.3
"""In inches."""
_STEP_WIDTH, _STEP_LINES = 52, 4
_SITE, _STEP, _COHORT = "#f2f4f6", "#ffffff", "#e3f0f8"


class Box(NamedTuple):
    name: str
    size: str

    @classmethod
    def of_people(cls, name: str, n: int | None) -> Self:
        return cls(name, "n withheld" if n is None else f"n = {n:,}")


def flow_chart(sites: Sequence[Box], steps: Sequence[Step], cohorts: Sequence[Box], width: float) -> Figure:
    figure = Figure()
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set_axis_off()
    below = _row(axes, _side_by_side(sites, "sites"), 0.05, _SITE, leads_on=True)
    if not steps:
        below = _row(axes, ["Pooled as masked sums"], below, _STEP, is_led_to=True, leads_on=True)
    for before, step in zip([None, *steps], steps, strict=False):
        if before and before.n and step.n and before.n > step.n:
            axes.plot([0.5, 0.87], [below, below], **_LINE)
            _write(axes, f"{before.n - step.n:,} left out", 0.87, below, _SITE)
        name = textwrap.fill(short(sentence_case(step.condition), _STEP_WIDTH * _STEP_LINES), _STEP_WIDTH)
        below = _row(axes, ["\n".join(Box.of_people(name, step.n))], below, _STEP, is_led_to=True, leads_on=True)
    height = _row(axes, _side_by_side(cohorts, "cohorts"), below, _COHORT, is_led_to=True) + 0.05
    axes.set(xlim=(0, 1), ylim=(height, 0))
    figure.set_size_inches(width, height)
    return figure


def _side_by_side(boxes: Sequence[Box], kind: str) -> list[str]:
    if len(boxes) > 4:
        boxes = [*boxes[:3], Box(f"and {len(boxes) - 3} more {kind}", "")]
    names = two_lines([box.name for box in boxes], 76 // max(len(boxes), 2) - 1)
    return [f"{name}\n{box.size}".rstrip() for name, box in zip(names, boxes, strict=True)]


def _row(
    axes: Axes, texts: Sequence[str], top: float, fill: str, is_led_to: bool = False, leads_on: bool = False
) -> float:
    """Gives where the next row starts. Rows meet in the middle of the page."""
    half = (_LINE_HEIGHT * max((text.count("\n") + 1 for text in texts), default=0) + _PADDING) / 2
    middle = top + is_led_to * _GAP / 2 + half
    bottom = middle + half + leads_on * _GAP / 2
    for at, text in enumerate(texts):
        x = (at + 0.5) / len(texts)
        for joint in [top] * is_led_to + [bottom] * leads_on:
            axes.plot([0.5, x, x], [joint, joint, middle], **_LINE)
        _write(axes, text, x, middle, fill)
    return bottom


def _write(axes: Axes, text: str, x: float, y: float, fill: str) -> None:
    box = {"boxstyle": "round,pad=0.5", "facecolor": fill, "edgecolor": _LINE["color"]}
    axes.text(x, y, text, ha="center", va="center", bbox=box, color="#222222", size=9)
