"""Text that links to the case browser on a page, and is a plain string everywhere else."""

from collections.abc import Iterable
from typing import NamedTuple, Self
from urllib.parse import urlencode


class Link(NamedTuple):
    text: str
    # Empty for text that is not a link.
    address: str = ""


class LinkedText(str):
    """A string with links. The terminal, Markdown and LaTeX show only its text."""

    parts: list[Link]

    def __new__(cls, *parts: str | Link) -> Self:
        links = [Link(part) if isinstance(part, str) else part for part in parts]
        text = super().__new__(cls, "".join(link.text for link in links))
        text.parts = links
        return text


def case_link(set_name: str, case_id: str) -> Link:
    return Link(case_id, _browser_address(set=set_name, case=case_id))


def word_link(set_name: str, word: str) -> Link:
    """Links to the cases that have the word in some of their endings, but not in all."""
    # Quote the word, so that a word such as "3" is not taken for a case's id.
    return Link(word, _browser_address(set=set_name, search=f'"{word}"', filter="some-endings"))


def separated(links: Iterable[Link], separator: str = ", ") -> list[str | Link]:
    """Returns the links with the separator between them, as parts of a `LinkedText`."""
    parts: list[str | Link] = []
    for link in links:
        parts += [separator, link] if parts else [link]
    return parts


def _browser_address(**choices: str) -> str:
    return f"#{urlencode({'at': 'browser', **choices})}"
