import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st

from common.errors import InputError
from pipelines.segmenting.splitters import load_splitter


@pytest.mark.parametrize(
    "text",
    [
        '"Sit down."|"I would rather stand."',
        "It holds approx. 40 people.|Few come.",
        "Dr. Lee met J. R. Ames at No. 5 on Jan. 3.|They talked.",
        "She moved to the U.S.|It was cold.",
        "The U.S. Navy came, e.g. The Third Fleet.",
        '"Stop!" Ann cried.|"Why?" he asked.|Nobody knew.',
        "He said no.|Then he left (at 3.30 p.m.).|1999 was better.",
        "Well... perhaps.|So did I.|We both did.",
        '"But I—"|She had gone.',
        '"Not again!" Ann grumbled.|"Is it?" Mr. Lee gently insisted.|"Run!"|Ann ran.',
        "It shut in World War I.|Trade fell under Charles I.|Prices rose, said I. M. Pei.|Take vitamin C.|Rest helps.",
        '"If only..." Ann said.|"It is late."|Ann said no more.',
        "A book by the writer I. Asimov and John F. Kennedy sold.|Ann is older than I.|Tom is not.",
        '"Oh!"|He observed the sky.',
        "“It is late.”|‘So it is.’|They left.",
        "the dog ran off.|we looked all day.|did it come back?|it did, at 5 p.m. on friday.|dr. lee had it.",
        "See Smith, Op. Cit., for the rest.|It is short.",
        "He lived on Main St.|His sister lived on St. John's Road.",
        "The crown passed to Henry V.|Henry was young.",
        "I got an A.|Mom was proud.",
        "They drove down from the col.|Snow fell.",
        "She went to Mass.|Tom stayed in, since he was ill.|Ann sat.|Al ate a fig.|Bo said no.|5 people left.",
        "She was in Help! (1965) and other films.",
    ],
)
def test_boundaries(text):
    assert load_splitter("fast")(text.replace("|", " ")) == text.split("|")


@given(
    st.lists(st.sampled_from(["Mr.", "a", "The", "end.", '"So!"', "U.S.", "...", "?", "3.", "—", "(A)"]), min_size=1)
)
def test_no_text_is_lost_or_changed(words):
    assert " ".join(load_splitter("fast")(" ".join(words))) == " ".join(words)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["fast", "sentencizer"])
def test_a_text_past_spacys_own_limit(name):
    assert load_splitter(name)(" ".join(["The wind blew hard."] * 51_000)) == ["The wind blew hard."] * 51_000


@pytest.mark.slow
def test_a_model_folder_is_used(tmp_path):
    nlp = spacy.blank("en")
    nlp.add_pipe("sentencizer", config={"punct_chars": [";"]})
    nlp.to_disk(tmp_path)
    assert load_splitter(str(tmp_path))("One; two. Three") == ["One;", "two. Three"]


@pytest.mark.slow
def test_senter():
    pytest.importorskip("en_core_web_sm", reason="spaCy's English model is not installed")
    assert load_splitter("senter")("It rained all day. We stayed in.") == ["It rained all day.", "We stayed in."]


def test_a_missing_model_says_how_to_get_it():
    with pytest.raises(InputError, match="spacy download no_such_model"):
        load_splitter("no_such_model")
