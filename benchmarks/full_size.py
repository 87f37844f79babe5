"""Times the launcher and the data loader on the paper's 90 million pairs, in a bucket that delays every request.

A pair is a target sentence with its context, and the bucket is a simulated Cloud Storage bucket. All shards of a split
are copies of one full-size shard, which is filled from the given pairs.
"""

import hashlib
import json
import os
import resource
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.delayed_store import BUCKET, DELAY_SECONDS, Stored, delayed_store
from benchmarks.measuring import build, command_line, in_new_process, medians, record
from common import files
from common.job import CHECKSUMS, Counts
from common.tables import SIZES_FILE
from flows.config.load import load_settings
from flows.config.request import Request
from flows.engine.plan import Plan
from flows.engine.trials import estimate_training
from flows.graph.build import declared_outputs
from flows.store.artifact import Manifest
from flows.store.gc import GarbageCollector
from flows.store.runs import RunRecorder, read_runs
from flows.store.store import Store
from model.bpe import sample_targets
from model.data.chains import ChainStream, StreamPosition, sample_chains, sources_in
from pipelines.pairs.chains import PairWriter

SHARDS = 6700
SHARD_PAIRS = {"train": 13_433, "heldout": 80}
FOLDER = "store/pairs/000000000000-1"
STORE = f"gs://{BUCKET}/store"
PAIRS = f"gs://{BUCKET}/{FOLDER}"
PAPER = load_settings("paper", None, [])
# A step of the paper's network on an A100 is estimated to take this long or longer.
STEP_SECONDS = 0.06
STEPS = 1000


def synthetic_pairs(real_pairs_folder: str) -> dict[str, Stored]:
    chains = ChainStream(sources_in(real_pairs_folder, "train")[0], seed=0)
    sizes = {}
    checksums = {}
    objects: dict[str, Stored] = {}
    for split, pairs in SHARD_PAIRS.items():
        writer = PairWriter("wikipedia")
        while writer.pairs < pairs:
            context, targets = next(chains)
            writer.add(str(writer.chains), 0, [*context, targets[-1][1]])
        shard = files.read_bytes(writer.write(f"memory://{split}.parquet")[0])
        objects |= {f"{FOLDER}/{split}/wikipedia-{number:05}-0000.parquet": Stored(shard) for number in range(SHARDS)}
        sizes[split] = {"wikipedia": {name: SHARDS * count for name, count in writer.size().items()}}
        checksums[hashlib.md5(shard).hexdigest()] = [hashlib.sha256(shard).hexdigest(), len(shard)]
    metadata_files = {SIZES_FILE: sizes, f"{CHECKSUMS}/pairs.json": checksums}
    return objects | {f"{FOLDER}/{name}": Stored(json.dumps(value).encode()) for name, value in metadata_files.items()}


def commit() -> Counts:
    run = RunRecorder(STORE, "pairs")
    run.use({"pairs": PAIRS})
    artifact = Store(STORE).commit(PAIRS, Manifest(stage="pairs", run=run.name, timings={"finished": "", "seconds": 0}))
    run.end("finished")
    return {"bytes": artifact.size, "pairs": sources_in(PAIRS, "train")[0].pairs}


def _plan() -> Plan:
    return Plan(Request(stages=["pretrain"], use=[f"pairs={PAIRS}"], set=["bpe.use_stories=false"], store=STORE))


def status() -> Counts:
    return {"stages": len(_plan().statuses())}


def estimate() -> Counts:
    """Uses the small `demo` network, so that the measured time is mostly spent on the corpus."""
    return {"steps": estimate_training(_plan(), lambda message: None)[0]["steps"]}


def bpe_sample() -> Counts:
    return {"sentences": len(list(sample_targets(sources_in(PAIRS, "train"), PAPER["bpe.sample_sentences"], seed=0)))}


def heldout_pairs() -> Counts:
    return {"chains": len(list(sample_chains(sources_in(PAIRS, "heldout"), PAPER["pretrain.heldout_pairs"])))}


def loader_start() -> Counts:
    return _load(StreamPosition(), steps=1)


def loader_resume() -> Counts:
    return _load(StreamPosition(epoch=0, pool=150, buffer=2, offset=3000), steps=1)


def loader_steps() -> Counts:
    return _load(StreamPosition(), STEPS)


def _load(position: StreamPosition, steps: int) -> Counts:
    import torch  # Imported here, so that torch does not count towards the memory of the other parts.

    from model.data.batches import Batcher
    from model.data.loader import Loader
    from model.settings import TrainSettings
    from model.training.trials import SyntheticTokenizer

    batcher = Batcher(SyntheticTokenizer(PAPER["bpe.vocab_size"]), 128, torch.device("cpu"), bucket_cost=20_000)
    settings = TrainSettings(batch_pairs=PAPER["pretrain.batch_pairs"])
    began = time.perf_counter()
    waits = []
    (source,) = sources_in(PAIRS, "train")
    with closing(Loader([(source, 1.0)], batcher, settings, positions={source.name: position})) as loader:
        for _ in range(steps):
            next(loader)
            waits.append(time.perf_counter() - began)
            time.sleep(STEP_SECONDS)
            began = time.perf_counter()
    first, *later = waits
    return {"seconds_to_first_step": first, "seconds_waiting_later": sum(later), "longest_later_wait": max([0, *later])}


def gc() -> Counts:
    collector = GarbageCollector(Store(STORE), declared_outputs, forget=[run.short_id for run in read_runs(STORE)])
    (garbage,) = collector.find()
    assert collector.remove(garbage)
    return {"files": len(garbage.names)}


def timed(part: Callable[[], Counts], address: str) -> Counts:
    os.environ.update(STORAGE_EMULATOR_HOST=address, NO_GCE_CHECK="true")
    began = time.perf_counter()
    counts = part() | {"seconds": time.perf_counter() - began}
    return counts | {"peak_megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000}


def measure(objects: dict[str, Stored]) -> dict[str, Any]:
    parts = (commit, status, estimate, bpe_sample, heldout_pairs, loader_start, loader_resume, loader_steps, gc)
    with delayed_store(objects) as (address, _):
        return {part.__name__: in_new_process(timed, part, address) for part in parts}


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument(
        "--pairs", type=Path, help="an existing `pairs` artifact to use instead of building one from --data"
    )
    arguments = parser.parse_args()
    with TemporaryDirectory() as store:
        real_pairs_folder = (
            arguments.pairs or build(Request(stages=["pairs"], data=arguments.data, store=store))["pairs"]
        )
        objects = synthetic_pairs(str(real_pairs_folder))
    results = medians([measure(objects) for _ in range(arguments.runs)])
    record(arguments.out, ["gcsfs", "pyarrow"], {**results, "delay_seconds": DELAY_SECONDS})


if __name__ == "__main__":
    main()
