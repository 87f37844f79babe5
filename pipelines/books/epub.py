"""The text of EPUB 2 and 3 books and of HTML pages, a paragraph a line."""

import posixpath
import re
import zipfile
from typing import IO
from urllib.parse import unquote

from lxml import etree, html

from pipelines.reading.encoding import decode
from pipelines.reading.limits import MAX_BOOK_BYTES
from pipelines.reading.streams import incomplete

_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_BLOCKS = ("p", "div", "blockquote", "li", "tr", "pre", "hr", "section", *_HEADINGS)
_NOT_STORY = (
    "//head|//script|//style|//nav|//table|//figure|//aside"
    "|//*[contains(@class, 'caption') or contains(@class, 'pagenum')]"
)
_PARAGRAPH_END = "\ue001"


def html_text(data: bytes) -> str:
    parser = html.HTMLParser(encoding="utf-8", remove_comments=True)
    source = re.sub(r"<(title|script|a)\b[^<>]*/>", "", decode(data) or "")  # HTML would leave these open.
    page = etree.fromstring(source.encode() or b" ", parser)
    if page is None:
        return ""
    for element in page.xpath(_NOT_STORY):
        if element.getparent() is not None:
            element.drop_tree()
    for element in page.iter("br"):
        element.tail = f" {element.tail or ''}"
    for element in page.iter(*_BLOCKS):
        mark = "# " if element.tag in (*_HEADINGS, "hr") else ""
        element.text = _PARAGRAPH_END + mark + (element.text or "")
        element.tail = _PARAGRAPH_END + (element.tail or "")
    return "\n\n".join(" ".join(block.split()) for block in page.text_content().split(_PARAGRAPH_END))


def epub_text(name: str, file: IO[bytes]) -> str | None:
    """The chapters in reading order, or None if they are past the limit on a book's size."""
    parser = etree.XMLParser(resolve_entities=False, no_network=True)
    with zipfile.ZipFile(file) as book:

        def parse(path: str) -> etree._Element:
            return etree.fromstring(book.open(path).read(MAX_BOOK_BYTES), parser)

        try:
            package_path = parse("META-INF/container.xml").find(".//{*}rootfile").get("full-path")
            package = parse(package_path)
            paths = {item.get("id"): unquote(item.get("href")) for item in package.iterfind(".//{*}item")}
            folder = posixpath.dirname(package_path)
            chapters = [
                book.getinfo(posixpath.normpath(posixpath.join(folder, paths[item.get("idref")])))
                for item in package.iterfind(".//{*}itemref")
            ]
        except (KeyError, AttributeError, TypeError, etree.XMLSyntaxError) as error:
            raise incomplete(name, f"its table of contents cannot be read ({error})") from None
        if sum(chapter.file_size for chapter in chapters) > MAX_BOOK_BYTES:
            return None
        return "\n\n#\n\n".join(html_text(book.read(chapter)) for chapter in chapters)
