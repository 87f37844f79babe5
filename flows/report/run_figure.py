"""Draws the figure of `storycloze runs --plot`: panels of held-out curves, and one of validation accuracy."""

import math
import textwrap
from collections import defaultdict
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation

from common.text import printable
from flows.report.lines import LineStyle, draw_curve, label_log_axis, line_style, series, spans_decades
from flows.report.networks import TrainedSystem, Training
from flows.report.run_table import setting_text
from flows.store.runs import RunRecord
from model.evaluation.results import Metric

# In inches. Two panels side by side fill the text width of a typical paper.
PANEL_WIDTH = 3.4
PANEL_HEIGHT = 2.6
# A numeric setting has a tick at each of its values, unless two values are closer than this share of the axis.
MIN_TICK_GAP = 1 / 7
# If more settings than this differ, the runs are identified by name.
MAX_LEGEND_SETTINGS = 3


class PlottedRun(NamedTuple):
    record: RunRecord
    system: TrainedSystem
    validation: Metric | None
    # The settings that differ among the plotted runs. Nested options are flattened into dotted keys.
    settings: dict[str, Any]
    label: str = ""


class HeldoutCurve(NamedTuple):
    training: Training
    points: list[dict[str, float]]
    # The indices of the runs that share this training stage, and so this curve.
    runs: tuple[int, ...]


class Panel(NamedTuple):
    title: str
    metric: str
    curves: list[HeldoutCurve]


def draw_figure(runs: list[PlottedRun], panels: list[Panel], legend_title: str) -> Figure:
    drawers = [partial(_draw_curves, panel) for panel in panels]
    if scored := [run for run in runs if run.validation]:
        drawers.append(partial(_draw_accuracy, scored))
    columns = 2 if len(drawers) == 4 else min(len(drawers), 3)
    rows = math.ceil(len(drawers) / columns)
    figure = Figure(figsize=(columns * PANEL_WIDTH, rows * PANEL_HEIGHT), layout="constrained")
    for number, draw in enumerate(drawers, 1):
        draw(figure.add_subplot(rows, columns, number))
    if scored:  # Slanted tick labels need extra height.
        slanted = [
            label.get_window_extent().height for label in figure.axes[-1].get_xticklabels() if label.get_rotation()
        ]
        figure.set_figheight(figure.get_figheight() + max(slanted, default=0) / figure.dpi)
    # A curve that several runs share has the style of the first of them.
    if drawn := sorted({curve.runs[0] for panel in panels for curve in panel.curves}):
        entries = [(_label_text(runs[index].label, 45), line_style(index)) for index in drawn]
        longest = max(len(line) for label, _ in entries for line in label.splitlines())
        legend_columns = max(1, 50 * columns // (longest + 10))
        title = _label_text(legend_title, 50 * columns)
        _add_legend(figure, entries, title=title, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=legend_columns)
    return figure


def _label_text(text: str, width: int) -> str:
    # Some versions of matplotlib leave a label out of the legend if it starts with an underscore.
    return (" " if text.startswith("_") else "") + textwrap.fill(printable(text), width)


def _add_legend(parent: Figure | Axes, entries: list[tuple[str, LineStyle]], **options: Any) -> None:
    handles = [Line2D([], [], **style.options()) for _, style in entries]
    parent.legend(handles, [label for label, _ in entries], frameon=False, handlelength=3, **options)


def _draw_curves(panel: Panel, axes: Axes) -> None:
    values: list[float] = []
    for curve in panel.curves:
        if by_step := series(curve.points, panel.metric):
            draw_curve(axes, by_step, line_style(curve.runs[0]))
            values += by_step.values()
    axes.set(title=panel.title, xlabel="step", ylabel=f"held-out {panel.metric.replace('_', ' ')}")
    axes.set_xlim(left=0)
    axes.locator_params("x", nbins=5, integer=True)
    if spans_decades(values):
        axes.set_yscale("log")
        label_log_axis(axes.yaxis)


def _draw_accuracy(runs: list[PlottedRun], axes: Axes) -> None:
    """Plots accuracy against one setting, with a series for each combination of the other settings."""
    key = _setting_for_axis(runs)
    others = [other for other in runs[0].settings if other != key] if key else []
    values = [run.settings[key] if key else run.label for run in runs]
    positions, is_scale = _place_values(axes, values)
    by_series: defaultdict[str, list[tuple[float, Metric]]] = defaultdict(list)
    for position, run in sorted(zip(positions, runs, strict=True), key=lambda pair: pair[0]):
        label = ", ".join(setting_text(run.settings[other]) for other in others)
        by_series[label].append((position, run.validation or {}))
    # The series are grey, since colours identify the runs' curves.
    styles = [line_style(index)._replace(colour=str(0.6 * index / len(by_series))) for index in range(len(by_series))]
    for index, (points, style) in enumerate(zip(by_series.values(), styles, strict=True)):
        low, middle, high = ([100 * each[name] for _, each in points] for name in ("ci_low", "accuracy", "ci_high"))
        places = [position for position, _ in points]
        # Offset the series horizontally, 4 pt apart, so that their intervals do not hide each other.
        shift = ScaledTranslation((index - (len(styles) - 1) / 2) * 4 / 72, 0, axes.figure.dpi_scale_trans)
        axes.update_datalim([*zip(places, low, strict=True), *zip(places, high, strict=True)])
        options = style.options()
        if not is_scale:  # A line between categories would suggest a trend.
            options["linestyle"] = ""
        axes.plot(places, middle, transform=axes.transData + shift, **options)
        axes.vlines(places, low, high, style.colour, linewidth=0.8, transform=axes.transData + shift)
    axes.autoscale_view()
    axes.set(title="Accuracy, with 95% interval", ylabel="validation accuracy (%)")
    axes.set_xlabel(_label_text(key or "run", 45))
    if others:
        entries = [(_label_text(label, 25), style) for label, style in zip(by_series, styles, strict=True)]
        title = "\n".join(_label_text(other, 25) for other in others)
        _add_legend(axes, entries, title=title, loc="upper left", bbox_to_anchor=(1, 1))


def _setting_for_axis(runs: list[PlottedRun]) -> str:
    """Returns the setting with the most values, or "" if the runs are not a sweep over any setting."""

    def rank(key: str) -> tuple[bool, int, bool]:
        values = [run.settings[key] for run in runs]
        return not key.endswith("seed"), len(set(map(repr, values))), all(map(_is_number, values))

    key = max(runs[0].settings, key=rank, default="")
    series_count = len({repr({**run.settings, key: None}) for run in runs})
    is_distinct = len({repr(run.settings) for run in runs}) == len(runs)
    has_one_system = len({run.system.system for run in runs}) == 1
    is_grid = series_count < len(runs) and len(runs[0].settings) <= MAX_LEGEND_SETTINGS
    return key if is_distinct and has_one_system and is_grid else ""


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _place_values(axes: Axes, values: list[Any]) -> tuple[list[float], bool]:
    """Sets up the x axis. Returns each value's position, and whether the axis is a numeric scale."""
    is_numeric = all(map(_is_number, values))
    # A logarithmic axis has no place for zero, so values such as 0, 0.001 and 0.1 are evenly spaced instead.
    if is_numeric and (min(values) > 0 or not spans_decades([value for value in values if value > 0])):
        _scale_axis(axes, sorted(set(values)))
        return values, True
    labels = list(dict.fromkeys(map(setting_text, sorted(values) if is_numeric else values)))
    is_crowded = len(labels) * (max(map(len, labels)) + 1) > 40
    slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    axes.set_xticks(range(len(labels)), [_label_text(label, 30) for label in labels], **slant)
    axes.set_xlim(-0.5, len(labels) - 0.5)
    return [labels.index(setting_text(value)) for value in values], False


def _scale_axis(axes: Axes, values: list[float]) -> None:
    places = values
    if spans_decades(values):
        axes.set_xscale("log")
        axes.set_xlim(values[0] / 1.5, values[-1] * 1.5)
        label_log_axis(axes.xaxis)
        places = [math.log(value) for value in values]
    smallest_gap = min((right - left for left, right in pairwise(places)), default=0)
    if smallest_gap >= MIN_TICK_GAP * (places[-1] - places[0]):
        axes.set_xticks(values, [f"{value:g}" for value in values])
        axes.set_xticks([], minor=True)
