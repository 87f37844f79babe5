"""A convolution over an ending's word vectors. It fits in seconds, so it needs no checkpointed loop."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from common.job import Job
from common.tables import Case
from model.baselines.logistic import endings_of
from model.baselines.settings import CnnSettings
from model.baselines.vectors import WordVectors
from model.evaluation.system import Scores, System

WORDS, BATCH_CASES, LEARNING_RATE, DROPOUT = 24, 32, 3e-3, 0.5


class Cnn(System):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.settings, self.vectors = job.section("cnn", CnnSettings), WordVectors(job.inputs["vectors"])
        self.note = self.vectors.note
        torch.set_num_threads(1)

    def _embedded(self, cases: list[Case]) -> Tensor:
        """[cases, endings, width, words]"""
        endings = [torch.from_numpy(self.vectors.of(ending)).T for ending in endings_of(cases)]
        return torch.stack([functional.pad(own, (0, WORDS - own.shape[1])) for own in endings]).unflatten(0, (-1, 2))

    def _logits(self, embedded: Tensor) -> Tensor:
        return self.network(embedded.flatten(0, 1)).view(-1, 2)

    def fit(self, cases: list[Case], answers: list[int]) -> None:
        torch.manual_seed(self.settings.seed)
        self.network = nn.Sequential(
            nn.Conv1d(self.vectors.width, self.settings.filters, 3, padding=1),
            nn.ReLU(),
            nn.AdaptiveMaxPool1d(1),
            nn.Flatten(),
            nn.Dropout(DROPOUT),
            nn.Linear(self.settings.filters, 1),
        )
        optimizer = torch.optim.Adam(self.network.parameters(), LEARNING_RATE)
        embedded, right = self._embedded(cases), torch.tensor(answers) - 1
        for _ in range(self.settings.passes):
            for batch in torch.randperm(len(cases)).split(BATCH_CASES):
                optimizer.zero_grad()
                functional.cross_entropy(self._logits(embedded[batch]), right[batch]).backward()
                optimizer.step()
        self.network.eval()

    def score(self, cases: list[Case]) -> Scores:
        return {"score": self._logits(self._embedded(cases)).tolist()}
