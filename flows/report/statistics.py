"""Significance tests: one system against another on the same cases, and a cross-validated system against chance.

Each system is passed as a boolean array [seeds, cases] of the cases that it got right.
"""

import math
from collections.abc import Mapping
from functools import cache
from itertools import combinations
from statistics import mean
from typing import NamedTuple

import numpy as np
from scipy import stats

# The significance level, and the statistical power at which a difference counts as detectable.
LEVEL = 0.05
POWER = 0.8
Z = stats.norm.ppf(1 - LEVEL / 2)
# In cross-validation, case A helps to predict case B, and B helps to predict A. This dependence can double the
# variance of the accuracy under the null hypothesis.
CROSS_VALIDATION_VARIANCE = 2


class Comparison(NamedTuple):
    a: str
    b: str
    # The accuracy of system `a` minus the accuracy of system `b`, with its 95% interval.
    difference: float
    ci_low: float
    ci_high: float
    # Corrected by Holm's method for all the comparisons that were made together.
    p: float
    p_uncorrected: float
    # The number of cases that only `a`, or only `b`, got right. With several seeds, the mean over seeds.
    only_a: float
    only_b: float
    # The minimum detectable difference at the power POWER.
    # None if the difference is significant, or if there are too few cases to detect any difference.
    detectable: float | None

    @property
    def is_significant(self) -> bool:
        return self.p < LEVEL

    def reversed(self) -> "Comparison":
        swapped = self._replace(a=self.b, b=self.a, only_a=self.only_b, only_b=self.only_a)
        return swapped._replace(difference=0 - self.difference, ci_low=-self.ci_high, ci_high=-self.ci_low)


def compare_all(right: Mapping[str, np.ndarray]) -> list[Comparison]:
    """Compares every pair, in the order given."""
    pairs = list(combinations(right, 2))
    uncorrected = [paired_p(right[a], right[b]) for a, b in pairs]
    comparisons = []
    for (a, b), p, p_uncorrected in zip(pairs, holm(uncorrected), uncorrected, strict=True):
        differences = right[a].astype(float) - right[b]
        only_a, only_b = (mean((differences == sign).sum(1).tolist()) for sign in (1, -1))
        cases = differences.shape[1]
        detectable = None if p < LEVEL else detectable_difference(cases, round(only_a + only_b), LEVEL / len(pairs))
        interval = _interval(differences.mean(0))
        comparisons.append(
            Comparison(a, b, float(differences.mean()), *interval, p, p_uncorrected, only_a, only_b, detectable)
        )
    return comparisons


def paired_p(first: np.ndarray, second: np.ndarray) -> float:
    """Returns the p-value of McNemar's exact test, for one seed.

    With several seeds, a difference must hold across both cases and seeds. So this runs a t-test across cases and
    another across seeds, and returns the larger p-value.
    """
    differences = first.astype(float) - second
    if len(differences) == 1:
        wins = int((differences > 0).sum())
        losses = int((differences < 0).sum())
        return min(1.0, 2 * float(stats.binom.cdf(min(wins, losses), wins + losses, 0.5)))
    return max(_p_of_no_difference(differences.mean(0)), _p_of_no_difference(differences.mean(1)))


def _p_of_no_difference(differences: np.ndarray) -> float:
    if np.ptp(differences):
        return float(stats.ttest_1samp(differences, 0).pvalue)
    return 0.0 if differences.any() else 1.0


def holm(p_values: list[float]) -> list[float]:
    """Returns the p-values after Holm's correction for multiple comparisons, in the order given."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)[np.argsort(order)].tolist()


def _interval(differences: np.ndarray) -> tuple[float, float]:
    """Returns Bonett and Price's (2012) interval, which adds one win and one loss to keep the coverage near 95%."""
    padded = np.append(differences, [1, -1])
    half_width = Z * padded.std() / math.sqrt(len(padded))
    return max(-1.0, float(padded.mean() - half_width)), min(1.0, float(padded.mean() + half_width))


@cache
def detectable_difference(cases: int, discordant: int, level: float) -> float | None:
    """Returns the minimum detectable difference, or None if there are too few cases to detect any.

    `discordant` is the number of cases that exactly one of the two systems gets right. If that is too few for the test
    to reach significance, the smallest sufficient number is assumed.
    """
    discordant = max(discordant, math.floor(math.log2(2 / level)) + 1)
    if discordant > cases:
        return None
    wins_needed = stats.binom.isf(level / 2, discordant, 0.5) + 1
    share_of_wins = stats.beta.ppf(POWER, wins_needed, discordant - wins_needed + 1)
    return float((2 * share_of_wins - 1) * discordant / cases)


def p_above_chance(right: np.ndarray, chance: np.ndarray, groups: np.ndarray) -> float:
    """Returns the one-sided p-value of a cross-validated accuracy.

    `groups` has each case's group index. Cases in the same group need not be independent.
    """
    margins = np.bincount(groups, right - chance)
    variance = CROSS_VALIDATION_VARIANCE * max((chance * (1 - chance)).sum(), (margins**2).sum())
    return float(stats.norm.sf(margins.sum() / math.sqrt(variance))) if variance else 1.0


def detectable_lead(chance: float, groups: np.ndarray, tests: int) -> float:
    """Returns the smallest margin over chance that `p_above_chance` detects with the power POWER.

    The significance level is divided by `tests`, the number of tests that are made together.
    """
    variance = CROSS_VALIDATION_VARIANCE * chance * (1 - chance) * (np.bincount(groups) ** 2.0).sum() / len(groups) ** 2
    return float(stats.norm.isf(LEVEL / tests) + stats.norm.ppf(POWER)) * math.sqrt(variance)
