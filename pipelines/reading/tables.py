"""Reads a file of stories, cases, answers or predictions as numbered rows of text cells."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from common import files
from common.errors import InputError
from common.text import normalize_text
from pipelines.reading.containers import corruption_reported, load_into_memory, members
from pipelines.reading.encoding import fix_encoding
from pipelines.reading.formats import Content
from pipelines.reading.limits import MAX_IN_MEMORY_BYTES, MAX_TABLE_CELLS, MAX_TABLE_ROWS, MEGABYTE
from pipelines.reading.records import Record, read_records
from pipelines.reading.streams import Stream, read_chunks

# The row number given to the header that is built from the keys of JSON objects.
KEYS_ROW = 0


class TableRow(NamedTuple):
    number: int
    cells: list[str]


@contextmanager
def open_records(url: str, content: Content, any_size: bool = False) -> Iterator[Iterator[Record]]:
    """Opens the file and yields its records. Rejects a file over the size limits. `any_size` skips that check."""
    with corruption_reported(url), files.open_binary(url) as file:
        unpacked = members(url, file, size=None)
        member = next(unpacked, None)
        if not member or member.stream.name != url or (member.file and member.layout not in ("parquet", "xlsx")):
            raise InputError(f"{url} is an archive, not a table. Unpack it, or save it as CSV or .xlsx.")
        if not any_size and not member.file:
            data = load_into_memory(member.stream, "a table", "Split it.")
            _check_limits(url, rows=data.getvalue().count(b"\n"))
            member = replace(member, stream=Stream(url, read_chunks(data)))
        yield read_records(member, content)


def read_rows(url: str, content: Content = Content.STORIES) -> list[TableRow]:
    """Returns every non-empty row. Raises if the file exceeds the size limits for a table."""
    with open_records(url, content) as records:
        return next(row_batches(url, records))


def row_batches(url: str, records: Iterable[Record], batch_rows: int | None = None) -> Iterator[list[TableRow]]:
    """Yields the rows that are not empty, by default in one batch.

    Records that are dicts get a header row made of their keys. If a later batch has new keys, that batch starts with a
    new header row that lists all the keys so far.
    """
    keys: dict[str, None] = {}
    rows = filter(lambda row: any(row.cells), (_to_row(record, keys) for record in records))
    width = 0
    is_empty = True
    while True:
        batch: list[TableRow] = []
        size = cells = 0
        for row in islice(rows, batch_rows):
            batch.append(row)
            size += sum(map(len, row.cells))
            cells += len(row.cells)
            # Check after each row, because a workbook or a Parquet file may hold far more than its size suggests.
            if not batch_rows:
                _check_limits(url, size, len(batch), max(cells, len(batch) * len(keys)))
        for row in batch:
            row.cells.extend([""] * (len(keys) - len(row.cells)))
        if len(keys) > width:
            batch.insert(0, TableRow(KEYS_ROW, list(map(cell_text, keys))))
        if not batch:
            break
        width = len(keys)
        is_empty = False
        yield batch
    if is_empty:
        raise InputError(f"{url} is empty. Download or save it again.")


def _to_row(record: Record, keys: dict[str, None]) -> TableRow:
    """Returns the record's cells, and adds any new keys to `keys`."""
    if isinstance(record.value, dict):
        fields = flatten(record.value)
        keys.update(dict.fromkeys(fields))
        return TableRow(record.number, [cell_text(fields.get(key)) for key in keys])
    cells = record.value if isinstance(record.value, list) else [record.value]
    return TableRow(record.number, list(map(cell_text, cells)))


def _check_limits(url: str, size: int = 0, rows: int = 0, cells: int = 0) -> None:
    if size > MAX_IN_MEMORY_BYTES:
        raise InputError(f"{url} is over {MAX_IN_MEMORY_BYTES // MEGABYTE} MB, the limit for a table. Split it.")
    if rows > MAX_TABLE_ROWS or cells > MAX_TABLE_CELLS:
        limit = f"{MAX_TABLE_ROWS:,} rows" if rows > MAX_TABLE_ROWS else f"{MAX_TABLE_CELLS:,} cells"
        raise InputError(f"{url} has over {limit}, the limit for a table. Split it.")


def flatten(value: dict[str, Any]) -> dict[str, Any]:
    """Returns nested fields under names such as `choices.text[0]`."""
    flat: dict[str, Any] = {}
    for key, item in value.items():
        if isinstance(item, list):
            flat |= flatten({f"{key}[{index}]": part for index, part in enumerate(item)})
        elif isinstance(item, dict):
            flat |= flatten({f"{key}.{name}": part for name, part in item.items()})
        else:
            flat[key] = item
    return flat


def cell_text(value: Any) -> str:
    """Returns the value as normalised text. None and NaN become an empty string."""
    if value is None or value == "" or value != value:  # Only NaN differs from itself.
        return ""
    return normalize_text(fix_encoding(str(value)))


def without_zero_fraction(cell: str) -> str:
    """Turns a whole number that a spreadsheet saved as "1.0" or "1.00E+00" into "1". Other cells are unchanged."""
    number = re.fullmatch(r"(?i)(-?\d+)(?:[.,]0+)?(?:e\+?0+)?", cell)
    return number[1] if number else cell
