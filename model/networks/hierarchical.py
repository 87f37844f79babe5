"""Implements the hierarchical encoder-decoder of Wang et al. 2019, equations 1 to 5.

A chain is a run of consecutive sentences, and a target is a sentence to predict from the sentences before it. A bucket
is a padded group of sentences of similar length. `memory` holds the encoder's states, and `positions` holds the number
of context sentences that each target sees.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from model.data.batches import Batch, Bucket
from model.networks.bag_of_words import BagOfWordsHead
from model.networks.base import DecoderOutput, WithTiedSoftmax
from model.networks.layers import BiLstm, Lstm
from model.networks.repeat_bonus import RepeatBonus
from model.settings import NetworkSettings
from model.tokenizer import START


class HierarchicalNetwork(WithTiedSoftmax):
    """Encodes the context sentence by sentence, and decodes the target while attending to the encoder's states."""

    def __init__(self, settings: NetworkSettings, vocab_size: int) -> None:
        super().__init__(settings, vocab_size)
        width = settings.embedding
        hidden = settings.hidden
        self.encoder: Any = self.make_encoder()
        self.decoder = Lstm(width, hidden, settings.decoder_layers, settings.dropout, settings.residual)
        self.projection = nn.Linear(2 * hidden, width, bias=False)
        self.repeats = RepeatBonus(hidden, vocab_size) if settings.repeat_bonus else None
        self.token_scorer = nn.Parameter(torch.zeros(hidden))
        self.target_scorer = nn.Parameter(torch.zeros(hidden))
        self.bag = BagOfWordsHead(settings, vocab_size) if settings.bag_of_words else None

    def make_encoder(self) -> nn.Module:
        return HierarchicalEncoder(self.settings)

    def encode(self, batch: Batch) -> Tensor:
        """Returns the states [chains, 1 + sentences, hidden] that targets attend to."""
        return self.encoder(batch, self.embed_buckets(batch.contexts))

    def attend(self, states: Tensor, memory: Tensor, positions: Tensor) -> Tensor:
        return attend(states, memory, positions, self.settings.attention)

    def join(self, states: Tensor, memory: Tensor, positions: Tensor) -> Tensor:
        """Returns each decoder state [targets, time, hidden] concatenated with its context vector."""
        return torch.cat([states, self.attend(states, memory, positions) @ memory], -1)

    def decoder_states(self, batch: Batch) -> list[Tensor]:
        previous_tokens = [functional.pad(bucket.tokens[:-1], (0, 0, 1, 0), value=START) for bucket in batch.targets]
        keys = [bucket.keys for bucket in batch.targets]
        return [states.transpose(0, 1) for states in map(self.decoder, self.embed(previous_tokens, keys), keys)]

    def forward(self, batch: Batch, repeat_bonus: bool = True) -> DecoderOutput:
        memory = self.encode(batch)
        bucket_outputs = []
        for bucket, states in zip(batch.targets, self.decoder_states(batch), strict=True):
            target_memory = memory.index_select(0, batch.target_chain[bucket.rows])
            joined = self.join(states, target_memory, batch.target_position[bucket.rows])
            real = bucket.real
            time_steps = len(bucket.tokens)
            tokens = bucket.tokens.T.flatten()[real]
            joined = joined.flatten(0, 1).index_select(0, real)
            target = bucket.rows[real // time_steps]
            token_index = real % time_steps
            bucket_outputs.append((joined, tokens, target, token_index))
        joined, tokens, target, token_index = map(torch.cat, zip(*bucket_outputs, strict=True))
        states = joined[:, : self.settings.hidden]
        return DecoderOutput(
            features=self.projection(joined).tanh(),
            tokens=tokens,
            target=target,
            token_index=token_index,
            token_scores=states @ self.token_scorer,
            target_scores=(memory @ self.target_scorer)[batch.target_chain, batch.target_position],
            bonus=self.repeats(batch, target, states) if self.repeats and repeat_bonus else None,
            bag_losses=self.bag(batch, memory, self.embedding, repeat_bonus, target, tokens) if self.bag else None,
        )

    def logits(self, joined: Tensor) -> Tensor:
        return functional.linear(self.projection(joined).tanh(), self.embedding, self.bias)

    def next_token_log_probs(self, batch: Batch, memory: Tensor, states: Tensor) -> Tensor:
        """Returns the next token's log-probabilities for each row of `states` [rows, hidden].

        The batch must have exactly one target. Each row is a decoder state of that target, such as one beam's state.
        """
        logits = self.logits(self.join(states[None], memory, batch.target_position)[0])
        if self.repeats:
            token_ids, amounts = self.repeats(batch, batch.target_chain.expand(len(states)), states)
            logits.scatter_add_(1, token_ids, amounts.to(logits.dtype))
        return logits.log_softmax(-1, dtype=self.embedding.dtype)


class HierarchicalEncoder(nn.Module):
    """Encodes each sentence (equation 1), and then the sentences of a context in order (equation 2)."""

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        width = 2 * settings.sentence_hidden
        dropout = settings.dropout
        residual = settings.residual
        self.sentence = BiLstm(
            settings.embedding, settings.sentence_hidden, settings.sentence_layers, dropout, residual
        )
        self.norm = nn.LayerNorm(width) if settings.normalise else nn.Identity()
        self.document = Lstm(width, settings.hidden, settings.document_layers, dropout, residual)
        self.shortcut = nn.Linear(width, settings.hidden, bias=False) if settings.shortcut else None
        self.start = nn.Parameter(torch.zeros(settings.hidden))

    def forward(self, batch: Batch, embedded: list[Tensor]) -> Tensor:
        """Returns [chains, 1 + sentences, hidden]: a learned start vector, then the state after each sentence."""
        sentences = functional.embedding(batch.grid, self.sentences(batch.contexts, embedded))
        states = self.document(sentences, batch.chain_keys)
        if self.shortcut:
            states = states + self.shortcut(sentences)
        return torch.cat([self.start.expand(batch.chains, 1, -1), states.transpose(0, 1)], 1)

    def sentences(self, buckets: list[Bucket], embedded: list[Tensor]) -> Tensor:
        """Returns each sentence's vector, in bucket order."""
        pairs = zip(buckets, embedded, strict=True)
        return torch.cat([self.pool(vectors, bucket.lengths, bucket.keys) for bucket, vectors in pairs])

    def pool(self, embedded: Tensor, lengths: Tensor, keys: Tensor) -> Tensor:
        """Returns each sentence's vector: the mean of its BiLSTM states, ignoring padding."""
        states = self.sentence(embedded, lengths, keys)
        is_token = torch.arange(len(states), device=states.device)[:, None] < lengths
        return self.norm((states * is_token[..., None]).sum(0) / lengths[:, None])


def attend(states: Tensor, memory: Tensor, positions: Tensor, attention: bool) -> Tensor:
    """Returns attention weights [targets, time, 1 + sentences].

    A target attends to its context sentences, or to the learned start vector if its context is empty.
    """
    slots = torch.arange(memory.shape[1], device=memory.device)
    first_slot = positions[:, None].clamp(max=1)  # Slot 0 is the start vector.
    visible = (slots <= positions[:, None]) & (slots >= first_slot)
    scores = states @ memory.transpose(1, 2) if attention else states.new_zeros(*states.shape[:2], len(slots))
    return scores.masked_fill(~visible[:, None], -torch.inf).softmax(-1)
