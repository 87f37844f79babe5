"""The likelihood of endings under a generative network."""

from collections.abc import Iterator, Sequence

import torch

from common.cases import Case
from model.data.batches import Batcher
from model.data.chains import Chain
from model.evaluation.rules import Likelihood
from model.evaluation.system import batches_of
from model.networks.base import Generative


def likelihoods(network: Generative, batcher: Batcher, cases: Sequence[Case]) -> Iterator[list[Likelihood]]:
    for batch in batches_of([case.joined() for case in cases]):
        yield from _batch_likelihoods(network, batcher, batch)


@torch.no_grad()
def _batch_likelihoods(network: Generative, batcher: Batcher, cases: Sequence[Case]) -> list[list[Likelihood]]:
    # Endings go in sorted, so that not even rounding depends on which one came first.
    distinct = [sorted(set(case.endings)) for case in cases]
    chains = [
        Chain(case.context, [(position, ending) for ending in endings for position in (len(case.context), 0)])
        for case, endings in zip(cases, distinct, strict=True)
    ]
    batch = batcher.send(batcher(chains))
    decoded = network(batch, reward_repeats=False)
    _, losses = network.token_loss(decoded, torch.ones_like(decoded.tokens, dtype=network.dtype))
    sums = losses.new_zeros(batch.pairs).index_add(0, decoded.target, -losses).tolist()
    flat = map(Likelihood, sums[::2], sums[1::2], batch.target_length[::2].tolist())
    by_ending = [{ending: next(flat) for ending in endings} for endings in distinct]
    return [[found[ending] for ending in case.endings] for case, found in zip(cases, by_ending, strict=True)]
