"""The Parquet tables that pass from the text half to the model half."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from common import files

PAIRS = pa.schema(
    {
        "source": pa.string(),
        "doc_id": pa.string(),
        "chain": pa.int32(),
        "position": pa.int32(),
        "context": pa.list_(pa.string()),
        "target": pa.string(),
    }
)
CASES = pa.schema(
    {
        "id": pa.string(),
        "context": pa.list_(pa.string()),
        "endings": pa.list_(pa.string()),
        "answer": pa.int8(),
    }
)
SPLITS = ("validation", "test")
# Beside the shards of pairs: how many pairs and chains each source has in each split.
SIZES_FILE = "sizes.json"


class Case(NamedTuple):
    """A story with two endings. The answer travels apart, so that no scorer can see it."""

    id: str
    context: list[str]
    endings: list[str]


def write_table(url: str, row_groups: Iterable[pa.Table], schema: pa.Schema, **options: Any) -> None:
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(sink, schema, compression="zstd", write_statistics=False, **options) as writer:
        for group in row_groups:
            writer.write_table(group)
    files.write_bytes(url, sink.getvalue().to_pybytes())


def read_table(url: str, columns: list[str] | None = None) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(files.read_bytes(url))).read(columns, use_threads=False)


def read_cases(cloze: str) -> dict[str, list[Case]]:
    """The cases of each split that a `cloze` artifact holds."""
    return {
        split: [Case(**row) for row in read_table(url, list(Case._fields)).to_pylist()]
        for split in SPLITS
        if files.exists(url := f"{cloze}/{split}.parquet")
    }


def read_answers(cloze: str, split: str) -> list[int] | None:
    """The right ending (1 or 2) of each case, or None for an unlabelled set."""
    answers = read_table(f"{cloze}/{split}.parquet", ["answer"])["answer"]
    return None if answers.null_count else answers.to_pylist()
