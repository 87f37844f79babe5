"""`storycloze runs` and `diff`: the store's runs, and what sets two of them apart."""

from collections.abc import Iterator
from typing import Any

from common import files
from common.errors import InputError
from flows.cache.garbage import keepsake
from flows.cache.recipes import Recipe, changed_values
from flows.cache.runs import LATEST, Record, read_runs
from flows.cache.store import MANIFEST
from flows.configuration.sections import setting_for
from flows.configuration.settings import load_settings, nearest
from flows.report.tables import Row, as_text, system_label
from model.evaluation.results import METRICS_FILE


def listed_runs(store: str) -> list[Row]:
    return [_summary(run) for run in reversed(read_runs(store))]


def _summary(run: Record) -> Row:
    return {
        "name": run.label,
        "id": run.short_id,
        "started": run.started.astimezone().isoformat(timespec="seconds"),
        "state": run.state,
        "command": run.command_line or f"(not recorded; up to {next(reversed(run.artifacts), 'no stage')})",
    }


def runs_called(store: str, name: str) -> list[Record]:
    """By name or id, the newest first. A command that is run again, as to resume it, has its name again."""
    runs = read_runs(store)[::-1]
    if not runs:
        raise InputError(f"{store} has no runs. Check --store.")
    if called := [run for run in runs if name in (run.given_name, run.short_id)]:
        return called
    if name == LATEST:
        return runs[:1]
    raise InputError(
        f"{store} has no run {name!r}. Did you mean {nearest(name, (run.label for run in runs))}? "
        "`storycloze runs` lists them."
    )


class _Results:
    """What a run has to show, even after `gc`."""

    def __init__(self, store: str, run: Record) -> None:
        self.store, self.run = store, run
        self.recipes = {stage: Recipe.of(manifest) for stage, manifest in self._read(MANIFEST)}
        self.metrics = {
            (metric["system"], metric["rule"], metric["split"]): metric
            for _, metrics in self._read(METRICS_FILE)
            for metric in metrics
        }

    def _read(self, name: str) -> Iterator[tuple[str, Any]]:
        for stage in self.run.artifacts:
            folder = self.run.folder(self.store, stage)
            places = f"{folder}/{name}", keepsake(self.store, stage, folder, name)
            if url := next(filter(files.exists, places), None):
                yield stage, files.read_json(url)

    def asked_for(self, keys: set[str]) -> dict[str, Any]:
        """It holds for the stages that the run did not reach, too."""
        if not self.run.preset:
            return {}
        settings = load_settings(self.run.preset, None, []) | self.run.changed
        values = {key: settings.get(key) for key in sorted(keys)}
        return {"preset": self.run.preset} | values


def differences(store: str, first: str, second: str) -> str:
    old, new = (_Results(store, runs_called(store, name)[0]) for name in (first, second))
    pairs = [(old.recipes[stage], recipe) for stage, recipe in new.recipes.items() if stage in old.recipes]
    sections = {
        "settings": _setting_changes(old, new, pairs),
        "inputs": [
            *(change for before, now in pairs for change in now.file_changes(before)),
            *changed_values(_sources(old.run), _sources(new.run)),
        ],
        "code and libraries": [change for before, now in pairs for change in now.incidental_changes(before)],
        "stages": [*_only_in(old, new), *_only_in(new, old)],
    }
    parts = [as_text([_summary(old.run), _summary(new.run)])]
    for title, changes in sections.items():
        parts.append("\n  ".join([f"{title}:", *dict.fromkeys(changes)]) if changes else f"{title}: the same")
    rows = _metric_rows(old, new)
    return "\n\n".join([*parts, as_text(rows) if rows else "metrics: neither run has any"])


def _setting_changes(old: _Results, new: _Results, pairs: list[tuple[Recipe, Recipe]]) -> list[str]:
    keys = {*old.run.changed, *new.run.changed}
    asked = changed_values(old.asked_for(keys), new.asked_for(keys)) if old.run.preset and new.run.preset else []
    for before, now in pairs:
        shared = [key for key in now.settings if key in before.settings and setting_for(key)]
        asked += changed_values(*({key: recipe.settings[key] for key in shared} for recipe in (before, now)))
    return asked


def _sources(run: Record) -> dict[str, str]:
    data = {"data": run.data or "the sample"} if run.command_line else {}
    return data | {f"given as {name}": path for name, path in run.borrowed.items()}


def _only_in(this: _Results, other: _Results) -> list[str]:
    stages = [stage for stage in this.recipes if stage not in other.recipes]
    return [f"only {this.run.label} has {', '.join(stages)}"] if stages else []


def _metric_rows(old: _Results, new: _Results) -> list[Row]:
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


def _accuracy(metric: dict[str, Any] | None) -> str:
    if not metric:
        return ""
    return "{:.1f} ({:.1f} to {:.1f})".format(*(100 * metric[key] for key in ("accuracy", "ci_low", "ci_high")))
