"""LSTM stacks over padded, time-major input. Their dropout is variational: one mask for all time steps."""

from typing import Any

import torch
from torch import Tensor, nn

from model.networks.noise import dropout

LstmState = tuple[Tensor, Tensor]


def _layer(inputs: int, hidden: int) -> nn.LSTM:
    layer = nn.LSTM(inputs, hidden)
    # A forget gate that starts open lets gradients reach early steps.
    nn.init.constant_(layer.get_parameter("bias_hh_l0")[hidden : 2 * hidden], 1.0)
    return layer


class Lstm(nn.Module):
    """Single layers are stacked, since nn.LSTM's own dropout does not repeat on a GPU."""

    def __init__(self, inputs: int, hidden: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.layers = nn.ModuleList(_layer(hidden if i else inputs, hidden) for i in range(layers))
        self.dropout = dropout

    def forward(self, states: Tensor, keys: Tensor | None = None) -> Tensor:
        return self.resume(states, None, keys)[0]

    def resume(
        self, states: Tensor, carried: list[LstmState] | None, keys: Tensor | None = None
    ) -> tuple[Tensor, list[LstmState]]:
        finals = []
        for i, layer in enumerate(self.layers):
            states, final = layer(states, carried[i] if carried else None)
            if self.training:
                states = dropout(states, keys, self.dropout, f"layer {i}")
            finals.append(final)
        return states, finals


class BiLstm(nn.Module):
    """Each sentence is reversed within its own length, so padding stays out of the backward direction."""

    def __init__(self, inputs: int, hidden: int, layers: int, dropout: float) -> None:
        super().__init__()
        widths = [inputs] + [2 * hidden] * (layers - 1)
        self.forwards = nn.ModuleList(_layer(width, hidden) for width in widths)
        self.backwards = nn.ModuleList(_layer(width, hidden) for width in widths)
        self.dropout = dropout

    def forward(self, states: Tensor, lengths: Tensor, keys: Tensor | None = None) -> Tensor:
        steps, sentences, _ = states.shape
        time = torch.arange(steps, device=states.device)[:, None]
        mirror = (lengths - 1 - time) % steps * sentences + torch.arange(sentences, device=states.device)
        for i, (ahead, back) in enumerate(zip(self.forwards, self.backwards, strict=True)):
            backward_states = _Mirror.apply(back(_Mirror.apply(states, mirror))[0], mirror)
            states = torch.cat([ahead(states)[0], backward_states], -1)
            if self.training:
                states = dropout(states, keys, self.dropout, f"two-way layer {i}")
        return states


class _Mirror(torch.autograd.Function):
    """A reordering that is its own inverse, so its gradient is a gather too, not a slow scatter."""

    @staticmethod
    def forward(ctx: Any, states: Tensor, mirror: Tensor) -> Tensor:
        ctx.save_for_backward(mirror)
        return states.flatten(0, 1).index_select(0, mirror.flatten()).view(states.shape)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _Mirror.apply(gradient, *ctx.saved_tensors), None
