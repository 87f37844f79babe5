"""Compares the `pairs` stage with datatrove's MinHash deduplication and n-gram decontamination, on the same documents.

Every time is in CPU-seconds, and includes start-up.
"""

import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.measuring import Cost, build, command_line, cost_of_children, cost_of_stage, medians, record
from benchmarks.planted import Documents, PlantedCorpus, planted_corpus
from common.cases import Case
from common.job import DOCUMENTS
from common.tables import read_cases
from flows.config.request import Request
from pipelines.segmenting.shards import Segment, read_segments, text_of

# datatrove is timed with each of these word tokenizers. Its default, spaCy, is timed only on the smaller corpus.
TOKENIZERS = {"datatrove": "split", "datatrove_with_spacy": "spacy"}


def segments_in(folders: dict[str, str]) -> Iterator[Segment]:
    for stage, folder in folders.items():
        if stage.startswith("segment-"):
            for shard in sorted(Path(folder).glob("*.parquet")):
                yield from read_segments(str(shard))


class Race:
    """Holds one corpus, split into sentences by the `segment-books` stage, in the input format of each side."""

    def __init__(self, corpus: PlantedCorpus, cases: list[Case], data: str, scratch: Path) -> None:
        self._corpus = corpus
        self._scratch = scratch
        texts = list(map(" ".join, corpus.documents.values()))
        pq.write_table(pa.table({"id": list(corpus.documents), "text": texts}), scratch / "raw.parquet", 100)
        settings = ["data.wikipedia=none", f"data.books={scratch}/raw.parquet", "beam.workers=1"]
        self._options: dict[str, Any] = {"data": data, "store": f"{scratch}/store", "set": settings}
        segments = list(segments_in(build(Request(stages=["segment-books", "cloze"], **self._options))))

        texts = [text_of(segment.passages) for segment in segments]
        self.megabytes = sum(map(len, texts)) / 1e6
        (scratch / "documents").mkdir()
        names = [segment.name for segment in segments]
        pq.write_table(pa.table({"id": names, "text": texts}), scratch / "documents/all.parquet", 100)
        stories = (" ".join([*case.context, ending]) for case in cases for ending in case.endings)
        (scratch / "stories.txt").write_text("\n".join(stories), "utf-8")

    def ours(self) -> dict[str, Any]:
        cost = cost_of_stage("pairs", force=["pairs"], **self._options)
        folder = Path(build(Request(stages=["pairs"], **self._options))["pairs"])
        targets = defaultdict(list)
        for shard in folder.glob("*/books-*.parquet"):
            for row in pq.read_table(shard, columns=["doc_id", "target"]).to_pylist():
                targets[row["doc_id"]].append(row["target"])
        kept: Documents = defaultdict(list)
        for row in pq.read_table(folder / DOCUMENTS).to_pylist():
            if row["kept"]:
                kept[row["name"]] += targets[row["doc_id"]]
        return self._result(cost, kept)

    def datatrove(self, tokenizer: str) -> dict[str, Any]:
        out = tempfile.mkdtemp(dir=self._scratch)
        arguments = [tokenizer, f"{self._scratch}/documents", f"{self._scratch}/stories.txt", out]
        command = [sys.executable, "-m", "benchmarks.datatrove_recipe", *arguments]
        cost = cost_of_children(partial(subprocess.run, command, check=True, capture_output=True))
        rows = pq.read_table(f"{out}/kept", columns=["id", "text"]).to_pylist()
        return self._result(cost, {row["id"]: row["text"].splitlines() for row in rows})

    def _result(self, cost: Cost, kept: Documents) -> dict[str, Any]:
        return {
            "cpu_seconds": cost.cpu,
            "megabytes_per_cpu_second": self.megabytes / cost.cpu,
            "peak_megabytes": cost.megabytes,
            "removed": self._corpus.tally(kept),
        }

    def run(self, peers: list[str]) -> dict[str, Any]:
        """Measures each side once."""
        ours = self.ours()
        theirs = {name: self.datatrove(TOKENIZERS[name]) for name in peers}
        return {
            "megabytes": self.megabytes,
            "planted_of_each_kind": len(self._corpus.leaks),
            "storycloze": ours,
            **theirs,
            "ratios": {name: result["cpu_seconds"] / ours["cpu_seconds"] for name, result in theirs.items()},
        }


def main() -> None:
    arguments = command_line(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as store:
        stages = ["segment-wikipedia", "segment-books", "cloze"]
        folders = build(Request(stages=stages, data=arguments.data, store=store))
        real = [segment.passages for segment in segments_in(folders)]
        cases = [case for case_set in read_cases(folders["cloze"]).values() for case in case_set]
    by_size = {}
    for size, copies, peers in [("once", 1, list(TOKENIZERS)), ("ten_times", 10, ["datatrove"])]:
        with tempfile.TemporaryDirectory() as scratch:
            race = Race(planted_corpus(real, copies, cases), cases, arguments.data, Path(scratch))
            by_size[size] = medians([race.run(peers) for _ in range(arguments.runs)])
    ratios = {"datatrove": min(results["ratios"]["datatrove"] for results in by_size.values())}
    record(arguments.out, ["apache-beam", "numpy", "pyarrow", "datatrove"], {**by_size, "ratios": ratios})


if __name__ == "__main__":
    main()
