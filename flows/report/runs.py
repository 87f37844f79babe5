"""`storycloze runs`: each run's settings and metrics. Test accuracy is omitted, so that nobody selects a run by it."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from common import files
from common.errors import InputError
from flows.config.load import nearest
from flows.config.systems import MAIN
from flows.graph.stage import role_of
from flows.report.networks import TrainedSystem, Training, trained_systems
from flows.report.tables import Row
from flows.store.artifact import MANIFEST, read_manifest
from flows.store.gc import archived_path
from flows.store.runs import RunRecord
from model.evaluation.results import METRICS_FILE, Metric

# The metrics that runs can be sorted by.
HIGHER_IS_BETTER = {"perplexity": False, "bits_per_byte": False, "validation_accuracy": True}
_VALIDATION_FIELDS = ("rule", "n", "accuracy", "ci_low", "ci_high", "clean_n", "clean_accuracy")
RunSummary = dict[str, Any]


def run_row(run: RunRecord) -> Row:
    return {
        "name": run.label,
        "id": run.short_id,
        "started": run.started.astimezone().isoformat(timespec="seconds"),
        "state": run.state,
        "command": run.command_line,
    }


class RunResults:
    """A run's manifests and metrics, which remain available after `gc`."""

    def __init__(self, store: str, run: RunRecord) -> None:
        self.store = store
        self.run = run
        self.manifests = {stage: manifest for stage, url in self._find(MANIFEST) if (manifest := read_manifest(url))}
        self._metrics_by_stage: dict[str, list[Metric]] = {
            stage: files.read_json(url) for stage, url in self._find(METRICS_FILE)
        }
        self.metrics = {
            (metric["system"], metric["rule"], metric["split"]): metric
            for metrics in self._metrics_by_stage.values()
            for metric in metrics
        }

    def _find(self, name: str) -> Iterator[tuple[str, str]]:
        for stage in self.run.artifacts:
            folder = self.run.folder(self.store, stage)
            candidates = f"{folder}/{name}", archived_path(self.store, stage, folder, name)
            if url := next(filter(files.exists, candidates), None):
                yield stage, url

    def systems(self) -> list[dict[str, Any]]:
        """Returns each system and seed that the run trained or evaluated."""
        return [self._system_summary(system) for system in trained_systems(self.manifests)]

    def _system_summary(self, system: TrainedSystem) -> dict[str, Any]:
        metrics = self._metrics_by_stage.get(system.evaluation, [])
        metric = next((each for each in metrics if each["headline"] and each["split"] == "validation"), {})
        return {
            "system": system.system,
            "seed": system.seed,
            "evaluation": system.evaluation or None,
            "supervised": any(each["supervised"] for each in metrics),
            "contaminated": any(each.get("contaminated") for each in metrics),
            "parameters": system.parameters,
            "tokens": system.tokens,
            "training": list(map(asdict, system.training)),
            "validation": {name: metric[name] for name in _VALIDATION_FIELDS if name in metric} or None,
        }

    def selection_metrics(self) -> dict[str, Any]:
        """Returns the main model's perplexity and validation accuracy. For a missing one, another system's is used."""
        trained = [stage for stage, manifest in self.manifests.items() if "perplexity" in manifest.counts]
        network = min(trained, key=lambda stage: (role_of(stage) != "finetune", "-" in stage), default=None)
        counts = self.manifests[network].counts if network else {}
        headlines = [each for each in self.metrics.values() if each["headline"] and each["split"] == "validation"]
        metric: Metric = min(headlines, key=lambda each: (each["system"] != MAIN, each["supervised"]), default={})
        return {
            "perplexity": counts.get("perplexity"),
            "bits_per_byte": counts.get("bits_per_byte"),
            "perplexity_of": network,
            "validation_accuracy": metric.get("accuracy"),
            "validation_accuracy_of": metric.get("system"),
            "validation_overlap": {
                key: metric[key] for key in ("n", "clean_n", "clean_accuracy") if "clean_n" in metric
            },
        }


def summarise_runs(store: str, runs: list[RunRecord]) -> list[RunSummary]:
    """Returns what `runs --json` prints. Each run's `settings` are those that differ among these runs."""
    changed = sorted({key for run in runs for key in run.changed})
    values = [{"preset": run.preset, "data": run.data} | _values_of(run, changed) for run in runs]
    differing = [
        key for key in ("preset", "data", *changed) if len({repr(run_values[key]) for run_values in values}) > 1
    ]
    summaries = []
    for run, run_values in zip(runs, values, strict=True):
        results = RunResults(store, run)
        settings = {key: run_values[key] for key in differing}
        summaries.append(
            run_row(run) | {"settings": settings} | results.selection_metrics() | {"systems": results.systems()}
        )
    return summaries


def systems_of(run: RunSummary) -> list[tuple[TrainedSystem, dict[str, Any]]]:
    """Returns each of the run's `systems` in two forms: as a `TrainedSystem`, and as the original dictionary."""
    systems = []
    for each in run["systems"]:
        training = [Training(**stage) for stage in each["training"]]
        systems.append((TrainedSystem(each["system"], each["seed"], each["evaluation"] or "", training), each))
    return systems


def _values_of(run: RunRecord, keys: list[str]) -> dict[str, Any]:
    settings = run.settings()
    return {key: settings.get(key) for key in keys}


def sorted_runs(runs: list[RunSummary], key: str) -> list[RunSummary]:
    """Sorts by a metric with the best first, or by a column or a setting. Runs with no value come last."""
    known = [*HIGHER_IS_BETTER, "name", "started", "state", *(runs[0]["settings"] if runs else ())]
    name = key if key in known else key.replace("-", "_").replace(" ", "_")
    if name not in known:
        hint = (
            "Runs cannot be sorted by test accuracy, since the test set must not select a run."
            if "test" in key
            else f"Did you mean {nearest(name, known)}?"
        )
        raise InputError(f"--sort {key}: choose from {', '.join(known)}. {hint}")

    def value_of(run: RunSummary) -> Any:
        return (run["settings"] | run)[name]

    ranked = sorted((run for run in runs if value_of(run) is not None), key=lambda run: _sortable(value_of(run)))
    if HIGHER_IS_BETTER.get(name):
        ranked.reverse()
    return ranked + [run for run in runs if value_of(run) is None]


def _sortable(value: Any) -> tuple[float, str]:
    return (value, "") if isinstance(value, int | float) else (0, str(value))
