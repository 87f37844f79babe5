"""Searches a file of any kind and size for cases: a corpus, the training stories or another set."""

import html
import re
from collections.abc import Callable, Iterable, Iterator

from pipelines.audit.overlap import Overlap, Text, first_overlaps
from pipelines.funnel import Funnel
from pipelines.pairs.leaks import LeakFinder
from pipelines.preview import corpus_like
from pipelines.reading.containers import Member
from pipelines.reading.corpus_tables import names_in
from pipelines.reading.encoding import fix_encoding
from pipelines.reading.formats import TABLE_LAYOUTS, Content
from pipelines.reading.records import read_lines, read_records
from pipelines.reading.slices import Slice, opened
from pipelines.reading.tables import flatten

# Text is searched a window at a time. Each starts with the end of the last, so that no edge hides a case.
WINDOW_CHARACTERS, SHARED_CHARACTERS = 200_000, 2_000
_TAG = re.compile(r"<[^<>]*>")


def overlaps_in(finder: LeakFinder, url: str, size: int, log: Callable[[str], None]) -> Iterator[Overlap]:
    """Yields the first place of each case in the file, or in each file of an archive."""
    with opened(Slice(url, size, 0, size)) as members:
        for member in members:
            if member.layout == "binary":
                log(f"warning: {member.stream.name} holds no text, and was not searched.")
            else:
                yield from first_overlaps(finder, member.stream.name, _windows(_texts_of(member)))


def _windows(texts: Iterable[Text]) -> Iterator[list[Text]]:
    window: list[Text] = []
    size = 0
    for text in texts:
        window.append(text)
        if (size := size + len(text.text) + 1) > WINDOW_CHARACTERS:
            yield window
            shared: list[Text] = []
            size = 0
            while size < SHARED_CHARACTERS:
                document, last = window.pop()
                shared.append(Text(document, last[-SHARED_CHARACTERS:]))
                size += len(shared[-1].text) + 1
            window = shared[::-1]
    yield window


def _texts_of(member: Member) -> Iterator[Text]:
    """Yields all of the text of a table, a text file or a web page. A corpus's reader would drop what is not prose."""
    if member.layout in TABLE_LAYOUTS:
        yield from _cells_of(member)
    elif member.layout in ("text", "xml", "html"):
        lines: Iterable[str] = map(fix_encoding, read_lines(member.stream))
        if member.layout != "text":
            lines = (html.unescape(_TAG.sub(" ", line)) for line in lines)
        yield from (Text(f"line {number}", line) for number, line in enumerate(lines, 1))
    else:
        for number, (paragraphs, name) in enumerate(corpus_like(member).open(member, Funnel()), 1):
            yield from (Text(name or f"document {number}", paragraph) for paragraph in paragraphs)


def _cells_of(member: Member) -> Iterator[Text]:
    # The reader of stories takes any JSON, and that of corpora only an object on each line.
    content = Content.STORIES if member.layout in ("json", "jsonl") else Content.CORPUS
    unit, header = "line" if member.layout in ("csv", "jsonl") else "row", None
    for number, value, _ in read_records(member, content):
        fields = value if isinstance(value, dict) else {}
        if isinstance(value, list):
            header = header or list(map(str, value))
            fields = dict(zip(header, value, strict=False))
        document = next(iter(names_in(fields).values()), f"{unit} {number}")
        cells = flatten({"": value}).values()
        yield from (Text(document, fix_encoding(cell)) for cell in cells if isinstance(cell, str))
