"""`storycloze diff`: the differences between two runs."""

from typing import Any

from flows.config.schema import setting_for
from flows.report.runs import RunResults, run_row
from flows.report.tables import Row, as_text, overlap_note, system_label
from flows.store.artifact import Manifest
from flows.store.keys import CODE_CHANGED, changed_values, summary
from flows.store.runs import RunRecord, find_runs
from model.evaluation.results import Metric


def _requested_settings(run: RunRecord, keys: set[str]) -> dict[str, Any]:
    """Returns the run's preset and its value for each key, including settings of stages that it never reached."""
    settings = run.settings()
    return {"preset": run.preset} | {key: settings.get(key) for key in sorted(keys)}


def differences(store: str, first: str, second: str) -> str:
    """Returns a text report of how the two named runs differ."""
    old, new = (RunResults(store, find_runs(store, name)[0]) for name in (first, second))
    manifest_pairs = [
        (old.manifests[stage], manifest) for stage, manifest in new.manifests.items() if stage in old.manifests
    ]
    sections = {
        "settings": _setting_changes(old, new, manifest_pairs),
        "inputs": [
            *(change for before, now in manifest_pairs for change in now.file_changes(before)),
            *changed_values(_sources(old.run), _sources(new.run)),
        ],
        "code and libraries": _code_changes(manifest_pairs),
        "stages": [*_stages_only_in(old, new), *_stages_only_in(new, old), *_shared_and_rebuilt(old, new)],
    }
    parts = [as_text([run_row(old.run), run_row(new.run)])]
    for title, changes in sections.items():
        parts.append("\n  ".join([f"{title}:", *dict.fromkeys(changes)]) if changes else f"{title}: the same")
    if rows := _perplexity_rows(old, new):
        parts.append(as_text(rows))
    rows = _metric_rows(old, new)
    return "\n\n".join([*parts, as_text(rows) if rows else "metrics: neither run has any"])


def _setting_changes(old: RunResults, new: RunResults, manifest_pairs: list[tuple[Manifest, Manifest]]) -> list[str]:
    keys = {*old.run.changed, *new.run.changed}
    changes = []
    if old.run.preset and new.run.preset:  # An empty preset means that the run's options were not recorded.
        changes = changed_values(_requested_settings(old.run, keys), _requested_settings(new.run, keys))
    for before, now in manifest_pairs:
        shared = [key for key in now.settings if key in before.settings and setting_for(key)]
        changes += changed_values(*({key: manifest.settings[key] for key in shared} for manifest in (before, now)))
    return changes


def _code_changes(manifest_pairs: list[tuple[Manifest, Manifest]]) -> list[str]:
    changes = sorted({change for before, now in manifest_pairs for change in now.code_changes(before)})
    code = [change for change in changes if change.startswith(CODE_CHANGED)]
    return [*(change for change in changes if change not in code), *filter(None, [summary(code)])]


def _shared_and_rebuilt(old: RunResults, new: RunResults) -> list[str]:
    shared = []
    same_output = []
    other_output = []
    for stage in filter(old.manifests.get, new.manifests):
        if old.run.folder(old.store, stage) == new.run.folder(new.store, stage):
            shared.append(stage)
        elif old.manifests[stage].files == new.manifests[stage].files:
            same_output.append(stage)
        else:
            other_output.append(stage)
    if not same_output and not other_output:
        return []
    kinds = {"shared:": shared, "rebuilt with the same output:": same_output, "the output differs in": other_output}
    return [f"{kind} {', '.join(stages)}" for kind, stages in kinds.items() if stages]


def _sources(run: RunRecord) -> dict[str, str]:
    data = {"data": run.data or "the sample"} if run.preset else {}
    return data | {f"external output used for {name}": path for name, path in run.external.items()}


def _stages_only_in(this: RunResults, other: RunResults) -> list[str]:
    stages = [stage for stage in this.manifests if stage not in other.manifests]
    return [f"only {this.run.label} has {', '.join(stages)}"] if stages else []


def _column_titles(old: RunResults, new: RunResults) -> tuple[str, str]:
    return ("first", "second") if old.run.label == new.run.label else (old.run.label, new.run.label)


def _perplexity_rows(old: RunResults, new: RunResults) -> list[Row]:
    def cell(results: RunResults, stage: str) -> str:
        counts = results.manifests.get(stage, Manifest()).counts
        return "{perplexity:.1f} ({bits_per_byte:.2f} bits per byte)".format(**counts) if "perplexity" in counts else ""

    first, second = _column_titles(old, new)
    return [
        {"held-out perplexity": stage, first: cell(old, stage), second: cell(new, stage)}
        for stage in old.manifests | new.manifests
        if cell(old, stage) or cell(new, stage)
    ]


def _metric_rows(old: RunResults, new: RunResults) -> list[Row]:
    titles = [f"{title} (%)" for title in _column_titles(old, new)]
    rows = []
    for key, metric in (old.metrics | new.metrics).items():
        before, now = (results.metrics.get(key) for results in (old, new))
        rows.append(
            {
                "system": system_label(metric),
                "rule": metric["rule"],
                "split": metric["split"],
                titles[0]: _accuracy_text(before),
                titles[1]: _accuracy_text(now),
                "points": f"{100 * (now['accuracy'] - before['accuracy']):+.1f}" if before and now else "",
            }
        )
    return rows


def _accuracy_text(metric: Metric | None) -> str:
    if not metric:
        return ""
    percentages = (100 * metric[name] for name in ("accuracy", "ci_low", "ci_high"))
    return "{:.1f} ({:.1f} to {:.1f})".format(*percentages) + overlap_note(metric)
