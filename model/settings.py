"""Declares the settings of the tokenizer, the networks and training, without importing torch."""

from dataclasses import dataclass
from typing import Any

from common.settings import setting

# The classes are named instead of imported, so that editing one architecture does not change the others' cache keys.
ARCHITECTURES = {
    "hierarchical": "model.networks.hierarchical.HierarchicalNetwork",
    "flat-encoder": "model.networks.flat.FlatEncoder",
    "language-model": "model.networks.flat.LanguageModel",
    "discriminator": "model.networks.discriminators.Discriminator",
    "adversarial": "model.networks.discriminators.Adversarial",
    "dssm": "model.networks.dssm.Dssm",
    "dual-encoder": "model.networks.dual_encoder.DualEncoder",
}
# A network beyond these limits would not fit in any machine's memory.
MAX_WIDTH = 2**16
MAX_LAYERS = 1000
# The most context sentences that a prepared pair can have.
MAX_CONTEXT = 20


@dataclass(frozen=True)
class BpeSettings:
    vocab_size: int = setting(2000, "Vocabulary size, including 256 single-byte tokens.", minimum=300, maximum=10**9)
    sample_sentences: int = setting(500_000, "Maximum number of sentences that the tokenizer is trained on.", minimum=1)
    use_stories: bool = setting(True, "Draw up to half of the tokenizer's training sentences from ROCStories.")
    lowercase: bool = setting(True, "Convert text to lower case, as BookCorpus does.")
    seed: int = setting(0, "Random seed for sampling the tokenizer's training sentences.", minimum=0)
    words: bool = setting(False, "Use whole words, not subwords: the most frequent words of the stories.")
    min_count: int = setting(3, "With `words`, leave out the words that occur less often than this.", minimum=1)
    mask_names: bool = setting(False, "With `words`, replace every name and personal pronoun with one token.")


@dataclass(frozen=True)
class NetworkSettings:
    architecture: str = setting(
        "hierarchical",
        "The network architecture: a built-in name, or your own class as `file.py:Class`.",
        choices=tuple(ARCHITECTURES),
        or_class=True,
    )
    embedding: int = setting(
        128, "Size of the token embeddings, which are tied to the output layer.", minimum=1, maximum=MAX_WIDTH
    )
    hidden: int = setting(128, "Hidden size of the decoder and the document encoder.", minimum=1, maximum=MAX_WIDTH)
    sentence_hidden: int = setting(
        64, "Hidden size of each direction of the sentence encoder.", minimum=1, maximum=MAX_WIDTH
    )
    sentence_layers: int = setting(1, "Number of LSTM layers in the sentence encoder.", minimum=1, maximum=MAX_LAYERS)
    document_layers: int = setting(1, "Number of LSTM layers in the document encoder.", minimum=1, maximum=MAX_LAYERS)
    decoder_layers: int = setting(1, "Number of LSTM layers in the decoder.", minimum=1, maximum=MAX_LAYERS)
    attention: bool = setting(
        True, "Use attention over the context (equation 5 of the paper). If false, use the mean of the context."
    )
    output_bias: bool = setting(True, "Add a learned bias to each token's logit. Not in the paper.")
    normalise: bool = setting(True, "Apply layer normalisation to sentence vectors. Not in the paper.")
    shortcut: bool = setting(
        True, "Add each sentence's vector to the document encoder's state for that sentence. Not in the paper."
    )
    residual: bool = setting(
        False, "Add a residual connection around each LSTM layer except the first. Not in the paper."
    )
    repeat_bonus: bool = setting(
        False,
        "Learn a logit bonus for tokens that occur in the context. The bonus is used in training and left out in "
        "scoring. Not in the paper.",
    )
    bag_of_words: float = setting(
        0.0, "Weight of an auxiliary loss that predicts the target's tokens in any order. Not in the paper.", minimum=0
    )
    embedding_dropout: float = setting(0.1, "Dropout rate of the embeddings.", minimum=0, maximum=0.99)
    dropout: float = setting(
        0.1, "Dropout rate of the LSTM outputs. All time steps share one mask.", minimum=0, maximum=0.99
    )
    max_tokens: int = setting(
        128, "Maximum number of tokens per sentence in training and in generation.", minimum=2, maximum=10**5
    )
    options: dict[str, Any] = setting({}, "Keyword arguments for the constructor of your own network class.")


@dataclass(frozen=True)
class TrainSettings:
    steps: int = setting(100, "Number of optimizer steps, including warm-up.", minimum=0)
    max_epochs: float = setting(
        0.0,
        "Train for at most about this many epochs, even if `steps` is higher. If this limit applies, warm-up takes at "
        "most a tenth of the steps. 0 means no limit.",
        minimum=0,
    )
    batch_pairs: int = setting(
        160,
        "Batch size, in (context, target) pairs. A step takes whole chains (runs of consecutive sentences) until it "
        "has at least this many pairs.",
        minimum=1,
        maximum=10**7,
    )
    data_fraction: float = setting(
        1.0,
        "Fraction of the training documents to train on. A smaller fraction is a subset of a larger one. The held-out "
        "text and the tokenizer stay the same.",
        minimum=1e-6,
        maximum=1,
    )
    accumulation: int = setting(
        1,
        "Gradient accumulation: the number of micro-batches per process in each optimizer step.",
        minimum=1,
        maximum=10**5,
        operational=True,
    )
    optimizer: str = setting("adamw", "The optimizer.", choices=("adamw", "adadelta", "muon"))
    learning_rate: float = setting(8e-3, "The peak learning rate, at the end of warm-up.", minimum=0)
    warmup_steps: int = setting(
        20, "Number of steps over which the learning rate rises linearly to its peak.", minimum=0
    )
    decay: float = setting(
        1.0,
        "Fraction of the steps, at the end of training, over which the learning rate decays linearly to 0.",
        minimum=0,
        maximum=1,
    )
    weight_decay: float = setting(0.0, "Decoupled weight decay of AdamW and Muon.", minimum=0)
    l1: float = setting(0.0, "Weight of the L1 penalty.", minimum=0)
    l2: float = setting(0.0, "Weight of the L2 penalty.", minimum=0)
    clip: float = setting(5.0, "Maximum gradient norm. 0 disables gradient clipping.", minimum=0)
    token_weights: str = setting(
        "sum",
        "How the token losses of a target are combined: `sum` (equation 3 of the paper), `mean`, or a weighted sum "
        "with `learned` (equation 6), `geometric` (equation 10) or `arithmetic` (equation 11) weights.",
        choices=("sum", "mean", "learned", "geometric", "arithmetic"),
    )
    sentence_weights: bool = setting(False, "Learn a loss weight for each target in a chain (equation 7 of the paper).")
    anchor: float = setting(
        10.0,
        "Strength of the KL penalty that keeps learned loss weights near uniform. 0 gives the paper's loss.",
        minimum=0,
    )
    no_context_share: float = setting(
        0.0, "Fraction of chains whose last target is also trained on with an empty context.", minimum=0, maximum=1
    )
    min_context: int = setting(
        0, "Train only on targets that have at least this many context sentences.", minimum=0, maximum=MAX_CONTEXT
    )
    max_context: int = setting(
        MAX_CONTEXT, "Maximum number of context sentences before a target.", minimum=1, maximum=MAX_CONTEXT
    )
    endings_only: bool = setting(False, "Train only on the last target of each chain.")
    negatives: int = setting(
        0,
        "Number of negative examples sampled for each true target. Only for the `discriminator` architecture.",
        minimum=0,
        maximum=10**5,
    )
    precision: str = setting(
        "auto",
        "Precision of training. `auto` uses mixed precision on a GPU, or on a CPU that supports bfloat16.",
        choices=("auto", "float32", "mixed"),
    )
    seed: int = setting(0, "Random seed for the initial weights, the data order and dropout.", minimum=0)
    heldout_pairs: int = setting(2000, "Number of held-out pairs on which perplexity is measured.", minimum=1)
    continue_from: str = setting(
        "",
        "The folder of a finished model to continue training. Its content is part of the cache key. `steps` is then "
        "the total, including the steps already taken.",
        operational=True,
    )
    log_steps: int = setting(20, "Steps between logged points of the loss curve.", minimum=1, operational=True)
    heldout_steps: int = setting(50, "Steps between held-out evaluations.", minimum=1, operational=True)
    patience: int = setting(
        20_000,
        "Stop training if, for this many steps, giving the network the true context has not lowered the held-out "
        "loss. 0 disables this check.",
        minimum=0,
        operational=True,
    )
    checkpoint_steps: int = setting(1000, "Steps between checkpoints.", minimum=1, operational=True)
    checkpoint_seconds: float = setting(300.0, "Seconds between checkpoints.", minimum=1, operational=True)


@dataclass(frozen=True)
class EvaluateSettings:
    generated: int = setting(500, "Number of cases for which an ending is generated, to compute BLEU.", minimum=0)
    explained: int = setting(10_000, "Number of cases per set that the report explains word by word.", minimum=0)


@dataclass(frozen=True)
class ComputeSettings:
    device: str = setting(
        "auto",
        "The device that networks run on. `auto` uses a GPU if one is available.",
        choices=("auto", "cpu", "cuda"),
        operational=True,
    )
    threads: int = setting(
        0, "Number of CPU threads per training process. 0 uses all cores.", minimum=0, maximum=1024, operational=True
    )
    processes: int = setting(
        0, "Number of training processes. 0 starts one per GPU.", minimum=0, maximum=1024, operational=True
    )
    side_by_side: int = setting(
        1, "Maximum number of training stages that run at the same time.", minimum=1, operational=True
    )
    torchrun: tuple[str, ...] = setting((), "Options for torchrun, to train on several machines.", operational=True)
    image: str = setting("", "The Docker image to train in. Equivalent to `--image`.", operational=True)
