from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from common.cases import Case
from model.data import batches
from model.data.chains import Chain
from model.evaluation.neural import likelihoods
from model.networks import matmul, output
from model.networks.hierarchical import HierarchicalNetwork
from model.settings import NetworkSettings, TrainSettings
from model.training.objective import Objective
from tests.model import equations

SMALL = NetworkSettings(
    residual=True,
    embedding=6,
    hidden=5,
    sentence_hidden=4,
    sentence_layers=2,
    document_layers=2,
    decoder_layers=2,
    repeat_bonus=True,
)
PAPER = replace(SMALL, output_bias=False, normalise=False, shortcut=False, repeat_bonus=False)
STORY = ["Tom ran.", "He fell down the long hill by the farm.", "Ow!", "The dog came and sat down.", "He was glad."]
CHAINS = [
    Chain(STORY[:4], list(enumerate(STORY))),
    Chain(["It rained for a week.", "No.", "We left."], [(1, ""), (3, "So it was.")]),
    Chain([], [(0, "Alone at last.")]),
]


def random_network(settings, tokenizer):
    torch.manual_seed(0)
    network = HierarchicalNetwork(settings, len(tokenizer)).double().eval()
    for weight in network.parameters():
        if weight.requires_grad:
            torch.nn.init.normal_(weight, std=0.5)
    return network


@pytest.mark.parametrize(
    ("sizes", "loss"),
    [
        (PAPER, {}),
        (PAPER, {"token_weights": "learned", "sentence_weights": True, "anchor": 0.0}),
        (SMALL, {"token_weights": "learned", "sentence_weights": True}),
        (replace(SMALL, bag_of_words=2.0), {}),
        (replace(PAPER, bag_of_words=2.0), {"token_weights": "mean"}),
        (replace(PAPER, attention=False), {"sentence_weights": True}),
        (PAPER, {"token_weights": "mean"}),
        (PAPER, {"token_weights": "geometric"}),
        (PAPER, {"token_weights": "arithmetic"}),
    ],
)
@pytest.mark.slow
def test_loss_and_gradients_are_those_of_the_equations(tokenizer, batcher, monkeypatch, sizes, loss):
    monkeypatch.setattr(output, "CPU_CHUNK_LOGITS", 7 * len(tokenizer))
    network, settings = random_network(sizes, tokenizer), TrainSettings(**loss)
    batch = replace(batcher, bucket_cost=8)(CHAINS)
    assert len(batch.targets) > 1
    fast, _ = Objective(network, settings)(batch)
    slow = sum(
        equations.story_loss(
            network,
            settings,
            tokenizer.encode(chain.context, 64),
            [(seen, *tokenizer.encode([target], 64)) for seen, target in chain.targets],
        )
        for chain in CHAINS
    )
    torch.testing.assert_close(fast, slow)
    weights = [weight for weight in network.parameters() if weight.requires_grad]
    torch.testing.assert_close(*(torch.autograd.grad(loss, weights, materialize_grads=True) for loss in (fast, slow)))


@pytest.mark.parametrize("sizes", [PAPER, SMALL, replace(SMALL, bag_of_words=1.0)])
def test_the_four_rules_which_reward_no_repeats(tokenizer, batcher, sizes):
    network = random_network(sizes, tokenizer)
    ((found, _),) = likelihoods(network, batcher, [Case("", STORY[:4], [STORY[4], "No."])])
    *context, ending = tokenizer.encode(STORY, 64)
    conditional, unconditional = (
        equations.log_probabilities(network, equations.document_states(network, seen), ending)[0].detach()
        for seen in (context, [])
    )
    pmi = conditional - unconditional
    for sign, seen in [(1, context), (-1, [])] if network.bag else []:
        pmi += (
            sign * equations.bag_log_probabilities(network, equations.document_states(network, seen), ending).detach()
        )
    rules = {
        "mean": conditional.mean(),
        "sum": conditional.sum(),
        "pmi": pmi.sum(),
        "pmi-mean": pmi.mean(),
    }
    assert found.scores() == pytest.approx({rule: score.item() for rule, score in rules.items()})


def first_target_losses(network, batch):
    decoded = network(batch)
    return network.token_loss(decoded, torch.ones_like(decoded.tokens).double())[1][decoded.target == 0]


def test_padding_batch_mates_and_later_sentences_have_no_effect(tokenizer, batcher):
    network, pair = random_network(SMALL, tokenizer), (2, STORY[2])
    alone = first_target_losses(network, batcher([Chain(STORY[:2], [pair])]))
    crowded = batcher([Chain([*STORY[:2], "Quite other words " * 9], [pair, (3, "More " * 30)]), *CHAINS])
    torch.testing.assert_close(first_target_losses(network, crowded), alone)
    assert not torch.allclose(first_target_losses(network, batcher([Chain(STORY[1::-1], [pair])])), alone)


def test_generation_sees_the_probabilities_that_training_does(tokenizer, batcher):
    network, batch = random_network(SMALL, tokenizer), batcher([Chain(STORY[:2], [(2, STORY[3])])])
    table = network.next_token_log_probs(batch, network.encode(batch), network.decoder_states(batch)[0][0])
    torch.testing.assert_close(-table.gather(1, batch.targets[0].tokens)[:, 0], first_target_losses(network, batch))


def test_a_very_long_sentence_is_cut(batcher):
    batch = batcher([Chain(["word " * 10**6], [(1, "x" * 10**7)])])
    assert [len(bucket.tokens) for bucket in batch.contexts + batch.targets] == [64, 64]


@pytest.mark.slow
@given(st.lists(st.lists(st.integers(4, 99), min_size=1, max_size=30), max_size=30), st.integers(0, 100))
def test_buckets_hold_every_sentence_once(sentences, cost):
    found = {
        row: bucket.tokens[: bucket.lengths[column], column].tolist()
        for bucket in batches.make_buckets(sentences, cost)
        for column, row in enumerate(bucket.rows.tolist())
    }
    assert found == dict(enumerate(sentences))


@pytest.mark.parametrize("transposed", [(False, False), (False, True), (True, False)])
@pytest.mark.parametrize("autocast", [False, True])
def test_fast_matmul_equals_torchs(monkeypatch, transposed, autocast):
    monkeypatch.setattr(matmul, "_PREFERS_ONEDNN", torch.backends.mkldnn.is_available())
    torch.manual_seed(0)
    left = torch.randn(7, 5).T if transposed[0] else torch.randn(5, 7)
    right = torch.randn(3, 7).T if transposed[1] else torch.randn(7, 3)
    with torch.autocast("cpu", enabled=autocast):
        torch.testing.assert_close(matmul.fast_matmul(left, right), left @ right)
        torch.testing.assert_close(matmul.fast_matmul(left, matmul.lay_out_for_fast_matmul(right)), left @ right)
