"""Reads wikitext articles from MediaWiki XML (any schema version), CirrusSearch and Wikimedia Enterprise dumps."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from lxml import etree

from common.errors import InputError
from pipelines.funnel import Funnel
from pipelines.reading.containers import Member
from pipelines.reading.encoding import Decoder, replace_surrogates
from pipelines.reading.records import json_lines
from pipelines.reading.streams import records
from pipelines.segmenting.documents import Document
from pipelines.wikipedia.markup import TooDeepError
from pipelines.wikipedia.wikitext import prose

# Matches a namespace at the start of a title. Needed for old schemas, whose pages have no `<ns>` element.
_NAMESPACE = re.compile(
    r"(?:Talk|(?:User|Wikipedia|File|Image|MediaWiki|Template|Help|Category|Portal|Book|Draft|Module|TimedText)"
    r"(?: talk)?):"
)
_REDIRECT = re.compile(r"\s*#redirect", re.IGNORECASE)
_DISAMBIGUATION = re.compile(r"\{\{(?=[DdHhGg])(?i:disambig(?:uation)?|dab|disamb|hndis|geodis)[|}]")


def read_dump(member: Member, funnel: Funnel) -> Iterator[Document]:
    dropped = funnel.dropped["documents"]
    parser = etree.XMLParser(huge_tree=True, remove_comments=True, remove_pis=True)
    # Each page is parsed separately. The document type declaration is never read, so entities are never expanded.
    for record in records(member.stream, b"<page", b"</page>", dropped, member.allow_truncated):
        try:
            page = _parse_page(record, parser, member.decoder)
            revisions = page.findall("{*}revision/{*}text")
            text = (revisions[-1].text or "") if revisions else ""
            title = page.findtext("{*}title")
            if reason := _why_not_an_article(page):
                funnel.drop_document(reason, text, title)
            else:
                yield from article(text, title, funnel)
        except etree.XMLSyntaxError:
            funnel.drop_document("malformed XML", record.decode(errors="replace"))


def _parse_page(record: bytes, parser: etree.XMLParser, decoder: Decoder) -> etree._Element:
    try:
        return etree.fromstring(record, parser)
    except etree.XMLSyntaxError:  # Retry in case the page is not UTF-8. Decoding every page would be slower.
        return etree.fromstring(decoder.decode_leniently(record), parser)


def _why_not_an_article(page: etree._Element) -> str | None:
    namespace = page.findtext("{*}ns")
    if namespace and namespace.strip() != "0":
        return "not an article"
    if not namespace and _NAMESPACE.match(page.findtext("{*}title", "")):
        return "not an article"
    return None if page.find("{*}redirect") is None else "redirect"


def article(wikitext: str, title: str | None, funnel: Funnel) -> Iterator[Document]:
    """Yields the article as a document. Redirects and disambiguation pages are counted as dropped instead."""
    if _REDIRECT.match(wikitext):
        funnel.drop_document("redirect", wikitext, title)
    elif _DISAMBIGUATION.search(wikitext):
        funnel.drop_document("disambiguation", wikitext, title)
    else:
        try:
            yield Document(prose(wikitext, funnel), title)
        except TooDeepError:
            funnel.drop_document("nested too deeply", wikitext, title)


def read_wiki_rows(member: Member, funnel: Funnel) -> Iterator[Document]:
    dropped = funnel.dropped["documents"]
    for _, row, _ in takewhile(lambda record: record.owned, json_lines(member.stream, dropped, member.decoder)):
        if not isinstance(row, dict):
            raise InputError(
                f"{member.stream.name}: the row {str(row)[:80]} is not a Wikipedia page. Download the file again."
            )
        if row.keys() == {"index"}:  # CirrusSearch puts an `index` line before each page.
            continue
        title = replace_surrogates(str(row.get("title") or row.get("name") or ""))
        wikitext = row.get("source_text") or _field_or_value(row.get("article_body"), "wikitext")
        if _field_or_value(row.get("namespace"), "identifier") not in (0, None):
            funnel.drop_document("not an article", str(wikitext or ""), title)
        elif not isinstance(wikitext, str):
            funnel.drop_document("no wikitext", name=title)
        else:
            yield from article(replace_surrogates(wikitext), title, funnel)


def _field_or_value(value: Any, name: str) -> Any:
    """Unwraps a field: Wikimedia Enterprise has `{"identifier": 0}`, for example, where CirrusSearch has just `0`."""
    return value.get(name) if isinstance(value, dict) else value
