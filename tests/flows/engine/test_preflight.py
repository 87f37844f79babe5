"""What is found out about the hardware before the work: its faults, and what training will cost on it."""

import json
import threading
from dataclasses import asdict
from pathlib import Path

import pytest
import torch

from common.errors import InputError
from common.job import Job
from common.worker import call
from flows.config.request import Request
from flows.engine.plan import Plan
from flows.engine.preflight import hardware_check, input_check, notices
from flows.engine.resources import ResourceLimiter
from model import diagnostics
from model.training.trainer import Trainer
from pipelines.beam import dask
from pipelines.beam.reachability import files_to_probe
from tests.helpers import TINY_OPTIONS, build, folder, plan, storycloze

no_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")


@no_gpu
def test_a_missing_gpu_is_found_before_any_text_is_read(tmp_path):
    with pytest.raises(InputError, match=r"A GPU was requested.*compute\.device=cpu"):
        build(tmp_path, set=["compute.device=cuda"])
    assert not list(tmp_path.glob("*/*/"))


@pytest.mark.parametrize(
    ("built_for", "driver", "hint"),
    [
        (None, (13, 0), "Install a CUDA build"),
        ("13.0", None, "No NVIDIA driver"),
        ("13.0", (12, 4), "needs driver 580 or later, but the driver supports only up to CUDA 12.4"),
        ("12.6", (12, 4), "CUDA_VISIBLE_DEVICES"),
    ],
)
def test_the_reason_for_no_gpu_is_named(monkeypatch, built_for, driver, hint):
    monkeypatch.setattr(torch.version, "cuda", built_for)
    monkeypatch.setattr(diagnostics, "driver_cuda_version", lambda: driver)
    assert hint in diagnostics.why_no_gpu()


@pytest.mark.slow
def test_the_check_takes_a_real_step_before_there_is_text_and_names_the_fix(tmp_path, monkeypatch):
    planned = plan(tmp_path, set=["pretrain.precision=mixed", "finetune.precision=mixed", "compute.device=cpu"])
    job, stepped = hardware_check(planned, planned.stages, {}), []
    job = Job.from_json(json.loads(json.dumps(asdict(job))))
    step = Trainer.step
    monkeypatch.setattr(Trainer, "step", lambda *arguments: stepped.append(step(*arguments)))
    call(job)
    assert len(stepped) == 2

    def fail(*_):
        raise RuntimeError("Failed to find C compiler. Please specify via CC environment variable.")

    monkeypatch.setattr(Trainer, "step", fail)
    with pytest.raises(InputError, match="Install gcc"):
        call(job)


def test_estimate_lists_the_pending_training_and_its_disk(store):
    options, settings = ["--store", store, *TINY_OPTIONS], ["finetune.steps=9"]
    assert json.loads(storycloze("estimate", "--json", *options).stdout) == []
    (estimate,) = json.loads(storycloze("estimate", "--json", *options, "--set", *settings).stdout)
    assert (estimate["stage"], estimate["steps"]) == ("finetune", 9)
    assert estimate["seconds"] > 0
    assert estimate["peak_bytes"] > 1e8
    assert len(list(store.glob("finetune/*"))) == 1
    taken = sum(path.stat().st_size for path in folder(store, "finetune").rglob("*.safetensors"))
    assert estimate["disk_bytes"] == pytest.approx(taken, rel=0.05)


@pytest.mark.parametrize(("device", "together"), [("cuda", False), ("cpu", True)])
def test_evaluations_take_turns_on_a_gpu(tmp_path, device, together):
    planned = plan(tmp_path, set=[f"compute.device={device}", "compute.side_by_side=2"])
    limiter, entered = ResourceLimiter(planned.settings), threading.Event()

    def evaluate_another():
        with limiter.slot(planned.graph["evaluate-scratch"]):
            entered.set()

    with limiter.slot(planned.graph["evaluate"]):
        threading.Thread(target=evaluate_another).start()
        assert entered.wait(30 if together else 0.3) == together
    assert entered.wait(30)


def test_a_dask_cluster_is_checked_once_for_the_files_of_every_stage(tmp_path, monkeypatch):
    probed = []
    monkeypatch.setattr(dask, "check", lambda job, *_: probed.append(files_to_probe(job)))
    planned = plan(tmp_path, "pairs", runner="DaskRunner")
    for job in input_check(planned, planned.stages).subjobs:
        if job.function == "pipelines.beam.runners.check":
            call(job)
    (data_files,) = probed
    assert {Path(file["url"]).parent.name for file in data_files} == {"books", "wikipedia"}


@pytest.mark.parametrize(("targets", "warns"), [(["finetune-dual-encoder"], True), (["evaluate-ensemble"], False)])
def test_a_setting_that_every_system_of_the_run_overrides_gets_a_warning(tmp_path, targets, warns):
    assignments = ["finetune.learning_rate=0.1", "finetune.data_fraction=0.5"]
    planned = Plan(Request(stages=targets, set=assignments, store=str(tmp_path)))
    expected = (
        "dual-encoder has its own value for finetune.learning_rate, so your value has no effect on this run. "
        "To change that system, set systems.dual-encoder.set.finetune.learning_rate"
    )
    assert list(notices(planned, planned.statuses())) == ([expected] if warns else [])


def test_a_seed_that_a_repeat_adds_to_gets_no_warning(tmp_path):
    assignments = ["study.seeds=2", "finetune.seed=5"]
    planned = Plan(Request(stages=["finetune-hlstm-seed-1"], set=assignments, store=str(tmp_path)))
    assert not list(notices(planned, planned.statuses()))
