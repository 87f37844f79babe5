"""`storycloze runs` and `diff`: the store's runs, and what sets two of them apart."""

from collections.abc import Iterator
from typing import Any

from common import files
from flows.config.load import load_settings
from flows.config.schema import setting_for
from flows.report.tables import Row, as_text, system_label
from flows.store.artifact import MANIFEST, Manifest, read_manifest
from flows.store.gc import archived_path
from flows.store.keys import CODE_CHANGED, changed_values, summary
from flows.store.runs import RunRecord, find_runs
from model.evaluation.results import METRICS_FILE, Metric


def run_row(run: RunRecord) -> Row:
    return {
        "name": run.label,
        "id": run.short_id,
        "started": run.started.astimezone().isoformat(timespec="seconds"),
        "state": run.state,
        "command": run.command_line,
    }


class _RunResults:
    """A run's manifests and metrics, which are archived even after `gc`."""

    def __init__(self, store: str, run: RunRecord) -> None:
        self.store, self.run = store, run
        self.recipes = {stage: manifest for stage, url in self._find(MANIFEST) if (manifest := read_manifest(url))}
        self.metrics = {
            (metric["system"], metric["rule"], metric["split"]): metric
            for _, url in self._find(METRICS_FILE)
            for metric in files.read_json(url)
        }

    def _find(self, name: str) -> Iterator[tuple[str, str]]:
        for stage in self.run.artifacts:
            folder = self.run.folder(self.store, stage)
            places = f"{folder}/{name}", archived_path(self.store, stage, folder, name)
            if url := next(filter(files.exists, places), None):
                yield stage, url

    def asked_for(self, keys: set[str]) -> dict[str, Any]:
        """Returns the run's values of these settings, also for stages that it did not reach."""
        if not self.run.preset:
            return {}
        settings = load_settings(self.run.preset, None, []) | self.run.changed
        values = {key: settings.get(key) for key in sorted(keys)}
        return {"preset": self.run.preset} | values


def differences(store: str, first: str, second: str) -> str:
    old, new = (_RunResults(store, find_runs(store, name)[0]) for name in (first, second))
    pairs = [(old.recipes[stage], recipe) for stage, recipe in new.recipes.items() if stage in old.recipes]
    sections = {
        "settings": _setting_changes(old, new, pairs),
        "inputs": [
            *(change for before, now in pairs for change in now.file_changes(before)),
            *changed_values(_sources(old.run), _sources(new.run)),
        ],
        "code and libraries": _code_changes(pairs),
        "stages": [*_only_in(old, new), *_only_in(new, old), *_other_output(pairs)],
    }
    parts = [as_text([run_row(old.run), run_row(new.run)])]
    for title, changes in sections.items():
        parts.append("\n  ".join([f"{title}:", *dict.fromkeys(changes)]) if changes else f"{title}: the same")
    rows = _metric_rows(old, new)
    return "\n\n".join([*parts, as_text(rows) if rows else "metrics: neither run has any"])


def _setting_changes(old: _RunResults, new: _RunResults, pairs: list[tuple[Manifest, Manifest]]) -> list[str]:
    keys = {*old.run.changed, *new.run.changed}
    asked = changed_values(old.asked_for(keys), new.asked_for(keys)) if old.run.preset and new.run.preset else []
    for before, now in pairs:
        shared = [key for key in now.settings if key in before.settings and setting_for(key)]
        asked += changed_values(*({key: recipe.settings[key] for key in shared} for recipe in (before, now)))
    return asked


def _code_changes(pairs: list[tuple[Manifest, Manifest]]) -> list[str]:
    changes = sorted({change for before, now in pairs for change in now.code_changes(before)})
    code = [change for change in changes if change.startswith(CODE_CHANGED)]
    return [*(change for change in changes if change not in code), *filter(None, [summary(code)])]


def _other_output(pairs: list[tuple[Manifest, Manifest]]) -> list[str]:
    stages = [now.stage for before, now in pairs if now.files != before.files]
    return [f"the output differs in {', '.join(stages)}"] if stages else []


def _sources(run: RunRecord) -> dict[str, str]:
    data = {"data": run.data or "the sample"} if run.preset else {}
    return data | {f"given as {name}": path for name, path in run.external.items()}


def _only_in(this: _RunResults, other: _RunResults) -> list[str]:
    stages = [stage for stage in this.recipes if stage not in other.recipes]
    return [f"only {this.run.label} has {', '.join(stages)}"] if stages else []


def _metric_rows(old: _RunResults, new: _RunResults) -> list[Row]:
    same_label = old.run.label == new.run.label
    titles = ("first", "second") if same_label else (f"{old.run.label} (%)", f"{new.run.label} (%)")
    rows = []
    for key, metric in (old.metrics | new.metrics).items():
        before, now = (results.metrics.get(key) for results in (old, new))
        rows.append(
            {
                "system": system_label(metric),
                "rule": metric["rule"],
                "split": metric["split"],
                titles[0]: _accuracy(before),
                titles[1]: _accuracy(now),
                "points": f"{100 * (now['accuracy'] - before['accuracy']):+.1f}" if before and now else "",
            }
        )
    return rows


def _accuracy(metric: Metric | None) -> str:
    if not metric:
        return ""
    return "{:.1f} ({:.1f} to {:.1f})".format(*(100 * metric[key] for key in ("accuracy", "ci_low", "ci_high")))
