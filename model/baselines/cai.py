"""Implements Cai et al. 2017: a hierarchical LSTM, in which the ending attends over the words of the story."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from common.cases import Case
from common.job import Config
from model.baselines.small_network import SmallNetwork
from model.baselines.vectors import WordVectors
from model.networks.layers import BiLstm

HIDDEN = 64
DROPOUT = 0.3


class EmbeddedCase(NamedTuple):
    """Holds the word vectors of each sentence of a case (a story with its candidate endings)."""

    story: list[Tensor]
    endings: list[Tensor]


class AttentiveReader(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.dropout = nn.Dropout(DROPOUT)
        self.words = BiLstm(width, HIDDEN, layers=1, dropout=0.0, residual=False)
        self.attention = nn.Linear(2 * HIDDEN, 2 * HIDDEN, bias=False)
        self.sentences = nn.LSTM(2 * HIDDEN, 2 * HIDDEN, batch_first=True)
        self.output = nn.Sequential(nn.Linear(4 * HIDDEN, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, 1))

    def forward(self, cases: list[EmbeddedCase]) -> Tensor:
        ending_states, is_word = self._encode_words([ending for case in cases for ending in case.endings])
        endings = ending_states.masked_fill(~is_word[..., None], -torch.inf).amax(1)

        states, is_word = self._encode_words([sentence for case in cases for sentence in case.story])
        indices_by_case = torch.arange(len(states)).split([len(case.story) for case in cases])
        indices_by_ending = [
            indices for indices, case in zip(indices_by_case, cases, strict=True) for _ in case.endings
        ]
        # For each ending, the indices of its story's sentences: [endings, sentences].
        sentence_indices = pad_sequence(indices_by_ending, batch_first=True)

        # In the subscripts, e is the ending, s the sentence, w the word and h the hidden size.
        story_states = states[sentence_indices]
        scores = torch.einsum("eswh,eh->esw", story_states, self.attention(endings))
        scores = scores.masked_fill(~is_word[sentence_indices], -torch.inf)
        plot_states, _ = self.sentences(torch.einsum("esw,eswh->esh", scores.softmax(-1), story_states))
        last_sentences = [len(indices) - 1 for indices in indices_by_ending]
        final_plot_state = plot_states[torch.arange(len(plot_states)), last_sentences]
        return self.output(self.dropout(torch.cat([final_plot_state, endings], 1)))

    def _encode_words(self, sentences: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Returns each word's state [sentences, words, 2 * HIDDEN], and a mask that is False for padding."""
        lengths = torch.tensor(list(map(len, sentences)))
        vectors = pad_sequence(sentences)
        states = self.words(self.dropout(vectors), lengths).transpose(0, 1)
        return states, torch.arange(len(vectors)) < lengths[:, None]


class Cai(SmallNetwork):
    epochs = 8
    learning_rate = 3e-3

    def __init__(self, config: Config, seed: int = 0) -> None:
        super().__init__(config)
        self._vectors = WordVectors(config.inputs["vectors"])
        self.seed = seed
        self.note = self._vectors.note

    def new_network(self) -> nn.Module:
        return AttentiveReader(self._vectors.width)

    def prepare(self, case: Case) -> EmbeddedCase:
        story = case.context or [""]
        return EmbeddedCase(list(map(self._embedded, story)), list(map(self._embedded, case.endings)))

    def _embedded(self, sentence: str) -> Tensor:
        # The vectors have unit norm, so their entries are tiny. Scale them to an RMS of 0.5, which suits an LSTM.
        return torch.from_numpy(self._vectors.lookup(sentence)) * self._vectors.width**0.5 / 2
