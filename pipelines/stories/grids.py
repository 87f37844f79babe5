"""A story file as numbered rows of text cells, however it was saved."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import pyarrow.parquet as pq

from common import files
from common.errors import InputError
from common.text import plain
from pipelines.reading.containers import JSON_LINE, PARQUET, TITLE_LINES, ZIP, damage_reported
from pipelines.reading.limits import MAX_HELD_BYTES, MAX_HELD_CELLS, MAX_HELD_ROWS, MEGABYTE
from pipelines.reading.mojibake import mend
from pipelines.reading.streams import Stream
from pipelines.stories.data_frames import json_rows
from pipelines.stories.texts import text_blocks, text_lines, unpacked_chunks

SEPARATORS = "\t,;|"
SAMPLE_ROWS = 30
# A table that has such a column may be too narrow to be known by its regular width.
_WHOLE_TEXT_COLUMN = re.compile(
    r"story|text|context|ctx|query|prompt|premise|question|(?:ending|choice|option)s?[ _]?[\da]?", re.IGNORECASE
)
# It tells a header from a title above it.
_ID_COLUMN = re.compile(rf'id"? ?[{SEPARATORS}]|[{SEPARATORS}] ?"?\w*id"?$', re.IGNORECASE)
_COPA_XML = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:<[?!][^>]*+>\s*)*+<copa-corpus")


class Row(NamedTuple):
    number: int
    cells: list[str]


# Numbered rows, of cells as they were stored.
RawRows = Iterator[tuple[int, Any]]


def read_grid(url: str, holds_prose: bool = True) -> list[Row]:
    """Every row that is not empty, of a file that is small enough to be held."""
    require_small_file(url)
    return rows_within_limits(url, holds_prose)


def rows_within_limits(url: str, holds_prose: bool) -> list[Row]:
    """A workbook or a Parquet file may hold far more than its bytes show, and JSON many rows on one line."""
    rows: list[Row] = []
    size = cells = 0
    for row in stream_grid(url, holds_prose):
        rows.append(row)
        size, cells = size + sum(map(len, row.cells)), cells + len(row.cells)
        _require_within_limits(url, size, len(rows), cells)
    return rows


def require_small_file(url: str) -> None:
    """Unpacking is quick, so a file that is too large is refused before any of it is parsed."""
    with damage_reported(url):
        size = lines = 0
        for chunk in unpacked_chunks(url):
            size, lines = size + len(chunk), lines + chunk.count(b"\n")
            _require_within_limits(url, size, lines)


def _require_within_limits(url: str, size: int = 0, rows: int = 0, cells: int = 0) -> None:
    if size > MAX_HELD_BYTES:
        raise _too_large(url)
    if rows > MAX_HELD_ROWS or cells > MAX_HELD_CELLS:
        limit = f"{MAX_HELD_ROWS:,} rows" if rows > MAX_HELD_ROWS else f"{MAX_HELD_CELLS:,} cells"
        raise InputError(f"{url} has over {limit}, the limit for a table. Split it.")


def stream_grid(url: str, holds_prose: bool = True) -> Iterator[Row]:
    """The same, in bounded memory. Where there is no prose, any comma is a separator, however narrow the table."""
    with damage_reported(url):
        head = Stream(url, unpacked_chunks(url)).peek()
        if head.startswith(PARQUET):
            numbered = _objects(lambda: _parquet_values(url))
        elif _COPA_XML.match(head):
            numbered = _objects(lambda: _xml_items(url))
        else:
            numbered = _sheet(url, holds_prose) if head.startswith(ZIP) else _text(url, holds_prose)
        rows = (Row(number, list(map(cell_text, cells))) for number, cells in numbered)
        filled = (row for row in rows if any(row.cells))
        if not (first := next(filled, None)):
            raise InputError(f"{url} is empty. Download or save it again.")
        yield first
        yield from filled


def _too_large(url: str) -> InputError:
    return InputError(f"{url} is over {MAX_HELD_BYTES // MEGABYTE} MB, the limit for a table. Split it.")


def _held(url: str) -> io.BytesIO:
    if (data := Stream(url, unpacked_chunks(url)).whole(MAX_HELD_BYTES)) is None:
        raise _too_large(url)
    return io.BytesIO(data)


def cell_text(value: Any) -> str:
    return "" if value is None or value == "" or value != value else plain(mend(str(value)))


def _parquet_values(url: str) -> RawRows:
    with files.open_binary(url) as file:
        in_place = file.seekable() and file.read(len(PARQUET)) == PARQUET
        batches = pq.ParquetFile(file if in_place else _held(url), buffer_size=MEGABYTE).iter_batches(1024)
        yield from enumerate((row for batch in batches for row in batch.to_pylist()), 1)


def _xml_items(url: str) -> RawRows:
    """Each item's attributes, and the texts of its children."""
    from lxml import etree

    try:
        root = etree.parse(_held(url), etree.XMLParser(resolve_entities=False)).getroot()
    except etree.XMLSyntaxError as error:
        raise InputError(f"{url} is not valid XML: {error.msg}. Download it again.") from None
    for item in root.iter("item"):
        yield item.sourceline, {**item.attrib, **{child.tag: child.text for child in item.iterchildren("*")}}


def _sheet(url: str, holds_prose: bool) -> RawRows:
    """The workbook's longest sheet. Among sheets of predictions, which are all as long, there is no telling."""
    import openpyxl

    file = _held(url)
    archive = zipfile.ZipFile(file)
    _require_within_limits(url, sum(member.file_size for member in archive.infolist()))
    if "xl/workbook.xml" not in archive.namelist():
        raise InputError(f"{url} is an archive, not a table of stories. Unpack it, or save it as CSV or .xlsx.")
    sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
    if not holds_prose and len(names := [sheet.title for sheet in sheets if any(map(any, sheet.values))]) > 1:
        raise InputError(f"{url} has the sheets {', '.join(names)}. Save each that is meant as a file of its own.")
    longest = sheets[0] if len(sheets) == 1 else max(sheets, key=lambda sheet: sum(1 for _ in sheet.values))
    return enumerate(longest.values, 1)


def _text(url: str, holds_prose: bool) -> RawRows:
    start = next(text_blocks(url), "")
    first_lines = start.lstrip().splitlines()[: TITLE_LINES + 1]
    # A comment above JSON Lines is then named as the fault.
    if re.match(r'\s*(?:\{\s*"|\[\s*["{\[])', start) or any(re.match(JSON_LINE, line) for line in first_lines):
        return _objects(lambda: json_rows(url))
    if not holds_prose:
        header = next(filter(_ID_COLUMN.search, first_lines), "".join(first_lines[:1]))
        separator = max(SEPARATORS + " ", key=lambda mark: (mark in header and mark != " ", header.count(mark)))
        return _split(url, separator, quoted=separator != "\t" or _is_quoted(url, separator))
    separator = max(SEPARATORS, key=lambda separator: _regularity(start, separator))
    if not _regularity(start, separator):
        lines = (part for line in text_lines(url) for part in line.splitlines())
        return enumerate((line.split("\t") for line in lines), 1)
    # Scripts write tabs without quoting, so a cell may well start with a quote.
    return _split(url, separator, quoted=separator != "\t" or _is_quoted(url, separator))


def _is_quoted(url: str, separator: str) -> bool:
    try:
        for _ in _split(url, separator, quoted=True):
            pass
    except InputError:
        return False
    return True


def _split(url: str, separator: str, quoted: bool) -> RawRows:
    # Padding after a closing quote is harmless, but the strict reader refuses it.
    padding = re.compile(rf'(?<=[^"]") +(?=[{separator}]|$)')
    lines = (padding.sub("", line) if '" ' in line else line for line in text_lines(url))
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True, quoting=quoting), 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{url}, line {line}: {error}. Look there for a quotation mark that is not closed or not doubled."
        ) from None


def _regularity(text: str, separator: str) -> int:
    """How many of the first rows have the commonest width, if that is a table's; 0 for running text."""
    lines = [line[:100_000] for line in text[:MEGABYTE].splitlines() if line.strip()][:SAMPLE_ROWS]
    for names in (line.split(separator) for line in lines[:4]):
        if len(names) > 1 and _has_whole_text_column(names):
            return len(lines) * len(names)
    widths = Counter(len(next(csv.reader([line], delimiter=separator, skipinitialspace=True))) for line in lines)
    width, count = max(
        ((width, count) for width, count in widths.items() if width >= 5),
        key=lambda pair: pair[1],
        default=(0, 0),
    )
    # In prose a comma follows a word and comes before a space; in a table it also follows a full stop.
    between_cells = separator == "\t" or any(re.search(rf"[.!?\"\d] ?[{separator}]", line) for line in lines)
    return count * width if between_cells and count * 3 > len(lines) else 0


def _has_whole_text_column(cells: list[str]) -> bool:
    names = [cell.strip(' "') for cell in cells]
    return any(map(_WHOLE_TEXT_COLUMN.fullmatch, names)) and not any(name.endswith((".", "!", "?")) for name in names)


def _objects(read: Callable[[], RawRows]) -> RawRows:
    """Objects become rows under a header of their keys; a list in one fills numbered columns."""
    header = list(dict.fromkeys(key for _, value in read() if isinstance(value, dict) for key in flattened(value)))
    yield 0, header
    for number, value in read():
        if isinstance(value, dict):
            yield number, list(map(flattened(value).get, header))
        else:
            yield number, value if isinstance(value, list) else [value]


def flattened(value: dict[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, item in value.items():
        if isinstance(item, list):
            flat |= flattened({f"{key}[{index}]": part for index, part in enumerate(item)})
        elif isinstance(item, dict):
            flat |= flattened({f"{key}.{name}": part for name, part in item.items()})
        else:
            flat[key] = item
    return flat
