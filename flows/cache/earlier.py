"""Finds work that differs from what a stage would do now only in code or libraries."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from common import files
from common.job import RESUME, WORK
from flows.cache.recipes import Recipe
from flows.cache.store import BASIS, MANIFEST, RECIPE, Store
from flows.stages.stage import Stage, Work
from flows.stages.text import FINGERPRINTS

_CHECKPOINT = re.compile(rf"(?:{RESUME}|{WORK}/checkpoints)/step-(\d+)-\w+\.safetensors")
MOST_ACCUMULATION = 64
# Their losses were mis-scaled.
_FAULTY_RANKERS: dict[str, tuple[str, ...]] = {
    "model/networks/discriminators.py": ("785d90dddf2de239",),
    "model/networks/dssm.py": ("11e30e9dc2107d81",),
}
# By role and file, the digests of released code whose output is known to be wrong.
FAULTY_CODE: dict[str, dict[str, tuple[str, ...]]] = {
    "pretrain": _FAULTY_RANKERS,
    "finetune": _FAULTY_RANKERS,
    # It took a lead-in or a question for a sentence of the story.
    "cloze": {"pipelines/pairs/fingerprints.py": ("042b3de861f7240c", "eec644879c1c76b7")},
    # They cut long text, and broke ties by spelling.
    "fit": {
        "model/evaluation/neural.py": ("cf5b3642c18efc50",),
        "model/baselines/cnn.py": ("a98a524e5c33e88c",),
        "model/baselines/cai.py": ("69d16bc9f877ad59",),
    },
    "evaluate": {"model/evaluation/results.py": ("69865856d0f9c37e", "d0bd16dbbfef32fa")},
}


class EarlierWork(NamedTuple):
    folder: str
    recipe: Recipe
    # None for a finished artifact.
    checkpoint_step: int | None = None


def earlier_work(store: Store, stage: Stage, recipe: Recipe) -> EarlierWork | None:
    """What `adopt` would take over. A report is always made again, since it shows what was adopted."""
    if stage.work is Work.REPORT or not all(recipe.inputs.values()):
        return None
    return _finished_earlier(store, stage, recipe) or _half_trained_earlier(store, stage, recipe)


def _finished_earlier(store: Store, stage: Stage, recipe: Recipe) -> EarlierWork | None:
    newest_first = sorted(
        store.history(stage.name), key=lambda made: made.manifest["timings"]["finished"], reverse=True
    )
    found = [
        EarlierWork(artifact.url, old)
        for artifact in newest_first
        if _can_stand_for(old := Recipe.of(artifact.manifest), recipe, stage.role) and not store.damage(artifact)
    ]
    return _closest(found, recipe)


def _half_trained_earlier(store: Store, stage: Stage, recipe: Recipe) -> EarlierWork | None:
    """Of the checkpoints that are further than any that this key has."""
    if not stage.trains:
        return None
    steps = {folder: _checkpoint_step(folder) for folder in store.attempts(stage.name)}
    reached = steps.get(store.unfinished(stage.name, recipe.key) or "", 0)
    found = [
        EarlierWork(folder, old, steps[folder])
        for folder in sorted(steps, key=steps.__getitem__, reverse=True)
        if steps[folder] > reached
        and (old := _recipe_of(folder, stage, recipe))
        and _can_stand_for(old, recipe, stage.role)
    ]
    return _closest(found, recipe)


def is_faulty(role: str, recipe: Recipe) -> bool:
    """Whether such a stage's output is known to be wrong, if this code made it."""
    return any(recipe.code.get(file) in digests for file, digests in FAULTY_CODE.get(role, {}).items())


def has_faulty_work(store: Store, stage: Stage, recipe: Recipe) -> bool:
    """Whether the store has this stage with the same settings and files, from code that is known to be wrong."""
    earlier = (Recipe.of(artifact.manifest) for artifact in store.history(stage.name))
    return any(
        is_faulty(stage.role, old) and not recipe.wanted_changes(replace(old, inputs=recipe.inputs)) for old in earlier
    )


def predates_word_runs(recipe: Recipe) -> bool:
    """Whether held-out cases were found in its text only by whole sentences."""
    return FINGERPRINTS in recipe.inputs and "pipelines/pairs/leaks.py" not in recipe.code


def _can_stand_for(old: Recipe, recipe: Recipe, role: str) -> bool:
    if predates_word_runs(old):  # `adopt` searches its text for today's held-out cases.
        old = replace(old, inputs=old.inputs | {FINGERPRINTS: recipe.inputs[FINGERPRINTS]})
    return old.key != recipe.key and not recipe.wanted_changes(old) and not is_faulty(role, old)


def _closest(found: list[EarlierWork], recipe: Recipe) -> EarlierWork | None:
    """The newest may come from an edit that has been undone since."""
    return min(found, key=lambda work: len(recipe.incidental_changes(work.recipe)), default=None)


def _checkpoint_step(folder: str) -> int:
    """0 unless it is an unfinished attempt that may be resumed."""
    names = files.listing(folder)
    if MANIFEST in names or BASIS in names:
        return 0
    return max((int(match[1]) for match in map(_CHECKPOINT.fullmatch, names) if match), default=0)


def _recipe_of(folder: str, stage: Stage, recipe: Recipe) -> Recipe | None:
    if files.exists(f"{folder}/{RECIPE}"):
        return Recipe.of(files.read_json(f"{folder}/{RECIPE}"))
    # The first release kept none for unfinished work. But if a guess gives the folder's key, it is the right one.
    key = files.name_of(folder).partition("-")[0]
    return next((guess for guess in _in_first_release(stage, recipe) if guess.key == key), None)


def _in_first_release(stage: Stage, recipe: Recipe) -> Iterator[Recipe]:
    """The recipes that the same settings and inputs may have had there."""
    release = _first_release()
    network = "tune" if stage.role == "tune" else stage.code.classes[0]
    code = release["code"]["training"] | release["code"].get(network, {})
    settings = {key: value for key, value in recipe.settings.items() if key != "network.options"}
    versions = [{version, *release["libraries"].get(name, [])} for name, version in recipe.libraries.items()]
    accumulations = dict.fromkeys([stage.settings[stage.role]["accumulation"], *range(1, MOST_ACCUMULATION + 1)])
    for accumulation, *chosen in product(accumulations, *versions):
        libraries = dict(zip(recipe.libraries, chosen, strict=True))
        with_accumulation = settings | {f"{stage.role}.accumulation": accumulation}
        yield replace(recipe, settings=with_accumulation, code=code, libraries=libraries)


@cache
def _first_release() -> dict[str, Any]:
    """The digests of its training code, and the versions of libraries that it is likely to have run with."""
    return json.loads(Path(__file__).with_name("first-release.json").read_text())
