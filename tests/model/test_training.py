import json
import os
import signal
from dataclasses import replace
from pathlib import Path

import pytest
import safetensors.torch
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from common.errors import InputError, StageError
from common.job import Job
from flows.configuration.sections import by_section
from flows.configuration.settings import load_settings
from flows.execution.jobs import follow, local_worker
from model.data.loader import Step
from model.hardware import Hardware, choose_device
from model.networks.hierarchical import HierarchicalNetwork
from model.settings import ComputeSettings, NetworkSettings, TrainSettings
from model.training.checkpoints import load_checkpoint
from model.training.muon import Muon
from model.training.optimizers import Updater, rate_factor
from model.training.stages import pretrain
from model.training.trainer import Trainer
from tests.helpers import TINY, folder, wait_for
from tests.model.test_network import CHAINS

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")
EXACT = ["pretrain.optimizer=adamw", "network.dropout=0", "network.embedding_dropout=0", "pretrain.precision=float32"]


@pytest.fixture
def job(built, tmp_path):
    def job(name, *assignments):
        settings = load_settings("demo", None, [*TINY, "compute.device=cpu", "pretrain.steps=12", *assignments])
        inputs = {stage: str(folder(built, stage)) for stage in ("pairs", "bpe")}
        sections = by_section(settings, ["network", "pretrain", "compute"])
        return Job("model.training.stages.pretrain", str(tmp_path / name), sections, inputs)

    return job


def weights(job):
    return Path(job.output, "model.safetensors").read_bytes()


def checkpoints(job):
    return sorted(Path(job.work).glob("checkpoints/*.safetensors"))


def after_step(monkeypatch, number, action):
    step = Trainer.step

    def hooked(trainer, current, batch):
        step(trainer, current, batch)
        if current + 1 == number:
            monkeypatch.undo()
            action(trainer)

    monkeypatch.setattr(Trainer, "step", hooked)


@pytest.mark.parametrize(
    ("optimizer", "request_"), [("adamw", signal.SIGTERM), ("muon", signal.SIGINT), ("adadelta", signal.SIGTERM)]
)
def test_a_signal_checkpoints_and_resuming_gives_the_same_bytes(job, monkeypatch, optimizer, request_):
    calm, stopped = (job(name, f"pretrain.optimizer={optimizer}", "pretrain.l1=1e-5") for name in "ab")
    counts = pretrain(calm)
    after_step(monkeypatch, 5, lambda _: os.kill(os.getpid(), request_))
    with pytest.raises(StageError, match="Stopped at step 5"):
        pretrain(stopped)
    assert load_checkpoint(f"{stopped.work}/checkpoints").step == 5
    assert pretrain(stopped) == counts
    assert weights(stopped) == weights(calm)


def test_a_damaged_checkpoint_falls_back_to_the_one_before(job, capsys):
    own = job("a", "pretrain.checkpoint_steps=5")
    pretrain(own)
    expected, (_, newest) = weights(own), checkpoints(own)
    newest.write_bytes(newest.read_bytes()[:-4] + b"oops")
    pretrain(own)
    assert "checkpoint of step 5" in capsys.readouterr().out
    assert weights(own) == expected


def test_checkpoints_are_also_written_by_time(job):
    own = job("a")
    own.settings["pretrain"]["checkpoint_seconds"] = 0
    pretrain(own)
    assert [path.name[:15] for path in checkpoints(own)] == ["step-0000000011", "step-0000000012"]


def test_kill_9_then_the_same_bytes(job):
    calm, killed = (job(name, "pretrain.steps=80", "pretrain.checkpoint_steps=3") for name in "ab")
    with local_worker(calm) as worker, local_worker(killed) as victim:
        wait_for(lambda: checkpoints(killed))
        victim.stop(grace=0)
        follow(worker, print)
    assert not Path(killed.output, "model.safetensors").exists()
    with local_worker(killed) as worker:
        follow(worker, print)
    assert weights(killed) == weights(calm)


def test_a_loss_that_is_not_finite_stops_and_keeps_the_last_good_checkpoint(job, monkeypatch):
    own = job("a", "pretrain.checkpoint_steps=4")
    after_step(monkeypatch, 8, lambda trainer: trainer.network.encoder.start.data.fill_(torch.nan))
    with pytest.raises(StageError, match=r"not finite.*step 4 is kept"):
        pretrain(own)
    assert all(weight.isfinite().all() for weight in load_checkpoint(f"{own.work}/checkpoints").network.values())


def assert_same_weights(first, second):
    torch.testing.assert_close(*(safetensors.torch.load(weights(own)) for own in (first, second)), atol=2e-4, rtol=0)


def test_accumulation_changes_no_update(job):
    whole, split = job("a", *EXACT), job("b", *EXACT, "pretrain.accumulation=5")
    pretrain(whole)
    pretrain(split)
    assert_same_weights(whole, split)


def test_two_gloo_processes_train_as_one_does(job):
    """With batches so small that some steps leave a process idle, or hold no context."""
    one, two = (
        job("a", *EXACT, "pretrain.batch_pairs=9"),
        job("b", *EXACT, "pretrain.batch_pairs=9", "compute.processes=2"),
    )
    counts = pretrain(one)
    with local_worker(two, "model.training.launch") as worker:
        assert follow(worker, print)["pairs"] == counts["pairs"]
    assert_same_weights(one, two)


def test_curves_reach_the_report_file_tensorboard_and_progress(job, capsys):
    own = job("a", "pretrain.steps=40", "pretrain.log_steps=10", "pretrain.heldout_steps=20")
    pretrain(own)
    points = json.loads(Path(own.logs, "curves.json").read_text())
    assert [point["step"] for point in points] == [10, 20, 30, 40]
    assert points[-1]["loss"] < points[0]["loss"]
    events = EventAccumulator(own.logs).Reload()
    assert set(events.Tags()["scalars"]) == {"loss", "perplexity", "bits_per_byte", "pairs_per_second", "data_wait"}
    assert events.Scalars("perplexity")[-1].value == pytest.approx(points[-1]["perplexity"])
    assert "held-out perplexity" in capsys.readouterr().out


def test_the_schedule():
    settings = TrainSettings(steps=10, warmup_steps=2, decay=0.4)
    assert [rate_factor(step, settings) for step in range(10)] == [0.5, 1, 1, 1, 1, 1, 1, 0.75, 0.5, 0.25]


def test_l1_and_l2_are_the_gradients_of_their_penalties():
    network = HierarchicalNetwork(NetworkSettings(), 9)
    weight = network.embedding
    weight.grad = torch.zeros_like(weight)
    Updater(network, TrainSettings(l1=0.1, l2=0.2), Hardware(torch.device("cpu")))._add_penalties()
    torch.testing.assert_close(
        weight.grad, *torch.autograd.grad(0.1 * weight.abs().sum() + 0.2 * weight.square().sum(), weight)
    )


def test_muon_steps_as_pytorchs_does():
    torch.manual_seed(0)
    ours, theirs = (torch.nn.Parameter(torch.ones(24, 8)) for _ in range(2))
    optimizers = (
        Muon([ours], 0.1, torch.float32),
        torch.optim.Muon([theirs], weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
    )
    for _ in range(3):
        ours.grad = theirs.grad = torch.randn(24, 8)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = 0.1
            optimizer.step()
    torch.testing.assert_close(ours, theirs, atol=5e-3, rtol=0)


def test_a_step_never_reads_a_value_back_from_the_device(batcher):
    """Tensors on the meta device have no values, so anything that would wait for a GPU fails there."""
    meta = replace(batcher, device=torch.device("meta"))
    network = HierarchicalNetwork(NetworkSettings(), len(batcher.tokenizer)).to("meta")
    from model.training.objective import Objective

    loss, _ = Objective(network, TrainSettings(token_weights="learned", sentence_weights=True))(meta.send(meta(CHAINS)))
    loss.backward()
    assert all(weight.grad.is_meta for weight in network.parameters())


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_asking_for_a_gpu_that_is_not_there():
    with pytest.raises(InputError, match=r"compute\.device=cpu"):
        choose_device("cuda")


@needs_gpu
@pytest.mark.parametrize("optimizer", ["adamw", "adadelta", "muon"])
def test_a_cuda_step_does_not_synchronise(batcher, optimizer):
    hardware = Hardware.set_up(ComputeSettings(), "auto")
    batcher = replace(batcher, device=hardware.device)
    network = HierarchicalNetwork(NetworkSettings(), len(batcher.tokenizer))
    trainer = Trainer(network, batcher, TrainSettings(optimizer=optimizer), hardware)
    step = Step({0: batcher(CHAINS)}, 8, {})
    assert step.passes[0].grid.is_pinned()
    trainer.step(0, step)
    torch.cuda.set_sync_debug_mode("error")
    try:
        trainer.step(1, step)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert 0 < trainer.read_loss() < 10


@needs_gpu
def test_cuda_trains_as_the_cpu_does(job):
    on_cpu = pretrain(job("a", *EXACT))
    on_gpu = pretrain(job("b", *EXACT, "compute.device=cuda", "pretrain.precision=mixed"))
    assert on_gpu["device"] == "cuda"
    assert on_gpu["perplexity"] == pytest.approx(on_cpu["perplexity"], rel=0.05)
