"""Finds a stage's artifact for the commands that only read the store."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from common import files
from common.errors import InputError
from flows.config.request import Request
from flows.config.schema import is_operational
from flows.config.systems import SHAPED_BY
from flows.engine.cache_miss import ADOPTABLE
from flows.engine.plan import Plan
from flows.store.artifact import MANIFEST, read_artifact
from flows.store.gc import archived_path
from flows.store.runs import RunRecord, find_runs, read_run, read_runs
from flows.store.store import Store

MODEL = "finetune"
LARGEST_FIRST = {"paper": 0, "cpu": 1}


def artifact_url(request: Request, stage: str, run: str | None, log: Callable[[str], None]) -> str:
    """Returns the artifact of the named run, or of the given options, or else of the latest run that has one."""
    if run is not None:
        return _of_named_run(request, stage, run, log)
    if not request.selects_artifacts:
        store = Store(request.store)
        for record, url in runs_having(store, stage, read_runs(store.url)[::-1]):
            log(f"Taking the {stage} of the latest run, {record.label}. --run chooses another.")
            return url
    return artifact_of_options(request, stage)


def model_url(request: Request, folder: str | None, run: str | None, log: Callable[[str], None]) -> str:
    """Returns the folder of the model that the options choose, and logs which it is."""
    store = Store(request.store)
    if folder and run is not None:
        raise InputError("--model and --run each choose a model. Give only one.")
    if folder:
        return store.open(folder).url if read_artifact(files.absolute(folder)) else folder
    if run is None and not request.selects_artifacts and (variants := _variants(store)):
        record, url = min(variants, key=lambda variant: default_rank(variant[0]))
        log(f"Model: {url}, of the run {record.label}. {record.command_line}")
        if len(variants) > 1:
            log(
                f"It is the default among the store's {len(variants)}. `storycloze runs` lists them, and --run chooses."
            )
        return url
    url = artifact_of_options(request, MODEL) if run is None else _of_named_run(request, MODEL, run, log)
    log(f"Model: {url}")
    return url


def folder_label(folder: str) -> str:
    """Returns a folder's name. An artifact's is only a key, so it goes by its stage and the run that made it."""
    artifact, (store, *_) = read_artifact(folder), folder.rsplit("/", 2)
    run = read_run(store, artifact.manifest.run) if artifact else None
    return f"{artifact.manifest.stage} of {run.label}" if artifact and run else files.name_of(folder)


def runs_having(store: Store, stage: str, runs: list[RunRecord]) -> Iterator[tuple[RunRecord, str]]:
    """Yields each run whose artifact of that stage is intact, with its folder."""
    for run in runs:
        if stage in run.artifacts:
            url = run.folder(store.url, stage)
            artifact = read_artifact(url)
            if (artifact and not store.integrity_error(artifact)) or (
                not artifact and stage in run.external and files.exists(url)
            ):
                yield run, url


def named_runs(request: Request, name: str) -> list[RunRecord]:
    if request.selects_artifacts:
        raise InputError("--run says which run is meant, so leave out --data, --preset, --config, --set and --use.")
    return find_runs(files.absolute(request.store), name)


def _of_named_run(request: Request, stage: str, name: str, log: Callable[[str], None]) -> str:
    store, runs = Store(request.store), named_runs(request, name)
    # Only the latest that set out to make it: an earlier one of that name may have had other settings.
    meant = next((run for run in runs if stage in run.artifacts), runs[0])
    for _, url in runs_having(store, stage, [meant]):
        if meant is not runs[0]:
            log(f"The latest run of that name has no {stage}, so this is that of {meant.short_id}.")
        return url
    if stage not in meant.artifacts:
        problem = "was not built"
    elif files.exists(archived_path(store.url, stage, meant.folder(store.url, stage), MANIFEST)):
        problem = "was removed by `gc`"
    else:
        problem = "is unfinished or damaged"
    raise InputError(f"The {stage} of the run {name} ({meant.state}) {problem}. `storycloze runs` shows its command.")


def artifact_of_options(request: Request, stage: str) -> str:
    plan = Plan(replace(request, stages=[stage], force=()))
    statuses = plan.statuses()
    if artifact := statuses[-1].artifact:
        return artifact.url
    hint = f"Build it with `storycloze run {stage}` and the same options."
    if any(status.reason.startswith(ADOPTABLE) for status in statuses):
        hint = "It holds work of other code or libraries: take that over with `storycloze adopt` and the same options."
    raise InputError(f"{plan.store.url} has no {stage} for these options ({statuses[-1].reason}). {hint}")


def _variants(store: Store) -> list[tuple[RunRecord, str]]:
    """Returns the latest model of each choice of data and settings, in the order in which they were first made."""
    runs = read_runs(store.url)
    variants = dict.fromkeys(_variant_key(run) for run in runs if MODEL in run.artifacts)
    latest = {_variant_key(run): (run, url) for run, url in runs_having(store, MODEL, runs)}
    return [latest[choice] for choice in variants if choice in latest]


def _variant_key(run: RunRecord) -> str:
    paths = {key: value for key, value in run.changed.items() if _is_data_path(key)}
    return json.dumps([run.preset, _model_settings(run), run.data, paths, run.external], sort_keys=True)


def _is_data_path(key: str) -> bool:
    return key.startswith("data.") or (key.startswith("corpora.") and key.endswith(".path"))


def _model_settings(run: RunRecord) -> dict[str, Any]:
    """Returns the run's changes to the preset that affect the model."""
    return {
        key: value
        for key, value in run.changed.items()
        if key.partition(".")[0] in SHAPED_BY[MODEL] and (key.endswith(".continue_from") or not is_operational(key))
    }


def default_rank(run: RunRecord) -> tuple[bool, bool, int, int]:
    """Sorts first a run on the user's own data, then the largest preset, then the fewest changed settings."""
    on_sample = not (run.data or run.external or any(map(_is_data_path, run.changed)))
    unknown = not run.preset
    return on_sample and not unknown, unknown, LARGEST_FIRST.get(run.preset, 2), len(_model_settings(run))
