"""Extracts the story from an HTML page or an EPUB's chapter, with a blank line between paragraphs."""

import re

from lxml import etree, html

from pipelines.books.hyphens import LineJoiner, english_words
from pipelines.books.layout import blocks_of
from pipelines.reading.encoding import Decoder
from pipelines.segmenting.markers import LINE_END, PARAGRAPH_END

_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_BLOCKS = ("p", "div", "blockquote", "li", "dt", "dd", "td", "pre", "hr", "section", "article", *_HEADINGS)
# `rt`, `rp` and `rtc` hold ruby annotations (pronunciation guides).
_NOT_STORY_TAGS = {"head", "script", "style", "nav", "figure", "aside", "svg", "rt", "rp", "rtc"}
# Semantic types of non-story content. The names come from the EPUB Structural Semantics Vocabulary, EPUB 2's `<guide>`,
# and DPUB-ARIA's roles (minus their `doc-` prefix).
NOT_STORY_TYPES = frozenset(
    """noteref annoref backlink biblioref pagebreak footnote footnotes endnote endnotes rearnote rearnotes note notes
    annotation marginalia sidebar pullquote bridgehead toc landmarks page-list pagelist loi lot index glossary
    bibliography cover titlepage halftitlepage title-page copyright-page imprint imprimatur colophon credits
    other-credits contributors acknowledgments acknowledgements dedication errata seriespage revision-history
    pageheader pagefooter""".split()
)
_FRONT_AND_BACK_TYPES = {"frontmatter", "backmatter"}
# A prologue or an epilogue is part of the story, even if the publisher puts it in the front or back matter.
_STORY_TYPES = {"prologue", "epilogue", "chapter", "bodymatter"}
# For books that mark non-story elements only with a CSS class.
_NOT_STORY_CLASS = re.compile(
    r"caption|page-?(?:num|no\b)|\b(?:fnanchor|(?:foot|end)?note-?ref|footnotes?|endnotes?|sidenote|tnote|colophon)\b",
    re.I,
)
# Matches a footnote marker, such as "12", "[3]", "†" or "[a]".
_NOTE_MARK = re.compile(r"[\[({]?(?:\d{1,3}|[*†‡§]{1,3})[\])}]?|\[[a-zA-Z]\]")
# A drop cap is a paragraph's large initial letter. It may follow an opening quote.
_DROP_CAP = re.compile(r"[\"'“‘]?[A-Z]")
_AFTER_DROP_CAP = re.compile(r"(?:[a-z]+|[A-Z]+)\b")
_SELF_CLOSING = re.compile(r"<(?!br|hr|img)([a-z][\w:]*+)[^<>]*+(?<=/)>")
_PARAGRAPH_GAP = re.compile(rf"{PARAGRAPH_END}|{LINE_END}\s*+{LINE_END}")
# Tables are dropped, because most hold data and not prose. A table is kept if any cell has more characters than this,
# since a table with long cells is only being used for page layout.
LONGEST_CELL = 400
# Only this many leading characters are searched for the page's title.
HEAD_CHARACTERS = 20_000


def html_text(data: bytes, decoder: Decoder) -> tuple[str, str | None]:
    """Returns the page's story text, and its title if it has one."""
    source = decoder.decode(data) or ""
    return story_text(source), _title(source)


def story_text(source: str) -> str:
    """Returns the story in the HTML, with a blank line between paragraphs and "# " before each heading."""
    # Rewrite XHTML's `<span/>` as `<span></span>`. Otherwise the HTML parser would leave the element open, and the
    # element would swallow the text after it.
    source = _SELF_CLOSING.sub(lambda tag: f"{tag[0][:-2]}></{tag[1]}>", source)
    page = etree.fromstring(source.encode() or b" ", html.HTMLParser(encoding="utf-8", remove_comments=True))
    if page is None:
        return ""
    for image in page.iter("img"):
        if _DROP_CAP.fullmatch(alt := image.get("alt", "").strip()):  # Keep the letter of a drop-cap image.
            image.tail = alt + (image.tail or "")
    for element in [element for element in page.iterdescendants("*") if _is_not_story(element)]:
        _remove_element(element)
    return "\n\n".join(_with_drop_caps_joined(_blocks_in(page)))


def _title(source: str) -> str | None:
    page = etree.fromstring(source[:HEAD_CHARACTERS].encode() or b" ", html.HTMLParser(encoding="utf-8"))
    return None if page is None else " ".join(page.findtext("head/title", "").split()) or None


def _blocks_in(page: html.HtmlElement) -> list[str]:
    for element in page.iter("br"):
        is_in_heading = next(element.iterancestors(*_HEADINGS), None) is not None
        element.tail = (" " if is_in_heading else LINE_END) + (element.tail or "")
    for element in page.findall(".//pre"):
        blocks = blocks_of(element.text_content())
        element.clear(keep_tail=True)
        element.text = PARAGRAPH_END.join(map(LINE_END.join, blocks))
    for element in page.iter(*_BLOCKS):
        mark = "# " if element.tag in (*_HEADINGS, "hr") else ""
        element.text = PARAGRAPH_END + mark + (element.text or "")
        element.tail = PARAGRAPH_END + (element.tail or "")
    text = page.text_content()
    joiner = LineJoiner(text.replace(LINE_END, " ").replace(PARAGRAPH_END, " "))
    return [
        joiner.join([line.strip() for line in block.split(LINE_END) if line.strip()])
        for block in _PARAGRAPH_GAP.split(text)
    ]


def _semantic_types(element: html.HtmlElement) -> set[str]:
    return {name.removeprefix("doc-") for name in f"{element.get('epub:type', '')} {element.get('role', '')}".split()}


def _is_not_story(element: html.HtmlElement) -> bool:
    if element.tag in _NOT_STORY_TAGS or _is_note_mark(element):
        return True
    if element.tag == "table" and all(len(cell.text_content()) <= LONGEST_CELL for cell in element.iter("td")):
        return True
    types = _semantic_types(element)
    if types & _FRONT_AND_BACK_TYPES:
        return not any(_semantic_types(part) & _STORY_TYPES for part in element.iter("*"))
    if types & NOT_STORY_TYPES or "hidden" in element.attrib:
        return True
    return bool(_NOT_STORY_CLASS.search(element.get("class", "")))


def _is_note_mark(element: html.HtmlElement) -> bool:
    """Returns whether the element is a footnote marker: a linked or superscript number or symbol.

    EPUB 2 has no semantic type for these markers.
    """
    if element.tag not in ("a", "sup") or not _NOTE_MARK.fullmatch(text := element.text_content().strip()):
        return False
    previous = element.getprevious()
    before = element.getparent().text if previous is None else (previous.tail or previous.text_content())
    before = before or ""
    if element.tag == "a":
        is_number_in_prose = text.isdecimal() and before[-1:].isspace() and element.find("sup") is None
        return "#" in element.get("href", "") and not is_number_in_prose
    is_exponent = re.search(r"(?:\d|\b[a-zA-Z]{1,2})$", before[-3:])
    return not is_exponent


def _remove_element(element: html.HtmlElement) -> None:
    """Removes the element, but leaves a space if the element is a block, or if its text starts or ends with a space.

    For example, dropping the page number from `went<span class="pagenum"> 12 </span>home` must not give "wenthome".
    """
    text = element.text_content()
    if element.tag not in ("rt", "rp") and (text != text.strip() or element.tag in _BLOCKS):
        element.tail = f" {element.tail or ''}"
    element.drop_tree()


def _with_drop_caps_joined(blocks: list[str]) -> list[str]:
    """Joins each drop cap (a large initial letter) that has its own block to the following paragraph."""
    paragraphs: list[str] = []
    for block in filter(None, (" ".join(block.split()) for block in blocks)):
        initial = paragraphs[-1] if paragraphs and _DROP_CAP.fullmatch(paragraphs[-1]) else ""
        if not (rest := initial and _AFTER_DROP_CAP.match(block)):
            paragraphs.append(block)
        elif (initial[-1] + rest[0]).lower() in english_words() or rest[0].lower() not in english_words():
            paragraphs[-1] += block
        elif initial[-1] in "AI":  # "A" and "I" are complete words.
            paragraphs[-1] += f" {block}"
        else:
            paragraphs.append(block)
    return paragraphs
