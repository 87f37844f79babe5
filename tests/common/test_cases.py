from collections import Counter
from itertools import permutations

from common.cases import Case, choose, correct_choices


def test_a_tie_gives_no_credit_for_a_place_or_a_spelling():
    endings = ["Apple.", "Mango.", "Zebra."]
    winners = Counter()
    for number in range(600):
        orders = [Case("", [f"Story {number}."], list(order)) for order in permutations(endings)]
        (winner,) = {case.endings[choose(case, [0, 0, 0]) - 1] for case in orders}
        winners[winner] += 1
    assert all(160 < winners[ending] < 240 for ending in endings)


def test_a_tie_is_only_among_the_best():
    assert {choose(Case("", [str(number)], list("abc")), [1, 0, 1]) for number in range(30)} == {1, 3}


def test_either_copy_of_the_right_ending_is_right():
    assert correct_choices(Case("", [], ["Yes.", "No.", "Yes."]), 3) == [1, 3]
