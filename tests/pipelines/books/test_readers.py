import io
import json
import textwrap
import unicodedata
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipelines.books.boilerplate import story_of
from pipelines.books.paragraphs import paragraphs_of
from pipelines.funnel import Funnel
from tests.pipelines.helpers import parquet

PARAGRAPHS = [
    ['"I can\'t see the café," said Mr. Gray—and he was right.', "The fog (thick, yellow) had come down early."],
    ["They'd walked for an hour, and the children's boots were full of water.", "Was it much further?"],
]
SENTENCES = [sentence for paragraph in PARAGRAPHS for sentence in paragraph]
LINES = [" ".join(paragraph) for paragraph in PARAGRAPHS]
WRAPPED = "\n\n".join(textwrap.fill(line, 40) for line in LINES)
CURLY = WRAPPED.replace('"I', "“I").replace('"', "”").replace("'", "’")
TREEBANK = """`` I ca n't see the café , '' said Mr. Gray -- and he was right .
The fog -LRB- thick , yellow -RRB- had come down early .
They 'd walked for an hour , and the children 's boots were full of water .
Was it much further ?
"""
GUTENBERG = f"""The Project Gutenberg eBook of Fog. You may copy it.

*** START OF THIS PROJECT GUTENBERG EBOOK FOG ***

Produced by some volunteers.

To my mother, who never read it.

CONTENTS

Chapter I. The Fog

Chapter II. The Inn

CHAPTER I.

[Illustration: A street
at night.]

{WRAPPED.replace("—", "--").replace("right", "_right_")}

   *   *   *

THE END

End of Project Gutenberg's Fog

*** END OF THIS PROJECT GUTENBERG EBOOK FOG ***

Donations are welcome.
"""
MARKDOWN = f"""# Fog

Copyright 2014 by the author.

This ebook is licensed for your personal enjoyment only.

## Chapter One

{LINES[0].replace("right", "**right**")}

{LINES[1]}

## About the Author

The author lives by the sea.
"""


def epub():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as book:
        book.writestr("mimetype", "application/epub+zip")
        book.writestr("META-INF/container.xml", '<container xmlns="u"><rootfile full-path="b/p.opf"/></container>')
        items = '<item id="y" href="a%202.html"/><item id="x" href="z.html"/><itemref idref="x"/><itemref idref="y"/>'
        book.writestr("b/p.opf", f'<package xmlns="u">{items}</package>')
        book.writestr("b/a 2.html", f"<html><head><title/></head><body><p>{LINES[1]}</p></body></html>")
        first = LINES[0].replace("fog ", "<i>fog</i>\n")
        book.writestr("b/z.html", f'<?xml version="1.0"?><html><body><h2>It begins.</h2><p>{first}</p></body></html>')
    return file.getvalue()


LAYOUTS = {
    "wrapped": WRAPPED,
    "paragraph a line": "\n".join(LINES),
    "sentence a line": "\n".join(SENTENCES),
    "Windows": "\ufeff" + CURLY.replace("\n", "\r\n"),
    "old Mac": WRAPPED.replace("\n", "\r"),
    "cp1252": CURLY.encode("cp1252"),
    "UTF-16": CURLY.encode("utf-16"),
    "mojibake": CURLY.replace("”", '"').encode().decode("cp1252"),
    "decomposed accents": unicodedata.normalize("NFD", CURLY),
    "Treebank": TREEBANK,
    "Gutenberg": GUTENBERG,
    "Markdown": MARKDOWN,
    "EPUB": epub(),
    "book a row": parquet(title=["Fog"], text=[MARKDOWN]),
    "sentence a row": parquet(text=TREEBANK.splitlines()),
    "JSON book a row": json.dumps({"title": "Fog", "text": MARKDOWN}),
    "JSON sentence a row": "\n".join(json.dumps({"text": line}) for line in TREEBANK.splitlines()),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_prose(read, layout):
    assert read(LAYOUTS[layout]) == SENTENCES


WIKITEXT = [
    " = Orley Ferry = \n",
    ' The Orley Ferry is a flat @-@ bottomed boat . Its crew call it " the Tray " . It is 12 @.@ 5 metres long . \n',
    " = = Who Runs It ? = = \n",
    " The town bought it for 2 @,@ 400 pounds . A one @-@ off tax paid for it . \n",
]


@pytest.mark.parametrize(
    "content",
    [
        " \n".join(WIKITEXT),
        parquet(text=[row for line in WIKITEXT for row in ("", line)]),
        parquet(text=WIKITEXT, title=["Orley Ferry"] * 4, url=["wiki"] * 4),
        json.dumps({"text": "\n".join(WIKITEXT)}),
    ],
    ids=["text", "line a row", "as Wikipedia", "article a row"],
)
def test_wikitext_is_detokenised(read, content):
    assert read(content) == [
        "The Orley Ferry is a flat-bottomed boat.",
        'Its crew call it "the Tray".',
        "It is 12.5 metres long.",
        "The town bought it for 2,400 pounds.",
        "A one-off tax paid for it.",
    ]


def test_wikitexts_joiners_are_removed_from_text_that_is_otherwise_plain(read):
    assert read("The well @-@ kept boat cost 2 @,@ 400 pounds.") == ["The well-kept boat cost 2,400 pounds."]


def test_a_decomposed_accent_does_not_change_how_lines_are_joined(read):
    book = "They often spoke\nof the café-\nowner when they\nmet."
    assert read(unicodedata.normalize("NFD", book)) == read(book)
    book = "They often spoke\nof a résu-\nmé and of his résumé when they\nmet."
    assert read(unicodedata.normalize("NFD", book)) == read(book)


def test_an_empty_book_and_a_picture_are_counted(read):
    funnel = Funnel()
    assert read("", funnel) == read(b"\x89PNG\r\n\x00\x00\x00", funnel) == []
    assert funnel.dropped["documents"] == {"no prose": 1, "not text": 1}


def test_prose_that_looks_a_little_like_matter_stays(read):
    prose = ["Part one of the plan had failed.", '"NO!"', "Book two rooms, she said."]
    assert read("\n\n".join(prose)) == prose


@pytest.mark.slow
@given(
    st.lists(
        st.sampled_from([*"[]()_*#.\"'`\\-— \n\r", "\n\n", "word", "Chapter 1", "[Illustration", " n't ", "Ã©", "]("]),
        max_size=50,
    )
)
def test_no_jumble_crashes_or_leaves_stray_space(parts):
    story = story_of(paragraphs_of("".join(parts)), Funnel().dropped["paragraphs"])
    assert all(paragraph == " ".join(paragraph.split()) for paragraph in story)


@pytest.mark.parametrize("end", [":-", "—-"])
def test_a_paragraph_that_leads_into_speech_is_no_heading(read, end):
    paragraphs = ["The door opened.", f"The smith thought for a while, then said{end}", '"Come in."']
    assert read("\n\n".join(paragraphs)) == paragraphs


@pytest.mark.parametrize(
    ("book", "title"),
    [
        ("The Project Gutenberg eBook\r\n\r\nTitle: Fog\r\n\r\nTHE END\r\n\r\nIt was late.", "Fog"),
        ("<html><head><title>Caf&eacute;\n Fog</title></head><body><h1>I</h1><p>It was late.</p>", "Café Fog"),
        ("THE END\n\nIt was late.\n\nTitle: that was all that he wanted.", "It was late."),
    ],
)
def test_a_book_is_named_by_its_title_or_else_by_its_first_words(read, book, title):
    funnel = Funnel()
    read(book, funnel)
    assert {example.origin.document for example in funnel.examples.examples()} == {title}
