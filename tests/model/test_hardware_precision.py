"""Mixed precision under CUDA's casting rules: on a GPU where there is one, and always on the CPU."""

import math
import os
import subprocess
import sys
from dataclasses import replace

import pytest
import torch

from benchmarks.synchronisations import count_synchronisations
from common.cases import Case
from model.evaluation.generation import _Decoder, beam_search, sample
from model.evaluation.neural import likelihoods, report_rows
from model.hardware import Hardware
from model.networks.base import Generative
from model.networks.output import weighted_token_loss
from model.settings import ARCHITECTURES
from tests.helpers import ROOT
from tests.model.cuda_autocast import CudaCasting
from tests.model.small_networks import (
    NETWORKS,
    loss_and_gradient,
    needs_gpu,
    network_and_batcher,
    step_for,
    stories,
    trainer_of,
)

CPU, GPU = torch.device("cpu"), torch.device("cuda", 0)
FLOAT16 = CudaCasting(CPU, torch.float16)
mixed = pytest.mark.parametrize(
    "hardware",
    [
        pytest.param(FLOAT16, id="float16"),
        pytest.param(CudaCasting(CPU, torch.bfloat16, lstm_dtype=torch.bfloat16), id="bfloat16"),
        pytest.param(CudaCasting(CPU, torch.bfloat16), id="bfloat16-with-float16-lstms"),
        pytest.param(Hardware(GPU, torch.float16), id="cuda-float16", marks=needs_gpu),
        pytest.param(Hardware(GPU, torch.bfloat16), id="cuda-bfloat16", marks=needs_gpu),
    ],
)


def test_the_stand_in_casts_as_cuda_does():
    values = torch.ones(2, 2)
    with FLOAT16.autocast():
        product = values @ values
        assert (product.dtype, product.sum(1).dtype, product.exp_().dtype) == (torch.half, torch.float, torch.half)
        with pytest.raises(RuntimeError, match="dtype"):
            product.scatter_add_(1, torch.zeros(2, 1, dtype=torch.long), product.sum(1, keepdim=True))


@pytest.mark.slow
@mixed
@pytest.mark.parametrize("name", NETWORKS)
def test_a_step_is_close_to_float32s(tokenizer, name, hardware):
    (exact_loss, exact), (loss, gradient) = (
        loss_and_gradient(trainer_of(name, tokenizer, on, optimizer="muon")) for on in (Hardware(CPU), hardware)
    )
    assert loss == pytest.approx(exact_loss, rel=0.01)
    assert 0 < (gradient - exact).norm() < 0.05 * exact.norm()


@mixed
@pytest.mark.parametrize("name", ARCHITECTURES)
@torch.no_grad()
def test_scores_are_close_to_float32s(tokenizer, name, hardware):
    network, batcher = network_and_batcher(name, tokenizer, hardware.device)
    network.to(hardware.device).eval()

    def scores():
        if not isinstance(network, Generative):
            return network(batcher.send(batcher(stories(3)))).tolist()
        cases = [Case("", story.context, [story.sentences[-1], "No."]) for story in stories(3)]
        return [total for case in likelihoods(network, batcher, cases) for ending in case for total in ending[:2]]

    exact = scores()
    with hardware.autocast():
        assert scores() == pytest.approx(exact, rel=0.005, abs=0.01)


@pytest.mark.slow
@mixed
@pytest.mark.parametrize("name", ["hierarchical", "flat-encoder"])
@torch.no_grad()
def test_generation_is_close_to_float32s(tokenizer, name, hardware):
    network, batcher = network_and_batcher(name, tokenizer, hardware.device)
    network.to(hardware.device).eval()
    batcher, story = replace(batcher, max_tokens=6), stories(1)[0].context

    def next_tokens():
        decoder = _Decoder(network, batcher, story, no_repeat=0)
        return torch.cat([decoder.step([[2]], [0]), decoder.step([[2, 300], [2, 301]], [0, 0])])

    exact = next_tokens()
    with hardware.autocast():
        torch.testing.assert_close(next_tokens(), exact, atol=0.05, rtol=0)
        assert beam_search(network, batcher, story, 3)
        assert sample(network, batcher, story, 1.0, torch.Generator().manual_seed(0))
        assert len(report_rows(network, batcher, [Case("", story, ["Yes.", "No."])])[0]) == 2


def test_float16_holds_a_vocabulary_larger_than_its_largest_number():
    features, table, bias = torch.zeros(3, 8, requires_grad=True), torch.eye(70_000, 8), torch.zeros(70_000)
    with FLOAT16.autocast():
        loss, _ = weighted_token_loss(features.half(), table, bias, torch.arange(3), torch.ones(3))
    assert loss.item() == pytest.approx(3 * math.log(70_000), rel=1e-4)
    torch.testing.assert_close(*torch.autograd.grad(loss, features), -torch.eye(3, 8), atol=1e-3, rtol=0)


@pytest.mark.parametrize("optimizer", ["adamw", "adadelta", "muon"])
@pytest.mark.slow
def test_a_step_that_overflows_is_skipped_and_lowers_the_scale(tokenizer, optimizer):
    trainer = trainer_of("hierarchical", tokenizer, FLOAT16, optimizer=optimizer)
    trainer.step(0, step_for(trainer))  # With momentum, even a gradient of zero would move the weights.

    def weights_and_state():
        moments = [
            value
            for name, value in trainer.optimizers.state_dict().items()
            if (optimizer, name[-4:]) != ("adadelta", "step")
        ]
        return [value.clone() for value in (*trainer.optimizers.weights, *moments)]

    scaler, before = trainer.optimizers.scaler, weights_and_state()
    scaler.load_state_dict(scaler.state_dict() | {"scale": 2.0**40})
    trainer.step(1, step_for(trainer))
    assert all(map(torch.equal, weights_and_state(), before))
    assert scaler.get_scale() == 2.0**39
    scaler.load_state_dict(scaler.state_dict() | {"scale": 1024.0})
    trainer.step(2, step_for(trainer))
    assert not torch.equal(weights_and_state()[0], before[0])


@pytest.mark.slow
@mixed
@pytest.mark.parametrize(
    ("name", "optimizer"), [*((name, "muon") for name in ARCHITECTURES), ("hierarchical", "adadelta")]
)
def test_a_step_never_waits_for_the_device(tokenizer, hardware, name, optimizer):
    trainer = trainer_of(name, tokenizer, hardware, optimizer=optimizer, l1=1e-5)
    step = step_for(trainer, 2)
    trainer.step(0, step)
    assert count_synchronisations(lambda: trainer.step(1, step), hardware.device) == 0
    assert count_synchronisations(trainer.read_loss, hardware.device) == 1


WITHOUT_BFLOAT16 = """
import sys, torch
from model.hardware import Hardware
from model.settings import ComputeSettings
from model.training.trials import SyntheticTokenizer
from tests.model.small_networks import loss_and_gradient, trainer_of
for precision in ("float32", "mixed"):
    hardware = Hardware.set_up(ComputeSettings(device="cpu"), precision)
    print(hardware.dtype, loss_and_gradient(trainer_of("hierarchical", SyntheticTokenizer(400), hardware))[0])
"""


@pytest.mark.slow
def test_mixed_precision_works_on_a_processor_without_bfloat16():
    environment = {**os.environ, "ONEDNN_MAX_CPU_ISA": "AVX2"}
    printed = subprocess.check_output([sys.executable, "-c", WITHOUT_BFLOAT16], cwd=ROOT, env=environment, text=True)
    _, exact, dtype, loss = printed.split()
    assert (dtype, float(loss)) == ("torch.bfloat16", pytest.approx(float(exact), rel=0.01))


LSTM_OF_MANY_SHAPES = """
import torch
from model.hardware import Hardware
from model.settings import ComputeSettings

Hardware.set_up(ComputeSettings(device="cpu"))
lstm = torch.nn.LSTM(8, 8)
for length in [*range(1, 100), 99, 1]:
    print("length", length, flush=True)
    lstm(torch.zeros(length, 2, 8))
"""


@pytest.mark.slow
@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
def test_onednn_keeps_only_the_kernels_of_recent_batch_shapes():
    """Kernels that are kept for every shape fragment the heap, and memory then grows far past the estimate."""
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_CACHE_CAPACITY")}
    environment["ONEDNN_VERBOSE"] = "profile_create"
    command = [sys.executable, "-c", LSTM_OF_MANY_SHAPES]
    log = subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    *_, recent_shape, old_shape = log.split("length")
    assert "cache_hit,cpu,rnn" in recent_shape
    assert "cache_miss,cpu,rnn" in old_shape
