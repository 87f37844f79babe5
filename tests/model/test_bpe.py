import pytest

from common.errors import InputError
from model.bpe import names_in
from tests.helpers import plan


def test_a_name_is_a_word_that_is_mostly_capitalised_within_a_sentence():
    sentences = [
        "Luckily, Bill paid the bill.",
        "Luckily it was Bill who came.",
        "Luckily, luckily!",
        "Ann will come if Will will.",
    ]
    assert names_in(sentences) == {"bill", "ann"}


def test_masking_names_needs_whole_words(tmp_path):
    with pytest.raises(InputError, match=r"Also set bpe\.words=true"):
        plan(tmp_path, "bpe", set=["bpe.mask_names=true"])
