"""A convolution over an ending's word vectors."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from common.job import Job
from common.tables import Case
from model.baselines.settings import CnnSettings
from model.baselines.small_network import EachEnding, SmallNetwork
from model.baselines.vectors import WordVectors

WORDS, DROPOUT = 24, 0.5


class Cnn(SmallNetwork):
    learning_rate = 3e-3

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        settings, self._vectors = job.section("cnn", CnnSettings), WordVectors(job.inputs["vectors"])
        self._filters, self.passes, self.seed = settings.filters, settings.passes, settings.seed
        self.note = self._vectors.note

    def new_network(self) -> nn.Module:
        return EachEnding(
            nn.Conv1d(self._vectors.width, self._filters, 3, padding=1),
            nn.ReLU(),
            nn.AdaptiveMaxPool1d(1),
            nn.Flatten(),
            nn.Dropout(DROPOUT),
            nn.Linear(self._filters, 1),
        )

    def prepare(self, case: Case) -> Tensor:
        """[endings, width, words]"""
        matrices = (torch.from_numpy(self._vectors.of(ending)).T for ending in case.endings)
        return torch.stack([functional.pad(matrix, (0, WORDS - matrix.shape[1])) for matrix in matrices])
