"""Implements a deep structured semantic model, which embeds contexts and endings as bags of letter trigrams."""

import zlib
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from model.data.batches import Batch, Bucket
from model.networks.base import Ranker, WithEmbedding, in_batch_loss
from model.settings import NetworkSettings
from model.tokenizer import END, PAD, Tokenizer

# Trigrams are hashed into this many rows of the embedding. Row 0 is for padding.
TRIGRAM_ROWS = 2**14
# Each word's list of trigrams is padded or truncated to this length.
WORD_TRIGRAMS = 12
# Scales the cosine similarities before the softmax.
INVERSE_TEMPERATURE = 10


def _trigrams(word: str) -> list[int]:
    delimited = f"#{word}#"
    rows = [1 + zlib.crc32(delimited[i : i + 3].encode()) % (TRIGRAM_ROWS - 1) for i in range(len(word))]
    return (rows + [PAD] * WORD_TRIGRAMS)[:WORD_TRIGRAMS]


class Dssm(WithEmbedding, Ranker):
    trigrams: Tensor
    with_candidates = True

    def __init__(self, settings: NetworkSettings, vocab_size: int) -> None:
        super().__init__(settings, TRIGRAM_ROWS)
        self.register_buffer("trigrams", torch.zeros(vocab_size, WORD_TRIGRAMS, dtype=torch.long))
        width = settings.embedding
        hidden = settings.hidden
        self.towers = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), nn.Linear(width, hidden), nn.Tanh(), nn.Linear(hidden, hidden))
            for _ in ("context", "ending")
        )

    @classmethod
    def create(cls, settings: NetworkSettings, tokenizer: Tokenizer) -> Self:
        network = super().create(settings, tokenizer)
        words = tokenizer.ids_to_tokens(list(range(END + 1, len(tokenizer))))
        network.trigrams[END + 1 :] = torch.tensor(list(map(_trigrams, words)))
        return network

    def bags(self, buckets: list[Bucket]) -> Tensor:
        """Returns the sum of each sentence's trigram embeddings. A bucket is a padded group of sentences."""
        bags = (self.trigrams[bucket.tokens.T].flatten(1) for bucket in buckets)
        return torch.cat([functional.embedding_bag(bag, self.embedding, mode="sum", padding_idx=PAD) for bag in bags])

    def contexts(self, batch: Batch) -> Tensor:
        """Returns the context vector of each target."""
        sentence_bags = functional.embedding(batch.grid.T, self.bags(batch.contexts))
        # Prepend a row of zeros, which is the sum for an empty context.
        prefix_sums = functional.pad(sentence_bags.cumsum(1), (0, 0, 1, 0))
        context_bags = prefix_sums[batch.target_chain, batch.target_position]
        return functional.normalize(self.towers[0](context_bags).float())

    def endings(self, buckets: list[Bucket]) -> Tensor:
        return functional.normalize(self.towers[1](self.bags(buckets)).float())

    def forward(self, batch: Batch) -> Tensor:
        return (self.contexts(batch) * self.endings(batch.targets).index_select(0, batch.target_order)).sum(1)

    def loss(self, batch: Batch, negatives: int) -> Tensor:
        """Returns the softmax loss. The step's other targets serve as in-batch negatives; `negatives` is ignored."""
        contexts = self.contexts(batch)
        logits = []
        for candidates in batch.candidates:
            cosines = contexts.index_select(0, candidates.targets) @ self.endings([candidates.sentences]).T
            logits.append(INVERSE_TEMPERATURE * cosines.float())
        return in_batch_loss(batch, logits)
