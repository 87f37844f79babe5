"""A table of contents is dropped however it is laid out, and the prose around it stays."""

import pytest

from pipelines.funnel import Funnel
from tests.helpers import REAL, needs_real_data

TITLES = ["The Low Tide", "Who Took the Oars?", "Mr. Gray Goes Ashore", "Home at Last"]
PLAIN_TITLES = ["The tide goes out.", "Somebody takes the oars.", "A walk on the shore.", "Home at last."]
NUMERALS = ["I", "II", "III", "IV"]
OPENING = "The ferry left the quay at noon, with the wind behind it and a load of sheep on the\nlower deck."
CHAPTERS = ['"Nell!"', "No answer.", "It rained.", "They slept."]
STORY = [sentence for first in CHAPTERS for sentence in (first, OPENING.replace("\n", " "))]


def body(headings):
    return "".join(f"{heading}\n\n{first}\n\n{OPENING}\n\n" for heading, first in zip(headings, CHAPTERS, strict=True))


def numbered(pattern, titles=TITLES, numbers=range(1, 5)):
    return [pattern.format(number, title) for number, title in zip(numbers, titles, strict=True)]


UPPER_CASE = [title.upper() for title in TITLES]
# The entries of a table of contents, and the headings of the chapters.
BOOKS = {
    "numbered": (numbered("  {}.  {}"), numbered("{}. {}", UPPER_CASE)),
    "numerals": (numbered("{}. {}", PLAIN_TITLES, NUMERALS), [title.upper() for title in PLAIN_TITLES]),
    "unnumbered": (TITLES, UPPER_CASE),
    "sentence case": (PLAIN_TITLES, [f"## {title}" for title in PLAIN_TITLES]),
    "capitals and a stray line": ([*UPPER_CASE, "the end."], UPPER_CASE),
    "page numbers": (numbered("{1} . . . . . p. {0}."), UPPER_CASE),
    "Markdown links": (numbered("- [{1}](#part-{0})"), [f"## {title}" for title in TITLES]),
}


@pytest.mark.parametrize("title", ["CONTENTS\n\n", "Table of Contents\n", ""])
@pytest.mark.parametrize("separator", ["\n", "\n\n"])
@pytest.mark.parametrize("book", BOOKS)
def test_a_table_of_contents_is_dropped(read, book, separator, title):
    entries, headings = BOOKS[book]
    assert read(f"THE FERRY\n\n{title}{separator.join(entries)}\n\n{body(headings)}") == STORY


@pytest.mark.parametrize(
    "entries",
    [
        "\n".join(numbered("{}. {}", PLAIN_TITLES)),
        "\n\n".join(numbered("{}. {}", PLAIN_TITLES)),
        "\n\n".join(['"Man Overboard!"', *TITLES]),
        "Chapter 7\n\nAn early start.--Sheep on deck.--The oars are missed.--A long walk.\n\nChapter 8",
    ],
)
def test_a_titled_table_need_not_match_the_headings_or_come_first(read, entries):
    story, table = body(["* * *"] * 4), f"Contents.\n\n{entries}\n\n"
    funnel = Funnel()
    assert read(f"{story}{table}", funnel) == STORY
    assert funnel.dropped["paragraphs"]["table of contents"]
    assert read(f"{table}THE FERRY\n\n{story}") == STORY


def test_a_web_pages_table_of_contents(read):
    links = "".join(f'<li><a href="#c">{title}</a></li>' for title in PLAIN_TITLES)
    chapters = "".join(f"<h2>{title}</h2><p>It rained.</p>" for title in PLAIN_TITLES)
    assert read(f"<html><ol>{links}</ol>{chapters}</html>") == ["It rained."] * 4


@pytest.mark.parametrize(
    "prose",
    [
        ["1. Never row at night.", "2. Never lend the oars.", "3. Count the sheep."],
        ["Contents of the box lay on the deck.", "Nobody touched them."],
        ["The Low Tide was the only inn on the quay.", "Home at last, they slept."],
        ["Tuesday, May 3.", "Dear Nell!"],
    ],
)
def test_prose_that_resembles_a_table_of_contents_stays(read, prose):
    opening = "\n\n".join(prose)
    assert read(f"{opening}\n\n{body(UPPER_CASE)}") == [*prose, *STORY]
    table = "\n".join(["CONTENTS\n", *numbered("{}. {}")])
    assert read(f"{table}\n\n{UPPER_CASE[0]}\n\n{opening}\n\n* * *\n\nIt rained.") == [*prose, "It rained."]


@needs_real_data
@pytest.mark.parametrize(("book", "first_word"), [("the-wonderful-wizard*", "Folklore,"), ("grimms*", "A")])
def test_real_books(read, book, first_word):
    sentences = read(next((REAL / "real/books").glob(book)).read_bytes())
    assert first_word in [sentence.split()[0] for sentence in sentences[:2]]
