"""Predicts a target sentence's tokens, in any order, from the preceding sentences alone (Zhao et al. 2017).

The decoder can predict most tokens from the preceding words, so its loss gives the encoder a weak training signal.
This head gives a stronger signal, because it sees only the encoder's output.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from model.data.batches import Batch
from model.networks.repeat_bonus import RepeatBonus
from model.settings import NetworkSettings


class BagOfWordsHead(nn.Module):
    def __init__(self, settings: NetworkSettings, vocab_size: int) -> None:
        super().__init__()
        self.projection = nn.Linear(settings.hidden, settings.embedding)
        self.bias = nn.Parameter(torch.zeros(vocab_size))
        self.repeats = RepeatBonus(settings.hidden, vocab_size) if settings.repeat_bonus else None

    def forward(
        self, batch: Batch, memory: Tensor, embedding: Tensor, repeat_bonus: bool, target: Tensor, tokens: Tensor
    ) -> Tensor:
        """Returns the loss of each token. `target[i]` is the index of the target that `tokens[i]` belongs to."""
        last_state_indices = batch.target_chain * memory.shape[1] + batch.target_position
        last_states = memory.flatten(0, 1).index_select(0, last_state_indices)
        logits = functional.linear(self.projection(last_states).tanh(), embedding, self.bias)
        if self.repeats and repeat_bonus:
            token_ids, amounts = self.repeats(batch, torch.arange(batch.pairs, device=memory.device), last_states)
            logits = logits.scatter_add(1, token_ids, amounts.to(logits.dtype))
        log_probs = logits.log_softmax(-1, dtype=embedding.dtype)
        flat_indices = target * len(embedding) + tokens
        return -log_probs.flatten().index_select(0, flat_indices)
