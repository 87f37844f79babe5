import numpy as np
import pytest
import spacy

from common.errors import InputError
from common.job import Job
from model.baselines.vectors import WordVectors, make_vectors
from tests.model.word_vectors import vectors_from

pytestmark = pytest.mark.usefixtures("module_in_process")


def test_a_file_that_is_not_glove(tmp_path):
    with pytest.raises(InputError, match=r"glove\.txt, line 2"):
        vectors_from(tmp_path, "a 1 2\nb 1\n")


def test_several_glove_files_are_refused(tmp_path):
    with pytest.raises(InputError, match="50d and 300d could each be"):
        make_vectors(Job("", str(tmp_path), data={"vectors": [{"url": "50d"}, {"url": "300d"}]}))


def test_vectors_from_a_spacy_model(tmp_path):
    nlp = spacy.blank("en")
    nlp.vocab.set_vector("dog", np.array([3.0, 4.0]))
    nlp.to_disk(tmp_path / "model")
    make_vectors(Job("", str(tmp_path), settings={"vectors": {"spacy_model": str(tmp_path / "model")}}))
    assert WordVectors(str(tmp_path)).lookup("A dog") == pytest.approx(np.array([[0.6, 0.8]]))
