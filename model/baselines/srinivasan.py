"""Implements Srinivasan et al. 2018: a feed-forward network on the sum of the last sentence's and ending's vectors."""

import torch
from torch import Tensor, nn

from common.cases import Case
from common.errors import InputError
from common.job import Config
from model.baselines.small_network import SmallNetwork
from model.data.chains import Chain
from model.folder import load_model
from model.networks.hierarchical import HierarchicalEncoder, HierarchicalNetwork

DROPOUT = 0.3


class EachEnding(nn.Sequential):
    """Takes cases that are each one tensor, with a row for each ending."""

    def forward(self, cases: list[Tensor]) -> Tensor:
        return super().forward(torch.cat(cases))


class Srinivasan(SmallNetwork):
    epochs, learning_rate = 10, 1e-3

    def __init__(self, config: Config, seed: int = 0) -> None:
        super().__init__(config)
        network, tokenizer = load_model(config.inputs["finetune"], config.user_files)
        if not isinstance(network, HierarchicalNetwork) or not isinstance(network.encoder, HierarchicalEncoder):
            raise InputError("srinivasan needs sentence vectors: give it the network.architecture hierarchical.")
        self._network, self._batcher = network, network.scoring_batcher(tokenizer, torch.device("cpu"))
        self._width, self.seed = 2 * self._network.settings.sentence_hidden, seed
        self.note = f"sentence vectors {self._width} wide from this study's skip-thought, not the original's 4,800"

    def new_network(self) -> nn.Module:
        return EachEnding(
            nn.Linear(self._width, 256), nn.ReLU(), nn.Dropout(DROPOUT), nn.Linear(256, 64), nn.ReLU(), nn.Linear(64, 1)
        )

    @torch.no_grad()
    def prepare(self, case: Case) -> Tensor:
        batch = self._batcher([Chain([], [(0, text) for text in [" ".join(case.context[-1:]), *case.endings]])])
        embedded = self._network.embed_buckets(batch.targets)
        vectors = self._network.encoder.sentences(batch.targets, embedded)[batch.target_order]
        return vectors[0] + vectors[1:]
