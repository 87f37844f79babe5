"""Finds and removes what was made in this store for runs that are done with."""

import os
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from common import files
from common.job import EXTRAS, WORK
from flows.cache.retention import Retention, retention
from flows.cache.store import BASIS, CLAIMS, MANIFEST, Artifact, Store, read_artifact
from model.evaluation.results import METRICS_FILE

# Whatever a stage writes that no manifest lists, or none yet. Any other file is the user's. A cut write adds a suffix.
_WRITTEN = re.compile(
    r"""(
    (train/|heldout/)?[\w-]+-\d{5,}(-\d{4,})?\.parquet | (validation|test|vectors|predictions|documents)\.parquet
    | (sizes|metrics|details|verdicts|files|cross-validation|fitted-cases)\.json | fingerprints\.txt | report\.html
    | learned\.(json|safetensors) | scorer\.py | inputs/\w+/[\w.]+ | (best/|inputs/\w+/)?modules/[\w/]+\.py
    | (best/)?(model\.safetensors|tokenizer\.model|config\.json|system\.json|network\.py) | best/heldout\.json
    | logs/(curves\.json|events\.out\.tfevents\.0\.storycloze)
    | (resume|work/checkpoints)/step-\d+-[0-9a-f]+\.safetensors
    | work/(basis|recipe\.json|adopted\.json|(?!checkpoints/).+/.+) | manifest\.json
    )(\.[0-9a-f]{8}\.partial)?""",
    re.VERBOSE,
)


class Garbage(NamedTuple):
    stage: str
    folder: str
    reason: str
    names: list[str]
    size: int
    # The files that stay, because storycloze did not write them.
    spared: list[str]


def keepsake(store: str, stage: str, folder: str, name: str) -> str:
    """Where a removed artifact's manifest or metrics stay, for the history of runs."""
    return f"{store}/removed/{stage}/{files.name_of(folder)}.{name}"


def find_garbage(
    store: Store, stages: Iterable[str], keep: int | None = None, forget: Sequence[str] = ()
) -> list[Garbage]:
    # Listed before the runs are read, so that a run which starts meanwhile has no folder among them.
    attempts = [(stage, folder) for stage in stages for folder in store.attempts(stage)]
    kept = retention(store, keep, forget)
    found = [
        _garbage(stage, folder, reason)
        for stage, folder in attempts
        if (reason := _why_unwanted(store, kept, stage, folder))
    ]
    store.digests.save()
    return found


def _why_unwanted(store: Store, kept: Retention, stage: str, folder: str) -> str | None:
    if kept.is_wanted(files.name_of(folder)) or (files.is_local(folder) and os.path.islink(folder)):
        return None
    makers = _makers(store, kept, stage, folder)
    if makers and all(name in kept.given_up for name in makers):
        return kept.given_up[makers[-1]]
    return None


def _makers(store: Store, kept: Retention, stage: str, folder: str) -> list[str]:
    """The runs that made it. One that was copied in, or put back after its removal, has none that is known here."""
    if not files.exists(f"{folder}/{MANIFEST}"):
        return list(filter(None, store.claimants(folder)))
    artifact = read_artifact(folder)
    if not artifact or _was_put_back(store, stage, artifact):
        return []
    if "run" in artifact.manifest:
        return [artifact.manifest["run"]]
    name = files.name_of(folder)  # The first release's manifests name no run.
    return [run.name for run in kept.runs.values() if not run.command_line and run.artifacts.get(stage) == name]


def _was_put_back(store: Store, stage: str, artifact: Artifact) -> bool:
    removed = keepsake(store.url, stage, artifact.url, MANIFEST)
    return files.exists(removed) and files.read_json(removed) == artifact.manifest and not store.damage(artifact)


def _garbage(stage: str, folder: str, reason: str) -> Garbage:
    artifact, found = read_artifact(folder), files.listing(folder)
    ours = [name for name in found if _is_ours(artifact, folder, name)]
    size = sum(found[name]["size"] for name in ours)
    return Garbage(stage, folder, reason, ours, size, sorted(found.keys() - set(ours)))


def _is_extra(name: str) -> bool:
    return name.partition("/")[0] in (WORK, *EXTRAS)


def _is_ours(artifact: Artifact | None, folder: str, name: str) -> bool:
    if _is_behind_link(folder, name):
        return False
    if artifact and name != MANIFEST and not _is_extra(name):
        return name in artifact.manifest["files"]
    return bool(_WRITTEN.fullmatch(name))


def _is_behind_link(folder: str, name: str) -> bool:
    return files.is_local(folder) and os.path.realpath(f"{folder}/{name}") != f"{os.path.realpath(folder)}/{name}"


def remove_garbage(store: Store, garbage: Garbage, keep: int | None = None, forget: Sequence[str] = ()) -> bool:
    """False if a run has taken it up since it was found."""
    stage, folder, names = garbage.stage, garbage.folder, garbage.names
    if not _why_unwanted(store, retention(store, keep, forget), stage, folder):
        return False
    if MANIFEST not in names:
        store.spoil(folder)
    if METRICS_FILE in names:
        files.copy(f"{folder}/{METRICS_FILE}", keepsake(store.url, stage, folder, METRICS_FILE))
    # The manifest or the claims go last: by them, the next `gc` knows what an interrupted one has left.
    last = [MANIFEST] if MANIFEST in names else [BASIS, CLAIMS]
    others = [name for name in names if not name.startswith(tuple(last))]
    # Outputs go before extras, so that a half-removed artifact is seen to be damaged.
    files.remove_files([f"{folder}/{name}" for name in others if not _is_extra(name)])
    files.remove_files([f"{folder}/{name}" for name in others if _is_extra(name)])
    if MANIFEST in names:  # Not sooner: a whole artifact with such a copy is one that its user has put back.
        files.copy(f"{folder}/{MANIFEST}", keepsake(store.url, stage, folder, MANIFEST))
    for name in last:
        files.remove(f"{folder}/{name}")
    if not files.listing(folder):
        files.remove(folder)
    return True
