"""Defines LSTM stacks over padded, time-major input. Their dropout is variational: one mask for all time steps.

`keys` holds one RNG key per sentence, which seeds that sentence's dropout masks.
"""

from typing import Any

import torch
from torch import Tensor, nn

from model.networks.stateless_rng import dropout

LstmState = tuple[Tensor, Tensor]


def _layer(inputs: int, hidden: int) -> nn.LSTM:
    layer = nn.LSTM(inputs, hidden)
    # A forget-gate bias of 1 lets gradients reach early time steps.
    nn.init.constant_(layer.get_parameter("bias_hh_l0")[hidden : 2 * hidden], 1.0)
    return layer


class Lstm(nn.Module):
    """Stacks single-layer LSTMs and applies dropout itself, because nn.LSTM's dropout is not deterministic on a GPU."""

    def __init__(self, inputs: int, hidden: int, layers: int, dropout: float, residual: bool) -> None:
        super().__init__()
        self.layers = nn.ModuleList(_layer(hidden if i else inputs, hidden) for i in range(layers))
        self.dropout = dropout
        self.residual = residual

    def forward(self, sequence: Tensor, keys: Tensor | None = None) -> Tensor:
        return self.forward_with_state(sequence, None, keys)[0]

    def forward_with_state(
        self, sequence: Tensor, lstm_state: list[LstmState] | None, keys: Tensor | None = None
    ) -> tuple[Tensor, list[LstmState]]:
        final_states = []
        for i, layer in enumerate(self.layers):
            outputs, final = layer(sequence, lstm_state[i] if lstm_state else None)
            if self.training:
                outputs = dropout(outputs, keys, self.dropout, f"layer {i}")
            sequence = sequence + outputs if self.residual and i > 0 else outputs
            final_states.append(final)
        return sequence, final_states


class BiLstm(nn.Module):
    """A bidirectional LSTM stack. Each sentence is reversed for the backward LSTM, and its padding stays last."""

    def __init__(self, inputs: int, hidden: int, layers: int, dropout: float, residual: bool) -> None:
        super().__init__()
        widths = [inputs] + [2 * hidden] * (layers - 1)
        self.forwards = nn.ModuleList(_layer(width, hidden) for width in widths)
        self.backwards = nn.ModuleList(_layer(width, hidden) for width in widths)
        self.dropout = dropout
        self.residual = residual

    def forward(self, states: Tensor, lengths: Tensor, keys: Tensor | None = None) -> Tensor:
        steps, sentences, _ = states.shape
        time = torch.arange(steps, device=states.device)[:, None]
        reversed_time = (lengths - 1 - time) % steps
        # Indices into the flattened [time, sentences] layout.
        reversal = reversed_time * sentences + torch.arange(sentences, device=states.device)
        for i, (forward_lstm, backward_lstm) in enumerate(zip(self.forwards, self.backwards, strict=True)):
            reversed_inputs = _ReverseSequences.apply(states, reversal)
            backward_states = _ReverseSequences.apply(backward_lstm(reversed_inputs)[0], reversal)
            outputs = torch.cat([forward_lstm(states)[0], backward_states], -1)
            if self.training:
                outputs = dropout(outputs, keys, self.dropout, f"two-way layer {i}")
            states = states + outputs if self.residual and i > 0 else outputs
        return states


class _ReverseSequences(torch.autograd.Function):
    """Reverses each sequence. The backward pass reverses the gradient in the same way, which avoids a slow scatter."""

    @staticmethod
    def forward(ctx: Any, states: Tensor, reversal: Tensor) -> Tensor:
        ctx.save_for_backward(reversal)
        return states.flatten(0, 1).index_select(0, reversal.flatten()).view(states.shape)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _ReverseSequences.apply(gradient, *ctx.saved_tensors), None
