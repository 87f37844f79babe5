"""Maps the short names of the built-in scorers to their classes, and defines `SystemSpec`, which describes a system."""

from collections.abc import Container
from dataclasses import asdict, dataclass, field
from typing import Any

from common.job import Config
from common.user_code import is_user_class

# Never rename or remove a key, because users' model folders store the keys. A class's import path may change.
SCORERS = {
    "bag-of-words": "model.baselines.logistic.BagOfWords",
    "cai": "model.baselines.cai.Cai",
    "chaturvedi": "model.baselines.linguistic.Chaturvedi",
    "cnn": "model.baselines.cnn.Cnn",
    "ensemble": "model.evaluation.ensemble.Ensemble",
    "entailment": "model.pretrained.nli.Entailment",
    "first": "model.baselines.first.First",
    "lin": "model.baselines.linguistic.Lin",
    "mean-embedding": "model.baselines.embeddings.MeanEmbedding",
    "mihaylov": "model.baselines.mihaylov.Mihaylov",
    "narrative-chains": "model.baselines.events.NarrativeChains",
    "neural": "model.evaluation.neural.Neural",
    "pretrained-lm": "model.pretrained.system.PretrainedLm",
    "sentence-lm": "model.pretrained.sentence_lm.SentenceLm",
    "srinivasan": "model.baselines.srinivasan.OnSkipThought",
    "srinivasan-pretrained": "model.pretrained.srinivasan.OnPretrainedEncoder",
    "tuned-entailment": "model.pretrained.linear_probe.TunedEntailment",
    "uw": "model.baselines.uw.Combined",
    "uw-lm": "model.baselines.uw.LanguageModelFeatures",
    "uw-style": "model.baselines.style.Style",
    "word-similarity": "model.baselines.embeddings.WordSimilarity",
}
# The stages whose output is a model. A system's folder gets a copy of each model that the system uses. The other stages
# output text or cases (stories with candidate endings).
MODEL_INPUTS = ("bpe", "pretrain", "finetune", "tune", "vectors")


def inputs_with_role(inputs: dict[str, str], roles: Container[str]) -> dict[str, str]:
    """Returns the inputs that have one of the roles. For example, `finetune-scratch` has the role `finetune`."""
    return {name: folder for name, folder in inputs.items() if name.partition("-")[0] in roles}


@dataclass(frozen=True)
class SystemSpec:
    name: str
    # A name in SCORERS, or a user's `file.py:Class`.
    scorer: str
    supervised: bool = False
    seed: int = 0
    # The training data: `pairs` (pretraining text), `stories` (fine-tuning text), or the name of a set of cases.
    fitted_on: str = ""
    # Keyword arguments for the scorer.
    options: dict[str, Any] = field(default_factory=dict)
    # The names of the sets of cases that the system scores, such as `test`. Empty means all sets.
    sets: list[str] = field(default_factory=list)

    @property
    def has_user_scorer(self) -> bool:
        return is_user_class(self.scorer)

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value not in ("", {}, [])}


@dataclass(frozen=True, kw_only=True)
class SystemConfig(Config):
    """Everything that is needed to load a system."""

    system: SystemSpec
