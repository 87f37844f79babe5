"""Defines the interface between a network and the training loop, and the parts that built-in networks share.

A target is a sentence to predict from the sentences before it. A bucket is a padded group of sentences of similar
length. "The paper" is Wang et al. 2019.
"""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from model.data.batches import Batch, Batcher, Bucket, Sequences
from model.networks.output import LogitBonus, weighted_token_loss
from model.networks.stateless_rng import dropout, random_bits
from model.settings import NetworkSettings
from model.tokenizer import NO_LIMIT, Tokenizer


class DecoderOutput(NamedTuple):
    """Holds one row for each non-padding token of a batch's targets."""

    features: Tensor  # what `token_loss` computes the logits from
    tokens: Tensor
    target: Tensor  # which target the token belongs to
    token_index: Tensor  # the token's index in that target
    token_scores: Tensor  # the token's loss weight before the softmax (the paper's equation 6)
    target_scores: Tensor  # one per target: its loss weight before the softmax (the paper's equation 7)
    bonus: LogitBonus | None
    bag_losses: Tensor | None = None  # each token's loss under the bag-of-words head, if there is one

    @classmethod
    def unweighted(cls, features: Tensor, sequences: Sequences, pairs: int) -> Self:
        """Returns the output of a network that learns no loss weights. All token and target scores are zero."""
        return cls(
            features=features,
            tokens=sequences.tokens,
            target=sequences.target,
            token_index=sequences.token_index,
            token_scores=features.new_zeros(len(features)),
            target_scores=features.new_zeros(pairs),
            bonus=None,
        )


class Network(nn.Module):
    """The base class of every network that the training loop can train."""

    # Whether the network reads a chain (a run of consecutive sentences) as one token sequence.
    flat = False
    # Whether the loss uses the step's other targets as in-batch negatives.
    with_candidates = False
    # The network reads at most this many of a context's last sentences. None means that it reads them all.
    context_window: int | None = None

    def __init__(self, settings: NetworkSettings, vocab_size: int) -> None:
        super().__init__()
        self.settings = settings
        self.vocab_size = vocab_size

    @property
    def dtype(self) -> torch.dtype:
        return next(self.parameters()).dtype

    @classmethod
    def create(cls, settings: NetworkSettings, tokenizer: Tokenizer) -> Self:
        return cls(settings, len(tokenizer))

    def batcher(self, tokenizer: Tokenizer, device: torch.device) -> Batcher:
        return Batcher(
            tokenizer,
            self.settings.max_tokens,
            device,
            flat=self.flat,
            with_candidates=self.with_candidates,
            with_context_tokens=self.settings.repeat_bonus,
        )

    def scoring_batcher(self, tokenizer: Tokenizer, device: torch.device) -> Batcher:
        """Returns a batcher that truncates nothing. Only training truncates sentences, to bound its memory."""
        return replace(self.batcher(tokenizer, device), max_tokens=NO_LIMIT)


class Generative(Network):
    """A generative network maps a batch to a DecoderOutput."""

    @abstractmethod
    def token_loss(self, decoded: DecoderOutput, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the weighted sum of the token losses, and the individual token losses, which are detached."""


class Ranker(Network):
    """A ranker scores each target of a batch directly, instead of predicting the target's tokens."""

    @abstractmethod
    def loss(self, batch: Batch, negatives: int) -> Tensor:
        """Returns this micro-batch's contribution to the mean loss of the optimizer step.

        In the batch, each true target is followed by `negatives` negative examples.
        """


def in_batch_loss(batch: Batch, logits: list[Tensor]) -> Tensor:
    """Returns a ranker's softmax loss, given a [targets, candidates] tensor for each item of `batch.candidates`."""
    losses = [
        functional.cross_entropy(scores, candidates.labels, reduction="sum")
        for scores, candidates in zip(logits, batch.candidates, strict=True)
    ]
    return torch.stack(losses).sum() / batch.global_batch.pairs


class WrappedLm(nn.Module):
    """Holds a pretrained language model in `lm`, so that the training loop can evaluate it."""

    def __init__(self, lm: Any) -> None:
        super().__init__()
        self.lm = lm

    @abstractmethod
    def total_loss(self, batch: Batch) -> Tensor:
        """Returns the negative log-likelihood of the batch's targets, summed over their tokens."""


class WithEmbedding(Network):
    def __init__(self, settings: NetworkSettings, vocab_size: int) -> None:
        super().__init__(settings, vocab_size)
        self.embedding = nn.Parameter(torch.randn(vocab_size, settings.embedding) * settings.embedding**-0.5)

    def embed(self, tokens: list[Tensor], keys: list[Tensor] | None = None) -> list[Tensor]:
        """Returns the embeddings of each [time, sentences] tensor of tokens. `keys` seed the dropout masks."""
        # Use one look-up for all buckets, because each look-up allocates a gradient as large as the whole embedding.
        vectors = functional.embedding(torch.cat([part.flatten() for part in tokens]), self.embedding)
        vectors = vectors * self.settings.embedding**0.5
        if keys and self.training:
            token_keys = [
                random_bits(sentence_keys, len(part), "time").T.flatten()
                for sentence_keys, part in zip(keys, tokens, strict=True)
            ]
            vectors = dropout(vectors, torch.cat(token_keys), self.settings.embedding_dropout, "embedding")
        parts = vectors.split([part.numel() for part in tokens])
        return [vector.view(*part.shape, -1) for vector, part in zip(parts, tokens, strict=True)]

    def embed_buckets(self, buckets: list[Bucket]) -> list[Tensor]:
        return self.embed([bucket.tokens for bucket in buckets], [bucket.keys for bucket in buckets])


class WithTiedSoftmax(WithEmbedding, Generative):
    def __init__(self, settings: NetworkSettings, vocab_size: int) -> None:
        super().__init__(settings, vocab_size)
        self.bias = nn.Parameter(torch.zeros(vocab_size), requires_grad=settings.output_bias)

    def token_loss(self, decoded: DecoderOutput, weights: Tensor) -> tuple[Tensor, Tensor]:
        return weighted_token_loss(decoded.features, self.embedding, self.bias, decoded.tokens, weights, decoded.bonus)
