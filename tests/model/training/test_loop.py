import json
import os
import re
import shutil
import signal
import threading
from pathlib import Path
from unittest.mock import patch

import pytest
import safetensors.torch
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from common.errors import InputError, StageError
from flows.engine.jobs import start_worker, stream_events
from model.api import StoryModel
from model.hardware import Hardware, choose_device
from model.networks.hierarchical import HierarchicalNetwork
from model.settings import ComputeSettings, NetworkSettings, TrainSettings
from model.training import loop
from model.training.checkpoints import load_checkpoint, save_checkpoint
from model.training.heldout import HeldoutSet
from model.training.optimizers import Muon, OptimizerGroup, lr_factor
from model.training.stages import pretrain
from tests.helpers import artifact, folder, wait_for, without_time
from tests.model.small_networks import after_step
from tests.model.training.helpers import continuing, weights

EXACT = ["pretrain.optimizer=adamw", "network.dropout=0", "network.embedding_dropout=0", "pretrain.precision=float32"]


def checkpoints(job):
    return sorted(Path(job.work).glob("checkpoints/*.safetensors"))


@pytest.mark.slow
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
    assert without_time(pretrain(stopped)) == without_time(counts)
    assert weights(stopped) == weights(calm)


@pytest.mark.slow
def test_a_damaged_checkpoint_falls_back_to_the_one_before(job, caplog):
    training = job("a", "pretrain.checkpoint_steps=5")
    pretrain(training)
    shutil.rmtree(f"{training.output}/resume")
    expected, (_, newest) = weights(training), checkpoints(training)
    newest.write_bytes(newest.read_bytes()[:-4] + b"oops")
    pretrain(training)
    assert "checkpoint of step 5" in caplog.text
    assert weights(training) == expected


@pytest.mark.slow
def test_checkpoints_are_also_written_by_time(job):
    training = job("a")
    training.settings["pretrain"]["checkpoint_seconds"] = 0
    pretrain(training)
    assert [path.name[:15] for path in checkpoints(training)] == ["step-0000000011", "step-0000000012"]


@pytest.mark.slow
def test_kill_9_then_the_same_bytes(job):
    calm, killed = (job(name, "pretrain.steps=50", "pretrain.checkpoint_steps=3") for name in "ab")
    with start_worker(calm) as worker, start_worker(killed) as victim:
        wait_for(lambda: checkpoints(killed))
        victim.stop(grace=0)
        stream_events(worker, print)
    assert not Path(killed.output, "model.safetensors").exists()
    with start_worker(killed) as worker:
        stream_events(worker, print)
    assert weights(killed) == weights(calm)


@pytest.mark.slow
def test_a_loss_that_is_not_finite_stops_and_keeps_the_last_good_checkpoint(job, monkeypatch):
    training = job("a", "pretrain.checkpoint_steps=4")
    after_step(monkeypatch, 8, lambda trainer: trainer.network.encoder.start.data.fill_(torch.nan))
    with pytest.raises(StageError, match=r"not finite.*step 4 is kept"):
        pretrain(training)
    assert all(weight.isfinite().all() for weight in load_checkpoint(f"{training.work}/checkpoints").network.values())


def assert_same_weights(first, second):
    torch.testing.assert_close(
        *(safetensors.torch.load(weights(training)) for training in (first, second)), atol=2e-4, rtol=0
    )


@pytest.mark.slow
def test_accumulation_changes_no_update(job):
    whole, split = job("a", *EXACT), job("b", *EXACT, "pretrain.accumulation=5")
    pretrain(whole)
    pretrain(split)
    assert_same_weights(whole, split)


@pytest.mark.slow
def test_two_gloo_processes_train_as_one_does(job):
    """The batches are so small that some steps leave a process idle, or hold no context."""
    one, two = (
        job("a", *EXACT, "pretrain.batch_pairs=9"),
        job("b", *EXACT, "pretrain.batch_pairs=9", "compute.processes=2"),
    )
    counts = pretrain(one)
    with start_worker(two, trains=True) as worker:
        shared_counts = stream_events(worker, print)
    assert (shared_counts["pairs"], shared_counts["tokens"]) == (counts["pairs"], counts["tokens"])
    assert_same_weights(one, two)


@pytest.mark.slow
def test_curves_reach_the_report_file_tensorboard_and_progress(job, monkeypatch, tmp_path):
    training = job("a", "pretrain.steps=40", "pretrain.log_steps=10", "pretrain.heldout_steps=20")
    with (tmp_path / "events").open("w") as channel:
        monkeypatch.setattr("common.events._channel", channel.fileno())
        pretrain(training)
    points = json.loads(Path(training.logs, "curves.json").read_text())
    assert [point["step"] for point in points] == [10, 20, 30, 40]
    assert points[-1]["loss"] < points[0]["loss"]
    events = EventAccumulator(training.logs).Reload()
    measured = {"perplexity", "bits_per_byte", "context_gain", "validation_accuracy"}
    assert set(events.Tags()["scalars"]) == {"loss", "pairs_per_second", "data_wait", *measured}
    assert events.Scalars("perplexity")[-1].value == pytest.approx(points[-1]["perplexity"])
    assert re.search("held-out perplexity .* context gain .* validation accuracy", (tmp_path / "events").read_text())


@pytest.mark.slow
def test_the_last_points_of_the_curves_are_the_manifests_gain_and_the_evaluations_accuracy(built):
    last = json.loads((folder(built, "finetune") / "logs/curves.json").read_text())[-1]
    metrics = json.loads((folder(built, "evaluate") / "metrics.json").read_text())
    assert last["validation_accuracy"] == next(each["accuracy"] for each in metrics if each["split"] == "validation")
    assert last["context_gain"] == artifact(built, "finetune").manifest.counts["context_gain"]


@pytest.mark.slow
def test_the_validation_set_however_large_changes_no_weight_and_no_count(job, monkeypatch):
    monkeypatch.setattr("model.training.validation.MAX_CASES", 3)
    watched, unwatched = job("a", "pretrain.heldout_steps=3"), job("b")
    del unwatched.inputs["cloze"]
    assert without_time(pretrain(watched)) == without_time(pretrain(unwatched))
    assert weights(watched) == weights(unwatched)


@pytest.mark.slow
def test_a_run_that_ignores_its_context_stops_with_its_checkpoint_and_can_go_on(job, monkeypatch):
    gains = iter([0.0, 0.1, 0.001, -0.001, 0.0, 0.0, 0.0])
    monkeypatch.setattr(HeldoutSet, "measure", lambda *_: {"perplexity": 9.0, "context_gain": next(gains)})
    stalled = job("a", "pretrain.heldout_steps=2", "pretrain.patience=4")
    with pytest.raises(StageError, match=r"Stopped at step 8.* context gain .* 4 steps.*pretrain\.patience=0"):
        pretrain(stalled)
    assert load_checkpoint(f"{stalled.work}/checkpoints").step == 8
    assert pretrain(job("a", "pretrain.heldout_steps=2", "pretrain.patience=0"))["steps"] == 12


@pytest.mark.slow
def test_training_goes_on_while_a_checkpoint_is_written(job, monkeypatch):
    reached = threading.Event()
    pretrain(shorter := job("shorter", "pretrain.decay=0", "pretrain.steps=7"))
    after_step(monkeypatch, 11, lambda trainer: reached.set())
    monkeypatch.setattr(loop, "save_checkpoint", lambda *given: reached.wait(30) and save_checkpoint(*given))
    pretrain(longer := job("longer", "pretrain.decay=0", "pretrain.checkpoint_steps=7"))
    saved = load_checkpoint(f"{longer.work}/checkpoints").network
    torch.testing.assert_close(saved, safetensors.torch.load(weights(shorter)), rtol=0, atol=0)


@pytest.mark.slow
def test_a_checkpoint_that_would_outlast_the_grace_period_is_not_begun(job, monkeypatch):
    training = job("a", "pretrain.checkpoint_steps=2")
    after_step(monkeypatch, 5, lambda trainer: os.kill(os.getpid(), signal.SIGTERM))
    with patch.object(loop, "GRACE_SECONDS", 0), pytest.raises(StageError, match="5, keeping the checkpoint of step 4"):
        pretrain(training)
    assert load_checkpoint(f"{training.work}/checkpoints").step == 4


@pytest.mark.slow
def test_the_best_held_out_weights_are_kept_beside_the_last(job, monkeypatch):
    steady = ["pretrain.decay=0", "pretrain.heldout_steps=4"]
    shorter, longer = job("a", *steady, "pretrain.steps=8"), job("b", *steady)
    pretrain(shorter)
    perplexities = iter([30.0, 20.0, 25.0, 25.0])
    monkeypatch.setattr(HeldoutSet, "measure", lambda *_: {"perplexity": next(perplexities)})
    pretrain(longer)
    best = Path(longer.output, "best")
    assert json.loads((best / "heldout.json").read_text()).items() >= {"step": 8, "perplexity": 20.0}.items()
    assert (best / "model.safetensors").read_bytes() == weights(shorter) != weights(longer)
    assert len(StoryModel(best).score(["Tom ran."], ["He fell.", "He won."])) == 2


@pytest.mark.slow
def test_a_finished_model_trained_further_is_the_longer_run(job):
    shorter, longer = job("a", "pretrain.decay=0", "pretrain.steps=5"), job("b", "pretrain.decay=0")
    further = continuing(shorter, job("c", "pretrain.decay=0"))
    pretrain(shorter)
    assert without_time(pretrain(further)) == without_time(pretrain(longer))
    assert weights(further) == weights(longer)
    with pytest.raises(InputError, match="already been trained for 12 steps"):
        pretrain(continuing(longer, job("d")))


@pytest.mark.slow
def test_a_model_with_no_optimizer_state_is_trained_further_from_its_weights(job, caplog):
    earlier = job("a")
    before = pretrain(earlier)
    shutil.rmtree(f"{earlier.output}/resume")
    assert pretrain(continuing(earlier, job("b")))["perplexity"] < before["perplexity"]
    assert "are trained for all 12 steps with a new optimizer" in caplog.text


@pytest.mark.slow
def test_a_model_trained_further_on_other_text_takes_all_its_steps(job, caplog):
    earlier = job("a")
    pretrain(earlier)
    pretrain(continuing(earlier, job("b", "corpora.books.weight=0")))
    assert "trained on other text, so its weights are trained for all 12 steps" in caplog.text


def limit_memory(monkeypatch, pairs):
    forward = HierarchicalNetwork.forward

    def limited(network, batch, **options):
        if network.training and batch.pairs > pairs:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return forward(network, batch, **options)

    monkeypatch.setattr(HierarchicalNetwork, "forward", limited)


@pytest.mark.slow
def test_running_out_of_memory_suggests_twice_the_accumulation(job, monkeypatch):
    limit_memory(monkeypatch, 60)
    large = ["pretrain.batch_pairs=150", "pretrain.steps=3"]
    with pytest.raises(InputError, match=r"ran out of memory at step 1 .*--set pretrain\.accumulation=4,"):
        pretrain(job("a", *large, "pretrain.accumulation=2"))
    assert pretrain(job("a", *large, "pretrain.accumulation=4"))["steps"] == 3


@pytest.mark.slow
def test_accumulation_is_not_suggested_once_each_micro_batch_is_one_chain(job, monkeypatch):
    limit_memory(monkeypatch, 0)
    with pytest.raises(InputError, match="More gradient accumulation cannot help"):
        pretrain(job("a", "pretrain.accumulation=1000"))


def test_the_schedule():
    settings = TrainSettings(steps=10, warmup_steps=2, decay=0.4)
    assert [lr_factor(step, settings) for step in range(10)] == [0.5, 1, 1, 1, 1, 1, 1, 0.75, 0.5, 0.25]


def test_l1_and_l2_are_the_gradients_of_their_penalties():
    network = HierarchicalNetwork(NetworkSettings(), 9)
    weight = network.embedding
    weight.grad = torch.zeros_like(weight)
    OptimizerGroup(network, TrainSettings(l1=0.1, l2=0.2), Hardware(torch.device("cpu")))._add_penalties()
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


def test_choosing_a_gpu_changes_no_flag_but_a_stage_turns_tf32_off(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: None)
    with torch.backends.cudnn.flags(allow_tf32=True):
        choose_device("auto")
        assert torch.backends.cudnn.allow_tf32
        Hardware.set_up(ComputeSettings())
        assert not torch.backends.cudnn.allow_tf32


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_asking_for_a_gpu_that_is_not_there():
    with pytest.raises(InputError, match=r"compute\.device=cpu"):
        choose_device("cuda")
