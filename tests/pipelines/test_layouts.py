"""However a book's lines are laid out, and whatever notices it holds, it gives its story."""

import random
import textwrap
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flows.configuration.sources import SAMPLE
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


@settings(max_examples=60)
@given(LAYOUTS)
def test_a_rewrapped_book_gives_the_same_sentences(read, layout):
    paragraphs = paragraphs_in(*sorted((ROOT / SAMPLE / "books").iterdir()))
    assert share_in_common(read(laid_out(paragraphs, **layout)), read("\n\n".join(paragraphs))) >= 0.98


@needs_real_data
@settings(max_examples=20)
@given(LAYOUTS, st.integers(0, 46))
def test_a_rewrapped_real_book_gives_the_same_sentences(read, layout, number):
    path = sorted((REAL / "real/books").iterdir())[number]
    blocks = path.read_text("utf-8-sig", "replace").split("\n\n")
    paragraphs = [" ".join(block.split()) for block in blocks[len(blocks) // 4 : len(blocks) // 2] if block.strip()]
    assert share_in_common(read(laid_out(paragraphs, **layout)), read("\n\n".join(paragraphs))) >= 0.98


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


def test_a_file_that_loses_much_is_named(read, store, data, in_process, capsys):
    funnel, shouted = Funnel(), "\n\n".join(["IT WAS A DARK AND STORMY NIGHT."] * 20 + ["It rained."])
    read("It rained.\n\nTHE END", funnel)
    assert loss_warnings(funnel.losses) == []
    (data / "books/shouted.txt").write_text(shouted)
    (data / "books/scan.pdf").write_bytes(b"%PDF-1.4")
    (data / "books/README.md").write_text("These are my books.")
    build(store, "segment-books", data=data, events=(events := []))
    said = " ".join(event.get("message", "") for event in events) + capsys.readouterr().out
    assert "warning: shouted.txt lost 98% of its text" in said
    assert "warning: scan.pdf gave no sentences" in said
    assert f"not read: {data}/books/README.md" in said
