"""Streams the records of a table in any supported format: CSV, JSON, JSON Lines, Parquet, .xlsx and COPA's XML."""

import csv
import io
import json
import re
import zipfile
from collections.abc import Iterable, Iterator
from itertools import chain, count, islice, tee
from typing import IO, Any, NamedTuple

import pyarrow.parquet as pq

from common.errors import InputError
from common.events import note
from pipelines.funnel import Drops
from pipelines.reading.containers import Member, load_into_memory
from pipelines.reading.encoding import Decoder
from pipelines.reading.formats import TITLE_LINES, Content, TableFormat, sniff_table
from pipelines.reading.limits import MAX_IN_MEMORY_BYTES, MAX_RECORD_BYTES, MEGABYTE
from pipelines.reading.streams import Stream, lines

BLOCK_BYTES = MEGABYTE
# To decide whether a TSV file uses quoting, this many characters are examined, starting at the first quoted cell.
QUOTING_SAMPLE = 4 * MEGABYTE
# Parquet is read in batches of about this many bytes, and of at most this many rows.
_PARQUET_BATCH_BYTES = 4 * MEGABYTE
_PARQUET_BATCH_ROWS = 4096
_DOS_END_OF_FILE = b"\x1a"
_NON_ASCII_BYTES = bytes(range(128, 256))
_LONE_CARRIAGE_RETURN = re.compile(r"\r(?=[^\n])")
_SPACE = re.compile(r"\s*")
_HTML_OR_XML_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*<[!?h]", re.IGNORECASE)
_COLUMN_NAME = re.compile("choice|pred|score|prob|label|answer|ending|option|sentence|context", re.IGNORECASE)


class Record(NamedTuple):
    # The record's first line in a text file, or its row number in a JSON array, a DataFrame, Parquet or .xlsx.
    # It is 0 in a JSON Lines corpus, where a reader that starts mid-file cannot know the line number.
    number: int
    # A list of cells, or an object with named fields, as it was stored.
    value: Any
    # False for a record beyond the end of the slice (byte range) that is being read.
    owned: bool = True


def read_records(member: Member, content: Content, dropped: Drops | None = None) -> Iterator[Record]:
    """Yields the file's records in one pass. Oversized lines of a JSON Lines corpus are counted in `dropped`."""
    stream = member.stream
    if member.layout == "xlsx":
        return _xlsx_records(stream.name, member.file, content)
    blocks = _text_blocks(stream, content, member.decoder)
    match sniff_table(member.head, content):
        case TableFormat("parquet"):
            return _parquet_records(member.file)
        case TableFormat("xml"):
            return _xml_records(stream)
        case TableFormat("jsonl"):
            return json_lines(stream, Drops() if dropped is None else dropped, member.decoder)
        case TableFormat("json"):
            reader = _JsonReader(stream.name, (_LONE_CARRIAGE_RETURN.sub("\n", block) for block in blocks))
            return _expand_data_frame(_json_records(reader))
        case TableFormat("csv", delimiter, title_lines):
            return _csv_records(stream.name, _text_lines(stream.name, blocks), delimiter, title_lines)
    text = (part for line in _text_lines(stream.name, blocks) for part in line.splitlines())
    return (Record(number, line.split("\t")) for number, line in enumerate(text, 1))


def read_lines(stream: Stream) -> Iterator[str]:
    """Yields the lines of a text file of any size."""
    return _text_lines(stream.name, _text_blocks(stream, Content.CORPUS, Decoder()))


def _parquet_records(file: IO[bytes] | None) -> Iterator[Record]:
    table = pq.ParquetFile(file, buffer_size=MEGABYTE)
    numbers = count(1)
    for index in range(table.num_row_groups):
        group = table.metadata.row_group(index)
        batch_rows = max(1, group.num_rows * _PARQUET_BATCH_BYTES // max(group.total_byte_size, 1))
        for batch in table.iter_batches(min(batch_rows, _PARQUET_BATCH_ROWS), [index], use_threads=False):
            yield from (Record(next(numbers), row) for row in batch.to_pylist())


def open_sheets(name: str, file: Any) -> list[Any]:
    """Returns all of a workbook's sheets, including hidden ones."""
    import openpyxl

    if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > MAX_IN_MEMORY_BYTES:
        raise InputError(f"{name} is over {MAX_IN_MEMORY_BYTES // MEGABYTE} MB, the limit for a table. Split it.")
    return openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets


def _xlsx_records(name: str, file: Any, content: Content) -> Iterator[Record]:
    sheets = [sheet for sheet in open_sheets(name, file) if any(map(any, sheet.values))]
    if not sheets:
        return
    sheet = sheets[0] if len(sheets) == 1 else _sheet_with_table(name, sheets, content)
    for number, cells in enumerate(sheet.values, 1):
        yield Record(number, ["" if cell is None else str(cell) for cell in cells])


def _sheet_with_table(name: str, sheets: list[Any], content: Content) -> Any:
    """Returns the longest sheet. Raises if another sheet might contain more rows of the same table."""
    longest = max(sheets, key=lambda sheet: sum(1 for _ in sheet.values))
    # A sheet with the same header may continue the table. In a workbook of predictions or answers, any sheet could be
    # the right one: each has one row per case, and its header can be anything.
    candidates = [
        sheet.title for sheet in sheets if content is Content.LABELS or _header_cells(sheet) == _header_cells(longest)
    ]
    if len(candidates) > 1:
        raise InputError(
            f"{name} has the sheets {', '.join(candidates)}. Save each one that you need as a separate file."
        )
    others = ", ".join(sheet.title for sheet in sheets if sheet is not longest)
    note(f"{name}: only the sheet {longest.title} was read, and not {others}")
    return longest


def _header_cells(sheet: Any) -> set[Any]:
    """Returns the header's cells. A title may come first, so the header is the fullest of the first few rows."""
    rows = [[cell for cell in row if cell is not None] for row in islice(sheet.values, TITLE_LINES + 1)]
    widest = max(rows, key=len)
    return set(widest)


def _xml_records(stream: Stream) -> Iterator[Record]:
    """Yields a record for each `<item>` element, with its attributes and the text of each child element."""
    from lxml import etree

    try:
        root = etree.parse(load_into_memory(stream, "a table", "Split it."), etree.XMLParser(resolve_entities=False))
    except etree.XMLSyntaxError as error:
        raise InputError(f"{stream.name} is not valid XML: {error.msg}. Download it again.") from None
    for item in root.iter("item"):
        yield Record(item.sourceline, {**item.attrib, **{child.tag: child.text for child in item.iterchildren("*")}})


def _text_blocks(stream: Stream, content: Content, decoder: Decoder) -> Iterator[str]:
    """Decodes one block at a time, since the first bytes that reveal the encoding may be far into the file."""
    start = stream.peek(40)
    is_markup = _HTML_OR_XML_START.match(stream.peek())
    while block := stream.peek(BLOCK_BYTES):
        # End every block but the last after an ASCII byte, so that no multi-byte character is split.
        size = len(block.rstrip(_NON_ASCII_BYTES)) if len(block) == BLOCK_BYTES else 0
        data = (stream.read(size or len(block)) or b"").removesuffix(_DOS_END_OF_FILE)
        if content is Content.CORPUS:
            yield decoder.decode_leniently(data)
        elif is_markup or (text := decoder.decode(data)) is None or text.count("\x00") > len(text) / 100:
            raise InputError(f"{stream.name} is not a table: it starts with {start!r}. Save it as CSV or .xlsx.")
        else:
            yield text


def _text_lines(name: str, blocks: Iterator[str]) -> Iterator[str]:
    rest = ""
    for block in blocks:
        # Hold back the last line. It may continue in the next block, even if only with the "\n" of a "\r\n".
        *whole, rest = list(io.StringIO(rest + block, newline="")) or [""]
        if len(rest) > MAX_RECORD_BYTES:
            raise InputError(f"{name} has a line of over {MAX_RECORD_BYTES // MEGABYTE} MB. Save one row on each line.")
        yield from whole
    if rest:
        yield rest


def _csv_records(name: str, text: Iterator[str], delimiter: str, title_lines: int) -> Iterator[Record]:
    csv.field_size_limit(MAX_RECORD_BYTES)
    # Remove spaces after a closing quote. They are harmless, but the strict reader rejects them.
    padding = re.compile(rf'(?<=[^"]") +(?=[{delimiter}\r]|$)')
    text = (padding.sub("", line) if '" ' in line else line for line in islice(text, title_lines, None))
    if delimiter == "\t":
        text = _quote_raw_tsv(text)
    reader = _csv_reader(text, delimiter)
    number = title_lines + 1
    try:
        for cells in reader:
            yield Record(number, cells)
            number = title_lines + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{name}, line {number}: {error}. "
            "Check that line for a quotation mark that is not closed, or is not doubled inside a quoted cell."
        ) from None


def _csv_reader(text: Iterable[str], delimiter: str) -> Any:
    return csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=True)


def _quote_raw_tsv(text: Iterator[str]) -> Iterator[str]:
    """Adds quoting to an unquoted TSV file. Scripts often omit quoting, even if a cell starts with a quote."""
    for line in text:
        if re.search(r'(?:^|\t) *"', line):
            rest, ahead = tee(chain([line], text))
            is_quoted = _is_valid_tsv(ahead)
            del ahead  # Otherwise `tee` would buffer every later line.
            yield from rest if is_quoted else map(_quote_cells, rest)
        else:
            yield line


def _quote_cells(line: str) -> str:
    return '"' + line.rstrip("\r\n").replace('"', '""').replace("\t", '"\t"') + '"'


def _is_valid_tsv(text: Iterator[str]) -> bool:
    size = 0
    try:
        for cells in _csv_reader(text, "\t"):
            size += 1 + sum(map(len, cells))
            if size > QUOTING_SAMPLE:
                break
    except csv.Error:
        return False
    return True


def json_lines(stream: Stream, dropped: Drops, decoder: Decoder | None = None) -> Iterator[Record]:
    """Yields a record for each line. Unlike other JSON, JSON Lines can be read in independent slices."""
    decoder = decoder or Decoder()
    for owned, line in lines(stream, dropped):
        if line.strip():
            try:
                yield Record(0, _json_value(line, decoder), owned)
            except (ValueError, RecursionError):
                raise InputError(
                    f"{stream.name}: the line that starts with {line[:60].decode(errors='replace')!r} is not JSON. "
                    "Check that the file is complete and has one JSON object per line."
                ) from None


def _json_value(line: bytes, decoder: Decoder) -> Any:
    try:
        return json.loads(line)
    except UnicodeDecodeError:  # Decode only after a failure, which is faster than decoding every line.
        return json.loads(decoder.decode_leniently(line))


class _JsonReader:
    """Decodes one value at a time, so that a large array takes no more memory than its largest item."""

    def __init__(self, name: str, blocks: Iterator[str]) -> None:
        self._name = name
        self._blocks = blocks
        self._decoder = json.JSONDecoder()
        self._text = ""
        self._position = 0
        self.line = 1

    def skip(self, pattern: str) -> bool:
        """Skips whitespace, and then the pattern if it comes next. Returns whether the pattern matched."""
        self._skip_space()
        if match := re.compile(pattern).match(self._text, self._position):
            self._move_to(match.end())
        return bool(match)

    def value(self) -> Any:
        self._skip_space()
        try:
            value, end = self._decoder.raw_decode(self._text, self._position)
        except json.JSONDecodeError as error:
            buffered = len(self._text) - self._position
            if buffered < MAX_IN_MEMORY_BYTES and self._read_ahead(buffered // BLOCK_BYTES + 1):
                return self.value()  # Retry, since the end of the buffer may have cut the value off.
            raise self.error(error.msg, self.line + self._text.count("\n", self._position, error.pos)) from None
        except (ValueError, RecursionError) as error:
            raise self.error(str(error), self.line) from None
        self._move_to(end)
        return value

    def error(self, problem: str, line: int) -> InputError:
        return InputError(f"{self._name} is not valid JSON: {problem}: line {line}. Fix that line, or save it again.")

    def _skip_space(self) -> None:
        while True:
            self._move_to(_SPACE.match(self._text, self._position).end())  # type: ignore[union-attr]
            if len(self._text) - self._position >= BLOCK_BYTES or not self._read_ahead(1):
                return

    def _read_ahead(self, blocks: int) -> bool:
        if more := "".join(islice(self._blocks, blocks)):
            self._text = self._text[self._position :] + more
            self._position = 0
        return bool(more)

    def _move_to(self, position: int) -> None:
        self.line += self._text.count("\n", self._position, position)
        self._position = position


def _json_records(reader: _JsonReader) -> Iterator[Record]:
    """Yields each top-level value. If the file is one array whose items are objects or arrays, yields its items."""
    if not reader.skip(r"\[(?=\s*[{\[])"):
        while not reader.skip(r"\Z"):
            yield Record(reader.line, reader.value())
        return
    for number in count(1):
        yield Record(number, reader.value())
        if not reader.skip(","):
            break
    if not reader.skip(r"\]\s*\Z"):
        raise reader.error("Expecting ',' or the end of the array", reader.line)


def _expand_data_frame(records: Iterator[Record]) -> Iterator[Record]:
    """Yields the records. If the only record is a whole pandas table, yields that table's rows instead."""
    first = list(islice(records, 2))
    rows = _data_frame_rows(first[0].value) if len(first) == 1 else None
    if rows is None:
        yield from chain(first, records)
    else:
        yield from map(Record, count(1), rows)


def _data_frame_rows(value: Any) -> Iterable[dict[str, Any]] | None:
    """Returns the rows of a table that is stored as one JSON object, or None if the value is not such a table.

    The rows are either listed under the key `data`, or laid out as `DataFrame.to_json` writes them. A DataFrame's index
    becomes a column.
    """
    if not isinstance(value, dict) or not value:
        return None
    if isinstance(value.get("data"), list):
        if "schema" in value or value.keys() <= {"data", "version"}:
            return value["data"]
        if isinstance(columns := value.get("columns"), list) and all(type(row) is list for row in value["data"]):
            labelled = zip(value.get("index") or range(len(value["data"])), value["data"], strict=False)
            return ({"index": label, **dict(zip(map(str, columns), row, strict=False))} for label, row in labelled)
    first = next(iter(value.values()))
    if not all(isinstance(inner, dict) and inner.keys() == first.keys() for inner in value.values()):
        return None
    # If only the inner keys look like column names, the object maps each index to a row. Otherwise it holds columns.
    if any(map(_COLUMN_NAME.search, first)) and not any(map(_COLUMN_NAME.search, value)):
        return ({"index": label, **row} for label, row in value.items())
    return ({"index": label, **{name: column[label] for name, column in value.items()}} for label in first)
