"""Corpora published as Parquet or JSON Lines, with the prose in a `text` column."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

import pyarrow.parquet as pq

from common.errors import InputError
from pipelines.reading.containers import Member
from pipelines.reading.streams import lines

Row = dict[str, Any]


def columns(member: Member) -> set[str]:
    """Which of the columns that tell layouts apart the file has."""
    if member.layout == "parquet":
        return {"url", "title", "text"} & set(pq.read_schema(member.file).names)
    return {name for name in ("url", "title", "text") if f'"{name}":'.encode() in member.head.replace(b'" :', b'":')}


def rows(member: Member, dropped: Counter[str]) -> Iterator[tuple[bool, Row]]:
    """Each row, and whether the slice owns it."""
    found = _parquet_rows(member) if member.layout == "parquet" else _json_rows(member, dropped)
    for owned, row in found:
        if not isinstance(row, dict) or not isinstance(row.get("text", 0), str | None):
            raise InputError(
                f"{member.stream.name}: the row {str(row)[:80]} has no `text`. Put the prose in a column of that name."
            )
        yield owned, {**row, "text": row["text"] or ""}


def _parquet_rows(member: Member) -> Iterator[tuple[bool, Row]]:
    file = pq.ParquetFile(member.file, buffer_size=2**20)
    for index in range(file.num_row_groups):
        group = file.metadata.row_group(index)
        size = max(1, group.num_rows * 2**22 // max(group.total_byte_size, 1))
        for batch in file.iter_batches(min(size, 4096), [index], use_threads=False):
            yield from ((True, row) for row in batch.to_pylist())


def _json_rows(member: Member, dropped: Counter[str]) -> Iterator[tuple[bool, Any]]:
    for owned, line in lines(member.stream, dropped):
        if line.strip():
            try:
                yield owned, json.loads(line)
            except (ValueError, RecursionError):
                raise InputError(
                    f"{member.stream.name}: the line that starts {line[:60]!r} is not JSON. "
                    "The file may be incomplete; it needs one object on each line."
                ) from None
