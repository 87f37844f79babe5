"""Explains a story's repeated words during training, so that scoring need not reward them."""

import torch
from torch import Tensor, nn

from model.data.batches import Batch
from model.networks.output import LogitBonus

SPECIAL_AND_BYTE_TOKENS = 260
# A token's repeat bonus must travel several nats in a few thousand steps.
LEARNING_GAIN = 4


class RepeatBonus(nn.Module):
    """Adds a learned bonus to the logits of tokens that the context already holds.

    Stories repeat their words, and a network that has to learn that scores an ending mostly by what it repeats.
    Wrong endings repeat as much as right ones. So this bonus explains the repeats in training, and scoring omits it.
    """

    def __init__(self, hidden: int, vocab_size: int) -> None:
        super().__init__()
        # BPE numbers tokens from common to rare, and a rare one is the more likely to recur for having occurred.
        ranks = (torch.arange(vocab_size) - SPECIAL_AND_BYTE_TOKENS).clamp(min=1)
        self.by_piece = nn.Parameter(ranks.log() / 2 / LEARNING_GAIN)
        self.by_state = nn.Parameter(torch.zeros(hidden))

    def forward(self, batch: Batch, target: Tensor, states: Tensor) -> LogitBonus:
        """Returns the bonus for decoder states [tokens, hidden], each of which belongs to the target at `target`."""
        chain, ids = batch.target_chain[target], batch.context_token_ids
        by_token = self.by_piece.index_select(0, ids.flatten()).view_as(ids).index_select(0, chain)
        visible = batch.first_sentence[chain] < batch.target_position[target, None]
        return LogitBonus(ids[chain], (LEARNING_GAIN * by_token + (states @ self.by_state)[:, None]) * visible)
