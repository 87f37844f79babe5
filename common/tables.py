"""The Parquet tables that `pipelines` writes and `model` reads.

A *pair* is one training example: a target sentence, with the sentences before it as its context. A *chain* is a run
of consecutive sentences that pairs are taken from. A *set* is a named collection of cases, such as `validation`. An
argument named `cloze` is the output folder of the `cloze` stage, which has one table per set.
"""

import re
from collections.abc import Collection, Iterable
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from common import files
from common.cases import Case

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
# The two sets of the Story Cloze Test. A user may add more sets.
SPLITS = ("validation", "test")
# The stages that produce training text. A model's settings give its training data as the name of a stage or of a set,
# so a set must not be called `pairs` or `stories`.
TEXTS = ("pairs", "stories")
# Written beside the pair shards. Gives the number of pairs and chains for each split and source.
SIZES_FILE = "sizes.json"
# The output of an `overlap-*` stage: for each set, the cases that occur in a training text.
OVERLAPS_FILE = "overlaps.json"


def write_table(url: str, row_groups: Iterable[pa.Table], schema: pa.Schema, **options: Any) -> None:
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(sink, schema, compression="zstd", write_statistics=False, **options) as writer:
        for group in row_groups:
            writer.write_table(group)
    files.write_bytes(url, sink.getvalue().to_pybytes())


def read_table(url: str, columns: list[str] | None = None) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(files.read_bytes(url))).read(columns, use_threads=False)


def source_of(shard: str) -> str:
    """Returns a shard's corpus, such as `news` for `news-00012-0003.parquet` (work item 12, shard 3)."""
    return re.sub(r"-\d{5,}(-\d{4,})?(\.parquet)?$", "", shard)


def set_names(cloze: str) -> list[str]:
    """Returns the sets of a `cloze` artifact: validation, test, and then the others."""
    names = [name.removesuffix(".parquet") for name in files.names_in(cloze) if name.endswith(".parquet")]
    return [split for split in SPLITS if split in names] + [name for name in names if name not in SPLITS]


def main_set(names: Collection[str]) -> str:
    """Returns the set that a report shows first. The order of preference is test, validation, then the first name."""
    return next(name for name in ("test", "validation", *names) if name in names)


def read_cases(cloze: str) -> dict[str, list[Case]]:
    return {name: read_set(cloze, name) for name in set_names(cloze)}


def write_set(cloze: str, name: str, cases: list[Case], answers: list[int] | None) -> None:
    """Writes a set. An optional field, such as the lead-in, gets a column only if some case uses it."""
    columns = dict(zip(Case._fields, zip(*cases, strict=True), strict=True))
    optional_fields = [pa.field(part, pa.string()) for part in Case._field_defaults if any(columns[part])]
    table = pa.table(
        {**columns, "answer": answers or pa.nulls(len(cases))}, schema=pa.schema([*CASES, *optional_fields])
    )
    write_table(f"{cloze}/{name}.parquet", [table], table.schema)


def read_set(cloze: str, name: str) -> list[Case]:
    return [Case(**row) for row in read_table(f"{cloze}/{name}.parquet").drop_columns("answer").to_pylist()]


def read_answers(cloze: str, name: str) -> list[int] | None:
    """Returns each case's correct ending, counted from 1, or None for an unlabelled set."""
    answers = read_table(f"{cloze}/{name}.parquet", ["answer"])["answer"]
    return None if answers.null_count else answers.to_pylist()
