"""Opens external artifacts: those passed with `--use`, and the models that `continue_from` trains further.

An artifact is a stage's output folder. `--use STAGE=URL` supplies one, so that the stage is not built.
"""

from fnmatch import filter as matching

from common.errors import InputError
from common.tables import SPLITS
from flows.config.data_folder import NONE
from flows.config.schema import Settings, sets_of
from flows.graph.stage import Stage
from flows.store.artifact import Artifact
from flows.store.store import Store


def read_given_artifact(store: Store, stage: Stage, url: str) -> Artifact:
    artifact = store.open(url)
    if not matching(artifact.manifest.files, stage.outputs[0]):
        raise InputError(
            f"--use {stage.name}={url}: that folder has no {stage.outputs[0]}. "
            f"Use the folder that `storycloze path {stage.name}` prints on the machine that built it."
        )
    return artifact


def continued_model(store: Store, stage: Stage) -> Artifact:
    artifact = store.open(stage.continue_from)
    if stage.outputs[0] not in artifact.manifest.files:
        raise InputError(
            f"{stage.role}.continue_from: {stage.continue_from} has no {stage.outputs[0]}. "
            f"Use the folder that `storycloze path {stage.name}` prints."
        )
    return artifact


def check_given_artifacts(used: dict[str, Artifact], settings: Settings) -> None:
    """Rejects `--use` artifacts that are incompatible with each other or with the settings."""
    tokenizers = {
        name: used[name].digest("tokenizer.model")
        for name in ("bpe", "pretrain", "finetune")
        if name in used and "tokenizer.model" in used[name].manifest.files
    }
    if len(set(tokenizers.values())) > 1:
        raise InputError(
            f"The --use artifacts for {' and '.join(tokenizers)} contain different tokenizers. "
            "A model includes its own tokenizer, so pass only the last of these stages to --use."
        )
    if cloze := used.get("cloze"):
        for name, case_set in sets_of(settings).items():
            if name not in SPLITS and case_set.path != NONE and f"{name}.parquet" not in cloze.manifest.files:
                raise InputError(f"--use cloze: that artifact has no set {name}. Rebuild it with sets.{name}.path.")
