"""Implements the paper's two baselines with no hierarchy. Both read a story as one sequence."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from model.data.batches import Batch, Sequences
from model.networks.base import DecoderOutput, WithEmbedding, WithTiedSoftmax
from model.networks.hierarchical import HierarchicalNetwork
from model.networks.layers import Lstm
from model.settings import NetworkSettings


def _token_states(network: WithEmbedding, lstm: Lstm, sequences: Sequences) -> Tensor:
    """Returns the LSTM's output at every non-padding token, concatenated over the buckets: [tokens, hidden]."""
    pairs = zip(sequences.buckets, network.embed_buckets(sequences.buckets), strict=True)
    return torch.cat([bucket.unpad(lstm(vectors, bucket.keys)) for bucket, vectors in pairs])


class FlatEncoder(HierarchicalNetwork):
    """Encodes the whole context with a single LSTM, whose final state goes to the hierarchical network's decoder."""

    flat = True

    def make_encoder(self) -> nn.Module:
        settings = self.settings
        return Lstm(settings.embedding, settings.hidden, settings.sentence_layers, settings.dropout, settings.residual)

    def encode(self, batch: Batch) -> Tensor:
        assert batch.sequences
        return functional.embedding(batch.sequences.ends, _token_states(self, self.encoder, batch.sequences))

    def attend(self, states: Tensor, memory: Tensor, positions: Tensor) -> Tensor:
        """Returns attention weights that select only the state at the end of each target's context."""
        is_context_end = torch.arange(memory.shape[1], device=memory.device) == positions[:, None, None]
        return is_context_end.to(memory.dtype).expand(-1, states.shape[1], -1)


class LanguageModel(WithTiedSoftmax):
    flat = True

    def __init__(self, settings: NetworkSettings, vocab_size: int) -> None:
        super().__init__(settings, vocab_size)
        self.lstm = Lstm(
            settings.embedding, settings.hidden, settings.decoder_layers, settings.dropout, settings.residual
        )
        self.projection = nn.Linear(settings.hidden, settings.embedding, bias=False)

    def forward(self, batch: Batch, repeat_bonus: bool = True) -> DecoderOutput:
        sequences = batch.sequences
        assert sequences
        states = _token_states(self, self.lstm, sequences)
        features = self.projection(states.index_select(0, sequences.before))
        return DecoderOutput.unweighted(features, sequences, batch.pairs)
