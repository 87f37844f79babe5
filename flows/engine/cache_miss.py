"""Explains why a stage is not cached, and finds earlier work that `adopt` could reuse.

A recipe is everything that determines a stage's output, and its hash is the stage's cache key. To adopt an output
is to reuse it under a new cache key, when only code or a library has changed since the output was built.
"""

import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from common import files, migrations
from common.job import RESUME, WORK
from common.redaction import redact
from flows.engine.data_files import changed_files, changed_reads
from flows.graph.stage import Stage, StageKind, role_of
from flows.graph.text import FINGERPRINTS
from flows.store.artifact import MANIFEST, Artifact
from flows.store.keys import Recipe, summary
from flows.store.store import INPUT_STAMP, RECIPE, Store
from model.user_code.reads import recorded_reads

NEVER_BUILT = "not cached"
ADOPTABLE = "only code or a library changed"
ADOPT_HINT = "to keep that work, run `storycloze adopt` with these options"
_CHECKPOINT = re.compile(rf"(?:{RESUME}|{WORK}/checkpoints)/step-(\d+)-\w+\.safetensors")


class Adoptable(NamedTuple):
    folder: str
    recipe: Recipe
    # None for a finished artifact.
    checkpoint_step: int | None = None


def why_pending(store: Store, stage: Stage, recipe: Recipe) -> str:
    """Returns why the store has no usable artifact for this recipe, as `status` shows it."""
    if same_key_artifact := next(store.history(stage.name, recipe.key), None):
        return f"its output is damaged: {store.integrity_error(same_key_artifact)}"
    if adoptable := find_adoptable(store, stage, recipe):
        offer = _adoption_offer(stage, recipe, adoptable)
        if store.unfinished(stage.name, recipe.key):
            return f"{offer}; or let `run` finish the attempt that it started with the new code"
        return offer
    if store.attempts(stage.name, recipe.key):
        return "an earlier attempt is unfinished"

    earlier = (artifact.manifest for artifact in _newest_first(store, stage))
    changes = [(recipe.user_changes(old), recipe.code_changes(old)) for old in earlier]
    if not changes:
        return NEVER_BUILT
    # Describe the differences from the most similar artifact.
    user_changes, code_changes = min(changes, key=lambda pair: (len(pair[0]), len(pair[1])))
    return summary(user_changes + code_changes)


def cloze_with_same_file(store: Store, recipe: Recipe, file: str) -> Artifact | None:
    """Returns a `cloze` artifact whose `file` was built from the sets, settings and code that `recipe` would use."""

    def key_of_file(full_recipe: Recipe) -> str:
        held_out = [name for name in full_recipe.data if full_recipe.settings.get(f"sets.{name}.hold_out")]
        sets = held_out if file == FINGERPRINTS else [file.removesuffix(".parquet")]
        prefixes = ("cloze.", *(f"sets.{name}." for name in sets))
        settings = {key: value for key, value in full_recipe.settings.items() if key.startswith(prefixes)}
        return replace(full_recipe, settings=settings, data={name: full_recipe.data.get(name, []) for name in sets}).key

    return next((old for old in store.history("cloze") if key_of_file(old.manifest) == key_of_file(recipe)), None)


def evaluation_on_other_sets(store: Store, stage: Stage, recipe: Recipe) -> Artifact | None:
    """Returns the newest intact evaluation whose recipe differs from this one only in the sets of cases to score."""

    def key_without_sets(full_recipe: Recipe) -> str:
        inputs = {
            name: digest for name, digest in full_recipe.inputs.items() if role_of(name) not in ("cloze", "overlap")
        }
        return replace(full_recipe, inputs=inputs).key

    for old in _newest_first(store, stage):
        is_same_system = key_without_sets(old.manifest) == key_without_sets(recipe) and old.manifest.key != recipe.key
        if is_same_system and not store.integrity_error(old) and not changed_reads(old.manifest.reads, stage, store):
            return old
    return None


def _adoption_offer(stage: Stage, recipe: Recipe, adoptable: Adoptable) -> str:
    changes = summary(recipe.code_changes(adoptable.recipe))
    if adoptable.checkpoint_step:
        return f"{ADOPTABLE} since its checkpoint of step {adoptable.checkpoint_step}: {changes}; {ADOPT_HINT}"
    offer = f"{ADOPTABLE}: {changes}; {ADOPT_HINT}"
    if stage.kind in (StageKind.TRAINING, StageKind.BEAM):
        return f"{offer}, or add --use {shlex.quote(f'{stage.name}={redact(adoptable.folder)}')}"
    return offer


def find_adoptable(store: Store, stage: Stage, recipe: Recipe) -> Adoptable | None:
    """Returns an artifact or checkpoint whose recipe differs from this one only in code or libraries.

    Returns None for a report, which must be rebuilt so that it lists the adopted artifacts.
    """
    if stage.kind is StageKind.REPORT or not all(recipe.inputs.values()):
        return None
    candidates = [
        Adoptable(artifact.url, artifact.manifest)
        for artifact in _newest_first(store, stage)
        if _is_compatible(artifact.manifest, recipe, stage.role)
        and not store.integrity_error(artifact)
        and not changed_reads(artifact.manifest.reads, stage, store)
    ]
    if not candidates and stage.trains:
        candidates = list(_adoptable_checkpoints(store, stage, recipe))
    # Prefer the most similar candidate: the newest may come from a code edit that was later undone.
    return min(candidates, key=lambda work: len(recipe.code_changes(work.recipe)), default=None)


def _newest_first(store: Store, stage: Stage) -> list[Artifact]:
    return sorted(store.history(stage.name), key=lambda artifact: artifact.manifest.timings["finished"], reverse=True)


def _is_compatible(old: Recipe, recipe: Recipe, role: str) -> bool:
    old = replace(old, inputs=migrations.comparable_inputs(role, old.code, old.inputs, recipe.inputs))
    recipe = replace(recipe, code=migrations.comparable_code(old.code, recipe.code))
    return old.key != recipe.key and not recipe.user_changes(old) and not migrations.has_faulty_code(role, old.code)


def _adoptable_checkpoints(store: Store, stage: Stage, recipe: Recipe) -> Iterator[Adoptable]:
    """Yields the adoptable checkpoints with more steps than any saved under this recipe, highest step first."""
    steps = {folder: _checkpoint_step(folder) for folder in store.attempts(stage.name)}
    current_step = steps.get(store.unfinished(stage.name, recipe.key) or "", 0)
    for folder in sorted(steps, key=steps.__getitem__, reverse=True):
        old = _recipe_of(folder, stage, recipe) if steps[folder] > current_step else None
        if old and _is_compatible(old, recipe, stage.role) and not changed_files(recorded_reads(folder), stage, store):
            yield Adoptable(folder, old, steps[folder])


def _checkpoint_step(folder: str) -> int:
    """Returns the step of the folder's latest checkpoint. Returns 0 if the attempt is finished or not resumable."""
    names = files.listing(folder)
    if MANIFEST in names or INPUT_STAMP in names:
        return 0
    return max((int(match[1]) for match in map(_CHECKPOINT.fullmatch, names) if match), default=0)


def _recipe_of(folder: str, stage: Stage, recipe: Recipe) -> Recipe | None:
    """Returns the recipe of an unfinished training attempt, or None if it cannot be determined."""
    if files.exists(url := f"{folder}/{RECIPE}"):
        return Recipe(**migrations.upgrade_recipe(files.read_json(url)))
    for guess in migrations.guess_training_recipes(stage.role, recipe.settings, recipe.libraries):
        if files.name_of(folder).startswith(replace(recipe, **guess).key):
            return replace(recipe, **migrations.upgrade_recipe(guess))
    return None
