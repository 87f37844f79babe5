"""The first half of the `pairs` and `sentences` stages: a Beam job computes MinHash sketches, to find duplicates.

A document's *status* says whether it is used for training, held out, or dropped as a duplicate. A *segment* is one
document as a `segment-*` stage wrote it.
"""

from collections.abc import Iterator
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from common import files
from common.job import Job
from pipelines.beam.work import WorkItem, WorkResult, run_work
from pipelines.pairs.deduplication import deduplicate, statuses_url, summary_url
from pipelines.pairs.minhash import DocumentStatus, letters, summarise
from pipelines.pairs.provenance import DUPLICATE, NEAR_DUPLICATE
from pipelines.segmenting.shards import Segment, read_segments
from pipelines.settings import PairsSettings

SPLIT_OF = {DocumentStatus.TRAIN: "train", DocumentStatus.HELDOUT: "heldout"}
REASON_OF = {DocumentStatus.DUPLICATE: DUPLICATE, DocumentStatus.NEAR_DUPLICATE: NEAR_DUPLICATE}


class Deduplicated(NamedTuple):
    # One work item for each shard that a `segment-*` stage wrote. Pass an item to `documents_of` to read it.
    items: list[WorkItem]
    # See `DeduplicationResult` for these two fields.
    originals: np.ndarray
    heldout_fractions: dict[str, float]


def deduplicate_segments(job: Job, settings: PairsSettings) -> Deduplicated:
    """Fingerprints the documents of every `segment-*` input, and assigns each document a status."""
    items = [
        WorkItem(name.removesuffix(".parquet"), info["size"], f"{folder}/{name}")
        for stage, folder in sorted(job.inputs.items())
        if stage.startswith("segment-")
        for name, info in files.listing(folder).items()
        if name.endswith(".parquet")
    ]
    fingerprinted = run_work(job, "Fingerprint documents", partial(_write_summary, job.work), items).counts
    documents = {item.name: counts["documents"] for item, counts in zip(items, fingerprinted, strict=True)}
    originals, heldout_fractions = deduplicate(job.work, documents, settings)
    spans = pairwise(accumulate(documents.values(), initial=0))
    with_ranges = [item._replace(payload=(item.payload, *span)) for item, span in zip(items, spans, strict=True)]
    return Deduplicated(with_ranges, originals, heldout_fractions)


def documents_of(work: str, item: WorkItem) -> Iterator[tuple[Segment, DocumentStatus]]:
    url, first_document, end = item.payload
    statuses = map(DocumentStatus, files.read_bytes(statuses_url(work), first_document, end))
    return zip(read_segments(url), statuses, strict=True)


def _write_summary(work: str, item: WorkItem) -> WorkResult:
    segments = read_segments(item.payload)
    records, sketches = summarise(
        (int(segment.doc_id, 16), letters("".join(map("".join, segment.passages)))) for segment in segments
    )
    url = summary_url(work, item.name)
    files.write_bytes(url, records.tobytes() + sketches.tobytes())
    return WorkResult([url], {"documents": len(records)})
