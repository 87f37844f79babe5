"""The styles and axes that every plot of overlaid lines shares."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

STYLE: dict[Any, Any] = {
    "svg.hashsalt": "storycloze",  # A fixed salt makes the SVG output reproducible.
    "svg.fonttype": "none",
    "pdf.fonttype": 42,  # TrueType. Many publishers reject the default, Type 3.
    "text.parse_math": False,  # A dollar sign in a user's name or value is only text.
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,  # With an offset, perplexities near 1,167 would be labelled 0.4 to 0.6.
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
# Mostly from Okabe and Ito's palette for colour-blind readers. Styles cycle through 7 colours, 4 dash patterns and 5
# markers at once, so the first 140 styles all differ, and neighbouring styles also differ in greyscale.
_COLOURS = ("#2563a8", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333")
_DASHES = ((), (4, 1.5), (1, 1.2), (5, 1.2, 1, 1.2))
_MARKERS = ("o", "s", "^", "D", "v")
# The most markers on one curve.
_MAX_MARKERS = 6
# An axis is logarithmic if its largest value is at least this many times its smallest.
_LOG_RATIO = 10


class LineStyle(NamedTuple):
    colour: str
    # The lengths of alternating dashes and gaps, in line widths.
    dashes: tuple[float, ...]
    marker: str

    def options(self) -> dict[str, Any]:
        """Returns matplotlib's keyword arguments for the style."""
        dashes = (0, self.dashes) if self.dashes else "-"
        return {"color": self.colour, "linestyle": dashes, "marker": self.marker, "markersize": 3.5, "linewidth": 1.2}


def line_style(index: int) -> LineStyle:
    return LineStyle(_COLOURS[index % len(_COLOURS)], _DASHES[index % len(_DASHES)], _MARKERS[index % len(_MARKERS)])


def series(points: list[dict[str, float]], metric: str) -> dict[float, float]:
    """Returns a training curve's finite values of one metric, by step."""
    return {point["step"]: point[metric] for point in points if math.isfinite(point.get(metric, math.nan))}


def draw_curve(axes: Axes, values: dict[float, float], style: LineStyle, svg_id: str | None = None) -> None:
    stride = math.ceil(len(values) / _MAX_MARKERS)
    marked_points = ((len(values) - 1) % stride, stride)  # The last point always has a marker.
    axes.plot(list(values), list(values.values()), markevery=marked_points, gid=svg_id, **style.options())


def spans_decades(values: Sequence[float]) -> bool:
    return bool(values) and min(values) > 0 and max(values) / min(values) >= _LOG_RATIO


def label_log_axis(axis: Axis) -> None:
    """Labels a logarithmic axis with plain numbers. Matplotlib's own labels need mathtext, which STYLE turns off."""
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1, 3) if high / low < 300 else (1,), numticks=6))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())
