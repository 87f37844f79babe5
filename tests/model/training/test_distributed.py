"""An update does not depend on how its step is split among processes and micro-batches."""

import sys

import pytest
import safetensors.torch
import torch

from flows.engine.process import Process
from model.data.batches import split_by_tokens
from model.data.chains import Chain
from model.hardware import Hardware
from model.networks.stateless_rng import dropout, gumbel, random_bits
from model.settings import ComputeSettings
from model.tokenizer import Tokenizer
from model.training.launch import ONE_MACHINE
from tests.model.small_networks import NETWORKS, loss_and_gradient, step_for, trainer_of

CPU = Hardware(torch.device("cpu"))
# With three stories, one of two processes' four micro-batches has none.
STORIES = (7, 3)


def outcome(name, tokenizer, hardware, stories, accumulation=1):
    loss, gradient = loss_and_gradient(
        trainer_of(name, tokenizer, hardware, accumulation=accumulation, clip=0), stories
    )
    return torch.cat([torch.tensor([loss]), gradient])


@pytest.fixture(scope="module")
def two_process_outcomes(tokenizer, tmp_path_factory):
    folder = tmp_path_factory.mktemp("two")
    (folder / "tokenizer").write_bytes(tokenizer.proto)
    arguments = ["torch.distributed.run", "--nproc-per-node=2", *ONE_MACHINE, "-m", __name__, str(folder)]
    process = Process(arguments, {"GLOO_SOCKET_IFNAME": "lo"})
    printed = "\n".join(process.lines())
    assert process.wait() == 0, printed
    return safetensors.torch.load_file(folder / "outcomes")


@pytest.mark.slow
@pytest.mark.xdist_group("data_parallel")
@pytest.mark.parametrize("stories", STORIES)
@pytest.mark.parametrize("name", NETWORKS)
def test_one_process_two_and_accumulation_give_the_same_loss_and_gradient(
    tokenizer, two_process_outcomes, name, stories
):
    alone = outcome(name, tokenizer, CPU, stories)
    torch.testing.assert_close(outcome(name, tokenizer, CPU, stories, accumulation=4), alone, atol=1e-5, rtol=1e-4)
    torch.testing.assert_close(two_process_outcomes[f"{name} {stories}"], alone, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("negatives", [1, 3, 9])
def test_the_hinge_is_the_mean_whatever_the_number_of_negatives(tokenizer, negatives):
    trainer, reference = (trainer_of("discriminator", tokenizer, CPU, negatives=negatives, clip=0) for _ in range(2))
    scores = reference.network(step_for(reference).micro_batches[0]).view(-1, 1 + negatives)
    mean = (0.15 - scores[:, :1] + scores[:, 1:]).relu().mean()
    expected = torch.cat([part.flatten() for part in torch.autograd.grad(mean, reference.optimizers.weights)])
    loss, gradient = loss_and_gradient(trainer)
    assert loss == pytest.approx(mean.item())
    torch.testing.assert_close(gradient, expected)


def test_micro_batches_are_even_in_tokens_and_not_in_chains():
    tokens = {"long": [0] * 100, "short": [0] * 10}
    chains = [Chain([], [(0, text)]) for text in ["short"] * 5 + ["long"] + ["short"] * 5]
    assert split_by_tokens(chains, tokens, 2) == [[chains[5]], chains[:1] * 10]


KEYS = torch.randint(2**31, (4000,), generator=torch.Generator().manual_seed(0), dtype=torch.int32) | 1


def test_dropout_keeps_its_rate_with_one_mask_for_all_steps_and_no_pattern():
    dropped = dropout(torch.ones(3, len(KEYS), 64), KEYS, 0.25, "one")
    assert (dropped == dropped[0]).all()
    assert dropped.unique().tolist() == [0, pytest.approx(4 / 3)]
    assert dropped.mean().item() == pytest.approx(1, abs=0.005)
    later = dropout(torch.ones(len(KEYS), 64), random_bits(KEYS, 2, "time")[:, 1], 0.25, "one")
    units = torch.cat([dropped[0], dropout(torch.ones(len(KEYS), 64), KEYS, 0.25, "another"), later], 1)
    assert (units.T.corrcoef() - torch.eye(192)).abs().max() < 0.08


def test_the_dropout_keys_change_with_the_step(batcher):
    chains = [Chain(["Tom ran."], [(1, "He fell.")])]
    first, again, other = (batcher.micro_batches(chains, seed)[0].targets[0].keys for seed in (5, 5, 9))
    assert first == again != other


def test_gumbel_noise_samples_the_softmax():
    probabilities = torch.tensor([0.1, 0.6, 0.3])
    chosen = (probabilities.log() + gumbel(KEYS, 3)).argmax(1)
    torch.testing.assert_close(chosen.bincount() / len(KEYS), probabilities, atol=0.03, rtol=0)


if __name__ == "__main__":
    folder, hardware = sys.argv[1], Hardware.set_up(ComputeSettings(device="cpu"))
    with open(f"{folder}/tokenizer", "rb") as file:
        tokenizer = Tokenizer(file.read())
    outcomes = {
        f"{name} {count}": outcome(name, tokenizer, hardware, count, 2) for name in NETWORKS for count in STORIES
    }
    if hardware.is_main:
        safetensors.torch.save_file(outcomes, f"{folder}/outcomes")
