"""Writes `documents.parquet`, which says where each document came from and whether it was kept.

Each worker lists its shard's documents. One process then joins the lists, and adds file names and `duplicate_of`.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from common import files
from common.job import FILE_NAMES, UNKNOWN_FILE, Job
from common.parallel import thread_map
from common.tables import read_table, source_of, write_table
from pipelines.file_names import names_by_corpus, write_documents_file
from pipelines.segmenting.documents import document_name
from pipelines.segmenting.shards import Segment

SHARD_PROVENANCE = pa.schema(
    {
        "doc_id": pa.string(),
        "name": pa.string(),
        "file_number": pa.int32(),
        "member": pa.string(),
        "split": pa.string(),
        "reason": pa.string(),
    }
)
PROVENANCE = pa.schema(
    {
        "doc_id": pa.string(),
        "source": pa.string(),
        "file": pa.string(),
        "name": pa.string(),
        "kept": pa.bool_(),
        "reason": pa.string(),
        "duplicate_of": pa.string(),
        "split": pa.string(),
        "file_sha256": pa.string(),
    }
)
FILES = pa.schema({"name": pa.string(), "sha256": pa.string()})
DUPLICATE = "duplicate"
NEAR_DUPLICATE = "near duplicate"
ROW_GROUP_SHARDS = 32


class ProvenanceWriter:
    def __init__(self) -> None:
        self._rows: list[tuple[object, ...]] = []

    def add(self, segment: Segment, split: str | None = None, reason: str | None = None) -> None:
        """Records the document's split ("train" or "heldout"), or the reason why the document was dropped."""
        name = document_name(segment.name, segment.passages)
        self._rows.append((segment.doc_id, name, segment.file_number, segment.member, split, reason))

    def write(self, work: str, shard: str) -> str:
        url = _provenance_url(work, shard)
        write_table(url, [pa.table(list(zip(*self._rows, strict=True)), schema=SHARD_PROVENANCE)], SHARD_PROVENANCE)
        return url


def _provenance_url(work: str, shard: str) -> str:
    return f"{work}/provenance/{shard}"


def write_documents(job: Job, shards: list[str], originals: np.ndarray) -> None:
    """Joins the shards' document lists. `originals[i]` is the id of the document kept in place of duplicate i."""
    names = names_by_corpus(job)
    files.write_json(f"{job.output}/{FILE_NAMES}", names)
    file_tables = {source: pa.Table.from_pylist(names[source], FILES) for source in names}
    original_ids = (f"{doc_id:016x}" for doc_id in originals)
    provenance = thread_map(read_table, (_provenance_url(job.work, shard) for shard in shards))
    tables = (
        _join_provenance(shard_rows, source, file_tables[source], original_ids)
        for source, shard_rows in zip(map(source_of, shards), provenance, strict=True)
    )
    groups = iter(lambda: list(islice(tables, ROW_GROUP_SHARDS)), [])  # Batches, until one is empty.
    write_documents_file(job, map(pa.concat_tables, groups), PROVENANCE)


def _join_provenance(provenance: pa.Table, source: str, file_table: pa.Table, original_ids: Iterator[str]) -> pa.Table:
    file_numbers = provenance["file_number"]
    # A null index selects a row of nulls.
    file_rows = file_table.take(pc.if_else(pc.equal(file_numbers, UNKNOWN_FILE), None, file_numbers))
    reasons = provenance["reason"].to_pylist()
    columns = {
        "doc_id": provenance["doc_id"],
        "source": pa.repeat(source, len(provenance)),
        "file": pc.binary_join_element_wise(file_rows["name"], provenance["member"], ""),
        "name": provenance["name"],
        "kept": provenance["reason"].is_null(),
        "reason": provenance["reason"],
        "duplicate_of": [next(original_ids) if reason in (DUPLICATE, NEAR_DUPLICATE) else None for reason in reasons],
        "split": provenance["split"],
        "file_sha256": file_rows["sha256"],
    }
    return pa.table(columns, schema=PROVENANCE)
