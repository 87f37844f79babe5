"""Segments: a row for each document, holding its passages of sentences."""

import hashlib
from collections.abc import Iterable, Iterator
from itertools import islice

import pyarrow as pa
import pyarrow.parquet as pq

from common import files
from common.tables import write_table
from pipelines.segmenting.documents import Passages

SEGMENTS = pa.schema({"doc_id": pa.string(), "passages": pa.list_(pa.list_(pa.string()))})
ROW_GROUP_CHARACTERS = 2**20
# A file that cannot be sliced still gives many shards, for bounded memory here and parallel work later.
SHARD_ROW_GROUPS = 16


def document_id(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def write_segments(prefix: str, documents: Iterable[Passages]) -> list[str]:
    written: list[str] = []
    groups = _row_groups(documents)
    while shard := list(islice(groups, SHARD_ROW_GROUPS)):
        written.append(f"{prefix}-{len(written):04}.parquet")
        write_table(written[-1], shard, SEGMENTS, use_dictionary=False)
    return written


def _row_groups(documents: Iterable[Passages]) -> Iterator[pa.Table]:
    ids, rows, size = [], [], 0
    for passages in documents:
        text = "\n\n".join(map("\n".join, passages))
        ids.append(document_id(text))
        rows.append(passages)
        size += len(text)
        if size >= ROW_GROUP_CHARACTERS:
            yield pa.table([ids, rows], schema=SEGMENTS)
            ids, rows, size = [], [], 0
    if rows:
        yield pa.table([ids, rows], schema=SEGMENTS)


def read_segments(url: str) -> Iterator[tuple[str, Passages]]:
    shard = pq.ParquetFile(pa.BufferReader(files.read_bytes(url)))
    for index in range(shard.num_row_groups):
        group = shard.read_row_group(index, use_threads=False)
        yield from zip(group["doc_id"].to_pylist(), group["passages"].to_pylist(), strict=True)
