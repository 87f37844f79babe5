"""Finds the cases that occur in the text that a stored model was trained on.

A case is a story with candidate endings. An artifact is a stage's output folder, and the `cloze` artifact holds the
cases that were held out of training.
"""

from collections.abc import Iterator
from typing import NamedTuple

from common.cases import Case
from common.events import Log
from common.tables import TEXTS
from flows.graph.stage import role_of
from flows.store.artifact import Artifact, read_artifact
from flows.store.runs import read_run
from flows.store.store import Store
from model.evaluation.registry import SystemConfig
from pipelines.overlap.stage import find_in_text, were_held_out


class TrainingOverlap(NamedTuple):
    # The indices of the cases that occur in the training text.
    cases: set[int]
    # Whether all the training text could be searched. An exported model includes no text, and `gc` may remove text.
    is_complete: bool


def training_overlap(config: SystemConfig, cases: list[Case], log: Log) -> TrainingOverlap:
    # A supervised system's `fit` stage is not searched, because its training cases are scored by cross-validation.
    folders = [url for role, url in config.inputs.items() if role != "fit" or not config.system.supervised]
    lineage = [artifact for folder in folders for artifact in _lineage(read_artifact(folder))]
    by_role = {(role_of(artifact.manifest.stage), artifact.url) for artifact in lineage if artifact}
    overlapping: set[int] = set()
    for role, url in sorted(by_role):
        if role in TEXTS and not any(were_held_out(cases, url, cloze) for cloze in _cloze_artifacts_in_same_store(url)):
            log(f"Searching for the cases in the {role} that the model was trained on.")
            overlapping |= {overlap.case for overlap in find_in_text(cases, url)}
    return TrainingOverlap(overlapping, is_complete=all(lineage))


def _lineage(artifact: Artifact | None) -> Iterator[Artifact | None]:
    """Yields an artifact and, recursively, its inputs, stopping at text stages. Yields None for a missing input."""
    yield artifact
    if not artifact or role_of(artifact.manifest.stage) in TEXTS:
        return
    store = _store_of(artifact.url)
    record = read_run(store, artifact.manifest.run)
    run_artifacts = [read_artifact(record.folder(store, stage)) for stage in record.artifacts] if record else []
    by_digest = {other.digest(): other for other in run_artifacts if other and other.url != artifact.url}
    for name, digest in artifact.manifest.inputs.items():
        if not name.startswith("cloze"):
            yield from _lineage(by_digest.get(digest or ""))


def _cloze_artifacts_in_same_store(text: str) -> list[str]:
    return [artifact.url for artifact in Store(_store_of(text)).history("cloze")]


def _store_of(folder: str) -> str:
    return folder.rsplit("/", 2)[0]
