"""Held-out cases are found in training text by their words."""

import random
from itertools import chain, permutations

import pytest

from common.cases import Case
from pipelines.overlap.finder import case_finder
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


INSTRUCTION = ["Read the story below with great care, and then choose the ending that suits it best.", "Be brief."]


def invented_cases(count, sentences=2):
    draw = random.Random(1)
    return [Case(str(n), invented_sentences(draw, sentences), invented_sentences(draw, 2)) for n in range(count)]


def found(cases, text):
    return {case for leak in case_finder(cases).leaks_in([*AROUND[:3], *text, *AROUND[3:6]]) for case in leak.cases}


def without_leaks(cases, text):
    return LeakFinder(fingerprints_of(cases)).without_leaks([[*AROUND[:20], *text, *AROUND[20:]]])


@pytest.mark.parametrize("size", [3, 10, 300])
@pytest.mark.parametrize("where", ["before the story", "as its question", "within its first sentence"])
def test_an_instruction_identifies_no_case_and_hides_none(size, where):
    def instructed(case):
        first, second = case.context
        return {
            "before the story": case._replace(context=[*INSTRUCTION, first, second]),
            "as its question": case._replace(question=" ".join(INSTRUCTION)),
            "within its first sentence": case._replace(context=[f"{INSTRUCTION[0][:-1]} for {first}", second]),
        }[where]

    plain = invented_cases(size)
    cases = list(map(instructed, plain))
    # What follows the instruction starts as every story does.
    other_text = [*INSTRUCTION, "The fox ran off.", f"{INSTRUCTION[0][:-1]} for the hen."]
    assert found(cases, other_text) == set()
    assert without_leaks(cases, other_text) == [[*AROUND[:20], *other_text, *AROUND[20:]]]
    for copy in (plain[1].context, cases[1].joined().context):
        assert found(cases, copy) == {1}
        assert not set(plain[1].context) & set(chain.from_iterable(without_leaks(cases, copy)))


def test_an_instruction_may_be_the_whole_story_before_each_question():
    cases = [case._replace(context=INSTRUCTION, question=case.context[0]) for case in invented_cases(12)]
    assert found(cases, [*INSTRUCTION, "The fox ran off."]) == set()
    assert found(cases, [*INSTRUCTION, cases[4].question]) == {4}


def test_an_instruction_of_one_set_among_others_identifies_no_case():
    cases = invented_cases(200)
    cases[:6] = [case._replace(context=[*INSTRUCTION, *case.context]) for case in cases[:6]]
    assert found(cases, INSTRUCTION) == set()


def test_a_quiz_is_found_by_its_own_options_and_not_by_stock_phrases():
    stock_question, stock_option = "Which of these statements is correct?", "Not one of the others."
    options = [[f"{word} fly.", f"{word} swim.", f"{word} dig."] for word in ("Owls", "Eels", "Ants", "Cats", "Bees")]
    cases = [Case("", [stock_question], [*own, stock_option]) for own in options]
    cases.append(Case("", ["Which bird lives longest?"], ["Parrot.", "Wren.", "Robin.", stock_option]))
    assert found(cases, [stock_question, stock_option, "Rats fly.", stock_option]) == set()
    for index in (2, 5):
        lettered = [f"{letter}) {ending}" for letter, ending in zip("abcd", cases[index].endings, strict=True)]
        assert found(cases, [*cases[index].context, *lettered]) == {index}


@pytest.mark.parametrize("in_own_column", [True, False])
@pytest.mark.parametrize(("sentences", "questions"), [(2, 6), (4, 50)])
def test_a_story_identifies_all_the_cases_that_ask_about_it(sentences, questions, in_own_column):
    stories = [case.context for case in invented_cases(4, sentences)]
    cases = [
        Case("", [*INSTRUCTION, *story], ["Yes.", "No."], question=f"Is fact {number} true?")
        for story in stories
        for number in range(questions)
    ]
    if not in_own_column:
        cases = [case.joined() for case in cases]
    assert found(cases, stories[0]) == set(range(questions))
    assert found(cases, [*INSTRUCTION, "Is fact 1 true?", "Yes."]) == set()
    assert without_leaks(cases, stories[0]) == [AROUND[:18], AROUND[22:]]


def test_a_case_is_found_however_often_it_is_listed_or_varied():
    assert found([CASE] * 50, STORY[1:3]) == set(range(50))
    variants = [CASE._replace(context=[*STORY[:3], f"It was {degrees} below."]) for degrees in range(50)]
    assert found(variants, variants[7].context) == {7}


def test_a_case_made_wholly_of_shared_sentences_is_found_whole():
    sentences = invented_sentences(random.Random(2), 6)
    cases = [Case("", list(story), ["Yes.", "No."]) for story in permutations(sentences, 3)]
    assert found(cases, sentences[:2]) == set()
    assert found(cases, cases[9].context) == {9}


def test_the_matches_of_an_instruction_do_not_grow_with_the_cases():
    cases = [case._replace(context=[*INSTRUCTION, *case.context]) for case in invented_cases(500)]
    leaks = case_finder(cases).leaks_in([sentence for case in cases for sentence in case.context])
    assert {len(leak.cases) for leak in leaks} == {1}


def test_a_sentence_with_a_blank_is_found_filled_or_not():
    case = Case("", [], ["cup", "old rug"], lead_in="Al set the cup on the old rug, and the", following="was too wet.")
    for filler in ("_", "cup", "old rug"):
        assert found([case], [f"{case.lead_in} {filler} {case.following}"]) == {0}
    assert found([case], ["Her cup was too wet."]) == set()
    assert found([case._replace(following="'s edge was wet.")], [f"{case.lead_in} _ 's edge was wet."]) == {0}


def test_fingerprints_without_a_part_for_the_question_are_still_read():
    released = '[["she got up in the dark", "why did she get up"], ["to hike", "to sleep"], []]'
    assert LeakFinder(released).leaks_in(["She got up in the dark.", "Why did she get up?"])
