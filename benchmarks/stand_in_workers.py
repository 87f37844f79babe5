"""Workers for the planning benchmark. They read no text, but write the same markers and records as real workers."""

import os
import pickle
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from common import files
from common.parallel import for_each
from pipelines.beam.work import WorkItem, WorkResult
from pipelines.pairs import documents
from pipelines.pairs import stage as pairs
from pipelines.pairs.deduplication import statuses_url
from pipelines.pairs.minhash import LONG_LETTERS, RECORD, SHORT_SKETCH_BINS, SKETCH_BINS, DocumentStatus
from pipelines.pairs.provenance import ProvenanceWriter
from pipelines.segmenting import stage as segmenting
from pipelines.segmenting.shards import Segment, document_id

DOCUMENTS_IN_A_SHARD = 1045
# Each shard has this many exact duplicates of the first shard's documents, and as many near duplicates.
COPIES = 10
LONG_DOCUMENTS_IN_A_SHARD = 42


def run_items(store: str, pickled_work: bytes, items: Sequence[Any]) -> None:
    """Runs the items against the given store address. This patches modules, so call it in a separate process."""
    os.environ["STORAGE_EMULATOR_HOST"] = store
    vars(segmenting).update(_segment_item=_segment_item)
    vars(documents).update(read_segments=_shard_number, summarise=_summarise)
    vars(pairs).update(_write_pairs=_write_pairs)
    for_each(pickle.loads(pickled_work), items)  # Unpickling looks functions up by name, so it finds the stand-ins.


def _shard(url: str) -> list[str]:
    files.write_bytes(url, url.encode().ljust(1000))
    return [url]


def _segment_item(corpus: object, splitter: str, output: str, item: WorkItem) -> WorkResult:
    counts = {"kept": {"documents": DOCUMENTS_IN_A_SHARD}, "dropped": {}}
    return WorkResult(_shard(f"{output}/{item.name}-0000.parquet"), counts)


def _shard_number(url: str) -> list[Segment]:
    """Replaces reading a shard: returns one empty document whose id is the shard's number."""
    return [Segment(files.name_of(url).split("-")[1], [])]


def _summarise(texts: Iterator[tuple[int, bytes]]) -> tuple[np.ndarray, np.ndarray]:
    shard_number = next(texts)[0]
    records, sketches = _random_documents(shard_number)
    if shard_number:
        originals = _random_documents(0)[0][:COPIES]
        shared_bins = SHORT_SKETCH_BINS * 4 // 5  # A near duplicate shares 80% of its sketch.
        records[:COPIES] = originals
        records["short_sketch"][COPIES : 2 * COPIES, :shared_bins] = originals["short_sketch"][:, :shared_bins]
        records["letters"][COPIES : 2 * COPIES] = 50
    return records, sketches


def _random_documents(seed: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(seed)
    records = np.zeros(DOCUMENTS_IN_A_SHARD, RECORD)
    records["id"] = random.integers(2**64, size=len(records), dtype=np.uint64)
    records["letters"] = random.integers(100, LONG_LETTERS, len(records))
    records["letters"][-LONG_DOCUMENTS_IN_A_SHARD:] += LONG_LETTERS
    records["short_sketch"] = random.integers(256, size=(len(records), SHORT_SKETCH_BINS))
    return records, random.integers(2**32, size=(LONG_DOCUMENTS_IN_A_SHARD, SKETCH_BINS), dtype="<u4")


def _write_pairs(
    output: str, work: str, cloze: str, settings: object, filters: object, heldout_fractions: object, item: WorkItem
) -> WorkResult:
    statuses = files.read_bytes(statuses_url(work), *item.payload[1:])
    counts = {
        "verdicts": {status.name.lower(): statuses.count(status) for status in DocumentStatus},
        "sources": {"wikipedia": {"kept": {"documents": len(statuses)}, "dropped": {}}},
        "sizes": {split: {"wikipedia": {"pairs": 1}} for split in documents.SPLIT_OF.values()},
    }
    provenance = ProvenanceWriter()
    for number, status in enumerate(map(DocumentStatus, statuses)):
        title = f"Article {number} of {item.name}"
        segment = Segment(document_id(title), [], title, file_number=0)
        provenance.add(segment, documents.SPLIT_OF.get(status), documents.REASON_OF.get(status))
    written = [provenance.write(work, item.name), *_shard(f"{output}/train/{item.name}.parquet")]
    if DocumentStatus.HELDOUT in statuses:
        written += _shard(f"{output}/heldout/{item.name}.parquet")
    return WorkResult(written, counts)
