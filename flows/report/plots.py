"""The report's figures, as SVG in data URLs."""

import base64
import io
import math
from typing import Any

import matplotlib
from matplotlib.figure import Figure

BLUE = "#2563a8"
STYLE: dict[Any, Any] = {
    "svg.hashsalt": "storycloze",  # The same figure then gives the same bytes.
    "svg.fonttype": "none",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
COLUMNS = 4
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


@matplotlib.rc_context(STYLE)
def negatives(points: list[dict[str, Any]]) -> str:
    figure = Figure(figsize=(7, 2.4), layout="constrained")
    accuracy, margin = figure.subplots(1, 2)
    counts = [str(point["negatives"]) for point in points]
    low, middle, high = ([100 * point[name] for point in points] for name in ("ci_low", "accuracy", "ci_high"))
    accuracy.vlines(counts, low, high, BLUE)
    accuracy.plot(counts, middle, "o-", color=BLUE)
    accuracy.set(xlabel="false endings for each true one", ylabel="accuracy (%)")
    margin.bar(counts, [point["margin"] for point in points], color=BLUE, width=0.5)
    margin.set(xlabel="false endings for each true one", ylabel="mean margin")
    return _data_url(figure)


@matplotlib.rc_context(STYLE)
def curves(points: list[dict[str, float]]) -> str:
    # A study has dozens of these. Working out margins and drawing many ticks would be most of its report's time.
    logged = {name: title for name, title in CURVES.items() if name in points[-1]}
    rows = math.ceil(len(logged) / COLUMNS)
    figure = Figure(figsize=(11, 2.2 * rows))
    figure.subplots_adjust(left=0.06, right=0.97, bottom=0.2 / rows, top=1 - 0.12 / rows, wspace=0.4, hspace=0.55)
    for number, (name, title) in enumerate(logged.items(), 1):
        axes = figure.add_subplot(rows, COLUMNS, number)
        measured = [point for point in points if name in point]
        axes.plot(
            [point["step"] for point in measured],
            [point[name] for point in measured],
            color=BLUE,
            marker="." if len(measured) < 40 else "",
        )
        axes.set_title(title, fontsize=9, y=1)
        axes.locator_params(nbins=3)
        axes.set(xlabel="step", xlim=(0, points[-1]["step"] * 1.04))
        if name in ("pairs_per_second", "data_wait"):
            axes.set_ylim(bottom=0)
    return _data_url(figure)
