"""Fits a small network on labelled cases. Fitting takes seconds, so it does not use the checkpointed training loop.

A case is a story with its candidate endings. The loss is the cross-entropy over each case's endings.
"""

from abc import abstractmethod
from typing import Any

import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from common.cases import Case
from model.evaluation.system import Learner, Scores, batches_of, by_case

BATCH_CASES = 32


class SmallNetwork(Learner):
    epochs: int
    learning_rate: float
    seed: int

    @abstractmethod
    def new_network(self) -> nn.Module:
        """Returns a network that maps a list of prepared cases to a logit for each ending."""

    @abstractmethod
    def prepare(self, case: Case) -> Any:
        """Returns the network's input for one case."""

    def fit(self, cases: list[Case], answers: list[int]) -> None:
        torch.set_num_threads(1)
        prepared = list(map(self.prepare, cases))
        labels = torch.tensor(answers) - 1
        torch.manual_seed(self.seed)
        network = self.new_network()
        optimizer = torch.optim.Adam(network.parameters(), self.learning_rate)
        for _ in range(self.epochs):
            for batch in torch.randperm(len(cases)).split(BATCH_CASES):
                ending_counts = [len(cases[i].endings) for i in batch]
                logits = network([prepared[i] for i in batch]).flatten().split(ending_counts)
                padded = pad_sequence(list(logits), batch_first=True, padding_value=-torch.inf)
                optimizer.zero_grad()
                functional.cross_entropy(padded, labels[batch]).backward()
                optimizer.step()
        self.learned = {name: weight.numpy() for name, weight in network.state_dict().items()}

    @torch.no_grad()
    def score(self, cases: list[Case]) -> Scores:
        network = self.new_network().eval()
        network.load_state_dict({name: torch.tensor(weight) for name, weight in self.learned.items()})
        logits = [network(list(map(self.prepare, batch))).flatten() for batch in batches_of(cases)]
        return {"score": by_case(torch.cat(logits).tolist(), cases)}
