"""The `sentences` stage: drops duplicate documents, applies the filters, and writes each sentence with its position."""

import math
from collections.abc import Iterator
from functools import partial

import pyarrow as pa

from common.events import note
from common.job import Counts, Job
from common.tables import source_of, write_table
from pipelines.beam.work import WorkItem, WorkResult, add_counts, run_work
from pipelines.filters.filter_set import FilterSet
from pipelines.funnel import what_was_written
from pipelines.pairs.documents import REASON_OF, SPLIT_OF, deduplicate_segments, documents_of
from pipelines.pairs.filtering import apply_filters, check_drops
from pipelines.pairs.provenance import write_documents
from pipelines.pairs.shard_log import ShardLog
from pipelines.segmenting.shards import Segment
from pipelines.settings import PairsSettings

SENTENCES = pa.schema(
    {
        "text": pa.string(),
        "source": pa.string(),
        "doc_id": pa.string(),
        # A passage is a run of consecutive sentences. `passage` and `position` count from 0 within the document.
        "passage": pa.int32(),
        "position": pa.int32(),
    }
)


def write_sentences(job: Job) -> Counts:
    items, originals, heldout_fractions = deduplicate_segments(job, job.section("pairs", PairsSettings))
    filters = FilterSet.for_workers(job)
    write = partial(_write_shard, job.output, job.work, filters, heldout_fractions)
    result = run_work(job, "Drop duplicates, write sentences", write, items)
    result.examples.write(job.output)
    counts = add_counts(result.counts)
    check_drops(filters, items, counts)
    write_documents(job, [item.name for item in items], originals)
    note(what_was_written(counts))
    return counts


def _kept_documents(work: str, filter_set: FilterSet, item: WorkItem, log: ShardLog) -> Iterator[tuple[Segment, str]]:
    """Yields what is kept of each document, with the document's split."""
    with filter_set.loaded(source_of(item.name)) as filters:
        for segment, status in documents_of(work, item):
            log.start(segment)
            if status in REASON_OF:
                log.drop_with_sentences(segment, REASON_OF[status])
            elif passages := apply_filters(filters, segment, segment.passages, log):
                log.keep(segment, SPLIT_OF[status])
                yield segment._replace(passages=passages), SPLIT_OF[status]


def _write_shard(
    output: str, work: str, filters: FilterSet, heldout_fractions: dict[str, float], item: WorkItem
) -> WorkResult:
    log = ShardLog(item.name, source_of(item.name))
    rows: dict[str, list[tuple[object, ...]]] = {split: [] for split in SPLIT_OF.values()}
    for segment, document_split in _kept_documents(work, filters, item, log):
        sentences = [(number, text) for number, passage in enumerate(segment.passages) for text in passage]
        log.funnel.kept["sentences"] += len(sentences)
        # The index of the first held-out sentence, or `len(sentences)` if none is held out.
        heldout_start = len(sentences) - math.ceil(heldout_fractions.get(segment.doc_id, 0) * len(sentences))
        for position, (passage, text) in enumerate(sentences):
            split = document_split if position < heldout_start else "heldout"
            rows[split].append((text, source_of(item.name), segment.doc_id, passage, position))
    written = [log.write(work)]
    for split, split_rows in rows.items():
        if split_rows:
            url = f"{output}/{split}/{item.name}.parquet"
            columns = list(zip(*split_rows, strict=True))
            write_table(url, [pa.table(columns, schema=SENTENCES)], SENTENCES)
            written.append(url)
    return WorkResult(written, log.funnel.counts(), log.funnel.examples)
