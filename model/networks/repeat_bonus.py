"""Models word repetition with a separate term during training, so that scoring can leave repetition out."""

import torch
from torch import Tensor, nn

from model.data.batches import Batch
from model.networks.output import LogitBonus

# The vocabulary starts with 4 special tokens and 256 byte tokens.
SPECIAL_AND_BYTE_TOKENS = 260
# Scales up the per-token parameters, because a bonus must change by several nats within a few thousand steps.
LEARNING_GAIN = 4


class RepeatBonus(nn.Module):
    """Adds a learned bonus to the logits of tokens that occur in the context.

    Stories repeat their words. Without the bonus, the network learns to score an ending mostly by how many of the
    story's words the ending repeats. But wrong endings repeat as many words as correct endings do. The bonus therefore
    accounts for repetition in training, and is left out in scoring.
    """

    def __init__(self, hidden: int, vocab_size: int) -> None:
        super().__init__()
        # Rare tokens start with a larger bonus, because one occurrence raises a rare token's probability the most. A
        # token's id serves as its frequency rank, since BPE ids run from common to rare tokens.
        ranks = (torch.arange(vocab_size) - SPECIAL_AND_BYTE_TOKENS).clamp(min=1)
        self.by_piece = nn.Parameter(ranks.log() / 2 / LEARNING_GAIN)
        self.by_state = nn.Parameter(torch.zeros(hidden))

    def forward(self, batch: Batch, target: Tensor, states: Tensor) -> LogitBonus:
        """Returns the bonus for decoder states [tokens, hidden]. `target` holds the target index of each state."""
        chain = batch.target_chain[target]
        ids = batch.context_token_ids
        by_token = self.by_piece.index_select(0, ids.flatten()).view_as(ids).index_select(0, chain)
        visible = batch.first_sentence[chain] < batch.target_position[target, None]
        amounts = LEARNING_GAIN * by_token + (states @ self.by_state)[:, None]
        return LogitBonus(ids[chain], amounts * visible)
