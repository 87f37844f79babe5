import pytest

from common.plurals import counted


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ((0, "documents"), "0 documents"),
        ((1, "documents"), "1 document"),
        ((1, "stories"), "1 story"),
        ((1, "work items"), "1 work item"),
        ((1200, "stories"), "1,200 stories"),
        ((1, "cases are", "case is"), "1 case is"),
        ((2, "cases are", "case is"), "2 cases are"),
    ],
)
def test_a_noun_agrees_with_its_count(arguments, text):
    assert counted(*arguments) == text
