import pytest

from model.tokenizer import SPECIAL_WORDS, Tokenizer, words_of

pytestmark = pytest.mark.usefixtures("module_in_process")


def test_words():
    assert words_of("Tom's dog didn't run.") == ["tom", "'s", "dog", "did", "n't", "run", "."]


def test_a_vocabulary_with_the_name_token_masks_names_and_pronouns():
    tokenizer = Tokenizer(f"{SPECIAL_WORDS}<name>\nsadly\ndid\nn't\nsee\n's".encode())
    (tokens,) = tokenizer.encode(["Sadly Zoë DIDN'T see her, or Tom's yak"], 99)
    assert tokenizer.decode(tokens) == "sadly <name> did n't see <name> <unk> <unk> <name> 's <unk> </s>"


def test_a_vocabulary_without_the_name_token_masks_nothing():
    tokenizer = Tokenizer(f"{SPECIAL_WORDS}tom\nher".encode())
    assert tokenizer.decode(*tokenizer.encode(["Tom her Zoë"], 99)) == "tom her <unk> </s>"
