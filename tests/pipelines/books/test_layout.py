"""However a book's lines are laid out, and whatever notices it holds, it gives its story."""

import json
import random
import textwrap
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flows.config.data_folder import SAMPLE
from pipelines.books.paragraphs import paragraphs_of
from pipelines.funnel import Funnel, loss_warnings
from pipelines.reading import limits
from tests.helpers import REAL, ROOT, build, invented_sentences, needs_real_data

LAYOUTS = st.fixed_dictionaries(
    {
        "width": st.integers(35, 120),
        "indent": st.sampled_from(["", "  ", "    ", "\t"]),
        "margin": st.sampled_from(["", "   "]),
        "spacing": st.sampled_from([0, 1]),
        "gap": st.sampled_from([0, 1, 2]),
        "line_end": st.sampled_from(["\n", "\r\n", "\r", " \n"]),
        "at_hyphens": st.booleans(),
    }
)


def laid_out(paragraphs, width, indent, margin, spacing, gap, line_end, at_hyphens):
    options = {"initial_indent": margin + indent, "subsequent_indent": margin, "break_on_hyphens": at_hyphens}
    blocks = (textwrap.wrap(text, width, expand_tabs=False, break_long_words=False, **options) for text in paragraphs)
    return (line_end * (1 + spacing + gap)).join(map((line_end * (1 + spacing)).join, blocks))


def paragraphs_in(*paths):
    blocks = (block for path in paths for block in path.read_text("utf-8-sig").split("\n\n"))
    return [" ".join(block.split()) for block in blocks if block.strip()]


def share_in_common(first, second):
    return (Counter(first) & Counter(second)).total() / max(len(first), len(second))


@pytest.mark.slow
@settings(max_examples=60)
@given(LAYOUTS)
def test_a_rewrapped_book_gives_the_same_sentences(read, layout):
    paragraphs = paragraphs_in(*sorted((ROOT / SAMPLE / "books").iterdir()))
    assert share_in_common(read(laid_out(paragraphs, **layout)), read("\n\n".join(paragraphs))) >= 0.98


@pytest.mark.slow
@needs_real_data
@settings(max_examples=20)
@given(LAYOUTS, st.integers(0, 46))
def test_a_rewrapped_real_book_gives_the_same_sentences(read, layout, number):
    path = sorted((REAL / "real/books").iterdir())[number]
    blocks = path.read_text("utf-8-sig", "replace").split("\n\n")
    paragraphs = [" ".join(block.split()) for block in blocks[len(blocks) // 4 : len(blocks) // 2] if block.strip()]
    assert share_in_common(read(laid_out(paragraphs, **layout)), read("\n\n".join(paragraphs))) >= 0.98


PAGE_TURNS = [
    "\n\n- {} -\n\n",
    "\n{}\nTHE FERRY\n",
    "\n\n{}\n\n\fThe Ferry\n\n",
    "\n\nTHE FERRY      {}\n\n",
    "\n\nPage {} of 90\n\n",
    "\n\n[Pg {}]\n\n",
    "\n\f",
    "\n\n[Illustration: Plate {}]\n\n",
]


@pytest.mark.parametrize("turn", PAGE_TURNS)
@pytest.mark.parametrize(("indent", "gap"), [("", 1), ("   ", 0)])
def test_page_numbers_and_running_heads_cost_no_sentence(read, turn, indent, gap):
    paragraphs = paragraphs_in(ROOT / SAMPLE / "books/the-ferry.txt")
    lines = laid_out(paragraphs, 50, indent, "", 0, gap, "\n", True).split("\n")
    pages = ["\n".join(lines[start : start + 9]) for start in range(0, len(lines), 9)]
    paged = "".join(page + turn.format(number) for number, page in enumerate(pages, 1))
    assert read(paged) == read("\n".join(lines))


def test_numbered_sections_are_no_pages():
    sections = "".join(f"{number}\n\nIt rained on day {number}, and\nthen it snowed.\n\n" for number in (1, 2, 3))
    assert paragraphs_of(sections)[::2] == ["1", "2", "3"]


@pytest.mark.parametrize("first_chapter", ["1", "Chapter One"])
def test_an_opening_with_no_title_is_story_and_a_preface_is_not(read, first_chapter):
    opening = invented_sentences(random.Random(0), 12)
    book = f"THE FERRY\n\nFor my mother.\n\n{{}}\n\n{' '.join(opening)}\n\n{first_chapter}\n\nIt rained."
    assert read(book.format("* * *")) == [*opening, "It rained."]
    assert read(book.format("PREFACE")) == read(book.format("Contents.")) == ["It rained."]


def test_a_short_paragraph_that_breaks_off_keeps_its_sentences(read):
    book = "Mrs. Gray goes to town\n\nHe turned the key. Behind the door stood\n\nShe ran."
    assert read(book) == ["He turned the key.", "Behind the door stood", "She ran."]


def test_markdowns_quotations_and_footnotes(read):
    book = "It came.[^a] She read it.\n\n> Come at once, and tell\n> no one.\n>\n> Burn this.\n\n[^a]: By\n  post."
    assert read(book) == ["It came.", "She read it.", "Come at once, and tell no one.", "Burn this."]


def test_an_underscore_within_a_name_stays(read):
    assert read("He was _un_happy with _my_ old_story.txt.") == ["He was unhappy with my old_story.txt."]


def test_rows_that_are_wrapped_lines_are_joined(read):
    book = laid_out(paragraphs_in(ROOT / SAMPLE / "books/the-ferry.txt")[3:], 70, "", "", 0, 1, "\n", False)
    rows = [json.dumps({"id": number, "text": line}) for number, line in enumerate(book.splitlines())]
    assert read("\n".join(rows)) == read(book)


@pytest.mark.parametrize(
    "page",
    ["<table><tr><td>Home</td><td><p>{}</p></td></tr></table>", "<pre>ONE\n\n{}</pre>", "ONE<br>\n<br>{}"],
)
def test_a_page_that_is_laid_out_by_a_table_or_by_line_ends(read, page):
    story = invented_sentences(random.Random(0), 12)
    figures = "<table><tr><td>It is a cell.</td></tr></table>"
    found = read(f"<html>{page.format(' '.join(story))}<p>It had no infor-<br>mation.</p>{figures}</html>")
    assert found == [*story, "It had no information."]


def test_other_xml_is_no_prose_and_is_named(read):
    funnel = Funnel()
    assert (
        read('<?xml version="1.0"?>\n<FictionBook><p>It rained. It snowed. It froze.</p></FictionBook>', funnel) == []
    )
    assert loss_warnings(funnel.losses)[0].endswith("gave no sentences")


@pytest.mark.parametrize(
    ("wrapped", "joined"),
    [
        ("a stone-\nbuilt house", "a stone-built house"),
        ("an exami-\nnation", "an examination"),
        ("a thous-\nand days", "a thousand days"),
        ("the pre-\nand post-war days", "the pre- and post-war days"),
        ("an Anglo-\nSaxon", "an Anglo-Saxon"),
        ("old Vash-\ntiel", "old Vashtiel"),
        ("to-day, and not to-\nday", "to-day, and not to-day"),
        ("a hill\u00ad\nside", "a hillside"),
        ("the years 1914-\n18", "the years 1914-18"),
    ],
)
def test_a_hyphen_at_a_lines_end(read, wrapped, joined):
    assert read(f"They often spoke\nof {wrapped} when they\nmet.") == [f"They often spoke of {joined} when they met."]


@pytest.mark.parametrize("mark", ["(2)", "[14]", "[a]", "3", "²", "*", "†", "{7}"])
def test_a_note_mark_goes(read, mark):
    story = ["The mill stood idle.", '"Who owns it?"', "Nobody knew the answer."]
    assert read(f"{story[0]}{mark} {story[1]}{mark} {story[2]}{mark}") == story
    assert read("It is in vol.2 Of The Set. It cost 3.14 Euros.")[-1] == "It cost 3.14 Euros."


def test_only_the_notice_itself_goes(read):
    story = ['"Awww."', "Printed in red was one word.", "She read it twice.", "Then she left."]
    assert read(" ".join([*story[:2], "All rights reserved.", *story[2:]])) == story
    assert read("Copyright 2014 by Al Roe. All rights reserved. Made in Leeds.\n\nIt rained.") == ["It rained."]


def test_each_book_of_a_joined_file_loses_its_licence(read):
    marks = "*** {} OF THE PROJECT GUTENBERG EBOOK X ***"
    book = f"You may copy it.\n\n{marks.format('START')}\n\n{{}}\n\n{marks.format('END')}\n\nPlease give money.\n\n"
    assert read(book.format("It rained.") + book.format("It snowed.")) == ["It rained.", "It snowed."]


@pytest.mark.parametrize("as_table", [False, True])
def test_a_large_cp1252_file_reads_as_a_small_one(read, monkeypatch, as_table):
    monkeypatch.setattr(limits, "MAX_BOOK_BYTES", 1000)
    monkeypatch.setattr("pipelines.books.readers.MAX_BOOK_BYTES", 1000)
    sentences = [*invented_sentences(random.Random(0), 1500), "Zoë’s café shut—for good."]
    found = read("\n".join(["text"] * as_table + sentences).encode("cp1252"))
    assert found == [*sentences[:-1], "Zoë's café shut—for good."]


@pytest.mark.slow
def test_a_file_that_loses_much_is_named(read, store, data, in_process, caplog):
    funnel, shouted = Funnel(), "\n\n".join(["IT WAS A DARK AND STORMY NIGHT."] * 20 + ["It rained."])
    read("It rained.\n\nTHE END", funnel)
    assert loss_warnings(funnel.losses) == []
    (data / "books/shouted.txt").write_text(shouted)
    (data / "books/scan.pdf").write_bytes(b"%PDF-1.4")
    (data / "books/README.md").write_text("These are my books.")
    build(store, "segment-books", data=data, events=(events := []))
    said = " ".join(event.get("message", "") for event in events) + caplog.text
    assert "warning: shouted.txt lost 98% of its text" in said
    assert "warning: scan.pdf gave no sentences" in said
    assert f"not read: {data}/books/README.md" in said
