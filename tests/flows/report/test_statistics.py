import numpy as np
import pytest
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from flows.report.claims import verdict
from flows.report.formats import as_latex, as_markdown
from flows.report.statistics import compare_all, detectable_difference, holm, paired_p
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


@pytest.mark.parametrize("cases", [7, 60, 1871])
@pytest.mark.slow
def test_the_statistics_are_those_of_statsmodels(cases):
    draws = np.random.default_rng(cases).random((4, 1, cases))
    right = {"a": draws[0] < 0.6, "b": draws[1] < 0.65, "c": draws[2] < 0.9, "d": (draws[0] < 0.6) | (draws[3] < 0.02)}
    comparisons = compare_all(right)
    tables = [np.bincount(2 * right[pair.a][0] + right[pair.b][0], minlength=4).reshape(2, 2) for pair in comparisons]
    theirs = [mcnemar(table, exact=True).pvalue for table in tables]
    assert [pair.p_uncorrected for pair in comparisons] == pytest.approx(theirs)
    assert [pair.p for pair in comparisons] == pytest.approx(multipletests(theirs, method="holm")[1])
    assert [(pair.only_a, pair.only_b) for pair in comparisons] == [(table[1, 0], table[0, 1]) for table in tables]
    for count in (int(outcomes.sum()) for outcomes in right.values()):
        ours = accuracy(count, cases)
        assert (ours["ci_low"], ours["ci_high"]) == pytest.approx(proportion_confint(count, cases, method="wilson"))


@pytest.mark.parametrize(("only_a", "only_b"), [(0.2, 0.1), (0.02, 0.005)])
def test_a_differences_interval_holds_the_truth_19_times_in_20(only_a, only_b):
    draws = np.random.default_rng(0).random((500, 1, 300))
    pairs = [compare_all({"a": draw < only_a, "b": draw > 1 - only_b})[0] for draw in draws]
    assert 0.93 < np.mean([pair.ci_low < only_a - only_b < pair.ci_high for pair in pairs]) < 0.99


def test_a_detectable_difference_is_found_four_times_in_five():
    lead = detectable_difference(2000, 300, 0.05) * 2000
    wins = np.random.default_rng(0).binomial(300, (300 + lead) / 600, 1000)
    found = [mcnemar([[0, won], [300 - won, 0]], exact=True).pvalue < 0.05 for won in wins]
    assert np.mean(found) == pytest.approx(0.8, abs=0.04)


def test_systems_that_never_differ_could_still_have_shown_only_so_much():
    assert detectable_difference(100, 0, 0.05) == pytest.approx(0.06, abs=0.005)
    assert detectable_difference(5, 5, 0.05) is None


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
    assert as_latex([{"name": "[a]\n*"}]).splitlines()[3] == r"{[}a] {*} \\"
    assert as_markdown([{"name": "&lt;\n~$"}]).splitlines()[2] == r"| \&lt; \~\$ |"
