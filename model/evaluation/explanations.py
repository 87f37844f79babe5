"""What the network makes of each piece of a case's endings."""

from typing import Any

import torch

from common.cases import Case
from model.data.batches import Batcher
from model.data.chains import Chain
from model.networks.hierarchical import HierarchicalNetwork


@torch.no_grad()
def explain(network: HierarchicalNetwork, batcher: Batcher, case: Case) -> list[list[list[Any]]]:
    """For each ending and piece: its text, weight (equation 6), gain from the story in nats, and attention."""
    seen = len(case.context)
    targets = [(position, ending) for ending in case.endings for position in (seen, 0)]
    batch = batcher.send(batcher([Chain(case.context, targets)]))
    memory, decoded = network.encode(batch), network(batch, reward_repeats=False)
    _, losses = network.token_loss(decoded, torch.ones_like(decoded.token_scores))
    attention = torch.cat(
        [
            bucket.unpad(network.attend(states, memory, batch.target_position[bucket.rows]).transpose(0, 1))
            for bucket, states in zip(batch.targets, network.decoder_states(batch), strict=True)
        ]
    )
    explained = []
    for ending in range(len(case.endings)):
        told, bare = decoded.target == 2 * ending, decoded.target == 2 * ending + 1
        weights = decoded.token_scores[told].softmax(0) * told.sum()
        figures = torch.column_stack([weights, losses[bare] - losses[told], attention[told, 1:]]).double()
        pieces = batcher.tokenizer.pieces(decoded.tokens[told].tolist())
        explained.append([[piece, *row] for piece, row in zip(pieces, figures.round(decimals=2).tolist(), strict=True)])
    return explained
