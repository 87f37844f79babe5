"""The claims of Wang et al. 2019, each judged by paired tests between systems on the same cases."""

from typing import Any

from flows.report.outcomes import Outcomes
from flows.report.statistics import LEVEL, holm, paired_p

# Each claim maps to pairs of systems, and says that the first system of every pair is better than the second. A pair's
# number is the difference between the two accuracies in the paper's Tables 2 to 4.
CLAIMS = {
    "attention helps": {("scratch", "scratch-no-attention"): 0.029},
    "hierarchy helps": {("scratch", "flat-lstm"): 0.048, ("scratch", "flat-lm"): 0.051},
    "reweighting helps, as printed": {("scratch-literal", "scratch"): 0.042},
    "reweighting helps, anchored": {("scratch-reweighted", "scratch"): 0.042},
    "pretraining helps": {("hlstm", "scratch-reweighted"): 0.051, ("hlstm-unweighted", "scratch"): 0.099},
    "books help more than Wikipedia": {("hlstm-no-wikipedia", "hlstm-no-books"): 0.049},
    "generative beats discriminative": {
        ("scratch", "hlstm-d"): 0.089,
        ("scratch", "ahlstm-d"): 0.061,
        ("scratch", "cgan"): 0.051,
    },
}


def verdict(comparisons: list[dict[str, Any]], expected: int) -> str:
    """Returns the verdict on a claim about `expected` pairs of systems, given the comparisons of the evaluated pairs.

    It is `supported` if all `expected` pairs significantly favour the claim, `contradicted` if any significantly
    opposes it, and otherwise `undecided`.
    """
    significant = [comparison["difference"] for comparison in comparisons if comparison["p"] < LEVEL]
    if any(difference < 0 for difference in significant):
        return "contradicted"
    return "supported" if len(significant) == expected else "undecided"


def comparison_entry(outcomes: Outcomes, first: str, second: str, p: float) -> dict[str, Any]:
    """Returns one comparison of `verdicts.json`, given its corrected p-value."""

    def accuracy(system: str, rule: str) -> float:
        """Uses the system's headline (default) rule if `rule` is "" or the system does not have it."""
        return float(outcomes.right(system, rule if outcomes.has_rule(system, rule) else "").mean())

    comparison = outcomes.comparison(first, second)
    return {
        "systems": (first, second),
        "difference": accuracy(first, "") - accuracy(second, ""),
        "ci_low": comparison.ci_low,
        "ci_high": comparison.ci_high,
        "under_mean": accuracy(first, "mean") - accuracy(second, "mean"),
        "p": p,
        "rules": outcomes.headline_rules([first, second]),
    }


def judge_claims(outcomes: Outcomes) -> list[dict[str, Any]]:
    """Returns a verdict on each claim. A claim is omitted unless both systems of at least one pair were evaluated."""
    evaluated = set(outcomes.systems if outcomes.answers else ())
    pairs = [pair for claimed in CLAIMS.values() for pair in claimed if evaluated.issuperset(pair)]
    corrected_p_values = holm([paired_p(*map(outcomes.right, pair)) for pair in pairs])
    by_pair = {pair: comparison_entry(outcomes, *pair, p) for pair, p in zip(pairs, corrected_p_values, strict=True)}
    return [
        {"claim": claim, "verdict": verdict(comparisons, len(claimed)), "comparisons": comparisons}
        for claim, claimed in CLAIMS.items()
        if (comparisons := [by_pair[pair] | {"published": claimed[pair]} for pair in claimed if pair in by_pair])
    ]
