"""The paper's claims, each judged by paired tests on the same cases."""

from typing import Any

import numpy as np
from scipy import stats

from flows.report.outcomes import Outcomes

LEVEL = 0.05
# For each claim, the pairs of systems of which it says that the first is better.
CLAIMS = {
    "attention helps": [("scratch", "scratch-no-attention")],
    "hierarchy helps": [("scratch", "flat-lstm"), ("scratch", "flat-lm")],
    "reweighting helps, as printed": [("scratch-literal", "scratch")],
    "reweighting helps, anchored": [("scratch-reweighted", "scratch")],
    "pretraining helps": [("hlstm", "scratch-reweighted"), ("hlstm-unweighted", "scratch")],
    "books help more than Wikipedia": [("hlstm-no-wikipedia", "hlstm-no-books")],
    "generative beats discriminative": [("scratch", "hlstm-d"), ("scratch", "ahlstm-d"), ("scratch", "cgan")],
}


def paired_p(first: np.ndarray, second: np.ndarray) -> float:
    """From which cases each got right, [seeds, cases]: McNemar's exact test, for one seed.

    With several, a difference must hold both across cases and across seeds, so this is the larger p of two t-tests.
    """
    differences = first.astype(float) - second
    if len(differences) == 1:
        wins, discordant = int((differences > 0).sum()), int(np.count_nonzero(differences))
        return float(stats.binomtest(wins, discordant).pvalue) if discordant else 1.0
    means = differences.mean(0), differences.mean(1)
    return max(float(stats.ttest_1samp(own, 0).pvalue) if np.ptp(own) else float(not own.any()) for own in means)


def holm(p_values: list[float]) -> list[float]:
    order = np.argsort(p_values, kind="stable")
    raised = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return raised.clip(max=1)[np.argsort(order)].tolist()


def verdict(comparisons: list[dict[str, Any]], expected: int) -> str:
    """A claim needs all its comparisons, and falls by any one."""
    signs = [np.sign(own["difference"]) if own["p"] < LEVEL else 0 for own in comparisons]
    return "contradicted" if -1 in signs else "supported" if sum(signs) == expected else "undecided"


def judge_claims(outcomes: Outcomes) -> list[dict[str, Any]]:
    """The claims that these systems bear on."""
    present = set(outcomes.systems if outcomes.answers else ())
    pairs = [pair for own in CLAIMS.values() for pair in own if present.issuperset(pair)]
    corrected = holm([paired_p(*map(outcomes.right, pair)) for pair in pairs])

    def difference(first: str, second: str, rule: str = "") -> float:
        own = (outcomes.right(name, rule if outcomes.has_rule(name, rule) else "").mean() for name in (first, second))
        return float(np.subtract(*own))

    found = {
        pair: {"systems": pair, "difference": difference(*pair), "under_mean": difference(*pair, "mean"), "p": p}
        for pair, p in zip(pairs, corrected, strict=True)
    }
    return [
        {"claim": claim, "verdict": verdict(comparisons, len(own)), "comparisons": comparisons}
        for claim, own in CLAIMS.items()
        if (comparisons := [found[pair] for pair in own if pair in found])
    ]
