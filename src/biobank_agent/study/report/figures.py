"""Charts as SVG. Margins are set by hand, since automatic layout would draw each figure twice."""

import io
import warnings
from collections.abc import Callable, Sequence
from threading import Lock
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator, PercentFormatter

from biobank_agent.core.text import listed
from biobank_agent.study.methods.shared.distributions import format_number
from biobank_agent.study.model.charts import Bars, Chart, Curves, Forest, Histograms, Scatter
from biobank_agent.study.model.results import Step
from biobank_agent.study.model.tables import Row
from biobank_agent.study.report.flow_chart import Box, flow_chart
from biobank_agent.study.report.labels import short, short_but_distinct, two_lines
from biobank_agent.study.report.tables import sentence_case

WIDTH = 7.0
MAX_SERIES = 12
MAX_LINES = 40
_COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555", "#882255"]  # colour-blind safe
_LEGEND_WIDTH = 60
_STYLE = {
    "font.size": 9.5,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Arial", "Helvetica"],
    "svg.fonttype": "none",
    "svg.hashsalt": "biobank-agent",
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
}
_drawing = Lock()  # matplotlib's settings are global


def draw(chart: Chart) -> bytes | None:
    """None if there is nothing to show."""
    if not (chart.items if isinstance(chart, Forest) else any(chart.series.values())):
        return None
    drawers: dict[type, Callable[[Any], Figure | None]] = {
        Forest: _forest,
        Histograms: _histograms,
        Bars: _bars,
        Curves: _curves,
        Scatter: _scatter,
    }
    return _svg(lambda: drawers[type(chart)](chart))


def left_out(chart: Chart) -> str | None:
    """A note for a chart that has more in it than can be told apart."""
    groups = len(chart.series) if isinstance(chart, Histograms | Bars | Curves) else 0
    lines = len(chart.items) if isinstance(chart, Forest) else len(_levels(chart)) if isinstance(chart, Bars) else 0
    cuts = [f"{MAX_SERIES} of {groups:,} groups"] * (groups > MAX_SERIES)
    cuts += [f"{MAX_LINES} of {lines:,} rows"] * (lines > MAX_LINES)
    return f"The figure shows the first {listed(cuts)}. The CSV table has them all." if cuts else None


def draw_flow(sites: Sequence[Box], steps: Sequence[Step], cohorts: Sequence[Box]) -> bytes:
    return _svg(lambda: flow_chart(sites, steps, cohorts, WIDTH)) or b""


def _svg(make: Callable[[], Figure | None]) -> bytes | None:
    with _drawing, rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")  # the reader's own fonts draw the text
        if (figure := make()) is None:
            return None
        FigureCanvasSVG(figure).print_svg(svg := io.BytesIO(), metadata={"Date": None, "Creator": None})  # type: ignore[no-untyped-call]
        return svg.getvalue()


def _axes(
    height: float, left: float = 0.8, right: float = 0.3, below: float = 0.6, above: float = 0.2
) -> tuple[Figure, Axes]:
    """A plot of this height, with these margins in inches."""
    total = height + below + above
    figure = Figure(figsize=(WIDTH, total))
    return figure, figure.add_axes((left / WIDTH, below / total, 1 - (left + right) / WIDTH, height / total))


def _colour(at: int) -> str:
    return _COLOURS[at % len(_COLOURS)]


def _room_for(labels: Sequence[str]) -> float:
    return max(0.8, 0.3 + 0.075 * max(len(line) for label in labels for line in label.split("\n")))


def _legend_rows(names: Sequence[str]) -> tuple[int, float]:
    columns = max(1, int(5.5 / (0.6 + 0.075 * max(len(short(name, _LEGEND_WIDTH)) for name in names))))
    return columns, 0.2 + 0.22 * -(-len(names) // columns)


def _legend(axes: Axes, handles: Sequence[Any], names: Sequence[str]) -> None:
    # A label that starts with an underscore would be dropped.
    labels = [f"\u200b{name}" for name in short_but_distinct(names, _LEGEND_WIDTH)]
    # From the figure's edge, since wide labels may leave the plot narrower than the legend.
    corner = {"bbox_to_anchor": (0.75 / WIDTH, axes.get_position().y1), "bbox_transform": axes.figure.transFigure}
    axes.legend(handles, labels, loc="lower left", ncols=_legend_rows(names)[0], borderaxespad=0.3, **corner)


def _histograms(chart: Histograms) -> Figure | None:
    series = {name: rows for name, rows in list(chart.series.items())[:MAX_SERIES] if sum(row["n"] for row in rows)}
    edges = np.unique([row["upper"] for rows in series.values() for row in rows[:-1]])
    if not len(edges):
        return None
    shares = {name: _cumulative_shares(rows, edges) for name, rows in series.items()}
    if len(edges) > 30:
        # Hundreds of narrow bins would be noise to the eye, so they are drawn regrouped. The table has them all.
        low, high = (
            f(np.interp(q, share[1], share[0]) for share in shares.values()) for f, q in ((min, 0.002), (max, 0.995))
        )
        edges = np.asarray(MaxNLocator(28, steps=[1, 2, 5, 10]).tick_values(low, high))
        step = edges[1] - edges[0]
    else:
        edges = np.unique(np.concatenate([share[0] for share in shares.values()]))
        step = np.median(np.diff(edges))
    sizes = (sum(row["n"] for row in rows) for rows in series.values())
    names = [f"{name} (n = {n:,})" for name, n in zip(short_but_distinct(list(series)), sizes, strict=True)]
    figure, axes = _axes(2.8, above=_legend_rows(names)[1])
    handles = []
    for at, (bounds, share) in enumerate(shares.values()):
        heights = np.diff(np.interp(edges, bounds, share)) / np.diff(edges) * step
        axes.stairs(heights, edges, fill=True, color=_colour(at), alpha=0.18 * (len(series) < 4))
        handles.append(axes.stairs(heights, edges, color=_colour(at), linewidth=1.6))
    _legend(axes, handles, names)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:.3g}%"))
    axes.set(
        xlabel=f"{sentence_case(short(chart.x_label, 50))}; the two end bins are open",
        ylabel=f"Share of cohort, in bins of {step:.3g}",
    )
    return figure


def _cumulative_shares(rows: list[Row], edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bin bounds and the share below each. An open bin is drawn as wide as its neighbour."""
    inner = [row["upper"] for row in rows[:-1]] or [edges[0], edges[-1]][: min(len(edges), 2)]
    widths = np.diff(inner) if len(inner) > 1 else np.diff(edges) if len(edges) > 1 else [abs(edges[0]) / 2 or 1]
    bounds = np.array([inner[0] - widths[0], *inner[: len(rows) - 1], inner[-1] + widths[-1]])
    upto = np.cumsum([0, *(row["n"] for row in rows)])
    return (bounds.clip(0) if inner[0] > 0 else bounds), upto / upto[-1]


def _levels(chart: Bars) -> list[str]:
    return list(dict.fromkeys(chart.order or (level for values in chart.series.values() for level in values)))


def _bars(chart: Bars) -> Figure:
    series = dict(list(chart.series.items())[:MAX_SERIES])
    levels = _levels(chart)[:MAX_LINES]
    labels, thickness = two_lines(levels, 34), 0.8 / len(series)
    height = len(levels) * (0.12 + 0.2 * len(series)) + 0.1
    figure, axes = _axes(height, left=_room_for(labels), right=0.5, above=_legend_rows(list(series))[1])
    handles = []
    for at, values in enumerate(series.values()):
        shown = {
            place - 0.4 + (at + 0.5) * thickness: values[level] for place, level in enumerate(levels) if level in values
        }
        handles.append(axes.barh(list(shown), list(shown.values()), thickness * 0.92, color=_colour(at)))
        for place, value in shown.items():
            digits = 0 if isinstance(value, int) else 1 if value >= 1 else 2
            axes.text(value, place, f" {value:,.{digits}f}", va="center", size=8.5)
    _legend(axes, handles, list(series))
    axes.set_yticks(range(len(levels)), labels)
    axes.tick_params(axis="y", length=0)
    axes.set(xlabel=sentence_case(short(chart.x_label, 70)), ylim=(len(levels) - 0.5, -0.5))
    return figure


def _curves(chart: Curves) -> Figure:
    series = dict(list(chart.series.items())[:MAX_SERIES])
    names, line = short_but_distinct(list(series), 30), 0.2
    figure, axes = _axes(
        3.0, _room_for(names) + 0.2, below=0.9 + line * len(series), above=_legend_rows(list(series))[1]
    )
    end = max(rows[-1]["time"] for rows in series.values()) or 1
    ticks = sorted({tick for at_risk in chart.at_risk.values() for tick, n in at_risk.items() if n}) or [0, end]
    end = max(end, ticks[-1])
    below, handles = axes.get_xaxis_transform(), []
    for at, (name, rows) in enumerate(series.items()):
        # Survival is known only at the released times, so these are joined by lines: steps would lag behind it.
        times = [0, *(row["time"] for row in rows)]
        value, lower, upper = ([chart.start, *(row[key] for row in rows)] for key in (chart.value, "lower", "upper"))
        axes.fill_between(
            times, np.array(lower, float), np.array(upper, float), color=_colour(at), alpha=0.15, linewidth=0
        )
        handles += axes.plot(
            times,
            value,
            "-" if at < len(_COLOURS) else "--",
            color=_colour(at),
            linewidth=1.8,
            marker="o",
            markersize=2.5 * (len(rows) < 60),
        )
        y, at_risk = -(0.87 + line * at) / 3, chart.at_risk.get(name, {})
        axes.text(-0.06, y, names[at], transform=axes.transAxes, ha="right", color=_colour(at), size=8.5)
        for tick in ticks:
            count = f"{at_risk[tick]:,}" if at_risk.get(tick) else "–"
            axes.text(tick, y, count, transform=below, ha="center", size=8.5)
    axes.text(-0.06, -0.67 / 3, "At risk", transform=axes.transAxes, ha="right", weight="bold", size=8.5)
    axes.text(0.02, 0.03 if chart.start else 0.94, chart.caption, transform=axes.transAxes)
    _legend(axes, handles, list(series))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set(
        xlabel=chart.x_label,
        ylabel=chart.y_label,
        xticks=ticks,
        xlim=(0, end * 1.02),
        ylim=(0, 1.02 if chart.start else None),
    )
    return figure


def _forest(chart: Forest) -> Figure:
    names, estimates, lowers, uppers = zip(*chart.items[:MAX_LINES], strict=True)
    labels, places = two_lines(names, 34), list(range(len(names)))
    figure, axes = _axes(0.36 * len(labels) + 0.2, left=_room_for(labels), right=1.9)
    if chart.null is not None:
        axes.axvline(chart.null, color="#888888", linewidth=0.8, linestyle="--")
    axes.hlines(places, lowers, uppers, color=_COLOURS[0], linewidth=1.6)
    axes.plot(estimates, places, "s", color=_COLOURS[0], markersize=5)
    for place, *numbers in zip(places, estimates, lowers, uppers, strict=True):
        text = "{} ({} to {})".format(*map(format_number, numbers))
        axes.text(1.03, place, text, transform=axes.get_yaxis_transform(), va="center", size=8.5)
    if chart.log:
        axes.set_xscale("log")
        span = max(*uppers, 1) / min(*lowers, 1)
        axes.xaxis.set_major_locator(MaxNLocator(4) if span < 4 else LogLocator(subs=(1, 2, 5) if span < 100 else (1,)))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    else:
        axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.set_yticks(places, labels)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.set(xlabel=f"{chart.x_label} (95% CI)", ylim=(len(labels) - 0.4, -0.6))
    return figure


def _scatter(chart: Scatter) -> Figure:
    series = {name: np.array(points) for name, points in chart.series.items() if points}
    figure, axes = _axes(3.6, right=2.5 if chart.diagonal else 0.6, above=_legend_rows(list(series))[1])
    span = np.ptp(np.concatenate(list(series.values())), axis=0) + 1e-300
    handles: list[Any] = []
    for name, points in series.items():
        # Points that would be drawn on top of each other are drawn once, which keeps a 20,000-gene figure small.
        distinct = points[np.unique(np.rint(points / span * 200), axis=0, return_index=True)[1]]
        colour = "#9aa3ab" if name == "others" else _colour(len(handles))
        style = "o-" if chart.diagonal else "o"
        handles += axes.plot(
            *distinct.T, style, markersize=5 if len(points) < 50 else 3, color=colour, markeredgewidth=0
        )
    placed: list[np.ndarray] = []
    for name, *point in chart.labels:
        if not any((np.abs(np.array(point) - other) < span * [0.12, 0.04]).all() for other in placed):
            placed.append(np.array(point))
            axes.annotate(short(name, 14), (point[0], point[1]), xytext=(4, 2), textcoords="offset points", size=8)
    if chart.diagonal:
        axes.plot([0, 1], [0, 1], color="#888888", linewidth=0.8, linestyle="--", zorder=0)
        axes.set(xlim=(0, 1), ylim=(0, 1))
    _legend(axes, handles, list(series))
    axes.set(xlabel=short(chart.x_label, 70), ylabel=chart.y_label)
    return figure
