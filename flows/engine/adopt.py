"""`storycloze adopt`: reuses artifacts and checkpoints whose cache key differs only in code or library versions.

An *artifact* is a stage's stored output. A *recipe* is what a cache key is computed from: the stage's settings,
inputs, code and library versions.
"""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from common import files, migrations
from common.job import AUXILIARY_FOLDERS, FILE_NAMES, WORK
from common.parallel import for_each
from common.plurals import counted
from common.tables import read_table
from flows.config.request import Request
from flows.engine.cache_miss import Adoptable, find_adoptable
from flows.engine.jobs import ignore_event
from flows.engine.plan import Plan
from flows.engine.runner import Runner, start_run, with_retries
from flows.graph.stage import Stage, StageId, StageKind
from flows.store.artifact import Manifest
from flows.store.keys import Recipe, summary
from flows.store.store import ADOPTED, RECIPE
from model.user_code.reads import READS
from pipelines.file_names import names_by_corpus


def adopt(request: Request, report: Callable[[str, str], None]) -> None:
    """Copies earlier work to its current cache key, leaving the original as it is.

    `report` is called with each stage's name and outcome.
    """
    with start_run(request, ignore_event, preflight=False, command="adopt") as runner:
        for stage in runner.plan.stages:
            report(stage.name, with_retries(partial(_adopt_stage, runner, stage), ignore_event))


def _adopt_stage(runner: Runner, stage: Stage) -> str:
    plan = runner.plan
    _, artifact, reason = plan.status(stage, runner.artifacts)
    if artifact:
        runner.record_artifact(stage, artifact)
        return "cached"
    recipe = plan.recipe(stage, runner.artifacts)
    if not (old := find_adoptable(plan.store, stage, recipe)):
        why = _why_rebuild(plan, stage, recipe)
        if why and runner.build(stage, ignore_event):
            return f"rebuilt {why}"
        return f"pending ({reason})"
    may_have_leaks = migrations.may_have_leaks(stage.role, old.recipe.code)
    if may_have_leaks and (leaks := _count_leaks(old.folder, runner.artifacts["cloze"].url)):
        passages = counted(leaks, "passages of its text contain", "passage of its text contains")
        return f"pending ({passages} held-out cases, so `run` will rebuild it)"

    # This input stamp keeps `run` from resuming in a half-copied artifact, which would mix old and new files.
    input_stamp = "" if old.checkpoint_step else f"a copy of {files.name_of(old.folder)}"
    if plan.store.owner(old.folder) or not (folder := runner.claim(stage, recipe, input_stamp)):
        return "pending (another run is building it: stop that run, and adopt again)"
    changes = summary(recipe.code_changes(old.recipe))
    if not isinstance(old.recipe, Manifest):  # Only a finished artifact has a manifest, so this is a checkpoint.
        _copy_checkpoint(old, recipe, folder)
        return f"adopted the checkpoint of step {old.checkpoint_step}, from which `run` resumes ({changes})"

    if migrations.lacks_file_names(stage.role, old.recipe.files):
        files.write_json(f"{folder}/{FILE_NAMES}", names_by_corpus(plan.job(stage, runner.artifacts, folder)))
    for_each(
        partial(_copy, old.folder, folder), [*old.recipe.files, *_files_in_subfolders(old.folder, AUXILIARY_FOLDERS)]
    )
    adopted = [*old.recipe.adopted, _adoption_record(old, recipe)]
    manifest = replace(old.recipe, **recipe.recipe_fields(), adopted=adopted, run=runner.run.name)
    runner.record_artifact(stage, plan.store.commit(folder, manifest))
    return f"adopted {files.name_of(old.folder)} ({changes})"


def _why_rebuild(plan: Plan, stage: Stage, recipe: Recipe) -> str:
    """For a stage that cannot be adopted, returns the reason to rebuild it now, or "" to leave it for `run`."""
    earlier = [artifact.manifest for artifact in plan.store.history(stage.name)]
    if stage.kind is StageKind.REPORT and earlier:
        return "to list the adopted artifacts"
    if stage.role == "overlap":
        return "because evaluation counts the cases that occur in the training text"
    if stage.kind is StageKind.SCORING and stage.system.fitted_on:
        evaluations = list(plan.store.history(StageId("evaluate", variant=stage.id.variant).name))
        if evaluations and all(migrations.lacks_fit_stage(old.manifest.inputs) for old in evaluations):
            return "because the release that evaluated this system did not save the fitted model"
    faulty = (old for old in earlier if migrations.has_faulty_code(stage.role, old.code))
    if not stage.trains and any(not recipe.user_changes(replace(old, inputs=recipe.inputs)) for old in faulty):
        return "because the code that built it had a bug that could affect results"
    return ""


def _count_leaks(folder: str, cloze: str) -> int:
    """Returns how many chains (runs of consecutive sentences) in the training text contain a held-out case."""
    from model.data.chains import chains_of
    from pipelines.pairs.leaks import leak_finder

    finder = leak_finder(cloze)
    shards = map(read_table, files.parquet_files(f"{folder}/train"))
    chains = (chain for shard in shards for chain in chains_of(shard))
    return sum(bool(finder.leaks_in([*chain.context, chain.targets[-1][1]])) for chain in chains)


def _copy_checkpoint(old: Adoptable, recipe: Recipe, folder: str) -> None:
    earlier_adoptions = files.read_json(url) if files.exists(url := f"{old.folder}/{ADOPTED}") else []
    files.write_json(f"{folder}/{RECIPE}", recipe.recipe_fields())
    files.write_json(f"{folder}/{ADOPTED}", [*earlier_adoptions, _adoption_record(old, recipe)])
    # The latest checkpoint is copied last, so that an interrupted adoption does not look complete.
    for name in _files_in_subfolders(old.folder, (*AUXILIARY_FOLDERS, READS, f"{WORK}/checkpoints")):
        _copy(old.folder, folder, name)


def _files_in_subfolders(folder: str, subfolders: tuple[str, ...]) -> list[str]:
    names = [f"{subfolder}/{name}" for subfolder in subfolders for name in files.listing(f"{folder}/{subfolder}")]
    return [name for name in names if not name.endswith((files.PARTIAL, "/"))]


def _copy(source: str, target: str, name: str) -> None:
    files.copy(f"{source}/{name}", f"{target}/{name}")


def _adoption_record(old: Adoptable, recipe: Recipe) -> dict[str, Any]:
    return {
        "from": files.name_of(old.folder),
        "checkpoint_step": old.checkpoint_step,
        "when": datetime.now(UTC).isoformat(),
        "changes": recipe.code_changes(old.recipe),
        "code": old.recipe.code,
        "libraries": old.recipe.libraries,
    }
