"""Computes what the report shows beside a word's contribution: its weight in the training loss, and its attention."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

from common.cases import Case
from model.data.batches import Batcher
from model.data.chains import Chain
from model.evaluation.explanation import with_following
from model.evaluation.network_words import split_by_target, sum_sentence_by_word
from model.evaluation.system import batches_of, by_case
from model.networks.hierarchical import HierarchicalNetwork


def weights_and_attention(
    network: HierarchicalNetwork, batcher: Batcher, cases: list[Case]
) -> Iterator[list[np.ndarray]]:
    """Yields a table for each ending of each case, with a row for each word and one for the end of the sentence.

    The columns are the weight (equation 6 of Wang et al. 2019) and the attention on each sentence of the story. Each
    value is the mean over the word's tokens.
    """
    for tables in with_following(cases, partial(_word_sums, network, batcher)):
        yield [table[:, 1:] / table[:, :1].clip(min=1) for table in tables]


@torch.no_grad()
def _word_sums(network: HierarchicalNetwork, batcher: Batcher, cases: list[Case]) -> Iterator[list[np.ndarray]]:
    """Yields tables whose columns are a word's token count, and the sums of its tokens' weights and attention."""
    for batch_cases in batches_of([case.joined() for case in cases]):
        chains = [Chain(case.context, [(len(case.context), ending) for ending in case.endings]) for case in batch_cases]
        batch = batcher.send(batcher(chains))
        memory = network.encode(batch)
        decoded = network(batch, repeat_bonus=False)
        attention = []
        for bucket, states in zip(batch.targets, network.decoder_states(batch), strict=True):
            target_memory = memory[batch.target_chain[bucket.rows]]
            by_slot = network.attend(states, target_memory, batch.target_position[bucket.rows])
            attention.append(bucket.unpad(by_slot.transpose(0, 1))[:, 1:])  # Slot 0 is the start vector.
        token_rows = split_by_target(torch.column_stack([decoded.token_scores, torch.cat(attention)]), decoded)
        for case, endings in zip(batch_cases, by_case(token_rows, batch_cases), strict=True):
            tables = []
            for ending, rows in zip(case.endings, endings, strict=True):
                weights = rows[:, 0].softmax(0) * len(rows)
                columns = [torch.ones_like(weights), weights, rows[:, 1 : 1 + len(case.context)]]
                tables.append(sum_sentence_by_word(columns, ending, batcher.tokenizer))
            yield tables
