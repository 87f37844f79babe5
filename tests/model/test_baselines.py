import random

import numpy as np
import pytest

from common.cases import Case
from model.baselines.cnn import Cnn
from model.baselines.embeddings import MeanEmbedding
from model.baselines.logistic import BagOfWords
from model.baselines.style import Style
from tests.model.word_vectors import GLOVE, vectors_from

pytestmark = pytest.mark.usefixtures("module_in_process")


@pytest.mark.parametrize("kind", [BagOfWords, Style, MeanEmbedding, Cnn])
def test_a_supervised_system_learns_a_plain_signal(kind, tmp_path):
    system, endings = kind(vectors_from(tmp_path, GLOVE)), ["Tom was happy.", "Tom was angry."]
    answers = random.Random(0).choices([1, 2], k=40)
    cases = [Case("", [], endings if answer == 1 else [*reversed(endings), "Al was angry."]) for answer in answers]
    system.fit(cases, answers)
    unseen = [Case("", [], ["Sue is angry.", "Sue is happy."]), Case("", [], ["Angry.", "Al is happy.", "So angry."])]
    assert [(len(scores), np.argmax(scores)) for scores in system.score(unseen)["score"]] == [(2, 1), (3, 1)]
