"""Takes a few real steps of the pending training stages, to check the hardware and to estimate their cost.

`job.subjobs` holds one job per training stage. A chain is a run of consecutive sentences of the training text.
"""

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
from model.networks.users import MAX_CHAIN_SENTENCES, UsersNetwork
from model.settings import BpeSettings, ComputeSettings, NetworkSettings
from model.tokenizer import END, SPECIAL_WORDS, Tokenizer
from model.training.checkpoints import CHECKPOINTS, KEEP_LAST, Checkpoint, saved_step, serialise, snapshot
from model.training.heldout import HeldoutSet
from model.training.stages import starting_model, train_spec, training_sources, weighted_sources, within_max_epochs
from model.training.trainer import Trainer, TrainSpec
from model.training.validation import ValidationSet
from model.user_code.reads import recording

# These first steps are not timed, because they allocate the optimizer's state and choose kernels.
WARM_UP_STEPS = 2
# Timing runs for at least this many steps and at least this many seconds.
MIN_TIMED_STEPS = 2
TIMED_SECONDS = 3.0
# The number of distinct synthetic steps, which are repeated in a cycle.
SYNTHETIC_STEPS = 8
# The sizes of the samples on which evaluation is timed.
HELDOUT_PAIRS = 500
VALIDATION_CASES = 128
MAX_SYNTHETIC_WORDS = 60
# Settings for the step that records which files a user's network opens. That step must be quick on a CPU.
OBSERVED_STEP_SETTINGS = {"batch_pairs": 8, "accumulation": 1, "precision": "float32"}

WORDS = "the old farmer walked slowly across a field and his neighbour told them about summer weather there".split()
# For each dataset: sentences per chain, median words per sentence, and the standard deviation of log(words per
# sentence). Measured on books, Wikipedia and ROCStories.
TEXT_STATISTICS = {"pairs": (17, 13, 0.67), "stories": (5, 8, 0.33)}
# For each dataset: the sentences in its longest chain.
LONGEST_CHAINS = {"pairs": MAX_CHAIN_SENTENCES, "stories": 5}
# Measured on the same text: the characters per token at each vocabulary size.
VOCAB_SIZES = (400, 2000, 8000, 35000)
CHARACTERS_PER_TOKEN = (1.75, 3.15, 3.95, 4.4)


def check(job: Job, expects_gpu: bool) -> None:
    """Takes one step of each training subjob, so that hardware problems appear before any long stage starts."""
    if "store" in job.inputs:
        _require_reachable(job.inputs["store"])
    compute = job.section("compute", ComputeSettings)
    if compute.device == "auto" and not torch.cuda.is_available() and expects_gpu:
        note(f"Training will run on the CPU, although this machine has an NVIDIA driver. {why_no_gpu()}.")
    for training in job.subjobs:
        try:
            with explain_out_of_memory(), closing(_Trial(training, compute)) as trial:
                trial.try_longest_sequence()
                trial.step()
                if not math.isfinite(trial.trainer.read_loss()):
                    raise FloatingPointError("the loss is not finite")
        except (RuntimeError, FloatingPointError, ImportError, subprocess.CalledProcessError) as error:
            raise InputError(f"A trial step of training failed: {error}\n{hint_for(error)}") from None


def _require_reachable(store: str) -> None:
    """Raises an InputError if this container cannot reach the remote store, which the launcher has already reached."""
    try:
        files.info(f"{store}/runs")
    except Exception as error:
        raise InputError(
            f"The container cannot reach the store {store}, although the launcher can ({error}). "
            "Under Docker Desktop or rootless Docker, give the store an address other than loopback. "
            "Credentials must be in environment variables or in their usual files."
        ) from None


def observe_files(job: Job) -> Counts:
    """Takes one small step of each training subjob, and returns the files that the user's code opened."""
    compute = job.section("compute", ComputeSettings)
    # Use `auto` in place of `cuda`, because this step runs with the launcher's build of torch, which may lack CUDA.
    compute = replace(compute, device="cpu" if compute.device == "cpu" else "auto")
    read: set[str] = set()
    written: set[str] = set()
    for training in job.subjobs:
        sections = training.settings.keys() & {"pretrain", "finetune"}
        small_step_settings = {name: training.settings[name] | OBSERVED_STEP_SETTINGS for name in sections}
        training = replace(training, output="", settings=training.settings | small_step_settings)
        with recording(training) as recorder, closing(_Trial(training, compute)) as trial:
            trial.try_longest_sequence()
            trial.step()
        if recorder:
            read.update(map(recorder.path_of, recorder.reads()))
            written.update(recorder.outputs())
    return {"read": sorted(filter(os.path.exists, read)), "written": sorted(filter(os.path.isfile, written))}


def estimate(job: Job) -> Counts:
    """Estimates the remaining time, the peak memory and the disk space of the job's single training subjob."""
    (training,) = job.subjobs
    with explain_out_of_memory(), closing(_Trial(training, job.section("compute", ComputeSettings))) as trial:
        for _ in range(WARM_UP_STEPS):
            trial.step()
        start_up = time.time() - psutil.Process().create_time()
        step_seconds = trial.step_seconds()
        heldout_seconds = trial.heldout_seconds()
        evaluation_seconds = heldout_seconds + trial.validation_seconds()
        checkpoint_bytes, checkpoint_seconds = trial.checkpoint_cost()
        settings = trial.spec.settings
        hardware = trial.trainer.hardware

    if trial.spec.dataset in training.inputs:
        weights, _ = training_sources(training, trial.spec)
        settings = within_max_epochs(settings, [source for source, _ in weights])
    steps = max(settings.steps - _steps_taken(training), 0)
    evaluations = steps // settings.heldout_steps + 2  # Add one for the last step, and one for the finished model.
    training_seconds = steps * step_seconds + evaluations * evaluation_seconds
    checkpoints = int(max(steps / settings.checkpoint_steps, training_seconds / settings.checkpoint_seconds))
    model_bytes = sum(weight.nbytes for weight in trial.spec.network.state_dict().values())
    models = 2 if heldout_seconds else 1  # With held-out evaluation, the best weights are saved too.
    return {
        "seconds": start_up + training_seconds + (checkpoints + 1) * checkpoint_seconds,
        "peak_bytes": max(hardware.all_gather(peak_bytes(hardware.device))),
        # At the end, the final training state and the models are stored in addition to the checkpoints.
        "disk_bytes": (min(checkpoints, KEEP_LAST) + 1) * checkpoint_bytes + models * model_bytes,
        "steps": steps,
        "device": hardware.device.type,
        "real_text": trial.spec.dataset in training.inputs,
    }


def peak_bytes(device: torch.device) -> int:
    """Returns this process's peak memory so far, on its GPU or else on the host."""
    if device.type == "cuda":
        return torch.cuda.max_memory_reserved(device)
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024  # macOS reports bytes, and Linux reports KiB.
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit


def _steps_taken(job: Job) -> int:
    if job.output and (step := saved_step(f"{job.work}/{CHECKPOINTS}")):
        return step
    if "continued" in job.inputs:
        return saved_step(f"{job.inputs['continued']}/{RESUME}")
    return 0


def _train_spec(job: Job) -> TrainSpec:
    if "tune" in job.settings:
        from model.pretrained.tuning import tune_spec  # Imported here because it needs optional dependencies.

        return tune_spec(job)
    if job.inputs.keys() & {"continued", "pretrain", "bpe"}:
        network, tokenizer = starting_model(job)
    else:
        tokenizer = SyntheticTokenizer(job.section("bpe", BpeSettings).vocab_size)
        network = new_network(job.section("network", NetworkSettings), tokenizer, job.user_files)
    return train_spec(job, "finetune" if "finetune" in job.settings else "pretrain", network, tokenizer)


class _Trial:
    """Runs a stage's training without writing anything.

    It trains on the real text if the `pairs` or `stories` stage has already run, and otherwise on synthetic text.
    """

    def __init__(self, job: Job, compute: ComputeSettings) -> None:
        self.job = job
        self.spec = _train_spec(job)
        hardware = Hardware.set_up(compute, self.spec.settings.precision)
        batcher = self.spec.make_batcher(hardware.device)
        self.trainer = Trainer(self.spec.network, batcher, self.spec.settings, hardware)
        self._steps = self._make_steps(hardware.rank, hardware.world_size)
        self._step_count = 0

    def _make_steps(self, rank: int, world_size: int) -> Generator[StepData, None, None]:
        batcher = self.trainer.batcher
        settings = self.spec.settings
        if self.spec.dataset in self.job.inputs:
            weights, _ = training_sources(self.job, self.spec)
            with closing(Loader(weights, batcher, settings, rank=rank, world_size=world_size)) as loader:
                while True:
                    yield next(loader)
        # Build the steps in advance, so that building them is not timed. The real loader builds them in the background.
        stream = synthetic_chains(self.spec.dataset)
        random = np.random.default_rng(0)
        steps = []
        for _ in range(SYNTHETIC_STEPS):
            chains = transform_chains(take_chains(stream, settings.batch_pairs), settings, random)
            steps.append(StepData(batcher.micro_batches(chains, 0, settings.accumulation, rank, world_size), chains))
        yield from cycle(steps)

    def close(self) -> None:
        self._steps.close()

    def try_longest_sequence(self) -> None:
        """Checks that a user's network accepts the stage's longest sequence, which a random batch rarely contains."""
        if isinstance(network := self.spec.network, UsersNetwork):
            hardware = self.trainer.hardware
            with hardware.autocast():
                network.try_longest_sequence(LONGEST_CHAINS[self.spec.dataset], hardware.device)

    def step(self) -> None:
        self.trainer.step_or_explain(self._step_count, next(self._steps), self.spec.section)
        self._step_count += 1

    def step_seconds(self) -> float:
        self.trainer.read_loss()  # Waits for the device.
        began = time.perf_counter()
        first = self._step_count
        while self._step_count - first < MIN_TIMED_STEPS or not self._has_timed_long_enough(
            time.perf_counter() - began
        ):
            self.step()
        self.trainer.read_loss()
        return (time.perf_counter() - began) / (self._step_count - first)

    def _has_timed_long_enough(self, seconds: float) -> bool:
        return all(self.trainer.hardware.all_gather(seconds > TIMED_SECONDS))

    def heldout_seconds(self) -> float:
        """Estimates the seconds of one held-out evaluation from a sample. Returns 0 if there is nothing to measure."""
        pairs = self.spec.settings.heldout_pairs
        if self.spec.dataset in self.job.inputs:
            sources = [source for source, _ in weighted_sources(self.job, self.spec, "heldout")]
            chains = sample_chains(sources, pairs)
            pairs = min(pairs, sum(source.pairs for source in sources))
        else:
            chains = synthetic_chains(self.spec.dataset)
        sample = take_chains(chains, min(pairs, HELDOUT_PAIRS))
        heldout = HeldoutSet(sample, [], self.trainer.batcher, self.spec.heldout_batch_chains)
        began = time.perf_counter()
        if not heldout.measure(self.spec.network):
            return 0.0
        return (time.perf_counter() - began) * pairs / sum(len(chain.targets) for chain in sample)

    def validation_seconds(self) -> float:
        """Estimates the seconds of one pass over the validation set, from a sample."""
        whole = ValidationSet.read(self.job, self.spec.network, self.trainer.batcher)
        sample = replace(whole, cases=whole.cases[:VALIDATION_CASES], answers=whole.answers[:VALIDATION_CASES])
        began = time.perf_counter()
        sample.measure(self.spec.network)
        return (time.perf_counter() - began) * len(whole.cases) / max(len(sample.cases), 1)

    def checkpoint_cost(self) -> tuple[int, float]:
        """Returns a checkpoint's size, and the seconds that training pauses to copy it for the background writer."""
        began = time.perf_counter()
        network_state = snapshot(self.spec.network.state_dict())
        optimizer_state = snapshot(self.trainer.optimizers.state_dict())
        seconds = time.perf_counter() - began
        # As in a run, a thread serialises the checkpoint during a step, so the peak memory includes both.
        with ThreadPoolExecutor(1) as writer:
            serialised = writer.submit(serialise, Checkpoint(0, network_state, optimizer_state, {}))
            self.step()
        _, content = serialised.result()
        return len(content), seconds


def synthetic_chains(dataset: str) -> Iterator[Chain]:
    """Yields endless chains like those of the `pairs` or `stories` stage, to try training before that stage has run."""
    sentence_count, median_words, log_deviation = TEXT_STATISTICS[dataset]
    random = np.random.default_rng(0)
    while True:
        lengths = (
            random.lognormal(math.log(median_words), log_deviation, sentence_count)
            .clip(1, MAX_SYNTHETIC_WORDS)
            .round()
            .astype(int)
        )
        sentences = [" ".join(random.choice(WORDS, length)) + "." for length in lengths]
        yield Chain(sentences[:-1], list(enumerate(sentences)))


class SyntheticTokenizer(Tokenizer):
    """Produces about as many tokens per sentence as a real tokenizer with the same vocabulary size."""

    def __init__(self, size: int) -> None:
        super().__init__((SPECIAL_WORDS + "\n".join(f"token{number}" for number in range(END + 1, size))).encode())
        self._token_length = np.interp(math.log(size), np.log(VOCAB_SIZES), CHARACTERS_PER_TOKEN)

    def encode(self, sentences: Sequence[str], max_tokens: int) -> list[list[int]]:
        return [[*self._token_ids(sentence)[: max_tokens - 1], END] for sentence in sentences]

    def _token_ids(self, sentence: str) -> list[int]:
        first = END + 1 + zlib.crc32(sentence.encode()) % (len(self) - END - 1)
        return list(islice(cycle(range(first, len(self))), round(len(sentence) / self._token_length)))
