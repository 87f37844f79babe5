"""Articles from the JSON lines of CirrusSearch and of Wikimedia Enterprise, which both hold wikitext."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from common.errors import InputError
from pipelines.funnel import Funnel
from pipelines.reading.containers import Member
from pipelines.reading.encoding import replace_surrogates
from pipelines.reading.records import json_lines
from pipelines.segmenting.documents import Document
from pipelines.wikipedia.dumps import article


def read_wiki_rows(member: Member, funnel: Funnel) -> Iterator[Document]:
    dropped = funnel.dropped["documents"]
    for _, row, _ in takewhile(lambda record: record.owned, json_lines(member.stream, dropped)):
        if not isinstance(row, dict):
            raise InputError(f"{member.stream.name}: the row {str(row)[:80]} is no page. Download the file again.")
        if row.keys() == {"index"}:  # CirrusSearch puts such a line before each page.
            continue
        wikitext = row.get("source_text") or _part(row.get("article_body"), "wikitext")
        if _part(row.get("namespace"), "identifier") not in (0, None):
            dropped["not an article"] += 1
        elif not isinstance(wikitext, str):
            dropped["no wikitext"] += 1
        else:
            yield from article(
                replace_surrogates(wikitext), replace_surrogates(str(row.get("title") or row.get("name") or "")), funnel
            )


def _part(value: Any, name: str) -> Any:
    """Enterprise has an object where CirrusSearch has a plain value."""
    return value.get(name) if isinstance(value, dict) else value
