"""Handles the two kinds of wikitext that nest: tags that enclose content, such as `<ref>`, and templates.

Each kind is handled in a single forward scan, so a tag or template that is never closed does not slow the scan down.
"""

import re

from pipelines.reading.limits import MAX_TEMPLATE_DEPTH
from pipelines.segmenting.markers import HOLE
from pipelines.wikipedia.templates import BLOCK, render

# Maps each *opaque* tag (one whose content is not prose) to the text that replaces the tag and its content. `HOLE`
# marks missing words, and `BLOCK` marks a removed block, such as a table.
OPAQUE_TAGS = {
    **dict.fromkeys(["ref", "references", "includeonly", "templatestyles", "indicator", "style", "script"], ""),
    **dict.fromkeys(["math", "chem", "ce", "hiero", "score", "syntaxhighlight", "source"], HOLE),
    **dict.fromkeys(["gallery", "imagemap", "timeline", "graph", "mapframe", "inputbox", "categorytree"], "\n"),
    **dict.fromkeys(["table", "pre", "poem", "ul", "ol", "dl", "h1", "h2", "h3", "h4"], BLOCK),
    "nowiki": "",
}
_SIMPLE_REFERENCE = re.compile(r"<ref(?: [^<>]*+)?(?:(?<=/)>|>[^<]*+</ref>)")
# Group 1 is the slash of a closing tag, and group 2 is the tag's name.
_OPAQUE_TAG_OR_COMMENT = re.compile(rf"<(?:!--|(/?)((?i:{'|'.join(OPAQUE_TAGS)}))(?=[\s/>])[^<>]*+>)")
_SIMPLE_CITATION = re.compile(r"\{\{[Ss]fn[pm]?\|[^{}]*+\}\}")
_ESCAPES = {ord(mark): f"&#{ord(mark)};" for mark in "[]{}|<>'*#:;="}


class TooDeepError(Exception):
    """Raised when templates are nested more than `MAX_TEMPLATE_DEPTH` deep."""


def strip_opaque(text: str) -> str:
    """Removes comments, references, formulas and the like."""
    text = _SIMPLE_REFERENCE.sub("", text)
    parts: list[str] = []
    # For each tag name, the indices in `parts` of its unclosed opening tags.
    open_at: dict[str, list[int]] = {}
    position = 0
    while match := _OPAQUE_TAG_OR_COMMENT.search(text, position):
        parts.append(text[position : match.start()])
        position = match.end()
        name = (match[2] or "").lower()
        if not name:  # A comment.
            end = text.find("-->", position)
            position = end + len("-->") if end >= 0 else len(text)
        elif match[0].endswith("/>"):
            continue
        elif not match[1]:
            open_at.setdefault(name, []).append(len(parts))
            parts.append(HOLE)  # This placeholder remains if the tag is never closed.
        elif open_at.get(name):
            start = open_at[name].pop()
            is_literal_text = name == "nowiki" and len(parts) - start == 2
            parts[start:] = [parts[-1].translate(_ESCAPES) if is_literal_text else OPAQUE_TAGS[name]]
            for starts in open_at.values():
                while starts and starts[-1] > start:
                    starts.pop()
    return "".join(parts) + text[position:]


def expand_templates(text: str) -> str:
    """Renders templates from the inside out."""
    parts: list[str] = []
    starts: list[int] = []
    for number, piece in enumerate(_SIMPLE_CITATION.sub("", text).split("{{")):
        if number:
            starts.append(len(parts))
            if len(starts) > MAX_TEMPLATE_DEPTH:
                raise TooDeepError
            parts.append(HOLE)  # This placeholder remains if the template is never closed.
        inside, *after_closings = piece.split("}}")
        parts.append(inside)
        for following in after_closings:
            start = starts.pop() if starts else len(parts)
            rendered = render("".join(parts[start + 1 :])) if start < len(parts) else HOLE
            # Add a space between a fraction and the whole number before it.
            if "/" in rendered and rendered[0].isdigit() and start and parts[start - 1][-1:].isdigit():
                rendered = f" {rendered}"
            parts[start:] = rendered, following
    return "".join(parts)
