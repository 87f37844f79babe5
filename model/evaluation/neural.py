"""Scores and explains endings with a fine-tuned network.

A case is a story with its candidate endings. A scoring rule is one way to compute an ending's score. A generative
network predicts an ending's tokens, whereas a ranker outputs a score directly.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from common.cases import Case
from common.job import Config
from model.data.batches import Batch, Batcher
from model.data.chains import Chain
from model.evaluation.attention import weights_and_attention
from model.evaluation.explanation import (
    contribution_labels,
    language_model_contributions,
    prefix_contributions,
    round_keeping_total,
)
from model.evaluation.generation import beam_search
from model.evaluation.network_words import split_by_target, sum_sentence_by_word
from model.evaluation.rules import HEADLINE_RULE, Likelihood, continuations, language_model_scores
from model.evaluation.system import Contributions, Scores, System, batches_of, by_case, endings_of
from model.folder import load_model
from model.hardware import choose_device
from model.networks.base import DecoderOutput, Generative, Network
from model.networks.hierarchical import HierarchicalNetwork
from model.networks.users import UsersNetwork
from model.settings import ComputeSettings, EvaluateSettings

REPORT_DECIMALS = 2


class Neural(System):
    sees_parts = True

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        network, tokenizer = load_model(config.inputs["finetune"], config.user_files)
        self.batcher = network.scoring_batcher(
            tokenizer, choose_device(config.section("compute", ComputeSettings).device)
        )
        self.network = network.to(self.batcher.device)

    def score(self, cases: list[Case]) -> Scores:
        return network_scores(self.network, self.batcher, cases)

    def contributions(self, cases: list[Case]) -> Contributions:
        return network_contributions(self.network, self.batcher, cases)

    def truncates(self, case: Case) -> bool:
        if self.network.context_window:
            return len(case.joined().context) > self.network.context_window
        if not isinstance(self.network, UsersNetwork) or self.network.max_length is None:
            return False
        return max(map(self._sequence_length, continuations(case) or [case.joined()])) > self.network.max_length

    def _sequence_length(self, case: Case) -> int:
        """Returns the length in tokens of the story plus its longest ending, counting the start token."""
        encode = partial(self.batcher.tokenizer.encode, max_tokens=self.batcher.max_tokens)
        return 1 + sum(map(len, encode(case.context))) + max(map(len, encode(case.endings)))

    def details(self, cases: list[Case]) -> dict[str, Any]:
        network, settings = self.network, self.job.section("evaluate", EvaluateSettings)
        if not isinstance(network, HierarchicalNetwork):
            return {}
        generated = (beam_search(network, self.batcher, case.context, 1) for case in islice(cases, settings.generated))
        return {"generated": list(map(self.batcher.tokenizer.decode, generated))}

    def explanations(self, cases: list[Case]) -> list[Any]:
        if not isinstance(self.network, HierarchicalNetwork):
            return []
        count = self.job.section("evaluate", EvaluateSettings).explained
        return report_rows(self.network, self.batcher, cases[:count])


@torch.no_grad()
def network_scores(network: Network, batcher: Batcher, cases: list[Case]) -> Scores:
    """Returns the scores by scoring rule. A generative network has several rules, and a ranker has only `score`."""
    if isinstance(network, Generative):
        return language_model_scores(cases, partial(likelihoods, network, batcher))
    scores = []
    for batch in batches_of([case.joined() for case in cases]):
        chains = [Chain(case.context, [(len(case.context), ending) for ending in case.endings]) for case in batch]
        scores += by_case(network(batcher.send(batcher(chains))).tolist(), batch)
    return {"score": scores}


def likelihoods(network: Generative, batcher: Batcher, cases: Sequence[Case]) -> Iterator[list[Likelihood]]:
    """Yields the likelihoods of each case's endings."""
    for batch in batches_of([case.joined() for case in cases]):
        yield from _batch_likelihoods(network, batcher, batch)


@torch.no_grad()
def _batch_likelihoods(network: Generative, batcher: Batcher, cases: Sequence[Case]) -> list[list[Likelihood]]:
    # Sort the endings, so that their original order cannot affect the scores, even through rounding errors.
    distinct_endings = [sorted(set(case.endings)) for case in cases]
    distinct_cases = [case._replace(endings=endings) for case, endings in zip(cases, distinct_endings, strict=True)]
    batch, decoded, losses, bag_losses = _token_losses(network, batcher, distinct_cases)
    sums = losses.new_zeros(batch.pairs).index_add(0, decoded.target, -losses)
    bag_sums = losses.new_zeros(batch.pairs).index_add(0, decoded.target, -bag_losses)
    # Even rows are endings with their story, and odd rows are the same endings without it.
    conditional = sums[::2].tolist()
    unconditional = sums[1::2].tolist()
    lengths = batch.target_length[::2].tolist()
    bag_pmis = (bag_sums[::2] - bag_sums[1::2]).tolist()
    flat_likelihoods = map(Likelihood, conditional, unconditional, lengths, bag_pmis)
    by_case_and_ending = [{ending: next(flat_likelihoods) for ending in endings} for endings in distinct_endings]
    return [
        [by_ending[ending] for ending in case.endings]
        for case, by_ending in zip(cases, by_case_and_ending, strict=True)
    ]


@torch.no_grad()
def _token_losses(
    network: Generative, batcher: Batcher, cases: Sequence[Case]
) -> tuple[Batch, DecoderOutput, Tensor, Tensor]:
    """Runs the network on each ending, first with its story and then without it.

    Returns the batch, the network's output, and each token's loss under the decoder and under the bag-of-words head.
    """
    chains = [
        Chain(case.context, [(position, ending) for ending in case.endings for position in (len(case.context), 0)])
        for case in cases
    ]
    batch = batcher.send(batcher(chains))
    decoded = network(batch, repeat_bonus=False)
    _, losses = network.token_loss(decoded, torch.ones_like(decoded.tokens, dtype=network.dtype))
    bag_losses = torch.zeros_like(losses) if decoded.bag_losses is None else decoded.bag_losses
    return batch, decoded, losses, bag_losses


def network_contributions(network: Network, batcher: Batcher, cases: list[Case]) -> Contributions:
    """Splits the scores of `network_scores` among the endings' words."""
    if isinstance(network, Generative):
        return language_model_contributions(cases, partial(_word_likelihoods, network, batcher))
    return prefix_contributions(cases, partial(network_scores, network, batcher))


def _word_likelihoods(network: Generative, batcher: Batcher, cases: list[Case]) -> Iterator[list[np.ndarray]]:
    """Yields a table for each ending of each case. A row holds the fields of one word's `Likelihood`."""
    for batch in batches_of([case.joined() for case in cases]):
        _, decoded, losses, bag_losses = _token_losses(network, batcher, batch)
        log_probs = split_by_target(-torch.column_stack([losses, bag_losses]), decoded)
        tables = []
        for ending, with_story, alone in zip(endings_of(batch), log_probs[::2], log_probs[1::2], strict=True):
            conditional, bag_conditional = with_story.T
            unconditional, bag_unconditional = alone.T
            columns = [conditional, unconditional, torch.ones_like(conditional), bag_conditional - bag_unconditional]
            tables.append(sum_sentence_by_word(columns, ending, batcher.tokenizer))
        yield from by_case(tables, batch)


def report_rows(network: HierarchicalNetwork, batcher: Batcher, cases: list[Case]) -> list[list[list[list[Any]]]]:
    """Returns a row for each word of each ending of each case: [word, weight, contribution, *attention]."""
    cases = [case.with_punctuated_endings() for case in cases]
    contributions = chain.from_iterable(network_contributions(network, batcher, cases)[HEADLINE_RULE])
    tables = chain.from_iterable(weights_and_attention(network, batcher, cases))
    labels = (contribution_labels(case, ending) for case in cases for ending in case.endings)
    endings = []
    for words, amounts, table in zip(labels, contributions, tables, strict=True):
        columns = [table[:, 0], round_keeping_total(amounts, REPORT_DECIMALS), table[:, 1:]]
        rows = np.column_stack(columns).round(REPORT_DECIMALS).tolist()
        endings.append([[word, *row] for word, row in zip(words, rows, strict=True)])
    return by_case(endings, cases)
