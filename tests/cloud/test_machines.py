"""Two launchers on loopback stand for two machines."""

import subprocess
from contextlib import ExitStack

import psutil
import pytest
import safetensors.torch
import torch

from flows.server.local import available_port
from tests.helpers import TINY_OPTIONS, build, checkpoints_in, folder, wait_for
from tests.servers import assert_all_end, started

pytestmark = [pytest.mark.xdist_group("machines"), pytest.mark.slow]
TRAINING = [
    "pretrain.steps=60",
    "pretrain.checkpoint_steps=3",
    "pretrain.optimizer=adadelta",
    "pretrain.learning_rate=0.1",
    "pretrain.precision=float32",
]


@pytest.fixture
def launch(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    meeting = f"--nnodes=2,--master-addr=127.0.0.1,--master-port={available_port()},--local-addr=127.0.0.1"
    with ExitStack() as stack:

        def launch(machine, store, *stages):
            settings = [*TRAINING, f"compute.torchrun={meeting},--node-rank={machine}"]
            options = ["--store", store, *TINY_OPTIONS, *(f"--set={setting}" for setting in settings)]
            output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            return stack.enter_context(started("run", *stages, "--untracked", *options, **output))

        yield launch


def finish(launcher, status=0):
    printed, _ = launcher.communicate(timeout=300)
    assert launcher.returncode == status, printed
    assert "Traceback" not in printed
    return printed


def assert_trained_as_on_one_machine(store, stage):
    together = folder(store, stage, set=TRAINING)
    assert together.name.endswith("-1")
    build(store, "pretrain", set=TRAINING, force=["pretrain"])
    alone = folder(store, "pretrain", set=TRAINING)
    weights = [safetensors.torch.load_file(model / "model.safetensors") for model in (together, alone)]
    torch.testing.assert_close(*weights, atol=1e-4, rtol=0)


def test_both_run_to_the_end_and_name_the_same_model(launch, store):
    launchers = [launch(machine, store, "finetune") for machine in (0, 1)]
    for printed in map(finish, launchers):
        assert printed.endswith(f"finetune: {folder(store, 'finetune', set=TRAINING)}\n")
    assert_trained_as_on_one_machine(store, "pretrain")


def test_one_is_killed_and_started_again(launch, store):
    first, second = (launch(machine, store, "pretrain") for machine in (0, 1))
    wait_for(lambda: checkpoints_in(store))
    machine = [psutil.Process(second.pid), *psutil.Process(second.pid).children(recursive=True)]
    for process in reversed(machine):
        process.kill()
    assert_all_end(machine)
    again = launch(1, store, "pretrain")
    assert "resuming from the checkpoint" in finish(first)
    finish(again)
    assert_trained_as_on_one_machine(store, "pretrain")
