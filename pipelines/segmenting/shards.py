"""Reads and writes the `segment` stage's shards. Each row is a *segment*: a document's passages and its source file.

A *passage* is a run of consecutive sentences.
"""

import hashlib
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from common import files
from common.job import UNKNOWN_FILE
from common.migrations import upgrade_segment
from common.tables import write_table
from pipelines.segmenting.documents import Passages

SEGMENTS = pa.schema(
    {
        "doc_id": pa.string(),
        "passages": pa.list_(pa.list_(pa.string())),
        "name": pa.string(),
        "file_number": pa.int32(),
        "member": pa.string(),
    }
)
ROW_GROUP_CHARACTERS = 2**20
# The maximum number of row groups in a shard. With this limit, even a file that cannot be sliced produces many shards,
# so this stage's memory use is bounded and later stages can run in parallel.
SHARD_ROW_GROUPS = 16


class Segment(NamedTuple):
    doc_id: str
    passages: Passages
    # The document's title, id or URL, if its file provides one.
    name: str | None = None
    # An index into the artifact's list of files. Storing the name instead would change the shard if a file is renamed.
    file_number: int = UNKNOWN_FILE
    # For a file inside an archive, a colon and its name, such as ":books/a.txt". Otherwise an empty string.
    member: str = ""


def document_id(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def text_of(passages: Passages) -> str:
    return "\n\n".join(map("\n".join, passages))


def write_segments(prefix: str, segments: Iterable[Segment]) -> list[str]:
    """Writes the segments to shards named `PREFIX-NNNN.parquet`, and returns the shards' URLs."""
    written: list[str] = []
    groups = _row_groups(segments)
    while shard := list(islice(groups, SHARD_ROW_GROUPS)):
        written.append(f"{prefix}-{len(written):04}.parquet")
        write_table(written[-1], shard, SEGMENTS, use_dictionary=False)
    return written


def _row_groups(segments: Iterable[Segment]) -> Iterator[pa.Table]:
    rows: list[Segment] = []
    size = 0
    for segment in segments:
        rows.append(segment)
        size += len(text_of(segment.passages))
        if size >= ROW_GROUP_CHARACTERS:
            yield pa.table(list(zip(*rows, strict=True)), schema=SEGMENTS)
            rows = []
            size = 0
    if rows:
        yield pa.table(list(zip(*rows, strict=True)), schema=SEGMENTS)


def read_segments(url: str) -> Iterator[Segment]:
    shard = pq.ParquetFile(pa.BufferReader(files.read_bytes(url)))
    for index in range(shard.num_row_groups):
        rows = shard.read_row_group(index, use_threads=False).to_pylist()
        yield from (Segment(**upgrade_segment(row)) for row in rows)
