"""What the one training loop needs of a network, and the parts that the built-in ones share."""

from abc import abstractmethod
from dataclasses import replace
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from model.data.batches import Batch, Batcher, Bucket
from model.networks.noise import draw, dropout
from model.networks.output import Bonus, weighted_token_loss
from model.settings import NetworkSettings
from model.tokenizer import NO_LIMIT, Tokenizer


class Decoded(NamedTuple):
    """One row for each real token of a batch's targets."""

    features: Tensor  # what `token_loss` makes the token's chances from
    tokens: Tensor
    target: Tensor  # which target the token belongs to
    place: Tensor  # its place in that target
    token_scores: Tensor  # equation 6, before the softmax
    target_scores: Tensor  # equation 7, before the softmax; one for each target
    bonus: Bonus | None


class Network(nn.Module):
    # Whether it reads a chain as one sequence.
    flat = False
    # Whether its loss sets each target against all the others of the step.
    with_all_targets = False

    def __init__(self, settings: NetworkSettings, vocab_size: int) -> None:
        super().__init__()
        self.settings, self.vocab_size = settings, vocab_size

    @property
    def dtype(self) -> torch.dtype:
        """Of its weights."""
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
            with_all_targets=self.with_all_targets,
            with_mentions=self.settings.repeat_bonus,
        )

    def scoring_batcher(self, tokenizer: Tokenizer, device: torch.device) -> Batcher:
        """Only training cuts a sentence, to bound its memory."""
        return replace(self.batcher(tokenizer, device), max_tokens=NO_LIMIT)


class Generative(Network):
    """Called on a batch, it gives a Decoded."""

    @abstractmethod
    def token_loss(self, decoded: Decoded, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The weighted sum of the tokens' losses, and each token's loss without a gradient."""


class Ranker(Network):
    """Called on a batch, it gives each target a score."""

    @abstractmethod
    def loss(self, batch: Batch, negatives: int) -> Tensor:
        """The batch's part of the whole step's mean. Each true target is followed by so many false ones."""


class WithEmbedding(Network):
    def __init__(self, settings: NetworkSettings, vocab_size: int) -> None:
        super().__init__(settings, vocab_size)
        self.embedding = nn.Parameter(torch.randn(vocab_size, settings.embedding) * settings.embedding**-0.5)

    def embed(self, tokens: list[Tensor], keys: list[Tensor] | None = None) -> list[Tensor]:
        """Each part is [time, sentences], and its keys [sentences]."""
        # One look-up for all buckets: each look-up's gradient is a table as large as the embedding.
        vectors = functional.embedding(torch.cat([part.flatten() for part in tokens]), self.embedding)
        vectors = vectors * self.settings.embedding**0.5
        if keys and self.training:
            by_token = [draw(key, len(part), "time").T.flatten() for key, part in zip(keys, tokens, strict=True)]
            vectors = dropout(vectors, torch.cat(by_token), self.settings.embedding_dropout, "embedding")
        parts = vectors.split([part.numel() for part in tokens])
        return [vector.view(*part.shape, -1) for vector, part in zip(parts, tokens, strict=True)]

    def embed_buckets(self, buckets: list[Bucket]) -> list[Tensor]:
        return self.embed([bucket.tokens for bucket in buckets], [bucket.keys for bucket in buckets])


class WithTiedSoftmax(WithEmbedding, Generative):
    def __init__(self, settings: NetworkSettings, vocab_size: int) -> None:
        super().__init__(settings, vocab_size)
        self.bias = nn.Parameter(torch.zeros(vocab_size), requires_grad=settings.output_bias)

    def token_loss(self, decoded: Decoded, weights: Tensor) -> tuple[Tensor, Tensor]:
        return weighted_token_loss(decoded.features, self.embedding, self.bias, decoded.tokens, weights, decoded.bonus)
