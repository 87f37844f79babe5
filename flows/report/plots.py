"""The report's figures, as SVG in data URLs."""

import base64
import io
from typing import Any

import matplotlib
from matplotlib.figure import Figure

BLUE, GREY = "#2563a8", "#777777"
STYLE: dict[Any, Any] = {
    "svg.hashsalt": "storycloze",  # The same figure then gives the same bytes.
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
CURVES = {
    "loss": "training loss (nats a piece)",
    "perplexity": "held-out perplexity",
    "bits_per_byte": "held-out bits per byte",
    "pairs_per_second": "pairs per second",
    "data_wait": "share of time waiting for data",
}


def _data_url(figure: Figure) -> str:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"


@matplotlib.rc_context(STYLE)
def intervals(metrics: list[dict[str, Any]]) -> str:
    figure = Figure(figsize=(9, 1 + 0.25 * len(metrics)), layout="constrained")
    axes = figure.subplots()
    labels = list(dict.fromkeys(f"{metric['system']}, {metric['rule']}" for metric in metrics))
    for split, colour, shift in (("test", BLUE, -0.13), ("validation", GREY, 0.13)):
        if own := [metric for metric in metrics if metric["split"] == split]:
            places = [labels.index(f"{metric['system']}, {metric['rule']}") + shift for metric in own]
            low, point, high = ([100 * metric[name] for metric in own] for name in ("ci_low", "accuracy", "ci_high"))
            axes.hlines(places, low, high, colour)
            axes.plot(point, places, "o", color=colour, label=split)
    axes.axvline(50, color=GREY, linestyle=":", label="chance")
    axes.set_yticks(range(len(labels)), labels)
    axes.set(xlabel="accuracy (%), with its 95% interval", ylim=(len(labels) - 0.5, -0.5))
    figure.legend(loc="outside right upper", frameon=False)
    return _data_url(figure)


@matplotlib.rc_context(STYLE)
def curves(points: list[dict[str, float]]) -> str:
    figure = Figure(figsize=(11, 2.2), layout="constrained")
    for axes, (name, title) in zip(figure.subplots(1, len(CURVES)), CURVES.items(), strict=True):
        own = [point for point in points if name in point]
        axes.plot(
            [point["step"] for point in own],
            [point[name] for point in own],
            color=BLUE,
            marker="." if len(own) < 40 else "",
        )
        axes.set_title(title, fontsize=9)
        axes.set(xlabel="step", xlim=(0, points[-1]["step"] * 1.04))
        if name in ("pairs_per_second", "data_wait"):
            axes.set_ylim(bottom=0)
    return _data_url(figure)
