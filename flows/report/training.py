"""The report's section on training: a table of every network, and the curves of all systems and seeds overlaid."""

from collections import Counter, defaultdict
from statistics import quantiles
from typing import NamedTuple

from common import files
from common.job import LOGS
from flows.report import plots
from flows.report.lines import LineStyle, line_style, series
from flows.report.networks import (
    TRAINING_TITLES,
    TrainedSystem,
    Training,
    epochs_text,
    heldout_letters,
    perplexity_text,
    time_text,
    trained_systems,
)
from flows.report.tables import Manifests, Row
from model.training.monitor import CURVES_FILE

# Two values of a held-out metric are comparable only if their stages have the same value of a field of `Training`.
# Maps each metric to (that field, what the caption says differs).
_COMPARABLE_BY = {
    "perplexity": ("heldout_id", "tokenizer or held-out text"),
    "bits_per_byte": ("heldout_text_id", "held-out text"),
    "context_gain": ("heldout_id", "tokenizer or held-out text"),
}
# A plot needs this many curves before any of them can count as an outlier.
MIN_CURVES_FOR_OUTLIERS = 6


class Plot(NamedTuple):
    title: str
    image: str
    caption: str


class StagePlots(NamedTuple):
    """The plots of one kind of training stage, such as pretraining."""

    title: str
    # Maps a line's label, such as "hlstm, scratch", to its system's index and its style.
    legend: dict[str, tuple[int, LineStyle]]
    plots: list[Plot]


class TrainingSection(NamedTuple):
    rows: list[Row]
    warnings: list[str]
    stages: list[StagePlots]


class _LoggedStage(NamedTuple):
    # The names of the systems that share the stage.
    label: str
    # The index of the first of those systems, which decides the line's style.
    system: int
    training: Training
    points: list[dict[str, float]]


def training_section(folders: dict[str, str], manifests: Manifests) -> TrainingSection:
    systems = [system for system in trained_systems(manifests) if system.training]
    stages = {stage.stage: stage for system in systems for stage in system.training}
    logged = _logged_stages(folders, systems, list(stages.values()))
    by_role = {role: [each for each in logged if each.training.role == role] for role in TRAINING_TITLES}
    return TrainingSection(
        rows=_rows(systems, manifests),
        warnings=[f"{name}: {stage.overfitting}" for name, stage in stages.items() if stage.overfitting],
        stages=[_stage_plots(TRAINING_TITLES[role], of_role) for role, of_role in by_role.items() if of_role],
    )


def _rows(systems: list[TrainedSystem], manifests: Manifests) -> list[Row]:
    letters = heldout_letters(stage for system in systems for stage in system.training)
    rows = []
    for system in systems:
        name = system.system + (f", seed {system.seed}" if system.seed else "")
        for stage in system.training:
            counts = manifests[stage.stage].counts
            rows.append(
                {
                    "system": name,
                    "stage": TRAINING_TITLES[stage.role],
                    "parameters": _formatted(stage.parameters, ","),
                    "tokens seen": _formatted(stage.tokens, ","),
                    "epochs": epochs_text(stage),
                    "training time": time_text([stage]),
                    "perplexity": perplexity_text(stage, letters),
                    "context gain": _formatted(counts.get("context_gain"), ".3f"),
                    "steps": _formatted(counts.get("steps"), ","),
                    "pairs": _formatted(counts.get("pairs"), ","),
                    "device": ", ".join(counts[key] for key in ("device", "precision") if key in counts),
                }
            )
        if len(system.training) > 1:
            totals = {"tokens seen": _formatted(system.tokens, ","), "training time": time_text(system.training)}
            rows.append(dict.fromkeys(rows[-1], "") | {"system": name, "stage": "total"} | totals)
    return rows


def _formatted(number: float | None, spec: str) -> str:
    return "" if number is None else format(number, spec)


def _logged_stages(folders: dict[str, str], systems: list[TrainedSystem], stages: list[Training]) -> list[_LoggedStage]:
    """Reads each stage's curves. A system has one index, and so one style, for all its seeds and stages."""
    numbers: dict[str, int] = {}
    logged = []
    for stage in stages:
        if files.exists(url := f"{folders[stage.stage]}/{LOGS}/{CURVES_FILE}"):
            names = list(dict.fromkeys(system.system for system in systems if stage in system.training))
            number = numbers.setdefault(names[0], len(numbers))
            logged.append(_LoggedStage(", ".join(names), number, stage, files.read_json(url)))
    return logged


def _stage_plots(title: str, stages: list[_LoggedStage]) -> StagePlots:
    by_metric = {metric: [each for each in stages if series(each.points, metric)] for metric in plots.CURVE_TITLES}
    legend = {stage.label: (stage.system, line_style(stage.system)) for stage in stages}
    system_count = 1 + max(stage.system for stage in stages)
    drawn = [_plot(metric, measured, system_count) for metric, measured in by_metric.items() if measured]
    return StagePlots(title, legend, drawn)


def _plot(metric: str, stages: list[_LoggedStage], system_count: int) -> Plot:
    """Plots one metric. The caption names the curves that are not comparable with the others, or are off the scale."""
    captions = []
    marked = []
    outliers = _outliers(metric, stages)
    if metric in _COMPARABLE_BY:
        field, meaning = _COMPARABLE_BY[metric]
        ((usual, _),) = Counter(getattr(stage.training, field) for stage in stages).most_common(1)
        if marked := [stage for stage in stages if getattr(stage.training, field) != usual]:
            names = ", ".join(dict.fromkeys(stage.label for stage in marked))
            captions.append(f"* Not comparable with the other lines, because the {meaning} differs: {names}.")
    if outliers:
        last_values = defaultdict(list)
        for stage in outliers:
            last_values[stage.label].append(f"{_values(stage, metric)[-1]:.3g}")
        listed = ", ".join(f"{label} ({', '.join(values)})" for label, values in last_values.items())
        captions.append(f"Off the scale, with the last value: {listed}.")
    shown = [stage for stage in stages if stage not in outliers]
    curves = [plots.Curve(series(stage.points, metric), stage.system, stage in marked) for stage in shown]
    return Plot(plots.CURVE_TITLES[metric], plots.overlaid_curves(metric, curves, system_count), " ".join(captions))


def _values(stage: _LoggedStage, metric: str) -> list[float]:
    return list(series(stage.points, metric).values())


def _outliers(metric: str, stages: list[_LoggedStage]) -> list[_LoggedStage]:
    """Returns the curves, such as a diverged network's, that would squeeze all the others into part of the plot."""
    if len(stages) < MIN_CURVES_FOR_OUTLIERS:
        return []
    curves = [_values(stage, metric) for stage in stages]
    lower, _, upper = quantiles([curve[-1] for curve in curves], method="inclusive")
    fence = 3 * (upper - lower)  # Tukey's fence for extreme outliers.
    # The first curve, usually the main model's, is always drawn.
    usual = curves[0] + [value for curve in curves if lower - fence <= curve[-1] <= upper + fence for value in curve]
    spread = max(usual) - min(usual)
    return [
        stage
        for stage, curve in zip(stages, curves, strict=True)
        if min(curve) > max(usual) + spread or max(curve) < min(usual) - spread
    ]
