"""A few real steps of stages that are still to run: to check the hardware, and to estimate their cost."""

import math
import resource
import subprocess
import sys
import time
from collections.abc import Generator
from contextlib import closing
from itertools import cycle

import numpy as np
import psutil
import torch

from common.errors import InputError
from common.events import note
from common.job import RESUME, Counts, Job
from model.data.batches import Batcher
from model.data.chains import sample_chains
from model.data.loader import Loader, Step, fill_step, reshaped
from model.diagnostics import explain_out_of_memory, hint_for, why_no_gpu
from model.folder import new_network
from model.hardware import Hardware
from model.settings import BpeSettings, ComputeSettings, NetworkSettings, TrainSettings
from model.training.checkpoints import CHECKPOINTS, KEPT, Checkpoint, saved_step, serialised
from model.training.heldout import Heldout
from model.training.rehearsal import MadeUpTokenizer, made_up_chains
from model.training.stages import starting_model, train_spec, weighted_sources
from model.training.trainer import Trainee, Trainer

# The first steps allocate the optimizer's state and choose kernels.
WARM_UP_STEPS = 2
LEAST_STEPS, TIMED_SECONDS = 2, 3.0
MADE_UP_STEPS, HELDOUT_PAIRS = 8, 500


def check(job: Job) -> None:
    """Takes a step of each training in `trials.jobs`."""
    compute = job.section("compute", ComputeSettings)
    if compute.device == "auto" and not torch.cuda.is_available() and job.settings["trials"]["expects_gpu"]:
        note(f"Training will run on the CPU, although this machine has an NVIDIA driver. {why_no_gpu()}.")
    for training in job.settings["trials"]["jobs"]:
        try:
            with explain_out_of_memory(), closing(_Trial(Job(**training), compute)) as trial:
                trial.step()
                trial.require_finite()
        except (RuntimeError, FloatingPointError, ImportError, subprocess.CalledProcessError) as error:
            raise InputError(f"A trial step of training failed: {error}\n{hint_for(error)}") from None


def estimate(job: Job) -> Counts:
    """The cost of what is left of the one training in `trials.jobs`."""
    (training,) = (Job(**training) for training in job.settings["trials"]["jobs"])
    with explain_out_of_memory(), closing(_Trial(training, job.section("compute", ComputeSettings))) as trial:
        for _ in range(WARM_UP_STEPS):
            trial.step()
        start_up = time.time() - psutil.Process().create_time()
        step_seconds, heldout_seconds = trial.step_seconds(), trial.heldout_seconds()
        checkpoint_bytes, checkpoint_seconds = trial.checkpoint_cost()
        settings, hardware = trial.trainee.settings, trial.trainer.hardware

    steps = max(settings.steps - _steps_taken(training), 0)
    training_seconds = steps * step_seconds + (steps // settings.heldout_steps + 2) * heldout_seconds
    checkpoints = int(max(steps / settings.checkpoint_steps, training_seconds / settings.checkpoint_seconds))
    model_bytes = sum(weight.nbytes for weight in trial.trainee.network.state_dict().values())
    return {
        "seconds": start_up + training_seconds + (checkpoints + 1) * checkpoint_seconds,
        "peak_bytes": max(hardware.gather(peak_bytes(hardware.device))),
        # At the end, the last state and two models lie beside the checkpoints.
        "disk_bytes": (min(checkpoints, KEPT) + 1) * checkpoint_bytes + (2 if heldout_seconds else 1) * model_bytes,
        "steps": steps,
        "device": hardware.device.type,
        "real_text": trial.trainee.text in training.inputs,
    }


def peak_bytes(device: torch.device) -> int:
    """Of this process so far: a GPU's memory, or else the host's."""
    if device.type == "cuda":
        return torch.cuda.max_memory_reserved(device)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _steps_taken(job: Job) -> int:
    unfinished = job.output and saved_step(f"{job.work}/{CHECKPOINTS}")
    return unfinished or (saved_step(f"{job.inputs['continued']}/{RESUME}") if "continued" in job.inputs else 0)


def _trainee(job: Job) -> Trainee:
    if "tune" in job.settings:
        from model.pretrained.tuning import tunee  # It needs an extra.

        return tunee(job)
    if job.inputs.keys() & {"continued", "pretrain", "bpe"}:
        network, tokenizer = starting_model(job)
    else:
        tokenizer = MadeUpTokenizer(job.section("bpe", BpeSettings).vocab_size)
        network = new_network(job.section("network", NetworkSettings), tokenizer, job.users_files)
    return train_spec(job, "finetune" if "finetune" in job.settings else "pretrain", network, tokenizer)


class _Trial:
    """A stage's training, on its real text if that is built. It writes nothing."""

    def __init__(self, job: Job, compute: ComputeSettings) -> None:
        self.job, self.trainee = job, _trainee(job)
        hardware = Hardware.set_up(compute, self.trainee.settings.precision)
        batcher = self.trainee.batcher_on(hardware.device)
        self.trainer = Trainer(self.trainee.network, batcher, self.trainee.settings, hardware)
        self._steps, self._taken = self._make_steps(batcher, self.trainee.settings, hardware), 0

    def _make_steps(self, batcher: Batcher, settings: TrainSettings, hardware: Hardware) -> Generator[Step, None, None]:
        if self.trainee.text in self.job.inputs:
            weights = weighted_sources(self.job, self.trainee, "train")
            with closing(Loader(weights, batcher, settings, rank=hardware.rank, world=hardware.world)) as loader:
                while True:
                    yield next(loader)
        chains, random = made_up_chains(self.trainee.text), np.random.default_rng(0)
        drawn = (reshaped(fill_step(chains, settings.batch_pairs), settings, random) for _ in range(MADE_UP_STEPS))
        passes = hardware.world * settings.accumulation
        mine = range(hardware.rank, passes, hardware.world)
        # Made beforehand, since the real loader works while the device does.
        yield from cycle([Step(batcher.shares(step, passes, mine, seed=0), 0, {}, step) for step in drawn])

    def close(self) -> None:
        self._steps.close()

    def step(self) -> None:
        self.trainer.step_or_explain(self._taken, next(self._steps), self.trainee.section)
        self._taken += 1

    def require_finite(self) -> None:
        if not math.isfinite(self.trainer.read_loss()):
            raise FloatingPointError("its loss is not finite")

    def step_seconds(self) -> float:
        self.trainer.read_loss()  # It waits for the device.
        began, first = time.perf_counter(), self._taken
        while self._taken - first < LEAST_STEPS or not self._all_have_spent(time.perf_counter() - began):
            self.step()
        self.trainer.read_loss()
        return (time.perf_counter() - began) / (self._taken - first)

    def _all_have_spent(self, seconds: float) -> bool:
        return all(self.trainer.hardware.gather(seconds > TIMED_SECONDS))

    def heldout_seconds(self) -> float:
        """Of one held-out measure, from a part of it; 0 for a network that has none."""
        pairs = self.trainee.settings.heldout_pairs
        if self.trainee.text in self.job.inputs:
            sources = [source for source, _ in weighted_sources(self.job, self.trainee, "heldout")]
            pairs, chains = min(pairs, sum(source.pairs for source in sources)), sample_chains(sources, pairs)
        else:
            chains = made_up_chains(self.trainee.text)
        part = fill_step(chains, min(pairs, HELDOUT_PAIRS))
        heldout, began = Heldout(part, self.trainer.batcher), time.perf_counter()
        if not heldout.measure(self.trainee.network):
            return 0.0
        return (time.perf_counter() - began) * pairs / sum(len(chain.targets) for chain in part)

    def checkpoint_cost(self) -> tuple[int, float]:
        """Its bytes, and the seconds that making it takes. The store's own speed is not measured."""
        began = time.perf_counter()
        _, data = serialised(Checkpoint(0, self.trainee.network.state_dict(), self.trainer.updater.state(), {}))
        return len(data), time.perf_counter() - began
