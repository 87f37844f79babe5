"""Declares the settings of the baselines, without importing their libraries."""

from dataclasses import dataclass

from common.settings import setting


@dataclass(frozen=True)
class TaggerSettings:
    model: str = setting("en_core_web_sm", "The spaCy model that tags and parses: a name or a folder.")


@dataclass(frozen=True)
class VectorsSettings:
    spacy_model: str = setting(
        "auto",
        "A spaCy model with word vectors; `auto` for `en_core_web_lg` or `_md`, if installed; empty to learn them.",
    )
    words: int = setting(20_000, "The most words that get a vector.", minimum=2)
    width: int = setting(100, "Width of learned vectors.", minimum=1, maximum=2**16)
    sample_sentences: int = setting(100_000, "The most sentences to learn them from.", minimum=2)
    window: int = setting(5, "How far apart two words may be to count as neighbours.", minimum=1, maximum=100)
    across_sentences: bool = setting(False, "Neighbours may stand in different sentences of a passage.")
    use_pairs: bool = setting(True, "Learn from the pairs as well as the stories.")


@dataclass(frozen=True)
class ChainsSettings:
    sample_sentences: int = setting(50_000, "The most sentences of training text to parse.", minimum=1)


@dataclass(frozen=True)
class CnnSettings:
    filters: int = setting(100, "Filters of width 3.", minimum=1, maximum=2**16)
    passes: int = setting(6, "Epochs over the validation set.", minimum=1)
    seed: int = setting(0, "Seed of the weights and the order.", minimum=0)
