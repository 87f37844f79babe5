import pytest

from model.tokenizer import words_of

pytestmark = pytest.mark.usefixtures("module_in_process")


def test_words():
    assert words_of("Tom's dog didn't run.") == ["tom", "'s", "dog", "did", "n't", "run", "."]
