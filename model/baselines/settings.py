"""Declares the settings of the baselines, without importing their libraries."""

from dataclasses import dataclass

from common.settings import setting


@dataclass(frozen=True)
class TaggerSettings:
    model: str = setting("en_core_web_sm", "Name or folder of the spaCy model used for tagging and parsing.")


@dataclass(frozen=True)
class VectorsSettings:
    spacy_model: str = setting(
        "auto",
        "spaCy model to take word vectors from. `auto` uses `en_core_web_lg` or `en_core_web_md` if one is installed. "
        "If empty, the vectors are learned from the training text.",
    )
    words: int = setting(20_000, "Maximum number of words that get a vector.", minimum=2)
    width: int = setting(100, "Dimension of learned vectors.", minimum=1, maximum=2**16)
    sample_sentences: int = setting(100_000, "Maximum number of sentences to learn the vectors from.", minimum=2)
    window: int = setting(5, "Maximum distance, in words, between two co-occurring words.", minimum=1, maximum=100)
    across_sentences: bool = setting(False, "Let the co-occurrence window span the sentences of a passage.")
    use_pairs: bool = setting(True, "Learn the vectors from the pairs as well as the stories.")


@dataclass(frozen=True)
class ChainsSettings:
    sample_sentences: int = setting(
        50_000, "Maximum number of sentences to parse for the baselines that use narrative event chains.", minimum=1
    )


@dataclass(frozen=True)
class CnnSettings:
    filters: int = setting(100, "Number of convolution filters (kernel size 3).", minimum=1, maximum=2**16)
    passes: int = setting(6, "Number of epochs over the validation set.", minimum=1)
    seed: int = setting(0, "Random seed for the initial weights and the order of the cases.", minimum=0)
