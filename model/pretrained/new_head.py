"""An inference model tuned on cloze labels: a new linear head takes the place of its top layers."""

import numpy as np

from common.job import Job
from common.tables import Case
from model.baselines.logistic import Learned, Logistic, Standardised
from model.evaluation.system import Scores
from model.pretrained.inference import InferenceModel


class EndingStates(Standardised):
    def __init__(self, model: InferenceModel) -> None:
        super().__init__()
        self._model = model

    def raw_rows(self, cases: list[Case], learned: Learned) -> np.ndarray:
        return self._model.read(cases).states.numpy()


class TunedEntailment(Logistic):
    def __init__(self, job: Job) -> None:
        self._model = InferenceModel(job)
        super().__init__(job, [EndingStates(self._model)])
        self.note = self._model.note

    def score(self, cases: list[Case]) -> Scores:
        scores = super().score(cases)
        self.note = self._model.note
        return scores
