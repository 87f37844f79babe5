"""The hierarchical encoder-decoder of Wang et al. 2019, equations 1 to 5."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from model.data.batches import Batch, Bucket
from model.networks.layers import BiLstm, Lstm
from model.networks.output import Bonus, weighted_token_loss
from model.networks.repeats import RepeatBonus
from model.settings import NetworkSettings
from model.tokenizer import START


class Decoded(NamedTuple):
    """One row for each real token of a batch's targets, bucket after bucket."""

    features: Tensor  # what meets the embedding
    tokens: Tensor
    target: Tensor  # which target the token belongs to
    place: Tensor  # its place in that target
    token_scores: Tensor  # equation 6, before the softmax
    target_scores: Tensor  # equation 7, before the softmax; one for each target
    bonus: Bonus | None


class HierarchicalNetwork(nn.Module):
    def __init__(self, settings: NetworkSettings, vocab_size: int) -> None:
        super().__init__()
        self.settings = settings
        width, hidden, dropout = settings.embedding, settings.hidden, settings.dropout
        sentence_width = 2 * settings.sentence_hidden
        self.embedding = nn.Parameter(torch.randn(vocab_size, width) * width**-0.5)
        self.sentence_encoder = BiLstm(width, settings.sentence_hidden, settings.sentence_layers, dropout)
        self.sentence_norm = nn.LayerNorm(sentence_width) if settings.normalise else nn.Identity()
        self.document_encoder = Lstm(sentence_width, hidden, settings.document_layers, dropout)
        self.shortcut = nn.Linear(sentence_width, hidden, bias=False) if settings.shortcut else None
        self.start = nn.Parameter(torch.zeros(hidden))
        self.decoder = Lstm(width, hidden, settings.decoder_layers, dropout)
        self.projection = nn.Linear(2 * hidden, width, bias=False)
        self.bias = nn.Parameter(torch.zeros(vocab_size), requires_grad=settings.output_bias)
        self.repeats = RepeatBonus(hidden, vocab_size) if settings.repeat_bonus else None
        self.token_scorer = nn.Parameter(torch.zeros(hidden))
        self.target_scorer = nn.Parameter(torch.zeros(hidden))

    def embed(self, tokens: list[Tensor]) -> list[Tensor]:
        # One look-up for all buckets: each look-up's gradient is a table as large as the embedding.
        vectors = functional.embedding(torch.cat([part.flatten() for part in tokens]), self.embedding)
        vectors = vectors * self.settings.embedding**0.5
        vectors = functional.dropout(vectors, self.settings.embedding_dropout, self.training)
        parts = vectors.split([part.numel() for part in tokens])
        return [vector.view(*part.shape, -1) for vector, part in zip(parts, tokens, strict=True)]

    def encode(self, batch: Batch) -> Tensor:
        """[chains, 1 + sentences, hidden]: the start vector, then each sentence's document state."""
        start = self.start.expand(batch.chains, 1, -1)
        embedded = self.embed([bucket.tokens for bucket in batch.contexts])
        sentences = torch.cat(list(map(self._sentence_vectors, batch.contexts, embedded)))
        sentences = functional.embedding(batch.grid, self.sentence_norm(sentences))
        states = self.document_encoder(sentences)
        if self.shortcut:
            states = states + self.shortcut(sentences)
        return torch.cat([start, states.transpose(0, 1)], 1)

    def _sentence_vectors(self, bucket: Bucket, embedded: Tensor) -> Tensor:
        states = self.sentence_encoder(embedded, bucket.lengths)
        real = torch.arange(len(states), device=states.device)[:, None] < bucket.lengths
        return (states * real[..., None]).sum(0) / bucket.lengths[:, None]

    def attend(self, states: Tensor, memory: Tensor, positions: Tensor) -> Tensor:
        """[targets, time, 1 + sentences]: weights over a context, or on the start vector if it is empty."""
        slots = torch.arange(memory.shape[1], device=memory.device)
        seen = (slots <= positions[:, None]) & (slots >= positions[:, None].clamp(max=1))
        if self.settings.attention:
            scores = states @ memory.transpose(1, 2)
        else:
            scores = states.new_zeros(*states.shape[:2], len(slots))
        return scores.masked_fill(~seen[:, None], -torch.inf).softmax(-1)

    def join(self, states: Tensor, memory: Tensor, positions: Tensor) -> Tensor:
        """Each decoder state [targets, time, hidden] beside its context vector."""
        return torch.cat([states, self.attend(states, memory, positions) @ memory], -1)

    def decoder_states(self, batch: Batch) -> list[Tensor]:
        previous = [functional.pad(bucket.tokens[:-1], (0, 0, 1, 0), value=START) for bucket in batch.targets]
        return [self.decoder(embedded).transpose(0, 1) for embedded in self.embed(previous)]

    def forward(self, batch: Batch, reward_repeats: bool = True) -> Decoded:
        memory = self.encode(batch)
        columns = []
        for bucket, states in zip(batch.targets, self.decoder_states(batch), strict=True):
            own_memory = memory.index_select(0, batch.target_chain[bucket.rows])
            joined = self.join(states, own_memory, batch.target_position[bucket.rows])
            real, steps = bucket.real, len(bucket.tokens)
            tokens = bucket.tokens.T.flatten()[real]
            columns.append(
                (joined.flatten(0, 1).index_select(0, real), tokens, bucket.rows[real // steps], real % steps)
            )
        joined, tokens, target, place = map(torch.cat, zip(*columns, strict=True))
        states = joined[:, : self.settings.hidden]
        return Decoded(
            features=self.projection(joined).tanh(),
            tokens=tokens,
            target=target,
            place=place,
            token_scores=states @ self.token_scorer,
            target_scores=(memory @ self.target_scorer)[batch.target_chain, batch.target_position],
            bonus=self.repeats(batch, target, states) if self.repeats and reward_repeats else None,
        )

    def token_loss(self, decoded: Decoded, weights: Tensor) -> tuple[Tensor, Tensor]:
        return weighted_token_loss(decoded.features, self.embedding, self.bias, decoded.tokens, weights, decoded.bonus)

    def next_piece(self, batch: Batch, memory: Tensor, states: Tensor) -> Tensor:
        """Log-probabilities after each of several decoder states [states, hidden] of a batch's only target."""
        joined = self.join(states[None], memory, batch.target_position)[0]
        logits = functional.linear(self.projection(joined).tanh(), self.embedding, self.bias)
        if self.repeats:
            logits.scatter_add_(1, *self.repeats(batch, batch.target_chain.expand(len(states)), states))
        return logits.log_softmax(-1)
