"""Implements Ippolito et al. 2020: a small network predicts the next sentence's vector from those of the story."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

from common.cases import Case
from common.events import Progress
from common.job import Config
from model.evaluation.system import Learner, Scores, endings_of
from model.pretrained.encoder import STORY_SENTENCES, SentenceEncoder, read_story_vectors

CONTEXT_SENTENCES = STORY_SENTENCES - 1
LAYERS = 3
DROPOUT = 0.3
BATCH_STORIES = 512
LEARNING_RATE = 1e-3


class NextSentenceNetwork(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        # The sentence vectors are standardised, because they share a large mean and a few dimensions dominate them.
        self.mean = nn.Buffer(torch.zeros(width))
        self.deviation = nn.Buffer(torch.ones(width))
        self.layers = nn.Sequential(nn.Flatten())
        for inputs in [CONTEXT_SENTENCES * width] + [hidden] * (LAYERS - 1):
            self.layers.extend([nn.Linear(inputs, hidden), nn.ReLU(), nn.Dropout(DROPOUT)])
        self.layers.append(nn.Linear(hidden, width))

    def standardise(self, vectors: Tensor) -> Tensor:
        return (vectors - self.mean) / self.deviation

    def forward(self, contexts: Tensor) -> Tensor:
        """Maps standardised contexts [stories, sentences, width] to one predicted vector per story.

        An ending's score is the dot product of the ending's vector and the predicted vector.
        """
        return self.layers(contexts) * contexts.shape[-1] ** -0.5

    def loss(self, stories: Tensor) -> Tensor:
        """Sums two contrastive losses, whose negatives are the batch's other endings and the story's own sentences."""
        predicted = self(stories[:, :-1])
        endings = stories[:, -1]
        in_batch_loss = functional.cross_entropy(
            predicted @ endings.T, torch.arange(len(stories), device=stories.device)
        )
        # Use the story's other sentences as negatives. Otherwise the network favours any sentence on the story's
        # topic, including the wrong endings.
        within_story_loss = -(stories @ predicted[..., None]).log_softmax(1)[:, -1].mean()
        return in_batch_loss + within_story_loss


class SentenceLm(Learner):
    def __init__(self, config: Config, seed: int = 0, epochs: int = 6, hidden: int = 512) -> None:
        super().__init__(config)
        self._encoder = SentenceEncoder(config)
        self._seed = seed
        self._epochs = epochs
        self._hidden = hidden
        self.note = self._encoder.model.provenance()
        self.contaminated = self._encoder.model.is_contaminated()

    def fit_text(self, passages: Iterator[list[str]]) -> None:
        """Trains on the sentence vectors from the `encode` stage, and so does not read `passages`."""
        vectors = read_story_vectors(self.job.inputs["encode"])
        device = self._encoder.device
        torch.manual_seed(self._seed)
        network = NextSentenceNetwork(self._encoder.width, self._hidden)
        network.mean.copy_(vectors.mean((0, 1)))
        network.deviation.copy_(vectors.std((0, 1)).clamp(min=1e-6))
        batches = [batch for _ in range(self._epochs) for batch in torch.randperm(len(vectors)).split(BATCH_STORIES)]
        optimizer = torch.optim.Adam(network.to(device).parameters(), LEARNING_RATE, fused=True)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, len(batches))
        progress = Progress(len(batches), "steps")
        for batch in batches:
            optimizer.zero_grad()
            network.loss(network.standardise(vectors[batch].to(device))).backward()
            optimizer.step()
            schedule.step()
            progress.advance()
        self.learned = {name: weight.cpu().numpy() for name, weight in network.state_dict().items()}

    @torch.no_grad()
    def score(self, cases: list[Case]) -> Scores:
        network = NextSentenceNetwork(self._encoder.width, self._hidden).eval()
        network.load_state_dict({name: torch.tensor(weight) for name, weight in self.learned.items()})
        contexts = self._encoder.encode_last([case.context for case in cases], CONTEXT_SENTENCES)
        endings = network.standardise(self._encoder.encode(endings_of(cases)))
        endings_by_case = endings.split([len(case.endings) for case in cases])
        predictions = network(network.standardise(contexts))
        pairs = zip(endings_by_case, predictions, strict=True)
        return {"score": [(case_endings @ predicted).tolist() for case_endings, predicted in pairs]}

    def truncates(self, case: Case) -> bool:
        return len(case.context) > CONTEXT_SENTENCES or self._encoder.truncates([*case.context, *case.endings])
