"""Takes a few real steps of the pending training stages, to check the hardware and to estimate their cost."""

import math
import os
import resource
import subprocess
import sys
import time
import zlib
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from itertools import cycle, islice

import numpy as np
import psutil
import torch

from common import files
from common.errors import InputError
from common.events import note
from common.job import RESUME, Counts, Job
from model.data.chains import Chain, sample_chains
from model.data.loader import Loader, StepData, take_chains, transform_chains
from model.diagnostics import explain_out_of_memory, hint_for, why_no_gpu
from model.folder import new_network
from model.hardware import Hardware
from model.settings import BpeSettings, ComputeSettings, NetworkSettings
from model.tokenizer import END, SPECIAL_WORDS, Tokenizer
from model.training.checkpoints import CHECKPOINTS, KEEP_LAST, Checkpoint, saved_step, serialise, snapshot
from model.training.heldout import HeldoutSet
from model.training.stages import starting_model, train_spec, weighted_sources
from model.training.trainer import Trainer, TrainSpec
from model.training.validation import ValidationSet
from model.user_code.reads import recording

# The first steps allocate the optimizer's state and choose kernels.
WARM_UP_STEPS = 2
MIN_TIMED_STEPS, TIMED_SECONDS = 2, 3.0
SYNTHETIC_STEPS, HELDOUT_PAIRS, VALIDATION_CASES = 8, 500, 128
# The step in which a network's files are observed must be quick on a CPU.
OBSERVED_STEP = {"batch_pairs": 8, "accumulation": 1, "precision": "float32"}

WORDS = "the old farmer walked slowly across a field and his neighbour told them about summer weather there".split()
# Measured on books, Wikipedia and ROCStories: the sentences of a chain, their median number of words, and the
# spread of that number's logarithm.
SHAPES = {"pairs": (17, 13, 0.67), "stories": (5, 8, 0.33)}
# Measured on the same text: the characters per token at each vocabulary size.
VOCAB_SIZES, TOKEN_LENGTHS = (400, 2000, 8000, 35000), (1.75, 3.15, 3.95, 4.4)


def check(job: Job, expects_gpu: bool) -> None:
    """Takes a step of each training in the subjobs."""
    if "store" in job.inputs:
        _require_reachable(job.inputs["store"])
    compute = job.section("compute", ComputeSettings)
    if compute.device == "auto" and not torch.cuda.is_available() and expects_gpu:
        note(f"Training will run on the CPU, although this machine has an NVIDIA driver. {why_no_gpu()}.")
    for training in job.subjobs:
        try:
            with explain_out_of_memory(), closing(_Trial(training, compute)) as trial:
                trial.step()
                if not math.isfinite(trial.trainer.read_loss()):
                    raise FloatingPointError("its loss is not finite")
        except (RuntimeError, FloatingPointError, ImportError, subprocess.CalledProcessError) as error:
            raise InputError(f"A trial step of training failed: {error}\n{hint_for(error)}") from None


def _require_reachable(store: str) -> None:
    """Raises if this container cannot reach a remote store that its launcher can."""
    try:
        files.info(f"{store}/runs")
    except Exception as error:
        raise InputError(
            f"The container cannot reach the store {store}, although the launcher can ({error}). "
            "Under Docker Desktop or rootless Docker, give the store an address other than loopback. "
            "Credentials must be in environment variables or in their usual files."
        ) from None


def observe_files(job: Job) -> Counts:
    """Takes a small step of each training in the subjobs, and returns the files that the user's code opened."""
    compute = job.section("compute", ComputeSettings)
    # The launcher's own build of torch may have no CUDA.
    compute = replace(compute, device="cpu" if compute.device == "cpu" else "auto")
    read: set[str] = set()
    written: set[str] = set()
    for training in job.subjobs:
        sections = training.settings.keys() & {"pretrain", "finetune"}
        small = {name: training.settings[name] | OBSERVED_STEP for name in sections}
        training = replace(training, output="", settings=training.settings | small)
        with recording(training) as recorder, closing(_Trial(training, compute)) as trial:
            trial.step()
        read.update(map(recorder.path_of, recorder.reads()))
        written.update(recorder.outputs())
    return {"read": sorted(filter(os.path.exists, read)), "written": sorted(filter(os.path.isfile, written))}


def estimate(job: Job) -> Counts:
    """Returns the cost of what is left of the one training in the subjobs."""
    (training,) = job.subjobs
    with explain_out_of_memory(), closing(_Trial(training, job.section("compute", ComputeSettings))) as trial:
        for _ in range(WARM_UP_STEPS):
            trial.step()
        start_up = time.time() - psutil.Process().create_time()
        step_seconds, heldout_seconds = trial.step_seconds(), trial.heldout_seconds()
        evaluation_seconds = heldout_seconds + trial.validation_seconds()
        checkpoint_bytes, checkpoint_seconds = trial.checkpoint_cost()
        settings, hardware = trial.spec.settings, trial.trainer.hardware

    steps = max(settings.steps - _steps_taken(training), 0)
    training_seconds = steps * step_seconds + (steps // settings.heldout_steps + 2) * evaluation_seconds
    checkpoints = int(max(steps / settings.checkpoint_steps, training_seconds / settings.checkpoint_seconds))
    model_bytes = sum(weight.nbytes for weight in trial.spec.network.state_dict().values())
    models = 2 if heldout_seconds else 1  # The last weights, and the best.
    return {
        "seconds": start_up + training_seconds + (checkpoints + 1) * checkpoint_seconds,
        "peak_bytes": max(hardware.all_gather(peak_bytes(hardware.device))),
        # At the end, the last state and the models lie beside the checkpoints.
        "disk_bytes": (min(checkpoints, KEEP_LAST) + 1) * checkpoint_bytes + models * model_bytes,
        "steps": steps,
        "device": hardware.device.type,
        "real_text": trial.spec.dataset in training.inputs,
    }


def peak_bytes(device: torch.device) -> int:
    """Returns this process's peak memory so far, on its GPU or else on the host."""
    if device.type == "cuda":
        return torch.cuda.max_memory_reserved(device)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _steps_taken(job: Job) -> int:
    unfinished = job.output and saved_step(f"{job.work}/{CHECKPOINTS}")
    return unfinished or (saved_step(f"{job.inputs['continued']}/{RESUME}") if "continued" in job.inputs else 0)


def _train_spec(job: Job) -> TrainSpec:
    if "tune" in job.settings:
        from model.pretrained.tuning import tune_spec  # It needs an extra.

        return tune_spec(job)
    if job.inputs.keys() & {"continued", "pretrain", "bpe"}:
        network, tokenizer = starting_model(job)
    else:
        tokenizer = SyntheticTokenizer(job.section("bpe", BpeSettings).vocab_size)
        network = new_network(job.section("network", NetworkSettings), tokenizer, job.user_files)
    return train_spec(job, "finetune" if "finetune" in job.settings else "pretrain", network, tokenizer)


class _Trial:
    """Runs a stage's training without writing anything, on its real text if that is built."""

    def __init__(self, job: Job, compute: ComputeSettings) -> None:
        self.job, self.spec = job, _train_spec(job)
        hardware = Hardware.set_up(compute, self.spec.settings.precision)
        batcher = self.spec.make_batcher(hardware.device)
        self.trainer = Trainer(self.spec.network, batcher, self.spec.settings, hardware)
        self._steps, self._taken = self._make_steps(hardware.rank, hardware.world_size), 0

    def _make_steps(self, rank: int, world_size: int) -> Generator[StepData, None, None]:
        batcher, settings = self.trainer.batcher, self.spec.settings
        if self.spec.dataset in self.job.inputs:
            weights = weighted_sources(self.job, self.spec, "train")
            with closing(Loader(weights, batcher, settings, rank=rank, world_size=world_size)) as loader:
                while True:
                    yield next(loader)
        # Made beforehand, since the real loader works while the device does.
        stream, random, steps = synthetic_chains(self.spec.dataset), np.random.default_rng(0), []
        for _ in range(SYNTHETIC_STEPS):
            chains = transform_chains(take_chains(stream, settings.batch_pairs), settings, random)
            steps.append(StepData(batcher.micro_batches(chains, 0, settings.accumulation, rank, world_size), chains))
        yield from cycle(steps)

    def close(self) -> None:
        self._steps.close()

    def step(self) -> None:
        self.trainer.step_or_explain(self._taken, next(self._steps), self.spec.section)
        self._taken += 1

    def step_seconds(self) -> float:
        self.trainer.read_loss()  # It waits for the device.
        began, first = time.perf_counter(), self._taken
        while self._taken - first < MIN_TIMED_STEPS or not self._all_have_spent(time.perf_counter() - began):
            self.step()
        self.trainer.read_loss()
        return (time.perf_counter() - began) / (self._taken - first)

    def _all_have_spent(self, seconds: float) -> bool:
        return all(self.trainer.hardware.all_gather(seconds > TIMED_SECONDS))

    def heldout_seconds(self) -> float:
        """Returns the seconds of one held-out evaluation, from a sample; 0 for a network that has none."""
        pairs = self.spec.settings.heldout_pairs
        if self.spec.dataset in self.job.inputs:
            sources = [source for source, _ in weighted_sources(self.job, self.spec, "heldout")]
            pairs, chains = min(pairs, sum(source.pairs for source in sources)), sample_chains(sources, pairs)
        else:
            chains = synthetic_chains(self.spec.dataset)
        sample = take_chains(chains, min(pairs, HELDOUT_PAIRS))
        heldout, began = HeldoutSet(sample, [], self.trainer.batcher), time.perf_counter()
        if not heldout.measure(self.spec.network):
            return 0.0
        return (time.perf_counter() - began) * pairs / sum(len(chain.targets) for chain in sample)

    def validation_seconds(self) -> float:
        """Returns the seconds of one pass over the validation set, from a sample."""
        whole = ValidationSet.read(self.job, self.trainer.batcher)
        sample = ValidationSet(whole.cases[:VALIDATION_CASES], whole.answers[:VALIDATION_CASES], whole.batcher)
        began = time.perf_counter()
        sample.measure(self.spec.network)
        return (time.perf_counter() - began) * len(whole.cases) / max(len(sample.cases), 1)

    def checkpoint_cost(self) -> tuple[int, float]:
        """Returns a checkpoint's size, and the seconds that training waits for it. It is written in the background."""
        began = time.perf_counter()
        tensors = snapshot(self.spec.network.state_dict()), snapshot(self.trainer.optimizers.state_dict())
        seconds = time.perf_counter() - began
        # As in a run, a thread serialises it during a step, so the peak memory includes both.
        with ThreadPoolExecutor(1) as writer:
            serialised = writer.submit(serialise, Checkpoint(0, *tensors, {}))
            self.step()
        _, content = serialised.result()
        return len(content), seconds


def synthetic_chains(dataset: str) -> Iterator[Chain]:
    """Yields endless chains in the shape of `pairs` or `stories`, so that training can be tried before those exist."""
    count, median, spread = SHAPES[dataset]
    random = np.random.default_rng(0)
    while True:
        lengths = random.lognormal(math.log(median), spread, count).clip(1, 60).round().astype(int)
        sentences = [" ".join(random.choice(WORDS, length)) + "." for length in lengths]
        yield Chain(sentences[:-1], list(enumerate(sentences)))


class SyntheticTokenizer(Tokenizer):
    """Gives about as many tokens as a real tokenizer of its size."""

    def __init__(self, size: int) -> None:
        super().__init__((SPECIAL_WORDS + "\n".join(f"token{number}" for number in range(END + 1, size))).encode())
        self._token_length = np.interp(math.log(size), np.log(VOCAB_SIZES), TOKEN_LENGTHS)

    def encode(self, sentences: Sequence[str], max_tokens: int) -> list[list[int]]:
        return [[*self._token_ids(sentence)[: max_tokens - 1], END] for sentence in sentences]

    def _token_ids(self, sentence: str) -> list[int]:
        first = END + 1 + zlib.crc32(sentence.encode()) % (len(self) - END - 1)
        return list(islice(cycle(range(first, len(self))), round(len(sentence) / self._token_length)))
