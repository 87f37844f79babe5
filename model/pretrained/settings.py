"""Declares the settings of the pretrained models, without importing transformers."""

from dataclasses import dataclass, field

from common.settings import setting
from model.settings import TrainSettings


@dataclass(frozen=True)
class LmSettings:
    model: str = setting(
        "openai-community/gpt2", "A Hugging Face causal language model: a name, `name@revision` or a folder."
    )
    precision: str = setting(
        "auto",
        "dtype of the model's weights for scoring. `auto` uses the checkpoint's dtype on a GPU, and float32 on a CPU.",
        choices=("auto", "float32", "bfloat16", "float16"),
    )


@dataclass(frozen=True)
class NliSettings:
    model: str = setting(
        "cross-encoder/nli-deberta-v3-base",
        "A Hugging Face natural language inference (NLI) model: a name, `name@revision` or a folder.",
    )
    precision: str = setting(
        "auto",
        "Precision of the NLI model. `auto` runs DeBERTa-v3 in 16 bits on a GPU, or on a CPU that supports bfloat16.",
        choices=("auto", "float32"),
    )


@dataclass(frozen=True)
class EncoderSettings:
    model: str = setting(
        "sentence-transformers/all-MiniLM-L6-v2",
        "A Hugging Face encoder, whose mean-pooled output is the sentence vector: a name, `name@revision` or a folder.",
    )


@dataclass(frozen=True)
class TuneSettings(TrainSettings):
    frozen: float = setting(
        0.0, "Fraction of the weights to freeze, starting from the input side.", minimum=0, maximum=0.99
    )
    # These defaults make evaluation cheaper than in the other stages, because a large model is slow on a CPU.
    heldout_pairs: int = setting(250, "Number of held-out pairs on which perplexity is measured.", minimum=1)
    heldout_steps: int = setting(100, "Steps between held-out evaluations.", minimum=1, operational=True)
    # These inherited settings are fixed, because tuning uses an unweighted loss and does not measure the context gain
    # (how much the right context lowers the loss).
    token_weights: str = field(default="sum", init=False)
    sentence_weights: bool = field(default=False, init=False)
    anchor: float = field(default=0.0, init=False)
    negatives: int = field(default=0, init=False)
    patience: int = field(default=0, init=False)
