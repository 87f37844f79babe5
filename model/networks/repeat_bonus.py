"""Models word repetition with a separate term during training, so that scoring can leave repetition out."""

import torch
from torch import Tensor, nn

from model.data.batches import Batch
from model.networks.output import LogitBonus

# The vocabulary starts with 4 special tokens and 256 byte tokens.
SPECIAL_AND_BYTE_TOKENS = 260
# The per-token parameters are multiplied by this factor, so that they learn faster: a bonus can then change by several
# nats within a few thousand steps.
LEARNING_GAIN = 4


class RepeatBonus(nn.Module):
    """Adds a learned bonus to the logits of tokens that occur in the context.

    Stories repeat their words. Without the bonus, the network learns to score an ending mostly by how many of the
    story's words the ending repeats. But wrong endings repeat as many words as correct endings do. The bonus therefore
    accounts for repetition in training, and is left out in scoring.
    """

    def __init__(self, hidden: int, vocab_size: int) -> None:
        super().__init__()
        # Rare tokens start with a larger bonus, because the rarer a token is, the more its presence in the context
        # raises its probability. A token's id serves as its frequency rank, since BPE ids run from common to rare.
        ranks = (torch.arange(vocab_size) - SPECIAL_AND_BYTE_TOKENS).clamp(min=1)
        # The bonus is the sum of a term for the token and a term for the decoder's state.
        self.by_piece = nn.Parameter(ranks.log() / 2 / LEARNING_GAIN)
        self.by_state = nn.Parameter(torch.zeros(hidden))

    def forward(self, batch: Batch, target: Tensor, states: Tensor) -> LogitBonus:
        """Returns the bonus for decoder states [tokens, hidden]. `target` holds the target index of each state."""
        context_index = batch.target_chain[target]
        ids = batch.context_token_ids
        token_bonus = self.by_piece.index_select(0, ids.flatten()).view_as(ids).index_select(0, context_index)
        is_in_context = batch.first_sentence[context_index] < batch.target_position[target, None]
        amounts = LEARNING_GAIN * token_bonus + (states @ self.by_state)[:, None]
        return LogitBonus(ids[context_index], amounts * is_in_context)
