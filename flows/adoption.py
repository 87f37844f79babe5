"""`storycloze adopt`: takes over artifacts and checkpoints that differ only in code or libraries."""

from collections.abc import Callable
from dataclasses import asdict
from datetime import UTC, datetime
from functools import partial
from typing import Any

from common import files
from common.errors import InputError
from common.job import EXTRAS, FILE_NAMES, WORK
from common.parallel import for_each
from common.tables import read_table
from flows.build import Builder, retrying, started
from flows.cache.earlier import EarlierWork, earlier_work, has_faulty_work, predates_word_runs
from flows.cache.recipes import Recipe, summary
from flows.cache.store import ADOPTED, MANIFEST, RECIPE
from flows.configuration.request import Request
from flows.plan import Plan
from flows.stages.stage import Stage, Work
from pipelines.file_names import names_by_corpus


def adopt(request: Request, say: Callable[[str, str], None]) -> None:
    """Says what became of each stage. The old work is copied, and stays as it was."""
    if request.force:
        raise InputError("--force builds a stage again, and adopt spares that. Give it to `storycloze run`.")
    with started(request, _ignore, check=False, command="adopt") as builder:
        for stage in builder.plan.stages:
            say(stage.name, retrying(partial(_settle, builder, stage), _ignore))


def _ignore(event: object) -> None:
    pass


def _settle(builder: Builder, stage: Stage) -> str:
    plan = builder.plan
    _, artifact, reason = plan.status(stage, builder.artifacts)
    if artifact:
        builder.keep(stage, artifact)
        return "cached"
    if stage.work is Work.REPORT and any(plan.store.history(stage.name)) and builder.build(stage, _ignore):
        return "made again, to show what was adopted"
    if _predates_fit_stages(plan, stage) and builder.build(stage, _ignore):
        return "made again, since the first release kept nothing of what a system learned"
    recipe = plan.recipe(stage, builder.artifacts)
    if not (earlier := earlier_work(plan.store, stage, recipe)):
        if not stage.trains and has_faulty_work(plan.store, stage, recipe) and builder.build(stage, _ignore):
            return "made again, since the code that made it could give wrong results"
        return f"pending ({reason})"
    if predates_word_runs(earlier.recipe) and (leaks := _count_leaks(earlier.folder, builder.artifacts["cloze"].url)):
        return f"pending ({leaks:,} passages of its text hold held-out cases, so `run` makes it again)"
    # No `run` goes on with a half-made copy of an artifact, which would mix its files with new ones.
    basis = "" if earlier.checkpoint_step else f"a copy of {files.name_of(earlier.folder)}"
    if plan.store.owner(earlier.folder) or not (folder := builder.claim(stage, recipe, basis)):
        return "pending (another run is building it: stop that run, and adopt again)"
    changes = summary(recipe.incidental_changes(earlier.recipe))
    if earlier.checkpoint_step:
        _take_checkpoint(earlier, recipe, folder)
        return f"adopted the checkpoint of step {earlier.checkpoint_step}, from which `run` goes on ({changes})"
    if stage.role == "pairs" and not files.exists(f"{earlier.folder}/{FILE_NAMES}"):
        files.write_json(f"{folder}/{FILE_NAMES}", names_by_corpus(plan.job(stage, builder.artifacts, folder)))
    builder.keep(stage, plan.store.commit(folder, _take_artifact(earlier, recipe, folder) | {"run": builder.run.name}))
    return f"adopted {files.name_of(earlier.folder)} ({changes})"


def _predates_fit_stages(plan: Plan, stage: Stage) -> bool:
    """Whether it is a stage of a fitted system that this store has evaluated only by fitting it on the way."""
    if stage.work is not Work.SCORING or "fitted_on" not in stage.settings["system"]:
        return False
    evaluations = list(plan.store.history(f"evaluate{stage.suffix}"))
    return bool(evaluations) and not any("fit" in artifact.manifest["inputs"] for artifact in evaluations)


def _count_leaks(folder: str, cloze: str) -> int:
    from model.data.chains import chains_of
    from pipelines.pairs.leaks import leak_finder

    finder, shards = leak_finder(cloze), map(read_table, files.parquet_files(f"{folder}/train"))
    chains = (chain for shard in shards for chain in chains_of(shard))
    return sum(bool(finder.leaks_in([*chain.context, chain.targets[-1][1]])) for chain in chains)


def _take_artifact(earlier: EarlierWork, recipe: Recipe, folder: str) -> dict[str, Any]:
    """The copy's manifest."""
    manifest = files.read_json(f"{earlier.folder}/{MANIFEST}")
    for_each(partial(_copy, earlier.folder, folder), [*manifest["files"], *_names_within(earlier.folder, EXTRAS)])
    adopted = [*manifest.get("adopted", []), _adoption(earlier, recipe)]
    return manifest | {"key": recipe.key, **asdict(recipe), "adopted": adopted}


def _take_checkpoint(earlier: EarlierWork, recipe: Recipe, folder: str) -> None:
    before = files.read_json(url) if files.exists(url := f"{earlier.folder}/{ADOPTED}") else []
    files.write_json(f"{folder}/{RECIPE}", asdict(recipe))
    files.write_json(f"{folder}/{ADOPTED}", [*before, _adoption(earlier, recipe)])
    # The furthest checkpoint comes last, so that an adoption which is cut short is not taken for done.
    for name in _names_within(earlier.folder, (*EXTRAS, f"{WORK}/checkpoints")):
        _copy(earlier.folder, folder, name)


def _names_within(folder: str, subfolders: tuple[str, ...]) -> list[str]:
    names = [f"{subfolder}/{name}" for subfolder in subfolders for name in files.listing(f"{folder}/{subfolder}")]
    return [name for name in names if not name.endswith((files.PARTIAL, "/"))]


def _copy(source: str, target: str, name: str) -> None:
    files.copy(f"{source}/{name}", f"{target}/{name}")


def _adoption(earlier: EarlierWork, recipe: Recipe) -> dict[str, Any]:
    return {
        "from": files.name_of(earlier.folder),
        "checkpoint_step": earlier.checkpoint_step,
        "when": datetime.now(UTC).isoformat(),
        "changes": recipe.incidental_changes(earlier.recipe),
        "code": earlier.recipe.code,
        "libraries": earlier.recipe.libraries,
    }
