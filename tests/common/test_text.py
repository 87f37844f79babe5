import unicodedata

from common.sentences import split_story
from common.text import normalize_text, story_key
from pipelines.reading.tables import read_rows

COMPOSED = "Zoë shut the café."
DECOMPOSED = unicodedata.normalize("NFD", COMPOSED)


def test_text_is_normalised_to_nfc():
    assert normalize_text(DECOMPOSED) == COMPOSED
    assert normalize_text("cafe\u200b\u0301") == "café"
    assert normalize_text("½ of x²") == "½ of x²"
    assert split_story(DECOMPOSED) == [COMPOSED]
    assert story_key([DECOMPOSED]) == story_key([COMPOSED])


def test_the_cells_of_stories_and_cases_are_normalised_to_nfc(tmp_path):
    (tmp_path / "stories.csv").write_text(f"id,story\n1,{DECOMPOSED}\n", "utf-8")
    assert read_rows(str(tmp_path / "stories.csv"))[1].cells == ["1", COMPOSED]
