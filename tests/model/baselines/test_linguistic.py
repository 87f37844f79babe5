import math

import pytest

from common.cases import Case
from common.job import Job
from model.baselines.linguistic import SMOOTHING, SentenceAnalyser, count_ordered_pairs, ordered_pmi

pytestmark = pytest.mark.usefixtures("module_in_process")


def test_a_sentences_content():
    ((_, ending),) = SentenceAnalyser(Job("", "")).analyse_cases([Case("", [], ["The dogs didn't love their bones."])])
    assert (ending.events, ending.entities, ending.polarity) == (["not love"], ["dog", "bone"], "-")


def test_pmi_counts_the_order():
    counts = count_ordered_pairs([[["buy"], ["eat"]]] * 6 + [[["run"], ["fall"]]] * 6)
    assert ordered_pmi(counts, "buy", "eat") == pytest.approx(math.log((6 + SMOOTHING) / (3 + SMOOTHING)))
    assert ordered_pmi(counts, "buy", "fall") < 0 == ordered_pmi(counts, "eat", "buy")
