import pytest

from common.errors import InputError
from pipelines.funnel import Funnel
from tests.pipelines.helpers import zipped

STORY = ["Once a smith lived here.", "He had no iron."]
TOLD = f"<p>{' '.join(STORY)}</p>"
OTHER = "<p>This was set in a fine type.</p>"


def epub(*bodies, spine=None, guide="", **members):
    items = "".join(f'<item id="c{n}" href="c{n}.xhtml"/>' for n in range(9))
    spine = spine or "".join(f'<itemref idref="c{n}"/>' for n in range(len(bodies)))
    return zipped(
        **{"META-INF/container.xml": '<container><rootfile full-path="p.opf"/></container>'},
        **{"p.opf": f"<package>{items}{spine}{guide}</package>"},
        **{f"c{n}.xhtml": f"<html>{body}</html>" for n, body in enumerate(bodies)},
        **members,
    )


@pytest.mark.parametrize(
    "markup",
    [
        'Once a smith lived here.<a epub:type="noteref" href="n.xhtml">iv</a> He had no iron.',
        'Once a smith<a role="doc-noteref">1</a> lived here. He had no iron.',
        'Once a smith<a href="n.html#f1"><sup>12</sup></a> lived here.<sup>3</sup> He had no iron.',
        'Once a smith lived here. He had no iron.<a href="#f1">[1]</a>',
        'Once a <span role="doc-pagebreak">xii</span>smith lived<span class="pageno"> 12 </span>here. He had no iron.',
        'Once a <span epub:type="pagebreak" title="9"/>smith lived here. He had no iron.',
        "Once a <ruby>smith<rp> (</rp><rt>kajiya</rt><rp>)</rp></ruby> lived here. He had no iron.",
        '<img alt="O" src="o.png"/>nce a smith lived here. <img alt="An anvil"/>He had no iron.',
        '</p><div class="cap"><img alt="O" src="o.png"/></div><p>nce a smith lived here. He had no iron.',
    ],
)
def test_marks_stay_out_of_sentences(read, markup):
    assert read(epub(f"<body><p>{markup}</p></body>")) == STORY


def test_a_drop_cap_before_small_capitals(read):
    openings = [("T", "HERE it was."), ("A", "LARGE tree fell."), ("V", "THE end came.")]
    book = epub("".join(f'<div><img alt="{letter}"/></div><p>{rest}</p>' for letter, rest in openings))
    assert read(book) == ["THERE it was.", "A LARGE tree fell.", "THE end came."]


def test_a_power_and_a_linked_number_are_no_notes(read):
    assert read(epub('<p>It is 5 m<sup>2</sup> as in chapter <a href="c#x">3</a>.</p>')) == [
        "It is 5 m2 as in chapter 3."
    ]


@pytest.mark.parametrize(
    "book",
    [
        epub(TOLD, f'<body epub:type="backmatter">{OTHER}</body>'),
        epub(f'{TOLD}<section role="doc-endnotes">{OTHER}</section><div class="footnote">{OTHER}</div>'),
        epub(f'<body epub:type="frontmatter"><section epub:type="prologue">{TOLD}</section></body>'),
        epub(TOLD, OTHER, spine='<itemref idref="c0"/><itemref idref="c1" linear="no"/>'),
        epub(
            TOLD, OTHER, guide='<reference type="colophon" href="c1.xhtml"/><reference type="toc" href="c0.xhtml#t"/>'
        ),
    ],
    ids=["back matter", "notes", "a prologue", "not linear", "the guide"],
)
def test_only_the_story_is_read(read, book):
    assert read(book) == STORY


def test_a_missing_part_is_counted_and_costs_only_itself(read):
    funnel = Funnel()
    assert read(epub(TOLD, spine='<itemref idref="c5"/><itemref idref="x"/><itemref idref="c0"/>'), funnel) == STORY
    assert funnel.dropped["documents"] == {"missing part of an EPUB": 2}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (epub(TOLD, **{"META-INF/encryption.xml": '<e><CipherReference URI="c0.xhtml"/></e>'}), "locked by DRM"),
        (zipped(**{"word/document.xml": "<w:p>It rained.</w:p>"}), "corpus is a Word .* Convert it to plain text"),
        (rb"{\rtf1\ansi It rained.\par}", "corpus is an RTF document"),
    ],
    ids=["DRM", "docx", "rtf"],
)
def test_a_book_that_cannot_be_read_is_refused_with_the_cure(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_book_is_named_by_the_title_in_its_metadata(read):
    funnel = Funnel()
    read(epub(f"<h1>I</h1>{TOLD}", guide='<dc:title xmlns:dc="dc">The\n Smith</dc:title>'), funnel)
    assert {example.origin.document for example in funnel.examples.examples()} == {"The Smith"}
