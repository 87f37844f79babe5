"""Replaces an NLI model's top layers with a linear probe, which is fitted to tell right endings from wrong ones."""

import numpy as np

from common.cases import Case
from common.job import Config
from model.baselines.logistic import DenseFeatures, Learned, Logistic
from model.pretrained.nli import Entailment


class EndingStates(DenseFeatures):
    def __init__(self, model: Entailment) -> None:
        super().__init__()
        self._model = model

    def raw_rows(self, cases: list[Case], learned: Learned) -> np.ndarray:
        return self._model.predict(cases).states.numpy()


class TunedEntailment(Logistic):
    sees_parts = True

    def __init__(self, config: Config) -> None:
        self._model = Entailment(config)
        super().__init__(config, [EndingStates(self._model)])
        self.note = self._model.note
        self.contaminated = self._model.contaminated

    def truncates(self, case: Case) -> bool:
        return self._model.truncates(case)
