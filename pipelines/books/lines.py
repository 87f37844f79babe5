"""A book's lines, each with the space that stood before it."""

from typing import NamedTuple

from common.text import plain
from pipelines.segmenting.documents import is_finished

PAGE_TURN = "\f"


class Line(NamedTuple):
    text: str
    indent: int
    blank_lines_before: int
    # The blank lines before such a line say nothing of paragraphs.
    opens_page: bool = False

    @property
    def is_finished(self) -> bool:
        return is_finished(plain(self.text[-8:]).rstrip("_*"))

    def runs_on_from(self, before: "Line") -> bool:
        return self.text[0].islower() and not before.is_finished


def lines_of(text: str) -> list[Line]:
    """Those that are not blank."""
    lines: list[Line] = []
    for page in text.replace("\r\r\n", "\n").split(PAGE_TURN):
        blank_lines, opens_page = 0, bool(lines)
        for raw in page.splitlines():
            if stripped := raw.strip():
                lines.append(Line(stripped, raw.index(stripped[0]), blank_lines, opens_page))
                blank_lines, opens_page = 0, False
            else:
                blank_lines += 1
    return lines
