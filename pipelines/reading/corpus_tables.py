"""Reads a corpus that is stored as a table: each row's text, and the columns that identify the row's document."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, islice
from typing import Any, NamedTuple

import pyarrow.parquet as pq

from common.errors import InputError
from pipelines.funnel import Drops
from pipelines.reading.containers import Member
from pipelines.reading.encoding import replace_surrogates
from pipelines.reading.formats import TITLE_LINES, Content
from pipelines.reading.records import Record, json_lines, read_records
from pipelines.reading.streams import HEAD_BYTES, Stream
from pipelines.reading.tables import cell_text, without_zero_fraction

# Matches the lower-case name of a column that identifies a row's document. The groups go from most to least
# informative: a title, a document id, a URL, and any other id.
_NAMING_COLUMN = re.compile(
    r"(.*title|headline)|(_?id|uu?id|(?:doc|document|article|book|story|page|post)[ _]?id)|(url)|(.+[ _-]id)"
)
_NUMBERING_COLUMNS = frozenset(["position", "passage"])
# A longer run of digits is not treated as a position or a passage number.
_MAX_POSITION_DIGITS = 19


class CorpusRow(NamedTuple):
    # False for a row beyond the end of the slice (byte range) that is being read.
    owned: bool
    text: str
    # The values that identify the row's document, by column name, such as {"title": "Kite", "id": "42"}.
    names: dict[str, str]
    # These four are set only if the table has the columns that `storycloze sentences --out` writes.
    position: int | None = None
    passage: int | None = None
    file: str | None = None
    document: str | None = None

    @property
    def name(self) -> str | None:
        return next(iter(self.names.values()), None)


class CorpusTable(NamedTuple):
    # The file's first rows. Every slice (byte range) of the file gets this sample, so all interpret the rows alike.
    sample: list[CorpusRow]
    rows: Iterator[CorpusRow]
    is_first_slice: bool

    @property
    def has_positions(self) -> bool:
        return any(row.position is not None for row in self.sample)

    @property
    def has_passages(self) -> bool:
        return any(row.passage is not None for row in self.sample)


def open_table(member: Member, corpus: str, column: str, dropped: Drops) -> CorpusTable:
    """Opens a table whose text is in `column`. `corpus` is the corpus's name, for error messages."""
    name = member.stream.name

    def rows_of(records: Iterator[Record]) -> Iterator[CorpusRow]:
        return (_corpus_row(value, _text_in(value, column, name, corpus), owned, name) for _, value, owned in records)

    records = read_records(member, Content.CORPUS, dropped)
    rows = rows_of(_with_column_names(name, records, column) if member.layout in ("csv", "xlsx") else records)
    if member.layout == "jsonl":
        whole_lines = member.head if len(member.head) < HEAD_BYTES else member.head.rpartition(b"\n")[0]
        first_records = json_lines(Stream(name, iter([whole_lines])), Drops(), member.decoder)
        return CorpusTable(list(rows_of(first_records)), rows, member.stream.first)
    sample = list(_first_rows(rows))
    return CorpusTable(sample, chain(sample, rows), is_first_slice=True)


def _corpus_row(record: dict[str, Any], text: str, owned: bool, file_name: str) -> CorpusRow:
    if _NUMBERING_COLUMNS.isdisjoint(map(str.lower, record)):
        return CorpusRow(owned, text, names_in(record))
    cells = {column.lower(): value for column, value in record.items()}
    position = _whole_number(cells.get("position"))
    passage = _whole_number(cells.get("passage"))
    if passage is not None and position is None and cell_text(cells.get("position")):
        raise InputError(
            f"{file_name}: the row that starts with {text[:40]!r} has the `position` {cells['position']!r}, which is "
            "not a whole number. Save that column as plain digits."
        )
    return CorpusRow(
        owned,
        text,
        names_in(record),
        position=position,
        passage=passage,
        file=cell_text(cells.get("file")),
        document=replace_surrogates(cell_text(cells.get("document"))),
    )


def _whole_number(value: Any) -> int | None:
    if type(value) is int:
        return value
    digits = without_zero_fraction(str(value).strip())
    return int(digits) if digits.isdecimal() and len(digits) <= _MAX_POSITION_DIGITS else None


def has_numbered_rows(head: bytes) -> bool:
    """Returns whether JSON Lines that start with these bytes have a number in `position` or `passage`."""
    return bool(re.search(rb'(?i)"(?:position|passage)"\s*:\s*"?\d', head))


def _with_column_names(file_name: str, records: Iterator[Record], column: str) -> Iterator[Record]:
    """Turns lists of cells into dicts. The header is the first row that contains `column`, or else the first row."""
    records = (record for record in records if any(record.value))
    top = list(islice(records, TITLE_LINES + 1))
    headers = [[name.strip('\ufeff "') for name in record.value] for record in top]
    index = next((i for i, names in enumerate(headers) if column.lower() in map(str.lower, names)), 0)
    for number, cells, _ in chain(top[index + 1 :], records):
        if any(cells[len(headers[index]) :]):
            raise InputError(
                f"{file_name}, line {number}: the row has more cells than the header. Put quotes around any text that "
                "contains the delimiter or a quote, or save the table as JSON Lines."
            )
        yield Record(number, dict.fromkeys(headers[index], "") | dict(zip(headers[index], cells, strict=False)))


def first_values(member: Member, *names: str) -> list[str | None]:
    """Returns the first value of each named column, without consuming any input.

    The value is None for a column that does not appear at the start of the file.
    """
    if member.layout == "parquet":
        rows = next(pq.ParquetFile(member.file).iter_batches(1), None)
        first = rows.to_pylist()[0] if rows else {}
        return [str(first[name]) if name in first else None for name in names]
    matches = (re.search(rb'"%s" ?: ?"?([^"]*)' % name.encode(), member.head) for name in names)
    return [match[1].decode(errors="replace") if match else None for match in matches]


def _first_rows(rows: Iterable[CorpusRow]) -> Iterator[CorpusRow]:
    size = 0
    for row in rows:
        yield row
        size += len(row.text) + 1
        if size >= HEAD_BYTES:
            return


def _text_in(record: Any, column: str, file_name: str, corpus: str) -> str:
    if not isinstance(record, dict):
        raise InputError(f"{file_name}: the row {str(record)[:80]} has no columns. Make each row a JSON object.")
    if column not in record:
        column = next((name for name in record if name.lower() == column.lower()), column)
    if column not in record:
        raise InputError(
            f"{file_name}: the row {str(record)[:60]}... has no `{column}`. Its columns are {', '.join(record)[:200]}. "
            f"Fix that row, or set corpora.{corpus}.column to the column that contains the text."
        )
    text = record[column]
    if isinstance(text, list) and all(isinstance(part, str) for part in text):
        text = "\n".join(text)
    if not isinstance(text, str | None):
        raise InputError(
            f"{file_name}: a row's `{column}` is {str(text)[:80]}, not text. "
            f"Set corpora.{corpus}.column to the column that contains the text."
        )
    return replace_surrogates(text or "")


def names_in(record: dict[str, Any]) -> dict[str, str]:
    """Returns the record's non-empty title, id and URL values by column name, the most informative first."""
    columns = _naming_columns(tuple(record))
    return {column: replace_surrogates(str(record[column])) for column in columns if record[column] not in (None, "")}


@lru_cache
def _naming_columns(columns: tuple[str, ...]) -> list[str]:
    ranks = {column: match.lastindex or 0 for column in columns if (match := _NAMING_COLUMN.fullmatch(column.lower()))}
    return sorted(ranks, key=ranks.__getitem__)
