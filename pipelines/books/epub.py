"""Extracts the text of an EPUB 2 or 3 book, in reading order."""

import posixpath
import zipfile
from typing import IO
from urllib.parse import unquote

from lxml import etree

from common.errors import InputError
from pipelines.books.html import NOT_STORY_TYPES, story_text
from pipelines.funnel import Funnel
from pipelines.reading.encoding import Decoder
from pipelines.reading.limits import MAX_BOOK_BYTES
from pipelines.reading.streams import incomplete

_ENCRYPTION = "META-INF/encryption.xml"


def epub_text(name: str, file: IO[bytes], funnel: Funnel, decoder: Decoder) -> tuple[str | None, str | None]:
    """Returns the book's text and title. The text is None if the chapters exceed the limit on a book's size."""
    with zipfile.ZipFile(file) as book:
        try:
            package_path = _package_path(book)
            package = _parse(book, package_path)
            paths = _story_paths(package, package_path)
            encrypted = _encrypted_paths(book)
        except (KeyError, AttributeError, TypeError, etree.XMLSyntaxError) as error:
            raise incomplete(name, f"its table of contents cannot be read ({error})") from None
        if encrypted.intersection(paths):
            raise InputError(f"{name} is locked by DRM, and cannot be read. Move it out of the corpus.")
        # Match names in lower case, because a book made on Windows or macOS may capitalise a name inconsistently.
        entries = {entry.filename.lower(): entry for entry in book.infolist()}
        chapters = [entries[path.lower()] for path in paths if path.lower() in entries]
        missing = [path for path in paths if path.lower() not in entries]
        funnel.dropped["documents"].add("missing part of an EPUB", *missing)
        title = " ".join(package.findtext(".//{*}title", "").split()) or None
        if sum(chapter.file_size for chapter in chapters) > MAX_BOOK_BYTES:
            return None, title
        sources = (decoder.decode(book.read(chapter)) or "" for chapter in chapters)
        return "\n\n#\n\n".join(map(story_text, sources)), title


def _package_path(book: zipfile.ZipFile) -> str:
    """Returns the path of the package document, which holds the book's metadata and lists its files."""
    return _parse(book, "META-INF/container.xml").find(".//{*}rootfile").get("full-path")


def _parse(book: zipfile.ZipFile, path: str) -> etree._Element:
    parser = etree.XMLParser(resolve_entities=False, no_network=True)
    return etree.fromstring(book.open(path).read(MAX_BOOK_BYTES), parser)


def _story_paths(package: etree._Element, package_path: str) -> list[str]:
    """Returns the paths in the spine, which is the EPUB's list of files in reading order.

    Leaves out non-linear (supplementary) items, and the front and back matter that EPUB 2's `<guide>` lists.
    """

    def path_of(element: etree._Element) -> str:
        return posixpath.normpath(posixpath.join(posixpath.dirname(package_path), unquote(element.get("href", ""))))

    items = {item.get("id"): item for item in package.iterfind(".//{*}item")}
    references = list(package.iterfind(".//{*}reference"))
    # A reference such as "ch1.html#toc" covers only part of a file. It equals no spine path, so that file is kept.
    not_story = {path_of(reference) for reference in references if reference.get("type") in NOT_STORY_TYPES}
    # Always keep the file in which the main text starts.
    not_story -= {path_of(reference).partition("#")[0] for reference in references if reference.get("type") == "text"}
    spine = list(package.iterfind(".//{*}itemref"))
    paths = []
    for entry in [entry for entry in spine if entry.get("linear") != "no"] or spine:
        if (item := items.get(entry.get("idref"))) is None:
            paths.append("")  # The caller counts an empty path as a missing chapter.
        elif "nav" not in item.get("properties", "").split() and not item.get("media-type", "").startswith("image/"):
            paths.append(path_of(item))
    return [path for path in paths if path not in not_story] or paths


def _encrypted_paths(book: zipfile.ZipFile) -> set[str]:
    if _ENCRYPTION not in book.namelist():
        return set()
    return {unquote(entry.get("URI", "")) for entry in _parse(book, _ENCRYPTION).iterfind(".//{*}CipherReference")}
