"""The rule-based splitter. Its hard cases are in tests/pipelines/segmenting."""

import subprocess
import sys

import pytest

from common.sentences import fast_splitter, spacy_stop_words


@pytest.fixture(scope="module")
def english():
    from spacy.lang.en import English

    return English.Defaults


def test_splitting_imports_neither_spacy_nor_torch():
    script = (
        "import sys; from common.sentences import split_story; "
        "print(split_story('Acme Inc. The end.'), {'spacy', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "['Acme Inc.', 'The end.'] set()\n"


def test_the_stop_words_are_those_of_spacy(english):
    assert spacy_stop_words() == english.stop_words


def test_no_abbreviation_that_spacy_knows_ends_a_sentence_before_a_number(english):
    known = [word for word, tokens in english.tokenizer_exceptions.items() if word[-1] == "." and len(tokens) == 1]
    texts = [f"We wrote to {word} 12 times." for word in known if word[0].isalpha()]
    assert len(texts) > 100
    assert [text for text in texts if fast_splitter()(text) != [text]] == []


@pytest.mark.parametrize("word", ["arrival", "split", "chorus", "1999", "admin"])
def test_a_word_that_only_ends_like_an_abbreviation_ends_a_sentence(word):
    assert fast_splitter()(f"We saw the {word}. Tom left.") == [f"We saw the {word}.", "Tom left."]
