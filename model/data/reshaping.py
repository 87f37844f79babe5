"""How settings change a step's chains: fewer targets, more of them, or less context."""

from collections.abc import Iterator

import numpy as np

from model.data.chains import Chain
from model.settings import TrainSettings


def reshaped(chains: list[Chain], settings: TrainSettings, random: np.random.Generator) -> list[Chain]:
    if settings.endings_only:
        chains = [Chain(chain.context, chain.targets[-1:]) for chain in chains]
    chains = [
        Chain(chain.context, [*chain.targets, (0, chain.targets[-1][1])]) if dropped else chain
        for chain, dropped in zip(chains, random.random(len(chains)) < settings.no_context_share, strict=True)
    ]
    chains = [part for chain in chains for part in _within(chain, settings.max_context)]
    return _with_negatives(chains, settings.negatives, random) if settings.negatives else chains


def _within(chain: Chain, most: int) -> Iterator[Chain]:
    if near := [target for target in chain.targets if target[0] <= most]:
        yield Chain(chain.context[:most], near)
    for position, text in chain.targets:
        if position > most:
            yield Chain(chain.context[position - most : position], [(most, text)])


def _with_negatives(chains: list[Chain], count: int, random: np.random.Generator) -> list[Chain]:
    """Each target is followed by false ones: a random sentence, itself shuffled, or random words."""
    sentences = [text for chain in chains for text in (*chain.context, chain.targets[-1][1])]
    vocabulary = sorted({word for sentence in sentences for word in sentence.split()})

    def false(text: str) -> str:
        words, kind = text.split(), random.integers(3)
        if kind == 0:
            return sentences[random.integers(len(sentences))]
        if kind == 1:
            return " ".join(words[i] for i in random.permutation(len(words)))
        return " ".join(vocabulary[i] for i in random.integers(len(vocabulary), size=len(words)))

    return [
        Chain(context, [(seen, false(text) if i else text) for seen, text in targets for i in range(1 + count)])
        for context, targets in chains
    ]
