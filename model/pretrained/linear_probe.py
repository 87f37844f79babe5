"""An inference model tuned on cloze labels: a new linear head takes the place of its top layers."""

import numpy as np

from common.cases import Case
from common.job import Job
from model.baselines.logistic import Learned, Logistic, Standardised
from model.pretrained.inference import InferenceModel


class EndingStates(Standardised):
    def __init__(self, model: InferenceModel) -> None:
        super().__init__()
        self._model = model

    def raw_rows(self, cases: list[Case], learned: Learned) -> np.ndarray:
        return self._model.read(cases).states.numpy()


class TunedEntailment(Logistic):
    sees_parts = True

    def __init__(self, job: Job) -> None:
        self._model = InferenceModel(job)
        super().__init__(job, [EndingStates(self._model)])
        self.note, self.contaminated = self._model.note, self._model.contaminated

    def truncates(self, case: Case) -> bool:
        return self._model.truncates(case)
