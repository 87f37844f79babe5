import numpy as np
import pytest

from flows.report.claims import holm, paired_p, verdict
from flows.report.exports import as_latex, as_markdown
from model.evaluation.results import accuracy


def test_wilsons_interval():
    assert [round(accuracy(81, 263)[end], 4) for end in ("ci_low", "ci_high")] == [0.2553, 0.3662]


def test_only_cases_on_which_two_systems_differ_count():
    first, second = np.array([[1] * 9 + [0] + [1] * 90]), np.array([[0] * 9 + [1] + [1] * 90])
    assert paired_p(first, second) == pytest.approx(2 * 11 / 2**10)
    assert paired_p(first, first) == 1


def test_a_difference_that_one_seed_reverses_is_not_significant():
    right = lambda *counts: np.arange(1000) < np.array(counts)[:, None]  # noqa: E731
    assert paired_p(right(700, 701, 699), right(600, 600, 600)) < 0.001
    assert paired_p(right(800, 590, 710), right(600, 600, 600)) > 0.05


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


@pytest.mark.parametrize(
    ("comparisons", "expected"),
    [
        ([(1, 0.01), (1, 0.04)], "supported"),
        ([(1, 0.01), (1, 0.06)], "undecided"),
        ([(1, 0.01)], "undecided"),
        ([(1, 0.01), (-1, 0.01)], "contradicted"),
        ([(-1, 0.5), (-1, 0.5)], "undecided"),
    ],
)
def test_verdicts(comparisons, expected):
    assert verdict([{"difference": difference, "p": p} for difference, p in comparisons], 2) == expected


def test_exported_text_stays_text():
    rows = [{"95%": "a|b_<\\"}]
    assert as_markdown(rows).splitlines() == ["| 95% |", "| --- |", r"| a\|b\_\<\\ |"]
    assert as_latex(rows).splitlines()[1:4] == [r"95\% \\", r"\hline", r"a|b\_$<$\textbackslash{} \\"]
