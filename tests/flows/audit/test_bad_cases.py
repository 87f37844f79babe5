"""Duplicates and conflicts are told from cases that are alike on purpose. All cases here are model-written."""

import random

import pytest

from common.cases import Case
from flows.audit.bad_cases import find_bad_cases
from pipelines.settings import SetSettings
from pipelines.stories.sets import read_case_set
from tests.helpers import REAL, invented_sentences, needs_real_data

STORY = ["Ada carried the old box up to the attic.", "It was much heavier than she had expected.", "She had to rest."]
CASE = Case("", STORY, ["Ada was worn out by the end of that day.", "Ada felt fresh all through the evening."])
NUMBERS = ["0", "1", "4", "-4"]


def ask(question, endings=NUMBERS):
    return Case("", [question], endings)


def edited(case, old, new):
    return case._replace(
        context=[text.replace(old, new) for text in case.context],
        endings=[text.replace(old, new) for text in case.endings],
    )


def find(*labelled):
    return find_bad_cases([case for case, _ in labelled], [answer for _, answer in labelled])


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ((CASE, 1), (edited(CASE, "heavier", "lighter"), 2)),
        ((CASE, 1), (edited(edited(CASE, "heavier", "lighter"), "worn out", "not worn out"), 1)),
        ((ask("What is 2 + 2?"), 3), (ask("What is 2 - 2?"), 1)),
        ((ask("What is 2 + 2?"), 3), (ask("What is 2 * 2?"), 3)),
        ((ask("What is the square of 2?"), 3), (ask("What is the square of -2?"), 3)),
        ((ask("How many atoms of carbon has CO?"), 2), (ask("How many atoms of carbon has Co?"), 1)),
        ((ask("How many atoms of iron has CO?"), 1), (ask("How many atoms of iron has Co?"), 1)),
        ((ask("Aa plants have how many a alleles?"), 2), (ask("aa plants have how many a alleles?"), 3)),
        ((ask("Is it a part?", ["Yes", "No"]), 1), (ask("Is it apart?", ["Yes", "No"]), 2)),
    ],
)
def test_a_minimal_pair_is_no_duplicate_and_no_conflict(first, second):
    assert find(first, second).to_drop() == set()


@pytest.mark.parametrize(
    "copy",
    [
        (CASE._replace(endings=CASE.endings[::-1]), 2),
        (Case("", [text.lower() for text in STORY], [text.lower().replace(".", " .") for text in CASE.endings]), 1),
        (CASE._replace(context=[" ".join(STORY)]), 1),
        (edited(CASE, "old box", "big box"), 1),
        (edited(CASE, "that day", "the day"), 1),
        (edited(CASE, "Ada", "Eve"), 1),
    ],
)
def test_a_copy_is_found_beside_a_minimal_pair(copy):
    found = find((CASE, 1), (edited(CASE, "heavier", "lighter"), 2), copy)
    assert (found.duplicates, found.conflicts, found.to_drop()) == ([[0, 2]], [], {2})


@pytest.mark.parametrize("context", [STORY, [text.upper() for text in STORY], [" ".join(STORY).replace(".", " .")]])
def test_the_same_text_with_another_answer_is_a_conflict(context):
    found = find((CASE, 1), (edited(CASE, "heavier", "lighter"), 2), (Case("", context, CASE.endings[::-1]), 1))
    assert (found.conflicts, found.to_drop()) == ([[0, 2]], {0, 2})


def test_copies_and_conflicts_are_found_among_cases_with_the_same_words():
    sums = [(ask(f"What is 2 {sign} 2?"), answer) for sign, answer in zip("+-*/", (3, 1, 3, 2), strict=True)]
    found = find(*sums, sums[0], (sums[1][0], 4))
    assert (found.duplicates, found.conflicts) == ([[0, 4], [1, 5]], [[1, 5]])


def test_endings_that_differ_in_a_capital_a_space_or_a_sign_are_not_repeated():
    endings = [["March", "march"], ["every day", "everyday"], ["3!", "3"], ["a cup", " a cup"]]
    assert find(*((ask(f"Pick {n}.", pair), 1) for n, pair in enumerate(endings))).repeated_endings == [3]


def test_a_long_instruction_and_shared_endings_make_no_duplicates():
    draw = random.Random(0)
    instruction, endings = invented_sentences(draw, 10), invented_sentences(draw, 2)
    labelled = [(Case("", [*instruction, story], endings), 1) for story in invented_sentences(draw, 40)]
    assert find(*labelled, labelled[3]).duplicates == [[3, 40]]


@needs_real_data
@pytest.mark.parametrize(("name", "dropped"), [("balacopa-dev-all.xml", 2), ("winogrande_dev.jsonl", 0)])
def test_sets_of_minimal_pairs_stay_whole(name, dropped):
    found = read_case_set(str(REAL / "layouts/minimal-pairs" / name), None, SetSettings(), "")
    assert len(find_bad_cases(found.cases, found.answers).to_drop()) == dropped
