"""The report's figures, as SVG in data URLs."""

import base64
import io
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

BLUE = "#2563a8"
STYLE: dict[Any, Any] = {
    "svg.hashsalt": "storycloze",  # The same figure then gives the same bytes.
    "svg.fonttype": "none",
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
# In inches. It fits a phone unscaled.
SIZE = (3.0, 2.1)
CURVES = {
    "loss": "training loss",
    "perplexity": "held-out perplexity",
    "bits_per_byte": "held-out bits per byte",
    "context_gain": "context gain, nats a token",
    "validation_accuracy": "validation accuracy",
    "pairs_per_second": "pairs per second",
    "data_wait": "share of time waiting for data",
}


def _data_url(figure: Figure) -> str:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"


def _axes(title: str, label: str) -> tuple[Figure, Axes]:
    # A study has hundreds of these. Working out margins and drawing many ticks would be most of its report's time.
    figure = Figure(figsize=SIZE)
    axes = figure.add_axes((0.2, 0.22, 0.74, 0.65), xlabel=label)
    axes.set_title(title, fontsize=STYLE["font.size"], y=1)
    axes.locator_params(nbins=3)
    return figure, axes


@matplotlib.rc_context(STYLE)
def negatives(points: list[dict[str, Any]]) -> dict[str, str]:
    """Returns the plots by their titles."""
    counts, label = [str(point["negatives"]) for point in points], "false endings for each true one"
    low, middle, high = ([100 * point[name] for point in points] for name in ("ci_low", "accuracy", "ci_high"))
    accuracy, axes = _axes("accuracy (%)", label)
    axes.vlines(counts, low, high, BLUE)
    axes.plot(counts, middle, "o-", color=BLUE)
    margin, axes = _axes("mean margin", label)
    axes.bar(counts, [point["margin"] for point in points], color=BLUE, width=0.5)
    return {"Accuracy": _data_url(accuracy), "Margin": _data_url(margin)}


@matplotlib.rc_context(STYLE)
def curves(points: list[dict[str, float]]) -> dict[str, str]:
    """Returns the plots by their titles. Each is an image of its own, so that a phone can stack them."""
    images = {}
    for name in filter(points[-1].__contains__, CURVES):
        figure, axes = _axes(CURVES[name], "step")
        steps, values = zip(*((point["step"], point[name]) for point in points if name in point), strict=True)
        axes.plot(steps, values, color=BLUE, marker="." if len(steps) < 40 else "")
        axes.set_xlim(0, points[-1]["step"] * 1.04)
        if name in ("pairs_per_second", "data_wait"):
            axes.set_ylim(bottom=0)
        images[CURVES[name]] = _data_url(figure)
    return images
