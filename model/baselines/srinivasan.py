"""Implements Srinivasan et al. 2018: a feed-forward network on the sum of the last sentence's and ending's vectors."""

from abc import abstractmethod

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
    """Applies the layers to every ending. Each case (a story and its endings) is a tensor with one row per ending."""

    def forward(self, cases: list[Tensor]) -> Tensor:
        return super().forward(torch.cat(cases))


class Srinivasan(SmallNetwork):
    epochs = 10
    learning_rate = 1e-3
    # The dimension of a sentence vector.
    width: int

    @abstractmethod
    def encode(self, sentences: list[str]) -> Tensor:
        """Returns the sentence vectors, of shape [sentences, width]."""

    def new_network(self) -> nn.Module:
        return EachEnding(
            nn.Linear(self.width, 256), nn.ReLU(), nn.Dropout(DROPOUT), nn.Linear(256, 64), nn.ReLU(), nn.Linear(64, 1)
        )

    def prepare(self, case: Case) -> Tensor:
        vectors = self.encode([" ".join(case.context[-1:]), *case.endings])
        return vectors[0] + vectors[1:]


class OnSkipThought(Srinivasan):
    """Takes its sentence vectors from the sentence encoder of the network that the `finetune` stage trained."""

    def __init__(self, config: Config, seed: int = 0) -> None:
        super().__init__(config)
        network, tokenizer = load_model(config.inputs["finetune"], config.user_files)
        if not isinstance(network, HierarchicalNetwork) or not isinstance(network.encoder, HierarchicalEncoder):
            raise InputError(
                "srinivasan needs sentence vectors. Set network.architecture=hierarchical for this system."
            )
        self._network = network
        self._batcher = network.scoring_batcher(tokenizer, torch.device("cpu"))
        self.width = 2 * network.settings.sentence_hidden  # The sentence encoder is bidirectional.
        self.seed = seed
        self.note = (
            f"uses {self.width}-dimensional sentence vectors from the skip-thought model trained here; "
            "Srinivasan et al. used 4,800 dimensions"
        )

    @torch.no_grad()
    def encode(self, sentences: list[str]) -> Tensor:
        # Batch the sentences as targets with an empty context, so that each is encoded independently.
        batch = self._batcher([Chain([], [(0, text) for text in sentences])])
        embedded = self._network.embed_buckets(batch.targets)
        return self._network.encoder.sentences(batch.targets, embedded)[batch.target_order]
