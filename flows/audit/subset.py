"""Copies a table without some of its rows, keeping the file's format and columns."""

import io
import json
from collections.abc import Collection, Iterable
from itertools import pairwise

import pyarrow as pa
import pyarrow.parquet as pq

from common import files
from common.errors import InputError
from pipelines.reading.containers import load_into_memory, members
from pipelines.reading.formats import Content, sniff_table
from pipelines.reading.records import Record
from pipelines.reading.tables import open_records


def without_rows(url: str, content: Content, dropped: Collection[int], kept: Collection[int]) -> bytes:
    """Returns the decompressed file without the dropped records. `dropped` and `kept` hold record numbers."""
    if not set(dropped).isdisjoint(kept):
        raise InputError(f"{url} has several cases on one line, so they cannot be filtered. Save one case per line.")
    with open_records(url, content) as stream:
        records = list(stream)
    remaining = [record for record in records if record.number not in dropped]
    with files.open_binary(url) as file:
        member = next(members(url, file, size=None))
        if member.layout == "xlsx":
            return _as_workbook(remaining)
        if member.layout == "parquet":
            return _as_parquet(pq.read_table(member.file), remaining)
        data = load_into_memory(member.stream, "a table", "Split it.").getvalue()
    table = sniff_table(member.head, content)
    layout = table[0] if table else ""
    if layout == "xml":
        return _without_dropped_xml_items(data, dropped)
    if layout == "json" and not _is_json_lines(data, records):
        return json.dumps([record.value for record in remaining], indent=1).encode() + b"\n"
    return _without_dropped_lines(data, records, dropped)


def _is_json_lines(data: bytes, records: list[Record]) -> bool:
    """Returns whether the data is JSON Lines, as opposed to a JSON array with one item and a comma per line."""
    lines = list(filter(None, map(bytes.strip, data.splitlines())))
    return len(lines) == len(records) and not lines[0].endswith(b",")


def _without_dropped_lines(data: bytes, records: list[Record], dropped: Collection[int]) -> bytes:
    """Removes the lines of the dropped records, and preserves all other bytes. A record may span several lines."""
    lines = data.splitlines(keepends=True)
    starts = [record.number for record in records]
    spans = pairwise([*starts, len(lines) + 1])
    dropped_lines = {number for start, end in spans if start in dropped for number in range(start, end)}
    return b"".join(line for number, line in enumerate(lines, 1) if number not in dropped_lines)


def _as_parquet(table: pa.Table, records: list[Record]) -> bytes:
    sink = io.BytesIO()
    pq.write_table(table.take(pa.array([record.number - 1 for record in records], pa.int64())), sink)
    return sink.getvalue()


def _as_workbook(records: Iterable[Record]) -> bytes:
    import openpyxl

    workbook = openpyxl.Workbook()
    sink = io.BytesIO()
    for row, record in enumerate(records, 1):
        for column, text in enumerate(record.value, 1):
            # Mark the cell as a string, so that text that starts with "=" does not become a formula.
            workbook.active.cell(row, column, text).data_type = "s"
    workbook.save(sink)
    return sink.getvalue()


def _without_dropped_xml_items(data: bytes, dropped: Collection[int]) -> bytes:
    from lxml import etree

    root = etree.parse(io.BytesIO(data), etree.XMLParser(resolve_entities=False))
    for item in [item for item in root.iter("item") if item.sourceline in dropped]:
        item.getparent().remove(item)
    return etree.tostring(root, encoding="utf-8", xml_declaration=True)
