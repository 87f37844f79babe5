"""Implements the trivial baseline, which always chooses the first ending."""

from common.cases import Case
from model.evaluation.system import Scores, System


class First(System):
    sees_order = True

    def score(self, cases: list[Case]) -> Scores:
        return {"score": [[1.0] + [0.0] * (len(case.endings) - 1) for case in cases]}
