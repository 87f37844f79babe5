"""Why a stage is not cached."""

import shlex

from common.redaction import redact
from flows.cache.earlier import EarlierWork, earlier_work
from flows.cache.recipes import Recipe, summary
from flows.cache.store import Artifact, Store
from flows.stages.stage import Stage, Work

ADOPTABLE = "only code or a library changed"
ADOPT_HINT = "to keep that work, run `storycloze adopt` with these options"


def why_pending(store: Store, stage: Stage, recipe: Recipe) -> str:
    if same := next(store.history(stage.name, recipe.key), None):
        return f"its output is damaged: {store.damage(same)}"
    if earlier := earlier_work(store, stage, recipe):
        offer = _adoption_offer(stage, recipe, earlier)
        if store.unfinished(stage.name, recipe.key):
            return f"{offer}; or let `run` finish the attempt that the new code has begun"
        return offer
    if store.attempts(stage.name, recipe.key):
        return "an attempt is unfinished"
    if not (closest := _closest(store, stage, recipe)):
        return "never built"
    old = Recipe.of(closest.manifest)
    return summary(recipe.wanted_changes(old) + recipe.incidental_changes(old))


def _closest(store: Store, stage: Stage, recipe: Recipe) -> Artifact | None:
    """The earlier artifact whose recipe differs least, and of those the newest."""

    def distance(artifact: Artifact) -> tuple[int, int]:
        old = Recipe.of(artifact.manifest)
        return len(recipe.wanted_changes(old)), len(recipe.incidental_changes(old))

    earlier = sorted(store.history(stage.name), key=lambda artifact: artifact.manifest["timings"]["finished"])
    return min(reversed(earlier), key=distance, default=None)


def _adoption_offer(stage: Stage, recipe: Recipe, earlier: EarlierWork) -> str:
    changes = summary(recipe.incidental_changes(earlier.recipe))
    if earlier.checkpoint_step:
        return f"{ADOPTABLE} since its checkpoint of step {earlier.checkpoint_step}: {changes}; {ADOPT_HINT}"
    offer = f"{ADOPTABLE}: {changes}; {ADOPT_HINT}"
    if stage.work in (Work.TRAINING, Work.BEAM):
        return f"{offer}, or add --use {shlex.quote(f'{stage.name}={redact(earlier.folder)}')}"
    return offer
