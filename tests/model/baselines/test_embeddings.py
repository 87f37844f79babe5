import pytest

from common.cases import Case
from model.baselines.embeddings import WordSimilarity
from tests.model.word_vectors import GLOVE, vectors_from

pytestmark = pytest.mark.usefixtures("module_in_process")


@pytest.mark.parametrize("text", [GLOVE, f"\ufeff5 3\n{GLOVE}\n".replace("\n", " \r\n")])
def test_word_similarity_from_a_glove_file(tmp_path, text):
    scores = WordSimilarity(vectors_from(tmp_path, text)).score([Case("", ["So happy."], ["Glad!", "Angry!"])])
    assert scores["score"][0] == pytest.approx([0.9939, 0], abs=1e-4)
