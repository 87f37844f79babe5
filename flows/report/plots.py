"""The report's plots, as SVG in data URLs."""

import base64
import io
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

BLUE = "#2563a8"
STYLE: dict[Any, Any] = {
    "svg.hashsalt": "storycloze",  # A fixed salt makes the SVG output reproducible.
    "svg.fonttype": "none",
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
# In inches. A plot of this size fits on a phone without scaling.
FIGURE_SIZE = (3.0, 2.1)
# The edges of the plotting area, as fractions of the figure. The left edge moves right if the labels need more room.
LEFT, BOTTOM, RIGHT, TOP = 0.2, 0.22, 0.94, 0.87
# In inches: an upper bound on the width of a tick label's character, and the space between the label and the axis.
CHARACTER_WIDTH = 0.09
TICK_SPACE = 0.13
# A curve with fewer points than this also gets markers.
MAX_MARKED_POINTS = 40
CURVE_TITLES = {
    "loss": "training loss",
    "perplexity": "held-out perplexity",
    "bits_per_byte": "held-out bits per byte",
    "context_gain": "context gain, nats per token",
    "validation_accuracy": "validation accuracy",
    "pairs_per_second": "pairs per second",
    "data_wait": "share of time waiting for data",
}


def _fit_y_labels(axes: Axes) -> None:
    """Widens the left margin, so that a long label such as -0.00025 is not clipped."""
    labels = axes.yaxis.get_major_formatter().format_ticks(list(axes.yaxis.get_majorticklocs()))
    width = TICK_SPACE + CHARACTER_WIDTH * max(map(len, labels))
    left = max(LEFT, width / FIGURE_SIZE[0])
    axes.set_position((left, BOTTOM, RIGHT - left, TOP - BOTTOM))


def _data_url(figure: Figure) -> str:
    _fit_y_labels(figure.axes[0])
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"


def _new_plot(title: str, label: str) -> tuple[Figure, Axes]:
    # Use a fixed layout and few ticks. Otherwise the hundreds of plots in a study would dominate its rendering time.
    figure = Figure(figsize=FIGURE_SIZE)
    axes = figure.add_axes((LEFT, BOTTOM, RIGHT - LEFT, TOP - BOTTOM), xlabel=label)
    axes.set_title(title, fontsize=STYLE["font.size"], y=1)
    axes.locator_params(nbins=3)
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
def curves(points: list[dict[str, float]]) -> dict[str, str]:
    """Returns the plots by their titles. Each plot is a separate image, so that they can stack on a phone."""
    images = {}
    logged_metrics = [name for name in CURVE_TITLES if name in points[-1]]
    for name in logged_metrics:
        figure, axes = _new_plot(CURVE_TITLES[name], "step")
        steps, values = zip(*((point["step"], point[name]) for point in points if name in point), strict=True)
        axes.plot(steps, values, color=BLUE, marker="." if len(steps) < MAX_MARKED_POINTS else "")
        axes.set_xlim(0, points[-1]["step"] * 1.04)
        if name in ("pairs_per_second", "data_wait"):
            axes.set_ylim(bottom=0)
        images[CURVE_TITLES[name]] = _data_url(figure)
    return images
