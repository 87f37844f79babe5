import numpy as np
import pytest
import torch

from model.data.chains import Chain
from model.data.loader import transform_chains
from model.folder import new_network
from model.settings import NetworkSettings, TrainSettings
from model.tokenizer import SPECIAL_WORDS, START, Tokenizer
from model.training.objective import Objective

pytestmark = pytest.mark.usefixtures("module_in_process")

WORDS = Tokenizer((SPECIAL_WORDS + "\n".join("abcdefgh")).encode())
CHAINS = [Chain(["a b", "c"], [(0, "a b"), (1, "c"), (2, "d e f"), (2, "g"), (0, "g")]), Chain([], [(0, "h h")])]


def network_of(architecture, **sizes):
    torch.manual_seed(0)
    settings = NetworkSettings(
        architecture, embedding=16, hidden=16, sentence_hidden=8, dropout=0, embedding_dropout=0, **sizes
    )
    network = new_network(settings, WORDS)
    return network, network.batcher(WORDS, torch.device("cpu"))


def test_the_flat_language_model_is_one_lstm_over_the_story():
    network, batcher = network_of("language-model")
    expected = 0
    for chain in CHAINS:
        for position, text in chain.targets:
            *context, target = WORDS.encode([*chain.context[:position], text], 9)
            tokens = torch.tensor([START, *(token for sentence in context for token in sentence), *target])
            states = network.lstm(network.embed([tokens[:-1, None]])[0])[-len(target) :, 0]
            logits = network.projection(states) @ network.embedding.T + network.bias
            expected += torch.nn.functional.cross_entropy(logits, torch.tensor(target), reduction="sum")
    torch.testing.assert_close(Objective(network, TrainSettings())(batcher(CHAINS))[0], expected)


@pytest.mark.parametrize("architecture", ["flat-encoder", "discriminator", "dssm", "dual-encoder"])
def test_a_target_sees_its_context_and_nothing_else(architecture):
    network, batcher = network_of(architecture)

    def first_target(chains):
        found = network(batcher(chains))
        return found[0] if isinstance(found, torch.Tensor) else found.features[found.target == 0]

    alone = first_target([Chain(["a b"], [(1, "c d")])])
    torch.testing.assert_close(first_target([Chain(["a b", "e"], [(1, "c d"), (2, "f")]), *CHAINS]), alone)
    assert not torch.allclose(first_target([Chain(["g b"], [(1, "c d")])]), alone)


@pytest.mark.parametrize(
    ("architecture", "negatives"), [("discriminator", 2), ("dssm", 0), ("dual-encoder", 0), ("adversarial", 0)]
)
@pytest.mark.slow
def test_a_ranker_trains_all_its_weights_and_its_loss_falls(architecture, negatives):
    network, batcher = network_of(architecture)
    stories = [Chain([first], [(1, " ".join(rest))]) for first, *rest in ("abcde", "cdefg", "efgha", "ghabc")]
    settings, optimizer = (
        TrainSettings(endings_only=True, negatives=negatives),
        torch.optim.Adam(network.parameters(), 0.01),
    )
    batch, losses = batcher(transform_chains(stories, settings, np.random.default_rng(0))), []
    for _ in range(30):
        optimizer.zero_grad()
        losses.append(network.loss(batch, negatives))
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0] / 2
    assert all(weight.grad is not None for weight in network.parameters() if weight.requires_grad)
