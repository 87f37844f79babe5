"""Computes the training loss, by weighting the tokens' losses (the paper's equations 3, 6, 7, 10 and 11).

A pair is a target sentence with its context. A chain is a run of consecutive sentences, and holds several targets.
Token weights are normalised within a target, and target weights within a chain.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn

from model.data.batches import Batch
from model.networks.base import DecoderOutput, Generative
from model.settings import TrainSettings

# With geometric token weights, each token's weight is this multiple of the previous token's weight.
GEOMETRIC_RATIO = 1.2


class Objective(nn.Module):
    """The training loss of a generative network."""

    def __init__(self, network: Generative, settings: TrainSettings) -> None:
        super().__init__()
        self.network = network
        self.settings = settings

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Returns the loss summed over the batch's pairs, and their unweighted negative log-likelihood."""
        decoded = self.network(batch)
        dtype = self.network.dtype
        lengths = batch.target_length.to(dtype)
        log_token_weights = self._log_token_weights(decoded, lengths)
        target_scores = decoded.target_scores.to(dtype)
        if not self.settings.sentence_weights:
            target_scores = _uniform(target_scores)
        log_target_weights = _log_weights(target_scores, batch.target_chain, batch.chains)
        loss, token_losses = self.network.token_loss(
            decoded, (log_token_weights + log_target_weights[decoded.target]).exp()
        )
        if decoded.bag_losses is not None:
            # Token weights do not apply to an unordered bag. But if the decoder's loss is a mean over tokens, the bag's
            # loss is too, so that the two losses have the same scale.
            divisor = lengths[decoded.target] if self.settings.token_weights == "mean" else 1
            loss = loss + self.network.settings.bag_of_words * (decoded.bag_losses / divisor).sum()
        # Penalise weights that drift from uniform. For n weights that average 1, sum(w log w) = n * KL(w || uniform).
        mean_target_length = _group_mean(lengths, batch.target_chain, batch.chains)[batch.target_chain]
        divergence = (log_target_weights.exp() * log_target_weights * mean_target_length).sum()
        if self.settings.token_weights == "learned":
            divergence = divergence + (log_token_weights.exp() * log_token_weights).sum()
        return loss + self.settings.anchor * divergence, token_losses.sum()

    def _log_token_weights(self, decoded: DecoderOutput, lengths: Tensor) -> Tensor:
        scheme = self.settings.token_weights
        length = lengths[decoded.target]
        index = decoded.token_index.to(lengths.dtype)
        if scheme == "mean":
            return -length.log()
        if scheme == "arithmetic":
            return torch.log(1 - (length - 1 - 2 * index) / (2 * (length - 1).clamp(min=1)))
        if scheme == "geometric":
            scores = index * math.log(GEOMETRIC_RATIO)
        elif scheme == "learned":
            scores = decoded.token_scores.to(lengths.dtype)
        else:
            scores = _uniform(decoded.token_scores.to(lengths.dtype))
        return _log_weights(scores, decoded.target, len(lengths))


class OwnLossObjective(nn.Module):
    """Wraps a network that computes its loss itself, in a `loss` method."""

    def __init__(self, network: Any, settings: TrainSettings) -> None:
        super().__init__()
        self.network = network
        self.negatives = settings.negatives

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Returns (loss * the step's pairs, loss * the step's tokens), for the backward pass and for logging.

        The network's loss is already a mean, so these factors cancel the trainer's division by the same counts.
        """
        loss = self.network.loss(batch, self.negatives)
        return loss * batch.global_batch.pairs, loss.detach() * batch.global_batch.tokens


def _uniform(scores: Tensor) -> Tensor:
    """Returns zeros that stay in the autograd graph of `scores`, since DDP needs every weight to be used."""
    return scores * 0


def _group_mean(values: Tensor, group: Tensor, groups: int) -> Tensor:
    zeros = values.new_zeros(groups)
    return zeros.index_add(0, group, values) / zeros.index_add(0, group, torch.ones_like(values))


def _log_weights(scores: Tensor, group: Tensor, groups: int) -> Tensor:
    """Returns log(n * softmax(scores)) within each group of n scores, so that a group's weights average 1."""
    largest = scores.new_zeros(groups).scatter_reduce(0, group, scores.detach(), "amax", include_self=False)
    scores = scores - largest[group]
    return scores - _group_mean(scores.exp(), group, groups).log().index_select(0, group)
