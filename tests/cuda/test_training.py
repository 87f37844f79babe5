import os
import signal

import pytest
import torch
from safetensors.torch import load_file

from common.errors import InputError, StageError
from common.job import Job
from flows.config.load import load_settings
from flows.config.schema import by_section
from model.training.stages import pretrain
from tests.helpers import TINY
from tests.model.small_networks import after_step

FLOAT32 = ["pretrain.optimizer=adamw", "pretrain.precision=float32"]


@pytest.fixture
def job(prepared, tmp_path):
    def job(name, device, *assignments):
        settings = load_settings("demo", None, [*TINY, f"compute.device={device}", "pretrain.steps=12", *assignments])
        sections = by_section(settings, ["network", "pretrain", "compute"])
        return Job("model.training.stages.pretrain", str(tmp_path / name), settings=sections, inputs=prepared)

    return job


def assert_close_weights(first, second):
    weights = [load_file(f"{training.output}/model.safetensors") for training in (first, second)]
    torch.testing.assert_close(*weights, atol=2e-4, rtol=0)


def test_float32_training_with_dropout_gives_the_same_weights_as_on_a_cpu(job):
    on_cpu = job("a", "cpu", *FLOAT32)
    on_gpu = job("b", "cuda", *FLOAT32)
    pretrain(on_cpu)
    assert pretrain(on_gpu)["device"] == "cuda"
    assert_close_weights(on_cpu, on_gpu)


def test_mixed_precision_reaches_the_same_perplexity_as_a_cpu(job):
    on_cpu = pretrain(job("a", "cpu", "pretrain.precision=float32"))
    on_gpu = pretrain(job("b", "cuda"))
    assert on_gpu["precision"] in ("bfloat16", "float16")
    assert on_gpu["perplexity"] == pytest.approx(on_cpu["perplexity"], rel=0.05)


@pytest.mark.parametrize(("first", "second"), [("cuda", "cuda"), ("cuda", "cpu"), ("cpu", "cuda")])
def test_stopped_training_resumes_on_either_device(job, monkeypatch, first, second):
    uninterrupted = job("a", "cuda", *FLOAT32)
    pretrain(uninterrupted)
    after_step(monkeypatch, 5, lambda _: os.kill(os.getpid(), signal.SIGTERM))
    with pytest.raises(StageError, match="Stopped at step 5"):
        pretrain(job("b", first, *FLOAT32))
    resumed = job("b", second, *FLOAT32)
    pretrain(resumed)
    assert_close_weights(uninterrupted, resumed)


@pytest.fixture
def one_gigabyte():
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(2**30 / torch.cuda.mem_get_info()[1])
    yield
    torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.mark.usefixtures("one_gigabyte")
def test_running_out_of_memory_suggests_accumulation_which_then_helps(job):
    large = ["network.hidden=512", "pretrain.batch_pairs=4000", "pretrain.steps=2"]
    with pytest.raises(InputError, match=r"ran out of memory at step 1 .*--set pretrain\.accumulation=2,"):
        pretrain(job("a", "cuda", *large))
    assert pretrain(job("a", "cuda", *large, "pretrain.accumulation=32"))["steps"] == 2
