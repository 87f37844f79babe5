"""Held-out cases are found in training text by their words."""

import random

import pytest

from common.cases import Case
from pipelines.pairs.leaks import LeakFinder, fingerprints_of
from tests.helpers import invented_sentences

STORY = ["Kim didn't want to miss the sunrise.", "She got up in the dark.", "She hiked up the hill.", "It was cold."]
CASE = Case("", STORY, ["Kim loved the view from there.", "Kim slept until noon that day."])
AROUND = invented_sentences(random.Random(0), 40)


def kept(text, case=CASE):
    passage = [*AROUND[:20], *text, *AROUND[20:]]
    return [sentence for run in LeakFinder(fingerprints_of([case])).without_leaks([passage]) for sentence in run]


@pytest.mark.parametrize(
    "text",
    [
        STORY,
        [" ".join(STORY).replace(". ", "; ")],
        ["Kim didn’t want", "to miss the sunrise, she got", "up in the dark she hiked", "up the hill"],
        [sentence.lower().replace("n't", " n't").replace(".", " .") for sentence in STORY[:2]],
        STORY[1:3],
        [STORY[0], "Her brother laughed.", CASE.endings[1]],
    ],
)
def test_a_leak_goes_with_two_sentences_on_each_side(text):
    assert kept(text) == AROUND[:18] + AROUND[22:]


@pytest.mark.parametrize("text", [STORY[1:2], [STORY[1], *AROUND, STORY[2]], [STORY[1], STORY[1]]])
def test_one_sentence_of_a_case_is_common_speech(text):
    assert kept(text) == [*AROUND[:20], *text, *AROUND[20:]]


def test_short_sentences_and_treebank_spelling():
    case = Case(
        "", ["Al cannot swim.", "He is gonna learn.", "Nobody spoke.", "They ate.", "All left."], ["Yes.", "No."]
    )
    for text in (["al can not swim .", "he is gon na learn ."], ["Nobody spoke, they ate; all left."]):
        assert kept(text, case) == AROUND[:18] + AROUND[22:]


def test_a_lead_in_and_following_text_are_part_of_the_case():
    case = Case(
        "", ["A potter sits down."], ["shapes the clay.", "flies."], lead_in="She", following="A jug appears at last."
    )
    for text in (["A potter sits down.", "She shapes the clay."], ["She shapes the clay.", "A jug appears at last."]):
        assert kept(text, case) == AROUND[:18] + AROUND[22:]


def test_fingerprints_do_not_tell_the_order_of_the_endings():
    assert fingerprints_of([CASE]) == fingerprints_of([CASE._replace(endings=CASE.endings[::-1])])
