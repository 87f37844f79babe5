"""Pretraining speed on real pairs, against feeding one pair at a time and against the machine's peak."""

import random
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path

import torch

from benchmarks.measuring import build, command_line, cost_of_children, record
from common import files
from common.job import Job
from flows.configuration.request import Request
from flows.execution.jobs import follow, local_worker
from model.data.batches import Batch, Batcher
from model.data.chains import Chain, ChainStream, Source, sources_in
from model.data.loader import Loader, Step
from model.hardware import Hardware
from model.networks.hierarchical import HierarchicalNetwork
from model.settings import ComputeSettings, NetworkSettings, TrainSettings
from model.tokenizer import TOKENIZER_FILE, Tokenizer
from model.training.trainer import Trainer

NETWORK = NetworkSettings(embedding=256, hidden=256, sentence_hidden=256, sentence_layers=2, document_layers=2)
SETTINGS = TrainSettings(steps=10**6, batch_pairs=256, learning_rate=2e-3, precision="float32")
WARM_UP_STEPS, ROUNDS = 3, 3
# A smaller batch has less padding, which is to that side's advantage.
SINGLE_PAIRS = 32
MATRIX = 4096


def useful_flops(network: HierarchicalNetwork, batch: Batch) -> int:
    """Matrix products on real tokens only: two operations for a weight going forward, and four going back."""

    def weights(module: torch.nn.Module | None) -> int:
        return sum(weight.numel() for weight in module.parameters() if weight.ndim == 2) if module else 0

    context_tokens = sum(len(bucket.real) for bucket in batch.contexts)
    sentences = sum(len(bucket.rows) for bucket in batch.contexts)
    return 6 * (
        context_tokens * weights(network.encoder.sentence)
        + sentences * (weights(network.encoder.document) + weights(network.encoder.shortcut))
        + batch.tokens * (weights(network.decoder) + weights(network.projection) + network.embedding.numel())
    )


def single_pairs(sources: list[Source], batcher: Batcher) -> Iterator[Step]:
    """Shuffled pairs, each with a context of its own, all sentences padded to the batch's longest."""
    total = sum(source.chains for source in sources)
    chains = [chain for source in sources for chain in islice(ChainStream(source, 0), 2000 * source.chains // total)]
    pairs = [Chain(chain.context[:seen], [(seen, target)]) for chain in chains for seen, target in chain.targets]
    padded, shuffler = replace(batcher, bucket_cost=10**9), random.Random(0)
    while True:
        yield Step({0: padded(shuffler.sample(pairs, SINGLE_PAIRS))}, SINGLE_PAIRS, {})


class Side:
    def __init__(self, steps: Callable[[], Step], batcher: Batcher, hardware: Hardware, warm_up: int) -> None:
        torch.manual_seed(0)
        self.steps = steps
        self.network = HierarchicalNetwork(NETWORK, len(batcher.tokenizer))
        self.trainer = Trainer(self.network, batcher, SETTINGS, hardware)
        for number in range(warm_up):
            self.trainer.step(number, steps())
        self.pairs = self.flops = 0
        self.seconds = self.waited = 0.0

    def run(self, seconds: float) -> None:
        self.trainer.read_loss()
        started = time.perf_counter()
        while (asked := time.perf_counter()) - started < seconds:
            step = self.steps()
            self.waited += time.perf_counter() - asked
            self.trainer.step(self.pairs, step)
            self.pairs += step.pairs
            self.flops += sum(useful_flops(self.network, batch) for batch in step.passes.values() if batch)
        self.trainer.read_loss()
        self.seconds += time.perf_counter() - started

    def figures(self) -> dict[str, float]:
        return {
            "pairs_per_second": self.pairs / self.seconds,
            "useful_gflops": self.flops / self.seconds / 1e9,
            "data_wait": self.waited / self.seconds,
        }


def peak_gflops(device: torch.device) -> float:
    """The best of several large float32 products."""
    matrix, times = torch.randn(MATRIX, MATRIX, device=device), []
    for _ in range(3):
        started = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        times.append(time.perf_counter() - started)
    return 2 * MATRIX**3 / min(times) / 1e9


def peak_megabytes(folders: dict[str, str], copies: int, scratch: Path) -> float:
    """Of a real `pretrain` process, on a corpus that lists each shard so many times."""
    corpus = shutil.copytree(folders["pairs"], scratch / f"pairs-{copies}")
    for shard in list(corpus.glob("train/*.parquet")):
        for copy in range(1, copies):
            shard.with_stem(f"{shard.stem}-{copy}").symlink_to(shard)
    settings = {"network": vars(NETWORK), "pretrain": vars(replace(SETTINGS, steps=12, heldout_pairs=256))}
    job = Job("model.training.stages.pretrain", str(corpus / "out"), settings, {**folders, "pairs": str(corpus)})

    def train() -> None:
        with local_worker(job) as worker:
            follow(worker, lambda event: None)

    return cost_of_children(train).megabytes


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--seconds", type=float, default=30, help="training time for each side")
    parser.add_argument("--pieces", type=int, default=8000)
    parser.add_argument("--store", help="keeps the pairs and the tokenizer between runs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sizes = [f"bpe.vocab_size={arguments.pieces}", "bpe.use_stories=false"]
        folders = build(Request(["bpe"], arguments.data, set=sizes, store=arguments.store or scratch))
        hardware, sources = Hardware.set_up(ComputeSettings(), "float32"), sources_in(folders["pairs"], "train")
        tokenizer = Tokenizer(files.read_bytes(f"{folders['bpe']}/{TOKENIZER_FILE}"))
        batcher = Batcher(tokenizer, NETWORK.max_tokens, hardware.device)
        with closing(Loader([(source, 1.0) for source in sources], batcher, SETTINGS)) as loader:
            chains = Side(loader.__next__, batcher, hardware, WARM_UP_STEPS)
            singles = Side(single_pairs(sources, batcher).__next__, batcher, hardware, 1)
            peak = 0.0
            for _ in range(ROUNDS):  # In turns, so that a busy neighbour slows all sides alike.
                chains.run(arguments.seconds / ROUNDS)
                singles.run(arguments.seconds / ROUNDS)
                peak = max(peak, peak_gflops(hardware.device))
        memory = [peak_megabytes(folders, copies, Path(scratch)) for copies in (1, 10)]
    ours, theirs = chains.figures(), singles.figures()
    figures = {
        "device": torch.cuda.get_device_name() if hardware.device.type == "cuda" else "cpu",
        "storycloze": ours,
        "pair_at_a_time": theirs,
        "matrix_product": {"gflops": peak},
        "peak_megabytes": {"shards": memory[0], "ten_times_the_shards": memory[1]},
        "ratios": {
            "pair_at_a_time": ours["pairs_per_second"] / theirs["pairs_per_second"],
            "share_of_peak": ours["useful_gflops"] / peak,
            "data_wait": ours["data_wait"],
            "memory_at_ten_times": memory[1] / memory[0],
        },
    }
    record(arguments.out, ["torch", "pyarrow", "sentencepiece"], figures)


if __name__ == "__main__":
    main()
