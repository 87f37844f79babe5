"""Gives Srinivasan et al.'s network the vectors of a pretrained sentence encoder."""

from functools import lru_cache

import torch
from torch import Tensor

from common.cases import Case
from common.job import Config
from model.baselines.srinivasan import Srinivasan
from model.pretrained.encoder import SentenceEncoder

# The number of sentence vectors to cache. Without a cache, cross-validation would encode each sentence seven times.
CACHED_SENTENCES = 50_000


class OnPretrainedEncoder(Srinivasan):
    def __init__(self, config: Config, seed: int = 0) -> None:
        super().__init__(config)
        encoder = SentenceEncoder(config)
        self._encoder = encoder
        self._cached_encode = lru_cache(CACHED_SENTENCES)(lambda sentence: encoder.encode([sentence]))
        self.width = encoder.width
        self.seed = seed
        self.note = encoder.model.provenance()
        self.contaminated = encoder.model.is_contaminated()

    def encode(self, sentences: list[str]) -> Tensor:
        return torch.cat(list(map(self._cached_encode, sentences)))

    def truncates(self, case: Case) -> bool:
        return self._encoder.truncates([*case.context[-1:], *case.endings])
