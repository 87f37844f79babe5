"""The language-model features of Schwartz et al. 2017, and their whole system."""

from operator import itemgetter
from typing import Any

from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from common.job import Job
from common.tables import Case
from model.baselines.logistic import Logistic
from model.baselines.style import Style
from model.evaluation.neural import Neural


class LanguageModelFeatures(Logistic):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._model = Neural(job)
        self._known: dict[str, list[tuple[float, ...]]] = {}

    def describe(self, cases: list[Case]) -> list[tuple[float, ...]]:
        """log p(ending | story), log p(ending), and their difference."""
        new = [case for case in cases if repr(case) not in self._known]
        scores = self._model.score(new)
        for case, totals, gains in zip(new, scores["sum"], scores["pmi"], strict=True):
            self._known[repr(case)] = [(total, total - gain, gain) for total, gain in zip(totals, gains, strict=True)]
        return [ending for case in cases for ending in self._known[repr(case)]]

    def transformers(self) -> list[Any]:
        return [StandardScaler()]


class Combined(Logistic):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._parts = Style(job), LanguageModelFeatures(job)

    def describe(self, cases: list[Case]) -> list[Any]:
        return [part.describe(cases) for part in self._parts]

    def transformers(self) -> list[Any]:
        own = (
            make_pipeline(FunctionTransformer(itemgetter(i)), *part.transformers())
            for i, part in enumerate(self._parts)
        )
        return [make_union(*own)]
