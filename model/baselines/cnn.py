"""Implements the baseline that runs a convolution over an ending's word vectors."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from common.cases import Case
from common.job import Config
from model.baselines.settings import CnnSettings
from model.baselines.small_network import SmallNetwork
from model.baselines.vectors import WordVectors

DROPOUT = 0.5
KERNEL_SIZE = 3
# Every ending gets at least this many padding positions. Further padding cannot change the max-pooled output, so an
# ending's score does not depend on the other endings in its batch.
PADDING = 2


class _PerEndingSequential(nn.Sequential):
    """Pads the endings and applies the layers to each. A case is a list with one [words, width] tensor per ending."""

    def forward(self, cases: list[list[Tensor]]) -> Tensor:
        endings = pad_sequence([ending for case in cases for ending in case], batch_first=True)
        return super().forward(functional.pad(endings.transpose(1, 2), (0, PADDING)))


class Cnn(SmallNetwork):
    learning_rate = 3e-3

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        settings = config.section("cnn", CnnSettings)
        self._vectors = WordVectors(config.inputs["vectors"])
        self._filters = settings.filters
        self.epochs = settings.passes
        self.seed = settings.seed
        self.note = self._vectors.note

    def new_network(self) -> nn.Module:
        return _PerEndingSequential(
            nn.Conv1d(self._vectors.width, self._filters, KERNEL_SIZE, padding=1),
            nn.ReLU(),
            nn.AdaptiveMaxPool1d(1),
            nn.Flatten(),
            nn.Dropout(DROPOUT),
            nn.Linear(self._filters, 1),
        )

    def prepare(self, case: Case) -> list[Tensor]:
        return [torch.from_numpy(self._vectors.lookup(ending)) for ending in case.endings]
