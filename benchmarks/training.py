"""Compares pretraining speed with two baseline loops, and with the machine's peak matmul speed.

A pair is a target sentence with its context. Our loader encodes a context once for all the pairs that share it, whereas
the baselines encode it again for each pair. One baseline groups sentences into buckets of similar length, and the other
pads the whole batch to one length.
"""

import random
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import torch

from benchmarks.measuring import build, command_line, cost_of_children, medians, record
from benchmarks.steps import TimedTraining, peak_gflops
from common import files
from common.job import Job
from flows.config.request import Request
from flows.engine.jobs import start_worker, stream_events
from model.data.batches import Batcher
from model.data.chains import Chain, ChainStream, PairSource, sources_in
from model.data.loader import Loader, StepData
from model.hardware import Hardware
from model.networks.hierarchical import HierarchicalNetwork
from model.settings import ComputeSettings, NetworkSettings, TrainSettings
from model.tokenizer import TOKENIZER_FILE, Tokenizer
from model.training.trainer import Trainer

NETWORK = NetworkSettings(embedding=256, hidden=256, sentence_hidden=256, sentence_layers=2, document_layers=2)
SETTINGS = TrainSettings(steps=10**6, batch_pairs=256, learning_rate=2e-3, precision="float32")
WARM_UP_STEPS = 3
# Each baseline uses the batch size at which it is fastest.
BUCKETED_PAIRS = 256
PADDED_PAIRS = 32
# With this bucket cost, a batch is never split into buckets.
ONE_BUCKET = 10**9


def independent_pairs(sources: list[PairSource], batcher: Batcher, size: int) -> Iterator[StepData]:
    """Yields steps of shuffled pairs, in which no two pairs share the encoding of a context."""
    total = sum(source.chains for source in sources)
    chains = [chain for source in sources for chain in islice(ChainStream(source, 0), 2000 * source.chains // total)]
    pairs = [
        Chain(chain.context[:position], [(position, target)]) for chain in chains for position, target in chain.targets
    ]
    shuffler = random.Random(0)
    while True:
        sample = shuffler.sample(pairs, size)
        yield StepData({0: batcher(sample)}, sample, size)


def timed_training(
    next_step: Callable[[], StepData], batcher: Batcher, hardware: Hardware, warm_up: int
) -> TimedTraining:
    torch.manual_seed(0)
    network = HierarchicalNetwork(NETWORK, len(batcher.tokenizer))
    return TimedTraining(Trainer(network, batcher, SETTINGS, hardware), next_step, warm_up)


def peak_megabytes(folders: dict[str, str], copies: int, scratch: Path) -> float:
    """Returns the peak memory of a real `pretrain` process, on a corpus that lists each shard `copies` times."""
    corpus = shutil.copytree(folders["pairs"], scratch / f"pairs-{copies}")
    for shard in list(corpus.glob("train/*.parquet")):
        for copy in range(1, copies):
            shard.with_stem(f"{shard.stem}{copy}").symlink_to(shard)
    settings = {"network": vars(NETWORK), "pretrain": vars(replace(SETTINGS, steps=12, heldout_pairs=256))}
    job = Job(
        "model.training.stages.pretrain",
        str(corpus / "out"),
        settings=settings,
        inputs={**folders, "pairs": str(corpus)},
    )

    def train() -> None:
        with start_worker(job) as worker:
            stream_events(worker, lambda event: None)

    return cost_of_children(train).megabytes


def compare_speeds(sides: dict[str, TimedTraining], seconds: float, hardware: Hardware) -> dict[str, Any]:
    """Times the sides alternately, so that other load on the machine affects them equally."""
    results = {}
    for name, training in sides.items():
        training.reset()
        training.run(seconds)
        results[name] = training.results()
    ours = results["storycloze"]
    peak = peak_gflops(hardware.device, hardware.dtype)
    # A baseline's time excludes building its batches, because a real loader would do that in the background.
    ratios = {
        name: ours["pairs_per_second"] / (results[name]["pairs_per_second"] / (1 - results[name]["data_wait"]))
        for name in ("bucketed_pairs", "pair_at_a_time")
    }
    ratios |= {"share_of_peak": ours["useful_gflops"] / peak, "data_wait": ours["data_wait"]}
    return {**results, "matrix_product": {"gflops": peak}, "ratios": ratios}


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--seconds", type=float, default=20, help="training time for each side in each run")
    parser.add_argument("--pieces", type=int, default=8000, help="vocabulary size of the tokenizer")
    parser.add_argument("--store", help="a store that keeps the pairs and the tokenizer between runs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sizes = [f"bpe.vocab_size={arguments.pieces}", "bpe.use_stories=false"]
        folders = build(Request(stages=["bpe"], data=arguments.data, set=sizes, store=arguments.store or scratch))
        hardware = Hardware.set_up(ComputeSettings(), "float32")
        sources = sources_in(folders["pairs"], "train")
        tokenizer = Tokenizer(files.read_bytes(f"{folders['bpe']}/{TOKENIZER_FILE}"))
        batcher = Batcher(tokenizer, NETWORK.max_tokens, hardware.device, with_context_tokens=False)
        bucketed = independent_pairs(sources, batcher, BUCKETED_PAIRS)
        padded = independent_pairs(sources, replace(batcher, bucket_cost=ONE_BUCKET), PADDED_PAIRS)
        with closing(Loader([(source, 1.0) for source in sources], batcher, SETTINGS)) as loader:
            sides = {
                "storycloze": timed_training(loader.__next__, batcher, hardware, WARM_UP_STEPS),
                "bucketed_pairs": timed_training(bucketed.__next__, batcher, hardware, WARM_UP_STEPS),
                "pair_at_a_time": timed_training(padded.__next__, batcher, hardware, 1),
            }
            results = medians([compare_speeds(sides, arguments.seconds, hardware) for _ in range(arguments.runs)])
        memory = [peak_megabytes(folders, copies, Path(scratch)) for copies in (1, 10)]
    results["device"] = torch.cuda.get_device_name() if hardware.device.type == "cuda" else "cpu"
    results["peak_megabytes"] = {"shards": memory[0], "ten_times_the_shards": memory[1]}
    results["ratios"]["memory_at_ten_times"] = memory[1] / memory[0]
    record(arguments.out, ["torch", "pyarrow", "sentencepiece"], results)


if __name__ == "__main__":
    main()
