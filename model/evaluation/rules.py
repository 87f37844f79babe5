"""The four ways to turn a language model's log-probabilities into an ending's score."""

from collections.abc import Iterable
from typing import NamedTuple

RULES = ("pmi", "mean", "sum", "pmi-mean")
HEADLINE_RULE = "pmi"


class Likelihood(NamedTuple):
    """An ending's log-probability after its story and after an empty context."""

    conditional: float
    unconditional: float
    tokens: int

    def scores(self) -> dict[str, float]:
        gain = self.conditional - self.unconditional
        return {
            "pmi": gain,
            "mean": self.conditional / self.tokens,
            "sum": self.conditional,
            "pmi-mean": gain / self.tokens,
        }


def by_rule(cases: Iterable[list[Likelihood]]) -> dict[str, list[list[float]]]:
    scores = [[ending.scores() for ending in endings] for endings in cases]
    return {rule: [[ending[rule] for ending in endings] for endings in scores] for rule in RULES}
