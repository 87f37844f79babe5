"""Generates the next sentence of a story, by beam search or by sampling."""

import torch
from torch import Tensor

from model.data.batches import Batcher
from model.data.chains import Chain
from model.networks.hierarchical import HierarchicalNetwork
from model.networks.layers import LstmState
from model.tokenizer import END, START


class _Decoder:
    """Decodes several continuations of one context. If `no_repeat` is not 0, no n-gram of that size is repeated."""

    def __init__(self, network: HierarchicalNetwork, batcher: Batcher, context: list[str], no_repeat: int) -> None:
        self.network = network
        self.no_repeat = no_repeat
        self.story = [tokens[:-1] for tokens in batcher.tokenizer.encode(context, batcher.max_tokens)]
        self.batch = batcher.send(batcher([Chain(context, [(len(context), "")])]))
        self.memory = network.encode(self.batch)
        self.lstm_state: list[LstmState] | None = None

    def step(self, continuations: list[list[int]], parents: list[int]) -> Tensor:
        """Returns log-probabilities [continuations, vocabulary].

        `parents[i]` is the index of the previous step's continuation that `continuations[i]` extends by one token.
        """
        is_first_step = self.lstm_state is None
        tokens = [continuation[-1] for continuation in continuations]
        lstm_state = [(h[:, parents], c[:, parents]) for h, c in self.lstm_state or []]
        embedded = self.network.embed([torch.tensor([tokens], device=self.memory.device)])[0]
        outputs, self.lstm_state = self.network.decoder.forward_with_state(embedded, lstm_state)
        scores = self.network.next_token_log_probs(self.batch, self.memory, outputs[0])
        scores[:, :END] = -torch.inf  # Never generate a special token other than END.
        if is_first_step:
            scores[:, END] = -torch.inf  # Never generate an empty sentence.
        if self.no_repeat:
            for row, continuation in zip(scores, continuations, strict=True):
                row[self._banned_tokens(continuation[1:])] = -torch.inf
        return scores.cpu()

    def _banned_tokens(self, generated: list[int]) -> list[int]:
        """Returns the tokens that would complete an n-gram that already occurs in the story or in `generated`."""
        ngram_size = self.no_repeat
        ngrams = (
            text[i : i + ngram_size] for text in (*self.story, generated) for i in range(len(text) - ngram_size + 1)
        )
        prefix = generated[max(0, len(generated) - ngram_size + 1) :]
        return [ngram[-1] for ngram in ngrams if ngram[:-1] == prefix]


@torch.no_grad()
def beam_search(
    network: HierarchicalNetwork, batcher: Batcher, context: list[str], width: int, no_repeat: int = 0
) -> list[int]:
    """Returns the tokens of the finished sentence with the best mean log-probability. `width=1` is greedy decoding."""
    decoder = _Decoder(network, batcher, context, no_repeat)
    # For each beam: its tokens, its total log-probability, and the index of the previous step's beam that it extends.
    beams = [[START]]
    totals = [0.0]
    parents = [0]
    finished: list[tuple[float, list[int]]] = []
    for length in range(1, network.settings.max_tokens + 1):
        scores = decoder.step(beams, parents) + torch.tensor(totals)[:, None]
        ordinary_token_count = scores.shape[1] - END - 1
        best = scores.flatten().topk(min(width - len(finished), ordinary_token_count))
        previous_beams = beams
        beams = []
        totals = []
        parents = []
        for total, index in zip(best.values.tolist(), best.indices.tolist(), strict=True):
            parent, token = divmod(index, scores.shape[1])
            if token == END or length == network.settings.max_tokens:
                finished.append((total / length, previous_beams[parent][1:]))
            else:
                beams.append([*previous_beams[parent], token])
                totals.append(total)
                parents.append(parent)
        if not beams:
            break
    return max(finished)[1]


@torch.no_grad()
def sample(
    network: HierarchicalNetwork,
    batcher: Batcher,
    context: list[str],
    temperature: float,
    generator: torch.Generator,
    no_repeat: int = 0,
) -> list[int]:
    """Returns the tokens of one sentence, sampled at the given temperature."""
    decoder = _Decoder(network, batcher, context, no_repeat)
    tokens = [START]
    while len(tokens) < network.settings.max_tokens:
        probabilities = (decoder.step([tokens], [0])[0] / temperature).softmax(-1)
        token = int(torch.multinomial(probabilities, 1, generator=generator))
        if token == END:
            break
        tokens.append(token)
    return tokens[1:]
