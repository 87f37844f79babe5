"""Measures the `paper` network's speed, memory and data wait on a GPU. On a CPU it uses the `demo` network instead.

The benchmark needs only the packages that `run --untracked` needs for training. The output file is rewritten after each
part, so an interrupted run keeps its earlier results.
"""

import argparse
import gc
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from benchmarks.measuring import record, write_record
from benchmarks.steps import TimedTraining, peak_gflops
from benchmarks.synchronisations import count_synchronisations
from common import files
from common.errors import InputError
from common.job import Job
from common.tables import read_cases
from flows.config.load import load_settings
from flows.config.schema import by_section
from model.bpe import train_bpe
from model.data.batches import GPU_BUCKET_COST
from model.data.loader import Loader
from model.evaluation.neural import likelihoods
from model.hardware import Hardware
from model.networks.base import Generative
from model.settings import ComputeSettings
from model.training.stages import starting_model, train_spec, weighted_sources
from model.training.trainer import Trainer, TrainSpec
from model.training.trials import peak_bytes

LIBRARIES = ["torch", "pyarrow", "sentencepiece"]
WARM_UP_STEPS = 2
# Larger batches are timed too. An LSTM's time steps run in sequence, so the paper's batch may not keep a GPU busy.
BATCH_SIZE_MULTIPLIERS = (4, 16)
# The fraction of the remaining time that is spent on timed work. Loading and warming up take the rest.
TIMED_SHARE = 0.6
SCORED_CASES = 256
# Past the schedule's last step the learning rate would be negative, so the number of steps is set very high.
ENDLESS_TRAINING_SETTINGS = ("pretrain.steps=1e9", "finetune.steps=1e9")

Results = dict[str, Any]


class Benchmark:
    """Holds the benchmark's parts, each a method whose argument is its time budget in seconds."""

    def __init__(self, job: Job) -> None:
        self.job = job
        precision = job.settings["pretrain"]["precision"]
        self.hardware = Hardware.set_up(job.section("compute", ComputeSettings), precision)

    def parts(self) -> dict[str, Callable[[float], Results]]:
        """Returns the parts, the most important first."""
        parts: dict[str, Callable[[float], Results]] = {
            "matrix_product": lambda _: {"gflops": peak_gflops(self.hardware.device, self.hardware.dtype)},
            "pretrain": self.pretrain,
            "loader": self.loader,
            "finetune": self.finetune,
            "scoring": self.scoring,
        }
        if self.hardware.device.type == "cuda":
            parts |= {
                f"pretrain_batch_times_{times}": partial(self.pretrain, times=times) for times in BATCH_SIZE_MULTIPLIERS
            }
        return parts

    def pretrain(self, seconds: float, times: int = 1) -> Results:
        spec = train_spec(self.job, "pretrain", *starting_model(self.job))
        settings = replace(spec.settings, batch_pairs=times * spec.settings.batch_pairs)
        return self._train(replace(spec, settings=settings), seconds)

    def finetune(self, seconds: float) -> Results:
        return self._train(train_spec(self.job, "finetune", *starting_model(self.job)), seconds)

    def _train(self, spec: TrainSpec, seconds: float) -> Results:
        device = self.hardware.device
        if device.type == "cuda":
            gc.collect()
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats(device)
        batcher = spec.make_batcher(device)
        trainer = Trainer(spec.network, batcher, spec.settings, self.hardware)
        with closing(Loader(weighted_sources(self.job, spec, "train"), batcher, spec.settings)) as loader:
            training = TimedTraining(trainer, loader.__next__, WARM_UP_STEPS)
            training.run(seconds)
            step = next(loader)
        return {
            **training.results(),
            "peak_bytes": peak_bytes(device),
            "synchronisations": count_synchronisations(lambda: trainer.step(training.steps, step), device),
            "finite": trainer.is_finite(),
            "batch_pairs": spec.settings.batch_pairs,
            "parameters": sum(weight.numel() for weight in spec.network.parameters()),
        }

    def loader(self, seconds: float) -> Results:
        """Measures the loader alone, making batches as it does for a GPU."""
        spec = train_spec(self.job, "pretrain", *starting_model(self.job))
        batcher = replace(spec.make_batcher(self.hardware.device), bucket_cost=GPU_BUCKET_COST)
        pairs = 0
        began = time.perf_counter()
        with closing(Loader(weighted_sources(self.job, spec, "train"), batcher, spec.settings)) as loader:
            while not pairs or time.perf_counter() - began < seconds:
                pairs += next(loader).pairs
            return {"pairs_per_second": pairs / (time.perf_counter() - began)}

    def scoring(self, seconds: float) -> Results:
        network, tokenizer = starting_model(self.job)
        assert isinstance(network, Generative)
        batcher = network.batcher(tokenizer, self.hardware.device)
        network.to(batcher.device).eval()
        cases = next(iter(read_cases(self.job.inputs["cloze"]).values()))[:SCORED_CASES]
        scored = 0
        began = time.perf_counter()
        while not scored or time.perf_counter() - began < seconds:
            scored += len(list(likelihoods(network, batcher, cases)))
        return {"cases_per_second": scored / (time.perf_counter() - began)}


def measure(benchmark: Benchmark, results: Results, deadline: float, out: Path) -> None:
    """Runs each part and adds it to the results. The results also list the parts that failed or were skipped."""
    parts = benchmark.parts()
    for number, (name, part) in enumerate(parts.items()):
        print(f"measuring {name}", file=sys.stderr)
        seconds_left = deadline - time.monotonic()
        try:
            if seconds_left > 0 or name in ("matrix_product", "pretrain"):
                results[name] = part(TIMED_SHARE * seconds_left / (len(parts) - number))
            else:
                results[name] = {"skipped": "no time was left"}
        except RuntimeError as error:
            results[name] = {"error": str(error)}
        results["ratios"] = _ratios(results)
        write_record(out, LIBRARIES, results)


def _ratios(results: Results) -> dict[str, float]:
    pretrain = results.get("pretrain", {})
    peak = results["matrix_product"].get("gflops")
    if not peak or "useful_gflops" not in pretrain:
        return {}
    return {"share_of_peak": pretrain["useful_gflops"] / peak, "data_wait": pretrain["data_wait"]}


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    for stage in ("pairs", "stories", "cloze"):
        parser.add_argument(f"--{stage}", required=True, help=f"the folder that `storycloze path {stage}` prints")
    parser.add_argument("--out", type=Path, required=True, help="the JSON file to write")
    parser.add_argument("--seconds", type=float, default=420, help="time budget of the whole benchmark")
    parser.add_argument("--preset", default="paper" if torch.cuda.is_available() else "demo")
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="override one setting of the preset"
    )
    return parser.parse_args()


def main() -> None:
    arguments = _arguments()
    deadline = time.monotonic() + arguments.seconds
    settings = load_settings(arguments.preset, None, [*arguments.set, *ENDLESS_TRAINING_SETTINGS])
    sections = by_section(settings, ["bpe", "network", "pretrain", "finetune", "compute"])
    inputs = {stage: files.absolute(getattr(arguments, stage)) for stage in ("pairs", "stories", "cloze")}
    with tempfile.TemporaryDirectory() as tokenizer:
        job = Job("", tokenizer, settings=sections, inputs={**inputs, "bpe": tokenizer})
        benchmark = Benchmark(job)
        device = benchmark.hardware.device
        results = {
            "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
            "precision": str(benchmark.hardware.dtype).removeprefix("torch."),
            "preset": arguments.preset,
            "set": arguments.set,
        }
        write_record(arguments.out, LIBRARIES, results)
        train_bpe(job)
        measure(benchmark, results, deadline, arguments.out)
    record(arguments.out, LIBRARIES, results)
    if failed := [name for name in benchmark.parts() if "error" in results[name]]:
        sys.exit(f"error: these parts failed: {', '.join(failed)}")


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(f"error: {error}")
