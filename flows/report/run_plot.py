"""`storycloze runs --plot`: the runs' held-out curves, and their validation accuracy against the swept setting."""

import io
import math
import textwrap
from collections import defaultdict
from functools import partial
from itertools import pairwise
from pathlib import PurePath
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation

from common import files
from common.errors import InputError
from common.events import Log
from common.job import LOGS
from common.text import printable
from flows.config.load import nearest
from flows.report.lines import STYLE, LineStyle, draw_curve, label_log_axis, line_style, series, spans_decades
from flows.report.networks import TRAINING_TITLES, TrainedSystem, Training
from flows.report.run_table import setting_text
from flows.report.runs import RunSummary, summarise_runs, systems_of
from flows.store.runs import RunRecord
from model.evaluation.results import Metric
from model.training.monitor import CURVES_FILE

# For each format, the metadata to leave out so that the file is reproducible.
_FORMATS: dict[str, dict[str, None]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}
# In inches. Two panels span the text of a paper's page.
PANEL_WIDTH = 3.4
PANEL_HEIGHT = 2.6
# If one kind of stage has more different held-out texts than this, its curves are left out.
MAX_PANELS_PER_STAGE = 4
# A numeric setting with at most this many values has a tick at each value, if the ticks do not crowd.
MAX_VALUE_TICKS = 7
_SETTINGS_IN_LEGEND = 3


class PlottedRun(NamedTuple):
    record: RunRecord
    system: TrainedSystem
    validation: Metric | None
    # The settings that differ among the plotted runs. Each item of a table of options is a setting of its own.
    settings: dict[str, Any]
    label: str = ""


class _Curve(NamedTuple):
    training: Training
    points: list[dict[str, float]]
    # The indices of the runs that share the stage.
    runs: tuple[int, ...]


class _Panel(NamedTuple):
    title: str
    metric: str
    curves: list[_Curve]


def plot_format(path: str) -> str:
    suffix = PurePath(path).suffix.lower().removeprefix(".")
    if suffix not in _FORMATS:
        raise InputError(f"--plot {path}: the suffix chooses the format. End the file's name with .svg, .pdf or .png.")
    return suffix


def plot_runs(store: str, records: list[RunRecord], path: str, system: str | None, log: Log) -> None:
    """Writes the figure, and logs which runs it shows and what it leaves out."""
    file_format = plot_format(path)
    runs, legend_title = _labelled(_plotted_runs(store, records, system, log))
    panels = _curve_panels(store, runs, log)
    if not panels and not any(run.validation for run in runs):
        raise InputError("--plot: these runs have no held-out curves and no validation accuracy. Name other runs.")
    if len({run.validation["n"] for run in runs if run.validation}) > 1:
        log("warning: the runs' validation sets differ in size, so their accuracies are not comparable.")
    image = io.BytesIO()
    with matplotlib.rc_context(STYLE | {"font.size": 8.5, "axes.titlesize": 9}):
        _figure(runs, panels, legend_title).savefig(
            image, format=file_format, dpi=300, bbox_inches="tight", metadata=_FORMATS[file_format]
        )
    try:
        files.write_bytes(files.absolute(path), image.getvalue())
    except OSError as error:
        raise InputError(f"--plot {path}: cannot write the file ({error.strerror}). Choose another path.") from error
    systems = ", ".join(dict.fromkeys(run.system.system for run in runs))
    log(f"Wrote {path}, which shows {systems} in these runs: {'; '.join(run.record.label for run in runs)}")


def _plotted_runs(store: str, records: list[RunRecord], system: str | None, log: Log) -> list[PlottedRun]:
    summaries = summarise_runs(store, records)
    names = list(dict.fromkeys(each["system"] for summary in summaries for each in summary["systems"]))
    if system and names and system not in names:
        raise InputError(f"--system {system}: these runs have no such system. Did you mean {nearest(system, names)}?")
    preferred = system or next((name for name in names if _differs(name, summaries)), names[0] if names else "")
    runs = []
    for record, summary in zip(records, summaries, strict=True):
        candidates = [(each, row) for each, row in systems_of(summary) if each.system == preferred]
        if not system:
            candidates = candidates or systems_of(summary)
        if not record.has_finished:
            log(f"Left out {record.label}: its state is {record.state}.")
        elif not candidates:
            log(f"Left out {record.label}: it did not train or evaluate {system or 'a system'}.")
        else:
            first_seed, row = candidates[0]
            runs.append(PlottedRun(record, first_seed, row["validation"], _flattened(summary["settings"])))
    keys = dict.fromkeys(key for run in runs for key in run.settings)
    differing = [key for key in keys if len({repr(run.settings.get(key)) for run in runs}) > 1]
    return [run._replace(settings={key: run.settings.get(key) for key in differing}) for run in runs]


def _differs(system: str, summaries: list[RunSummary]) -> bool:
    """Returns whether the system's results differ among the runs. A sweep may affect only some systems."""
    firsts = (next((each for each in run["systems"] if each["system"] == system), None) for run in summaries)
    return len({repr(first) for first in firsts if first}) > 1


def _flattened(settings: dict[str, Any]) -> dict[str, Any]:
    flat = {}
    for key, value in settings.items():
        is_table = isinstance(value, dict)
        flat |= _flattened({f"{key}.{name}": item for name, item in value.items()}) if is_table else {key: value}
    return flat


def _labelled(runs: list[PlottedRun]) -> tuple[list[PlottedRun], str]:
    """Labels the runs by their settings if a few settings tell them apart, or else by name. Also returns a title."""
    labels = [", ".join(map(setting_text, run.settings.values())) for run in runs]
    keys = list(runs[0].settings) if runs else []
    is_named = not all(run.record.in_sweep or not run.record.given_name for run in runs)
    if is_named or not 0 < len(keys) <= _SETTINGS_IN_LEGEND or len(set(labels)) < len(runs):
        labels = [run.record.label for run in runs]
        keys = ["run"]
    if len({run.system.system for run in runs}) > 1:
        labels = [f"{label} ({run.system.system})" for label, run in zip(labels, runs, strict=True)]
    return [run._replace(label=label) for run, label in zip(runs, labels, strict=True)], ", ".join(keys)


def _curve_panels(store: str, runs: list[PlottedRun], log: Log) -> list[_Panel]:
    by_role = {role: curves for role in TRAINING_TITLES if (curves := _read_curves(store, runs, role, log))}
    # A stage that all the runs share shows nothing about their differences.
    varied = {role: curves for role, curves in by_role.items() if len(curves[0].runs) < len(runs)}
    return [panel for role, curves in (varied or by_role).items() for panel in _comparable_panels(role, curves, log)]


def _read_curves(store: str, runs: list[PlottedRun], role: str, log: Log) -> list[_Curve]:
    users = defaultdict(list)
    stages = {}
    for index, run in enumerate(runs):
        for stage in run.system.training:
            if stage.role == role and stage.perplexity is not None:
                url = f"{run.record.folder(store, stage.stage)}/{LOGS}/{CURVES_FILE}"
                users[url].append(index)
                stages[url] = stage
    curves = []
    for url, indices in users.items():
        if files.exists(url) and series(points := files.read_json(url), "perplexity"):
            curves.append(_Curve(stages[url], points, tuple(indices)))
        else:
            log(f"The store has no {TRAINING_TITLES[role]} curve for {runs[indices[0]].record.label}.")
    return curves


def _comparable_panels(role: str, curves: list[_Curve], log: Log) -> list[_Panel]:
    """Returns a panel for each held-out text. A panel shows bits per byte if its curves' tokenizers differ."""
    title = TRAINING_TITLES[role]
    by_text = defaultdict(list)
    for curve in curves:
        by_text[curve.training.heldout_text_id].append(curve)
    if len(by_text) > MAX_PANELS_PER_STAGE:
        log(f"Left out the {title} curves: they use {len(by_text)} different held-out texts, so are not comparable.")
        return []
    if len(by_text) > 1:
        log(f"The {title} curves use different held-out texts. They are not comparable, so each text has a panel.")
    panels = []
    for number, group in enumerate(by_text.values(), 1):
        metric = "perplexity"
        if len({curve.training.heldout_id for curve in group}) > 1:
            log(f"The {title} perplexities are not comparable, so the figure shows bits per byte.")
            metric = "bits_per_byte"
        suffix = f", held-out text {number}" if len(by_text) > 1 else ""
        panels.append(_Panel(title.capitalize() + suffix, metric, group))
    return panels


def _figure(runs: list[PlottedRun], panels: list[_Panel], legend_title: str) -> Figure:
    drawers = [partial(_draw_curves, panel) for panel in panels]
    if scored := [run for run in runs if run.validation]:
        drawers.append(partial(_draw_accuracy, scored))
    columns = 2 if len(drawers) == 4 else min(len(drawers), 3)
    rows = math.ceil(len(drawers) / columns)
    figure = Figure(figsize=(columns * PANEL_WIDTH, rows * PANEL_HEIGHT), layout="constrained")
    for number, draw in enumerate(drawers, 1):
        draw(figure.add_subplot(rows, columns, number))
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


def _draw_curves(panel: _Panel, axes: Axes) -> None:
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
    by_series = defaultdict(list)
    for position, run in sorted(zip(positions, runs, strict=True), key=lambda pair: pair[0]):
        by_series[", ".join(setting_text(run.settings[other]) for other in others)].append((position, run.validation))
    # The series are grey, since colours identify the runs' curves.
    styles = [line_style(index)._replace(colour=str(0.6 * index / len(by_series))) for index in range(len(by_series))]
    for index, (points, style) in enumerate(zip(by_series.values(), styles, strict=True)):
        low, middle, high = ([100 * each[name] for _, each in points] for name in ("ci_low", "accuracy", "ci_high"))
        places = [position for position, _ in points]
        # Shifts each series by a few points, so that the intervals do not hide each other.
        shift = ScaledTranslation((index - (len(styles) - 1) / 2) * 4 / 72, 0, axes.figure.dpi_scale_trans)
        axes.update_datalim([*zip(places, low, strict=True), *zip(places, high, strict=True)])
        options = style.options() | {"transform": axes.transData + shift} | ({} if is_scale else {"linestyle": ""})
        axes.plot(places, middle, **options)
        axes.vlines(places, low, high, style.colour, linewidth=0.8, transform=options["transform"])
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
    is_grid = series_count < len(runs) and len(runs[0].settings) <= _SETTINGS_IN_LEGEND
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
    smallest_gap = min(right - left for left, right in pairwise(places))
    if smallest_gap * MAX_VALUE_TICKS >= places[-1] - places[0]:
        axes.set_xticks(values, [f"{value:g}" for value in values])
        axes.set_xticks([], minor=True)
