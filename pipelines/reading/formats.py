"""Classifies files: the name decides whether a file is ignored, and the first bytes decide its layout (format)."""

import codecs
import csv
import re
from collections import Counter
from enum import Enum, auto
from typing import NamedTuple

# Matches the files that are never read: hidden files, files that an operating system or a tool leaves behind, checksum
# lists, a dump's index, and unfinished downloads.
_SYSTEM_FILE = re.compile(
    r"""(^|/)(
        \._.* | \.[^./][^/]*/.* | \.(?!.*\.(?:txt|epub|html?|md)$)[^./][^/]* | __MACOSX/.* | ~\$[^/]* | Thumbs\.db
      | desktop\.ini | _SUCCESS | dumpstatus\.json | [^/]*(md5|sha1|sha256)sums(\.\w+)?
      | [^/]*(multistream|enwiki[^/]*)-index\d*\.txt[^/]* | [^/]*\.(partial|part|crdownload)
    )$""",
    re.VERBOSE | re.IGNORECASE,
)
# The next four patterns match the non-data files in a dataset's repository. A file inside an archive is
# named like "data.zip:README.md", so a colon also counts as a path separator.
_CODE_OR_METADATA = re.compile(
    r"""\.(py|pyc|ipynb|sh|ya?ml|toml|cfg|cff|bib|lock|png|jpe?g|gif|svg)$
      | (^|[/:])((dataset_infos?|dataset_dict|croissant)\.json$ | dummy_data\.zip($|:))""",
    re.VERBOSE | re.IGNORECASE,
)
_SMALL_METADATA = re.compile(r"(^|[/:])(requirements[\w-]*\.txt|state\.json|Makefile|Dockerfile)$")
_DATASET_CARD = re.compile(r"(^|[/:])readme([_.-][a-z]{2}([_-][a-z]{2})?)?\.md$", re.IGNORECASE)
_SMALL_DOCUMENTATION = re.compile(
    r"(^|[/:])((?i:readme)|LICEN[CS]E([_-][\w-]+)?|licen[cs]e|COPYING|NOTICE|CITATION|CHANGELOG|CONTRIBUTING"
    r"|CODE_OF_CONDUCT|(?i:datasheet|data(set)?_?card))(\.(?i:md|txt|rst))?$"
)
# The GPL, the longest common licence, is 35 KB. A larger file is data, even if a `_SMALL_*` pattern matches its name.
MAX_SMALL_FILE_BYTES = 40_000

TABLE_LAYOUTS = ("parquet", "xlsx", "jsonl", "json", "csv")
# A repository that was cloned without Git LFS has a pointer file in place of each large file.
LFS_POINTER = "Git LFS pointer"
DELIMITERS = ",;\t|"
# The maximum number of lines above a table's header, such as a spreadsheet's title.
TITLE_LINES = 8
SAMPLE_ROWS = 30
# An XML or HTML file is identified by the tags in this many leading bytes.
_OPENING_BYTES = 4096
# A file is binary if, on average, it has more than one NUL byte per this many bytes.
_BYTES_PER_NUL = 1000
# A table without a header must have at least this many columns.
_MIN_HEADERLESS_COLUMNS = 5
_OLD_OFFICE_MAGIC = b"\xd0\xcf\x11\xe0"
# Matches the JSON rows of two kinds of Wikipedia dump: CirrusSearch and Wikimedia Enterprise.
_WIKI_ROWS = re.compile(rb'\A\{\s*"index":\s*\{|"article_body":\s*\{\s*"(?:html|wikitext)"')
_COPA_XML = re.compile(rb"(?><[?!][^>]*+>\s*)*+<copa-corpus")
_JSON_LINE = re.compile(r'\{"[\w ]+":', re.ASCII)
# Matches a header: either several column names with no space after the delimiter, or the single name `text`.
# Tab-separated names must be in lower case, so that a book's heading that contains a tab does not match.
_PLAIN_HEADER = re.compile(
    r'"?[\w :-]{0,40}"?(?:[,;|]"?[A-Za-z_][\w -]{0,40}"?)+|[a-z_\d]{1,40}(?:\t[a-z_\d]{1,40})+|"?text"?', re.ASCII
)


class Content(Enum):
    """The expected content of a file, which determines how much evidence is needed to treat the file as a table."""

    # The file could be a book, so it is a table only if it has a clear header.
    CORPUS = auto()
    # Stories or cases may have no header, or be running text.
    STORIES = auto()
    # Answers or predictions hold no prose, so any comma is a delimiter.
    LABELS = auto()


# A line is a header if every cell matches the first pattern, and at least one cell matches the second.
_HEADER_NAMES = {
    Content.CORPUS: (r"(?a)[\w :()#-]{0,40}", "id|text"),
    Content.STORIES: (
        r".*(?<![.!?])",
        r"story|text|context|ctx|query|prompt|premise|question|(?:ending|choice|option)s?[ _]?[\da]?",
    ),
    Content.LABELS: (".*", ".*id"),
}


class TableFormat(NamedTuple):
    layout: str
    delimiter: str = ""
    # The number of lines to skip before parsing.
    title_lines: int = 0


def is_system_file(relative_name: str) -> bool:
    return bool(_SYSTEM_FILE.search(relative_name))


def is_code_or_metadata(name: str, size: int) -> bool:
    return bool(_CODE_OR_METADATA.search(name) or (size <= MAX_SMALL_FILE_BYTES and _SMALL_METADATA.search(name)))


def is_auxiliary_file(name: str, size: int) -> bool:
    """Returns whether the file is documentation, code, metadata or an image, rather than data."""
    is_documentation = _DATASET_CARD.search(name) or (
        size <= MAX_SMALL_FILE_BYTES and _SMALL_DOCUMENTATION.search(name)
    )
    return bool(is_documentation) or is_code_or_metadata(name, size)


def detect_layout(head: bytes) -> str:
    """Returns the layout of a corpus file that is neither compressed nor an archive."""
    start = head.removeprefix(codecs.BOM_UTF8).lstrip()
    if head.startswith(_OLD_OFFICE_MAGIC):
        return "office"
    if start.startswith(b"{\\rtf"):
        return "rtf"
    if start.startswith(b"version https://git-lfs."):
        return LFS_POINTER
    if start.startswith(b"<"):
        opening = start[:_OPENING_BYTES]
        if b"<mediawiki" in opening or start.startswith(b"<page") or b"<page>" in opening:
            return "mediawiki"
        if start.startswith(b"<doc "):
            return "wikiextractor"
        if any(tag in opening.lower() for tag in (b"<html", b"<!doctype html")):
            return "html"
        if start.startswith(b"<?xml"):
            return "xml"
    if table := sniff_table(head, Content.CORPUS):
        is_cirrus = b'"source_text":' in start and b'"namespace":' in start
        if table.layout == "jsonl" and (is_cirrus or _WIKI_ROWS.search(start)):
            return "wiki rows"
        return table.layout
    if start.startswith(b"%PDF") or head.count(b"\x00") > len(head) // _BYTES_PER_NUL:
        return "binary"
    return "text"


def sniff_table(head: bytes, content: Content) -> TableFormat | None:
    """Returns the format of the table that starts with these bytes, or None for running text."""
    if head.startswith(b"PAR1"):
        return TableFormat("parquet")
    head = head.removeprefix(codecs.BOM_UTF8)
    start = head.lstrip()
    is_corpus = content is Content.CORPUS
    lines = [line.decode(errors="replace") for line in start.splitlines()[: 2 * SAMPLE_ROWS]]
    if re.match(rb'\[\s*\{\s*"' if is_corpus else rb'\[\s*["{\[]', start):
        return TableFormat("json")
    # Check several lines, so that JSON Lines below a comment or code fence cause an error and are not read as prose.
    if re.match(rb'\{\s*"', start) or any(map(_JSON_LINE.match, lines[:TITLE_LINES])):
        return TableFormat("jsonl" if is_corpus else "json")
    if is_corpus:
        return _sniff_header([line.decode(errors="replace") for line in head.splitlines()[: TITLE_LINES + 1]], content)
    if _COPA_XML.match(start):
        return TableFormat("xml")
    if header := _sniff_header(lines[: TITLE_LINES + 1], content):
        return TableFormat("csv", header.delimiter)  # The caller knows more column names, so it locates the header.
    if content is Content.LABELS:
        first_line = "".join(lines[:1])
        delimiter = max(DELIMITERS, key=first_line.count)
        return TableFormat("csv", " " if " " in first_line and delimiter not in first_line else delimiter)
    sample = [line for line in lines if line.strip()][:SAMPLE_ROWS]
    cells = {delimiter: _count_table_cells(sample, delimiter) for delimiter in "\t,;|"}
    return TableFormat("csv", max(cells, key=cells.__getitem__)) if any(cells.values()) else None


def _sniff_header(lines: list[str], content: Content) -> TableFormat | None:
    any_name, known_name = _HEADER_NAMES[content]
    for number, line in enumerate(lines):
        delimiter = max(DELIMITERS, key=line.count)
        names = [name.strip(' "').lower() for name in line.split(delimiter)]
        are_names = len(names) > 1 and all(re.fullmatch(any_name, name) for name in names)
        is_markdown = (
            content is Content.CORPUS and delimiter == "|" and not _has_data_row_below(line, lines[number + 1 :])
        )
        if are_names and not is_markdown and any(re.fullmatch(known_name, name) for name in names):
            return TableFormat("csv", delimiter, number)
    if content is Content.CORPUS and lines and _PLAIN_HEADER.fullmatch(lines[0]):
        return TableFormat("csv", max(DELIMITERS, key=lines[0].count))
    return None


def _has_data_row_below(header: str, below: list[str]) -> bool:
    """Returns whether a data row follows a header whose names are separated by "|".

    If not, the line is the header of a Markdown table (followed by dashes) or a web page's menu (followed by prose).
    """
    row = "".join(below[:1])
    return row.count("|") >= header.count("|") and bool(row.strip("|-: ")) and not header.endswith("|")


def _count_table_cells(lines: list[str], delimiter: str) -> int:
    """Returns the total number of cells in rows of the most common width, or 0 if the lines are running text."""
    widths = Counter(len(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))) for line in lines)
    wide_enough = [(width, count) for width, count in widths.most_common() if width >= _MIN_HEADERLESS_COLUMNS]
    if not wide_enough:
        return 0
    width, count = wide_enough[0]
    # In a table of stories, some delimiter follows a sentence's end, a quotation mark or a digit ("He left.,She sat.").
    # In prose, a comma follows a word instead.
    separates_cells = delimiter == "\t" or any(re.search(rf"[.!?\"\d] ?[{delimiter}]", line) for line in lines)
    return count * width if separates_cells and count * 3 > len(lines) else 0
