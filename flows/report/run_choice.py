"""Chooses the runs that `storycloze runs` lists or plots."""

import re
from typing import Any

from common.errors import InputError
from common.events import Log
from flows.report.runs import RunResults
from flows.store.runs import RunRecord, find_runs, read_runs

# In a store that has no sweep, at most this many runs are plotted by default.
MAX_DEFAULT_RUNS = 7
# Matches each swept setting in a run's name, such as `prefix,finetune.steps=100,finetune.seed=1`.
_SWEPT_KEY = re.compile(r"(?:^|,)(\w+(?:\.[\w-]+)+)=")


def named_runs(store: str, names: list[str]) -> list[RunRecord]:
    """Returns the newest run with each name or id. The `--name` of a sweep stands for all its runs."""
    runs = read_runs(store)[::-1]
    chosen = []
    for name in names:
        swept = [run for run in runs if run.in_sweep and _sweep_name(run) == name]
        is_run_name = any(name in (run.given_name, run.short_id) for run in runs)
        chosen += _newest_by_name(swept)[::-1] if swept and not is_run_name else find_runs(store, name)[:1]
    return list({run.name: run for run in chosen}.values())


def runs_to_plot(store: str, log: Log) -> list[RunRecord]:
    """Returns the runs of the latest sweep, the oldest first.

    If there is no sweep, returns the latest finished runs that used the same data as the newest one.
    """
    runs = read_runs(store)[::-1]
    usable = [run for run in runs if run.has_finished and RunResults(store, run).systems()]
    if not usable:
        raise InputError(
            f"{store} has no finished run that trained or evaluated a system, so there is nothing to plot. Check "
            "--store, or make some runs with `storycloze run evaluate --sweep KEY=A,B`."
        )
    if latest := next((run for run in usable if run.in_sweep), None):
        log("Plotting the latest sweep. To plot other runs, name them: storycloze runs RUN... --plot FILE")
        sweep = [run for run in runs if run.in_sweep and _sweep_identity(run) == _sweep_identity(latest)]
        return _newest_by_name(sweep)[::-1]
    log("Plotting the latest finished runs. To plot other runs, name them: storycloze runs RUN... --plot FILE")
    same_data = [run for run in usable if (run.data, run.sample) == (usable[0].data, usable[0].sample)]
    # Repeating a command records a new run with the same artifacts.
    distinct = {repr(sorted(run.artifacts.items())): run for run in reversed(_newest_by_name(same_data))}
    return sorted(distinct.values(), key=lambda run: run.name)[-MAX_DEFAULT_RUNS:]


def _newest_by_name(newest_first: list[RunRecord]) -> list[RunRecord]:
    newest: dict[str, RunRecord] = {}
    for run in newest_first:
        newest.setdefault(run.label, run)
    return list(newest.values())


def _sweep_name(run: RunRecord) -> str:
    """Returns the sweep's `--name`. A run is named NAME,KEY=VALUE,... or, if that is too long, NAME-NUMBER."""
    first_key = _SWEPT_KEY.search(run.given_name)
    return run.given_name[: first_key.start()] if first_key else run.given_name.rpartition("-")[0]


def _sweep_identity(run: RunRecord) -> tuple[Any, ...]:
    """Returns a value that is equal for all runs of a sweep, and for a later sweep that only tries more values."""
    keys = _SWEPT_KEY.findall(run.given_name)
    # A swept key may be one item of a table of options, such as `filters.short.options.words`.
    fixed = {key: value for key, value in run.changed.items() if not any(f"{k}.".startswith(f"{key}.") for k in keys)}
    return _sweep_name(run), keys, run.preset, run.data, fixed if keys else None
