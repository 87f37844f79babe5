"""Declares the settings of the tokenizer, the networks and training, without importing torch."""

from dataclasses import dataclass
from typing import Any

from common.settings import setting

# By name, so that a model's cache key holds the code of its own architecture alone.
ARCHITECTURES = {
    "hierarchical": "model.networks.hierarchical.HierarchicalNetwork",
    "flat-encoder": "model.networks.flat.FlatEncoder",
    "language-model": "model.networks.flat.LanguageModel",
    "discriminator": "model.networks.discriminators.Discriminator",
    "adversarial": "model.networks.discriminators.Adversarial",
    "dssm": "model.networks.dssm.Dssm",
}
# No machine holds a network past these.
MAX_WIDTH, MAX_LAYERS = 2**16, 1000


@dataclass(frozen=True)
class BpeSettings:
    vocab_size: int = setting(2000, "Number of tokens, 256 of them single bytes.", minimum=300, maximum=10**9)
    sample_sentences: int = setting(500_000, "The most sentences to train the tokenizer on.", minimum=1)
    use_stories: bool = setting(True, "Draw up to half of the sample from ROCStories.")
    lowercase: bool = setting(True, "Fold case, as BookCorpus does.")
    seed: int = setting(0, "Seed of the sample.", minimum=0)
    words: bool = setting(False, "Instead of subwords, the commonest words that occur three times in the stories.")


@dataclass(frozen=True)
class NetworkSettings:
    architecture: str = setting(
        "hierarchical",
        "The network: your own as `file.py:Class`, or a built-in one.",
        choices=tuple(ARCHITECTURES),
        or_class=True,
    )
    embedding: int = setting(128, "Width of the tied embedding.", minimum=1, maximum=MAX_WIDTH)
    hidden: int = setting(128, "Width of the decoder and the document encoder.", minimum=1, maximum=MAX_WIDTH)
    sentence_hidden: int = setting(64, "Width of each direction of the sentence encoder.", minimum=1, maximum=MAX_WIDTH)
    sentence_layers: int = setting(1, "Layers in the sentence encoder.", minimum=1, maximum=MAX_LAYERS)
    document_layers: int = setting(1, "Layers in the document encoder.", minimum=1, maximum=MAX_LAYERS)
    decoder_layers: int = setting(1, "Layers in the decoder.", minimum=1, maximum=MAX_LAYERS)
    attention: bool = setting(True, "Attend over the context (equation 5); otherwise take its mean.")
    output_bias: bool = setting(True, "Add a learned bias to each token's logit. Not in the paper.")
    normalise: bool = setting(True, "Layer-normalise sentence vectors. Not in the paper.")
    shortcut: bool = setting(True, "Add each sentence's vector to its document state. Not in the paper.")
    residual: bool = setting(False, "Add each LSTM layer's input to its output, above the first. Not in the paper.")
    repeat_bonus: bool = setting(
        False, "Learn a bonus for the context's own tokens, and score without it. Not in the paper."
    )
    bag_of_words: float = setting(
        0.0, "Weight of a second loss, for predicting a target's tokens in any order. Not in the paper.", minimum=0
    )
    embedding_dropout: float = setting(0.1, "Dropout on embeddings.", minimum=0, maximum=0.99)
    dropout: float = setting(0.1, "Dropout on LSTM outputs, one mask for all steps.", minimum=0, maximum=0.99)
    max_tokens: int = setting(
        128, "The most tokens of a sentence in training and generating.", minimum=2, maximum=10**5
    )
    options: dict[str, Any] = setting({}, "Keyword arguments for a network of your own.")


@dataclass(frozen=True)
class TrainSettings:
    steps: int = setting(100, "Optimizer steps, warm-up included.", minimum=0)
    batch_pairs: int = setting(160, "A step takes whole chains until it has this many pairs.", minimum=1, maximum=10**7)
    accumulation: int = setting(
        1, "Micro-batches per process in each optimizer step.", minimum=1, maximum=10**5, operational=True
    )
    optimizer: str = setting("adamw", "The optimizer.", choices=("adamw", "adadelta", "muon"))
    learning_rate: float = setting(8e-3, "The peak learning rate, at the end of warm-up.", minimum=0)
    warmup_steps: int = setting(20, "Steps over which the learning rate rises.", minimum=0)
    decay: float = setting(
        1.0, "The last fraction of steps, over which the learning rate falls to 0.", minimum=0, maximum=1
    )
    weight_decay: float = setting(0.0, "Decoupled weight decay of AdamW and Muon.", minimum=0)
    l1: float = setting(0.0, "Weight of the L1 penalty.", minimum=0)
    l2: float = setting(0.0, "Weight of the L2 penalty.", minimum=0)
    clip: float = setting(5.0, "Largest gradient norm; 0 for no limit.", minimum=0)
    token_weights: str = setting(
        "sum",
        "How a target's token losses add up: equation 3, their mean, or equation 6, 10 or 11.",
        choices=("sum", "mean", "learned", "geometric", "arithmetic"),
    )
    sentence_weights: bool = setting(False, "Learn weights over a chain's targets (equation 7).")
    anchor: float = setting(10.0, "Pull of learned weights towards uniform; 0 is the paper's loss.", minimum=0)
    no_context_share: float = setting(
        0.0, "Fraction of chains whose last target is also trained with no context.", minimum=0, maximum=1
    )
    max_context: int = setting(20, "The most context sentences that a target sees.", minimum=1, maximum=20)
    endings_only: bool = setting(False, "Train on each chain's last target alone.")
    negatives: int = setting(
        0, "Negatives sampled for each true target; for a `discriminator`.", minimum=0, maximum=10**5
    )
    precision: str = setting(
        "auto", "`auto` is mixed on a GPU or a CPU with bfloat16.", choices=("auto", "float32", "mixed")
    )
    seed: int = setting(0, "Seed of the initial weights, the data order and dropout.", minimum=0)
    heldout_pairs: int = setting(2000, "Held-out pairs behind each perplexity.", minimum=1)
    continue_from: str = setting(
        "", "A finished model to train further, whose content is in the key; `steps` is the total.", operational=True
    )
    log_steps: int = setting(20, "Steps between points of the loss curve.", minimum=1, operational=True)
    heldout_steps: int = setting(50, "Steps between held-out evaluations.", minimum=1, operational=True)
    patience: int = setting(
        20_000, "Stop after this many steps with no context gain; 0 for never.", minimum=0, operational=True
    )
    checkpoint_steps: int = setting(1000, "Steps between checkpoints.", minimum=1, operational=True)
    checkpoint_seconds: float = setting(300.0, "Seconds between checkpoints.", minimum=1, operational=True)


@dataclass(frozen=True)
class EvaluateSettings:
    generated: int = setting(500, "Cases for which an ending is generated, for BLEU.", minimum=0)
    explained: int = setting(10_000, "Cases of each set whose token weights and attention the report shows.", minimum=0)


@dataclass(frozen=True)
class ComputeSettings:
    device: str = setting("auto", "Where networks run.", choices=("auto", "cpu", "cuda"), operational=True)
    threads: int = setting(
        0, "CPU threads of a training process; 0 for all.", minimum=0, maximum=1024, operational=True
    )
    processes: int = setting(0, "Training processes; 0 for one on each GPU.", minimum=0, maximum=1024, operational=True)
    side_by_side: int = setting(1, "Training stages that may run at once.", minimum=1, operational=True)
    torchrun: tuple[str, ...] = setting((), "Options for torchrun, to train on several machines.", operational=True)
    image: str = setting("", "A Docker image to train in; the same as `--image`.", operational=True)
