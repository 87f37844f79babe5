"""The supervised systems that read the story, on cases whose endings tell nothing alone."""

import math
import random

import numpy as np
import pytest

from common.cases import Case
from common.job import Config, Job
from model.baselines.cai import Cai
from model.baselines.linguistic import SMOOTHING, Chaturvedi, Lin, SentenceAnalyser, count_ordered_pairs, ordered_pmi
from model.baselines.mihaylov import Mihaylov
from model.baselines.srinivasan import OnSkipThought
from model.pretrained.srinivasan import OnPretrainedEncoder
from tests.helpers import folder
from tests.model.word_vectors import GLOVE, vectors_from

pytestmark = pytest.mark.usefixtures("module_in_process")


@pytest.mark.parametrize("kind", [Cai, Chaturvedi, Lin, Mihaylov, OnSkipThought, OnPretrainedEncoder])
def test_a_system_learns_that_an_ending_keeps_the_storys_mood(kind, built, tiny_nli, tmp_path):
    inputs = {stage: str(folder(built, stage)) for stage in ("stories", "finetune")}
    system = kind(
        Config(settings={"encoder": {"model": str(tiny_nli)}}, inputs=inputs | vectors_from(tmp_path, GLOVE).inputs)
    )
    system.epochs = 100
    endings = ["Tom was happy.", "Tom was angry."]
    answers = random.Random(0).choices([1, 2], k=64)
    system.fit([Case("", ["It began.", endings[answer - 1]], endings) for answer in answers], answers)
    unseen = [Case("", ["It rained.", ending], endings) for ending in endings]
    assert list(map(np.argmax, system.score(unseen)["score"])) == [0, 1]


def test_a_sentences_content():
    ((_, ending),) = SentenceAnalyser(Job("", "")).analyse_cases([Case("", [], ["The dogs didn't love their bones."])])
    assert (ending.events, ending.entities, ending.polarity) == (["not love"], ["dog", "bone"], "-")


def test_pmi_counts_the_order():
    counts = count_ordered_pairs([[["buy"], ["eat"]]] * 6 + [[["run"], ["fall"]]] * 6)
    assert ordered_pmi(counts, "buy", "eat") == pytest.approx(math.log((6 + SMOOTHING) / (3 + SMOOTHING)))
    assert ordered_pmi(counts, "buy", "fall") < 0 == ordered_pmi(counts, "eat", "buy")
