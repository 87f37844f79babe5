"""Scores endings with a weighted sum of the scores of several networks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from common.cases import Case
from common.job import Config
from model.evaluation.neural import Neural
from model.evaluation.system import Contributions, Scores, System


class Ensemble(System):
    """Sums each network's score under its default rule. `weights` maps keys of `config.inputs` to weights."""

    sees_parts = True

    def __init__(self, config: Config, weights: dict[str, float]) -> None:
        super().__init__(config)
        self._weights = list(weights.values())
        self._members = [Neural(replace(config, inputs={"finetune": config.inputs[name]})) for name in weights]

    def score(self, cases: list[Case]) -> Scores:
        return self._weighted_sum([member.score(cases) for member in self._members])

    def contributions(self, cases: list[Case]) -> Contributions:
        return self._weighted_sum([member.contributions(cases) for member in self._members])

    def truncates(self, case: Case) -> bool:
        return any(member.truncates(case) for member in self._members)

    def _weighted_sum(self, results: Sequence[Mapping[str, Sequence[Sequence[Any]]]]) -> dict[str, list[list[Any]]]:
        """Combines the members' results, each of which is indexed by rule, then by case, then by ending."""
        under_default_rules = [next(iter(by_rule.values())) for by_rule in results]
        return {
            "score": [
                [np.dot(self._weights, ending) for ending in zip(*case, strict=True)]
                for case in zip(*under_default_rules, strict=True)
            ]
        }
