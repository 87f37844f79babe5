"""Every way of stopping a run saves a checkpoint, and leaves no process."""

import os
import signal
import subprocess

import psutil
import pytest

from tests.helpers import BIN, ENDLESS, ROOT, TINY_OPTIONS, checkpoints_in, wait_for_training
from tests.servers import assert_all_end, started

OPTIONS = [*TINY_OPTIONS, *(f"--set={assignment}" for assignment in ENDLESS)]


def stop_in_training(process, store, number):
    wait_for_training(store)
    family = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(number)
    process.wait(120)
    assert_all_end(family)
    assert checkpoints_in(store)


@pytest.mark.parametrize(("number", "processes"), [(signal.SIGHUP, 1), (signal.SIGTERM, 2), (signal.SIGKILL, 1)])
def test_a_signal_to_the_launcher(store, number, processes):
    options = ["--store", store, *OPTIONS, f"--set=compute.processes={processes}"]
    # If torchrun had the say, its processes would get no time at all.
    environment = {**os.environ, "TORCH_ELASTIC_SHUTDOWN_TIMEOUT": "0"}
    with started("run", "--untracked", *options, stderr=subprocess.PIPE, env=environment) as process:
        if number == signal.SIGHUP:
            process.stderr.close()  # The terminal is gone too.
        stop_in_training(process, store, number)


@pytest.mark.parametrize(("number", "asked"), [(signal.SIGUSR1, "requeue 42\n"), (signal.SIGTERM, "")])
def test_the_slurm_script_requeues_itself_when_warned_and_not_when_cancelled(store, tmp_path, number, asked):
    scontrol, log = tmp_path / "scontrol", tmp_path / "scontrol.log"
    scontrol.write_text(f'#!/bin/sh\necho "$@" >> {log}\n')
    scontrol.chmod(0o755)
    log.touch()
    environment = {**os.environ, "PATH": f"{tmp_path}:{BIN}:{os.environ['PATH']}", "SLURM_JOB_ID": "42"}
    with subprocess.Popen([ROOT / "infra/slurm/train.sbatch", "--store", store, *OPTIONS], env=environment) as job:
        stop_in_training(job, store, number)
    assert log.read_text() == asked
    assert (job.returncode == 0) == bool(asked)
