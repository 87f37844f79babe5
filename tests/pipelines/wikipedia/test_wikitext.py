import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipelines.funnel import Funnel
from pipelines.reading.limits import MAX_TEMPLATE_DEPTH
from pipelines.segmenting.markers import HOLE, PRONUNCIATION
from pipelines.segmenting.splitters import load_splitter
from pipelines.wikipedia.stage import WIKIPEDIA
from pipelines.wikipedia.templates import TEMPLATES, render
from pipelines.wikipedia.wikitext import prose
from tests.helpers import dump, page


def passages(wikitext, funnel=None):
    funnel = funnel or Funnel()
    return WIKIPEDIA.passages(prose(wikitext, funnel), load_splitter("fast"), funnel)


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("{{convert|3|mi|km}}", "3 mi"),
        ("{{cvt|1200|-|1500|m|ft|0}}", "1,200–1,500 m"),
        ("{{convert|6|ft|2|in|m}}", "6 ft 2 in"),
        ("{{Convert|4|to|9|C|F|abbr=on}}", "4 to 9 °C"),
        ("{{convert|2|e6acre|km2}}", "2 million acres"),
        ("{{val|1.5|0.2|e=3|u=kg}}", "1.5 ± 0.2×10^3 kg"),
        ("10<sup>6</sup>", "10^6"),
        ("{{frac|1|3|4}}", "1 3/4"),
        ("{{as of|2019|3|lc=y}}", "as of March 2019"),
        ("{{formatnum:25000}}", "25,000"),
        ("{{lang|fr|''[[Pain|le pain]]''|italic=no}}", "le pain"),
        ("{{lang-de|Haus|a gloss}}", "Haus"),
        ("{{transl|ar|ALA|qalam}}", "qalam"),
        ("{{nihongo|Red Gate|赤門|Akamon}}", "Red Gate (赤門, Akamon)"),
        ("{{nowrap|{{US$|5}} a day}}", "US$5 a day"),
        ("Ode ({{IPAc-en|o|{|d}} {{respell|OHD}}; born 1950)", "Ode (born 1950)"),
        ("Ode ({{IPA-fr|od|lang}})", "Ode"),
        ("[[Goat|goat]]s, [[sheep]] and [[:Category:Hens|hens]]", "goats, sheep and hens"),
        ("[https://example.org/a the list]", "the list"),
        ("'''''bold''''' and ''Ode'''s", "bold and Ode's"),
        ("a<ref name=x/><REF group=n>{{cite web|url=//x}} <b>p. 4</b></REF>{{sfn|A|1}}{{cn|date=May}}", "a"),
        ("a<!-- <ref> {{ -->", "a"),
        ("5&nbsp;km &amp; <span style='x'>more</span>", "5 km & more"),
        ("<nowiki>[sic]</nowiki>", "[sic]"),
        ("one\nline", "one line"),
    ],
)
def test_words_and_numbers_survive(markup, text):
    assert passages(f"It gives {markup} in all.") == [[f"It gives {text} in all."]]


@pytest.mark.parametrize(
    "markup",
    [
        "{{never heard of|7}}",
        "<math>x^2</math>",
        "{{convert|km}}",
        "{{convert|5|mi|km|disp=output only}}",
        "{{IPAc-en|a}}",
        "[[File:Sign.svg|9px]]",
        "{{open",
        "<ref>open",
    ],
)
def test_a_sentence_with_a_hole_is_dropped_and_counted_and_ends_the_passage(markup):
    funnel = Funnel()
    assert passages(f"It rose. It weighs {markup}, they say. It fell.", funnel) == [["It rose."], ["It fell."]]
    assert funnel.dropped["sentences"] == {"hole": 1}


@pytest.mark.parametrize(
    "block",
    [
        "== A heading ==",
        "* An item.\n# Another.",
        '{| class="x"\n|-\n| A cell.\nMore of that cell.\n{|\n| Inner.\n|}\nStill the cell.\n|}',
        "{{Table opener}}\n|-\n! Head\n|-\n| 1 || 2\n{{end}}",
        "<table><tr><td>A cell.</td></tr></table>",
        ":<math>x</math>",
        "== References ==\nA note in prose.\n=== Books ===\nAnother note.\n== Legacy ==",
    ],
)
def test_what_is_not_prose_is_left_out_and_ends_the_passage(block):
    assert passages(f"It rose.\n{block}\nIt fell.") == [["It rose."], ["It fell."]]


@pytest.mark.parametrize(
    "block",
    [
        "[[Image:a.png|thumb|A [[b|caption]] with [http://x.org a link].\nOn two lines.]]",
        "[[Category:Things]]\n[[fr:Chose]]\n[[zh-min-nan:Mih]]",
        "<gallery>\na.png|A caption.\n</gallery>",
        "__NOTOC__",
    ],
)
def test_pictures_and_categories_do_not_end_the_passage(block):
    assert passages(f"It rose.\n{block}\nIt fell.") == [["It rose.", "It fell."]]


def test_a_quotation_follows_its_lead_in():
    assert passages("She said:\n{{blockquote|text=We go at dawn.|author=X}}\nThey went.") == [
        ["She said:", "We go at dawn.", "They went."]
    ]


def test_only_articles_are_read(read):
    funnel = Funnel()
    pages = [
        page("#REDIRECT [[A]]"),
        page("A talk page.", extra="<ns>1</ns>"),
        page("An old template.", "Template:X", extra=""),
        page("An old article.", "Alien: A Film", extra=""),
        page("{{" * (MAX_TEMPLATE_DEPTH + 1)),
        page("X may be many things. {{disambiguation}}"),
    ]
    assert read(dump(*pages), funnel) == ["An old article."]
    assert funnel.dropped["documents"] == {
        "redirect": 1,
        "not an article": 2,
        "nested too deeply": 1,
        "disambiguation": 1,
    }


MARKS = "{{ }} [[ ]] [ ] | = == <ref> </ref> <!-- --> <nowiki> </nowiki> {| |} '' ( ) ; : *".split()
MARKS += ["&amp;", "File:", "convert", "lang", "IPAc-en"]


@given(st.lists(st.sampled_from([*MARKS, "\n", " ", "1", "It is so. ", "word"]), max_size=60))
def test_no_jumble_of_markup_crashes_or_leaks(parts):
    for passage in passages("".join(parts)):
        for sentence in passage:
            assert sentence == sentence.strip() != ""
            assert not any(
                mark in sentence for mark in ("{", "}", "[[", "]]", "<ref", "<!--", "|", HOLE, PRONUNCIATION)
            )


@pytest.mark.slow
@given(
    st.lists(
        st.one_of(st.sampled_from(["", "1", "13", "-", "to", "ft", "2=x", "e=1", "adj=mid", "²"]), st.text(max_size=4)),
        max_size=5,
    )
)
def test_every_template_takes_any_arguments(arguments):
    assert all(isinstance(render("|".join([name, *arguments])), str) for name in TEMPLATES)


@pytest.mark.parametrize(
    ("wikitext", "expected"),
    [
        ("The ''Heron'''s crew met the ''Swan'''s mate.", "The Heron's crew met the Swan's mate."),
        ("'''Ode''' was the ''Times''' best town.", "Ode was the Times' best town."),
        ("''A '''big''' ship'' sank.", "A big ship sank."),
        ("It took 3{{sfrac|3|4}} days, or {{frac|1|2}} a week.", "It took 3 3/4 days, or 1/2 a week."),
        ("It took 3<sup>3</sup>/<sub>4</sub> days.", "It took 3 3/4 days."),
        ("He was in ''Why Me? A Life'' and [[Go! Team|the Go! Team]].", "He was in Why Me? A Life and the Go! Team."),
        ("He ran [[Whee!]] Inc. and wrote ''Stop!'' It sold.", "He ran Whee! Inc. and wrote Stop!|It sold."),
        (
            "It sold Whee! Asia to [[Zap!]] Radio and Zap! It grew.",
            "It sold Whee! Asia to Zap! Radio and Zap!|It grew.",
        ),
        ("It fell.<sup>12</sup> It rose.[3] It stayed.", "It fell.|It rose.|It stayed."),
    ],
)
def test_punctuation_that_only_the_markup_explains(read, wikitext, expected):
    assert read(dump(page(wikitext))) == expected.split("|")


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("'''Tarn''' {{IPAc-en|t|a|n}}, or the lake,", "Tarn, or the lake,"),
        ("'''Tarn''' {{IPAc-en|t|a|n}} {{respell|TARN}} (the lake)", "Tarn (the lake)"),
        ("'''Tarn''' (the lake) {{IPA-fr|tan}}", "Tarn (the lake)"),
        ("Tarn ({{lang-el|λίμνη}} {{IPA-el|limni}}, ''limni'')", "Tarn (λίμνη, limni)"),
    ],
)
def test_the_pronunciation_of_an_articles_subject_leaves_no_hole(markup, text):
    assert passages(f"{markup} is deep.") == [[f"{text} is deep."]]
