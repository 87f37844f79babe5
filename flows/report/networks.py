"""Finds each system's training stages from the manifests alone, and says which perplexities are comparable."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import count, product
from string import ascii_lowercase

from flows.config.systems import MAIN
from flows.graph.stage import role_of
from flows.report.tables import Manifests
from flows.store.artifact import Artifact, Manifest
from flows.store.digests import digest_of

# The roles of the stages that train a network, in the order of the pipeline.
TRAINING_TITLES = {"pretrain": "pretraining", "finetune": "fine-tuning", "tune": "tuning"}
_SETTINGS_OF_HELDOUT_TEXT = (".heldout_pairs", ".max_context", ".endings_only", ".weight")
_COUNT_UNITS = ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "K"))


@dataclass(frozen=True)
class Training:
    """What one training stage did. A field is None if the manifest does not record it."""

    stage: str
    parameters: int | None
    tokens: int | None
    epochs: float | None
    training_seconds: float | None
    # The time of the whole stage, including start-up. Older manifests record no other time.
    stage_seconds: float
    perplexity: float | None
    bits_per_byte: float | None
    # Two perplexities are comparable if their `heldout_id` is equal. `heldout_text_id` does the same for bits per byte.
    heldout_id: str | None
    heldout_text_id: str | None
    # A warning, if the network overfitted.
    overfitting: str | None

    @property
    def role(self) -> str:
        return role_of(self.stage)


@dataclass(frozen=True)
class TrainedSystem:
    """One seed of a system."""

    system: str
    seed: int
    # The name of its `evaluate` stage, or "" if it was not evaluated.
    evaluation: str
    # Its network's training stages, in order. Empty if it has no network.
    training: list[Training]

    @property
    def parameters(self) -> int | None:
        """Returns the size of the final network, or the total size of an ensemble's networks."""
        networks = [stage for stage in self.training if stage.role == self.training[-1].role]
        return sum(stage.parameters or 0 for stage in networks) or None

    @property
    def tokens(self) -> int | None:
        """Returns the total over the training stages, or None unless every stage recorded its tokens."""
        recorded = [stage.tokens for stage in self.training if stage.tokens is not None]
        return sum(recorded) if recorded and len(recorded) == len(self.training) else None


def trained_systems(manifests: Manifests) -> list[TrainedSystem]:
    """Returns every system and seed that was evaluated or trained, the main model first."""
    digests = {
        stage: Artifact("", manifest).digest()
        for stage, manifest in manifests.items()
        if role_of(stage) in TRAINING_TITLES
    }
    systems = []
    covered: set[str] = set()
    # A training stage gets its own entry only if no later stage used its model.
    for role in ("evaluate", *reversed(TRAINING_TITLES)):
        for stage, manifest in manifests.items():
            if role_of(stage) != role or stage in covered or "left_out" in manifest.counts:
                continue
            lineage = _lineage(stage, manifests, digests)
            covered.update(lineage)
            training = [_training(name, manifests[name]) for name in lineage if manifests[name].counts.get("steps")]
            system = _system_in_name(stage, training)
            if role == "evaluate":
                name = manifest.settings.get("system.name", system.system)
                systems.append(replace(system, system=name, evaluation=stage))
            elif training:
                systems.append(system)
    order = list(dict.fromkeys([MAIN, *(each.system for each in systems)]))
    return sorted(systems, key=lambda each: (order.index(each.system), each.seed))


def _system_in_name(stage: str, training: list[Training]) -> TrainedSystem:
    """Parses the system and the seed from a stage's name, such as `finetune-scratch-seed-1`."""
    role, _, variant = stage.partition("-")
    if seeded := re.fullmatch(r"(.+)-seed-(\d+)", variant):
        return TrainedSystem(seeded[1], int(seeded[2]), "", training)
    return TrainedSystem(variant or ("tuned model" if role == "tune" else MAIN), 0, "", training)


def _lineage(stage: str, manifests: Manifests, digests: dict[str, str]) -> list[str]:
    """Returns the training stages that led to this stage, followed by the stage itself if it trains."""
    inputs = manifests[stage].inputs
    if manifests[stage].settings.get("system.scorer") == "ensemble":
        members = [name for name in digests if name in inputs]
        return list(dict.fromkeys(name for member in members for name in _lineage(member, manifests, digests)))
    parents = [name for name, digest in digests.items() if name != stage and inputs.get(role_of(name)) == digest]
    # Prefer the later stage (finetune over pretrain). Among stages with identical outputs, prefer this system's own.
    roles = list(TRAINING_TITLES)
    variant = stage.partition("-")[2]
    parent = max(parents, key=lambda name: (roles.index(role_of(name)), name.partition("-")[2] == variant), default="")
    earlier = _lineage(parent, manifests, digests) if parent else []
    return [*earlier, stage] if stage in digests else earlier


def _training(stage: str, manifest: Manifest) -> Training:
    counts = manifest.counts
    heldout_id, heldout_text_id = _inferred_ids(manifest) if "perplexity" in counts else (None, None)
    return Training(
        stage=stage,
        parameters=counts.get("parameters"),
        tokens=counts.get("tokens"),
        epochs=counts.get("passes"),
        training_seconds=counts.get("training_seconds"),
        stage_seconds=manifest.timings["seconds"],
        perplexity=counts.get("perplexity"),
        bits_per_byte=counts.get("bits_per_byte"),
        heldout_id=counts.get("heldout_id", heldout_id),
        heldout_text_id=counts.get("heldout_text_id", heldout_text_id),
        overfitting=counts.get("overfitting"),
    )


def _inferred_ids(manifest: Manifest) -> tuple[str, str]:
    """Derives `heldout_id` and `heldout_text_id`, which an older manifest lacks, from its text and tokenizer hashes."""
    text = manifest.inputs.get("pairs") or manifest.inputs.get("stories") or manifest.key
    settings = {key: value for key, value in manifest.settings.items() if key.endswith(_SETTINGS_OF_HELDOUT_TEXT)}
    tokenizer = manifest.files["tokenizer.model"]["digest"] if "tokenizer.model" in manifest.files else manifest.key
    return digest_of([text, settings, tokenizer])[:12], digest_of([text, settings])[:12]


def heldout_letters(stages: Iterable[Training]) -> dict[str | None, str]:
    """Gives each `heldout_id` a letter: a to z, then aa, ab and so on."""
    ids = dict.fromkeys(stage.heldout_id for stage in stages if stage.perplexity is not None)
    letters = ("".join(each) for length in count(1) for each in product(ascii_lowercase, repeat=length))
    return dict(zip(ids, letters, strict=False))


def perplexity_text(stage: Training, letters: dict[str | None, str]) -> str:
    """Formats a perplexity with its letter, such as `41.2 a`. Perplexities with the same letter are comparable."""
    if stage.perplexity is None:
        return ""
    return f"{stage.perplexity:{'.1f' if stage.perplexity < 1e5 else '.1e'}} {letters[stage.heldout_id]}"


def epochs_text(stage: Training) -> str:
    if stage.epochs is None:
        return ""
    return format(stage.epochs, ".1g" if stage.epochs < 0.01 else ".2f" if stage.epochs < 100 else ".0f")


def count_text(number: int | None) -> str:
    """Formats a count with three significant digits, such as 45.3M."""
    if number is None:
        return ""
    rounded = float(f"{number:.3g}")
    return next((f"{rounded / size:.3g}{unit}" for size, unit in _COUNT_UNITS if rounded >= size), str(number))


def time_text(stages: list[Training]) -> str:
    """Formats the stages' total training time. A leading ~ means that the time of a whole stage was used instead."""
    seconds = sum(stage.stage_seconds if stage.training_seconds is None else stage.training_seconds for stage in stages)
    if not seconds:
        return ""
    mark = "~" if any(stage.training_seconds is None for stage in stages) else ""
    if seconds < 100:
        return f"{mark}{seconds:.{1 if seconds < 10 else 0}f}s"
    return f"{mark}{seconds / 60:.1f}m" if seconds < 3600 else f"{mark}{seconds / 3600:.1f}h"
