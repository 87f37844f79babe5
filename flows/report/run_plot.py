"""`storycloze runs --plot`: the runs' held-out curves, and their validation accuracy against the swept setting."""

import io
from collections import defaultdict
from pathlib import PurePath
from typing import Any

import matplotlib

from common import files
from common.errors import InputError
from common.events import Log
from common.job import LOGS
from flows.report.lines import STYLE, series
from flows.report.networks import TRAINING_TITLES
from flows.report.run_figure import MAX_LEGEND_SETTINGS, HeldoutCurve, Panel, PlottedRun, draw_figure
from flows.report.run_table import setting_text
from flows.report.runs import RunSummary, summarise_runs, systems_of
from flows.store.runs import RunRecord
from model.training.monitor import CURVES_FILE

# For each format, the metadata to leave out so that the file is reproducible.
_FORMATS: dict[str, dict[str, None]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}
# If one kind of stage has more different held-out texts than this, its curves are left out.
MAX_PANELS_PER_STAGE = 4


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
        draw_figure(runs, panels, legend_title).savefig(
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
        raise InputError(f"--system {system}: these runs have no such system. Choose from {', '.join(names)}.")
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
    first_seeds = (next((each for each in run["systems"] if each["system"] == system), None) for run in summaries)
    return len({repr(first) for first in first_seeds if first}) > 1


def _flattened(settings: dict[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        is_table = isinstance(value, dict)
        flat |= _flattened({f"{key}.{name}": item for name, item in value.items()}) if is_table else {key: value}
    return flat


def _labelled(runs: list[PlottedRun]) -> tuple[list[PlottedRun], str]:
    """Returns the labelled runs and the legend's title.

    A label is the run's settings if a few settings tell the runs apart, and otherwise the run's name.
    """
    labels = [", ".join(map(setting_text, run.settings.values())) for run in runs]
    keys = list(runs[0].settings) if runs else []
    is_named = not all(run.record.in_sweep or not run.record.given_name for run in runs)
    if is_named or not 0 < len(keys) <= MAX_LEGEND_SETTINGS or len(set(labels)) < len(runs):
        labels = [run.record.label for run in runs]
        keys = ["run"]
    if len({run.system.system for run in runs}) > 1:
        labels = [f"{label} ({run.system.system})" for label, run in zip(labels, runs, strict=True)]
    return [run._replace(label=label) for run, label in zip(runs, labels, strict=True)], ", ".join(keys)


def _curve_panels(store: str, runs: list[PlottedRun], log: Log) -> list[Panel]:
    by_role = {role: curves for role in TRAINING_TITLES if (curves := _read_curves(store, runs, role, log))}
    # A stage that all the runs share shows nothing about their differences.
    varied = {role: curves for role, curves in by_role.items() if len(curves[0].runs) < len(runs)}
    return [panel for role, curves in (varied or by_role).items() for panel in _comparable_panels(role, curves, log)]


def _read_curves(store: str, runs: list[PlottedRun], role: str, log: Log) -> list[HeldoutCurve]:
    runs_by_url = defaultdict(list)
    stages = {}
    for index, run in enumerate(runs):
        for stage in run.system.training:
            if stage.role == role and stage.perplexity is not None:
                url = f"{run.record.folder(store, stage.stage)}/{LOGS}/{CURVES_FILE}"
                runs_by_url[url].append(index)
                stages[url] = stage
    curves = []
    for url, indices in runs_by_url.items():
        if files.exists(url) and series(points := files.read_json(url), "perplexity"):
            curves.append(HeldoutCurve(stages[url], points, tuple(indices)))
        else:
            log(f"The store has no {TRAINING_TITLES[role]} curve for {runs[indices[0]].record.label}.")
    return curves


def _comparable_panels(role: str, curves: list[HeldoutCurve], log: Log) -> list[Panel]:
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
        panels.append(Panel(title.capitalize() + suffix, metric, group))
    return panels
