"""The report's plots, as SVG in data URLs."""

import base64
import io
import re
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from flows.report.lines import STYLE, draw_curve, label_log_axis, line_style, spans_decades

BLUE = "#2563a8"
# In inches. A plot of this size fits on a phone without scaling.
FIGURE_SIZE = (3.3, 2.6)
# The edges of the plotting area, as fractions of the figure. The left edge moves right if the labels need more room.
LEFT, BOTTOM, RIGHT, TOP = 0.18, 0.17, 0.94, 0.9
# In inches: an upper bound on the width of a tick label's character, and the space between the label and the axis.
CHARACTER_WIDTH = 0.09
TICK_SPACE = 0.13
CURVE_TITLES = {
    "loss": "training loss",
    "perplexity": "held-out perplexity",
    "bits_per_byte": "held-out bits per byte",
    "context_gain": "context gain, nats per token",
    "validation_accuracy": "validation accuracy",
    "pairs_per_second": "pairs per second",
    "data_wait": "share of time waiting for data",
}


class Curve(NamedTuple):
    # The metric's values, by step.
    values: dict[float, float]
    # The index of the curve's system, which decides its style.
    system: int
    # Whether the curve ends in an asterisk, which the plot's caption explains.
    is_marked: bool = False


def _fit_y_labels(axes: Axes) -> None:
    """Widens the left margin, so that a long label such as -0.00025 is not clipped."""
    labels = axes.yaxis.get_major_formatter().format_ticks(list(axes.yaxis.get_majorticklocs()))
    width = TICK_SPACE + CHARACTER_WIDTH * max(map(len, labels))
    left = max(LEFT, width / FIGURE_SIZE[0])
    axes.set_position((left, BOTTOM, RIGHT - left, TOP - BOTTOM))


def _data_url(figure: Figure, extra_elements: str = "") -> str:
    _fit_y_labels(figure.axes[0])
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    text = re.sub("<svg[^>]*>", lambda tag: tag[0] + extra_elements, svg.getvalue().decode(), count=1)
    return f"data:image/svg+xml;base64,{base64.b64encode(text.encode()).decode()}"


def _highlighting(systems: int) -> str:
    """Returns SVG elements that fade all but one system's curves, if the image's URL ends in #pick-NUMBER."""
    anchors = "".join(f'<g id="pick-{system}"/>' for system in range(systems))
    selectors = (f'#pick-{n}:target ~ g [id^="curve-"]:not([id^="curve-{n}-"])' for n in range(systems))
    return f"{anchors}<style>{', '.join(selectors)} {{ opacity: 0.08 }}</style>"


def _new_plot(title: str, label: str) -> tuple[Figure, Axes]:
    # A fixed layout is faster to render, and keeps the plots of a row aligned.
    figure = Figure(figsize=FIGURE_SIZE)
    axes = figure.add_axes((LEFT, BOTTOM, RIGHT - LEFT, TOP - BOTTOM), xlabel=label)
    axes.set_title(title, fontsize=STYLE["font.size"], y=1)
    axes.locator_params(nbins=4)
    return figure, axes


@matplotlib.rc_context(STYLE)
def negative_count_plots(points: list[dict[str, Any]]) -> dict[str, str]:
    """Plots accuracy and mean margin against the number of negative examples. Returns the plots by title."""
    counts = [str(point["negatives"]) for point in points]
    label = "false endings per true ending"
    low, middle, high = ([100 * point[name] for point in points] for name in ("ci_low", "accuracy", "ci_high"))
    accuracy, axes = _new_plot("accuracy (%)", label)
    axes.vlines(counts, low, high, BLUE)
    axes.plot(counts, middle, "o-", color=BLUE)
    margin, axes = _new_plot("mean margin", label)
    axes.bar(counts, [point["margin"] for point in points], color=BLUE, width=0.5)
    return {"Accuracy": _data_url(accuracy), "Margin": _data_url(margin)}


@matplotlib.rc_context(STYLE)
def overlaid_curves(metric: str, curves: list[Curve], systems: int) -> str:
    """Plots one metric. `systems` is the number of systems. The legend is left to the HTML page, where it can wrap."""
    figure, axes = _new_plot(CURVE_TITLES[metric], "step")
    for number, curve in enumerate(reversed(curves)):  # The first curve, usually the main model's, is drawn on top.
        style = line_style(curve.system)
        draw_curve(axes, curve.values, style, f"curve-{curve.system}-{number}")
        if curve.is_marked:
            end = max(curve.values.items())
            axes.annotate("*", end, (3, -3), textcoords="offset points", color=style.colour, fontsize=13)
    last_steps = [max(curve.values) for curve in curves]
    if spans_decades(last_steps):
        axes.set_xscale("log")
        label_log_axis(axes.xaxis)
    else:
        axes.set_xlim(0, max(1, *last_steps) * 1.04)
    values = [value for curve in curves for value in curve.values.values()]
    if metric in ("loss", "perplexity", "pairs_per_second") and spans_decades(values):
        axes.set_yscale("log")
        label_log_axis(axes.yaxis)
    elif metric in ("pairs_per_second", "data_wait"):
        axes.set_ylim(0, 1.08 * max(values) or 1)
    return _data_url(figure, _highlighting(systems))
