"""Corpora that are tables: Parquet, JSON Lines, a JSON array, or CSV with a header."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

import pyarrow.parquet as pq

from common.errors import InputError
from pipelines.reading.containers import Member, header_of, held
from pipelines.reading.encoding import decode_leniently
from pipelines.reading.limits import MAX_RECORD_BYTES, MEGABYTE
from pipelines.reading.streams import HEAD_BYTES, Stream, lines

TABLE_LAYOUTS = ("parquet", "jsonl", "json", "csv")
# The columns that name a row's document, the most telling first. They are matched in lower case.
_NAMING = re.compile(
    r"(.*title|headline)|(_?id|uu?id|(?:doc|document|article|book|story|page|post)[ _]?id)|(url)|(.+[ _-]id)"
)

# Whether the slice owns a record, and the record as it was stored.
Records = Iterator[tuple[bool, Any]]


class Row(NamedTuple):
    owned: bool
    text: str
    # Its title, id and URL, by column, as far as it has them.
    names: dict[str, str]

    @property
    def name(self) -> str | None:
        return next(iter(self.names.values()), None)


class Table(NamedTuple):
    # The file's first rows. They are the same for each of its slices, which must all read it alike.
    sample: list[Row]
    rows: Iterator[Row]
    is_first_slice: bool


def open_table(member: Member, corpus: str, column: str, dropped: Counter[str]) -> Table:
    def rows_of(records: Records) -> Iterator[Row]:
        for owned, record in records:
            yield Row(owned, _text_in(record, column, member.stream.name, corpus), _names_in(record))

    if member.layout == "jsonl":
        start = Stream(member.stream.name, iter([_whole_lines(member.head)]))
        sample = list(rows_of(json_lines(start, Counter())))
        return Table(sample, rows_of(json_lines(member.stream, dropped)), member.stream.first)
    rows = rows_of({"parquet": _parquet_records, "json": _json_array, "csv": _csv_records}[member.layout](member))
    sample = list(_first_rows(rows))
    return Table(sample, chain(sample, rows), is_first_slice=True)


def first_values(member: Member, *names: str) -> list[str | None]:
    """Of these columns of text, as far as the file's start shows. The member can still be read from its start."""
    if member.layout == "parquet":
        rows = next(pq.ParquetFile(member.file).iter_batches(1), None)
        first = rows.to_pylist()[0] if rows else {}
        return [str(first[name]) if name in first else None for name in names]
    matches = (re.search(rb'"%s" ?: ?"?([^"]*)' % name.encode(), member.head) for name in names)
    return [match[1].decode(errors="replace") if match else None for match in matches]


def _whole_lines(head: bytes) -> bytes:
    return head if len(head) < HEAD_BYTES else head.rpartition(b"\n")[0]


def _first_rows(rows: Iterable[Row]) -> Iterator[Row]:
    size = 0
    for row in rows:
        yield row
        if (size := size + len(row.text) + 1) >= HEAD_BYTES:
            return


def _text_in(record: Any, column: str, file_name: str, corpus: str) -> str:
    if not isinstance(record, dict):
        raise InputError(f"{file_name}: the row {str(record)[:80]} has no columns. Make each row an object.")
    if column not in record:
        column = next((name for name in record if name.lower() == column.lower()), column)
    if column not in record:
        raise InputError(
            f"{file_name}: the row {str(record)[:60]}... has no `{column}`. Its columns are {', '.join(record)[:200]}. "
            f"Mend that row, or set corpora.{corpus}.column to the one with the prose."
        )
    text = record[column]
    if isinstance(text, list) and all(isinstance(part, str) for part in text):
        text = "\n".join(text)
    if not isinstance(text, str | None):
        raise InputError(
            f"{file_name}: a row's `{column}` is {str(text)[:80]}, not prose. Set corpora.{corpus}.column."
        )
    return encodable(text or "")


def _names_in(record: dict[str, Any]) -> dict[str, str]:
    ranks = {column: match.lastindex or 0 for column in record if (match := _NAMING.fullmatch(column.lower()))}
    in_order = sorted(ranks, key=ranks.__getitem__)
    return {column: encodable(str(record[column])) for column in in_order if record[column] not in (None, "")}


def encodable(text: str) -> str:
    """JSON can hold half of a surrogate pair, and UTF-8 cannot."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def _parquet_records(member: Member) -> Records:
    file = pq.ParquetFile(member.file, buffer_size=2**20)
    for index in range(file.num_row_groups):
        group = file.metadata.row_group(index)
        size = max(1, group.num_rows * 2**22 // max(group.total_byte_size, 1))
        for batch in file.iter_batches(min(size, 4096), [index], use_threads=False):
            yield from ((True, record) for record in batch.to_pylist())


def json_lines(stream: Stream, dropped: Counter[str]) -> Records:
    for owned, line in lines(stream, dropped):
        if line.strip():
            try:
                yield owned, json.loads(line)
            except (ValueError, RecursionError):
                raise InputError(
                    f"{stream.name}: the line that starts {line[:60].decode(errors='replace')!r} is not JSON. "
                    "The file may be incomplete; it needs one object on each line."
                ) from None


def _json_array(member: Member) -> Records:
    try:
        records = json.load(held(member.stream, "a JSON array", "Save it as JSON Lines."))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{member.stream.name} is not valid JSON: {error}. Mend it, or save it again.") from None
    return ((True, record) for record in records)


def _decoded_lines(stream: Stream) -> Iterator[str]:
    """A block at a time, since a file may show its encoding only far in."""
    file = io.BufferedReader(stream)
    while block := file.read(MEGABYTE) + file.readline(MAX_RECORD_BYTES):
        yield from io.StringIO(decode_leniently(block), newline="")


def _csv_records(member: Member) -> Records:
    csv.field_size_limit(MAX_RECORD_BYTES)
    title_lines, separator = header_of(member.head) or (0, ",")
    text = islice(_decoded_lines(member.stream), title_lines, None)
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        rows = filter(any, reader)
        columns = [name.strip('\ufeff "') for name in next(rows, [])]
        for cells in rows:
            if any(cells[len(columns) :]):
                raise csv.Error("it has more cells than the header")
            yield True, dict.fromkeys(columns, "") | dict(zip(columns, cells, strict=False))
    except csv.Error as error:
        raise InputError(
            f"{member.stream.name}, line {title_lines + reader.line_num}: {error}. Put quotes round text that holds "
            "the separator or a quote, or save the table as JSON Lines."
        ) from None
