import pytest
import torch

from common.cases import Case
from flows.config.load import load_settings
from flows.config.schema import by_section
from flows.config.systems import systems_in
from model.data.chains import Chain
from model.evaluation.neural import likelihoods
from model.networks.hierarchical import HierarchicalNetwork
from model.settings import NetworkSettings
from model.training.heldout import HeldoutSet
from tests.model.small_networks import SIZES, stories


def test_it_is_the_loss_after_another_context_less_that_after_its_own(tokenizer, batcher):
    torch.manual_seed(0)
    network = HierarchicalNetwork(SIZES, len(tokenizer)).eval()
    first, second = stories(2)

    def scored(context, chain):
        cases = [Case("", context[:seen], [text]) for seen, text in chain.targets[1:]]
        return [ending for (ending,) in likelihoods(network, batcher, cases)]

    own = scored(first.context, first) + scored(second.context, second)
    other = scored(second.context, first) + scored(first.context, second)
    nats = sum(each.conditional for each in own) - sum(each.conditional for each in other)
    gain = HeldoutSet([first, second], stories(5), batcher).measure(network)["context_gain"]
    assert HeldoutSet([], [first, second], batcher).measure(network) == {"context_gain": gain}
    assert gain == pytest.approx(nats / sum(each.tokens for each in own), abs=1e-5)


def test_a_repeat_bonus_does_not_hide_an_encoder_that_passes_nothing(tokenizer, batcher):
    network = HierarchicalNetwork(SIZES, len(tokenizer))
    for weight in network.encoder.parameters():
        torch.nn.init.zeros_(weight)
    chains = [*stories(3), Chain([], [(0, "Alone.")]), Chain(["One."], [(1, "Two.")])]
    assert HeldoutSet(chains, [], batcher).measure(network)["context_gain"] == 0


@pytest.mark.parametrize(("system", "is_resolved"), [("hlstm", True), ("hlstm-as-printed", False)])
@torch.no_grad()
def test_at_the_papers_depth_stories_start_out_further_apart_than_bfloat16_resolves(
    tokenizer, batcher, system, is_resolved
):
    narrow = ["network.embedding=64", "network.hidden=64", "network.sentence_hidden=32"]
    settings = systems_in(load_settings("paper", None, narrow))[system].settings
    torch.manual_seed(0)
    network = HierarchicalNetwork(NetworkSettings(**by_section(settings, ["network"])["network"]), len(tokenizer))
    states = network.eval().encode(batcher(stories(20)))[:, -1]
    spread = (states - states.mean(0)).norm() / states.norm()
    assert (spread > 10 * torch.finfo(torch.bfloat16).eps) == is_resolved
