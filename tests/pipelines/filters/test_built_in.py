import pytest

from common.errors import InputError
from pipelines.filters.built_in import BUILT_IN_FILTERS, english, regex

ENGLISH = "The old ferry crossed the river twice a day, and the children watched it from the hill. "
FRENCH = "Le vieux bac traversait la rivière deux fois par jour, et les enfants le regardaient depuis la colline. "


def test_regex_drops_a_match_anywhere_unless_it_is_told_to_keep_it():
    assert [regex(text, r"\d") for text in ("Born in 1901.", "Born here.")] == [False, True]
    assert [regex(text, r"\d", keep=True) for text in ("Born in 1901.", "Born here.")] == [True, False]


def test_english_follows_the_language_of_most_of_the_document():
    assert english(ENGLISH)
    assert not english(FRENCH)
    assert english(FRENCH * 30 + ENGLISH * 200)
    assert not english(ENGLISH * 30 + FRENCH * 200)


@pytest.mark.parametrize(("pattern", "hint"), [("\bTom\b", "backspace"), (1999, "pattern='1999'")])
def test_a_pattern_that_toml_has_changed_is_rejected(pattern, hint):
    with pytest.raises(InputError, match=hint):
        BUILT_IN_FILTERS["regex"].check_options(pattern)
