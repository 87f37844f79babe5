"""Scores and explains endings with a fine-tuned network.

A case is a story with its candidate endings. A scoring rule is one way to compute an ending's score. A generative
network predicts an ending's tokens, whereas a ranker outputs a score directly.
"""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby, islice
from typing import Any

import torch

from common.cases import Case
from common.job import Config
from model.data.batches import Batcher
from model.data.chains import Chain
from model.evaluation.generation import beam_search
from model.evaluation.rules import Likelihood, continuations, language_model_scores
from model.evaluation.system import Scores, System, batches_of, by_case
from model.folder import load_model
from model.hardware import choose_device
from model.networks.base import Generative, Network
from model.networks.hierarchical import HierarchicalNetwork
from model.networks.users import UsersNetwork
from model.settings import ComputeSettings, EvaluateSettings

# SentencePiece spells a character that is not in the vocabulary as its UTF-8 bytes, one token per byte.
_BYTE_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")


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

    def truncates(self, case: Case) -> bool:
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
        return [explain(self.network, self.batcher, case) for case in cases[:count]]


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
    chains = [
        Chain(case.context, [(position, ending) for ending in endings for position in (len(case.context), 0)])
        for case, endings in zip(cases, distinct_endings, strict=True)
    ]
    batch = batcher.send(batcher(chains))
    decoded = network(batch, repeat_bonus=False)
    _, losses = network.token_loss(decoded, torch.ones_like(decoded.tokens, dtype=network.dtype))
    bag_losses = torch.zeros_like(losses) if decoded.bag_losses is None else decoded.bag_losses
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


def explain(network: HierarchicalNetwork, batcher: Batcher, case: Case) -> list[list[list[Any]]]:
    """Returns a row for each token of each ending: [text, weight, PMI in nats, *attention].

    The weight is the token's weight in the loss (equation 6 of Wang et al. 2019). The tokens of `case.following` are
    scored separately and appended, as in `language_model_scores`, so that the PMIs add up to the ending's score.
    """
    explained = _explain(network, batcher, case._replace(following="").joined())
    for tokens, continued in zip(explained, continuations(case), strict=False):
        tokens += _explain(network, batcher, continued)[0]
    return explained


@torch.no_grad()
def _explain(network: HierarchicalNetwork, batcher: Batcher, case: Case) -> list[list[list[Any]]]:
    story_length = len(case.context)
    targets = [(position, ending) for ending in case.endings for position in (story_length, 0)]
    batch = batcher.send(batcher([Chain(case.context, targets)]))
    memory = network.encode(batch)
    decoded = network(batch, repeat_bonus=False)
    _, losses = network.token_loss(decoded, torch.ones_like(decoded.token_scores))
    if decoded.bag_losses is not None and story_length:
        losses = losses + decoded.bag_losses
    attention = torch.cat(
        [
            bucket.unpad(network.attend(states, memory, batch.target_position[bucket.rows]).transpose(0, 1))
            for bucket, states in zip(batch.targets, network.decoder_states(batch), strict=True)
        ]
    )
    explained = []
    for ending in range(len(case.endings)):
        conditional = decoded.target == 2 * ending
        unconditional = decoded.target == 2 * ending + 1
        weights = decoded.token_scores[conditional].softmax(0) * conditional.sum()
        pmi = (losses[unconditional] if story_length else 0) - losses[conditional]
        # Round the running total and take its differences, so that rounding errors do not accumulate.
        pmi = pmi.double().cumsum(0).round(decimals=2).diff(prepend=pmi.new_zeros(1))
        values = torch.column_stack([weights, pmi, attention[conditional, 1:]]).double()
        tokens = _decode_byte_tokens(batcher.tokenizer.ids_to_tokens(decoded.tokens[conditional].tolist()))
        explained.append([[token, *row] for token, row in zip(tokens, values.round(decimals=2).tolist(), strict=True)])
    return explained


def _decode_byte_tokens(tokens: list[str]) -> list[str]:
    """Replaces byte tokens, such as `<0x34>`, with the characters that they spell. The number of tokens is unchanged.

    For example, `["<0xC3>", "<0xA9>"]` becomes `["é", ""]`: a character of several bytes goes in its first token.
    """
    texts: list[str] = []
    for is_bytes, group in groupby(tokens, lambda token: bool(_BYTE_TOKEN.fullmatch(token))):
        run = list(group)
        if not is_bytes:
            texts += run
            continue
        encoded = bytes.fromhex(_BYTE_TOKEN.sub(r"\1", "".join(run)))
        # `surrogateescape` decodes an invalid byte as one character, which encodes back to one byte.
        for character in encoded.decode(errors="surrogateescape"):
            character_bytes = character.encode(errors="surrogateescape")
            texts.append(character_bytes.decode(errors="replace"))
            texts += [""] * (len(character_bytes) - 1)
    return texts
